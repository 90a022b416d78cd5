"""Engines racing on one model. Each lives in its own process, and they take turns in short rounds,
so that drift in the machine's speed hits all alike."""

import contextlib
import statistics
import time
from collections.abc import Callable
from concurrent.futures import wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

import catalog
import engines
import measure

ROUND_SECONDS = 0.15
# Lets one engine's spinning workers fall asleep before the next one's turn.
SETTLE_SECONDS = 0.1


@dataclass
class Result:
    turns: list[float] = field(default_factory=list)  # the median milliseconds of each
    error: float | None = None
    load_seconds: float = 0.0
    digest: str = ""  # of all of a qnn's outputs
    failure: str | None = None
    detail: str = ""

    @property
    def ms(self) -> float | None:
        return statistics.median(self.turns) if self.turns else None

    def __str__(self) -> str:
        if self.failure:
            return f"{self.failure} {self.detail}"
        return f"{self.ms:8.2f} ms" + ("" if self.error is None else f"  error {self.error:.1e}")


# By engine.
Results = dict[str, Result]

_call: Callable[[], np.ndarray]


def _load(
    engine: str, path: Path, settings: engines.Settings, expected: np.ndarray | None
) -> Result:
    global _call
    feeds = catalog.load_feeds(path)
    try:
        if engine == engines.BASELINE and settings.baseline:
            engines.use_qnn_from(settings.baseline)
            engine = "qnn"
        if settings.baseline and engine == "qnn":
            engines.import_libraries(engine)
        start = time.perf_counter()
        run = engines.LOADERS[engine](path, settings)
        result = Result(load_seconds=time.perf_counter() - start)
        _call = partial(run, feeds)
        output = np.array(_call(), np.float64)
    except Exception as error:  # a peer's own exception types do not survive pickling
        return Result(failure="refuses", detail=" ".join(str(error).split())[:200])
    if isinstance(run, engines.QnnRunner):
        result.digest = run.digest(feeds)
    if expected is not None:
        result.error = float(np.linalg.norm(output - expected) / np.linalg.norm(expected))
    return result


def _round() -> float:
    _call()
    return measure.median_ms(_call, ROUND_SECONDS)


def race(
    path: Path,
    names: list[str],
    settings: engines.Settings,
    rounds: int,
    expected: np.ndarray | None,
) -> Results:
    results, loading = {}, {}
    with contextlib.ExitStack() as stack:
        processes = {name: stack.enter_context(measure.new_process()) for name in names}
        for name, process in processes.items():
            loading[name] = process.submit(_load, name, path, settings, expected)
            if settings.baseline and name in ("qnn", engines.BASELINE):
                wait([loading[name]])  # their compile times are compared, so each works alone
        for name, future in loading.items():
            try:
                results[name] = future.result()
            except BrokenProcessPool:
                results[name] = Result(failure="crashes")

        for _ in range(rounds):
            for name in [name for name in names if not results[name].failure]:
                time.sleep(SETTLE_SECONDS if settings.threads > 1 else 0)
                try:
                    results[name].turns.append(processes[name].submit(_round).result())
                except BrokenProcessPool:
                    results[name] = Result(failure="crashes")
    return results
