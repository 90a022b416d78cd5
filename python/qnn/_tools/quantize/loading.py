"""Reads the float model."""

import copy
import math

import onnx
import onnx.inliner
import onnx.version_converter
from onnx import numpy_helper
from onnx.helper import make_tensor_value_info

from qnn._frontends.formats import Source, input_specs, read_source
from qnn._frontends.onnx.loading import _tensors, parse_model
from qnn._frontends.onnx.structure import needed_nodes, node_name
from qnn._frontends.onnx.tensors import TensorReader
from qnn._support.errors import QnnError, TensorSpec
from qnn._tools.quantize.graph import Array, Graph, all_nodes

_LARGE = 1 << 16  # elements
_OPSET = 13  # the first with a scale per channel
_QUANTIZED_OPS = ("QLinear", "QGemm", "QAttention", "ConvInteger", "MatMulInteger", "MatMulNBits")


def load_graph(source: Source) -> tuple[Graph, tuple[TensorSpec, ...]]:
    """The model's graph and inputs. A model that qnn could not compile is refused."""
    kind, content, path = read_source(source)
    if kind != "onnx":
        raise QnnError(
            f"{path or 'the model'} is not in ONNX's format; quantize takes a float ONNX model"
        )
    reader = TensorReader(path)
    try:
        model = parse_model(content) if isinstance(content, bytes) else copy.deepcopy(content)
        del content
        matrices = _take_matrices(model, reader)
        for tensor in _tensors(model):
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                tensor.CopyFrom(numpy_helper.from_array(reader.read(tensor), tensor.name))
        inputs = tuple(spec for spec in input_specs(model) if spec.name not in matrices)
    except QnnError as error:
        raise QnnError(f"{path}: {error}" if path else str(error)) from None
    _normalize(model)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model, convert_version=True)
    for node in all_nodes(model.graph.node):
        if "quantize" in node.op_type.lower() or node.op_type.startswith(_QUANTIZED_OPS):
            raise QnnError(
                f"{path or 'the model'} is already quantized: node {node_name(node)!r} is a "
                f"{node.op_type}; start from the float model"
            )
    model = _upgraded(model)
    constants = matrices | {tensor.name: reader.read(tensor) for tensor in model.graph.initializer}
    constants |= {t.values.name: reader.read_sparse(t) for t in model.graph.sparse_initializer}
    return Graph(model, constants), inputs


def _take_matrices(model: onnx.ModelProto, reader: TensorReader) -> dict[str, Array]:
    """Make inputs of the large matrices, so that checking and converting need not copy them."""
    graph, matrices = model.graph, {}
    declared = {value.name for value in graph.input}
    for index, tensor in reversed(list(enumerate(graph.initializer))):
        is_matrix = tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) == 2
        if is_matrix and math.prod(tensor.dims) >= _LARGE and tensor.name not in declared:
            matrices[tensor.name] = reader.read(tensor)
            graph.input.append(make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
            del graph.initializer[index]
    return matrices


def _normalize(model: onnx.ModelProto) -> None:
    """Sort the nodes, and drop the other liberties that qnn allows but ONNX's tools do not."""
    outputs = [output.name for output in model.graph.output]
    nodes = onnx.GraphProto(node=needed_nodes(model.graph.node, outputs, lambda _: True)).node
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    for holder in (*all_nodes(model.graph.node), *model.opset_import):
        if holder.domain == "ai.onnx":
            holder.domain = ""


def _upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    opset = next((entry.version for entry in model.opset_import if not entry.domain), _OPSET)
    if opset >= _OPSET:
        return model
    model.ir_version = max(model.ir_version, 4)  # lets the converter add initializers
    try:
        return onnx.version_converter.convert_version(model, _OPSET)
    except (
        RuntimeError,
        onnx.version_converter.ConvertError,
        onnx.shape_inference.InferenceError,
    ) as error:
        raise QnnError(
            f"the model has opset {opset}, and converting it to {_OPSET} failed ({error}); "
            f"export it with opset {_OPSET} or later"
        ) from None
