"""Operators that rearrange a tensor."""

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import NeedsShapes, QnnError


@onnx_op("Reshape", since=5)
def reshape(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    target = node.sizes_of(shape, "the shape")
    for axis, size in enumerate(target):
        if isinstance(size, g.Dim):
            copied = x.shape[axis] if axis < x.rank and not node.flag("allowzero") else 0
            _assume_literal(x, size, copied)
    if not node.flag("allowzero"):
        if 0 in target[x.rank :]:
            raise QnnError(f"the shape {g.format_shape(target)} copies an axis that {x} lacks")
        target = [x.shape[axis] if size == 0 else size for axis, size in enumerate(target)]
    return x.reshape(_without_ambiguity(x, target))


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
        for size in x.shape:
            if isinstance(size, g.Dim):
                what = "an axis of size 1 would be dropped"
                node.builder.sizes.require_at_most(2, size, what, assume=True)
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
    return x.broadcast_to(node.builder.sizes.broadcast(x.shape, node.shape_of(shape)))


@onnx_op("Slice")
def slice_by_attributes(node: Node, x: Tensor) -> Tensor:
    return _slice(x, [*node.ints("starts")], [*node.ints("ends")], node.ints("axes", None), None)


@onnx_op("Slice", since=10)
def slice_(
    node: Node, x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None, steps: Tensor | None
) -> Tensor:
    node.builder.require_known([starts, ends, axes, steps], "the slice")
    strides = None if steps is None else node.ints_of(steps, "steps")
    first, last = node.sizes_of(starts, "starts"), node.sizes_of(ends, "ends")
    return _slice(x, first, last, node.axes(axes), strides)


def _slice(
    x: Tensor,
    starts: list[g.Size],
    ends: list[g.Size],
    axes: list[int] | None,
    steps: list[int] | None,
) -> Tensor:
    axes = g.normalize_axes(axes or range(len(starts)), x.rank)
    steps = steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps):
        counts = [len(starts), len(ends), len(axes), len(steps)]
        raise QnnError(f"starts, ends, axes and steps must be equally long, got lengths {counts}")
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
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
