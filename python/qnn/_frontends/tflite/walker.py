"""Walks the operators of a subgraph and adds them to the builder."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.tflite.dependencies import node_name
from qnn._frontends.tflite.node import COMPLEX64, Complex, Encoding, Node, Resource, Result, Value
from qnn._frontends.tflite.reader import OMITTED, Model, Operator
from qnn._frontends.tflite.registry import OPERATORS, Entry
from qnn._frontends.tflite.tensors import TensorInfo
from qnn._support.errors import QnnError

_MAX_NESTING = 32
_MAX_CALLS = 2**16


@dataclass
class Program:
    """What the subgraphs of one import share."""

    model: Model
    builder: g.Builder
    variables: dict[Resource, g.Tensor] = field(default_factory=dict)
    changing: Sequence[Resource] = ()
    depth: int = 0
    _calls: int = 0

    def call(self, index: int, arguments: Sequence[Result]) -> list[Result]:
        """Adds the operators of a subgraph in place."""
        graph = self.model.graphs[index]
        if len(arguments) != len(graph.inputs):
            raise QnnError(f"subgraph {index} has {len(graph.inputs)} inputs, not {len(arguments)}")
        self.depth, self._calls = self.depth + 1, self._calls + 1
        if self.depth > _MAX_NESTING or self._calls > _MAX_CALLS:
            raise QnnError(
                f"subgraphs are nested more than {_MAX_NESTING} deep or called from more than "
                "2^16 places; one probably calls itself"
            )
        walker = Walker(self, index)
        try:
            for port, argument in zip(graph.inputs, arguments, strict=True):
                walker.define(port, argument)
            for operator in graph.operators:
                walker.add(operator)
        finally:  # a branch whose sizes do not fit fails only the calls that take it
            self.depth -= 1
        return [walker.value(port).content for port in graph.outputs]


class Walker:
    def __init__(self, program: Program, index: int) -> None:
        self.program, self.graph = program, program.model.graphs[index]
        self._values: dict[int, Value] = {}

    def define(self, index: int, content: Result) -> None:
        info = self.graph.tensors[index]
        declared = "a variable" if info.type_name == "RESOURCE" else self.info(index).dtype
        computed = "a variable" if isinstance(content, Resource) else content.dtype
        if str(computed) != str(declared):
            raise QnnError(f"it computes {computed}, but the file declares {declared}")
        self._values[index] = Value(info, content)

    def value(self, index: int) -> Value:
        if index not in self._values:
            self._values[index] = self._constant(self.info(index))
        return self._values[index]

    def info(self, index: int) -> TensorInfo:
        info = self.graph.tensors[index]
        if info.problem:
            raise QnnError(f"tensor {info.name!r} {info.problem}")
        return info

    def _constant(self, info: TensorInfo) -> Value:
        if not info.has_data and 0 not in info.shape:
            raise QnnError(
                f"tensor {info.name!r} is no input, has no data, and no earlier operator "
                "computes it; the file is corrupt, or keeps its weights in another file"
            )
        g.check_shape(info.shape)
        constant, data = self.program.builder.constant, info.data()
        if info.dtype == COMPLEX64:
            return Value(info, Complex(constant(data.real), constant(data.imag)))
        if info.blocks is None:
            return Value(info, constant(data))
        scales = self.graph.tensors[info.blocks.scales : info.blocks.scales + 1]
        if not (scales and scales[0].has_data and not scales[0].problem):
            raise QnnError(f"the scales of tensor {info.name!r} are missing; the file is corrupt")
        return Value(info, constant(data), constant(scales[0].data()))

    def add(self, operator: Operator) -> None:
        builder, tensors, entry = self.program.builder, self.graph.tensors, OPERATORS[operator.kind]
        with builder.at(node_name(self.graph, operator), operator.kind):
            node = Node(
                self.program,
                operator.kind,
                [None if index == OMITTED else self.value(index) for index in operator.inputs],
                [Encoding(tensors[index]) for index in operator.outputs],
                [Encoding(tensors[index]) for index in operator.intermediates],
                operator.options,
            )
            results = _apply(entry, node)
            if len(results) != len(operator.outputs):
                raise QnnError(f"it has {len(results)} results, not {len(operator.outputs)}")
            for index, result in zip(operator.outputs, results, strict=True):
                self.define(index, result)
            for position, state in node.new_states.items():
                self.define(operator.inputs[position], state)


def _apply(entry: Entry, node: Node) -> Sequence[Result]:
    if entry.data_input is not None:
        data = node.input(entry.data_input)
        if entry.by_parts and data.dtype == COMPLEX64:
            real, imaginary = (
                _apply(entry, _part_of(node, part)) for part in ("real", "imaginary")
            )
            pairs = zip(real, imaginary, strict=True)
            return [Complex(*(x for x in pair if isinstance(x, g.Tensor))) for pair in pairs]
        if entry.types.dtypes is not None and data.dtype not in entry.types.dtypes:
            raise QnnError(
                f"it is supported for {entry.types.description}, but {data.info.name!r} "
                f"is {data.dtype}; convert the model to one of those"
            )
    returned = entry.handler(node)
    return returned if isinstance(returned, Sequence) else [returned]


def _part_of(node: Node, part: str) -> Node:
    def as_float(info: TensorInfo) -> TensorInfo:
        return replace(info, dtype=np.dtype(np.float32)) if info.dtype == COMPLEX64 else info

    operands = [
        Value(as_float(x.info), getattr(x.content, part))
        if x is not None and isinstance(x.content, Complex)
        else x
        for x in node.operands
    ]
    outputs = [Encoding(as_float(output.info)) for output in node.outputs]
    return replace(node, operands=operands, outputs=outputs)
