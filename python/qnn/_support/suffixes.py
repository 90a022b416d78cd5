"""The rule for every file that qnn writes: its name must not promise another format."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from qnn._support.errors import QnnError
from qnn._support.files import StrPath, check_writable, refuse_overwrite

_FORMATS = {
    ".qnn": "a compiled model",
    ".so": "a shared library",
    ".o": "an object file",
    ".a": "a static library",
    ".h": "a C header",
    ".onnx": "an ONNX model",
    ".ort": "a model in ONNX Runtime's format",
    ".tflite": "a TFLite model",
    ".params": "MXNet weights",
    ".safetensors": "a safetensors file",
    ".gguf": "a GGUF model",
    ".pt": "a PyTorch file",
    ".mlir": "MLIR text",
    ".ll": "LLVM's own IR",
    ".s": "assembly",
    ".npz": "an archive of arrays",
    ".npy": "one array",
    ".json": "JSON",
    ".csv": "a CSV table",
    ".html": "a web page",
}
_VERSIONED_LIBRARY = re.compile(r"(.+)\.so(\.\d+)+", re.IGNORECASE | re.DOTALL)


def split_name(path: StrPath) -> tuple[str, str]:
    """The stem, and the suffix in lower case. For libm.so.1 they are "libm" and ".so"."""
    path = Path(path)
    library = _VERSIONED_LIBRARY.fullmatch(path.name)
    return (library[1], ".so") if library else (path.stem, path.suffix.lower())


def suffix_of(path: StrPath) -> str:
    return split_name(path)[1]


def check_output(path: StrPath, suffix: str, inputs: Iterable[StrPath] = ()) -> None:
    """Raises unless a file in the format of `suffix` may be written to `path`.

    `inputs` are the files being read. They are listed only if `path` exists.
    """
    if os.path.exists(path):
        refuse_overwrite(path, *inputs)
    for name in (os.fspath(path), os.path.realpath(path)):  # writing follows links
        promised = suffix_of(name)
        if promised != suffix and promised in _FORMATS:
            raise QnnError(
                f"the name {name} stands for {_FORMATS[promised]}, but this is "
                f"{_FORMATS[suffix]}; end it in {suffix}"
            )
    check_writable(path)


def check_folder_name(path: StrPath) -> None:
    if promised := _FORMATS.get(suffix_of(path)):
        raise QnnError(
            f"the name {os.fspath(path)} stands for {promised}, but this is a model's folder; "
            "leave the suffix out"
        )


def compiled_suffix(path: StrPath) -> str:
    """Which of the forms of a compiled model `path` asks for."""
    if suffix_of(path) not in (".qnn", ".so", ".o"):
        raise QnnError(
            f"{os.fspath(path)!r} must end in .qnn, .so or .o, which chooses the format of the "
            "compiled model"
        )
    return suffix_of(path)
