"""Picking elements by a mask, so that their number depends on the data."""

from __future__ import annotations

import numpy as np

from qnn._frontends.graph.arithmetic import cumsum, elementwise, reduce, where
from qnn._frontends.graph.dtypes import BOOL, F32, I64
from qnn._frontends.graph.measuring import measure
from qnn._frontends.graph.movement import concat, gather, narrow, pad, scatter
from qnn._frontends.graph.tensor import Operand, Tensor
from qnn._ir.dims import ceil_div, product
from qnn._support.errors import QnnError

_BLOCK = 64
_LONG = 2**16


def flat_nonzero(x: Tensor, is_sparse: bool = False) -> Tensor:
    """The increasing positions, in the flattened `x`, of the elements that are not zero."""
    builder, length = x.builder, x.size
    mask = x.cast(BOOL).reshape([length])
    if mask.is_constant:
        return builder.constant(np.flatnonzero(builder.evaluate(mask)), I64)
    is_long = isinstance(length, int) and length >= _LONG
    if not (is_sparse or is_long):
        return _packed_positions(mask)
    # Packing takes an element at a time, so blocks with nothing in them are left out first.
    count = ceil_div(length, _BLOCK)
    blocks = pad(mask, [0], [builder.sizes.larger(count * _BLOCK - length, 0)])
    blocks = narrow(blocks, 0, 0, count * _BLOCK).reshape([count, _BLOCK])
    used = _packed_positions(reduce("max", blocks, [1], keepdims=False))
    found = _packed_positions(gather(blocks, used).reshape([used.size * _BLOCK]))
    builder.sizes.region.learn(length - found.size)
    return gather(used, found / _BLOCK) * _BLOCK + (found & (_BLOCK - 1))


def _packed_positions(mask: Tensor) -> Tensor:
    builder, length, ones = mask.builder, mask.size, mask.cast(I64)
    count = measure(reduce("sum", ones, [0]), "the number of elements picked", at_most=length)
    builder.sizes.counts.add(count)
    # The others all go to one spare row.
    rows = where(mask, cumsum(ones) - 1, length)
    positions = builder.iota(length).reshape([length, 1])
    packed = scatter("replace", builder.full([length + 1, 1], 0, I64), rows, positions)
    return narrow(packed.reshape([length + 1]), 0, 0, count)


def nonzero(x: Tensor) -> Tensor:
    """The indices of the elements that are not zero, as int64 `[rank, count]`."""
    builder, positions = x.builder, flat_nonzero(x)
    rows = []
    for axis, size in enumerate(x.shape):
        # An empty tensor has no positions to divide, but its sizes must not be taken as divisors.
        row, inner = positions, builder.sizes.larger(product(x.shape[axis + 1 :]), 1)
        row = row if inner == 1 else row / inner
        row = row if axis == 0 else elementwise("rem", row, builder.sizes.larger(size, 1))
        rows.append(row.unsqueeze([0]))
    return concat(rows, 0) if rows else builder.full([0, positions.size], 0, I64)


def compress(x: Tensor, mask: Tensor, axis: int = 0) -> Tensor:
    """The slices along `axis` where the vector `mask`, which may be shorter, is true."""
    if mask.rank != 1:
        raise QnnError(f"a mask must be a vector, got {mask}")
    return gather(x, flat_nonzero(mask), axis)


def suppress(boxes: Tensor, counts: Operand, threshold: Operand, limit: Operand) -> Tensor:
    """Which of `boxes` `[B, N, 4]` greedy suppression keeps, as `qnn.suppress` defines it."""
    builder = boxes.builder
    if boxes.rank != 3:
        raise QnnError(f"the boxes must have the shape [batch, count, 4], got {boxes}")
    builder.sizes.same(boxes.shape[2], 4, "a box has four coordinates")
    operands = [
        boxes.cast(F32),
        builder.operand(counts, I64).cast(I64).broadcast_to(boxes.shape[:1]),
        builder.operand(threshold, F32).cast(F32).reshape([]),
        builder.operand(limit, I64).cast(I64).reshape([]),
    ]
    return builder.op("suppress", operands, boxes.shape[:2], BOOL)
