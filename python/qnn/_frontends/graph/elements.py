"""Follows one element of a small tensor back to the sizes and constants that decide it."""

from __future__ import annotations

import math
from typing import NamedTuple

from qnn._frontends.graph import folding
from qnn._frontends.graph.dtypes import F32, F64, I32, I64, is_float
from qnn._frontends.graph.tensor import Tensor
from qnn._ir.dims import Dim, Size, symbols_in

# Multiples of 1 / _FINEST are exact in float32 up to sizes of tens of thousands.
_FINEST = 256
_EXACT_IN_F32 = 2**24
_LONGEST_FORMULA = 8


class _Fraction(NamedTuple):
    numerator: Size
    denominator: int = 1


def source_of(x: Tensor, index: int) -> tuple[Tensor, int]:
    """Skips the ops that only pass an element on."""
    while not any(symbols_in(operand.shape) for operand in x.op.operands):
        op = x.op
        is_widened = op.name == "cast" and (op.operands[0].dtype, x.dtype) == (I32, I64)
        if is_widened or op.name == "reshape":
            x = op.operands[0]
        elif op.name == "slice" and x.rank == 1 and not symbols_in(op.attributes["starts"]):
            x, index = (
                op.operands[0],
                op.attributes["starts"][0] + index * op.attributes["steps"][0],
            )
        elif op.name == "concat" and x.rank == 1:
            for x in op.operands:
                if index < x.size:
                    break
                index -= int(x.size)
        else:
            break
    return x, index


def size_at(x: Tensor, index: int) -> Size | None:
    """An element that exporters compute in floats, as in `floor(height * 0.5)`, if exact."""
    fraction = _fraction(x, index, _LONGEST_FORMULA)
    return fraction.numerator if fraction and fraction.denominator == 1 else None


def _fraction(x: Tensor, index: int, depth: int) -> _Fraction | None:
    x, index = source_of(x, index)
    if x.dtype not in (I32, I64, F32, F64) or x.is_data or depth == 0:
        return None
    if x.is_constant:
        value = folding.evaluate(x).flat[index].item()
        is_short = math.isfinite(value) and value.as_integer_ratio()[1] <= _FINEST
        return _Fraction(*value.as_integer_ratio()) if is_short else None
    if x.elements is not None:
        return _Fraction(x.elements.flat[index])
    name = x.op.attributes.get("function", x.op.name)
    if name not in ("cast", "floor", "ceil", "add", "sub", "mul", "div"):
        return None
    parts = []
    for operand in x.op.operands:
        is_aligned = operand.size in (1, x.size)
        part = (
            _fraction(operand, 0 if operand.size == 1 else index, depth - 1) if is_aligned else None
        )
        if part is None:
            return None
        parts.append(part)
    return _apply(x, name, parts[0], parts[-1])


def _apply(x: Tensor, name: str, left: _Fraction, right: _Fraction) -> _Fraction | None:
    (a, p), (b, q), sizes = left, right, x.builder.sizes
    if name == "div":
        if not is_float(x.dtype) or isinstance(b, Dim) or b <= 0 or b & (b - 1):
            return None
        name, (b, q) = "mul", (q, b)
    if name in ("add", "sub", "mul"):
        numerator = a * b if name == "mul" else a * q + (b if name == "add" else -b) * p
        return _Fraction(numerator, p * q) if p * q <= _FINEST else None
    if p == 1 or (name == "cast" and is_float(x.dtype)):
        return left
    if name == "cast" and not sizes.known_at_most(0, a):
        return None
    sizes.require_at_most(a, _EXACT_IN_F32, "a size that is computed in floats", assume=True)
    return _Fraction((a + (p - 1) * (name == "ceil")) // p)
