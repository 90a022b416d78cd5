"""The files that this copy of qnn consists of."""

import functools
import importlib.util
import os
from pathlib import Path

import numpy as np
import xxhash

_PACKAGE = Path(__file__).resolve().parents[1]
_ELF_HEADERS_BYTES = 4096


def runtime_object(architecture: str) -> bytes:
    """The run-time and the C API, as the build compiled them for exported models."""
    return (_PACKAGE / "_objects" / f"{architecture}.o").read_bytes()


@functools.cache
def fingerprint() -> str:
    """Changes whenever anything that shapes compiled code does. Imports neither MLIR nor onnx."""
    state = xxhash.xxh3_128(np.__version__.encode())
    for path in (*_files(_PACKAGE), *_onnx_version()):
        try:
            with open(path, "rb") as file:
                status = os.fstat(file.fileno())
                if ".so" in path.name:
                    # Too big to read on every start. The first page has the build ID, if any.
                    state.update(f"{status.st_mtime_ns}".encode() + file.read(_ELF_HEADERS_BYTES))
                else:
                    state.update(file.read())
            state.update(os.fsencode(f"{path.name} {status.st_size}"))
        except OSError:
            continue
    return state.hexdigest()


def _files(folder: Path) -> list[Path]:
    return sorted(
        Path(parent, name)
        for parent, _, names in os.walk(folder, followlinks=True)
        for name in names
        if name.endswith((".py", ".so")) or ".so." in name
    )


def _onnx_version() -> list[Path]:
    """onnx supplies the function bodies of some operators, and they live in its extension."""
    try:
        spec = importlib.util.find_spec("onnx")
    except (ImportError, ValueError):
        return []
    return sorted(Path(spec.origin).parent.glob("*.so")) if spec and spec.origin else []
