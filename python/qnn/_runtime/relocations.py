"""The relocations of position-independent small-model code, from each architecture's ELF ABI."""

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from qnn._runtime import elf

STUB_BYTES = 16

# Writes into `image` at `offset`, whose address is `place`, a reference to `value`.
Patch = Callable[[memoryview, int, int, int], None]


class Route(Enum):
    """What a relocation refers to."""

    SYMBOL = auto()
    CALLEE = auto()  # the symbol, or a stub if it is imported and so may be far away
    SLOT = auto()  # a word that holds the symbol's address


@dataclass(frozen=True)
class Architecture:
    relocations: Mapping[int, tuple[Route, Patch]]
    # Code that jumps to the address in the eight bytes after it.
    stub: bytes


def _absolute64(image: memoryview, offset: int, place: int, value: int) -> None:
    struct.pack_into("<Q", image, offset, value)


def _relative64(image: memoryview, offset: int, place: int, value: int) -> None:
    struct.pack_into("<q", image, offset, value - place)


def _relative32(image: memoryview, offset: int, place: int, value: int) -> None:
    struct.pack_into("<i", image, offset, value - place)


def _set_bits(image: memoryview, offset: int, first: int, width: int, value: int) -> None:
    mask = (1 << width) - 1 << first
    (instruction,) = struct.unpack_from("<I", image, offset)
    struct.pack_into("<I", image, offset, instruction & ~mask | value << first & mask)


def _signed(value: int, width: int) -> int:
    if not -(1 << width - 1) <= value < 1 << width - 1:
        raise ValueError("a relocation is out of range")
    return value


def _branch26(image: memoryview, offset: int, place: int, value: int) -> None:
    _set_bits(image, offset, 0, 26, _signed(value - place >> 2, 26))


def _page21(image: memoryview, offset: int, place: int, value: int) -> None:
    pages = _signed((value >> 12) - (place >> 12), 21)
    _set_bits(image, offset, 29, 2, pages)
    _set_bits(image, offset, 5, 19, pages >> 2)


def _low12(scale: int) -> Patch:
    def patch(image: memoryview, offset: int, place: int, value: int) -> None:
        _set_bits(image, offset, 10, 12, (value & 0xFFF) >> scale)

    return patch


ARCHITECTURES = {
    elf.X86_64: Architecture(
        {
            1: (Route.SYMBOL, _absolute64),  # R_X86_64_64
            2: (Route.SYMBOL, _relative32),  # PC32
            4: (Route.CALLEE, _relative32),  # PLT32
            9: (Route.SLOT, _relative32),  # GOTPCREL
            24: (Route.SYMBOL, _relative64),  # PC64
            41: (Route.SLOT, _relative32),  # GOTPCRELX
            42: (Route.SLOT, _relative32),  # REX_GOTPCRELX
        },
        bytes.fromhex("ff2502000000 cccc"),  # jmp *2(%rip); padding
    ),
    elf.AARCH64: Architecture(
        {
            257: (Route.SYMBOL, _absolute64),  # R_AARCH64_ABS64
            260: (Route.SYMBOL, _relative64),  # PREL64
            261: (Route.SYMBOL, _relative32),  # PREL32
            275: (Route.SYMBOL, _page21),  # ADR_PREL_PG_HI21
            277: (Route.SYMBOL, _low12(0)),  # ADD_ABS_LO12_NC
            278: (Route.SYMBOL, _low12(0)),  # LDST8_ABS_LO12_NC
            282: (Route.CALLEE, _branch26),  # JUMP26
            283: (Route.CALLEE, _branch26),  # CALL26
            284: (Route.SYMBOL, _low12(1)),  # LDST16_ABS_LO12_NC
            285: (Route.SYMBOL, _low12(2)),  # LDST32_ABS_LO12_NC
            286: (Route.SYMBOL, _low12(3)),  # LDST64_ABS_LO12_NC
            299: (Route.SYMBOL, _low12(4)),  # LDST128_ABS_LO12_NC
            311: (Route.SLOT, _page21),  # ADR_GOT_PAGE
            312: (Route.SLOT, _low12(3)),  # LD64_GOT_LO12_NC
        },
        struct.pack("<II", 0x58000050, 0xD61F0200),  # ldr x16, .+8; br x16
    ),
}
