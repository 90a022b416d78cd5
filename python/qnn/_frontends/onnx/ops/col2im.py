"""Col2Im. An axis at a time, each result adds up the cells of the windows that cover it."""

import math
from typing import NamedTuple

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor
from qnn._frontends.graph.positions import along
from qnn._frontends.graph.taps import accumulate
from qnn._frontends.onnx.checks import check_rank, check_shape, check_table, numeric
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._frontends.onnx.windows import read_window
from qnn._support.errors import QnnError

_MAX_NUMBER = 2**24
_SHORT_REACH = 32


class _Axis(NamedTuple):
    size: Size
    low: Size
    cells: int
    windows: Size
    stride: int
    dilation: int


def _by_looking_up(x: Tensor, axis: _Axis) -> Tensor:
    """From `[A, cells, B, windows, C]` to `[A, size, B, C]`."""
    builder, (outer, _, between, _, inner) = x.builder, x.shape
    size, low, cells, windows, stride, dilation = axis
    # From one term of a place to the next, the cell moves on and the window back.
    common = math.gcd(stride, dilation)
    on, back = stride // common, dilation // common
    terms = g.ceil_div(cells, on)
    if isinstance(windows, int) or terms > _SHORT_REACH:
        terms = builder.sizes.smaller(terms, g.ceil_div(windows, back))
    check_table(terms * size * between, "adding up the windows")

    places = builder.iota(size) + low
    first = g.elementwise("rem", places / common * pow(back, -1, on), on)
    skipped = g.maximum((places - first * dilation) / stride - windows + back, 0) / back
    cell = first + (skipped + along(builder.iota(terms), 0, 2)) * on
    window = (places - cell * dilation) / stride
    is_term = g.equal(window * stride + cell * dilation, places) & (cell < cells) & (window >= 0)
    rows = g.where(is_term, cell * (between * windows) + window, 0).unsqueeze([2])
    rows = builder.settled(rows + builder.iota(between) * windows)
    is_term, flat = builder.settled(is_term), x.reshape([outer, cells * between * windows, inner])

    def add(total: Tensor, term: Size) -> Tensor:
        found = g.gather(flat, g.take(rows, 0, term), 1)
        return total + g.where(along(g.take(is_term, 0, term), 1, 4), found, 0)

    return accumulate(builder.constant(0, x.dtype), [outer, size, between, inner], terms, add)


def _has_phases(x: Tensor, axis: _Axis) -> bool:
    reach = (g.ceil_div(axis.cells, axis.stride) - 1) * axis.dilation
    is_short = bool(x.builder.sizes.known_at_most(reach, _SHORT_REACH + axis.windows))
    return is_short and (axis.stride == 1 or (axis.dilation == 1 and axis.stride <= axis.cells))


def _by_phases(x: Tensor, axis: _Axis) -> Tensor:
    """From `[A, cells, windows]` to `[A, size]`. Each phase of the stride sums shifted slices."""
    size, low, cells, windows, stride, dilation = axis
    terms = g.ceil_div(cells, stride)
    reach = (terms - 1) * dilation
    padded = g.pad(x, [0, 0, reach], [0, terms * stride - cells, reach])
    outer, steps = x.shape[0], windows + reach
    shape = [outer, stride, steps]

    def add(total: Tensor, term: Size) -> Tensor:
        return total + g.strided(padded, [0, term * stride, reach - term * dilation], shape)

    y = accumulate(x.builder.constant(0, x.dtype), shape, terms, add)
    y = y.transpose([0, 2, 1]).reshape([outer, steps * stride])
    uncovered = x.builder.sizes.larger(low + size - steps * stride, 0)
    return g.narrow(g.pad(y, [0, 0], [0, uncovered]), 1, low, size)


def _read_axes(node: Node, spatial: list[Size], block: list[int]) -> list[_Axis]:
    window, axes = read_window(node, spatial, block), []
    for i, (size, cells) in enumerate(zip(spatial, block, strict=True)):
        low, high = window.pads[i :: len(spatial)]
        stride, dilation = window.strides[i], window.dilations[i]
        if max(cells, stride, dilation, int(low), int(high)) > _MAX_NUMBER:
            raise QnnError("a block's size, stride, dilation or pad is past the limit of 2^24")
        span, padded = (cells - 1) * dilation + 1, low + size + high
        node.builder.sizes.require_at_most(span, padded, "the block must fit in the image")
        axes.append(_Axis(size, low, cells, (padded - span) // stride + 1, stride, dilation))
    return axes


@onnx_op("Col2Im", since=18)
def col2im(node: Node, x: Tensor, image_shape: Tensor, block_shape: Tensor) -> Tensor:
    check_rank(x, "the input", 3, 3)
    spatial = node.sizes_of(image_shape, "image_shape")
    block = node.ints_of(block_shape, "block_shape")
    axes = _read_axes(node, spatial, block)
    counts = [axis.windows for axis in axes]
    batch, channels = x.shape[0], x.shape[1] // math.prod(block)
    check_shape(x, (batch, channels * math.prod(block), g.product(counts)), "the input")
    g.check_shape([batch, channels, *spatial])
    y = x.cast(g.I32) if x.dtype == g.BOOL else numeric(x)
    for i, axis in enumerate(axes):
        outer = g.product([batch, channels, *spatial[:i]])
        # Looking up whole rows is as fast as a copy, but looking up single elements is not.
        if i == len(axes) - 1 and _has_phases(y, axis):
            y = _by_phases(y.reshape([outer, axis.cells, axis.windows]), axis)
        else:
            between, inner = math.prod(block[i + 1 :]), g.product(counts[i + 1 :])
            y = _by_looking_up(y.reshape([outer, axis.cells, between, axis.windows, inner]), axis)
    return y.cast(x.dtype).reshape([batch, channels, *spatial])
