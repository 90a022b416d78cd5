"""Parses ONNX files and finds their external data."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from qnn._frontends.onnx.structure import subgraphs
from qnn._frontends.onnx.tensors import TensorReader, text
from qnn._support.errors import QnnError


def parse_model(data: bytes) -> onnx.ModelProto:
    try:
        return onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        if data[:1] == b"\x08":  # every exporter writes the IR version first
            raise QnnError(
                "the ONNX model is cut off, damaged or nested too deeply; "
                "download or export it again"
            ) from None
        raise not_a_model() from None


def not_a_model() -> QnnError:
    return QnnError(
        "this is not an ONNX model, or it is cut off before its graph; "
        "qnn reads ONNX, TFLite, MXNet's *-symbol.json and MLIR"
    )


def external_files(model: onnx.ModelProto, path: Path) -> list[Path]:
    """The data files that can be found. Importing reports the rest, if they are needed."""
    reader, files = TensorReader(path), set()
    for tensor in _tensors(model):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            try:
                reader.external_path(tensor)
            except QnnError:
                continue
            # By the model's own name for it, which may be a link that leads elsewhere later.
            files |= {
                path.parent / text(x.value) for x in tensor.external_data if x.key == "location"
            }
    return sorted(files)


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    bodies: list[onnx.GraphProto | onnx.FunctionProto] = [model.graph, *model.functions]
    while bodies:
        body = bodies.pop()
        attributes = [attribute for node in body.node for attribute in node.attribute]
        sparse = []
        if isinstance(body, onnx.GraphProto):
            yield from body.initializer
            sparse += body.sparse_initializer
        else:
            attributes += body.attribute_proto
        yield from (attribute.t for attribute in attributes if attribute.HasField("t"))
        sparse += [a.sparse_tensor for a in attributes if a.HasField("sparse_tensor")]
        yield from (part for tensor in sparse for part in (tensor.values, tensor.indices))
        bodies += [graph for node in body.node for graph in subgraphs(node)]
