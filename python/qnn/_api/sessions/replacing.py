"""`qnn.replace_onnxruntime`."""

import importlib

from qnn._api.sessions import binding, descriptions, environment, options, session, values
from qnn._support.errors import QnnError

_REPLACEMENTS = (
    session.InferenceSession,
    binding.IOBinding,
    values.OrtValue,
    descriptions.ModelMetadata,
    descriptions.NodeArg,
    options.SessionOptions,
    options.RunOptions,
    environment.get_available_providers,
    environment.get_device,
)


def replace_onnxruntime() -> None:
    """Make libraries that import `onnxruntime` run their models on qnn. Call it before they do.

    The package must stay installed, because such libraries also import its helper modules.
    """
    try:
        onnxruntime = importlib.import_module("onnxruntime")
    except ImportError as error:
        raise QnnError(
            f"cannot import onnxruntime ({error}); in your own code, write `import qnn as ort`"
        ) from None
    for replacement in _REPLACEMENTS:
        setattr(onnxruntime, replacement.__name__, replacement)
