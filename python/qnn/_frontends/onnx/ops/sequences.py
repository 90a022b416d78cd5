"""Sequences whose length is known at compile time, and optional values whose presence is."""

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.onnx.node import Absent, Node, TensorList, Value
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError

MAX_LENGTH = 2**16
_NOTE = "compiled for each length of a sequence, and with and without an optional value"


def _position(node: Node, position: Tensor, length: int, last: int) -> int:
    (index,) = node.ints_of(position.reshape([]), "the position")
    if not -length <= index <= last:
        raise QnnError(f"position {index} is out of range for a sequence of {length} tensors")
    return index + length if index < 0 else index


@onnx_op("SequenceEmpty", "SequenceConstruct", since=11, note=_NOTE)
def construct(node: Node, *inputs: Tensor) -> TensorList:
    return TensorList(inputs)


@onnx_op("SequenceInsert", since=11, note=_NOTE)
def insert(node: Node, sequence: TensorList, x: Tensor, position: Tensor | None) -> TensorList:
    items, length = sequence.items, len(sequence.items)
    index = length if position is None else _position(node, position, length, length)
    return TensorList((*items[:index], x, *items[index:]))


@onnx_op("SequenceAt", since=11, note=_NOTE)
def at(node: Node, sequence: TensorList, position: Tensor) -> Tensor:
    length = len(sequence.items)
    return sequence.items[_position(node, position, length, length - 1)]


@onnx_op("SequenceLength", since=11, note=_NOTE)
def length(node: Node, sequence: TensorList) -> Tensor:
    return node.builder.of_sizes(len(sequence.items))


@onnx_op("SplitToSequence", since=11, note=_NOTE)
def split(node: Node, x: Tensor, lengths: Tensor | None) -> TensorList:
    axis = x.axis(node.int("axis", 0))
    if lengths is not None and lengths.rank:
        return TensorList(tuple(g.split(x, axis, node.sizes_of(lengths, "split"))))
    size, step = int(x.shape[axis]), 1 if lengths is None else node.ints_of(lengths, "split")[0]
    if step < 1 or size > step * MAX_LENGTH:
        raise QnnError(f"cannot split an axis of size {size} into parts of size {step}")
    parts = [g.narrow(x, axis, start, min(step, size - start)) for start in range(0, size, step)]
    drops_axis = lengths is None and not node.flag("keepdims", True)
    return TensorList(tuple(part.squeeze([axis]) if drops_axis else part for part in parts))


@onnx_op("ConcatFromSequence", since=11, note=_NOTE)
def concat(node: Node, sequence: TensorList) -> Tensor:
    axis = node.int("axis")
    parts = [x.unsqueeze([axis]) if node.flag("new_axis") else x for x in sequence.items]
    return g.concat(parts, axis)


@onnx_op("SequenceErase", since=11, note=_NOTE)
def erase(node: Node, sequence: TensorList, position: Tensor | None) -> TensorList:
    items, length = sequence.items, len(sequence.items)
    last = node.builder.constant(-1, g.I64)
    index = _position(node, last if position is None else position, length, length - 1)
    return TensorList((*items[:index], *items[index + 1 :]))


@onnx_op("SequenceMap", since=17, note=_NOTE)
def map_(node: Node, sequence: TensorList, *others: Value) -> list[TensorList]:
    count, body = len(sequence.items), node.graph("body")
    if any(isinstance(x, TensorList) and len(x.items) != count for x in others):
        raise QnnError(f"every sequence must be as long as the first, which has {count} tensors")
    columns: list[list[Tensor]] = [[] for _ in body.output]
    for i in range(count):
        arguments = [x.items[i] if isinstance(x, TensorList) else x for x in (sequence, *others)]
        for column, result in zip(columns, node.import_subgraph(body, arguments), strict=True):
            if not isinstance(result, Tensor):
                raise QnnError("the body must return tensors")
            column.append(result)
    return [TensorList(tuple(column)) for column in columns]


@onnx_op("Optional", since=15, note=_NOTE)
def optional(node: Node, value: Value | None) -> Value:
    return Absent() if value is None else value


@onnx_op("OptionalHasElement", since=15, note=_NOTE)
def has_element(node: Node, value: Value | None) -> Tensor:
    return node.builder.constant(isinstance(value, Tensor | TensorList))


@onnx_op("OptionalGetElement", since=15, note=_NOTE)
def get_element(node: Node, value: Value) -> Value:
    if isinstance(value, Absent):
        raise QnnError(
            "the optional value is empty; give it one, or test it with OptionalHasElement"
        )
    return value
