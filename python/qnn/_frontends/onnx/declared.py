"""The scales that an ONNX file states for the results of its integer operators."""

from pathlib import Path

from qnn._frontends.declared import Declared
from qnn._frontends.onnx.loading import parse_model
from qnn._frontends.onnx.structure import node_name
from qnn._frontends.onnx.tensors import TensorReader

_OUTPUT_SCALE_POSITIONS = {
    **dict.fromkeys(["QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"], 6),
    **dict.fromkeys(["QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearSoftmax"], 3),
    "QGemm": 7,
}


def declared_in_onnx(content: bytes, path: Path) -> Declared:
    graph, reader = parse_model(content).graph, TensorReader(path)
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            tensors |= {
                name: a.t for name in node.output for a in node.attribute if a.HasField("t")
            }
    parameters = {}
    for node in graph.node:
        position = _OUTPUT_SCALE_POSITIONS.get(node.op_type, len(node.input))
        found = [reader.read(tensors[n]) for n in node.input[position:][:2] if n in tensors]
        if [array.size for array in found] == [1, 1]:
            parameters[node_name(node)] = (float(found[0].item()), int(found[1].item()))
    return Declared(parameters)
