"""The table of supported operators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from qnn._frontends import graph as g
from qnn._frontends.tflite.node import COMPLEX64, Node, Result

Handler: TypeAlias = Callable[[Node], Result | Sequence[Result]]


@dataclass(frozen=True)
class Types:
    """The element types that an operator's data input may have, or None for any real one."""

    dtypes: tuple[g.DType, ...] | None

    @property
    def description(self) -> str:
        return "any type" if self.dtypes is None else ", ".join(map(str, self.dtypes))


ANY = Types(None)
BOOLEAN = Types((g.BOOL,))
COMPLEX = Types((COMPLEX64,))
FLOAT = Types((g.F32,))
REAL = Types((g.I8, g.U8, g.I16, g.F32))
PLAIN = Types((g.F32, g.I32, g.I64))
INTEGER = Types((g.I8, g.U8, g.I16, g.U16, g.I32, g.U32, g.I64))
NUMBER = Types((g.I8, g.U8, g.I16, g.F32, g.I32, g.I64))


@dataclass(frozen=True)
class Entry:
    handler: Handler
    types: Types
    data_input: int | None
    note: str
    is_custom: bool
    by_parts: bool  # whether it treats the two parts of complex numbers alike, and apart


OPERATORS: dict[str, Entry] = {}


def tflite_op(
    *kinds: str,
    types: Types = ANY,
    data_input: int | None = 0,
    note: str = "",
    is_custom: bool = False,
    by_parts: bool = False,
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        entry = Entry(handler, types, data_input, note, is_custom, by_parts)
        OPERATORS.update(dict.fromkeys(kinds, entry))
        return handler

    return register
