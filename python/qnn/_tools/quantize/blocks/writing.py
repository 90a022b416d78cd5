"""Writes the graph with MatMulNBits and GatherBlockQuantized."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from qnn._tools.quantize.blocks.matrices import Matrix
from qnn._tools.quantize.blocks.rounding import Rounded
from qnn._tools.quantize.graph import Array, Graph, input_name, op_of, reads

_MICROSOFT = "com.microsoft"
_INT8_ACTIVATIONS = 4  # the accuracy_level at which runtimes multiply in integers
# The inputs of a normalization that scale with its first result: the gain, then any shift.
_GAINS = {
    "LayerNormalization": (1, 2),
    "RMSNormalization": (1,),
    "SimplifiedLayerNormalization": (1,),
    f"{_MICROSOFT}.SkipLayerNormalization": (2, 3),
    f"{_MICROSOFT}.SkipSimplifiedLayerNormalization": (2,),
}


def blocked_graph(graph: Graph, rounded: Mapping[Matrix, Rounded]) -> Graph:
    writer = _Writer(graph, rounded)
    for node in graph.nodes:
        writer.add(node)
    return writer.graph


def stored_bytes(rounded: Rounded) -> int:
    zero_points = 0 if rounded.zero_points is None else _packed(rounded.zero_points).nbytes
    return rounded.packed.nbytes + rounded.scales.nbytes + zero_points


class _Writer:
    def __init__(self, graph: Graph, rounded: Mapping[Matrix, Rounded]) -> None:
        self.graph = graph.without_nodes()
        self.graph.import_domain(_MICROSOFT)
        self._uses = {name: (m, result) for m, result in rounded.items() for name in m.users}
        self._operands: dict[Matrix, list[str]] = {}
        self._balanced: dict[tuple[str, int], str] = {}
        self._absorbed: dict[str, Array] = {}  # by tensor, the balance that its producer applied
        self._readers = defaultdict(list, {name: [""] for name in graph.output_names})
        for node in graph.nodes:
            for name in reads(node) if op_of(node) not in ("Shape", "Size") else ():
                self._readers[name].append(node.name)

    def add(self, node: onnx.NodeProto) -> None:
        if node.name not in self._uses:
            self.graph.nodes.append(self._absorbing(node))
        elif op_of(node) == "Gather":
            self._add_lookup(node, *self._uses[node.name])
        else:
            self._add_product(node, *self._uses[node.name])

    def _absorbing(self, node: onnx.NodeProto) -> onnx.NodeProto:
        """The node, with its readers' balance in its gain if it has one and they all agree."""
        readers = self._readers[node.output[0]]
        balances = [self._uses[name][1].balance if name in self._uses else None for name in readers]
        if not balances or balances[0] is None or any(b is not balances[0] for b in balances):
            return node
        constants, balance = self.graph.constants, balances[0]
        indices = [index for index in _GAINS.get(op_of(node), ()) if input_name(node, index)]
        if op_of(node) == "Mul":
            indices = [index for index in (0, 1) if node.input[index] in constants][:1]
        gains = [constants.get(node.input[index]) for index in indices]
        if not gains or any(gain is None or gain.shape != balance.shape for gain in gains):
            return node
        node = copy.deepcopy(node)
        for index in indices:
            name = node.input[index]
            node.input[index] = self.graph.add_constant(
                f"{name}_balanced", constants[name] / balance
            )
        self._absorbed[node.output[0]] = balance
        return node

    def _add_product(self, node: onnx.NodeProto, matrix: Matrix, rounded: Rounded) -> None:
        graph, operand = self.graph, node.input[0]
        if rounded.balance is not None and operand not in self._absorbed:
            key = (operand, id(rounded.balance))
            if key not in self._balanced:
                factors = graph.add_constant(f"{matrix.name}_balance", 1 / rounded.balance)
                self._balanced[key] = self._step("Mul", [operand, factors], f"{operand}_balanced")
            operand = self._balanced[key]
        depth, columns = matrix.weights.shape
        has_offset = rounded.offset is not None
        result = graph.fresh_name(f"{node.output[0]}_centered") if has_offset else node.output[0]
        inputs = [operand, *self._stored(matrix, rounded)]
        sizes = {"K": depth, "N": columns, "accuracy_level": _INT8_ACTIVATIONS}
        self._add_blocked("MatMulNBits", node.name, inputs, result, rounded, **sizes)
        if rounded.offset is not None:
            offset = rounded.offset * (1 if rounded.balance is None else rounded.balance)
            column = graph.add_constant(f"{matrix.name}_mean_column", offset[:, None])
            common = self._step("MatMul", [operand, column], f"{node.output[0]}_mean")
            graph.add_node("Add", [result, common], node.output)

    def _add_lookup(self, node: onnx.NodeProto, matrix: Matrix, rounded: Rounded) -> None:
        graph, depth = self.graph, len(matrix.weights)
        codes, *parameters = self._stored(matrix, rounded)
        shape = graph.add_constant("table_shape", np.array([0, -1]))
        table = self._step("Reshape", [codes, shape], f"{matrix.name}_table")
        rows = graph.fresh_name(f"{node.output[0]}_rows")
        inputs = [table, node.input[1], *parameters]
        axes = {"gather_axis": 0, "quantize_axis": 1}
        self._add_blocked("GatherBlockQuantized", node.name, inputs, rows, rounded, **axes)
        if depth % _block_size(rounded):
            bounds = [graph.add_constant("table_bound", np.array([n])) for n in (0, depth, -1)]
            rows = self._step("Slice", [rows, *bounds], rows)
        if rounded.balance is not None:
            factors = graph.add_constant(f"{matrix.name}_balance", 1 / rounded.balance)
            rows = self._step("Mul", [rows, factors], rows)
        if rounded.offset is not None:
            self._step(
                "Add", [rows, graph.add_constant(f"{matrix.name}_mean", rounded.offset)], rows
            )
        graph.nodes[-1].output[0] = node.output[0]

    def _stored(self, matrix: Matrix, rounded: Rounded) -> list[str]:
        """The codes, scales and zero points, which all users of a matrix share."""
        if matrix not in self._operands:
            graph, name = self.graph, matrix.name
            codes = graph.add_constant(f"{name}_codes", rounded.packed)
            scales = graph.add_constant(f"{name}_scales", rounded.scales)
            if rounded.scales.dtype != np.float32:  # runtimes fold this when they load the model
                scales = self._step("Cast", [scales], f"{scales}_wide", to=onnx.TensorProto.FLOAT)
            self._operands[matrix] = [codes, scales]
            if rounded.zero_points is not None:
                zero_points = graph.add_constant(f"{name}_zeros", _packed(rounded.zero_points))
                self._operands[matrix].append(zero_points)
        return self._operands[matrix]

    def _add_blocked(
        self, op: str, name: str, inputs: Sequence[str], result: str, rounded: Rounded, **rest: Any
    ) -> None:
        rest |= {"bits": rounded.bits, "block_size": _block_size(rounded), "domain": _MICROSOFT}
        self.graph.nodes.append(helper.make_node(op, inputs, [result], name, **rest))

    def _step(self, op: str, inputs: Sequence[str], hint: str, **attributes: Any) -> str:
        result = self.graph.fresh_name(hint)
        self.graph.add_node(op, inputs, [result], **attributes)
        return result


def _block_size(rounded: Rounded) -> int:
    return int(rounded.packed.shape[2]) * 8 // rounded.bits


def _packed(zero_points: Array) -> Array:
    even = np.pad(zero_points, [(0, 0), (0, zero_points.shape[1] % 2)])
    return np.asarray(even[:, 0::2] | even[:, 1::2] << 4)
