"""Padding, tiling, masking and moving blocks between axes."""

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor
from qnn._frontends.graph.positions import positions
from qnn._frontends.onnx import computed
from qnn._frontends.onnx.checks import check_rank, check_table, integers, scalar
from qnn._frontends.onnx.computed import Number
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._ir.dims import is_computed
from qnn._support.errors import QnnError


@onnx_op("Pad", since=2)
def pad_by_attributes(node: Node, x: Tensor) -> Tensor:
    return _pad(node, x, list(node.ints("pads")), node.float("value", 0.0), None)


@onnx_op("Pad", since=11)
def pad(node: Node, x: Tensor, pads: Tensor, value: Tensor | None, axes: Tensor | None) -> Tensor:
    fill = 0 if value is None or value.size == 0 else scalar(value, "constant_value")
    return _pad(node, x, computed.numbers(pads, "the pads"), fill, node.axes(axes))


def _pad(
    node: Node, x: Tensor, pads: list[Number], fill: g.Operand, axes: list[int] | None
) -> Tensor:
    axes = list(range(x.rank)) if axes is None else g.normalize_axes(axes, x.rank)
    if len(pads) != 2 * len(axes):
        raise QnnError(f"needs {2 * len(axes)} pads for {len(axes)} axes, got {len(pads)}")
    low: list[Size] = [0] * x.rank
    high = low.copy()
    mode = node.choice("mode", ["constant", "reflect", "edge", "wrap"])
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        if (
            isinstance(before, Tensor)
            or isinstance(after, Tensor)
            or (
                mode != "constant"
                and (before, after) != (0, 0)
                and is_computed(before, x.shape[axis], after)
            )
        ):
            x = _computed_pad(x, axis, before, after, mode, fill)
        else:
            low[axis], high[axis] = before, after
    if mode == "constant":
        return g.pad(x, low, high, fill)
    sizes, what = node.builder.sizes, "an amount of padding"
    front, back = ([sizes.minimum(amount, 0, what) for amount in side] for side in (low, high))
    x = g.pad(x, front, back)
    for axis in axes:
        before, after = (sizes.maximum(side[axis], 0, what) for side in (low, high))
        if before != 0 or after != 0:
            x = _extend(x, axis, before, after, mode)
    return x


def _computed_pad(
    x: Tensor, axis: int, low: Number, high: Number, mode: str, fill: g.Operand
) -> Tensor:
    """The result's size is one symbol, so that sizes of several axes multiply to one term."""
    builder, size = x.builder, x.shape[axis]
    before, after = builder.operand(low, g.I64), builder.operand(high, g.I64)
    total = before + after + size
    length, start = g.measure(total, "the padded size"), g.clip(-before, 0, size)
    kept, before = g.clip(after + size, start, size) - start, g.clip(before, 0, total)
    if mode == "constant":
        first, count, ahead = (g.measure(n, "a part of the axis") for n in (start, kept, before))
        builder.sizes.require_at_most(ahead + count, length, "the padded axis holds its parts")
        sides = (
            [amount if i == axis else 0 for i in range(x.rank)]
            for amount in (ahead, length - ahead - count)
        )
        return g.pad(g.narrow(x, axis, first, count), next(sides), next(sides), fill)
    what = f"an axis padded in {mode} mode must not be empty"
    computed.require((kept > 0) | g.equal(total, 0), what)
    places = builder.iota(length) - before
    if mode == "edge":
        return g.gather(x, g.clip(places, 0, kept - 1) + start, axis)
    period = g.maximum(kept * 2 - 2 if mode == "reflect" else kept, 1)
    places = g.elementwise("rem", places, period)
    places = g.where(places < 0, places + period, places)
    return g.gather(x, g.where(places < kept, places, period - places) + start, axis)


def _extend(x: Tensor, axis: int, before: Size, after: Size, mode: str) -> Tensor:
    """Pads one axis with its own elements, in one of numpy's modes `edge`, `reflect` and `wrap`."""
    sizes, size = x.builder.sizes, x.shape[axis]
    sizes.require_at_most(1, size, f"an axis padded in {mode} mode must not be empty")

    def run(start: Size, length: Size, step: int = 1) -> Tensor:
        starts: list[Size] = [0] * x.rank
        shape, steps = list(x.shape), [1] * x.rank
        starts[axis], shape[axis], steps[axis] = start, length, step
        if step == 0:
            return g.narrow(x, axis, start, 1).broadcast_to(shape)
        return g.strided(x, starts, shape, steps)

    if mode == "edge":
        return g.concat([run(0, before, 0), x, run(size - 1, after, 0)], axis)
    room = size - 1 if mode == "reflect" else size
    if isinstance(room, g.Dim) or all(
        sizes.known_at_most(n, room) is not False for n in (before, after)
    ):
        for amount in (before, after):
            sizes.require_at_most(amount, room, "padding within one period", assume=True)
        if mode == "reflect":
            return g.concat([run(before, before, -1), x, run(size - 2, after, -1)], axis)
        return g.concat([run(size - before, before), x, run(0, after)], axis)
    check_table(int(before + size + after), "this padding")
    sources = np.pad(np.arange(int(size)), (int(before), int(after)), mode)  # type: ignore[call-overload]
    return g.gather(x, x.builder.constant(sources), axis)


@onnx_op("Tile", since=6)
def tile(node: Node, x: Tensor, repeats: Tensor) -> Tensor:
    counts = node.sizes_of(repeats, "the repeats")
    if len(counts) != x.rank:
        raise QnnError(f"needs a repeat for each axis of {x}, got {g.format_shape(counts)}")
    single: list[Size] = []
    repeated: list[Size] = []
    for count, size in zip(counts, x.shape, strict=True):
        node.builder.sizes.require_at_most(0, count, "a repeat must not be negative")
        single += [1] * (count != 1) + [size] * (size != 1)
        repeated += [count] * (count != 1) + [size] * (size != 1)
    shape = [count * size for count, size in zip(counts, x.shape, strict=True)]
    return x.reshape(single).broadcast_to(repeated).reshape(shape)


def _diagonal_numbers(x: Tensor) -> Tensor:
    return positions(x, -1) - positions(x, -2)


@onnx_op("Trilu", since=14)
@onnx_op("Trilu", domain=MICROSOFT)
def trilu(node: Node, x: Tensor, k: Tensor | None) -> Tensor:
    check_rank(x, "the input", 2)
    diagonal, limit = _diagonal_numbers(x), 0 if k is None else integers(scalar(k, "k"), "k")
    return g.where(diagonal >= limit if node.flag("upper", True) else diagonal <= limit, x, 0)


@onnx_op("EyeLike", since=9)
def eye_like(node: Node, x: Tensor) -> Tensor:
    check_rank(x, "the input", 2, 2)
    return g.equal(_diagonal_numbers(x), node.int("k", 0)).cast(node.dtype("dtype", x.dtype))


def _block(node: Node, x: Tensor) -> tuple[int, bool]:
    """The size of a block, and whether its cells are neighbouring channels."""
    check_rank(x, "the input", 4, 4)
    size = node.int("blocksize")
    if size < 1:
        raise QnnError(f"blocksize must be positive, got {size}")
    return size, node.choice("mode", ["DCR", "CRD"]) == "CRD"


# These two work with channels last, as the convolutions around them do.


@onnx_op("DepthToSpace")
def depth_to_space(node: Node, x: Tensor) -> Tensor:
    block, cells_last = _block(node, x)
    batch, channels, height, width = x.shape
    depth, y = int(channels) // block**2, g.channels_last(x)
    if depth * block**2 != channels:
        raise QnnError(f"cannot split {channels} channels into blocks of {block} by {block}")
    if cells_last:
        y = y.reshape([batch, height, width, depth, block, block]).transpose([0, 1, 4, 2, 5, 3])
    else:
        y = y.reshape([batch, height, width, block, block, depth]).transpose([0, 1, 3, 2, 4, 5])
    return g.channels_first(y.reshape([batch, height * block, width * block, depth]))


@onnx_op("SpaceToDepth")
def space_to_depth(node: Node, x: Tensor) -> Tensor:
    block, cells_last = _block(node, x)
    batch, channels = x.shape[:2]
    height, width = (size // block for size in x.shape[2:])
    what = f"cannot split the image {x} into blocks of {block} by {block} with a remainder"
    node.builder.sizes.same_shape(x.shape[2:], (height * block, width * block), what)
    y = g.channels_last(x).reshape([batch, height, block, width, block, channels])
    y = y.transpose([0, 1, 3, 5, 2, 4] if cells_last else [0, 1, 3, 2, 4, 5])
    return g.channels_first(y.reshape([batch, height, width, channels * block**2]))
