"""Tensors of positions, and the look-ups that are built on them."""

from collections.abc import Sequence

import numpy as np

from qnn._frontends.graph.arithmetic import equal, reduce, where
from qnn._frontends.graph.dtypes import F32, I8, I32, I64, U8, is_float, is_integer
from qnn._frontends.graph.movement import gather
from qnn._frontends.graph.tensor import Tensor
from qnn._ir.dims import Size, product
from qnn._support.errors import QnnError

_POSITION_BITS = 23


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """A vector reshaped to vary along `axis` of a tensor of that rank."""
    return vector.reshape([vector.size, *[1] * (rank - axis - 1)])


def positions(x: Tensor, axis: int) -> Tensor:
    """The index along `axis` of each element of `x`, in a shape that broadcasts to it."""
    axis = x.axis(axis)
    return along(x.builder.iota(x.shape[axis]), axis, x.rank)


def _codes_in_order_of(x: Tensor) -> Tensor | None:
    """Bytes that are equal where the elements of `x` are, and larger where they are larger."""
    if x.op.name == "dequantize" and x.dtype == F32 and len(x.op.operands) == 3:
        codes, scale, zero_point = x.op.operands
        if scale.rank or zero_point.rank or scale.value is None:
            return None
        x = codes if 2.0**-100 < scale.value < 2.0**100 else x
    return x if x.dtype in (I8, U8) else None


def arg_extreme(combiner: str, x: Tensor, axis: int, last: bool = False) -> Tensor:
    """The position of the `max` or `min` along an axis, which stays. NaN wins, as in numpy."""
    axis, known_at_most = x.axis(axis), x.builder.sizes.known_at_most
    codes = _codes_in_order_of(x)
    if codes is not None and known_at_most(x.shape[axis], 1 << _POSITION_BITS):
        # One reduction will do, with each position in the low bits behind its code.
        mask = (1 << _POSITION_BITS) - 1
        flip = 0 if last == (combiner == "max") else mask
        keys = (codes.cast(I32) << _POSITION_BITS) | (positions(x, axis).cast(I32) ^ flip)
        return ((reduce(combiner, keys, [axis]) & mask) ^ flip).cast(I64)
    is_best = equal(x, reduce(combiner, x, [axis]))
    if is_float(x.dtype):
        is_best = is_best | ~equal(x, x)
    places = positions(x, axis).cast(I32 if known_at_most(x.shape[axis], 2**31 - 1) else I64)
    candidates = where(is_best, places, -1 if last else np.iinfo(places.dtype).max)
    return reduce("max" if last else "min", candidates, [axis]).cast(I64)


def flat_index(coordinates: Sequence[Tensor], shape: Sequence[Size], trusted: int = 0) -> Tensor:
    """Row-major offsets of coordinates, which may count from the end.

    One that is out of range gives an offset out of range, where it could otherwise land in the
    next row unnoticed. `trusted` is a bit mask of the axes that need no such care.
    """
    builder = coordinates[0].builder
    offset, is_valid = builder.constant(0, I64), None
    for axis, (coordinate, size) in enumerate(zip(coordinates, shape, strict=True)):
        if not is_integer(coordinate.dtype):
            raise QnnError(f"indices must be integers, got {coordinate.dtype}")
        index = coordinate.cast(I64)
        if not trusted >> axis & 1:
            _check_constant_indices(index, size)
            index = where(index < 0, index + size, index)
            is_inside = (index >= 0) & (index < size)
            is_valid = is_inside if is_valid is None else is_valid & is_inside
        offset = offset * size + index if axis else index
    return offset if is_valid is None else where(is_valid, offset, product(shape))


def _check_constant_indices(indices: Tensor, size: Size) -> None:
    if indices.value is not None and isinstance(size, int):
        outside = indices.value[(indices.value < -size) | (indices.value >= size)]
        if outside.size:
            raise QnnError(f"an index is out of range for an axis of size {size}: {outside[0]}")


def element_offsets(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Offsets into `x` of the elements that `indices` picks along `axis`, in its shape."""
    axis = x.axis(axis)
    if indices.rank != x.rank:
        raise QnnError(f"the data and the indices must have one rank, got {x} and {indices}")
    for other in range(x.rank):
        if other != axis:
            what = f"the indices {indices} must fit in the data {x} on axis {other}"
            x.builder.sizes.require_at_most(indices.shape[other], x.shape[other], what)
    coordinates = [indices if i == axis else positions(indices, i) for i in range(x.rank)]
    return flat_index(coordinates, x.shape, trusted=~(1 << axis))


def gather_elements(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return gather(x.reshape([x.size]), element_offsets(x, indices, axis))
