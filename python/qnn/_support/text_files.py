"""Reads text, and the JSON files that lie beside a model."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qnn._support.errors import QnnError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise QnnError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise QnnError(f"cannot read {path}: it is not UTF-8 text; save it as UTF-8") from None


@dataclass(frozen=True)
class Config:
    """A JSON object. Any value may be absent or null, but one of another type is an error."""

    path: Path | None = None
    values: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path | None) -> "Config":
        """Without a path, it is empty."""
        if path is None:
            return cls()
        try:
            values = json.loads(read_text(path), parse_float=_whole_if_possible)
        except (ValueError, RecursionError) as error:
            raise QnnError(f"{path} is damaged ({error}); repair or download it again") from None
        if not isinstance(values, dict):
            raise QnnError(f"{path} holds no JSON object; download it again")
        return cls(path, values)

    def part(self, key: str) -> "Config":
        return Config(self.path, self._typed(key, (dict,), "an object") or {})

    def text(self, key: str) -> str | None:
        return self._typed(key, (str,), "a text in quotes")

    def flag(self, key: str, default: bool = False) -> bool:
        """Null is off, whatever the default."""
        value = self._typed(key, (bool, int), "true or false, without quotes")
        return bool(value) if key in self.values else default

    def number(self, key: str) -> float | None:
        value = self._typed(key, (int, float), "a number without quotes")
        if isinstance(value, float) and not math.isfinite(value):
            raise self._error(key, "a finite number")
        return value

    def integer(self, key: str) -> int | None:
        return self._typed(key, (int,), "a whole number without quotes")

    def integers(self, key: str) -> list[int]:
        """One number stands for a list of it."""
        value = self.values.get(key)
        numbers = [x for x in (value if isinstance(value, list) else [value]) if x is not None]
        if any(type(number) is not int for number in numbers):
            raise self._error(key, "whole numbers without quotes")
        return numbers

    def _typed(self, key: str, types: tuple[type, ...], wanted: str) -> Any:
        value = self.values.get(key)
        if value is not None and type(value) not in types:
            raise self._error(key, wanted)
        return value

    def _error(self, key: str, wanted: str) -> QnnError:
        return QnnError(f"{self.path}: {key} is {self.values[key]!r:.80}; make it {wanted}")


def _whole_if_possible(text: str) -> float:
    """JSON has one kind of number, and some tools write 12 as 12.0."""
    number = float(text)
    return int(number) if number.is_integer() else number
