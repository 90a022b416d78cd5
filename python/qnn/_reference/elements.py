"""Element types, and conversions between them."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
DType = np.dtype[Any]


class Type(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType


def is_integer(dtype: DType) -> bool:
    return dtype.name.startswith(("int", "uint", "bool"))


def integer_range(dtype: DType) -> tuple[int, int]:
    if dtype == np.bool_:
        return 0, 1
    limits = ml_dtypes.iinfo(dtype)
    return int(limits.min), int(limits.max)


def bit_width(dtype: DType) -> int:
    low, high = integer_range(dtype)
    return (high - low).bit_length()


def widen(x: Array) -> Array:
    """Integers in 64 bits, where numpy has all its operators. Floats stay as they are."""
    return x.astype(np.int64) if is_integer(x.dtype) and x.dtype != np.uint64 else x


def wrap(x: Array, dtype: DType) -> Array:
    """Undoes `widen`, keeping the low bits of integers."""
    if is_integer(dtype) and bit_width(dtype) < 8:
        low, high = integer_range(dtype)
        x = ((x.astype(np.int64) - low) & (high - low)) + low
    return np.asarray(x).astype(dtype, copy=False)


def convert(x: Array, dtype: DType, saturate: bool = True) -> Array:
    """`qnn.cast`."""
    if is_integer(x.dtype):
        x = widen(x)
    elif x.dtype.itemsize < 4:
        x = x.astype(np.float32)

    if dtype == np.bool_:
        return np.asarray(x != 0)
    if is_integer(dtype):
        return wrap(x, dtype) if is_integer(x.dtype) else _truncate(x, dtype)
    if dtype.itemsize >= 4:
        return x.astype(dtype)
    x = x.astype(np.float32)
    if dtype == ml_dtypes.float4_e2m1fn:  # it has no NaN
        x = np.where(np.isnan(x), np.float32(-0.0), x)
    if saturate and dtype.itemsize == 1:
        largest = np.float32(ml_dtypes.finfo(dtype).max)
        x = np.clip(x, -largest, largest)
    return np.asarray(x).astype(dtype)


def _truncate(x: Array, dtype: DType) -> Array:
    low, high = integer_range(dtype)
    whole = np.trunc(np.where(np.isnan(x), 0, x).astype(np.float64))
    # The largest 64-bit integers are not floats, but the powers of two above them are.
    too_large = whole >= float(high + 1)
    inside = np.where(too_large, 0, np.maximum(whole, low))
    wide = inside.astype(np.uint64 if dtype == np.uint64 else np.int64)
    return wrap(np.where(too_large, wide.dtype.type(high), wide), dtype)


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c` in `f32` or `f64`, rounded once."""
    if c.dtype == np.float64:
        return np.asarray(_c_fma()(a, b, c), np.float64)
    product = a.astype(np.float64) * b  # exact
    total = product + c
    part = total - product
    lost = (product - (total - part)) + (c - part)  # exactly what the addition rounded away
    # Rounding an inexact sum to its odd neighbour keeps the second rounding from seeing a tie.
    nudge = (np.abs(lost) > 0) & (total.view(np.int64) & 1 == 0)
    return np.where(nudge, np.nextafter(total, lost * np.inf), total).astype(np.float32)


@functools.cache
def _c_fma() -> Callable[..., Any]:
    signature = ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)
    return np.frompyfunc(signature(("fma", ctypes.CDLL(None))), 3, 1)
