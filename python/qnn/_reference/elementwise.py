"""The ops of ArithmeticOps.td that treat each element alone."""

import math
from collections.abc import Callable

import numpy as np

from qnn._reference.elements import Array, Type, bit_width, convert, is_integer, widen, wrap
from qnn._support.errors import QnnError


def maximum(a: Array, b: Array) -> Array:
    return np.where((b > a) | (b != b), b, a)


def minimum(a: Array, b: Array) -> Array:
    return np.where((b < a) | (b != b), b, a)


def _remainder(a: Array, b: Array) -> Array:
    if is_integer(a.dtype) and np.broadcast(a, b).size and not b.all():
        raise QnnError("integer division by zero")
    return np.asarray(np.fmod(a, b))


def _divide(a: Array, b: Array) -> Array:
    return np.asarray((a - _remainder(a, b)) // b if is_integer(a.dtype) else a / b)


def _round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _shift(x: Array, count: Array, width: int, left: bool) -> Array:
    inside = (count >= 0) & (count < width)
    count = np.where(inside, count, 0)
    if left:
        return np.where(inside, x << count, 0)
    return np.where(inside, x >> count, -(x < 0).astype(x.dtype))


def _in_f64(function: Callable[..., Array]) -> Callable[..., Array]:
    """The true value, which the compiler's polynomials approach within a few ulps."""
    return lambda *xs: np.asarray(function(*(x.astype(np.float64) for x in xs)), np.float64)


_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "neg": np.negative,
    "abs": np.abs,
    "not": np.invert,
    "sqrt": np.sqrt,
    "exp": _in_f64(np.exp),
    "log": _in_f64(np.log),
    "erf": _in_f64(np.frompyfunc(math.erf, 1, 1)),
    "tanh": _in_f64(np.tanh),
    "sin": _in_f64(np.sin),
    "cos": _in_f64(np.cos),
    "pow": _in_f64(np.float_power),
    "floor": np.floor,
    "ceil": np.ceil,
    "round_even": np.rint,
    "round_away": _round_away,
    "sub": np.subtract,
    "div": _divide,
    "rem": _remainder,
    "max": maximum,
    "min": minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "equal": np.equal,
    "less": np.less,
    "less_equal": np.less_equal,
}


def elementwise(result: Type, *inputs: Array, function: str) -> Array:
    if function == "select":
        condition, if_true, if_false = inputs
        return np.where(condition, if_true, if_false)
    wide = [widen(x) for x in inputs]
    if function in ("shift_left", "shift_right"):
        value = _shift(wide[0], wide[1], bit_width(result.dtype), function == "shift_left")
    else:
        value = _FUNCTIONS[function](*wide)
    return wrap(value, result.dtype)


def add(result: Type, lhs: Array, rhs: Array) -> Array:
    return wrap(widen(lhs) + widen(rhs), result.dtype)


def mul(result: Type, lhs: Array, rhs: Array) -> Array:
    return wrap(widen(lhs) * widen(rhs), result.dtype)


def cast(result: Type, x: Array, *, saturate: bool = True) -> Array:
    return convert(x, result.dtype, saturate)
