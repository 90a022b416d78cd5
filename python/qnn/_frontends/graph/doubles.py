"""The dialect's polynomial functions for float64, which it defines only for float32.

Float64 is rare in models, so these aim to be right and short, not fast.
"""

import math
from collections.abc import Callable

import numpy as np

from qnn._frontends.graph.arithmetic import clip, elementwise, equal, floor, minimum, where
from qnn._frontends.graph.dtypes import I64
from qnn._frontends.graph.movement import gather
from qnn._frontends.graph.special import expm1, odd, polynomial
from qnn._frontends.graph.tensor import Tensor

# Each constant is split so that its leading parts times a whole number are exact.
_LN2 = float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
_HALF_PI = tuple(
    map(float.fromhex, ("0x1.921fb544p0", "0x1.0b4611a6p-34", "0x1.3198a2e037073p-69"))
)
_POWERS_FROM = -540


def _exp(x: Tensor) -> Tensor:
    x = clip(x, -746, 710)
    k = elementwise("round_even", x * (1 / sum(_LN2)))
    y = polynomial(x - k * _LN2[0] - k * _LN2[1], [1 / math.factorial(n) for n in range(15)])
    # 2^k is applied in two halves, since it may overflow where the result does not.
    powers = x.builder.constant(np.ldexp(1.0, np.arange(_POWERS_FROM, -_POWERS_FROM)))
    whole = k.cast(I64)
    half = whole >> 1
    return y * gather(powers, half - _POWERS_FROM) * gather(powers, whole - half - _POWERS_FROM)


def _log(x: Tensor) -> Tensor:
    # x = m * 2^k. Small values go above 1 first, and then m is brought down to about 1.
    m, k = x, x.builder.constant(0.0)
    for _ in range(2):
        m, k = where(m < 1, m * 2.0**537, m), where(m < 1, k - 537, k)
    for limit, step in [*((2.0 ** (1 << n), 1 << n) for n in reversed(range(10))), (2**0.5, 1)]:
        m, k = where(m >= limit, m * 2.0**-step, m), where(m >= limit, k + step, k)
    s = (m - 1) / (m + 1)
    y = k * _LN2[0] + (s * polynomial(s * s, [2 / (2 * n + 1) for n in range(12)]) + k * _LN2[1])
    return where(x < 0, math.nan, where(equal(x, 0), -math.inf, where(x < math.inf, y, x)))


def _tanh(x: Tensor) -> Tensor:
    grown = expm1(minimum(abs(x), 20) * 2)
    return odd(x, grown / (grown + 2))


def _erf(x: Tensor) -> Tensor:
    # This series has only positive terms, so nothing cancels. From 6 on, erf rounds to 1.
    a = minimum(abs(x), 6)
    terms = [2**n / math.prod(range(1, 2 * n + 2, 2)) for n in range(100)]
    y = _exp(-(a * a)) * polynomial(a * a, terms) * a * (2 / math.sqrt(math.pi))
    return odd(x, where(a >= 6, 1, minimum(y, 1)))


def _sine(x: Tensor, quarter_turns: int) -> Tensor:
    # Past the split's reach, the error is less than what one last place of x is worth.
    x = where(abs(x) < 2.0**20, x, elementwise("rem", x, 2 * math.pi))
    k = elementwise("round_even", x * (2 / math.pi))
    r = x - k * _HALF_PI[0] - k * _HALF_PI[1] - k * _HALF_PI[2]
    sine = r * polynomial(r * r, [(-1) ** n / math.factorial(2 * n + 1) for n in range(9)])
    cosine = polynomial(r * r, [(-1) ** n / math.factorial(2 * n) for n in range(10)])
    quadrant = k.cast(I64) + quarter_turns
    y = where(equal(quadrant & 1, 0), sine, cosine)
    return where(equal(quadrant & 2, 0), y, -y)


def whole_power(x: Tensor, exponent: Tensor) -> Tensor:
    """Square and multiply, for int64 exponents from 0 to 63. `x` has any arithmetic type."""
    result = x.builder.constant(1, x.dtype)
    for bit in range(6):
        result, x = where((exponent & 1 << bit) > 0, result * x, result), x * x
    return result


def _pow(x: Tensor, y: Tensor) -> Tensor:
    is_whole = equal(floor(y), y)
    is_odd = is_whole & ~equal(floor(y * 0.5), y * 0.5)
    magnitude = where(equal(abs(x), 1), 1, _exp(y * _log(abs(x))))
    general = where(is_odd & ((x < 0) | (1 / x < 0)), -magnitude, magnitude)
    general = where((x < 0) & (x > -math.inf) & ~is_whole, math.nan, general)
    # Small whole powers come out exact where they can be.
    product = whole_power(x, abs(y).cast(I64))
    return where(is_whole & (abs(y) < 64), where(y < 0, 1 / product, product), general)


FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "exp": _exp,
    "log": _log,
    "tanh": _tanh,
    "erf": _erf,
    "sin": lambda x: where(equal(x, 0), x, _sine(x, 0)),
    "cos": lambda x: _sine(x, 1),
    "pow": _pow,
}
