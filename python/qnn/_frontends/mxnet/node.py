"""What an operator's handler sees: its inputs, and its attributes parsed from text."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from qnn._frontends import graph as g
from qnn._frontends.mxnet.symbol import Symbol
from qnn._support.errors import QnnError

_INTEGER = re.compile(r"[+-]?\d{1,12}L?")


def parse_tuple(text: str) -> list[int | None] | None:
    """`(1, None)`, `[2,3]` or `4`; None if the text is no such thing."""
    items = [item.strip() for item in text.strip("()[] ").split(",") if item.strip()]
    if not all(item == "None" or _INTEGER.fullmatch(item) for item in items):
        return None
    return [None if item == "None" else int(item.rstrip("L")) for item in items]


@dataclass(frozen=True)
class Node:
    """An attribute that is asked for without a default is required."""

    builder: g.Builder
    op: str
    inputs: Sequence[g.Tensor]
    attributes: dict[str, str]
    subgraph: Symbol | None = None

    def input(self, index: int) -> g.Tensor:
        if index >= len(self.inputs):
            raise QnnError(f"it has {len(self.inputs)} inputs, and needs at least {index + 1}")
        return self.inputs[index]

    def has(self, key: str) -> bool:
        return self.attributes.get(key, "None") != "None"

    def text(self, key: str, default: str | None = None) -> str:
        if self.has(key):
            return self.attributes[key]
        if default is None:
            raise QnnError(f"the attribute {key} is missing")
        return default

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        if self.text(key, default) not in choices:
            raise self._invalid(key, f"one of {', '.join(choices)}")
        return self.text(key, default)

    def flag(self, key: str, default: bool = False) -> bool:
        text = self.text(key, str(default)).lower()
        if text not in ("true", "1", "false", "0"):
            raise self._invalid(key, "True or False")
        return text in ("true", "1")

    def number(self, key: str, default: float | None = None) -> float:
        try:
            value = float(self.text(key, None if default is None else repr(default)))
        except ValueError:
            value = math.nan
        if math.isnan(value):
            raise self._invalid(key, "a number")
        return value

    def integer(self, key: str, default: int | None = None) -> int:
        text = self.text(key, None if default is None else str(default)).strip()
        if not _INTEGER.fullmatch(text):
            raise self._invalid(key, "an integer")
        return int(text.rstrip("L"))

    def bounds(self, key: str) -> list[int | None]:
        values = parse_tuple(self.text(key, "()"))
        if values is None:
            raise self._invalid(key, "a tuple of integers")
        return values

    def integers(self, key: str, default: Sequence[int] = ()) -> list[int]:
        """An empty tuple stands for the default, as in MXNet."""
        values = self.bounds(key)
        if None in values:
            raise self._invalid(key, "a tuple of integers")
        return [value for value in values if value is not None] or list(default)

    def numbers(self, key: str, default: Sequence[float], count: int | None = None) -> list[Any]:
        items = [item for item in self.text(key, "").strip("()[] ").split(",") if item.strip()]
        try:
            values = [float(item) for item in items] or list(default)
        except ValueError:
            values = [math.nan]
        if not all(abs(value) < 1e30 for value in values) or count not in (None, len(values)):
            raise self._invalid(key, f"a tuple of {count or 'finite'} numbers")
        return values

    def _invalid(self, key: str, expected: str) -> QnnError:
        return QnnError(f"the attribute {key} must be {expected}, got {self.attributes[key]!r}")
