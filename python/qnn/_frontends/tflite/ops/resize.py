"""Image resizing. Source positions are worked out at import, in the reference's arithmetic."""

from typing import NamedTuple

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.tflite.fixed_point import round_away
from qnn._frontends.tflite.node import Node
from qnn._frontends.tflite.registry import REAL, tflite_op
from qnn._frontends.tflite.rescaling import shift_right_away
from qnn._support.errors import QnnError

_MAX_SIZE = 2**20
_FRACTION_BITS = 10


class _Axis(NamedTuple):
    number: int
    source: int
    target: int
    align_corners: bool
    half_pixel: bool

    @property
    def ratio(self) -> tuple[int, int]:
        if self.align_corners and self.target > 1:
            return self.source - 1, self.target - 1
        return self.source, self.target

    def float_centers(self) -> g.Array:
        numerator, denominator = np.array(self.ratio, np.float32)
        cells = np.arange(self.target, dtype=np.float32) + (0.5 if self.half_pixel else 0)
        return cells * (numerator / denominator)

    def take(self, x: g.Tensor, indices: g.Array) -> g.Tensor:
        indices = np.clip(indices, 0, self.source - 1).astype(np.int32)
        factor, shape = self.target // self.source, list(x.shape)
        if not np.array_equal(indices, np.arange(self.source).repeat(factor)):
            return g.gather(x, x.builder.constant(indices), self.number)
        repeated = [*shape[: self.number + 1], factor, *shape[self.number + 1 :]]
        shape[self.number] = self.target
        return x.unsqueeze([self.number + 1]).broadcast_to(repeated).reshape(shape)

    def along(self, values: g.Array) -> g.Array:
        return values.reshape(-1, *[1] * (3 - self.number))


def _axes(node: Node) -> list[_Axis]:
    sources = [int(size) for size in node.tensor(0, rank=4).shape[1:3]]
    targets = node.integers(1, count=2)
    if not all(0 < size <= _MAX_SIZE for size in sources + targets):
        raise QnnError(f"sizes must be from 1 to 2^20, got {sources} resized to {targets}")
    options = bool(node.option("AlignCorners")), bool(node.option("HalfPixelCenters"))
    return [_Axis(i + 1, sources[i], targets[i], *options) for i in (0, 1)]


@tflite_op("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(node: Node) -> g.Tensor:
    x = node.tensor(0)
    for axis in _axes(node):
        x = axis.take(x, (round_away if axis.align_corners else np.floor)(axis.float_centers()))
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


def _float_neighbours(axis: _Axis) -> list[tuple[g.Array, g.Array]]:
    """The indices and weights of the cells before and after each position."""
    positions = axis.float_centers() - (0.5 if axis.half_pixel else 0)
    before = np.maximum(np.floor(positions), 0)
    weight = axis.along(positions - before)
    return [(before, 1 - weight), (np.ceil(positions), weight)]


def _blend_in_fixed_point(x: g.Tensor, axis: _Axis, dtype: g.DType) -> g.Tensor:
    one, (numerator, denominator) = 1 << _FRACTION_BITS, axis.ratio
    step = (one * numerator + denominator // 2) // denominator
    positions = np.arange(axis.target) * step + (step // 2 - one // 2 if axis.half_pixel else 0)
    before, after = np.maximum(positions // one, 0), -(-positions // one)
    weight = axis.along(positions - before * one).astype(np.int32)
    low, high = axis.take(x, before).cast(dtype), axis.take(x, after).cast(dtype)
    return low * (one - weight) + high * weight
