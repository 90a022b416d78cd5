"""Sizes that depend on a model's symbols, in the form that .qnn files store."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

# A number, ["symbol", index], or [operation, left, right].
Size: TypeAlias = int | list[Any]

_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "*": operator.mul,
    "floordiv": operator.floordiv,
    "ceildiv": lambda left, right: -(-left // right),
    "mod": operator.mod,
}


def evaluate(size: Size, values: Sequence[int]) -> int:
    if isinstance(size, int):
        return size
    if size[0] == "symbol":
        return values[int(size[1])]
    return _OPERATIONS[size[0]](evaluate(size[1], values), evaluate(size[2], values))


def describe(size: Size, symbols: Sequence[str]) -> int | str:
    """A number, a symbol's name, or a formula such as `past + length`."""
    if isinstance(size, int):
        return size
    if size[0] == "symbol":
        return symbols[int(size[1])]
    operation, left, right = size
    if operation == "+":
        if isinstance(right, int) and right < 0:
            return f"{describe(left, symbols)} - {-right}"
        return f"{describe(left, symbols)} + {describe(right, symbols)}"
    return f"{_factor(left, symbols)} {operation} {_factor(right, symbols)}"


def _factor(size: Size, symbols: Sequence[str]) -> str:
    text = str(describe(size, symbols))
    return text if isinstance(size, int) or size[0] == "symbol" else f"({text})"
