"""Memory straight from the kernel.

Python's mmap can neither align a mapping nor change its protection, and holds a file descriptor
for as long as a mapping lives.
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


def _map(size: int, protection: int, flags: int, descriptor: int) -> tuple[object, int]:
    """An object that owns a new mapping, and the mapping's address."""
    address = libc.mmap(None, size, protection, flags, descriptor, 0)
    if address == _MAP_FAILED:
        raise _last_error()
    return _call.owner(_MUNMAP, address, size, None), address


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
        try:
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
            mapping, address = _map(size + alignment, _READ_WRITE, flags, -1)
        except OSError:
            raise MemoryError(f"cannot allocate {size} bytes") from None
        return cls(mapping, round_up(address, alignment), size)._prefer_huge_pages()

    @classmethod
    def copy_of(cls, data: bytes | memoryview) -> Self:
        pages = cls.allocate(len(data))
        pages.view()[:] = data
        return pages

    @classmethod
    def map_file(cls, descriptor: int, size: int) -> Self:
        """The first `size` bytes of an open file, which must have them. Not for writing."""
        mapping, address = _map(max(size, 1), mmap.PROT_READ, mmap.MAP_PRIVATE, descriptor)
        return cls(mapping, address, size)._prefer_huge_pages()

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

    def offer_back(self) -> None:
        """Lets the system take the memory, and with it the content, if it runs short."""
        libc.madvise(self.address, self.size, mmap.MADV_FREE)

    def _prefer_huge_pages(self) -> Self:
        if self.size >= HUGE_PAGE:
            libc.madvise(self.address, self.size, mmap.MADV_HUGEPAGE)
        return self


class _Window(ctypes.Array[ctypes.c_ubyte]):
    _type_ = ctypes.c_ubyte
    _length_ = 1 << 47


def trim_heap() -> None:
    """Return the C heap's free memory to the system."""
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)


def _last_error() -> OSError:
    return OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
