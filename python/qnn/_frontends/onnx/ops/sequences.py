"""Sequences and optional values."""

from collections.abc import Sequence

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor
from qnn._frontends.graph.constraints import SizeMismatch
from qnn._frontends.onnx import computed, lists
from qnn._frontends.onnx.looping import Pass, repeat
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._frontends.onnx.values import Absent, AnyList, PackedList, TensorList, Value
from qnn._ir.dims import is_computed
from qnn._support.errors import QnnError

_NOTE = "compiled for each length of a sequence that is an input or an output"
_OPTIONAL = "compiled with and without an optional input"


def _position(node: Node, position: Tensor, length: Size, last: Size) -> Size:
    sizes, what = node.builder.sizes, "the position"
    (index,) = computed.numbers(position.reshape([]), what)
    if isinstance(index, int) and isinstance(last, int) and not -length <= index <= last:
        raise SizeMismatch(f"position {index} is out of range for a sequence of {length} tensors")
    if isinstance(index, int):
        index = index + length if index < 0 else index
    elif isinstance(index, Tensor) or not sizes.known_at_most(0, index):
        late = node.builder.operand(index, g.I64)
        index = g.measure(g.where(late < 0, late + length, late), what)
    for small, large in ((0, index), (index, last)):
        sizes.require_at_most(small, large, "the position must lie in the sequence")
    return index


@onnx_op("SequenceEmpty", "SequenceConstruct", since=11, note=_NOTE)
def construct(node: Node, *inputs: Tensor) -> TensorList:
    return TensorList(inputs)


@onnx_op("SequenceInsert", since=11, note=_NOTE)
def insert(node: Node, sequence: AnyList, x: Tensor, position: Tensor | None) -> AnyList:
    length, item = sequence.length, TensorList((x,))
    if position is None:
        return lists.join(sequence, item)
    index = _position(node, position, length, length)
    return lists.join(lists.part(sequence, 0, index), item, lists.part(sequence, index, length))


@onnx_op("SequenceAt", since=11, note=_NOTE)
def at(node: Node, sequence: AnyList, position: Tensor) -> Tensor:
    return lists.item(sequence, _position(node, position, sequence.length, sequence.length - 1))


@onnx_op("SequenceLength", since=11, note=_NOTE)
def length(node: Node, sequence: AnyList) -> Tensor:
    return node.builder.of_sizes(sequence.length)


@onnx_op("SplitToSequence", since=11, note=_NOTE)
def split(node: Node, x: Tensor, lengths: Tensor | None) -> AnyList:
    axis = x.axis(node.int("axis", 0))
    size, drops_axis = x.shape[axis], lengths is None and not node.flag("keepdims", True)
    if lengths is not None and lengths.rank and isinstance(lengths.size, int):
        return TensorList(tuple(g.split(x, axis, node.sizes_of(lengths, "split"))))
    if lengths is not None and lengths.op.name == "broadcast":
        each = lengths.op.operands[0].value
        if each is not None and each.size == 1:
            items = x.reshape(
                [*x.shape[:axis], lengths.size, int(each.item()), *x.shape[axis + 1 :]]
            )
            return lists.of_stack(items.move_axis(axis, 0))
    if lengths is not None and lengths.rank:
        return _split_in_a_loop(x, axis, lengths.cast(g.I64))
    step = 1 if lengths is None else node.sizes_of(lengths, "split")[0]
    if step == 1 and isinstance(size, g.Dim):
        return lists.of_stack((x if drops_axis else x.unsqueeze([axis + 1])).move_axis(axis, 0))
    if is_computed(size, step):
        starts = node.builder.iota(node.builder.sizes.quotient(size + step - 1, step, "split"))
        return _split_in_a_loop(x, axis, g.minimum(size - starts * step, step))
    size, step = int(size), int(step)
    if step < 1 or size > step * lists.MAX_LENGTH:
        raise QnnError(f"cannot split an axis of size {size} into parts of size {step}")
    parts = [g.narrow(x, axis, start, min(step, size - start)) for start in range(0, size, step)]
    return TensorList(tuple(part.squeeze([axis]) if drops_axis else part for part in parts))


def _split_in_a_loop(x: Tensor, axis: int, lengths: Tensor) -> AnyList:
    builder, starts = x.builder, g.cumsum(lengths) - lengths
    total = g.reduce("sum", lengths, [0], keepdims=False)
    computed.require(g.equal(total, x.shape[axis]), f"split must add up to axis {axis} of {x}")
    true = builder.constant(True)

    def step(i: Size, _: Sequence[Value]) -> Pass:
        start, count = (g.measure(g.take(y, 0, i), "split") for y in (starts, lengths))
        return Pass(true, [], [TensorList((g.narrow(x, axis, start, count),))])

    return repeat(builder, lengths.size, Pass(true, []), step).collected[0]


@onnx_op("ConcatFromSequence", since=11, note=_NOTE)
def concat(node: Node, sequence: AnyList) -> Tensor:
    axis = node.int("axis")
    if not node.flag("new_axis"):
        return lists.concat(sequence, axis)
    if isinstance(sequence, PackedList):
        return lists.stack(sequence).move_axis(0, axis)
    return g.concat([x.unsqueeze([axis]) for x in sequence.items], axis)


@onnx_op("SequenceErase", since=11, note=_NOTE)
def erase(node: Node, sequence: AnyList, position: Tensor | None) -> AnyList:
    length, last = sequence.length, node.builder.constant(-1, g.I64)
    index = _position(node, last if position is None else position, length, length - 1)
    return lists.join(lists.part(sequence, 0, index), lists.part(sequence, index + 1, length))


@onnx_op("SequenceMap", since=17, note=_NOTE)
def map_(node: Node, sequence: AnyList, *others: Value) -> Sequence[AnyList]:
    builder, body, count = node.builder, node.graph("body"), sequence.length
    for x in others:
        if isinstance(x, AnyList):
            builder.sizes.same(x.length, count, "every sequence must be as long as the first")
    true = builder.constant(True)

    def step(i: Size, _: Sequence[Value]) -> Pass:
        arguments = [lists.item(x, i) if isinstance(x, AnyList) else x for x in (sequence, *others)]
        results = node.import_subgraph(body, arguments)
        items = [TensorList((y,)) for y in results if isinstance(y, Tensor)]
        if len(items) != len(results):
            raise QnnError("the body must return tensors")
        return Pass(true, [], items)

    if isinstance(sequence, PackedList):
        return repeat(builder, count, Pass(true, []), step).collected
    passes = [step(i, []).collected for i in range(len(sequence.items))]
    return [
        lists.join(TensorList(()), *(done[n] for done in passes)) for n in range(len(body.output))
    ]


@onnx_op("Optional", since=15, note=_OPTIONAL)
def optional(node: Node, value: Value | None) -> Value:
    return Absent() if value is None else value


@onnx_op("OptionalHasElement", since=15, note=_OPTIONAL)
def has_element(node: Node, value: Value | None) -> Tensor:
    return node.builder.constant(isinstance(value, Tensor | AnyList))


@onnx_op("OptionalGetElement", since=15, note=_OPTIONAL)
def get_element(node: Node, value: Value) -> Value:
    if isinstance(value, Absent):
        raise QnnError(
            "the optional value is empty; give it one, or test it with OptionalHasElement"
        )
    return value
