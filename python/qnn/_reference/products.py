"""Convolution and matrix products."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from qnn._reference.elements import Array, Type, fused_multiply_add, is_integer, widen, wrap
from qnn._reference.windows import window_cells


def _sum_products(result: Type, pairs: Iterable[tuple[Array, Array]], ordered: bool) -> Array:
    """The sum of `lhs @ rhs` over the pairs.

    Floats that are not `ordered` are summed in `f64` and rounded once, which is far faster than
    emulating the dialect's order and differs from it only by that order's rounding errors.
    """
    if ordered and not is_integer(result.dtype):
        total = np.zeros(result.shape, result.dtype)
        for lhs, rhs in pairs:
            for k in range(lhs.shape[-1]):
                total = fused_multiply_add(lhs[..., :, k, None], rhs[..., k, None, :], total)
        return total
    # Sums of 8-bit products stay far below 2^53, so they are exact in f64.
    total = np.zeros(result.shape, np.float64)
    for lhs, rhs in pairs:
        total += lhs.astype(np.float64) @ rhs.astype(np.float64)
    return wrap(total.astype(np.int64) if is_integer(result.dtype) else total, result.dtype)


def matmul(
    result: Type,
    lhs: Array,
    rhs: Array,
    lhs_zero_point: Array | None = None,
    rhs_zero_point: Array | None = None,
    *,
    ordered: bool = True,
) -> Array:
    if lhs_zero_point is not None and rhs_zero_point is not None:
        lhs, rhs = lhs.astype(np.int16) - lhs_zero_point, rhs.astype(np.int16) - rhs_zero_point
    elif is_integer(result.dtype):
        return wrap(widen(lhs) @ widen(rhs), result.dtype)
    return _sum_products(result, [(lhs, rhs)], ordered)


def conv(
    result: Type,
    x: Array,
    weights: Array,
    input_zero_point: Array | None = None,
    weights_zero_point: Array | None = None,
    *,
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int],
    groups: int = 1,
    ordered: bool = True,
) -> Array:
    filters, *window, channels = weights.shape
    if input_zero_point is not None and weights_zero_point is not None:
        x = x.astype(np.int16) - input_zero_point
        weights = weights.astype(np.int16) - weights_zero_point.reshape(-1, *[1] * (x.ndim - 1))

    # For each cell of the window, each group multiplies [positions, channels] by its weights.
    positions = math.prod(result.shape[:-1])
    by_cell = np.moveaxis(weights, 0, -2)
    pairs = (
        (
            covered.reshape(positions, groups, channels).transpose(1, 0, 2),
            by_cell[cell].reshape(groups, -1, channels).transpose(0, 2, 1),
        )
        for cell, covered in window_cells(
            result, x, np.zeros((), x.dtype), window, strides, dilations, pads
        )
    )
    by_group = Type((groups, positions, filters // groups), result.dtype)
    return _sum_products(by_group, pairs, ordered).transpose(1, 0, 2).reshape(result.shape)
