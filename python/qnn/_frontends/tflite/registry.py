"""The table of supported operators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from qnn._frontends import graph as g
from qnn._frontends.tflite.node import Node

Handler: TypeAlias = Callable[[Node], g.Tensor | Sequence[g.Tensor]]


@dataclass(frozen=True)
class Types:
    """The element types that an operator's data input may have, and how the manual says so."""

    dtypes: tuple[g.DType, ...] | None
    description: str


ANY = Types(None, "any type")
FLOAT = Types((g.F32,), "float32")
REAL = Types((g.F32, g.I8, g.U8), "int8, uint8, float32")
PLAIN = Types((g.F32, g.I32, g.I64), "float32, int32, int64")
NUMBER = Types((g.F32, g.I8, g.U8, g.I32, g.I64), "int8, uint8, float32, int32, int64")


@dataclass(frozen=True)
class Entry:
    handler: Handler
    types: Types
    data_input: int
    note: str


OPERATORS: dict[str, Entry] = {}


def tflite_op(
    *kinds: str, types: Types = ANY, data_input: int = 0, note: str = ""
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        OPERATORS.update(dict.fromkeys(kinds, Entry(handler, types, data_input, note)))
        return handler

    return register
