"""Finds the weight matrices, and the products and lookups that use each."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper

from qnn._tools.quantize.graph import Array, Graph, attribute, input_name, op_of
from qnn._tools.quantize.layers import require_finite
from qnn._tools.quantize.tables import find_lookups


@dataclass(eq=False)
class Matrix:
    """Weights as [depth, columns]. A table's rows are the columns, as in the product tied to it."""

    name: str
    weights: Array
    products: list[str] = field(default_factory=list)  # names of nodes
    lookups: list[str] = field(default_factory=list)
    by_position: bool = False

    @property
    def users(self) -> list[str]:
        return self.products + self.lookups


def split_gemms(graph: Graph, excluded: Collection[str]) -> None:
    """Write each Gemm with constant weights as a MatMul and an Add."""
    nodes, graph.nodes = graph.nodes, []
    for node in nodes:
        weights = graph.constant_input(node, 1) if op_of(node) == "Gemm" else None
        is_plain = not attribute(node, "transA", 0) and attribute(node, "alpha", 1.0) == 1
        is_plain &= attribute(node, "beta", 1.0) == 1 or not input_name(node, 2)
        if weights is None or not is_plain or node.name in excluded:
            graph.nodes.append(node)
            continue
        name, bias = node.input[1], input_name(node, 2)
        if attribute(node, "transB", 0):
            name = graph.fresh_name(f"{name}_transposed")
            graph.constants[name] = weights.T
        result = graph.fresh_name(f"{node.output[0]}_product") if bias else node.output[0]
        graph.nodes.append(helper.make_node("MatMul", [node.input[0], name], [result], node.name))
        if bias:
            graph.add_node("Add", [result, bias], node.output)


def find_matrices(graph: Graph, excluded: Collection[str]) -> list[Matrix]:
    """Equal weights are one matrix, as a table and the last product often are."""
    matrices: dict[tuple[tuple[int, ...], bytes], list[Matrix]] = {}

    def matrix_of(node: onnx.NodeProto, name: str, weights: Array) -> Matrix:
        alike = matrices.setdefault((weights.shape, weights[:, -1].tobytes()), [])
        for matrix in alike:
            if np.array_equal(matrix.weights, weights):
                return matrix
        require_finite(node.name, weights)
        alike.append(Matrix(name, weights))
        return alike[-1]

    for node in graph.nodes:
        weights = graph.constant_input(node, 1) if op_of(node) == "MatMul" else None
        if weights is None or node.name in excluded or node.input[0] in graph.constants:
            continue
        if weights.dtype == np.float32 and weights.ndim == 2 and weights.size:
            matrix_of(node, node.input[1], weights).products.append(node.name)
    for lookup in find_lookups(graph, excluded):
        matrix = matrix_of(lookup.node, lookup.node.input[0], lookup.table.T)
        matrix.lookups.append(lookup.node.name)
        matrix.by_position = lookup.by_position
    return [matrix for alike in matrices.values() for matrix in alike]
