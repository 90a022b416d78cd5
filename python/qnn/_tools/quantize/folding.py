"""Float rewrites that expose each layer's true weights before they are rounded."""

from collections.abc import Collection

import numpy as np
import onnx
from onnx import numpy_helper

from qnn._tools.quantize.graph import Graph, attribute, input_name, op_of, reads, set_input
from qnn._tools.quantize.layers import PRODUCTS, find_weights
from qnn._tools.quantize.running import compile_graph


def fold_constants(graph: Graph) -> None:
    """Turn parameters that the model computes from constants into constants."""
    computed: set[str] = set()
    constant_nodes = []
    for node in graph.nodes:
        if op_of(node) == "Constant" and (value := attribute(node, "value", None)) is not None:
            graph.constants[node.output[0]] = numpy_helper.to_array(value)
        elif op_of(node) == "Identity" and node.input[0] in graph.constants:
            graph.constants[node.output[0]] = graph.constants[node.input[0]]
        elif op_of(node) == "Transpose" and node.input[0] in graph.constants:
            order = attribute(node, "perm", None)
            graph.constants[node.output[0]] = graph.constants[node.input[0]].transpose(order)
        elif all(name in graph.constants or name in computed for name in reads(node)):
            computed.update(node.output)
            constant_nodes.append(node)
    wanted = {
        name
        for node in graph.nodes
        if not computed.intersection(node.output)
        and op_of(node) in (*PRODUCTS, "BatchNormalization", "Clip", "Pad", "Add", "Mul", "Div")
        for name in computed.intersection(node.input)
    }
    if wanted:
        # A node goes as a whole, so its other results are needed as constants too.
        names = [
            n for node in constant_nodes if wanted & set(node.output) for n in node.output if n
        ]
        part = graph.without_nodes()
        part.nodes, part.inputs = constant_nodes, []
        graph.constants |= compile_graph(part, names).run({})
    graph.nodes = [node for node in graph.nodes if not graph.constants.keys() & set(node.output)]


def fold_gemm_factors(graph: Graph) -> None:
    """Move Gemm's alpha and beta into its constants: integer kernels have no place for them."""
    for node in graph.nodes:
        if op_of(node) != "Gemm":
            continue
        for name, index in (("alpha", 1), ("beta", 2)):
            factor, value = attribute(node, name, 1.0), graph.constant_input(node, index)
            if factor != 1 and value is not None and value.dtype == np.float32:
                node.input[index] = graph.add_constant(node.input[index], value * factor)
                next(a for a in node.attribute if a.name == name).f = 1.0


def fold_batch_norms(graph: Graph, excluded: Collection[str]) -> None:
    """Merge each batch norm into the convolution or Gemm whose only reader it is."""
    sole_readers = graph.sole_readers()
    folded = set()
    for node in graph.nodes:
        while op_of(node) in ("Conv", "ConvTranspose", "Gemm"):
            norm = sole_readers.get(node.output[0])
            if norm is None or norm.name in excluded or not _fold(graph, node, norm):
                break
            folded.add(norm.name)
    graph.nodes = [node for node in graph.nodes if node.name not in folded]


def _fold(graph: Graph, node: onnx.NodeProto, norm: onnx.NodeProto) -> bool:
    if op_of(norm) != "BatchNormalization" or attribute(norm, "training_mode", 0):
        return False
    weights = find_weights(graph, node, {})
    parameters = [graph.constants[name] for name in norm.input[1:] if name in graph.constants]
    if weights is None or weights.bias is None or len(parameters) != 4 or any(norm.output[1:]):
        return False
    if any(parameter.shape != weights.bias.shape for parameter in parameters):
        return False
    gain, shift, mean, variance = (parameter.astype(np.float64) for parameter in parameters)
    with np.errstate(all="ignore"):  # what is not finite is reported when it is quantized
        factor = gain / np.sqrt(variance + attribute(norm, "epsilon", 1e-5))
        scaled = weights.to_stored(weights.filters * factor[:, None, None]).astype(np.float32)
        bias = ((weights.bias - mean) * factor + shift).astype(np.float32)
    node.input[1] = graph.add_constant(node.input[1], scaled)
    set_input(node, 2, graph.add_constant(input_name(node, 2) or f"{node.name}_bias", bias))
    node.output[0] = norm.output[0]
    return True
