"""`qnn.compile` and `qnn.lower`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from qnn._api.model import Model
from qnn._compiler import driver, targets, tuning_records
from qnn._compiler.driver import Options
from qnn._compiler.source import KeptSource, Source, is_module
from qnn._compiler.specialize import Needs, Recipe
from qnn._runtime.file_format import is_compiled_file
from qnn._support import host
from qnn._support.errors import NeedsSpecialization, QnnError
from qnn._support.shapes import check_shapes

if TYPE_CHECKING:
    import onnx

    from qnn._ir.native import ir

ModelSource: TypeAlias = "str | os.PathLike[str] | bytes | onnx.ModelProto | ir.Module"


def compile(
    source: ModelSource,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    target: str = "host",
    threads: int | None = None,
    outputs: Sequence[str] | None = None,
) -> Model:
    """Compile a model to native code, or fetch that code from the cache on disk.

    Args:
        source: The path of an .onnx, .tflite, MXNet *-symbol.json or .mlir file, the bytes of a
            model, an `onnx.ModelProto`, or a module in the qnn dialect.
        shapes: Pins the shapes of inputs. A dimension given as None stays open.
        target: "host", "generic", or the name of a target such as "avx2" or "neon-dot".
        threads: How many threads a call uses; by default, the cores this process may use.
        outputs: Names of tensors at which to cut the graph.

    Raises:
        QnnError: The model or an option is invalid or unsupported.
    """
    return compile_model(source, shapes, target, threads, outputs, apart=True)


def compile_model(
    source: ModelSource,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    target: str = "host",
    threads: int | None = None,
    outputs: Sequence[str] | None = None,
    *,
    portable: bool = False,
    tuning: Mapping[str, Sequence[int]] | None = None,
    cache: bool = True,
    apart: bool = False,
) -> Model:
    """`compile`, with options for tests and tuning. `tuning` replaces the stored records."""
    host.thread_count(threads)
    origin = Source(source)
    if origin.path and is_compiled_file(origin.path):
        raise QnnError(f"{origin.value} is a compiled model; open it with qnn.load")
    options = Options(
        check_shapes(shapes),
        _check_target(target),
        _check_outputs(outputs),
        portable=portable,
        tuning=tuning,
        cache=cache,
        apart=apart,
    )
    try:
        artifact, digest, companions = driver.obtain(origin, options)
    except NeedsSpecialization as need:
        if not need.inputs:
            raise
        kept = KeptSource(origin, None, origin.digests_of(origin.companions())).with_content()
        return Model(None, Recipe(kept, options, Needs.of(need, options)), threads)
    may_vary = artifact.description.overridable or artifact.description.assumptions
    if may_vary and not is_module(source):
        return Model(
            artifact, Recipe(KeptSource(origin, digest, companions), options, None), threads
        )
    return Model(artifact, None, threads)


def lower(module: "ir.Module", to: str = "linalg", target: str = "host") -> "ir.Module":
    """Return a copy of `module`, lowered to the stage "fused", "linalg", "vector" or "llvm"."""
    from qnn._compiler import codegen
    from qnn._frontends.mlir import copy_module

    if not is_module(module):
        raise QnnError(
            f"qnn.lower takes a module, not {type(module).__name__}; get one from qnn.import_model"
        )
    row = targets.resolve(_check_target(target))
    lowered = copy_module(module)
    codegen.lower_in_place(lowered, to, row, tuning_records.load(row.name))
    return lowered


def _check_target(target: object) -> str:
    if not isinstance(target, str):
        raise QnnError(f"target must be a name such as 'host' or 'avx2', not {target!r}")
    return target


def _check_outputs(outputs: object) -> tuple[str, ...] | None:
    if outputs is None:
        return None
    if isinstance(outputs, str):
        return (outputs,)
    names = tuple(outputs) if isinstance(outputs, Iterable) else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise QnnError(f"outputs must be a list of tensor names, not {outputs!r}")
    return names
