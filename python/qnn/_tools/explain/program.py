"""An imported module seen as the source model's nodes, and those grouped into layers."""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnn._ir import reading
from qnn._ir.native import ir
from qnn._reference import results_of, sizes_for

Array = NDArray[Any]

PRODUCTS = ("conv", "matmul", "block_matmul", "attention")
VIEWS = ("reshape", "transpose", "slice", "broadcast")
ROUNDINGS = ("quantize", "requantize", "dynamic_quantize")
_REAL_TYPES = ("float16", "bfloat16", "float32", "float64")
_PLAIN_INTEGERS = ("bool", "int32", "int64", "uint32", "uint64")


def kind_of(op: ir.OpView) -> str:
    return str(op.operation.name).removeprefix("qnn.")


def is_real(value: ir.Value) -> bool:
    return reading.dtype_of(value.type).name in _REAL_TYPES


def is_codes(value: ir.Value) -> bool:
    return reading.dtype_of(value.type).name not in _REAL_TYPES + _PLAIN_INTEGERS


@dataclass(eq=False)
class Node:
    name: str
    ops: list[ir.OpView]
    operands: list[ir.Value]  # results of other nodes, and inputs of the model
    result: ir.Value  # the largest, if there are several
    depth: int  # how many products lie on the longest path to the result

    @property
    def product(self) -> ir.OpView | None:
        return next((op for op in self.ops if kind_of(op) in PRODUCTS), None)

    @property
    def is_conversion(self) -> bool:
        """Whether it only changes how values are stored, or computes on scales."""
        kinds = {kind_of(op) for op in self.ops}
        if kinds <= {*VIEWS, *ROUNDINGS, "dequantize", "cast"}:
            return True
        if self.product:
            return False
        tensors = [value for value in (*self.operands, self.result) if value.type.rank > 1]
        if len(tensors) == 2 and tensors[0].type.shape == tensors[1].type.shape:
            return any(map(is_real, tensors)) and any(map(is_codes, tensors))
        return not tensors


@dataclass(eq=False)
class Layer:
    """At most one product, and what follows it up to the next rounding or branch."""

    nodes: list[Node]
    companions: list[Node] = field(default_factory=list)  # conversions, which others may share
    exports: list[Node] = field(default_factory=list)  # nodes whose results other layers read

    @property
    def main(self) -> Node:
        return next((node for node in self.nodes if not node.is_conversion), self.nodes[0])

    @property
    def result(self) -> ir.Value:
        return self.nodes[-1].result

    @property
    def node_names(self) -> list[str]:
        return list(dict.fromkeys(node.name for node in (*self.nodes, *self.companions)))


class Program:
    def __init__(
        self, module: ir.Module, feeds: Mapping[str, Array], extra_outputs: Collection[str] = ()
    ) -> None:
        """`feeds` only tell which of a node's results is the largest."""
        self.module = module
        self.function = reading.main_function(module)
        self.inputs = reading.inputs_of(self.function)
        self.outputs = {
            name: value
            for name, value in reading.outputs_of(self.function).items()
            if name not in extra_outputs
        }
        self.ops = list(reading.body_of(self.function).operations)[:-1]
        self.positions = {value: i for i, op in enumerate(self.ops) for value in op.results}
        self.variables = set(self.inputs.values())
        self.nodes: list[Node] = []
        self.node_of: dict[ir.Value, Node] = {}
        self._find_nodes(self.sizes(feeds))

    def definition(self, value: ir.Value) -> ir.OpView | None:
        return self.ops[self.positions[value]] if value in self.positions else None

    def sizes(self, feeds: Mapping[str, Array]) -> list[int]:
        """The values of the model's symbols."""
        typed = {n: np.asarray(feeds[n], reading.dtype_of(x.type)) for n, x in self.inputs.items()}
        return sizes_for(self.module, typed)

    def evaluate(self, value: ir.Value, known: dict[ir.Value, Array], sizes: list[int]) -> Array:
        """Compute `value` from the nearest values in `known`, which gains those in between."""
        needed, pending = set(), [value]
        while pending:
            current = pending.pop()
            if current not in known and self.positions[current] not in needed:
                needed.add(self.positions[current])
                pending.extend(reading.values_used_by(self.ops[self.positions[current]]))
        for op in (self.ops[position] for position in sorted(needed)):
            known.update(zip(op.results, results_of(op, known, sizes), strict=True))
        return known[value]

    def _find_nodes(self, sizes: list[int]) -> None:
        variable_ops = []
        for op in self.ops:
            if len(op.results) and not self.variables.isdisjoint(reading.values_used_by(op)):
                self.variables.update(op.results)
                variable_ops.append(op)
        runs = [
            (name, list(ops)) for name, ops in itertools.groupby(variable_ops, reading.node_name)
        ]
        run_of = {v: i for i, (_, ops) in enumerate(runs) for op in ops for v in op.results}
        operands = [
            list(
                dict.fromkeys(
                    v for op in ops for v in reading.values_used_by(op) if run_of.get(v) != index
                )
            )
            for index, (_, ops) in enumerate(runs)
        ]
        exported = set(reading.outputs_of(self.function).values()).union(*operands)
        for (name, ops), read in zip(runs, operands, strict=True):
            values = [value for op in ops for value in op.results]
            results = [value for value in values if value in exported] or values
            result = max(
                reversed(results), key=lambda v: math.prod(reading.shape_of(v.type, sizes))
            )
            depth = max((self.node_of[v].depth for v in read if v in self.node_of), default=0)
            depth += sum(kind_of(op) in PRODUCTS for op in ops) > 0
            node = Node(name, ops, [v for v in read if v in self.variables], result, depth)
            self.nodes.append(node)
            self.node_of.update(dict.fromkeys(values, node))


def find_layers(program: Program) -> list[Layer]:
    """The layers, each after those it reads from."""
    layer_of: dict[Node, Layer] = {}
    # Conversions that start no layer, with the nodes that they read from, however indirectly.
    sources_of: dict[Node, list[Node]] = {}
    adopted: set[Node] = set()
    order: dict[Layer, int] = {}

    def producers(node: Node) -> list[Node]:
        return [program.node_of[value] for value in node.operands if value in program.node_of]

    def adopt(node: Node, layer: Layer) -> None:
        pending = producers(node)
        while pending:
            if (other := pending.pop()) in sources_of and other not in adopted:
                adopted.add(other)
                layer.companions.append(other)
                pending += producers(other)

    for position, node in enumerate(program.nodes):
        sources = [s for other in producers(node) for s in sources_of.get(other, [other])]
        sources = list(dict.fromkeys(sources))
        upstream = [layer_of[source] for source in sources]
        growing = [layer for layer in upstream if not layer.exports and not is_codes(layer.result)]
        rounds = any(kind_of(op) in ROUNDINGS for op in node.ops)
        if node.is_conversion and not rounds and not growing:
            sources_of[node] = sources
            continue
        growing.sort(key=lambda layer: (layer.main.product is not None, order[layer]))
        layer = growing[-1] if growing and not node.product else Layer([])
        layer.nodes.append(node)
        layer_of[node], order[layer] = layer, position
        adopt(node, layer)
        for source in sources:
            if layer_of[source] is not layer and source not in layer_of[source].exports:
                layer_of[source].exports.append(source)
    for node, sources in sources_of.items():
        if node not in adopted and sources:
            layer_of[sources[-1]].companions.append(node)
    return sorted(order, key=order.__getitem__)
