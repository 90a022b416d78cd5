"""Makes sure that no session option which changes results goes unheeded."""

import contextlib
import copy
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from qnn._api.sessions.options import SessionOptions
from qnn._frontends.overrides import Overrides
from qnn._support.errors import QnnError

# Entries that ask for other results than the model specifies, with their values that do not.
_INEXACT_ENTRIES = {
    "session.set_denormal_as_zero": ("0",),
    "session.qdq_matmulnbits_accuracy_level": ("0", "1"),
    "optimization.enable_gelu_approximation": ("0",),
    "optimization.enable_cast_chain_elimination": ("0",),
    "session.enable_quant_qdq_cleanup": ("0",),
    "mlas.enable_gemm_fastmath_arm64_bfloat16": ("0",),
}
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"

# `ir_version: 8, opset_import: ["": 13]` and a graph that returns its input, a float tensor `x`.
_TRIVIAL_MODEL = bytes.fromhex(
    "0808 4202100d 3a19 120167 5a09 0a0178 12040a020801 6209 0a0178 12040a020801"
)


def honour(options: Any, initializers: Callable[[], Iterable[str]]) -> Overrides:
    """The changes that `options` ask for in the model. Raises if they ask for what qnn cannot do.

    `options` may be ONNX Runtime's. `initializers` lists the model's, and is called only then.
    """
    if path := getattr(options, "optimized_model_filepath", ""):
        raise QnnError(
            f"qnn has no optimized ONNX model to write to {path}; drop optimized_model_filepath, "
            "since compilations are cached, or call session.model.save"
        )
    for key, exact in _INEXACT_ENTRIES.items():
        if (value := _entry(options, key)) not in (None, *exact):
            raise QnnError(
                f"the session entry {key}={value} asks for other results than the model "
                "specifies, which qnn never gives; drop it"
            )
    if _entry(options, _DATA_FOLDER):
        raise QnnError(
            f"qnn reads external data only beside the model; drop {_DATA_FOLDER}, "
            "and pass the model's path"
        )
    if isinstance(options, SessionOptions):
        return copy.deepcopy(options._overrides)
    if hasattr(options, "add_initializer"):
        _refuse_hidden_initializers(options, initializers())
    return Overrides()


def _entry(options: Any, key: str) -> str | None:
    with contextlib.suppress(AttributeError, RuntimeError):
        return str(options.get_session_config_entry(key))
    return None


def _refuse_hidden_initializers(options: Any, names: Iterable[str]) -> None:
    """ONNX Runtime's options do not list their initializers, but refuse a second of one name."""
    try:
        trial, value = _copy_and_value(options)
    except Exception as error:  # its errors have no common base
        raise QnnError(
            f"cannot tell what these session options ask for ({error}); use qnn.SessionOptions"
        ) from None
    for name in names:
        try:
            trial.add_initializer(name, value)
            trial.add_external_initializers([name], [value])
        except RuntimeError:
            raise QnnError(
                f"the session options replace the initializer {name!r}, and qnn cannot read that "
                "value from ONNX Runtime's options; use qnn.SessionOptions"
            ) from None


def _copy_and_value(options: Any) -> tuple[Any, Any]:
    """Only a session gives a copy of its options. This one is never initialized or run."""
    # The package's own names may lead to qnn by now.
    bindings = sys.modules["onnxruntime.capi._pybind_state"]
    wrappers = sys.modules["onnxruntime.capi.onnxruntime_inference_collection"]
    profiling, options.enable_profiling = options.enable_profiling, False  # it would open a file
    try:
        session = bindings.InferenceSession(options, _TRIVIAL_MODEL, False, False)
    finally:
        options.enable_profiling = profiling
    return session.session_options, wrappers.OrtValue.ortvalue_from_numpy(np.zeros(1, np.float32))
