"""Decides which tensors become 8-bit codes.

A value is rounded where it passes from one kernel to the next, and nowhere else. So the
elementwise steps after a product (bias, residual add, activation) share one rounding, and the
model's outputs get none. Readers decide: the graph is walked backwards, and each node states a
demand on its inputs that follows from the demands on its results.
"""

import enum
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import onnx

from qnn._tools.quantize.graph import Graph, attribute, input_name, op_of, reads
from qnn._tools.quantize.layers import PRODUCTS, CodedNode, find_weights
from qnn._tools.quantize.options import Options

# Ops that pick or rearrange values, and so give the same result before and after rounding.
_VIEWS = {
    "DepthToSpace", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice",
    "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
}  # fmt: skip
_COPIES = {"Concat", "GlobalMaxPool", "MaxPool", "Pad", "Resize"}
_AVERAGES = {"AveragePool", "GlobalAveragePool", "ReduceMean", "Resize"}
_ARITHMETIC = {"Add", "Div", "Mul", "Sub", "Sum"}
_ACTIVATIONS = {
    "Abs", "BatchNormalization", "Celu", "Clip", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish",
    "LeakyRelu", "Mish", "Neg", "PRelu", "Relu", "Selu", "Sigmoid", "Softplus", "Swish", "Tanh",
}  # fmt: skip


class _Demand(enum.IntEnum):
    FLOAT = enum.auto()  # needs the unrounded value
    OUTPUT = enum.auto()  # is an output of the model
    TAIL = enum.auto()  # leads to an output, and takes codes only if nothing else is stored
    CHAIN = enum.auto()  # leads to codes, and takes them unless it fuses with its producer
    CODES = enum.auto()


@dataclass
class Placement:
    layers: list[CodedNode] = field(default_factory=list)
    movers: list[CodedNode] = field(default_factory=list)  # these pass codes on, unchanged
    only_coded: set[str] = field(default_factory=set)  # tensors that nothing reads unrounded

    @property
    def coded(self) -> list[str]:
        readers = (*self.layers, *self.movers)
        return list(dict.fromkeys(name for reader in readers for name in reader.coded_inputs))

    @property
    def has_product(self) -> bool:
        return any(op_of(layer.node) in PRODUCTS for layer in self.layers)


def place(graph: Graph, options: Options, excluded: Collection[str]) -> Placement:
    return _Planner(graph, options, excluded).plan()


class _Planner:
    def __init__(self, graph: Graph, options: Options, excluded: Collection[str]) -> None:
        self._graph = graph
        self._options = options
        self._producers = graph.producers()
        self._floats = graph.float_tensors()
        self._origins = _kernel_origins(graph)
        readers = {t: n for t, n in graph.sole_readers().items() if n.name not in excluded}
        self._weights = {
            node.name: weights
            for node in graph.nodes
            if op_of(node) in PRODUCTS and node.name not in excluded
            if (weights := find_weights(graph, node, readers))
        }
        bias_adds = {w.bias_add.name for w in self._weights.values() if w.bias_add}
        self._float_readers = {*excluded, *bias_adds}
        self._demands: dict[str, dict[str, _Demand]] = defaultdict(dict)  # by tensor, then reader
        self._coded_readers: dict[str, set[str]] = {}
        self._movers: set[str] = set()

    def plan(self) -> Placement:
        for name in self._graph.output_names:
            self._demands[name][""] = _Demand.OUTPUT
        for node in reversed(self._graph.nodes):
            for name in node.output:
                self._settle(name)
            demands = {} if node.name in self._float_readers else self._demands_of(node)
            for name in reads(node):
                self._demands[name][node.name] = demands.get(name, _Demand.FLOAT)
        for name in self._demands.keys() - self._coded_readers.keys():
            self._settle(name)

        placement = Placement()
        placement.only_coded = {t for t in self._demands if self._is_only_coded(t)}
        for node in self._graph.nodes:
            coded = [t for t in dict.fromkeys(reads(node)) if node.name in self._coded_readers[t]]
            if coded:
                is_mover = node.name in self._movers or op_of(node) in ("Shape", "Size")
                layer = CodedNode(node, tuple(coded), self._weights.get(node.name))
                (placement.movers if is_mover else placement.layers).append(layer)
        return placement

    def _settle(self, tensor: str) -> None:
        """Choose the readers that get codes, now that all have stated their demands."""
        demands = self._demands[tensor]
        producer = self._producers.get(tensor)
        has_own_kernel = producer is not None and op_of(producer) in _COPIES | _AVERAGES
        strongest = max(demands.values(), default=_Demand.FLOAT)
        if self._options.dynamic or strongest < (
            _Demand.CHAIN if has_own_kernel else _Demand.CODES
        ):
            least = _Demand.CODES
        elif producer is None or min(demands.values()) < _Demand.TAIL:
            least = _Demand.CHAIN
        else:
            least = _Demand.TAIL
        self._coded_readers[tensor] = {name for name, d in demands.items() if d >= least}

    def _is_only_coded(self, tensor: str) -> bool:
        return 0 < len(self._coded_readers[tensor]) == len(self._demands[tensor])

    def _demands_of(self, node: onnx.NodeProto) -> dict[str, _Demand]:
        op = op_of(node)
        results = [name for name in node.output if name and self._demands[name]]
        if not results:
            return {}
        if op in PRODUCTS:
            return dict.fromkeys(self._product_operands(node), _Demand.CODES)
        if self._options.dynamic:
            return {}
        if op in ("Shape", "Size"):
            return {node.input[0]: _Demand.TAIL}
        data = list(node.input) if op in _ARITHMETIC | {"Concat"} else node.input[:1]
        if self._only_moves(node) and all(map(self._is_only_coded, results)):
            self._movers.add(node.name)
            return dict.fromkeys(data, _Demand.CODES)

        data = [name for name in data if name not in self._graph.constants]
        strongest = max(d for name in results for d in self._demands[name].values())
        is_fusible = op in _VIEWS | _COPIES | _AVERAGES | _ARITHMETIC | _ACTIVATIONS
        if not is_fusible or strongest == _Demand.FLOAT:
            return {}
        if strongest < _Demand.CHAIN:
            return dict.fromkeys(data, _Demand.TAIL)
        if op in _AVERAGES:
            return dict.fromkeys(data, _Demand.CODES)
        return self._chain_demands(node, data)

    def _chain_demands(self, node: onnx.NodeProto, data: list[str]) -> dict[str, _Demand]:
        """The node joins the kernel of its latest operand. Earlier operands come from memory."""
        origins = [self._origins.get(name, -1) for name in data]
        stored = [name for name, origin in zip(data, origins, strict=True) if origin < max(origins)]
        if stored and not self._is_residual_or_gate(node):
            return {}  # such as the parts of a layer norm, whose inputs have large outliers
        if not self._options.fuse and op_of(node) not in ("Relu", "Clip"):
            stored = data
        return dict.fromkeys(data, _Demand.CHAIN) | dict.fromkeys(stored, _Demand.CODES)

    def _is_residual_or_gate(self, node: onnx.NodeProto) -> bool:
        if op_of(node) == "Mul":
            return any(map(self._is_gate, node.input))
        return op_of(node) in ("Add", "Sum")

    def _is_gate(self, tensor: str) -> bool:
        producer = self._producers.get(tensor)
        while producer is not None and op_of(producer) in _VIEWS:
            producer = self._producers.get(producer.input[0])
        return producer is not None and op_of(producer) in ("Sigmoid", "HardSigmoid")

    def _product_operands(self, node: onnx.NodeProto) -> list[str]:
        if node.name in self._weights:
            return node.input[:1]
        is_float = not self._floats.isdisjoint([*node.input, *node.output])
        return node.input[:2] if is_float and not self._options.dynamic else []

    def _only_moves(self, node: onnx.NodeProto) -> bool:
        if op_of(node) == "Pad" and input_name(node, 2):
            value = self._graph.constant_input(node, 2)
            return value is not None and not value.any()  # zero is the one value in every range
        if op_of(node) == "Resize":
            return bool(attribute(node, "mode", b"nearest") == b"nearest")
        return op_of(node) in _VIEWS | _COPIES


def _kernel_origins(graph: Graph) -> dict[str, int]:
    """For each tensor, the position of the node whose kernel it can be computed in."""
    origins: dict[str, int] = {}
    for position, node in enumerate(graph.nodes):
        origin = position
        if op_of(node) in _ARITHMETIC | _ACTIVATIONS:
            origin = max(origins.get(name, -1) for name in node.input)
        elif op_of(node) in _VIEWS - {"Gather"}:
            origin = origins.get(node.input[0], -1)
        origins |= dict.fromkeys(filter(None, node.output), origin)
    return origins
