"""Reading the 64-bit little-endian relocatable ELF objects that LLVM writes."""

import struct
from dataclasses import dataclass, field
from typing import NamedTuple

FILE_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
RELOCATION = struct.Struct("<QIIq")

IDENTITY = b"\x7fELF\x02\x01\x01"
RELOCATABLE = 1
X86_64, AARCH64 = 62, 183

PROGBITS, SYMTAB, STRTAB, RELA, NOBITS = 1, 2, 3, 4, 8
WRITE, ALLOC, EXECUTE, INFO_LINK = 0x1, 0x2, 0x4, 0x40
LOCAL, GLOBAL = 0, 1
OBJECT = 1
UNDEFINED = 0


class Relocation(NamedTuple):
    offset: int
    kind: int
    symbol: int
    addend: int


class Symbol(NamedTuple):
    name: str
    binding: int
    kind: int
    section: int
    value: int
    size: int


@dataclass
class Section:
    name: str
    flags: int
    alignment: int
    data: bytes | memoryview
    relocations: list[Relocation] = field(default_factory=list)


@dataclass
class ObjectFile:
    """`sections` has those that a running program needs, by their index in the file."""

    machine: int
    sections: dict[int, Section]
    symbols: list[Symbol]


def parse(data: bytes) -> ObjectFile:
    identity, kind, machine, _, _, _, table, *_, count, names_index = FILE_HEADER.unpack_from(data)
    if not identity.startswith(IDENTITY) or kind != RELOCATABLE:
        raise ValueError("not a 64-bit little-endian relocatable ELF object")
    headers = [
        _Header(*SECTION_HEADER.unpack_from(data, table + index * SECTION_HEADER.size))
        for index in range(count)
    ]

    def content(header: _Header) -> bytes:
        if header.kind == NOBITS:
            return bytes(header.size)
        return data[header.offset : header.offset + header.size]

    def string(table_index: int, offset: int) -> str:
        start = headers[table_index].offset + offset
        return data[start : data.index(b"\0", start)].decode()

    sections = {
        index: Section(name, header.flags, max(header.alignment, 1), content(header))
        for index, header in enumerate(headers)
        if header.flags & ALLOC and (name := string(names_index, header.name)) != ".eh_frame"
    }
    symbols = []
    for header in headers:
        if header.kind == RELA and header.info in sections:
            entries = RELOCATION.iter_unpack(content(header))
            sections[header.info].relocations = list(map(Relocation._make, entries))
        elif header.kind == SYMTAB:
            symbols = [
                Symbol(string(header.link, label), info >> 4, info & 15, section, value, size)
                for label, info, _, section, value, size in SYMBOL.iter_unpack(content(header))
            ]
    return ObjectFile(machine, sections, symbols)


class _Header(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int
