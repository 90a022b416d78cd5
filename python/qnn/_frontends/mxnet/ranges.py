"""MXNet's quantized tensors: codes without a zero point, and two scalars that give their range.

The scalars are graph tensors, so the same code serves calibrated ranges, which fold to constants,
and those found at run time.
"""

from typing import NamedTuple

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.mxnet.node import Node
from qnn._support.errors import QnnError

# The code that stands for the end of a range. Most operators add a half step, but not all.
LARGEST_CODE = {g.I8: 127.0, g.U8: 255.0, g.I32: 2.0**31}
FULL_SCALE = {g.I8: 127.5, g.U8: 255.5, g.I32: 2.0**31}
_SCALE_OF_EMPTY_RANGE = 2.0**31


class Range(NamedTuple):
    low: g.Tensor
    high: g.Tensor

    @staticmethod
    def symmetric(extent: g.Tensor) -> "Range":
        return Range(-extent, extent)

    @property
    def extent(self) -> g.Tensor:
        return g.maximum(abs(self.low), abs(self.high))

    def scale(self, full_scale: float) -> g.Tensor:
        """Codes per unit."""
        extent = self.extent
        return g.where(g.equal(extent, 0), _SCALE_OF_EMPTY_RANGE, full_scale / extent)


class Quantized(NamedTuple):
    codes: g.Tensor
    range: Range

    @property
    def scale(self) -> g.Tensor:
        return self.range.scale(FULL_SCALE[self.codes.dtype])

    @property
    def results(self) -> list[g.Tensor]:
        """As an operator's three outputs. The ends of the range have the shape [1] there."""
        return [self.codes, *(end.reshape([1]) for end in self.range)]


def range_at(node: Node, index: int) -> Range:
    ends = [node.input(index), node.input(index + 1)]
    if any(end.dtype != g.F32 or end.size != 1 for end in ends):
        raise QnnError(f"inputs {index} and {index + 1} must be float32 scalars, got {ends}")
    if any(end.value is not None and not np.isfinite(end.value).all() for end in ends):
        raise QnnError(f"the range at input {index} is not finite; calibrate the model again")
    return Range(*(end.reshape([]) for end in ends))


def quantized_at(
    node: Node, index: int, range_index: int, dtypes: tuple[g.DType, ...] = (g.I8, g.U8)
) -> Quantized:
    codes = node.input(index)
    if codes.dtype not in dtypes:
        raise QnnError(f"input {index} must be {' or '.join(map(str, dtypes))}, got {codes}")
    return Quantized(codes, range_at(node, range_index))


def calibrated_range(node: Node) -> Range | None:
    if not (node.has("min_calib_range") and node.has("max_calib_range")):
        return None
    ends = [node.number("min_calib_range"), node.number("max_calib_range")]
    if max(map(abs, ends)) > float(np.finfo(np.float32).max):
        raise QnnError(f"its calibrated range {ends} is not finite; calibrate the model again")
    return Range(*(node.builder.constant(end, g.F32) for end in ends))


def range_of_data(x: g.Tensor) -> Range:
    if not x.is_constant:
        x.builder.note_runtime_range()
    if x.rank == 4:  # images are stored with their channels last
        x = g.channels_last(x)
    axes = range(x.rank)
    return Range(*(g.reduce(end, x, axes, keepdims=False).cast(g.F32) for end in ("min", "max")))


def round_to(x: g.Tensor, dtype: g.DType) -> g.Tensor:
    """Rounds half to even, and saturates."""
    if dtype == g.I32:
        return g.elementwise("round_even", x).cast(g.I32)
    return g.quantize(x, 1, x.builder.constant(0, dtype))


def rescale(codes: g.Tensor, factor: g.Tensor, dtype: g.DType) -> g.Tensor:
    if factor.value is None:
        return round_to(g.dequantize(codes, factor), dtype)
    if codes.dtype == dtype and (factor.value == 1).all():
        return codes
    return g.requantize(codes, factor, 0, codes.builder.constant(0, dtype))
