"""gemmlowp's fixed-point functions as graph ops, on int32 values that are held in int64."""

import math

from qnn._frontends import graph as g
from qnn._frontends.tflite.fixed_point import INT32_MAX, fraction, high_product, newton_reciprocal


def normalize(x: g.Tensor) -> tuple[g.Tensor, g.Tensor]:
    """Shifts a positive value into [2^31, 2^32). Also gives the count: its leading zeros."""
    count = x.builder.constant(0, g.I64)
    for step in (16, 8, 4, 2, 1):
        shift = (x < 2 ** (32 - step)).cast(g.I64) * step
        x, count = x << shift, count + shift
    return x, count


def reciprocal(normalized: g.Tensor) -> g.Tensor:
    """`2^31 / normalized` in Q0.31."""
    return g.minimum(newton_reciprocal(normalized >> 1) << 1, INT32_MAX)


def multiply(x: g.Tensor, significand: g.Tensor | int, exponent: g.Tensor) -> g.Tensor:
    """`x * significand * 2^(exponent - 31)`, rounded twice."""
    product, count = high_product(x << g.maximum(exponent, 0), significand), g.maximum(-exponent, 0)
    half = (x.builder.constant(1, g.I64) << count) >> 1
    return (product + half + ((product >> 63) & -g.minimum(count, 1))) >> count


def inverse_square_root(value: g.Tensor) -> tuple[g.Tensor, g.Tensor]:
    """`1 / sqrt(value)` as a significand and exponent, by five Newton steps in Q3.28."""
    pairs = ((normalize(g.maximum(value, 2))[1] - 1) >> 1) - 1
    half = (((g.maximum(value, 2) << 2 * pairs + 2) >> 3) + 1) >> 1
    x = value.builder.constant(1 << 28, g.I64)
    for _ in range(5):
        cube = g.minimum(high_product(high_product(x, x), x) << 6, INT32_MAX)
        x = g.minimum((high_product(x, 3 << 27) - high_product(half, cube)) << 3, INT32_MAX)
    x = high_product(x, fraction(math.sqrt(0.5))) << g.maximum(pairs - 11, 0)
    return g.where(value <= 1, INT32_MAX, x), g.where(value <= 1, 0, g.minimum(pairs - 11, 0))


def logarithm(x: g.Tensor) -> g.Tensor:
    """From Q12.19, for values from 1 on, to Q5.26: a power of two, and a Padé form for the rest."""
    root_half, fourth_root = fraction(math.sqrt(0.5)), 2**0.25
    normalized, zeros = normalize(x)
    other_zeros = normalize(high_product(x, root_half))[1]
    rest = g.minimum(high_product(normalized >> 1, root_half) << 1, x << (other_zeros - 1))
    rest, center = g.minimum(rest, INT32_MAX), fraction(1 / fourth_root)
    power = g.maximum(((12 - zeros) << 25) + 2**23, ((13 - other_zeros) << 25) - 2**23)

    middle, gap = (rest + center + 1) >> 1, (rest - center) * 2
    square = high_product(gap, gap)
    cubic = high_product(high_product(gap, square), fraction(11 / 240 * fourth_root))
    factor = high_product(square, fraction(fourth_root / 20)) + gap
    excess = high_product(middle, factor + fraction(2 / fourth_root - fourth_root))
    inverse = reciprocal(excess + high_product(gap, fraction(fourth_root / 4)) + 2**31)
    numerator = high_product(gap, rest) + cubic
    scaled = (numerator + (numerator >> 63) + 32) >> 6
    return (high_product(power, fraction(math.log(2))) + high_product(scaled, inverse)) << 1
