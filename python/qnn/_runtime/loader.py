"""Links relocatable objects into executable memory.

Compiled models have no writable data, so an image is one range that is readable and executable.
"""

import ctypes
import functools
import mmap
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from qnn import _call
from qnn._runtime import elf
from qnn._runtime.pages import Pages, libc, round_up
from qnn._runtime.relocations import ARCHITECTURES, STUB_BYTES, Route
from qnn._support.errors import QnnError


@dataclass(frozen=True)
class Image:
    pages: Pages
    symbols: dict[str, int]


def load(objects: Sequence[bytes]) -> Image:
    try:
        linker = Linker([elf.parse(data) for data in objects])
        pages = Pages.allocate(linker.size)
        symbols = linker.link(pages.view(), pages.address, _find_in_libc)
    except (ValueError, LookupError, struct.error) as error:
        raise QnnError(f"cannot load the model's machine code: {error}") from None
    _call.flush_instruction_cache(pages.view())
    try:
        pages.protect(mmap.PROT_READ | mmap.PROT_EXEC)
    except OSError as error:
        raise QnnError(
            f"this system forbids executable memory ({error.strerror}); "
            "export the model as a shared library instead"
        ) from None
    return Image(pages, symbols)


class Linker:
    """Lays out the objects' sections, then a stub for each symbol that needs one."""

    def __init__(self, objects: Sequence[elf.ObjectFile]) -> None:
        self._objects = objects
        self._architecture = ARCHITECTURES[objects[0].machine]
        self._offsets: dict[tuple[int, int], int] = {}
        end = 0
        for number, file in enumerate(objects):
            for index, section in file.sections.items():
                # Starting on a cache line keeps a loop's speed independent of its neighbours.
                self._offsets[number, index] = round_up(end, max(section.alignment, 64))
                end = self._offsets[number, index] + len(section.data)
        self._first_stub = round_up(end, STUB_BYTES)
        self.size = self._first_stub + STUB_BYTES * sum(len(file.symbols) for file in objects)

    def link(self, image: memoryview, base: int, find: Callable[[str], int]) -> dict[str, int]:
        """Fill `image`, which will run at `base`. Returns the global symbols' addresses."""
        exported = {
            symbol.name: base + self._offsets[number, symbol.section] + symbol.value
            for number, file in enumerate(self._objects)
            for symbol in file.symbols
            if symbol.binding != elf.LOCAL and symbol.section in file.sections
        }
        stubs: dict[int, int] = {}

        def stub_for(address: int) -> int:
            if address not in stubs:
                stubs[address] = offset = self._first_stub + STUB_BYTES * len(stubs)
                code = self._architecture.stub + struct.pack("<Q", address)
                image[offset : offset + STUB_BYTES] = code
            return base + stubs[address]

        def referent(number: int, symbol: elf.Symbol, route: Route) -> int:
            if symbol.section != elf.UNDEFINED:
                address = base + self._offsets[number, symbol.section] + symbol.value
            elif symbol.name in exported:
                address = exported[symbol.name]
            else:
                address = find(symbol.name)
                if route is Route.CALLEE:
                    return stub_for(address)
            if route is Route.SLOT:
                return stub_for(address) + len(self._architecture.stub)
            return address

        for (number, index), start in self._offsets.items():
            file = self._objects[number]
            section = file.sections[index]
            image[start : start + len(section.data)] = section.data
            for offset, kind, symbol_index, addend in section.relocations:
                if kind not in self._architecture.relocations:
                    raise ValueError(f"relocation type {kind} is not supported")
                route, patch = self._architecture.relocations[kind]
                value = referent(number, file.symbols[symbol_index], route) + addend
                patch(image, start + offset, base + start + offset, value)
        return exported


@functools.cache
def _find_in_libc(name: str) -> int:
    # Python has libc, and usually libm too, among its global symbols.
    function = getattr(libc, name, None) or getattr(ctypes.CDLL("libm.so.6"), name, None)
    if function is None:
        raise ValueError(f"the C library has no function {name}")
    return ctypes.cast(function, ctypes.c_void_p).value or 0
