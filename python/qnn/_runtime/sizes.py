"""Sizes that depend on a model's symbols, as descriptions show them. The run-time computes them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

# A number, ["symbol", index], or [operation, left, right].
Size: TypeAlias = int | list[Any]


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
