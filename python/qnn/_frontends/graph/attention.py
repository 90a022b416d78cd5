"""Attention, its caches and its rotary positions.

Queries are `[batch, sequence, heads, size]`. Keys and values are `[batch, heads, positions, size]`.
"""

from __future__ import annotations

import math

import numpy as np

from qnn._frontends.graph.arithmetic import widen
from qnn._frontends.graph.dtypes import BF16, F16, F32, I64
from qnn._frontends.graph.movement import check_broadcasts_to, concat, narrow
from qnn._frontends.graph.tensor import Operand, Tensor, same_dtype
from qnn._ir.dims import Size
from qnn._support.errors import QnnError

CACHE_TYPES = (F32, F16, BF16)


def _check_heads(*tensors: Tensor) -> None:
    for x in tensors:
        if x.rank != 4 or x.dtype not in CACHE_TYPES:
            raise QnnError(f"attention takes floats of at most 32 bits in heads of rank 4, got {x}")


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    begin: Operand,
    end: Operand,
    *,
    scale: float | None = None,
    soft_cap: float = 0,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
) -> Tensor:
    """Each query sees the positions from `begin` up to `end`, which broadcast to its row."""
    _check_heads(query, key, value)
    builder = query.builder
    batch, rows = query.shape[:2]
    heads, size, groups, width = map(int, (*query.shape[2:], key.shape[1], value.shape[3]))
    if min(heads, size, groups, width) < 1 or heads % groups:
        raise QnnError(f"the queries {query} cannot share the keys {key} and the values {value}")
    length = key.shape[2]
    builder.sizes.same_shape(key.shape, (batch, groups, length, size), "the keys must fit")
    builder.sizes.same_shape(value.shape, (batch, groups, length, width), "the values must fit")
    scale = 1 / math.sqrt(size) if scale is None else scale
    if not (math.isfinite(scale) and math.isfinite(soft_cap)):
        raise QnnError(f"the scale and the soft cap must be finite, got {scale} and {soft_cap}")
    if key.dtype != value.dtype:
        key, value = widen(key), widen(value)
    if sinks is None:
        sinks = builder.constant(np.full(heads, -np.inf, F32))
    builder.sizes.same_shape(sinks.shape, [heads], "each head needs one sink")
    bounds = [builder.full([batch, rows], bound, I64) for bound in (begin, end)]
    operands = [widen(query), key, value, *bounds, sinks.cast(F32)]
    if bias is not None:
        check_broadcasts_to(bias, (batch, heads, rows, length), "an attention bias or mask")
        outer = (1, 1, 1, 1, *bias.shape)[-4:-1]
        operands.append(bias.cast(F32).broadcast_to([*outer, length]))
    cap = float(soft_cap) if soft_cap > 0 else None
    shape = [batch, rows, heads, width]
    return builder.op("attention", operands, shape, F32, scale=float(scale), soft_cap=cap)


def append(past: Tensor, rows: Tensor, at: Tensor | None = None, length: Size = 0) -> Tensor:
    """`rows` after `past`, or else at each batch's position `at` in a cache of `length`."""
    _check_heads(past, rows)
    builder, dtype = past.builder, same_dtype([past, rows])
    batch, heads, added, size = rows.shape
    builder.sizes.same_shape(past.shape, (batch, heads, past.shape[2], size), "the past must fit")
    if at is None:
        at, length = builder.full([batch], past.shape[2], I64), past.shape[2] + added
    return builder.op("append", [past, rows, at], [batch, heads, length, int(size)], dtype)


def rotate(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """Turns pairs from the start of each head by angles of shape `[batch, sequence, pairs]`."""
    pairs, size = int(cos.shape[-1]), int(x.shape[3])
    if not 0 < 2 * pairs <= size:
        raise QnnError(f"cannot rotate {pairs} pairs in a head of size {size}")
    for table in (cos, sin):
        check_broadcasts_to(table, (*x.shape[:2], pairs), "the angles")
    wide, signs = widen(x), np.array([-1, 1])
    spread = [-3, -1 if interleaved else -2]
    cos, sin = (table.cast(wide.dtype).unsqueeze(spread) for table in (cos, sin))
    split = [pairs, 2] if interleaved else [2, pairs]
    both = narrow(wide, 3, 0, 2 * pairs).reshape([*x.shape[:3], *split])
    swapped = both[..., ::-1] if interleaved else both[..., ::-1, :]
    signed = sin * (signs if interleaved else signs[:, None]).astype(wide.dtype)
    turned = (both * cos + swapped * signed).reshape([*x.shape[:3], 2 * pairs])
    return concat([turned, narrow(wide, 3, 2 * pairs, size - 2 * pairs)], 3).cast(x.dtype)
