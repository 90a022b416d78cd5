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


def exp_of_negative(x: Integers) -> Integers:
    """gemmlowp's `exp` from Q5.26 to Q0.31: a Taylor series on the last quarter, then squares."""
    quarter = 1 << 24
    remainder = (x & (quarter - 1)) - quarter
    t = (remainder << 5) + (1 << 28)  # about -1/8
    t2 = high_product(t, t)
    t3, t4 = high_product(t2, t), high_product(t2, t2)
    thirds = high_product(shift_right_rounding(t4, 2) + t3, _q31(1 / 3))
    center = _q31(math.exp(-1 / 8))
    result = center + high_product(center, t + shift_right_rounding(thirds + t2, 1))
    for power in range(-2, 5):
        has_bit = (remainder - x) >> (26 + power) & 1
        result = np.where(has_bit, high_product(result, _q31(math.exp(-(2.0**power)))), result)
    return np.where(x == 0, INT32_MAX, result)


def inverse_square_root(value: int) -> tuple[int, int]:
    """`1 / sqrt(value)` as a significand and exponent, by five Newton steps in Q3.28."""
    if value <= 1:
        return INT32_MAX, 0
    pairs = (31 - value.bit_length()) // 2 - 1
    half = ((value << 2 * pairs >> 1) + 1) >> 1
    x = 1 << 28
    for _ in range(5):
        cube = min(high_product(high_product(x, x), x) << 6, INT32_MAX)
        x = min((high_product(3 << 27, x) - high_product(half, cube)) << 3, INT32_MAX)
    x = high_product(x, _q31(math.sqrt(0.5)))
    return x << max(pairs - 11, 0), min(pairs - 11, 0)


def _q31(value: float) -> int:
    return round(value * 2**31)
