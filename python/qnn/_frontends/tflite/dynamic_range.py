"""Layers with int8 weights and float activations, which are quantized as the model runs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from qnn._frontends import graph as g


class Quantized(NamedTuple):
    """int8 codes, with parameters of the same rank. Symmetric codes have no zero point."""

    codes: g.Tensor
    scale: g.Tensor
    zero_point: g.Tensor | None


def quantize_to_range(x: g.Tensor, axes: Sequence[int], asymmetric: bool) -> Quantized:
    """Quantizes with one range for each index of the axes outside `axes`."""
    x.builder.note_runtime_range()
    if not asymmetric:
        extent = g.reduce("max", abs(x), axes)
        extent = g.where(g.equal(extent, 0), 127, extent)
        return Quantized(_round_to_codes(x * (127 / extent)), extent / 127, None)
    low = g.minimum(g.reduce("min", x, axes), 0).cast(g.F64)
    high = g.maximum(g.reduce("max", x, axes), 0).cast(g.F64)
    step = g.where(g.equal(low, high), 1, (high - low) / 255)
    zero_point = g.elementwise("round_away", -128 - low / step).cast(g.I8)
    scale = step.cast(g.F32)
    return Quantized(_round_to_codes(zero_point.cast(g.F32) + x * (1 / scale)), scale, zero_point)


def _round_to_codes(x: g.Tensor) -> g.Tensor:
    return g.quantize(g.elementwise("round_away", x), 1, x.builder.constant(0, g.I8))


def matmul(x: g.Tensor, weights: g.Tensor, scales: g.Array, asymmetric: bool) -> g.Tensor:
    """Each row of `x` has a range of its own."""
    codes, scale, zero_point = quantize_to_range(x, [-1], asymmetric)
    zero = x.builder.constant(0, g.I8)
    sums = g.matmul(codes, weights.cast(g.I8), [zero if zero_point is None else zero_point, zero])
    return g.dequantize(sums, scale * scales)


def rounded_rows(x: g.Tensor) -> g.Tensor:
    """The real values that each row's asymmetric codes stand for."""
    codes, scale, zero_point = quantize_to_range(x, [-1], asymmetric=True)
    assert zero_point is not None
    return (codes.cast(g.F32) - zero_point.cast(g.F32)) * scale


def conv(
    x: g.Tensor, weights: g.Tensor, scales: g.Array, asymmetric: bool, **geometry: Any
) -> g.Tensor:
    """Each image of the batch has a range of its own."""
    codes, scale, zero_point = quantize_to_range(x, [1, 2, 3], asymmetric)
    zero, weights = x.builder.constant(0, g.I8), weights.cast(g.I8)
    if zero_point is None or x.shape[0] == 1:
        zero_points = [zero if zero_point is None else zero_point, zero]
        return g.dequantize(g.conv(codes, weights, zero_points, **geometry), scale * scales)
    # `qnn.conv` has one input zero point, so each image's is taken out of the sums instead.
    ones = x.builder.full([1, *x.shape[1:]], 1, g.I8)
    weight_sums = g.conv(ones, weights, [zero, zero], **geometry)
    sums = g.conv(codes, weights, [zero, zero], **geometry) - zero_point.cast(g.I32) * weight_sums
    return g.dequantize(sums, scale * scales)
