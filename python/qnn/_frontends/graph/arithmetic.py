"""Elementwise functions, casts and reductions. Floats narrower than f32 are computed in f32."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from qnn._frontends.graph.dtypes import (
    BF16,
    BOOL,
    E8M0,
    F16,
    F32,
    F64,
    I64,
    U8,
    U64,
    DType,
    arithmetic_type,
    is_float,
)
from qnn._frontends.graph.tensor import POLYNOMIALS, Operand, Tensor, normalize_axes, same_dtype
from qnn._ir.dims import Dim, Size, product
from qnn._support.errors import QnnError

_FLOAT_ONLY = POLYNOMIALS | {"sqrt", "floor", "ceil", "round_even", "round_away"}
_INTEGER_ONLY = frozenset({"not", "and", "or", "xor", "shift_left", "shift_right"})
_COMPARISONS = frozenset({"equal", "less", "less_equal"})
# Pixels that are added one after another. Rounding errors grow with this number.
_RUN = 1024


def cast(x: Tensor, dtype: DTypeLike, saturate: bool = True) -> Tensor:
    dtype = np.dtype(dtype)
    if dtype == x.dtype:
        return x
    if dtype == E8M0:
        raise QnnError("float8_e8m0fnu can be read but not computed")
    if dtype == F32 and x.dtype in (F16, BF16) and x.op.name == "cast":
        (wide,) = x.op.operands
        if wide.dtype == F32 and _needs_no_rounding(wide, x.dtype):
            return wide
    return x.builder.op("cast", [x], x.shape, dtype, saturate=bool(saturate))


def _needs_no_rounding(x: Tensor, narrow: DType, depth: int = 2) -> bool:
    """A ReLU or a Clip only picks among numbers that `narrow` holds already."""
    if x.value is not None:
        with np.errstate(over="ignore"):
            return x.size == 1 and bool(x.value.astype(narrow).astype(F32) == x.value)
    if x.op.name == "cast":
        return x.op.operands[0].dtype == narrow
    picks = depth > 0 and x.op.attributes.get("function") in ("max", "min")
    return picks and all(_needs_no_rounding(y, narrow, depth - 1) for y in x.op.operands)


def widen(x: Tensor) -> Tensor:
    """`x` in the type that its arithmetic is done in."""
    return cast(x, arithmetic_type(x.dtype))


def _tensors(operands: Sequence[Operand], beside: Tensor | None = None) -> list[Tensor]:
    like = next((x for x in operands if isinstance(x, Tensor)), beside)
    assert like is not None
    return [like.builder.operand(x, like.dtype) for x in operands]


def elementwise(function: str, *operands: Operand) -> Tensor:
    """`add`, `mul` or a function of `qnn.elementwise`, with broadcasting."""
    if function == "select":
        condition, a, b = operands
        assert isinstance(condition, Tensor)
        return where(condition, a, b)
    tensors = _tensors(operands)
    builder, dtype = tensors[0].builder, same_dtype(tensors)
    if function in (_INTEGER_ONLY if is_float(dtype) else _FLOAT_ONLY):
        raise QnnError(f"{function} is not defined on {dtype}")
    shape = builder.sizes.broadcast(*(x.shape for x in tensors))
    if function in POLYNOMIALS and dtype == F64:
        return builder.doubles.FUNCTIONS[function](*tensors)
    work = arithmetic_type(dtype)
    tensors = [cast(x, work) for x in tensors]
    if function in _COMPARISONS:
        return builder.op("elementwise", tensors, shape, BOOL, function=function)
    if function in ("add", "mul"):
        return cast(builder.op(function, tensors, shape, work), dtype)
    return cast(builder.op("elementwise", tensors, shape, work, function=function), dtype)


def where(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    """At least one of `a` and `b` is a tensor."""
    if condition.dtype != BOOL:
        raise QnnError(f"a condition must be bool, got {condition.dtype}")
    tensors = [condition, *_tensors([a, b])]
    dtype = same_dtype(tensors[1:])
    shape = condition.builder.sizes.broadcast(*(x.shape for x in tensors))
    return condition.builder.op("elementwise", tensors, shape, dtype, function="select")


def equal(a: Operand, b: Operand) -> Tensor:
    return elementwise("equal", a, b)


def maximum(a: Operand, b: Operand) -> Tensor:
    return elementwise("max", a, b)


def minimum(a: Operand, b: Operand) -> Tensor:
    return elementwise("min", a, b)


def clip(x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def sqrt(x: Tensor) -> Tensor:
    return elementwise("sqrt", x)


def exp(x: Tensor) -> Tensor:
    return elementwise("exp", x)


def log(x: Tensor) -> Tensor:
    return elementwise("log", x)


def erf(x: Tensor) -> Tensor:
    return elementwise("erf", x)


def tanh(x: Tensor) -> Tensor:
    return elementwise("tanh", x)


def floor(x: Tensor) -> Tensor:
    return elementwise("floor", x)


def reduce(
    combiner: str, x: Tensor, axes: Sequence[int], keepdims: bool = True, spatial: bool = False
) -> Tensor:
    """Combines with `sum`, `product`, `max` or `min`.

    Trailing axes are merged and reduced in the interleaved order. `spatial` says that the axes are
    those of an image, which passes will store with channels last, where the plain order is faster.
    """
    axes = sorted(normalize_axes(axes, x.rank))
    if not axes:
        return x
    shape, builder = x.shape, x.builder
    kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
    y = cast(x, U8) if x.dtype == BOOL else widen(x)
    if spatial and combiner == "sum" and _is_large_image(y, axes):
        y = _sum_in_runs(y)
    elif axes[0] == x.rank - len(axes) and not spatial:
        outer = shape[: axes[0]]
        y = y.reshape([*outer, product(shape[axes[0] :])])
        order = {"axes": [len(outer)], "interleaved": True}
        y = builder.op("reduce", [y], [*outer, 1], y.dtype, combiner=combiner, **order)
    else:
        y = builder.op("reduce", [y], kept, y.dtype, combiner=combiner, axes=axes)
    if x.dtype == BOOL and combiner == "min":
        y = minimum(y, 1)
    dropped = [size for axis, size in enumerate(shape) if axis not in axes]
    return cast(y, x.dtype).reshape(kept if keepdims else dropped)


def _is_large_image(x: Tensor, axes: list[int]) -> bool:
    """Dequantized codes are left alone, since passes sum them as integers."""
    if x.rank < 3 or axes != list(range(2, x.rank)) or not is_float(x.dtype):
        return False
    pixels = product(x.shape[2:])
    while x.op.name in ("transpose", "reshape"):
        x = x.op.operands[0]
    return x.op.name != "dequantize" and (isinstance(pixels, Dim) or pixels > _RUN)


def _sum_in_runs(x: Tensor) -> Tensor:
    """`[N, 1, C]`. An image of one run gets the bits of a plain sum, so open sizes change none."""
    builder, (batch, channels), pixels = x.builder, x.shape[:2], product(x.shape[2:])
    flat, pixels = (
        x.move_axis(1, -1).reshape([batch, pixels, channels]),
        builder.sizes.named(pixels),
    )
    runs = builder.sizes.named(pixels // _RUN)

    def part(start: Size, length: Size) -> Tensor:
        return builder.movement.strided(flat, [0, start, 0], [batch, length, channels])

    def total(y: Tensor, axis: int) -> Tensor:
        shape = [1 if i == axis else size for i, size in enumerate(y.shape)]
        return builder.op("reduce", [y], shape, y.dtype, combiner="sum", axes=[axis])

    whole = total(part(0, runs * _RUN).reshape([batch, runs, _RUN, channels]), 2)
    sums = total(whole.reshape([batch, runs, channels]), 1)
    rest = builder.sizes.named(pixels - runs * _RUN)
    return sums if rest == 0 else sums + total(part(runs * _RUN, rest), 1)


def cumsum(x: Tensor) -> Tensor:
    """Running sums along the last axis."""
    x.axis(-1)
    wide = widen(x)
    return cast(x.builder.op("cumsum", [wide], x.shape, wide.dtype), x.dtype)


def sort_keys(x: Tensor) -> Tensor:
    """Wide floats or int64, in the order of `x`."""
    keys = widen(x) if is_float(x.dtype) else cast(x, I64)
    return keys ^ -(2**63) if x.dtype == U64 else keys


def argsort(x: Tensor, descending: bool = False) -> Tensor:
    """The positions that sort the last axis, stably."""
    x.axis(-1)
    return x.builder.op("argsort", [sort_keys(x)], x.shape, I64, descending=descending or None)
