"""Elementwise mathematics."""

import functools
from collections.abc import Callable

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor, special
from qnn._frontends.graph.doubles import whole_power
from qnn._frontends.onnx.checks import numeric, real
from qnn._frontends.onnx.computed import broadcastable
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.ops.reductions import reduce
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError

_OF_THE_DIALECT = {
    "Sqrt": "sqrt",
    "Exp": "exp",
    "Tanh": "tanh",
    "Sin": "sin",
    "Cos": "cos",
    "Floor": "floor",
    "Ceil": "ceil",
    "Round": "round_even",
}
_COMPOSED: dict[str, Callable[[Tensor], Tensor]] = {
    "Reciprocal": lambda x: 1 / x,
    "Expm1": special.expm1,
    "Log1p": special.log1p,
    "Tan": special.tan,
    "Asin": special.asin,
    "Acos": special.acos,
    "Atan": special.atan,
    "Sinh": special.sinh,
    "Cosh": special.cosh,
    "Asinh": special.asinh,
    "Acosh": special.acosh,
    "Atanh": special.atanh,
}


@onnx_op(*_OF_THE_DIALECT)
def function(node: Node, x: Tensor) -> Tensor:
    return g.elementwise(_OF_THE_DIALECT[node.op_type], real(x)).cast(x.dtype)


@onnx_op(*_COMPOSED)
def composed_function(node: Node, x: Tensor) -> Tensor:
    return _COMPOSED[node.op_type](real(x)).cast(x.dtype)


@onnx_op("Log")
def log(node: Node, x: Tensor) -> Tensor:
    """Of a sum of exponentials, it keeps the small terms beside a 1, as LogSoftmax does."""
    summed = node.origin(x, "ReduceSum")
    raised = summed and node.origin(summed.inputs[0], "Exp")
    if not summed or not raised:
        return g.log(real(x)).cast(x.dtype)
    exponents = real(raised.inputs[0])
    axes = summed.inputs[1] if summed.inputs[1:] else None
    is_one = g.equal(exponents, 0)
    ones, others = (
        reduce(summed.node, terms, axes)
        for terms in (is_one.cast(exponents.dtype), g.where(is_one, 0, g.exp(exponents)))
    )
    return g.where(ones > 0, special.log1p(others + (ones - 1)), g.log(others)).cast(x.dtype)


@onnx_op("Erf")
def erf(node: Node, x: Tensor) -> Tensor:
    return g.erf(x if g.is_float(x.dtype) else numeric(x).cast(g.F32)).cast(x.dtype)


@onnx_op("Neg", "Abs")
def change_sign(node: Node, x: Tensor) -> Tensor:
    return g.elementwise(node.op_type.lower(), numeric(x)).cast(x.dtype)


@onnx_op("Sign")
def sign(node: Node, x: Tensor) -> Tensor:
    wide = numeric(x)
    if x.dtype.name.startswith("uint"):
        return g.minimum(x, 1)
    return g.where(wide > 0, 1, g.where(wide < 0, -1, wide)).cast(x.dtype)


_VARIADIC = {"Min": "min", "Max": "max", "Sum": "add", "Mean": "add"}


@onnx_op(*_VARIADIC, since=6)
def variadic(node: Node, first: Tensor, *rest: Tensor) -> Tensor:
    dtype = g.same_dtype([first, *rest])
    first, *others = broadcastable(first, *rest)
    combine = functools.partial(g.elementwise, _VARIADIC[node.op_type])
    y = functools.reduce(combine, map(numeric, others), numeric(first))
    return (real(y) / (len(rest) + 1) if node.op_type == "Mean" else y).cast(dtype)


def _are_sizes(x: Tensor) -> bool:
    sizes = x.builder.sizes
    return x.elements is not None and all(
        sizes.known_at_most(0, n) for n in x.elements.ravel().tolist()
    )


@onnx_op("Mod", since=10)
def mod(node: Node, a: Tensor, b: Tensor) -> Tensor:
    dtype = g.same_dtype([a, b])
    a, b = broadcastable(numeric(a), numeric(b))
    if node.flag("fmod") or dtype.name.startswith("uint"):
        return g.elementwise("rem", a, b).cast(dtype)
    if g.is_integer(dtype) and not a.is_constant and a.elements is not None and b.value is not None:
        # Sizes stay visible to shape arithmetic, which cannot tell the sign of a remainder.
        node.builder.sizes.broadcast(a.shape, b.shape)
        if b.value.all():
            return node.builder.of_sizes(a.elements % b.value.astype(object), dtype)
    if g.is_integer(dtype) and not b.is_constant and _are_sizes(a) and _are_sizes(b):
        return g.elementwise("rem", a, b).cast(dtype)
    remainder, is_negative = g.elementwise("rem", a, b), b < 0
    zero = g.where(is_negative, node.builder.constant(-0.0, a.dtype), 0)
    floored = g.where((remainder < 0) ^ is_negative, remainder + b, remainder)
    return g.where(g.equal(remainder, 0), zero, floored).cast(dtype)


@onnx_op("Pow", since=7)
def power(node: Node, base: Tensor, exponent: Tensor) -> Tensor:
    x, y = broadcastable(numeric(base), numeric(exponent))
    if y.value is not None and y.value.size == 1:
        shortcut = _constant_power(x, float(y.value.item()))
        if shortcut is not None:
            return shortcut.cast(base.dtype).reshape(node.builder.sizes.broadcast(x.shape, y.shape))
    if g.is_float(x.dtype):
        return _float_power(x, y).cast(base.dtype)
    if not x.dtype.name.startswith("int"):
        raise QnnError(f"the base must be a float or a signed integer, got {x.dtype}")
    exact = _integer_power(x, y.cast(g.I64))
    if not g.is_float(y.dtype):
        return exact
    # A result just below a whole number would be truncated to the one before.
    inexact = g.elementwise("pow", x.cast(g.F64), y.cast(g.F64)) * (1 + 2.0**-44)
    return g.where(g.equal(g.floor(y), y), exact, inexact.cast(x.dtype))


def _float_power(x: Tensor, exponent: Tensor) -> Tensor:
    """Rounding the exponent to the type of `x` may make it whole or even, and change the sign."""
    rounded = exponent.cast(x.dtype)
    is_exact = exponent.dtype.itemsize < x.dtype.itemsize or exponent.dtype == x.dtype
    if is_exact or (exponent.is_constant and x.builder.evaluate(_is_kept(exponent, rounded)).all()):
        return g.elementwise("pow", x, rounded)
    if g.is_float(exponent.dtype):
        return g.elementwise("pow", x.cast(exponent.dtype), exponent)
    magnitude, is_odd = g.elementwise("pow", abs(x), rounded), (exponent & 1).cast(g.BOOL)
    return g.where(is_odd & ((x < 0) | (1 / x < 0)), -magnitude, magnitude)


def _is_kept(exponent: Tensor, rounded: Tensor) -> Tensor:
    return g.equal(rounded.cast(exponent.dtype), exponent) & (abs(rounded) <= 2**24)


def _constant_power(x: Tensor, exponent: float) -> Tensor | None:
    """The powers that normalizations and GELU use, without a logarithm."""
    if exponent in (1, 2, 3, 4):
        square = x * x
        return (x, square, square * x, square * square)[int(exponent) - 1]
    if g.is_float(x.dtype) and exponent == -1:
        return 1 / x
    if g.is_float(x.dtype) and abs(exponent) == 0.5:
        # Unlike sqrt, pow takes -inf to inf and -0 to 0.
        root = g.where(g.equal(x, -np.inf), np.inf, abs(g.sqrt(x)))
        return root if exponent > 0 else 1 / root
    return None


def _integer_power(x: Tensor, exponent: Tensor) -> Tensor:
    """Only 0, 1 and -1 have powers beyond 63 that fit, or below 0."""
    bits = g.where((exponent < 0) | (exponent > 63), (exponent & 1) + 62, exponent)
    return g.where((exponent < 0) & ~g.equal(abs(x), 1), 0, whole_power(x, bits))
