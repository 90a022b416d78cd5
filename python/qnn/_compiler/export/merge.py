"""Joins relocatable objects into one, as `ld -r` would, but for any architecture."""

from collections.abc import Mapping, Sequence

from qnn._runtime import elf
from qnn._support.errors import QnnError
from qnn._support.files import Chunk

_KEPT_FLAGS = elf.WRITE | elf.ALLOC | elf.EXECUTE
_CACHE_LINE = 64


class _Strings:
    def __init__(self) -> None:
        self.data = bytearray(1)

    def add(self, text: str) -> int:
        if not text:
            return 0
        offset = len(self.data)
        self.data += text.encode() + b"\0"
        return offset


class _Writer:
    """Appends sections, numbered from 1, and then their table."""

    def __init__(self, strings: _Strings) -> None:
        self._strings = strings
        self._chunks: list[Chunk] = []
        self._position = elf.FILE_HEADER.size
        self._headers = [bytes(elf.SECTION_HEADER.size)]

    def add(
        self,
        name: str,
        kind: int,
        data: Chunk,
        flags: int = 0,
        alignment: int = 8,
        link: int = 0,
        info: int = 0,
        entry_size: int = 0,
    ) -> None:
        label = self._strings.add(name)  # before `data` is measured, as it may be the strings
        offset = self._append(data, alignment)
        fields = (label, kind, flags, 0, offset, len(data), link, info, alignment, entry_size)
        self._headers.append(elf.SECTION_HEADER.pack(*fields))

    def finish(self, machine: int) -> list[Chunk]:
        """The last section must be the strings."""
        table = self._append(b"".join(self._headers), 8)
        count = len(self._headers)
        sizes = (elf.FILE_HEADER.size, 0, 0, elf.SECTION_HEADER.size, count, count - 1)
        header = elf.FILE_HEADER.pack(
            elf.IDENTITY, elf.RELOCATABLE, machine, 1, 0, 0, table, 0, *sizes
        )
        return [header, *self._chunks]

    def _append(self, data: Chunk, alignment: int) -> int:
        padding = -self._position % alignment
        self._chunks += [bytes(padding), data]
        self._position += padding + len(data)
        return self._position - len(data)


def merge(objects: Sequence[elf.ObjectFile], exports: Mapping[str, str]) -> list[Chunk]:
    """The global symbols in `exports` get their new names. All other definitions become local."""
    places = [(number, index) for number, file in enumerate(objects) for index in file.sections]
    section_numbers = {place: position for position, place in enumerate(places, 1)}
    symbols, symbol_numbers = _merge_symbols(objects, section_numbers, exports)

    strings = _Strings()
    writer = _Writer(strings)
    sections = [objects[number].sections[index] for number, index in places]
    for section in sections:
        alignment = max(section.alignment, _CACHE_LINE)
        writer.add(section.name, elf.PROGBITS, section.data, section.flags & _KEPT_FLAGS, alignment)

    symbol_table = len(sections) + 1
    string_table = symbol_table + sum(bool(section.relocations) for section in sections) + 2
    entries = b"".join(
        elf.SYMBOL.pack(strings.add(name), binding << 4 | kind, 0, section, value, size)
        for name, binding, kind, section, value, size in symbols
    )
    first_global = sum(symbol.binding == elf.LOCAL for symbol in symbols)
    writer.add(".symtab", elf.SYMTAB, entries, 0, 8, string_table, first_global, elf.SYMBOL.size)

    for place, section in zip(places, sections, strict=True):
        if section.relocations:
            entries = b"".join(
                elf.RELOCATION.pack(offset, kind, symbol_numbers[place[0], symbol], addend)
                for offset, kind, symbol, addend in section.relocations
            )
            links = (symbol_table, section_numbers[place], elf.RELOCATION.size)
            writer.add(f".rela{section.name}", elf.RELA, entries, elf.INFO_LINK, 8, *links)

    # Without this note, linkers make the stack executable.
    writer.add(".note.GNU-stack", elf.PROGBITS, b"", alignment=1)
    writer.add(".strtab", elf.STRTAB, strings.data, alignment=1)
    return writer.finish(objects[0].machine)


def _merge_symbols(
    objects: Sequence[elf.ObjectFile],
    section_numbers: Mapping[tuple[int, int], int],
    exports: Mapping[str, str],
) -> tuple[list[elf.Symbol], dict[tuple[int, int], int]]:
    """The new table, locals first, and the index in it of each object's each symbol."""
    old = [
        ((n, i), symbol) for n, file in enumerate(objects) for i, symbol in enumerate(file.symbols)
    ]
    defined = [(key, symbol) for key, symbol in old if (key[0], symbol.section) in section_numbers]

    def is_exported(symbol: elf.Symbol) -> bool:
        return symbol.binding != elf.LOCAL and symbol.name in exports

    table = [elf.Symbol("", elf.LOCAL, 0, elf.UNDEFINED, 0, 0)]
    numbers, by_name = {}, {}
    for key, symbol in sorted(defined, key=lambda item: is_exported(item[1])):
        numbers[key] = len(table)
        if symbol.binding != elf.LOCAL:
            by_name[symbol.name] = len(table)
        moved = symbol._replace(section=section_numbers[key[0], symbol.section], binding=elf.LOCAL)
        if is_exported(symbol):
            moved = moved._replace(name=exports[symbol.name], binding=elf.GLOBAL)
        table.append(moved)
    for key, symbol in old:
        if symbol.section == elf.UNDEFINED and symbol.name:
            if symbol.name not in by_name:
                if symbol.name in exports.values():
                    raise QnnError(f"{symbol.name} is in the C library; choose another --name")
                by_name[symbol.name] = len(table)
                table.append(symbol)
            numbers[key] = by_name[symbol.name]
    return table, numbers
