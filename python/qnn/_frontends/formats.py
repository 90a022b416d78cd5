"""Recognizes a model's format and hands it to that frontend.

A frontend is imported only when its format is met: sessions and cache hits come through here, and
must load neither onnx nor MLIR.
"""

from __future__ import annotations

import copy
import mmap
import os
import re
import stat
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from qnn._frontends.declared import Declared
from qnn._frontends.overrides import Overrides
from qnn._support.errors import NeedsShapes, NeedsSpecialization, NeedsValues, QnnError, TensorSpec
from qnn._support.files import LFS_POINTER, MLIR_BYTECODE
from qnn._support.float_modes import default_float_modes
from qnn._support.suffixes import suffix_of

if TYPE_CHECKING:
    import onnx
    from numpy.typing import ArrayLike

    from qnn._ir.native import ir

Source: TypeAlias = "str | os.PathLike[str] | bytes | onnx.ModelProto | ir.Module"
Inputs: TypeAlias = tuple[tuple[TensorSpec, ...], tuple[str, ...]]
Shapes: TypeAlias = Mapping[str, Sequence[int | None]]

_HEAD_BYTES = 4096
_MAX_PROTOBUF_BYTES = 2**31 - 1
_MLIR_START = re.compile(
    rb'(\xef\xbb\xbf)?\s*(//|#\w+\s*=|!\w+\s*=|"?(builtin\.)?module\b|"?func\.func\b)'
)
_SUFFIXES = {".tflite": "tflite", ".json": "mxnet", ".mlir": "mlir"}
_OTHER_FILES = {
    LFS_POINTER: "this is a Git LFS pointer, not the model; run `git lfs pull`",
    b"PK\x03\x04": "this is a zip archive, such as a PyTorch checkpoint; export it to ONNX",
    b"\x89HDF": "this is an HDF5 file, such as a Keras model; convert it to TFLite or ONNX",
    b"GGUF": "this is a GGUF file; export the original model to ONNX",
    b"\x1f\x8b": "this is a gzip archive; unpack it first",
    b"<!DOCTYPE": "this is a web page, not a model; download the raw file",
    b"<!doctype": "this is a web page, not a model; download the raw file",
}


def import_model(
    source: Source,
    shapes: Shapes | None = None,
    outputs: Iterable[str] | None = None,
    *,
    signature: str | None = None,
) -> ir.Module:
    """Reads a model into a verified MLIR module in the qnn dialect.

    `source` is a path (`.onnx`, `.tflite`, MXNet's `*-symbol.json`, `.mlir`), the bytes of such a
    file, an `onnx.ModelProto` or a module. `shapes` pins the sizes of inputs by name; a size of
    None stays symbolic. `outputs` cuts the graph at the named tensors. `signature` chooses one of
    a TFLite model's signatures, in place of its first.
    """
    try:
        return import_source(source, shapes, outputs, signature=signature)
    except NeedsShapes as error:
        error.args = (f"{error}; pin the inputs' sizes with shapes= or --shape",)
        raise
    except NeedsValues as error:
        error.args = (f"{error}; make them initializers, or use qnn.compile, which specializes",)
        raise


@default_float_modes()
def import_source(
    source: Source,
    shapes: Shapes | None = None,
    outputs: Iterable[str] | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    runtime_initializers: Collection[str] = (),
    overrides: Overrides | None = None,
    *,
    signature: str | None = None,
) -> ir.Module:
    """Like `import_model`, with three more options, the last two of them only for ONNX.

    `values` turns inputs into constants. `runtime_initializers` turns initializers that are also
    inputs into arguments.
    """
    kind, content, path = read_source(source)
    with _naming(path):
        if overrides and kind != "onnx":
            raise QnnError(
                "only an ONNX model's initializers and named sizes can be replaced; "
                "use shapes= to pin sizes"
            )
        if signature is not None and kind != "tflite":
            raise QnnError("only a TFLite model has signatures; leave that option out")
        match kind:
            case "tflite":
                from qnn._frontends.tflite import import_tflite

                name = str(path or "the model")
                return import_tflite(content, name, shapes, outputs, values, signature)
            case "mxnet":
                from qnn._frontends.mxnet import import_mxnet

                assert path is not None
                return import_mxnet(path, shapes, outputs)
            case "mlir":
                from qnn._frontends.mlir import import_mlir

                return import_mlir(content, shapes, outputs)
        from qnn._frontends.onnx.importer import import_onnx

        content = _onnx_model(content, overrides)
        return import_onnx(content, path, shapes, outputs, values, runtime_initializers)


def source_files(source: Source) -> list[Path]:
    """The files that importing `source` reads."""
    path = _path_of(source)
    if path is None:
        return []
    with _naming(path):
        kind = _format_of(_read(path, _HEAD_BYTES), path)
        if kind == "mxnet":
            from qnn._frontends.mxnet.params import params_path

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
    """The inputs of a model that imports, be it only once more is known about them."""
    return _imported_inputs(source, shapes)[0]


def read_inputs(
    source: Source,
    shapes: Shapes | None = None,
    outputs: Iterable[str] | None = None,
    signature: str | None = None,
) -> Inputs:
    """The inputs and the overridable initializers. An ONNX model need not be imported for that."""
    kind, content, path = read_source(source)
    if kind != "onnx":
        return _imported_inputs(source, shapes, outputs, signature)
    from qnn._frontends.onnx.importer import declared_inputs

    with _naming(path):
        return declared_inputs(_onnx_model(content), shapes or None)


def _imported_inputs(
    source: Source,
    shapes: Shapes | None,
    outputs: Iterable[str] | None = None,
    signature: str | None = None,
) -> Inputs:
    try:
        module = import_source(source, shapes or None, outputs, signature=signature)
    except NeedsSpecialization as need:
        return need.inputs, need.overridable
    from qnn._frontends.mlir import inputs_of

    return inputs_of(module)


def initializer_names(source: Source) -> list[str]:
    """Of an ONNX model. Other formats have none."""
    kind, content, path = read_source(source)
    if kind != "onnx":
        return []
    from qnn._frontends.onnx import overrides

    with _naming(path):
        return overrides.initializer_names(_onnx_model(content))


def read_declared(path: Path) -> Declared:
    kind, content, _ = read_source(path)
    match kind:
        case "onnx":
            from qnn._frontends.onnx.declared import declared_in_onnx

            return declared_in_onnx(content, path)
        case "tflite":
            from qnn._frontends.tflite.declared import declared_in_tflite

            return declared_in_tflite(content, path)
        case "mxnet":
            from qnn._frontends.mxnet.importer import range_outputs

            outputs, ranges = range_outputs(path)
            return Declared(ranges=ranges, outputs=outputs)
    return Declared()


def is_module(value: object) -> bool:
    return _is_instance(value, "qnn._mlir.ir", "Module")


def _is_instance(value: object, module: str, name: str) -> bool:
    """An instance proves that its module is loaded, so this need not load it."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _onnx_model(
    content: bytes | onnx.ModelProto, overrides: Overrides | None = None
) -> onnx.ModelProto:
    from qnn._frontends.onnx.loading import parse_model
    from qnn._frontends.onnx.overrides import apply_overrides

    model = parse_model(content) if isinstance(content, bytes) else content
    if overrides:
        model = copy.deepcopy(model) if model is content else model
        apply_overrides(model, overrides)
    return model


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
        if _is_instance(content, "onnx", "ModelProto"):
            return "onnx"
        if is_module(content):
            return "mlir"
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
    if head.startswith(MLIR_BYTECODE):
        return "mlir"
    if head[4:8] == b"ORTM":
        raise QnnError("this is in ONNX Runtime's .ort format; use the .onnx file it was made from")
    suffix = "" if path is None else suffix_of(path)
    if suffix == ".qnn":
        raise QnnError("this model is compiled already; open it with qnn.load")
    if suffix == ".params":
        raise QnnError("these are MXNet weights; pass the *-symbol.json file beside them")
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    if path is None and re.match(rb'\s*\{\s*"nodes"', head):
        raise QnnError("an MXNet model has two files; pass the path of its *-symbol.json")
    return "mlir" if _MLIR_START.match(head) else "onnx"
