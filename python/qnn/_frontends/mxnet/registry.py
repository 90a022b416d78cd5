"""The table of supported operators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from qnn._frontends import graph as g
from qnn._frontends.mxnet.node import Node

Handler: TypeAlias = Callable[[Node], g.Tensor | Sequence[g.Tensor]]


@dataclass(frozen=True)
class Entry:
    handler: Handler
    has_parameters: bool  # its inputs after the first are trained, so no caller supplies them
    note: str


OPERATORS: dict[str, Entry] = {}


def mxnet_op(
    *names: str, has_parameters: bool = False, note: str = ""
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        OPERATORS.update(dict.fromkeys(names, Entry(handler, has_parameters, note)))
        return handler

    return register
