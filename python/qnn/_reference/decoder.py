"""The ops of DecoderOps.td."""

from collections.abc import Sequence

import numpy as np

from qnn._reference.elements import Array, Type, fused_multiply_add
from qnn._reference.elementwise import elementwise
from qnn._reference.products import matmul
from qnn._reference.reductions import reduce
from qnn._support.errors import QnnError

_F32 = np.dtype(np.float32)
# Bounds the memory that unpacked weights take.
_COLUMNS_AT_ONCE = 2048


def _product(lhs: Array, rhs: Array, ordered: bool) -> Array:
    return matmul(Type((*lhs.shape[:-1], rhs.shape[-1]), _F32), lhs, rhs, ordered=ordered)


def _apply(function: str, x: Array) -> Array:
    return elementwise(Type(x.shape, _F32), x, function=function)


def block_matmul(
    result: Type,
    lhs: Array,
    codes: Array,
    scales: Array,
    zero_points: Array,
    lhs_scales: Array | None = None,
    *,
    bits: int,
    levels: Sequence[float] | None = None,
    ordered: bool = True,
) -> Array:
    table = np.asarray(range(256) if levels is None else levels, _F32)
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    zeros = np.broadcast_to(zero_points, scales.shape).astype(_F32)
    y = np.zeros(result.shape, _F32)
    for first in range(0, len(codes), _COLUMNS_AT_ONCE):
        part = slice(first, first + _COLUMNS_AT_ONCE)
        fields = (codes[part, ..., None] >> shifts & 2**bits - 1).reshape(*scales[part].shape, -1)
        steps, scale = table[fields] - zeros[part, :, None], scales[part].astype(_F32)
        if lhs_scales is None:
            weights = (steps * scale[..., None]).astype(scales.dtype).astype(_F32)
            y[..., part] = _product(lhs, weights.reshape(len(weights), -1).T, ordered)
            continue
        for block, inputs in enumerate(np.split(lhs.astype(_F32), steps.shape[1], -1)):
            exact = inputs @ steps[:, block].T + 0  # no sum reaches 2^24
            term, factor = exact * scale[:, block], lhs_scales[..., block, None]
            y[..., part] = fused_multiply_add(term, factor, y[..., part])
    return y


def attention(
    result: Type,
    query: Array,
    key: Array,
    value: Array,
    begin: Array,
    end: Array,
    sinks: Array,
    bias: Array | None = None,
    *,
    scale: float,
    soft_cap: float | None = None,
    ordered: bool = True,
) -> Array:
    (batches, rows, heads, _), (_, groups, length, _) = query.shape, key.shape
    if bias is not None:
        bias = np.broadcast_to(bias, (batches, heads, rows, length))
    key, value, sinks = key.astype(_F32), value.astype(_F32), sinks.reshape(groups, -1, 1)
    y = np.zeros(result.shape, _F32)
    for batch, row in np.ndindex(batches, rows):
        stop = min(max(int(end[batch, row]), 0), length)
        seen = slice(min(max(int(begin[batch, row]), 0), stop), stop)
        queries = query[batch, row].reshape(groups, heads // groups, -1)
        scores = _product(queries, key[batch, :, seen].swapaxes(1, 2), ordered) * np.float32(scale)
        if soft_cap is not None:
            scores = _apply("tanh", scores / np.float32(soft_cap)) * np.float32(soft_cap)
        if bias is not None:
            scores = scores + bias[batch, :, row, seen].reshape(scores.shape)
        peak = np.maximum(scores.max(-1, keepdims=True, initial=-np.inf), sinks)
        peak[peak == -np.inf] = 0
        weights = _apply("exp", scores - peak)
        placed = np.pad(weights, [(0, 0), (0, 0), (seen.start, 0)])
        total = reduce(Type(peak.shape, _F32), placed, combiner="sum", axes=[2], interleaved=True)
        total = total + _apply("exp", sinks - peak)
        sums = _product(weights, value[batch, :, seen], ordered)
        y[batch, row] = (sums * np.where(total == 0, 0, 1 / total)).reshape(heads, -1)
    return y


def append(result: Type, past: Array, rows: Array, at: Array) -> Array:
    if past.shape[2] > result.shape[2]:
        raise QnnError("the past is longer than the cache; check the lengths fed")
    cache = np.zeros(result.shape, result.dtype)
    cache[:, :, : past.shape[2]] = past
    for batch, first in enumerate(at.tolist()):
        if not 0 <= first <= result.shape[2] - rows.shape[2]:
            raise QnnError("the new positions lie outside the cache; check the lengths fed")
        cache[batch, :, first : first + rows.shape[2]] = rows[batch]
    return cache
