from typing import Any

import numpy as np
from numpy.typing import NDArray

def run(
    addresses: tuple[int, int, int],
    sizes: NDArray[np.int64],
    inputs: list[NDArray[Any]],
    outputs: list[NDArray[Any]],
    timestamps: NDArray[np.int64] | None,
    /,
) -> tuple[int, int, int] | None:
    """Call the run-time's `run`, given its address, the executor's and the program's.

    Returns None, or the status, step and detail of a failure.
    """

def owner(function: int, address: int, size: int, dependency: object, /) -> object:
    """An object that calls the C `function(address, size)` when freed, then drops `dependency`."""

def cpu_words() -> tuple[int, ...]:
    """The words in which the CPU reports its features; `qnn._support.host` decodes them."""

def flush_instruction_cache(code: memoryview, /) -> None: ...
