"""Image resizing. Source positions follow the reference's arithmetic, and fold at known sizes."""

from typing import NamedTuple

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.tflite.node import Node
from qnn._frontends.tflite.registry import REAL, tflite_op
from qnn._frontends.tflite.rescaling import shift_right_away
from qnn._support.errors import QnnError

_MAX_SIZE = 2**20
_FRACTION_BITS = 10


class _Axis(NamedTuple):
    number: int
    source: g.Size
    target: g.Size
    align_corners: bool
    half_pixel: bool
    builder: g.Builder

    def ratio(self, dtype: g.DType) -> tuple[g.Tensor, g.Tensor]:
        source, target = (self.builder.operand(n, g.I64) for n in (self.source, self.target))
        if self.align_corners:
            source, target = (g.where(target > 1, n - 1, n) for n in (source, target))
        return source.cast(dtype), target.cast(dtype)

    def float_centers(self) -> g.Tensor:
        numerator, denominator = self.ratio(g.F32)
        cells = self.builder.iota(self.target).cast(g.F32) + (0.5 if self.half_pixel else 0)
        return cells * (numerator / denominator)

    def take(self, x: g.Tensor, indices: g.Tensor) -> g.Tensor:
        indices = self.builder.settled(g.clip(indices.cast(g.I32), 0, self.source - 1))
        if indices.value is not None and not isinstance(self.source, g.Dim):
            source = int(self.source)
            factor = int(self.target) // source
            if np.array_equal(indices.value, np.arange(source).repeat(factor)):
                return self.repeat(x, factor)
        return g.gather(x, indices, self.number)

    def repeat(self, x: g.Tensor, factor: int) -> g.Tensor:
        outer, inner = x.shape[: self.number], x.shape[self.number + 1 :]
        repeated = x.unsqueeze([self.number + 1]).broadcast_to(
            [*outer, self.source, factor, *inner]
        )
        return repeated.reshape([*outer, self.target, *inner])

    def along(self, values: g.Tensor) -> g.Tensor:
        return self.builder.settled(values.reshape([self.target, *[1] * (3 - self.number)]))


def _axes(node: Node) -> list[_Axis]:
    sources, targets = node.tensor(0, rank=4).shape[1:3], node.sizes(1, count=2)
    what = f"sizes must be from 1 to 2^20, got {list(sources)} resized to {targets}"
    for size in (*sources, *targets):
        node.builder.sizes.require_at_most(1, size, what)
        node.builder.sizes.require_at_most(size, _MAX_SIZE, what)
    options = bool(node.option("AlignCorners")), bool(node.option("HalfPixelCenters"))
    return [_Axis(i + 1, sources[i], targets[i], *options, node.builder) for i in (0, 1)]


@tflite_op("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(node: Node) -> g.Tensor:
    x = node.tensor(0)
    for axis in _axes(node):
        # At these factors the positions are exact at any size.
        factors = [n for n in (1, 2, 4, 8) if axis.source * n == axis.target]
        if factors and not axis.align_corners:
            x = axis.repeat(x, factors[0])
        else:
            rounding = "round_away" if axis.align_corners else "floor"
            x = axis.take(x, g.elementwise(rounding, axis.float_centers()))
    return x


@tflite_op("RESIZE_BILINEAR", types=REAL)
def resize_bilinear(node: Node) -> g.Tensor:
    x, (rows, columns) = node.tensor(0), _axes(node)
    if rows.align_corners and rows.half_pixel:
        raise QnnError("align_corners and half_pixel_centers exclude each other")
    if x.dtype in (g.I8, g.I16):
        sums = _blend_in_fixed_point(x, columns, g.I32)
        sums = _blend_in_fixed_point(sums, rows, g.I32 if x.dtype == g.I8 else g.I64)
        return shift_right_away(sums, 2 * _FRACTION_BITS).cast(x.dtype)
    corners = [
        rows.take(columns.take(x, column), row).cast(g.F32) * row_weight * column_weight
        for column, column_weight in _float_neighbours(columns)
        for row, row_weight in _float_neighbours(rows)
    ]
    total = corners[0] + corners[1] + corners[2] + corners[3]
    return total if x.dtype == g.F32 else (total + 0.5).cast(x.dtype)


def _float_neighbours(axis: _Axis) -> list[tuple[g.Tensor, g.Tensor]]:
    """The indices and weights of the cells before and after each position."""
    positions = axis.float_centers() - (0.5 if axis.half_pixel else 0)
    before = g.maximum(g.floor(positions), 0)
    weight = axis.along(positions - before)
    return [(before, 1 - weight), (g.elementwise("ceil", positions), weight)]


def _blend_in_fixed_point(x: g.Tensor, axis: _Axis, dtype: g.DType) -> g.Tensor:
    one, (numerator, denominator) = 1 << _FRACTION_BITS, axis.ratio(g.I64)
    step = (one * numerator + (denominator >> 1)) / denominator
    positions = axis.builder.iota(axis.target) * step
    if axis.half_pixel:
        positions += (step >> 1) - one // 2
    before = g.maximum(positions >> _FRACTION_BITS, 0)
    after = (positions + (one - 1)) >> _FRACTION_BITS
    weight = axis.along((positions - before * one).cast(dtype))
    low, high = axis.take(x, before).cast(dtype), axis.take(x, after).cast(dtype)
    return low * (one - weight) + high * weight
