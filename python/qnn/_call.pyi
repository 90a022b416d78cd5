"""The run-time, which runtime/abi.h declares. Its objects are opaque capsules."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Make: TypeAlias = Callable[[tuple[int, ...], np.dtype[Any]], NDArray[Any]]
# The status, the step and the message.
_Failure: TypeAlias = tuple[int, int, int]

def executor(threads: int, /) -> object:
    """A thread pool and arenas. Threads start at the first step that is worth sharing."""

def program(
    executor: object,
    addresses: tuple[int, int, int, int],
    owners: object,
    memory_limit: int,
    output_dtypes: tuple[np.dtype[Any], ...],
    allocators: tuple[_Make, _Make, int],
    /,
) -> object:
    """`addresses` are a qnn_program, whose memory `owners` keep.

    The first allocator makes the outputs below that many bytes, and the second the others.
    """

def check(program: object, inputs: list[Any], cache: object, /) -> _Failure | None:
    """Whether the inputs' shapes suit the program."""

def run(
    program: object, inputs: list[Any], cache: object, profile: NDArray[np.int64] | None, /
) -> list[Any] | _Failure:
    """Returns the outputs. With a `cache`, the ports that it keeps take and give shapes."""

def step(
    program: object,
    route: tuple[tuple[int | tuple[str, np.dtype[Any]], ...], tuple[int | str, ...], type],
    feeds: object,
    state: list[Any],
    cache: object,
    profile: NDArray[np.int64] | None,
    /,
) -> dict[str, NDArray[Any]] | _Failure | None:
    """`run` by names. None if the feeds need converting, or fail a check before the first step.

    `route` has each input's name and dtype, each output's name, and the type of arrays. In place of
    a name, a number is a position in `state`, which a call that succeeds overwrites. Small values
    there may be a shape and bytes, which are much faster to make and to read than an array.
    """

def cache(program: object, /) -> object: ...
def copy_cache(cache: object, /) -> object: ...
def owner(function: int, address: int, size: int, dependency: object, /) -> object:
    """An object that calls the C `function(address, size)` when freed, then drops `dependency`."""

def physical_memory() -> int: ...
def cpu_words() -> tuple[int, ...]:
    """The words in which the CPU reports its features; `qnn._support.host` decodes them."""

def request_tiles() -> bool: ...
def flush_instruction_cache(code: memoryview, /) -> None: ...
