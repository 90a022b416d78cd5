"""Functions that the dialect lacks, composed to within a few units in the last place.

They take and return float32 or float64.
"""

import math
from collections.abc import Sequence

from qnn._frontends.graph.arithmetic import elementwise, equal, exp, log, maximum, sqrt, where
from qnn._frontends.graph.dtypes import F64
from qnn._frontends.graph.tensor import Tensor

# Beyond this, x * x + 1 is x * x in either type.
_HUGE = 2.0**28


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The constant term comes first, and there are at least two."""
    y = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        y = y * x + coefficient
    return y


def odd(x: Tensor, of_magnitude: Tensor) -> Tensor:
    """An odd function of `x`, given its value at `abs(x)`."""
    return where(x < 0, -of_magnitude, where(equal(x, 0), x, of_magnitude))


def expm1(x: Tensor) -> Tensor:
    terms = 15 if x.dtype == F64 else 8
    series = x * polynomial(x, [1 / math.factorial(n + 1) for n in range(terms)])
    return where(abs(x) < 0.5, series, exp(x) - 1)


def log1p(x: Tensor) -> Tensor:
    shifted = x + 1
    kept = shifted - 1
    # The ratio puts back what rounding the sum took from `x`.
    correction = where(equal(kept, x), 1, x / kept)
    return where(equal(kept, 0), x, log(shifted) * correction)


def softplus(x: Tensor) -> Tensor:
    return maximum(x, 0) + log1p(exp(-abs(x)))


def tan(x: Tensor) -> Tensor:
    return elementwise("sin", x) / elementwise("cos", x)


def atan(x: Tensor) -> Tensor:
    a = abs(x)
    is_large, is_middle = a > math.tan(3 * math.pi / 8), a > math.tan(math.pi / 8)
    z = where(is_large, -1, where(is_middle, a - 1, a)) / where(
        is_large, a, where(is_middle, a + 1, 1)
    )
    terms = 20 if x.dtype == F64 else 9
    series = z * polynomial(z * z, [(-1) ** n / (2 * n + 1) for n in range(terms)])
    y = where(is_large, series + math.pi / 2, where(is_middle, series + math.pi / 4, series))
    return odd(x, y)


def asin(x: Tensor) -> Tensor:
    return atan(x / sqrt((1 - x) * (1 + x)))


def acos(x: Tensor) -> Tensor:
    return atan(sqrt((1 - x) / (1 + x))) * 2


def _half_exp(x: Tensor) -> Tensor:
    """`exp(x) / 2`, also where `exp(x)` alone would overflow."""
    root = exp(x * 0.5)
    return root * 0.5 * root


def sinh(x: Tensor) -> Tensor:
    a = abs(x)
    grown = expm1(a)
    return odd(x, where(a > 20, _half_exp(a), (grown + grown / (grown + 1)) * 0.5))


def cosh(x: Tensor) -> Tensor:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def asinh(x: Tensor) -> Tensor:
    a = abs(x)
    moderate = log1p(a + a * a / (1 + sqrt(a * a + 1)))
    return odd(x, where(a > _HUGE, log(a) + math.log(2), moderate))


def acosh(x: Tensor) -> Tensor:
    moderate = log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))
    return where(x > _HUGE, log(x) + math.log(2), moderate)


def atanh(x: Tensor) -> Tensor:
    a = abs(x)
    return odd(x, log1p((a + a) / (1 - a)) * 0.5)
