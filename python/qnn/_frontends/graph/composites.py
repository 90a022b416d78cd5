"""Layers that are built from simpler ops. Narrow floats are rounded once, at the end."""

from __future__ import annotations

import math
from collections.abc import Sequence

from qnn._frontends.graph.arithmetic import (
    equal,
    erf,
    exp,
    maximum,
    reduce,
    sqrt,
    tanh,
    where,
    widen,
)
from qnn._frontends.graph.movement import pad
from qnn._frontends.graph.products import pool
from qnn._frontends.graph.special import log1p
from qnn._frontends.graph.tensor import Operand, Tensor
from qnn._ir.dims import Size, product


def relu(x: Tensor) -> Tensor:
    return maximum(x, 0)


def leaky_relu(x: Tensor, slope: Operand) -> Tensor:
    wide = widen(x)
    factor = widen(slope) if isinstance(slope, Tensor) else slope
    return where(wide < 0, wide * factor, wide).cast(x.dtype)


def sigmoid(x: Tensor) -> Tensor:
    return (1 / (1 + exp(-widen(x)))).cast(x.dtype)


def gelu(x: Tensor, approximate: bool = False) -> Tensor:
    wide = widen(x)
    if approximate:
        curve = tanh((wide + wide * wide * wide * 0.044715) * math.sqrt(2 / math.pi))
    else:
        curve = erf(wide * math.sqrt(0.5))
    return (wide * 0.5 * (curve + 1)).cast(x.dtype)


def mean(x: Tensor, axes: Sequence[int], keepdims: bool = True, spatial: bool = False) -> Tensor:
    """`spatial` is as for `reduce`."""
    total = reduce("sum", widen(x), axes, keepdims, spatial)
    return (total / product(x.shape[axis] for axis in axes)).cast(x.dtype)


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    wide = widen(x)
    powers = exp(wide - reduce("max", wide, [axis]))
    return (powers * (1 / reduce("sum", powers, [axis]))).cast(x.dtype)


def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    wide = widen(x)
    shifted = wide - reduce("max", wide, [axis])
    # The maximum's own term of 1 is kept apart, or it would swallow a sum of tiny ones.
    is_peak = equal(shifted, 0)
    ties = reduce("sum", is_peak.cast(wide.dtype), [axis]) - 1
    others = reduce("sum", where(is_peak, 0, exp(shifted)), [axis])
    return (shifted - log1p(others + ties)).cast(x.dtype)


def standardize(
    x: Tensor, axes: Sequence[int], epsilon: float, spatial: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """`x` at zero mean and unit variance, the mean, and the inverse deviation, all widened."""
    wide = widen(x)
    center = mean(wide, axes, spatial=spatial)
    centered = wide - center
    inverse = 1 / sqrt(mean(centered * centered, axes, spatial=spatial) + epsilon)
    return centered * inverse, center, inverse


def layer_norm(
    x: Tensor, scale: Tensor | None, bias: Tensor | None, epsilon: float, axis: int = -1
) -> Tensor:
    """Normalizes over `axis` and the axes after it."""
    y = standardize(x, range(x.axis(axis), x.rank), epsilon)[0]
    y = y if scale is None else y * scale.cast(y.dtype)
    return (y if bias is None else y + bias.cast(y.dtype)).cast(x.dtype)


def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    center: Tensor,
    variance: Tensor,
    epsilon: float,
    axis: int = 1,
) -> Tensor:
    """One multiplication and one addition per element; the parameters are vectors along `axis`."""
    wide, axis = widen(x), x.axis(axis)
    for parameter in (scale, bias, center, variance):
        what = "each parameter needs one value per channel"
        x.builder.sizes.same_shape(parameter.shape, [x.shape[axis]], what)
    factor = scale.cast(wide.dtype) / sqrt(variance.cast(wide.dtype) + epsilon)
    offset = bias.cast(wide.dtype) - center.cast(wide.dtype) * factor
    shape = [x.shape[axis], *[1] * (x.rank - axis - 1)]
    return (wide * factor.reshape(shape) + offset.reshape(shape)).cast(x.dtype)


def average_pool(
    x: Tensor,
    window: Sequence[int],
    *,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[Size] | None = None,
    counted_pads: Sequence[Size] | None = None,
) -> Tensor:
    """Averages `[N, spatial..., C]`. The divisor counts the `counted_pads` part of `pads`."""
    wide, rank = widen(x), x.rank - 2
    total = pool("sum", wide, window, strides=strides, dilations=dilations, pads=pads)
    counted = list(counted_pads or [0] * 2 * rank)
    uncounted = [a - b for a, b in zip(pads or [0] * 2 * rank, counted, strict=True)]
    if all(amount == 0 for amount in uncounted):
        return (total / math.prod(window)).cast(x.dtype)
    ones = x.builder.full([1, *x.shape[1:-1], 1], 1, wide.dtype)
    ones = pad(ones, [0, *counted[:rank], 0], [0, *counted[rank:], 0], 1)
    cells = pool("sum", ones, window, strides=strides, dilations=dilations, pads=uncounted)
    return (total / cells).cast(x.dtype)
