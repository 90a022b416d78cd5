"""qnn compiles quantized neural networks to native CPU code.

Names are imported on first use, so that loading a compiled model needs neither onnx nor MLIR.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qnn import backend, dialect
    from qnn._api.compile import compile
    from qnn._api.language.model import LanguageModel
    from qnn._api.lower import lower
    from qnn._api.model import Model, load
    from qnn._api.sessions.binding import IOBinding
    from qnn._api.sessions.descriptions import ModelMetadata, NodeArg
    from qnn._api.sessions.environment import (
        disable_telemetry_events,
        get_all_providers,
        get_available_providers,
        get_device,
        set_default_logger_severity,
        set_default_logger_verbosity,
    )
    from qnn._api.sessions.options import (
        ExecutionMode,
        ExecutionOrder,
        GraphOptimizationLevel,
        RunOptions,
        SessionOptions,
    )
    from qnn._api.sessions.replacing import replace_onnxruntime
    from qnn._api.sessions.session import InferenceSession
    from qnn._api.sessions.values import OrtValue
    from qnn._api.stream import Stream
    from qnn._frontends.formats import import_model
    from qnn._support.errors import QnnError
    from qnn._tools.quantize import quantize

    __version__: str

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "LanguageModel",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "QnnError",
    "RunOptions",
    "SessionOptions",
    "Stream",
    "backend",
    "compile",
    "dialect",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "import_model",
    "load",
    "lower",
    "quantize",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]

_SUBMODULES = ("backend", "dialect")
_HOMES = {
    "LanguageModel": "_api.language.model",
    "Model": "_api.model",
    "QnnError": "_support.errors",
    "Stream": "_api.stream",
    "compile": "_api.compile",
    "import_model": "_frontends.formats",
    "load": "_api.model",
    "lower": "_api.lower",
    "quantize": "_tools.quantize",
    "replace_onnxruntime": "_api.sessions.replacing",
    # ONNX Runtime's names.
    "InferenceSession": "_api.sessions.session",
    "IOBinding": "_api.sessions.binding",
    "OrtValue": "_api.sessions.values",
    "ModelMetadata": "_api.sessions.descriptions",
    "NodeArg": "_api.sessions.descriptions",
    "SessionOptions": "_api.sessions.options",
    "RunOptions": "_api.sessions.options",
    "GraphOptimizationLevel": "_api.sessions.options",
    "ExecutionMode": "_api.sessions.options",
    "ExecutionOrder": "_api.sessions.options",
    "get_available_providers": "_api.sessions.environment",
    "get_all_providers": "_api.sessions.environment",
    "get_device": "_api.sessions.environment",
    "set_default_logger_severity": "_api.sessions.environment",
    "set_default_logger_verbosity": "_api.sessions.environment",
    "disable_telemetry_events": "_api.sessions.environment",
}

if not TYPE_CHECKING:  # a visible __getattr__ would make type checkers accept any name

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return _import(name)
        if name in _HOMES:
            value = getattr(_import(_HOMES[name]), name)
        elif name == "__version__":
            value = _installed_version()
        else:
            raise AttributeError(f"module 'qnn' has no attribute {name!r}")
        globals()[name] = value
        return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _import(module: str) -> object:
    """Modules compute constants as they load, which the caller's rounding mode must not change."""
    with importlib.import_module("qnn._support.float_modes").default_float_modes():
        return importlib.import_module(f"qnn.{module}")


def _installed_version() -> str:
    metadata = importlib.import_module("importlib.metadata")
    try:
        return str(metadata.version("qnn-mlir"))
    except metadata.PackageNotFoundError:
        return "0+source"
