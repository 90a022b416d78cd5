"""The compiler's native half: MLIR's bindings, constants, targets and machine code."""

from pathlib import Path
from typing import Any

import numpy as np

from qnn._mlir import ir
from qnn._mlir._mlir_libs import _qnn
from qnn._mlir.passmanager import PassManager

__all__ = [
    "PassManager",
    "constant_bytes",
    "emit_assembly",
    "emit_objects",
    "ir",
    "make_constant",
    "opt_path",
    "release_constant",
    "run_passes",
    "targets",
]


def make_constant(array: np.ndarray[Any, Any], tensor_type: ir.Type) -> ir.Attribute:
    """Copies an array into an attribute: `dense` if it is small, else `dense_resource`."""
    return _qnn.make_constant(np.ascontiguousarray(array).reshape(-1).view(np.uint8), tensor_type)


def constant_bytes(value: ir.Attribute) -> memoryview:
    """The elements in row-major order, valid while the context lives. ValueError if elided."""
    view: memoryview = _qnn.constant_bytes(value)
    return view


def release_constant(value: ir.Attribute) -> None:
    """Frees the elements of a large constant, for everything in its context that holds them."""
    _qnn.release_constant(value)


def targets() -> list[dict[str, str]]:
    """The rows of the target table, best first within each architecture."""
    fields, keys = _qnn.target_fields(), ("name", "triple", "features", "vendor")
    starts = range(0, len(fields), len(keys))
    return [dict(zip(keys, fields[start:], strict=False)) for start in starts]


def run_passes(pipeline: str, module: ir.Module) -> list[tuple[ir.Location, str]] | None:
    """None if the passes succeed, or else their errors. No other thread may use the context."""
    errors = _qnn.run_passes(PassManager.parse(pipeline, module.context), module)
    return None if errors is None else [(at, text.decode(errors="replace")) for at, text in errors]


def emit_objects(module: ir.Module, target: str, parts: int = 1) -> list[bytes]:
    """Compiles a module in the LLVM dialect to ELF objects, one thread for each, and uses it up."""
    objects: list[bytes] = _qnn.emit(module, target, parts, False)
    return objects


def emit_assembly(module: ir.Module, target: str) -> str:
    """This too uses the module up."""
    text: bytes = _qnn.emit(module, target, 1, True)[0]
    return text.decode()


def opt_path() -> Path:
    return Path(_qnn.__file__).with_name("qnn-opt")
