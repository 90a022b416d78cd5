"""A program's table of int64, as runtime/abi.h declares it."""

import enum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Opcode(enum.IntEnum):
    STOP = 0
    COPY = enum.auto()
    ADD = enum.auto()
    MULTIPLY = enum.auto()
    FLOOR_DIVIDE = enum.auto()
    MINIMUM = enum.auto()
    MAXIMUM = enum.auto()
    REQUIRE = enum.auto()
    ASSUME = enum.auto()
    FIT = enum.auto()
    JUMP_UNLESS = enum.auto()
    NATIVE_PLAN = enum.auto()
    RESERVE = enum.auto()
    GROW = enum.auto()
    SCRATCH = enum.auto()
    EXCHANGE = enum.auto()
    DISPATCH = enum.auto()
    MEASURE_WORD = enum.auto()
    MEASURE_BYTE = enum.auto()
    DRAW = enum.auto()
    DELIVER = enum.auto()


class Status(enum.IntEnum):
    OK = 0
    UNMET_REQUIREMENT = enum.auto()
    UNMET_ASSUMPTION = enum.auto()
    TOO_LARGE = enum.auto()
    STEP_FAILED = enum.auto()
    OUT_OF_MEMORY = enum.auto()
    INTERRUPTED = enum.auto()
    WRONG_SHAPE = enum.auto()


class Header(NamedTuple):
    registers: int
    symbols: int
    inputs: int
    outputs: int
    slots: int
    steps: int
    blocks: int
    kept_blocks: int
    scratch: int
    streaming: int
    initial_at: int
    ports_at: int
    slots_at: int
    steps_at: int
    plan_at: int
    body_at: int
    bindings_at: int


class PortRow(NamedTuple):
    rank: int
    element_bytes: int
    shape: int
    late: int
    kept: int


class Table:
    """A table in memory of its own."""

    def __init__(self, data: bytes) -> None:
        self.words: NDArray[np.int64] = np.frombuffer(data, np.int64).copy()
        self.header = Header(*self.words[: len(Header._fields)].tolist())

    def rows(self, place: int, count: int, width: int) -> NDArray[np.int64]:
        return self.words[place : place + count * width].reshape(count, width)

    def ports(self) -> list[PortRow]:
        count = self.header.inputs + self.header.outputs
        rows = self.rows(self.header.ports_at, count, len(PortRow._fields))
        return list(map(PortRow._make, rows.tolist()))

    def bindings(self) -> NDArray[np.int64]:
        """The base and the byte offset of every step's every buffer, as a view."""
        return self.words[self.header.bindings_at :].reshape(-1, 2)
