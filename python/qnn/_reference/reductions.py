"""Ops that combine or order the elements along axes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from qnn._reference.elements import Array, DType, Type, integer_range, is_integer, widen, wrap
from qnn._reference.elementwise import maximum, minimum
from qnn._reference.windows import window_cells

_LANES = 16

COMBINERS: dict[str, Callable[[Array, Array], Array]] = {
    "sum": np.add,
    "product": np.multiply,
    "max": maximum,
    "min": minimum,
    "replace": lambda old, new: new,
}


def _identity(combiner: str, dtype: DType) -> Array:
    low, high = integer_range(dtype) if is_integer(dtype) else (-math.inf, math.inf)
    return widen(np.array({"sum": 0, "product": 1, "max": low, "min": high}[combiner], dtype))


def _fold(combiner: str, identity: Array, x: Array) -> Array:
    """Combines the last axis from left to right, leaving it with size 1."""
    x = np.concatenate([np.broadcast_to(identity, (*x.shape[:-1], 1)), x], axis=-1)
    if combiner == "sum":
        return np.cumsum(x, axis=-1)[..., -1:]  # np.sum would add in pairs
    if combiner == "product":
        return np.cumprod(x, axis=-1)[..., -1:]
    first = (np.argmax if combiner == "max" else np.argmin)(x, axis=-1, keepdims=True)
    return np.take_along_axis(x, first, axis=-1)


def reduce(
    result: Type, x: Array, *, combiner: str, axes: Sequence[int], interleaved: bool = False
) -> Array:
    identity = _identity(combiner, x.dtype)
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    count = math.prod(x.shape[axis] for axis in axes)
    rows = np.moveaxis(widen(x), axes, range(len(kept), x.ndim)).reshape(*kept, count)
    if not interleaved:
        return wrap(_fold(combiner, identity, rows), result.dtype).reshape(result.shape)

    steps = -(-count // _LANES)
    filler = np.broadcast_to(identity, (*kept, steps * _LANES - count))
    lanes = np.concatenate([rows, filler], axis=-1).reshape(*kept, steps, _LANES)
    partial = _fold(combiner, identity, lanes.swapaxes(-1, -2))[..., 0]
    while partial.shape[-1] > 1:
        lower, upper = np.split(partial, 2, axis=-1)
        partial = COMBINERS[combiner](lower, upper)
    return wrap(partial, result.dtype)


def pool(
    result: Type,
    x: Array,
    *,
    combiner: str,
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int],
) -> Array:
    total = identity = _identity(combiner, x.dtype)
    for _, covered in window_cells(result, widen(x), identity, window, strides, dilations, pads):
        total = COMBINERS[combiner](total, covered)
    return wrap(total, result.dtype)


def cumsum(result: Type, x: Array) -> Array:
    # Like every sum it starts from +0, so it is never -0.
    return wrap(np.cumsum(widen(x), axis=-1) + 0, result.dtype)


def argsort(result: Type, x: Array, *, descending: bool = False) -> Array:
    if not descending:
        return np.argsort(x, axis=-1, kind="stable")
    # Sorting the reversed row and reversing the answer keeps equal elements in their order.
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], axis=-1, kind="stable")[..., ::-1]


def suppress(result: Type, boxes: Array, counts: Array, threshold: Array, limit: Array) -> Array:
    kept = np.zeros(result.shape, bool)
    lows, highs = boxes[..., :2], boxes[..., 2:]
    areas = (highs - lows).prod(-1)
    for batch, count in enumerate(counts):
        low, high, area, chosen = lows[batch], highs[batch], areas[batch], kept[batch]
        for box in range(min(count, len(chosen))):
            if chosen.sum() >= limit:
                break
            sides = np.minimum(high[chosen], high[box]) - np.maximum(low[chosen], low[box])
            shared = sides.prod(-1)
            overlaps = (sides > 0).all(-1) & (shared > 0) & (area[chosen] > 0) & (area[box] > 0)
            ratio = shared / (area[chosen] + area[box] - shared)
            chosen[box] = not (overlaps & (ratio > threshold)).any()
    return kept
