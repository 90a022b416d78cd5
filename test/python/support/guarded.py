"""Runs a model's kernels under conditions that expose stray reads and writes, for tests."""

import ctypes
import itertools
import math
import mmap
from collections.abc import Mapping
from ctypes import CFUNCTYPE, c_int32, c_int64, c_void_p
from typing import TYPE_CHECKING, Any

import numpy as np

from qnn._runtime.executor import STEP_FAILED
from qnn._runtime.feeds import Array
from qnn._runtime.pages import Pages, round_up
from qnn._runtime.program import Geometry, Program

if TYPE_CHECKING:
    from qnn._api.model import Model

_Kernel = CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p, c_void_p, c_int64, c_int64)
_Plan = CFUNCTYPE(c_int32, c_void_p, c_void_p)
_NO_ACCESS = 0
_MOST_RANGES = 7


def run_guarded(model: "Model", feeds: Mapping[str, object], seed: int = 0) -> dict[str, Array]:
    """Like `model.run`, but raises AssertionError, or crashes, if a kernel misbehaves.

    The model runs twice: inputs and outputs first end at an unreadable page, then start at one.
    All buffers lie between canaries and start with other garbage each time, and tasks run in
    shuffled ranges. The two runs must agree.
    """
    program, arguments = model._select(feeds)
    inputs, geometry = program.prepare(arguments)
    random = np.random.default_rng(seed)
    first = _run(program, inputs, geometry, random, garbage=0xA5, at_end=True)
    second = _run(program, inputs, geometry, random, garbage=0xFF, at_end=False)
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
        self._label, self._garbage = label, garbage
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


def _run(
    program: Program,
    inputs: list[Array],
    geometry: Geometry,
    random: np.random.Generator,
    garbage: int,
    at_end: bool,
) -> dict[str, Array]:
    slots, kernels = program.table[2:4].tolist()
    plan = np.zeros(slots + 1 + kernels, np.int64)
    _Plan(program.plan_address)(geometry.sizes.ctypes.data, plan.ctypes.data)

    regions = []
    for spec, array in zip(program.inputs, inputs, strict=True):
        regions.append(_Region(f"input {spec.name!r}", array.nbytes, garbage, at_end))
        regions[-1].as_array(array.shape, array.dtype)[...] = array
        regions[-1].room.protect(mmap.PROT_READ)
    outputs = {}
    for spec, (shape, dtype) in zip(program.outputs, geometry.outputs, strict=True):
        size = math.prod(shape) * dtype.itemsize
        regions.append(_Region(f"output {spec.name!r}", size, garbage, at_end))
        outputs[spec.name] = regions[-1].as_array(shape, dtype)
    for index, size in enumerate(plan[: slots + 1].tolist()):
        label = f"slot {index}" if index < slots else "its scratch"
        regions.append(_Region(label, size, garbage, at_end=False, slack=1024))

    *addresses, scratch = (region.address for region in regions)
    bases = np.array([program.weights_address, *addresses], np.uint64)
    functions = ctypes.cast(program.kernels_address, ctypes.POINTER(c_void_p))
    for step, (kernel, bindings) in enumerate(program.steps()):
        pointers = (bases.ctypes.data, bindings.ctypes.data, geometry.sizes.ctypes.data, scratch)
        for begin, end in _shuffled_ranges(int(plan[slots + 1 + kernel]), random):
            if error := _Kernel(functions[kernel])(*pointers, begin, end):
                raise program.explain((STEP_FAILED, step, error), [x.shape for x in inputs])
    for region in regions:
        region.check_canaries()
    return {name: array.copy() for name, array in outputs.items()}


def _shuffled_ranges(tasks: int, random: np.random.Generator) -> list[tuple[int, int]]:
    cuts = sorted({0, tasks, *random.integers(0, tasks + 1, _MOST_RANGES - 1).tolist()})
    ranges = list(itertools.pairwise(cuts))
    return [ranges[index] for index in random.permutation(len(ranges))]
