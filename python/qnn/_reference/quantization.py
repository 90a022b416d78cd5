"""The ops of QuantizationOps.td."""

import numpy as np

from qnn._reference.elements import Array, DType, Type, convert, integer_range, is_integer, widen


def _spread(parameter: Array, x: Array, axis: int | None, block_size: int | None = None) -> Array:
    """A scale, zero point or bias in a shape that broadcasts to `x`."""
    if axis is None or parameter.ndim == 0:
        return parameter
    if block_size is None:
        return parameter.reshape([-1 if i == axis else 1 for i in range(x.ndim)])
    return np.take(parameter, np.arange(x.shape[axis]) // block_size, axis)


def _saturate(x: Array, dtype: DType) -> Array:
    return np.asarray(np.clip(x, *integer_range(dtype))).astype(np.int64).astype(dtype)


def quantize(
    result: Type,
    x: Array,
    scale: Array,
    zero_point: Array,
    *,
    axis: int | None = None,
    block_size: int | None = None,
    saturate: bool = True,
) -> Array:
    scale = _spread(scale, x, axis, block_size)
    zero_point = _spread(zero_point, x, axis, block_size).astype(np.float32)
    quotient = np.asarray(x / scale).astype(scale.dtype).astype(np.float32)
    if is_integer(result.dtype):
        rounded = np.where(np.isnan(quotient), np.float32(0), np.rint(quotient))
        return _saturate(rounded + zero_point, result.dtype)
    shifted = np.where(zero_point == 0, quotient, quotient + zero_point)
    return convert(shifted, result.dtype, saturate)


def dequantize(
    result: Type,
    x: Array,
    scale: Array,
    zero_point: Array,
    bias: Array | None = None,
    *,
    axis: int | None = None,
    block_size: int | None = None,
) -> Array:
    exact = np.int64 if is_integer(x.dtype) else np.float32
    centered = x.astype(exact) - _spread(zero_point, x, axis, block_size).astype(exact)
    if bias is not None:
        centered = centered + _spread(bias, x, axis, block_size)
    real = centered.astype(np.float32) * _spread(scale, x, axis, block_size).astype(np.float32)
    return np.asarray(real).astype(result.dtype, copy=False)


def requantize(
    result: Type,
    x: Array,
    multiplier: Array,
    input_zero_point: Array,
    output_zero_point: Array,
    bias: Array | None = None,
    *,
    rounding: str,
    axis: int | None = None,
    min: int | None = None,
    max: int | None = None,
) -> Array:
    multiplier = _spread(multiplier, x, axis)
    v = widen(x) - widen(_spread(input_zero_point, x, axis))
    if bias is not None:
        v = v + _spread(bias, x, axis)

    if rounding == "float_even":
        r = np.rint(v.astype(np.float32) * multiplier)
    elif rounding == "fixed_single":
        r = _round_once(_wrap32(v), *_split(multiplier))
    else:
        r = _round_twice(_wrap32(v), *_split(multiplier))

    low, high = integer_range(result.dtype)
    low = low if min is None else min
    high = high if max is None else max
    shifted = r + widen(_spread(output_zero_point, x, axis))
    return _saturate(np.clip(shifted, low, high), result.dtype)


def _wrap32(v: Array) -> Array:
    return v.astype(np.int32).astype(np.int64)


def _split(multiplier: Array) -> tuple[Array, Array]:
    """`q` and `e` such that `multiplier` is about `q * 2^(e - 31)`."""
    fraction, exponent = np.frexp(multiplier)
    q = np.copysign(np.floor(np.abs(fraction) * 2.0**31 + 0.5), fraction).astype(np.int64)
    carried = q == 2**31
    q, e = np.where(carried, 2**30, q), exponent.astype(np.int64) + carried
    return np.where(e < -31, 0, q), np.where(e < -31, 0, e)


def _round_once(v: Array, q: Array, e: Array) -> Array:
    half = (1 << (31 - e)) >> 1
    return np.asarray((v * q + half) >> (31 - e))


def _round_twice(v: Array, q: Array, e: Array) -> Array:
    left, right = np.maximum(e, 0), np.maximum(-e, 0)
    h = (_wrap32(v << left) * q + 2**30) >> 31
    half = (1 << right) >> 1
    return np.asarray(np.sign(h) * ((np.abs(h) + half) >> right))


def dynamic_quantize(result: Type, x: Array) -> tuple[Array, Array, Array]:
    low = np.fmin.reduce(x, axis=None, initial=0)
    high = np.fmax.reduce(x, axis=None, initial=0)
    scale = np.asarray((high - low) / np.float32(255))
    scale = np.where(scale == 0, np.float32(1), scale)
    zero_point = quantize(Type((), result.dtype), np.asarray(-low), scale, np.zeros((), np.uint8))
    return quantize(result, x, scale, zero_point), scale, zero_point
