"""Scales that only the source file states: an integer op keeps just their ratios."""

from dataclasses import dataclass, field
from pathlib import Path

from qnn._frontends.formats import read_source

Parameters = dict[str, tuple[float, int]]

_OUTPUT_SCALE_POSITIONS = {"QLinearConv": 6, "QLinearMatMul": 6, "QGemm": 7}


@dataclass(frozen=True)
class Declared:
    """Both tables go by the name of the node or input that gives the codes."""

    parameters: Parameters = field(default_factory=dict)  # the scale and zero point
    ranges: dict[str, list[str]] = field(default_factory=dict)  # tensors with the two ends
    outputs: list[str] | None = None  # the model's own, if there are `ranges` to import as well

    @property
    def extra_outputs(self) -> list[str]:
        return [n for ends in self.ranges.values() for n in ends if n not in (self.outputs or ())]


def read_declared(path: Path) -> Declared:
    kind, content, _ = read_source(path)
    if kind == "mxnet":
        from qnn._frontends.mxnet.importer import range_outputs

        outputs, ranges = range_outputs(path)
        return Declared(ranges=ranges, outputs=outputs)
    if kind == "tflite":
        return Declared(_from_tflite(content, path))
    return Declared(_from_onnx(content, path)) if kind == "onnx" else Declared()


def _from_tflite(content: bytes, path: Path) -> Parameters:
    from qnn._frontends.tflite.reader import read_graph

    return {
        tensor.name: (float(tensor.scales[0]), int(tensor.zero_points[0]))
        for tensor in read_graph(content, str(path)).tensors
        if tensor.scales.size == tensor.zero_points.size == 1
    }


def _from_onnx(content: bytes, path: Path) -> Parameters:
    from qnn._frontends.onnx.loading import parse_model
    from qnn._frontends.onnx.structure import node_name
    from qnn._frontends.onnx.tensors import TensorReader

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
    return parameters
