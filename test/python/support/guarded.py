"""Runs a model's kernels under conditions that expose stray reads and writes, for tests."""

import ctypes
import itertools
import math
import mmap
import operator
from collections.abc import Mapping
from ctypes import CFUNCTYPE, c_int32, c_int64, c_void_p
from typing import TYPE_CHECKING, Any

import numpy as np

from qnn._runtime.feeds import Array
from qnn._runtime.pages import Pages, round_up
from qnn._runtime.table import Opcode, Status
from qnn._support import host

if TYPE_CHECKING:
    from qnn._api.model import Model

_Kernel = CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p, c_void_p, c_int64, c_int64)
_Plan = CFUNCTYPE(c_int32, c_void_p, c_void_p)
_NO_ACCESS = 0
_MOST_RANGES = 7
_NO_NUMBER = -(1 << 63)
_ARITHMETIC = {
    Opcode.ADD: operator.add,
    Opcode.MULTIPLY: operator.mul,
    Opcode.FLOOR_DIVIDE: operator.floordiv,
    Opcode.MINIMUM: min,
    Opcode.MAXIMUM: max,
}
_FAILURES = {
    Opcode.REQUIRE: Status.UNMET_REQUIREMENT,
    Opcode.ASSUME: Status.UNMET_ASSUMPTION,
    Opcode.FIT: Status.TOO_LARGE,
}


def run_guarded(model: "Model", feeds: Mapping[str, object], seed: int = 0) -> dict[str, Array]:
    """Like `model.run`, but raises AssertionError, or crashes, if a kernel misbehaves.

    The model runs twice: inputs and outputs first end at an unreadable page, then start at one.
    All buffers lie between canaries and start with other garbage each time, and tasks run in
    shuffled ranges. The two runs must agree.
    """
    program, arguments = model._select(feeds)
    inputs = program.prepare(arguments)
    random = np.random.default_rng(seed)
    first = _Machine(program, inputs, random, garbage=0xA5, at_end=True).run()
    second = _Machine(program, inputs, random, garbage=0xFF, at_end=False).run()
    for name in first:
        if first[name].tobytes() != second[name].tobytes():
            raise AssertionError(f"output {name!r} depends on stale memory or the order of tasks")
    return first


class _Region:
    """`size` bytes between two unreadable pages, with canaries in the room that is left."""

    def __init__(self, label: str, size: int, garbage: int, at_end: bool, slack: int = 0) -> None:
        page = mmap.PAGESIZE
        room = round_up(size + 2 * slack, page)
        pages = Pages.allocate(room + 2 * page)
        pages.part(0, page).protect(_NO_ACCESS)
        pages.part(page + room, page).protect(_NO_ACCESS)
        self._label, self._garbage, self.size = label, garbage, size
        self.room = pages.part(page, room)
        self._bytes = np.frombuffer(self.room.view(), np.uint8)
        self._bytes[:] = garbage
        self._start = room - size - slack if at_end else slack
        self._end = self._start + size
        self.address = self.room.address + self._start

    def as_array(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return self._bytes[self._start : self._end].view(dtype).reshape(shape)

    def check_canaries(self) -> None:
        before, after = self._bytes[: self._start], self._bytes[self._end :]
        if (before != self._garbage).any() or (after != self._garbage).any():
            raise AssertionError(f"a kernel wrote outside {self._label}")


class _Machine:
    """Runs a program's table as docs/file-format.md describes it, apart from the run-time."""

    def __init__(self, program, inputs, random, garbage, at_end):
        self.program, self.inputs, self.random = program, inputs, random
        self.garbage, self.at_end = garbage, at_end
        self.table, self.header = program.table, program.table.header
        self.ports = self.table.ports()
        self.r = self.table.words[self.header.initial_at :][: self.header.registers].copy()
        self.bases = np.zeros(
            1 + len(self.ports) + self.header.slots + self.header.blocks, np.uint64
        )
        self.bases[0] = program.weights_address
        self.regions = {}
        self.outputs = dict.fromkeys(spec.name for spec in program.outputs)
        self.draws = itertools.count(1)

    def run(self):
        header = self.header
        for port, (spec, array) in enumerate(zip(self.program.inputs, self.inputs, strict=True)):
            self.r[self.dimensions(port)] = array.shape
            region = _Region(f"input {spec.name!r}", array.nbytes, self.garbage, self.at_end)
            region.as_array(array.shape, array.dtype)[...] = array
            region.room.protect(mmap.PROT_READ)
            self.place(1 + port, region)
        self.execute(header.plan_at, header.body_at)
        for output in range(header.outputs):
            if not self.ports[header.inputs + output].late:
                self.deliver(output)
        for slot, register in enumerate(self.table.words[header.slots_at :][: header.slots]):
            self.place(1 + len(self.ports) + slot, self.inner(f"slot {slot}", self.r[register]))
        self.scratch = self.inner("its scratch", self.r[header.scratch])
        self.execute(header.body_at, header.bindings_at)
        for region in (*self.regions.values(), self.scratch):
            region.check_canaries()
        return {name: array.copy() for name, array in self.outputs.items()}

    def dimensions(self, port):
        return self.table.words[self.ports[port].shape :][: self.ports[port].rank]

    def inner(self, label, size):
        return _Region(label, max(int(size), 0), self.garbage, at_end=False, slack=1024)

    def place(self, base, region):
        if base in self.regions:
            self.regions[base].check_canaries()
        self.regions[base], self.bases[base] = region, region.address

    def deliver(self, output):
        spec, port = self.program.outputs[output], self.header.inputs + output
        shape = self.r[self.dimensions(port)].tolist()
        size = math.prod(shape) * spec.dtype.itemsize
        self.place(1 + port, _Region(f"output {spec.name!r}", size, self.garbage, self.at_end))
        self.outputs[spec.name] = self.regions[1 + port].as_array(shape, spec.dtype)

    def resize(self, base, size, keep):
        old, new = self.regions.get(base), self.inner(f"the block at base {base}", size)
        if keep and old:
            if old.size >= size:
                return
            ctypes.memmove(new.address, old.address, old.size)
        self.place(base, new)

    def dispatch(self, step, tasks):
        kernel, place = self.table.rows(self.header.steps_at, self.header.steps, 2)[step].tolist()
        functions = ctypes.cast(self.program.kernels_address, ctypes.POINTER(c_void_p))
        arrays = (self.bases, self.table.words[place:], self.r)
        pointers = (*(array.ctypes.data for array in arrays), self.scratch.address)
        for begin, end in _shuffled_ranges(max(tasks, 0), self.random):
            if error := _Kernel(functions[kernel])(*pointers, begin, end):
                raise self.program.explain((Status.STEP_FAILED, step, error - 1), self.inputs)

    def execute(self, start, end):
        code, r, at = self.table.words[start:end].reshape(-1, 4).tolist(), self.r, 0
        first_block = len(self.bases) - self.header.blocks
        while code[at][0] != Opcode.STOP:
            (opcode, a, b, c), at = code[at], at + 1
            if opcode in _ARITHMETIC:
                r[a] = _checked(_ARITHMETIC[opcode], int(r[b]), int(r[c]))
            elif opcode in _FAILURES:
                fits = _NO_NUMBER < r[b] <= host.memory_bytes()
                if not (fits if opcode == Opcode.FIT else r[b] >= 0):
                    raise self.program.explain((_FAILURES[opcode], 0, c), self.inputs)
            elif opcode == Opcode.COPY:
                r[a] = r[b]
            elif opcode == Opcode.JUMP_UNLESS:
                at = at if r[b] > 0 else a
            elif opcode == Opcode.NATIVE_PLAN:
                r[a] = _Plan(self.program.plan_address)(r.ctypes.data, r[b:].ctypes.data)
            elif opcode in (Opcode.RESERVE, Opcode.GROW):
                self.resize(first_block + a, r[b], keep=opcode == Opcode.GROW)
            elif opcode == Opcode.SCRATCH:
                if r[b] > self.scratch.size:
                    self.scratch.check_canaries()
                    self.scratch = self.inner("its scratch", r[b])
            elif opcode == Opcode.EXCHANGE:
                first, second = self.regions[first_block + a], self.regions[first_block + b]
                self.place(first_block + a, second)
                self.place(first_block + b, first)
            elif opcode == Opcode.DISPATCH:
                self.dispatch(a, int(r[b]))
            elif opcode in (Opcode.MEASURE_WORD, Opcode.MEASURE_BYTE):
                kind = c_int64 if opcode == Opcode.MEASURE_WORD else ctypes.c_uint8
                r[a] = kind.from_address(int(self.bases[b]) + c).value
            elif opcode == Opcode.DRAW:
                r[a] = next(self.draws)
            else:
                assert opcode == Opcode.DELIVER
                self.deliver(a)


def _checked(function, left, right):
    if _NO_NUMBER in (left, right) or (function is operator.floordiv and right == 0):
        return _NO_NUMBER
    return result if abs(result := function(left, right)) < -_NO_NUMBER else _NO_NUMBER


def _shuffled_ranges(tasks: int, random: np.random.Generator) -> list[tuple[int, int]]:
    cuts = sorted({0, tasks, *random.integers(0, tasks + 1, _MOST_RANGES - 1).tolist()})
    ranges = list(itertools.pairwise(cuts))
    return [ranges[index] for index in random.permutation(len(ranges))]
