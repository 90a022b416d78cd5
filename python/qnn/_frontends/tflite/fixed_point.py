"""TFLite's fixed-point arithmetic on int64 arrays, for the tables that the importer builds."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnn._support.errors import QnnError

Integers = NDArray[np.int64]
INT32_MAX = 2**31 - 1


def round_away(x: Any) -> Any:
    """C's `round`, as float64."""
    x = np.asarray(x, np.float64)
    whole = np.trunc(x)
    return whole + np.where(np.abs(x - whole) >= 0.5, np.sign(x), 0)


def ratio(*scales: Any, over: Any) -> Any:
    """The product of `scales`, divided by `over`, in doubles as most kernels compute it."""
    return math.prod(np.asarray(scale, np.float64) for scale in scales) / np.float64(over)


def check_multiplier(multiplier: Any) -> None:
    if not (np.abs(multiplier) < 2.0**30).all():
        raise QnnError(
            f"its scales are a factor of {np.max(np.abs(multiplier)):g} apart, which 32-bit fixed "
            "point cannot hold; calibrate the model again"
        )


def split_multiplier(multiplier: Any) -> tuple[int, int]:
    """The 31-bit `q` and the `e` for which `multiplier` is about `q * 2^(e - 31)`."""
    if not math.isfinite(multiplier):
        check_multiplier(multiplier)
    fraction, exponent = math.frexp(multiplier)
    significand = int(round_away(fraction * 2**31))
    if significand == 2**31:
        significand, exponent = 2**30, exponent + 1
    return (0, 0) if exponent < -31 else (significand, exponent)


def high_product(a: Any, b: Any, bits: int = 31) -> Any:
    """The product of two fractions of `bits` bits, rounding half up. Works on graph tensors too."""
    return (a * b + (1 << (bits - 1))) >> bits


def shift_right_rounding(x: Integers, count: int) -> Integers:
    """Divides by `2^count`, rounding half away from zero."""
    return x if count == 0 else (x + (1 << (count - 1)) - (x < 0)) >> count


def apply_multiplier(x: Integers, significand: int, exponent: int) -> Integers:
    """`x * significand * 2^(exponent - 31)`, rounded twice."""
    shifted = (x << max(exponent, 0)).astype(np.int32).astype(np.int64)
    return shift_right_rounding(high_product(shifted, significand), max(-exponent, 0))


def rescale(x: Integers, multiplier: Any) -> Integers:
    check_multiplier(multiplier)
    return apply_multiplier(x, *split_multiplier(multiplier))


def saturate(x: Integers, bits: int) -> Integers:
    return np.clip(x, -(1 << bits), (1 << bits) - 1)


def fraction(value: float, bits: int = 31) -> int:
    """gemmlowp states a constant with 31 bits, and rounds that for narrower types."""
    return int(shift_right_rounding(np.array(round(value * 2**31)), 31 - bits))


def exp_of_negative(x: Integers, integer_bits: int = 5, bits: int = 31) -> Integers:
    """gemmlowp's `exp`, to a fraction: a Taylor series on the last quarter, then squares."""

    def times(a: Any, b: Any) -> Integers:
        return high_product(a, b, bits)

    point = bits - integer_bits
    quarter = 1 << (point - 2)
    remainder = (x & (quarter - 1)) - quarter
    t = (remainder << integer_bits) + (1 << (bits - 3))  # about -1/8
    t2 = times(t, t)
    t3, t4 = times(t2, t), times(t2, t2)
    thirds = times(shift_right_rounding(t4, 2) + t3, fraction(1 / 3, bits))
    center = fraction(math.exp(-1 / 8), bits)
    result = saturate(center + times(center, t + shift_right_rounding(thirds + t2, 1)), bits)
    for power in range(-2, min(integer_bits, 5)):
        has_bit = (remainder - x) >> (point + power) & 1
        result = np.where(has_bit, times(result, fraction(math.exp(-(2.0**power)), bits)), result)
    return np.where(x == 0, (1 << bits) - 1, np.where(x < -32 << point, 0, result))


def newton_reciprocal(half: Any, bits: int = 31) -> Any:
    """`1 / half` with two integer bits, for fractions from 1/2 to 1. Works on graph tensors too."""
    one = 1 << (bits - 2)
    x = high_product(half, fraction(-8 / 17, bits), bits) + fraction(12 / 17, bits)
    for _ in range(3):
        x = x + (high_product(x, one - high_product(half, x, bits), bits) << 2)
    return x
