"""Recognizes a model's format and hands it to that frontend."""

from __future__ import annotations

import mmap
import os
import re
import stat
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from qnn._support.errors import NeedsSpecialization, QnnError, TensorSpec

if TYPE_CHECKING:
    import onnx
    from numpy.typing import ArrayLike

    from qnn._ir.native import ir

Source: TypeAlias = "str | os.PathLike[str] | bytes | onnx.ModelProto | ir.Module"
Shapes: TypeAlias = Mapping[str, Sequence[int | None]]

LFS_POINTER = b"version https://git-lfs.github.com/spec/"

_HEAD_BYTES = 4096
_MAX_PROTOBUF_BYTES = 2**31 - 1
_MLIR_START = re.compile(rb'\s*(//|#\w+\s*=|!\w+\s*=|"?(builtin\.)?module\b|"?func\.func\b)')
_SUFFIXES = {".tflite": "tflite", ".json": "mxnet", ".mlir": "mlir"}
_OTHER_FILES = {
    LFS_POINTER: "this is a Git LFS pointer, not the model; run `git lfs pull`",
    b"PK\x03\x04": "this is a zip archive, such as a PyTorch checkpoint; export it to ONNX",
    b"\x89HDF": "this is an HDF5 file, such as a Keras model; convert it to TFLite or ONNX",
    b"GGUF": "this is a GGUF file; export the original model to ONNX",
    b"\x1f\x8b": "this is a gzip archive; unpack it first",
    b"<!DOCTYPE": "this is a web page, not a model; download the raw file",
    b"<!doctype": "this is a web page, not a model; download the raw file",
    b"ML\xefR": "this is MLIR bytecode, which is not stable between versions; use the text form",
}


def import_model(
    source: Source, shapes: Shapes | None = None, outputs: Iterable[str] | None = None
) -> ir.Module:
    """Reads a model into a verified MLIR module in the qnn dialect.

    `source` is a path (`.onnx`, `.tflite`, MXNet's `*-symbol.json`, `.mlir`), the bytes of such a
    file, an `onnx.ModelProto` or a module. `shapes` pins the sizes of inputs by name; a size of
    None stays symbolic. `outputs` cuts the graph at the named tensors.
    """
    from qnn._support.errors import NeedsShapes, NeedsValues

    try:
        return import_source(source, shapes, outputs)
    except NeedsShapes as error:
        error.args = (f"{error}; pin the inputs' sizes with shapes= or --shape",)
        raise
    except NeedsValues as error:
        error.args = (f"{error}; make them initializers, or use qnn.compile, which specializes",)
        raise


def import_source(
    source: Source,
    shapes: Shapes | None = None,
    outputs: Iterable[str] | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    runtime_initializers: Collection[str] = (),
) -> ir.Module:
    """Like `import_model`, with two more options, the second only for ONNX.

    `values` turns inputs into constants. `runtime_initializers` turns initializers that are also
    inputs into arguments.
    """
    path = _path_of(source)
    with _naming(path):
        content: Any = source if path is None else _read(path)
        if isinstance(content, bytearray | memoryview):
            content = bytes(content)
        match _format_of(content, path):
            case "tflite":
                from qnn._frontends.tflite import import_tflite

                return import_tflite(content, str(path or "the model"), shapes, outputs, values)
            case "mxnet":
                from qnn._frontends.mxnet import import_mxnet

                assert path is not None
                return import_mxnet(path, shapes, outputs)
            case "mlir":
                return _import_mlir(content, shapes, outputs)
        from qnn._frontends.onnx.importer import import_onnx
        from qnn._frontends.onnx.loading import parse_model

        content = parse_model(content) if isinstance(content, bytes) else content
        return import_onnx(content, path, shapes, outputs, values, runtime_initializers)


def source_files(source: Source) -> list[Path]:
    """The files that importing `source` reads."""
    path = _path_of(source)
    if path is None:
        return []
    with _naming(path):
        kind = _format_of(_read(path, _HEAD_BYTES), path)
        if kind == "mxnet":
            from qnn._frontends.mxnet import params_path

            return [path, params_path(path)]
        if kind == "onnx" and _may_have_external_data(path):
            from qnn._frontends.onnx.loading import external_files, parse_model

            return [path, *external_files(parse_model(_read(path)), path)]
    return [path]


def read_source(source: Source) -> tuple[str, Any, Path | None]:
    """The model's format, its bytes (or the object that was passed), and its path if it has one."""
    path = _path_of(source)
    with _naming(path):
        content: Any = source if path is None else _read(path)
        if isinstance(content, bytearray | memoryview):
            content = bytes(content)
        return _format_of(content, path), content, path


def input_specs(source: Source, shapes: Shapes | None = None) -> tuple[TensorSpec, ...]:
    """The model's inputs, even if it imports only once more is known about them."""
    from qnn._ir import reading

    try:
        function = reading.main_function(module := import_source(source, shapes or None))
    except NeedsSpecialization as need:
        return need.inputs
    with module.context:
        symbols = reading.symbols_of(function)
        return tuple(
            reading.spec_of(n, v.type, symbols) for n, v in reading.inputs_of(function).items()
        )


def _import_mlir(
    content: bytes | ir.Module, shapes: Shapes | None, outputs: Iterable[str] | None
) -> ir.Module:
    from qnn._frontends.mlir import copy_module, parse_text, specialize
    from qnn._ir import reading

    module = parse_text(content) if isinstance(content, bytes) else copy_module(content)
    reading.main_function(module)
    return specialize(module, shapes, outputs) if shapes or outputs is not None else module


def _path_of(source: object) -> Path | None:
    if (
        isinstance(source, str)
        and "\n" in source
        and _MLIR_START.match(source[:_HEAD_BYTES].encode())
    ):
        raise QnnError("a string is taken as a path; pass MLIR text as bytes, with text.encode()")
    return Path(os.fsdecode(source)) if isinstance(source, str | os.PathLike) else None


@contextmanager
def _naming(path: Path | None) -> Iterator[None]:
    try:
        yield
    except QnnError as error:
        if path is not None and not str(error).startswith((str(path), path.name)):
            error.args = (f"{path}: {error}",)
        raise


def _read(path: Path, limit: int = -1) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
            raise QnnError(f"this is {kind}; pass the model's file")
        with path.open("rb") as file:
            is_huge = status.st_size > _MAX_PROTOBUF_BYTES
            if is_huge and _format_of(file.read(_HEAD_BYTES), path) == "onnx":
                raise QnnError("an ONNX file is at most 2 GB; save its weights as external data")
            file.seek(0)
            return file.read(limit)
    except FileNotFoundError:
        raise QnnError("there is no such file; check the path") from None
    except OSError as error:
        raise QnnError(f"cannot read the file: {error.strerror}") from None
    except ValueError as error:
        raise QnnError(f"this is not a valid path: {error}") from None


def _may_have_external_data(path: Path) -> bool:
    """Looks for the key that names a data file, which is much faster than parsing."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(b"\x08location") >= 0


def _format_of(content: object, path: Path | None) -> str:
    if not isinstance(content, bytes):
        # An instance proves that its module is loaded, and loading the other would be slow.
        for kind, module, name in (
            ("onnx", "onnx", "ModelProto"),
            ("mlir", "qnn._mlir.ir", "Module"),
        ):
            if isinstance(content, getattr(sys.modules.get(module), name, ())):
                return kind
        raise QnnError(
            "a model is a path, bytes, an onnx.ModelProto or a module of qnn's MLIR bindings, "
            f"not {type(content).__name__}"
        )
    head = content[:_HEAD_BYTES]
    if not head:
        raise QnnError("the model is empty; download or export it again")
    for magic, message in _OTHER_FILES.items():
        if head.startswith(magic):
            raise QnnError(message)
    if head[4:8] == b"TFL3":
        return "tflite"
    if head[4:8] == b"ORTM":
        raise QnnError("this is in ONNX Runtime's .ort format; use the .onnx file it was made from")
    suffix = "" if path is None else path.suffix.lower()
    if suffix == ".qnn":
        raise QnnError("this model is compiled already; open it with qnn.load")
    if suffix == ".params":
        raise QnnError("these are MXNet weights; pass the *-symbol.json file beside them")
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    if path is None and re.match(rb'\s*\{\s*"nodes"', head):
        raise QnnError("an MXNet model has two files; pass the path of its *-symbol.json")
    return "mlir" if _MLIR_START.match(head) else "onnx"
