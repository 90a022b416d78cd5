"""The ops of TensorOps.td."""

from collections.abc import Sequence

import numpy as np

from qnn._reference.elements import Array, Type, widen, wrap
from qnn._reference.reductions import COMBINERS
from qnn._support.errors import QnnError


def constant(result: Type, *, value: Array) -> Array:
    return value


def iota(result: Type) -> Array:
    return np.arange(result.shape[0], dtype=np.int64)


def size(result: Type, *, value: Sequence[int]) -> Array:
    return np.array(value[0], np.int64)


def reshape(result: Type, x: Array) -> Array:
    return x.reshape(result.shape)


def transpose(result: Type, x: Array, *, permutation: Sequence[int]) -> Array:
    return x.transpose(permutation)


def broadcast(result: Type, x: Array) -> Array:
    return np.broadcast_to(x, result.shape)


def slice_(result: Type, x: Array, *, starts: Sequence[int], steps: Sequence[int]) -> Array:
    if 0 in result.shape:
        return np.empty(result.shape, result.dtype)
    for axis, (start, step, count) in enumerate(zip(starts, steps, result.shape, strict=True)):
        positions = start + step * np.arange(count)
        if positions.min() < 0 or positions.max() >= x.shape[axis]:
            raise QnnError(f"the slice leaves axis {axis}, whose size is {x.shape[axis]}")
        x = np.take(x, positions, axis)
    return x


def concat(result: Type, *inputs: Array, axis: int) -> Array:
    return np.concatenate(inputs, axis)


def pad(result: Type, x: Array, value: Array, *, low: Sequence[int]) -> Array:
    if any(i < 0 or i + n > room for i, n, room in zip(low, x.shape, result.shape, strict=True)):
        raise QnnError(f"a tensor of shape {list(x.shape)} does not fit in {list(result.shape)}")
    padded = np.full(result.shape, value, result.dtype)
    padded[tuple(slice(i, i + count) for i, count in zip(low, x.shape, strict=True))] = x
    return padded


def _checked(indices: Array, count: int) -> Array:
    indices = indices.astype(np.int64)
    outside = indices[(indices < -count) | (indices >= count)]
    if outside.size:
        raise QnnError(f"index {outside[0]} is out of range for an axis of size {count}")
    return indices


def gather(result: Type, x: Array, indices: Array, *, axis: int) -> Array:
    return np.take(x, _checked(indices, x.shape[axis]), axis)


def scatter(result: Type, x: Array, indices: Array, updates: Array, *, combiner: str) -> Array:
    rows = widen(x).copy()
    for index, update in zip(_checked(indices, len(x)), widen(updates), strict=True):
        rows[index] = COMBINERS[combiner](rows[index], update)
    return wrap(rows, result.dtype)
