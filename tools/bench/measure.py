"""Timing, memory readings, and processes that keep engines from disturbing each other."""

import contextlib
import multiprocessing
import os
import re
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def new_process() -> ProcessPoolExecutor:
    """A fresh interpreter that runs what it is handed, and keeps its globals in between."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def isolated(function: Callable[..., T], *arguments: object) -> T:
    with new_process() as process:
        return process.submit(function, *arguments).result()


@contextlib.contextmanager
def empty_cache() -> Iterator[Path]:
    """Hides the user's compiled code and tuning records from this process and its children."""
    with tempfile.TemporaryDirectory(prefix="qnn-bench-") as folder:
        previous = os.environ.get("QNN_CACHE_DIR")
        os.environ["QNN_CACHE_DIR"] = folder
        try:
            yield Path(folder)
        finally:
            del os.environ["QNN_CACHE_DIR"]
            if previous is not None:
                os.environ["QNN_CACHE_DIR"] = previous


def once_ms(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def median_ms(call: Callable[[], object], seconds: float, least: int = 2) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < least or time.perf_counter() < deadline:
        times.append(once_ms(call))
    return statistics.median(times)


def in_turns(calls: Sequence[Callable[[], object]], seconds: float) -> tuple[float, float, float]:
    """The milliseconds of two calls, and their ratio. Short turns keep drift out of that ratio."""
    turn_seconds, fewest_rounds = 0.02, 7
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(rounds) < fewest_rounds or time.perf_counter() < deadline:
        rounds.append([median_ms(call, turn_seconds, least=1) for call in calls])
    first, second = map(statistics.median, zip(*rounds, strict=True))
    return first, second, statistics.median(a / b for a, b in rounds)


def resident_mb() -> float:
    """Resident memory, mapped weights included, less the pages of shared libraries."""
    kibibytes, is_library = 0, False
    for line in Path("/proc/self/smaps").read_text().splitlines():
        if re.match(r"[0-9a-f]+-[0-9a-f]+ ", line):
            is_library = re.search(r"\.so(\.[\w.]+)?$", line) is not None
        elif line.startswith("Rss:") and not is_library:
            kibibytes += int(line.split()[1])
    return kibibytes * 1024 / 1e6


def peak_mb() -> float:
    """The most that this process or one of its children has had resident, libraries included."""
    # Unlike getrusage's figure, this one is not inherited from the parent.
    status = Path("/proc/self/status").read_text()
    own = int(status.partition("VmHWM:")[2].split()[0])
    return max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) * 1024 / 1e6
