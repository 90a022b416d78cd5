"""Ops that move elements without computing new ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from qnn._frontends.graph.constraints import MOST_UNNAMED_SYMBOLS
from qnn._frontends.graph.dtypes import I32, I64, U8, arithmetic_type, is_float, is_integer
from qnn._frontends.graph.tensor import Operand, Tensor, normalize_axes, same_dtype
from qnn._ir.dims import (
    Dim,
    Size,
    ceil_div,
    divide_exactly,
    format_shape,
    is_computed,
    product,
    symbols_in,
)
from qnn._support.errors import QnnError


def reshape(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """One size may be -1. A size of 0 means 0."""
    sizes = x.builder.sizes
    target = list(sizes.resolve_all(tuple(shape)))
    what = f"cannot reshape {format_shape(x.shape)} to {format_shape(target)}"
    if target.count(-1) > 1 or any(not isinstance(s, Dim) and s < -1 for s in target):
        raise QnnError(f"{what}: only one size may be negative, and it must be -1")
    if -1 in target:
        known = product(size for size in target if size != -1)
        missing = divide_exactly(x.size, known)
        if missing is None and (known == 0 or not symbols_in([x.size, known])):
            raise sizes.mismatch(what)
        if missing is None:
            have, others = _without_common_factors(x.shape, [s for s in target if s != -1])
            if isinstance(others, Dim):
                sizes.require_at_most(1, others, what, assume=True)
            missing = sizes.quotient(have, others, what)
        target[target.index(-1)] = missing
    if sizes.resolve(x.size) != sizes.resolve(product(target)):
        have, want = _without_common_factors(x.shape, target)
        sizes.same(have, want, what, assume=have != x.size and isinstance(have - want, Dim))
    for size in target:
        if isinstance(size, Dim):
            sizes.require_at_most(0, size, "a size is not negative", assume=True)
    target = list(sizes.resolve_all(tuple(target)))
    if tuple(target) == x.shape:
        return x
    if x.size != product(target):
        # The counts are equal only by a requirement, so the flat tensor's length changes its name.
        flat = x.builder.op("reshape", [x], [x.size], x.dtype)
        result = x.builder.op("reshape", [flat], target, x.dtype)
        result.op.operand_shapes = ((product(target),),)
        return result
    if x.op.name == "reshape" and x.op.operands[0].size == x.size:
        return reshape(x.op.operands[0], target)
    return x.builder.op("reshape", [x], target, x.dtype)


def _without_common_factors(a: Sequence[Size], b: Sequence[Size]) -> tuple[Size, Size]:
    left, right = list(a), list(b)
    for size in a:
        if isinstance(size, Dim) and size in right:
            left.remove(size)
            right.remove(size)
    return product(left), product(right)


def squeeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    dropped = normalize_axes(axes, x.rank)
    for axis in dropped:
        x.builder.sizes.same(x.shape[axis], 1, f"axis {axis} of {x} is squeezed")
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


def unsqueeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    shape = list(x.shape)
    for axis in sorted(normalize_axes(axes, x.rank + len(axes))):
        shape.insert(axis, 1)
    return reshape(x, shape)


def transpose(x: Tensor, permutation: Sequence[int]) -> Tensor:
    order = normalize_axes(permutation, x.rank)
    if len(order) != x.rank:
        raise QnnError(f"the permutation {list(permutation)} does not fit a tensor of type {x}")
    if x.op.name == "transpose":
        order, x = [x.op.attributes["permutation"][axis] for axis in order], x.op.operands[0]
    if order == sorted(order):
        return x
    shape = x.shape
    return x.builder.op("transpose", [x], [shape[i] for i in order], x.dtype, permutation=order)


def channels_last(x: Tensor) -> Tensor:
    return x.move_axis(1, -1)


def channels_first(x: Tensor) -> Tensor:
    return x.move_axis(-1, 1)


def broadcast_to(x: Tensor, shape: Sequence[Size]) -> Tensor:
    check_broadcasts_to(x, shape)
    shape = x.builder.sizes.resolve_all(tuple(shape))
    return x if x.shape == shape else x.builder.op("broadcast", [x], shape, x.dtype)


def check_broadcasts_to(x: Tensor, shape: Sequence[Size], what: str = "a tensor") -> None:
    what = f"{what} of shape {format_shape(x.shape)} must broadcast to {format_shape(shape)}"
    if x.rank > len(shape):
        raise QnnError(what)
    for have, want in zip(reversed(x.shape), reversed(shape), strict=False):
        if have not in (1, want):
            x.builder.sizes.taken_not_for_one.add(have)
            x.builder.sizes.same(have, want, what, assume=isinstance(have, Dim))


def strided(
    x: Tensor, starts: Sequence[Size], shape: Sequence[Size], steps: Sequence[int] | None = None
) -> Tensor:
    """`result[i] = x[start + i * step]` along each axis. The slice must lie inside `x`."""
    sizes = x.builder.sizes
    steps = [1 if n == 1 else s for s, n in zip(steps or [1] * x.rank, shape, strict=True)]
    starts = [0 if n == 0 else s for s, n in zip(starts, shape, strict=True)]
    if tuple(shape) == x.shape and all(s == 0 for s in starts) and all(s == 1 for s in steps):
        return x
    resolved = list(sizes.resolve_all(tuple(starts)))
    return x.builder.op("slice", [x], shape, x.dtype, starts=resolved, steps=steps)


def slice_axis(
    x: Tensor, axis: int, start: Size | None, stop: Size | None, step: int = 1
) -> Tensor:
    """A Python slice: negative bounds count from the end, and bounds are clamped.

    Where ordinary sizes need no clamping, that is assumed, and checked at each call. An axis of
    fixed length is taken for a table that is long enough.
    """
    axis, sizes = x.axis(axis), x.builder.sizes
    size = x.shape[axis]
    what = f"a slice of an axis of size {size}"
    if step == 0:
        raise QnnError("a slice has a step of 0")
    low, high = (0, size) if step > 0 else (-1, size - 1)
    is_table = not isinstance(size, Dim)

    def position(bound: Size | None, default: Size) -> Size:
        if bound is None:
            return default
        if sizes.known_at_most(size, bound):
            return high
        if sizes.known_at_most(bound, -size - 1):
            return low
        is_open = is_computed(bound) or (not is_table and sizes.goes_either_way(0, bound))
        if is_open and not sizes.known_at_most(0, bound) and not sizes.known_at_most(bound, -1):
            is_negative = sizes.smaller(sizes.larger(-bound, 0), 1)
            return sizes.smaller(sizes.larger(bound + is_negative * size, low), high)
        if isinstance(bound, Dim) and sizes.known_at_most(bound, 0) and not is_open:
            sizes.require_at_most(bound, -1, what, assume=True)
        elif sizes.assume_at_most(0, bound, what):
            return sizes.minimum(bound, high, what, guess=is_table)
        return size - sizes.minimum(-bound, size - low, what, guess=is_table)

    first = position(start, low if step > 0 else high)
    last = position(stop, high if step > 0 else low)
    span = sizes.maximum(last - first if step > 0 else first - last, 0, what, guess=is_table)
    if abs(step) >= 2**31:
        step, span = 1, sizes.minimum(span, 1, what)
    starts: list[Size] = [0] * x.rank
    shape, steps = list(x.shape), [1] * x.rank
    starts[axis], shape[axis], steps[axis] = first, ceil_div(span, abs(step)), step
    return strided(x, starts, shape, steps)


def narrow(x: Tensor, axis: int, start: Size, length: Size) -> Tensor:
    """`length` elements from `start` on, which must lie inside `x`."""
    axis, sizes = x.axis(axis), x.builder.sizes
    what = f"a part of axis {axis} of {x}"
    for small, large in ((0, start), (0, length), (start + length, x.shape[axis])):
        sizes.require_at_most(small, large, what)
    starts: list[Size] = [0] * x.rank
    shape = list(x.shape)
    starts[axis], shape[axis] = start, length
    return strided(x, starts, shape)


def index(x: Tensor, key: tuple[Any, ...]) -> Tensor:
    skipped = x.rank - sum(item is not None and item is not ... for item in key)
    axis = 0
    for item in key:
        if item is ...:
            axis += skipped
        elif item is None:
            x, axis = unsqueeze(x, [axis]), axis + 1
        elif isinstance(item, slice):
            step = 1 if item.step is None else item.step
            x, axis = slice_axis(x, axis, item.start, item.stop, step), axis + 1
        else:
            start = item + x.shape[x.axis(axis)] if item < 0 else item
            x = squeeze(narrow(x, axis, start, 1), [axis])
    return x


def split(x: Tensor, axis: int, lengths: Sequence[Size]) -> list[Tensor]:
    what = f"the parts {format_shape(lengths)} must add up to axis {axis} of {x}"
    x.builder.sizes.same(sum(lengths), x.shape[x.axis(axis)], what)
    parts = []
    start: Size = 0
    for length in lengths:
        parts.append(narrow(x, axis, start, length))
        start += length
    return parts


def concat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    if not tensors:
        raise QnnError("there is nothing to concatenate")
    same_dtype(tensors)
    first = tensors[0]
    axis = first.axis(axis)
    for x in tensors[1:]:
        what = f"{first} and {x} must have the same shape apart from axis {axis}"
        if x.rank != first.rank:
            raise QnnError(what)
        for other, (a, b) in enumerate(zip(first.shape, x.shape, strict=True)):
            if other != axis:
                first.builder.sizes.same(a, b, what)
    parts = [x for x in tensors if x.shape[axis] != 0] or [first]
    while len(parts) > 1:
        parts = [_joined(run, axis) for run in _short_runs(parts, axis)]
    return parts[0]


def _short_runs(parts: Sequence[Tensor], axis: int) -> Iterator[list[Tensor]]:
    """Ends a run once its length has so many symbols that it gets a name."""
    run: list[Tensor] = []
    length: Size = 0
    for x in parts:
        run.append(x)
        length += x.shape[axis]
        if len(run) > 1 and len(symbols_in([length])) > MOST_UNNAMED_SYMBOLS:
            yield run
            run, length = [], 0
    if run:
        yield run


def _joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    if len(parts) == 1:
        return parts[0]
    shape = list(parts[0].shape)
    shape[axis] = sum(x.shape[axis] for x in parts)
    return parts[0].builder.op("concat", parts, shape, parts[0].dtype, axis=axis)


def pad(x: Tensor, low: Sequence[Size], high: Sequence[Size], value: Operand = 0) -> Tensor:
    """Surrounds `x` with `value`. Negative amounts crop."""
    if len(low) != x.rank or len(high) != x.rank:
        raise QnnError(f"{x} needs {2 * x.rank} pads, got {len(low) + len(high)}")
    sizes, what = x.builder.sizes, "an amount of padding"
    fill = x.builder.operand(value, x.dtype).reshape([])
    same_dtype([x, fill])
    before = [sizes.maximum(amount, 0, what) for amount in low]
    after = [sizes.maximum(amount, 0, what) for amount in high]
    if any(amount != 0 for amount in (*before, *after)):
        shape = [a + size + b for a, size, b in zip(before, x.shape, after, strict=True)]
        x = x.builder.op("pad", [x, fill], shape, x.dtype, low=before)
    for axis in range(x.rank):
        front = before[axis] - sizes.resolve(low[axis])
        back = after[axis] - sizes.resolve(high[axis])
        if front != 0 or back != 0:
            x = narrow(x, axis, front, x.shape[axis] - front - back)
    return x


def gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """Negative indices count from the end, and any out of range is an error."""
    if not is_integer(indices.dtype):
        raise QnnError(f"indices must be integers, got {indices.dtype}")
    if indices.dtype not in (I32, I64, U8):
        indices = indices.cast(I64)
    axis, sizes = x.axis(axis), x.builder.sizes
    size = x.shape[axis]
    what = f"an index is out of range for an axis of size {size}"
    if indices.value is not None and indices.value.size:
        low, high = int(indices.value.min()), int(indices.value.max())
        if not isinstance(size, Dim) and (low < -size or high >= size):
            raise QnnError(f"{what}: {high if high >= size else low}")
        if indices.rank == 0 and (x.elements is not None or not x.is_constant):
            return index(x, (*[slice(None)] * axis, low))
    elif (count := _positions_needed(indices)) is not None:
        # With no indices at all, nothing is read.
        reads = 1 if indices.size == count or sizes.known_at_most(1, indices.size) else indices.size
        what = f"the table has {size} positions, and {count} are needed"
        if not sizes.known_at_most(count, size):
            sizes.require_at_most(count * reads, size * reads, what)
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    return x.builder.op("gather", [x, indices], shape, x.dtype, axis=axis)


def _positions_needed(indices: Tensor) -> Size | None:
    """One more than the largest index, if the indices count up from a known size."""
    offset: Size = 0
    while True:
        op = indices.op
        if op.name == "iota":
            return offset + indices.shape[0]
        if op.name in ("reshape", "broadcast") and indices.size != 0:
            indices = op.operands[0]
        elif op.name == "add":
            indices, shift = sorted(op.operands, key=lambda x: x.elements is not None)
            if shift.elements is None or shift.size != 1:
                return None
            offset += shift.builder.evaluate_sizes(shift)[0]
        else:
            return None


def scatter(combiner: str, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Combines row `i` of `updates` into row `indices[i]` of the matrix `x`."""
    dtype = same_dtype([x, updates])
    if x.rank != 2 or indices.rank != 1 or not is_integer(indices.dtype):
        raise QnnError(f"scatter takes a matrix and a vector of integers, got {x} and {indices}")
    expected = (indices.shape[0], x.shape[1])
    x.builder.sizes.same_shape(updates.shape, expected, "there must be one update for each index")
    work = dtype
    if combiner != "replace":
        work = arithmetic_type(dtype) if is_float(dtype) or dtype.kind == "i" else I64
    operands = [x.cast(work), indices.cast(I64), updates.cast(work)]
    return x.builder.op("scatter", operands, x.shape, work, combiner=combiner).cast(dtype)
