"""Operators that rearrange a tensor."""

import functools

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.onnx import computed
from qnn._frontends.onnx.computed import Number
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._ir.dims import is_computed
from qnn._support.errors import NeedsShapes, QnnError


@onnx_op("Reshape", since=5)
def reshape(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    given = computed.numbers(shape, "the shape")
    for axis, size in enumerate(given):
        copied = x.shape[axis] if axis < x.rank and not node.flag("allowzero") else 0
        if isinstance(size, Tensor):
            given[axis] = g.where(g.equal(size, 0), copied, size)
        elif isinstance(size, g.Dim):
            _assume_literal(x, size, copied)
        elif size == 0 and axis >= x.rank and not node.flag("allowzero"):
            raise QnnError(f"size {axis} of the shape is 0, which copies an axis that {x} lacks")
        elif size == 0:
            given[axis] = copied
    return x.reshape(_without_ambiguity(x, _measured_shape(x, given)))


def _measured_shape(x: Tensor, given: list[Number]) -> list[g.Size]:
    """A computed size may be the -1 that stands for what is left."""
    late = [size for size in given if isinstance(size, Tensor)]
    known = [size for size in given if not isinstance(size, Tensor)]
    if late and -1 not in known:
        others = functools.reduce(Tensor.__mul__, map(abs, late)) * g.product(known)
        left = x.builder.of_sizes(x.size) / g.maximum(others, 1)
        given = [g.where(g.equal(s, -1), left, s) if isinstance(s, Tensor) else s for s in given]
    return [computed.as_size(size, "a size of the shape") for size in given]


def _assume_literal(x: Tensor, size: g.Dim, copied: g.Size) -> None:
    """A computed size is taken for neither -1, nor a 0 that stands for `copied`."""
    sizes, what = x.builder.sizes, "a computed size is not a -1 or a 0 that stands for another"
    if sizes.known_at_most(0, size) is False:
        raise NeedsShapes(f"the size {size} is negative")
    sizes.require_at_most(0, size, what, assume=True)
    if copied == 0 or sizes.known_at_most(copied, size) or sizes.known_at_most(1, size):
        return
    if isinstance(copied, g.Dim):  # a copy of 0 changes nothing
        sizes.require_at_most(copied, copied * size, what, assume=True)
    else:
        sizes.require_at_most(1, size, what, assume=True)


def _without_ambiguity(x: Tensor, target: list[g.Size]) -> list[g.Size]:
    """Beside a size of 0, any size would do for -1. Takes the one that a larger batch gives."""
    if target.count(-1) != 1 or 0 not in target or x.size != 0:
        return target
    have = g.product(size for size in x.shape if size != 0)
    known = g.product(size for size in target if size not in (0, -1))
    return [have // known if size == -1 else size for size in target]


@onnx_op("Flatten")
def flatten(node: Node, x: Tensor) -> Tensor:
    axis = node.int("axis", 1)
    axis = axis if axis == x.rank else x.axis(axis)
    return x.reshape([g.product(x.shape[:axis]), g.product(x.shape[axis:])])


@onnx_op("Squeeze")
def squeeze(node: Node, x: Tensor, axes: Tensor | None) -> Tensor:
    chosen = node.axes(axes)
    if not chosen:
        sizes, what = node.builder.sizes, "an axis of size 1 would be dropped; give the axes"
        for size in x.shape:
            if is_computed(size):
                sizes.taken_not_for_one.add(size)
                sizes.require_at_most(1, sizes.larger(size - 1, 1 - size), what)
            elif isinstance(size, g.Dim):
                sizes.require_at_most(2, size, what, assume=True)
        chosen = [axis for axis, size in enumerate(x.shape) if size == 1]
    return x.squeeze(sorted({x.axis(axis) for axis in chosen}))


@onnx_op("Unsqueeze")
def unsqueeze(node: Node, x: Tensor, axes: Tensor | None) -> Tensor:
    chosen = node.axes(axes)
    if chosen is None:
        raise QnnError("the axes are missing")
    return x.unsqueeze(chosen)


@onnx_op("Transpose")
def transpose(node: Node, x: Tensor) -> Tensor:
    permutation = node.ints("perm", None)
    return x.transpose(permutation or range(x.rank)[::-1])


@onnx_op("Expand", since=8)
def expand(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    target = node.shape_of(shape)
    for axis in range(-min(x.rank, len(target)), 0):
        have, want = x.shape[axis], target[axis]
        if 1 not in (have, want) and have != want and is_computed(have, want):
            x, target[axis] = computed.expand_axis(x, axis, want), 1
    return x.broadcast_to(node.builder.sizes.broadcast(x.shape, target))


@onnx_op("Slice")
def slice_by_attributes(node: Node, x: Tensor) -> Tensor:
    return _slice(x, [*node.ints("starts")], [*node.ints("ends")], node.ints("axes", None), None)


@onnx_op("Slice", since=10)
def slice_(
    node: Node, x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None, steps: Tensor | None
) -> Tensor:
    if steps is not None:
        computed.specialize_if_steered(steps, "a step")
    strides = None if steps is None else computed.numbers(steps, "steps")
    first, last = computed.numbers(starts, "starts"), computed.numbers(ends, "ends")
    return _slice(x, first, last, node.axes(axes), strides)


def _computed_slice(x: Tensor, axis: int, *numbers: Number) -> Tensor:
    builder, size = x.builder, x.shape[axis]
    start, end, step = (builder.operand(number, g.I64) for number in numbers)
    computed.require(~g.equal(step, 0), "a slice has a step of 0")
    back = (step < 0).cast(g.I64)
    start, end = (g.where(bound < 0, bound + size, bound) for bound in (start, end))
    start, end = g.clip(start, 0, size - back), g.clip(end, -back, size - back)
    length = g.measure(computed.steps_between(start, end, step), "the length of the slice")
    if isinstance(numbers[2], int) and numbers[2] == 1:
        return g.narrow(x, axis, g.measure(start, "the start of the slice"), length)
    return g.gather(x, builder.iota(length) * step + start, axis)


def _may_start_outside(x: Tensor, axis: int, start: g.Size) -> bool:
    return x.builder.sizes.goes_either_way(-x.shape[axis], start)


def _slice(
    x: Tensor,
    starts: list[Number],
    ends: list[Number],
    axes: list[int] | None,
    steps: list[Number] | None,
) -> Tensor:
    axes = g.normalize_axes(axes or range(len(starts)), x.rank)
    steps = steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps):
        counts = [len(starts), len(ends), len(axes), len(steps)]
        raise QnnError(f"starts, ends, axes and steps must be equally long, got lengths {counts}")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if isinstance(start, Tensor) or isinstance(end, Tensor) or isinstance(step, Tensor):
            x = _computed_slice(x, axis, start, end, step)
            continue
        if is_computed(step) or (int(step) < 0 and _may_start_outside(x, axis, start)):
            x = _computed_slice(x, axis, start, end, step)
            continue
        step = int(step)
        # Going backward from before the first element, ONNX starts at it and Python does not.
        what = "a backward slice starts inside its axis"
        if (
            step < 0
            and start != -1
            and not x.builder.sizes.assume_at_most(-x.shape[axis], start, what)
        ):
            start = 0
        x = g.slice_axis(x, axis, start, end, step)
    return x


@onnx_op("Split", since=2)
def split(node: Node, x: Tensor, lengths: Tensor | None) -> list[Tensor]:
    axis, count = x.axis(node.int("axis", 0)), node.output_count
    given = node.ints("split", []) if lengths is None else node.sizes_of(lengths, "split")
    parts: list[g.Size] = [*given]
    if not parts:
        size = x.shape[axis]
        if node.int("num_outputs", count) != count:
            raise QnnError(f"num_outputs is {node.int('num_outputs')}, but there are {count}")
        length = size // count if size % count == 0 else g.ceil_div(size, count)
        parts = [length] * count
        if node.opset >= 18:
            parts[-1] = size - length * (count - 1)
    if len(parts) != count:
        raise QnnError(f"split has {len(parts)} lengths for {count} outputs")
    return g.split(x, axis, parts)


@onnx_op("Concat", since=4)
def concat(node: Node, *inputs: Tensor) -> Tensor:
    # PyTorch lets an empty vector join tensors of any rank.
    parts = [x for x in inputs if x.shape != (0,)] or inputs
    return g.concat(parts, node.int("axis"))


@onnx_op("Gather")
def gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    return g.gather(x, indices, node.int("axis", 0))
