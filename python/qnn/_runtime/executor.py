"""The run-time's C interface, version 1, from Python."""

import ctypes
import functools
from ctypes import CFUNCTYPE, c_int32, c_int64, c_uint32, c_void_p

import numpy as np
from numpy.typing import NDArray

from qnn import _call
from qnn._runtime import loader
from qnn._support.errors import QnnError

INTERFACE_VERSION = 1
REQUIREMENT_FAILED, STEP_FAILED, OUT_OF_MEMORY = 1, 2, 3

# A status other than 0, the step, and the number of the requirement or error.
Failure = tuple[int, int, int]


class _Functions(ctypes.Structure):
    _fields_ = (
        ("create", CFUNCTYPE(c_void_p, c_int64)),
        ("destroy", c_void_p),
        ("check", CFUNCTYPE(c_int32, c_void_p, c_void_p)),
        ("run", c_void_p),
    )


class _Call(ctypes.Structure):
    _fields_ = (
        ("sizes", c_void_p),
        ("inputs", c_void_p),
        ("outputs", c_void_p),
        ("timestamps", c_void_p),
        ("step", c_int64),
        ("detail", c_int64),
    )


class Executor:
    """A thread pool and arenas. Threads start at the first step that is worth sharing."""

    def __init__(self, runtime: bytes, threads: int) -> None:
        image, self._functions = _load_runtime(runtime)
        self.run_address: int = self._functions.run
        self.address: int = self._functions.create(threads)
        if not self.address:
            raise MemoryError
        self._owner = _call.owner(self._functions.destroy, self.address, 0, image)

    def check(self, program_address: int, sizes: NDArray[np.int64]) -> Failure | None:
        call = _Call(sizes.ctypes.data)
        status = self._functions.check(program_address, ctypes.addressof(call))
        return (status, call.step, call.detail) if status else None


@functools.lru_cache(maxsize=4)
def _load_runtime(runtime: bytes) -> tuple[loader.Image, _Functions]:
    image = loader.load([runtime])
    entry = CFUNCTYPE(c_void_p, c_uint32)(image.symbols["qnn_runtime"])
    functions = entry(INTERFACE_VERSION)
    if not functions:
        raise QnnError(f"the model's run-time lacks interface {INTERFACE_VERSION}; upgrade qnn")
    return image, _Functions.from_address(functions)
