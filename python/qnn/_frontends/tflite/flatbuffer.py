"""Checked access to the tables of a flatbuffer."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_NAME_BYTES = 1 << 16


class Corrupt(Exception):
    pass


class FileBytes(bytes):
    """Flatbuffers slices strings out of the file, and a plain slice would hide an overrun."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            if key.stop >= len(self):
                raise Corrupt("a string runs past the end of the file")
            if key.stop - key.start > MAX_NAME_BYTES or super().__getitem__(key.stop) != 0:
                raise Corrupt("a string does not end where its length says")
        return super().__getitem__(key)


class Budget:
    """Tables may share a vector, so a small file could otherwise unfold quadratically."""

    def __init__(self, file_size: int) -> None:
        self._left = 16 * file_size

    def spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise Corrupt("its names and index lists are far longer than the file")


def vector(table: Any, field: str, dtype: type) -> NDArray[Any]:
    if getattr(table, f"{field}IsNone")():
        return np.zeros(0, dtype)
    return getattr(table, f"{field}AsNumpy")()


def tables(table: Any, field: str) -> list[Any]:
    return [getattr(table, field)(index) for index in range(getattr(table, f"{field}Length")())]


def text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


@functools.cache
def enum_names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}
