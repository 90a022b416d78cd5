"""Has a model that was converted from float32 to float16 compute in float32 again.

Such a conversion also narrows what needs the range, such as the squares in a norm. ONNX Runtime on
a CPU does not round between operators, so the file works there.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from qnn._frontends.onnx.structure import domain_of, subgraphs

_HALF, _SINGLE = TensorProto.FLOAT16, TensorProto.FLOAT
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")


def widen_halves(model: onnx.ModelProto) -> None:
    """In place. A model with an input or output of float16 was made for that type, and stays."""
    ports = (*model.graph.input, *model.graph.output)
    if model.functions or any(port.type.tensor_type.elem_type == _HALF for port in ports):
        return
    pending: list[tuple[onnx.GraphProto, set[str]]] = [(model.graph, set())]
    while pending:
        graph, outer = pending.pop()
        stored = outer | {tensor.name for tensor in graph.initializer if tensor.data_type == _HALF}
        pending += [(inner, stored) for node in graph.node for inner in subgraphs(node)]
        _widen(graph, stored)


def _widen(graph: onnx.GraphProto, stored: set[str]) -> None:
    """The `stored` weights stay narrow. Of a table, only the rows that are read are widened."""
    casts: dict[str, str] = {}
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.name in _TYPE_ATTRIBUTES and attribute.i == _HALF:
                attribute.i = _SINGLE
            elif attribute.t.data_type == _HALF and not attribute.t.external_data:
                wide = numpy_helper.to_array(attribute.t).astype(np.float32)
                attribute.t.CopyFrom(numpy_helper.from_array(wide))
        if stored.isdisjoint(node.input):
            continue
        if node.op_type == "Gather" and not domain_of(node.domain) and node.output:
            casts[node.output[0]] = f"{node.output[0]} in float16"
            node.output[0] = casts[node.output[0]]
            continue
        for index, name in enumerate(node.input):
            if name in stored:
                node.input[index] = f"{name} in float32"
                casts[node.input[index]] = name
    for output in graph.output:
        if output.name in stored:
            casts[f"{output.name} in float32"] = output.name
            output.name = f"{output.name} in float32"
    graph.node.extend(helper.make_node("Cast", [x], [y], to=_SINGLE) for y, x in casts.items())
