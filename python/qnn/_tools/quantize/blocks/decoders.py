"""The form of a decoder that is calibrated and measured."""

import copy

import onnx

from qnn._tools.quantize.graph import Graph, op_of, reads


def with_every_position(graph: Graph) -> Graph:
    """The logits alone, and for all tokens even if the model keeps only the last one's."""
    result = graph.without_nodes()
    logits = "logits" if "logits" in graph.output_names else graph.output_names[0]
    result.nodes, result.outputs = list(graph.nodes), [onnx.ValueInfoProto(name=logits)]
    producers = graph.producers()
    head = producers.get(logits)
    if head is None or op_of(head) != "MatMul":
        return result
    picker = producers.get(head.input[0])
    if picker is not None and op_of(picker) == "Unsqueeze":
        picker = producers.get(picker.input[0])
    if picker is not None and _picks_last(graph, picker):
        whole = copy.deepcopy(head)
        whole.input[0] = picker.input[0]
        result.nodes[result.nodes.index(head)] = whole
    return result


def _picks_last(graph: Graph, node: onnx.NodeProto) -> bool:
    if op_of(node) not in ("Gather", "Slice") or not graph.constants.keys() >= set(reads(node)[1:]):
        return False
    return bool(graph.constants[node.input[1]].reshape(-1).tolist() == [-1])
