"""Arrays that read a large file in place, and so take memory only while they are used."""

import mmap
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

# Smaller files are simply read, which nothing that happens to them later can disturb.
_SMALLEST_MAPPED = 1 << 28


class _Mapping(mmap.mmap):
    """Of a file, and read-only: its pages can be dropped at any time."""


class Ranges:
    """Reads ranges of files. Each large file is mapped once."""

    def __init__(self) -> None:
        self._mappings: dict[Path, _Mapping] = {}

    def read(self, file: BinaryIO, stored: int, offset: int, size: int) -> NDArray[np.uint8]:
        """`file` has `stored` bytes."""
        if stored < _SMALLEST_MAPPED:
            file.seek(offset)
            return np.fromfile(file, np.uint8, size)
        if (path := Path(file.name)) not in self._mappings:
            self._mappings[path] = _Mapping(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(self._mappings[path], np.uint8, size, offset)


def drop_pages(array: NDArray[Any]) -> None:
    """If `array` is mapped, gives back the memory that reading its file has taken so far."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, _Mapping):
        owner.madvise(mmap.MADV_DONTNEED)
