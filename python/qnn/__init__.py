"""qnn compiles quantized neural networks to native CPU code.

Names are imported on first use, so that loading a compiled model needs neither onnx nor MLIR.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qnn import backend, dialect
    from qnn._api.compile import compile, lower
    from qnn._api.model import Model, load
    from qnn._api.session import InferenceSession
    from qnn._frontends.formats import import_model
    from qnn._support.errors import QnnError
    from qnn._tools.quantize import quantize

    __version__: str

__all__ = [
    "InferenceSession",
    "Model",
    "QnnError",
    "backend",
    "compile",
    "dialect",
    "import_model",
    "load",
    "lower",
    "quantize",
]

_SUBMODULES = ("backend", "dialect")
_HOMES = {
    "InferenceSession": "_api.session",
    "Model": "_api.model",
    "QnnError": "_support.errors",
    "compile": "_api.compile",
    "import_model": "_frontends.formats",
    "load": "_api.model",
    "lower": "_api.compile",
    "quantize": "_tools.quantize",
}

if not TYPE_CHECKING:  # a visible __getattr__ would make type checkers accept any name

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return importlib.import_module(f"qnn.{name}")
        if name in _HOMES:
            value = getattr(importlib.import_module(f"qnn.{_HOMES[name]}"), name)
        elif name == "__version__":
            value = _installed_version()
        else:
            raise AttributeError(f"module 'qnn' has no attribute {name!r}")
        globals()[name] = value
        return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _installed_version() -> str:
    from importlib import metadata

    try:
        return metadata.version("qnn-mlir")
    except metadata.PackageNotFoundError:
        return "0+source"
