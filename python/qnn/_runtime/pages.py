"""Memory straight from the kernel.

Python's mmap can neither align a mapping nor change its protection.
"""

import ctypes
import mmap
import os
from typing import Any, Self

from qnn import _call

HUGE_PAGE = 2 << 20

libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
libc.mprotect.argtypes = libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]

_MUNMAP = ctypes.cast(libc.munmap, ctypes.c_void_p).value or 0
_MAP_FAILED = ctypes.c_void_p(-1).value
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE


def round_up(value: int, alignment: int) -> int:
    return -(-value // alignment) * alignment


class Pages:
    """A range of mapped memory, which stays mapped while it, a part or a view of it lives."""

    def __init__(self, mapping: object, address: int, size: int) -> None:
        self._mapping = mapping
        self.address = address
        self.size = size

    @classmethod
    def allocate(cls, size: int) -> Self:
        """Zeroed memory. As much of it as fills huge pages is on them, if the system has any."""
        alignment = HUGE_PAGE if size >= HUGE_PAGE else mmap.PAGESIZE
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        start = libc.mmap(None, size + alignment, _READ_WRITE, flags, -1, 0)
        if start == _MAP_FAILED:
            raise MemoryError(f"cannot allocate {size} bytes")
        mapping = _call.owner(_MUNMAP, start, size + alignment, None)
        address = round_up(start, alignment)
        if size >= HUGE_PAGE:
            libc.madvise(address, size, mmap.MADV_HUGEPAGE)
        return cls(mapping, address, size)

    def part(self, offset: int, size: int) -> "Pages":
        if not 0 <= offset <= offset + size <= self.size:
            raise ValueError(f"{size} bytes at {offset} lie outside {self.size}")
        return Pages(self._mapping, self.address + offset, size)

    def view(self) -> memoryview:
        # One array type serves all sizes, because ctypes never forgets a type that it has made.
        window: Any = _Window.from_address(self.address)
        window.owner = self._mapping
        return memoryview(window).cast("B")[: self.size]

    def protect(self, protection: int) -> None:
        if self.size and libc.mprotect(self.address, self.size, protection) != 0:
            raise _last_error()

    def discard(self) -> None:
        """Gives the memory back now, and with it the content."""
        libc.madvise(self.address, self.size, mmap.MADV_DONTNEED)

    def offer_back(self) -> None:
        """Lets the system take the memory, and with it the content, if it runs short."""
        libc.madvise(self.address, self.size, mmap.MADV_FREE)


class _Window(ctypes.Array[ctypes.c_ubyte]):
    _type_ = ctypes.c_ubyte
    _length_ = 1 << 47


def trim_heap() -> None:
    """Return the C heap's free memory to the system."""
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)


def _last_error() -> OSError:
    return OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
