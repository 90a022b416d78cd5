"""Sequences whose length, or the position in which, is known only as the model runs."""

from collections.abc import Sequence

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor
from qnn._frontends.onnx.computed import require
from qnn._frontends.onnx.values import AnyList, PackedList, TensorList
from qnn._support.errors import QnnError

MAX_LENGTH = 2**16

Pattern = tuple[Size | None, ...]


def common_sizes(patterns: Sequence[Pattern]) -> Pattern:
    if len(set(map(len, patterns))) > 1:
        raise QnnError("a sequence that is built or indexed at run time needs items of one rank")
    return tuple(s[0] if len(set(s)) == 1 else None for s in zip(*patterns, strict=True))


def of_stack(stack: Tensor) -> PackedList:
    length, *shape = stack.shape
    shapes = stack.builder.of_sizes(shape).broadcast_to([length, len(shape)])
    return PackedList(stack.reshape([stack.size]), shapes, tuple(shape))


def pack(sequence: AnyList) -> PackedList:
    if isinstance(sequence, PackedList):
        return sequence
    return _joined([of_stack(x[None]) for x in sequence.items])


def _joined(parts: Sequence[PackedList]) -> PackedList:
    common = common_sizes([part.common for part in parts])
    elements = g.concat([part.elements for part in parts], 0)
    return PackedList(elements, g.concat([part.shapes for part in parts], 0), common)


def join(*parts: AnyList) -> AnyList:
    filled = [part for part in parts if part.length != 0] or [parts[-1]]
    known = [part for part in filled if isinstance(part, TensorList)]
    if len(known) == len(filled):
        return TensorList(tuple(x for part in known for x in part.items))
    return _joined([pack(part) for part in filled])


def unpack(sequence: AnyList) -> TensorList:
    if isinstance(sequence, TensorList):
        return sequence
    length = sequence.length
    if isinstance(length, g.Dim) and length.is_computed:
        raise QnnError(
            "the length of this sequence depends on data; join it with ConcatFromSequence"
        )
    if int(length) > MAX_LENGTH:
        raise QnnError(f"a sequence of {length} tensors is past the limit of {MAX_LENGTH:,}")
    return TensorList(tuple(item(sequence, i) for i in range(int(length))))


def _uniform(sequence: PackedList) -> list[Size] | None:
    known = [size for size in sequence.common if size is not None]
    return known if len(known) == len(sequence.common) else None


def _offset(sequence: PackedList, position: Size) -> Size:
    if (shape := _uniform(sequence)) is not None:
        return position * g.product(shape)
    if position in (0, sequence.length):
        return 0 if position == 0 else sequence.elements.size
    counts = g.reduce("product", g.narrow(sequence.shapes, 0, 0, position), [1])
    return g.measure(g.reduce("sum", counts, [0, 1]), "the offset of an item")


def part(sequence: AnyList, start: Size, stop: Size) -> AnyList:
    if isinstance(sequence, TensorList) and isinstance(start, int) and isinstance(stop, int):
        return TensorList(sequence.items[start:stop])
    if sequence.length == 0:
        return sequence
    sequence = pack(sequence)
    shapes = g.narrow(sequence.shapes, 0, start, stop - start)
    first, last = _offset(sequence, start), _offset(sequence, stop)
    return PackedList(g.narrow(sequence.elements, 0, first, last - first), shapes, sequence.common)


def item(sequence: AnyList, position: Size) -> Tensor:
    if isinstance(sequence, TensorList) and isinstance(position, int):
        return sequence.items[position]
    sequence = pack(sequence)
    if _uniform(sequence) is not None:
        return g.take(stack(sequence), 0, position)
    row = g.take(sequence.shapes, 0, position)
    shape = [
        g.measure(row[axis], "a size of an item") if size is None else size
        for axis, size in enumerate(sequence.common)
    ]
    start = _offset(sequence, position)
    return g.narrow(sequence.elements, 0, start, g.product(shape)).reshape(shape)


def _agreed(sequence: PackedList, axis: int) -> Size:
    if (size := sequence.common[axis]) is not None:
        return size
    column = sequence.shapes[:, axis]
    largest = g.maximum(g.reduce("max", column, [0], keepdims=False), 0)
    agree = g.reduce("min", g.equal(column, largest), [0], keepdims=False)
    require(agree, f"the tensors that it joins must have one size on axis {axis}")
    return g.measure(largest, "a size of the items")


def stack(sequence: AnyList) -> Tensor:
    """The items along a new first axis."""
    if isinstance(sequence, TensorList):
        return g.concat([x[None] for x in sequence.items], 0)
    shape = [_agreed(sequence, axis) for axis in range(len(sequence.common))]
    return sequence.elements.reshape([sequence.length, *shape])


def concat(sequence: AnyList, axis: int) -> Tensor:
    if isinstance(sequence, TensorList):
        return g.concat(sequence.items, axis)
    builder, rank = sequence.elements.builder, len(sequence.common)
    axis = g.normalize_axis(axis, rank)
    outer = [_agreed(sequence, i) for i in range(axis)]
    inner = [_agreed(sequence, i) for i in range(axis + 1, rank)]
    if (size := sequence.common[axis]) is not None:
        y = sequence.elements.reshape([sequence.length, *outer, size, *inner]).move_axis(0, axis)
        return y.reshape([*outer, sequence.length * size, *inner])
    lengths = sequence.shapes[:, axis]
    total, rows = g.measure(g.reduce("sum", lengths, [0]), "the joined length"), g.product(outer)
    if rows == 1:
        return sequence.elements.reshape([*outer, total, *inner])
    # Counting the items that end at or before each place gives the item that it lies in.
    ends = g.cumsum(lengths)
    ones = builder.full([sequence.length, 1], 1, g.I64)
    marks = g.scatter("sum", builder.full([total + 1, 1], 0, g.I64), ends, ones)
    owners = g.cumsum(g.narrow(marks, 0, 0, total).reshape([total]))
    starts, widths = g.gather(ends - lengths, owners), g.gather(lengths, owners)
    places = starts * (rows - 1) + builder.iota(total) + builder.iota(rows)[:, None] * widths
    y = g.gather(sequence.elements.reshape([rows * total, *inner]), places)
    return y.reshape([*outer, total, *inner])
