"""Walks a TFLite graph and builds the module."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qnn._frontends import graph as g
from qnn._frontends.tflite import ops  # noqa: F401
from qnn._frontends.tflite.node import Encoding, Node, Value
from qnn._frontends.tflite.reader import OMITTED, Graph, Operator, TensorInfo, read_graph
from qnn._frontends.tflite.registry import OPERATORS
from qnn._support.errors import NeedsSpecialization, QnnError, TensorSpec

if TYPE_CHECKING:
    from qnn._ir.native import ir


def supported_ops() -> dict[str, str]:
    """Each operator's name, and a note on its types and limits."""
    return {
        kind: "; ".join(filter(None, [entry.types.description, entry.note]))
        for kind, entry in sorted(OPERATORS.items())
    }


def import_tflite(
    data: bytes,
    name: str,
    shapes: g.Shapes | None = None,
    outputs: Iterable[str] | None = None,
    values: Mapping[str, ArrayLike] | None = None,
) -> ir.Module:
    """`values` turns inputs into constants, for graphs whose shapes depend on them."""
    graph = read_graph(data, name)
    index_of = {tensor.name: index for index, tensor in enumerate(graph.tensors)}
    names = g.choose_outputs(outputs, [graph.tensors[i].name for i in graph.outputs], index_of)
    if not names:
        raise QnnError(f"{name} has no outputs; name some tensors with outputs=[...]")
    operators = _needed_for(graph, [index_of[output] for output in names])
    _check_supported(graph, operators)

    importer = _Importer(graph)
    specs = g.pin_shapes(_input_specs(graph, shapes), shapes)
    for index, spec in zip(graph.inputs, specs, strict=True):
        importer.add_input(index, spec, (values or {}).get(spec.name))
    try:
        # Multipliers are computed in float32 where TFLite does so, and checked where they are used.
        with np.errstate(all="ignore"):
            for operator in operators:
                importer.add(operator)
    except NeedsSpecialization as need:
        need.outputs = tuple(TensorSpec(y, graph.tensors[index_of[y]].dtype, None) for y in names)
        raise
    results = {output: importer.value(index_of[output]).tensor for output in names}
    return importer.builder.finish(results)


def _needed_for(graph: Graph, wanted: Sequence[int]) -> list[Operator]:
    """The operators that `wanted` depends on, in the file's order."""
    needed, operators = set(wanted), []
    for operator in reversed(graph.operators):
        if not needed.isdisjoint(operator.outputs):
            needed.update(operator.inputs)
            operators.append(operator)
    return operators[::-1]


def _node_name(graph: Graph, operator: Operator) -> str:
    """Operators have no names, so each goes by that of its first result."""
    return graph.tensors[operator.outputs[0]].name


def _check_supported(graph: Graph, operators: Sequence[Operator]) -> None:
    refused = [op for op in operators if op.is_custom or op.kind not in OPERATORS]
    if not refused:
        return
    first = refused[0]
    what = f"the custom operator {first.kind!r}" if first.is_custom else first.kind
    others = sorted({op.kind for op in refused} - {first.kind})
    also = f" (nor {', '.join(others)})" if others else ""
    before = [
        graph.tensors[index].name
        for index in first.inputs
        if index != OMITTED and graph.tensors[index].data is None
    ]
    raise QnnError(
        f"node {_node_name(graph, first)!r}: {what} is not supported{also}. "
        f"To run the model up to that node, pass outputs={before!r}"
    )


def _input_specs(graph: Graph, shapes: g.Shapes | None) -> list[TensorSpec]:
    def spec(tensor: TensorInfo) -> TensorSpec:
        signature = tensor.signature or tensor.shape
        sizes: list[int | str | None] = [
            None if declared < 0 else size
            for size, declared in zip(tensor.shape, signature, strict=True)
        ]
        if sizes and sizes[0] is None and len(graph.inputs) == 1:
            sizes[0] = "batch"
        # Old converters wrote no signature, and their users resize the batch all the same.
        is_pinned = isinstance(shapes, Mapping) and tensor.name in shapes
        if tensor.signature is None and is_pinned and len(sizes) > 1 and sizes[0] == 1:
            sizes[0] = None
        return TensorSpec(tensor.name, tensor.dtype, tuple(sizes))

    return [spec(graph.tensors[index]) for index in graph.inputs]


class _Importer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.builder = g.Builder()
        self._values: dict[int, Value] = {}

    def add_input(self, index: int, spec: TensorSpec, pinned: ArrayLike | None) -> None:
        if pinned is None:
            tensor = self.builder.input(spec.name, spec.dtype, spec.shape or ())
        else:
            tensor = self.builder.constant(np.array(pinned, spec.dtype))
        self._values[index] = Value(self._info(index), tensor)

    def value(self, index: int) -> Value:
        if index not in self._values:
            info = self._info(index)
            if info.data is None and 0 not in info.shape:
                raise QnnError(
                    f"tensor {info.name!r} is no input, has no data, and no earlier operator "
                    "computes it; the file is corrupt, or keeps its weights in another file"
                )
            g.check_shape(info.shape)
            data = np.zeros(info.shape, info.dtype) if info.data is None else info.data
            self._values[index] = Value(info, self.builder.constant(data))
        return self._values[index]

    def _info(self, index: int) -> TensorInfo:
        info = self.graph.tensors[index]
        if info.problem:
            raise QnnError(f"tensor {info.name!r} {info.problem}")
        return info

    def add(self, operator: Operator) -> None:
        name, entry = _node_name(self.graph, operator), OPERATORS[operator.kind]
        with self.builder.at(name, operator.kind):
            operands = [None if i == OMITTED else self.value(i) for i in operator.inputs]
            outputs = [Encoding(self._info(index)) for index in operator.outputs]
            node = Node(self.builder, operator.kind, operands, outputs, operator.options)
            data = node.input(entry.data_input)
            if entry.types.dtypes is not None and data.dtype not in entry.types.dtypes:
                raise QnnError(
                    f"it is supported for {entry.types.description}, but {data.info.name!r} "
                    f"is {data.dtype}; convert the model to one of those"
                )
            returned = entry.handler(node)
            results = [returned] if isinstance(returned, g.Tensor) else returned
            if [y.dtype for y in results] != [output.dtype for output in outputs]:
                raise QnnError(
                    f"it computes {', '.join(str(y.dtype) for y in results)}, but the file "
                    f"declares {', '.join(str(output.dtype) for output in outputs)}"
                )
            for index, output, result in zip(operator.outputs, outputs, results, strict=True):
                self._values[index] = Value(output.info, result)
