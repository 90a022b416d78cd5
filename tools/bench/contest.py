"""Engines racing on one model. Each lives in its own process, and they take turns in short rounds,
so that drift in the machine's speed hits all alike."""

import contextlib
import statistics
import time
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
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
    ms: float | None = None
    error: float | None = None
    failure: str | None = None
    detail: str = ""


# By engine.
Results = dict[str, Result]

_call: Callable[[], np.ndarray]


def _load(engine: str, path: Path, settings: engines.Settings) -> np.ndarray | Result:
    global _call
    try:
        _call = partial(engines.LOADERS[engine](path, settings), catalog.load_feeds(path))
        return np.array(_call())
    except Exception as error:  # a peer's own exception types do not survive pickling
        return Result(failure="refuses", detail=" ".join(str(error).split())[:200])


def _round() -> float:
    _call()
    return measure.median_ms(_call, ROUND_SECONDS)


def _evaluate_reference(path: Path) -> np.ndarray:
    import onnx
    from onnx.reference import ReferenceEvaluator
    from onnx.version_converter import convert_version

    model, feeds = onnx.load(path), catalog.load_feeds(path)
    if any(node.domain for node in model.graph.node):
        return engines.load_ort(path, engines.Settings(), exact=True)(feeds)
    if next(opset.version for opset in model.opset_import if not opset.domain) < 21:
        model = convert_version(model, 21)  # the evaluator lacks the older DequantizeLinear
    return np.asarray(next(iter(ReferenceEvaluator(model).run(None, feeds))))


def expected_output(path: Path) -> np.ndarray:
    saved = path.with_suffix(".expected.npy")
    if not saved.exists():
        np.save(saved, measure.isolated(_evaluate_reference, path))
    return np.load(saved).astype(np.float64)


def race(path: Path, names: list[str], settings: engines.Settings, rounds: int) -> Results:
    expected, results = expected_output(path), {}
    with contextlib.ExitStack() as stack:
        processes = {name: stack.enter_context(measure.new_process()) for name in names}
        loading = {name: processes[name].submit(_load, name, path, settings) for name in names}
        for name, future in loading.items():
            try:
                output = future.result()
            except BrokenProcessPool:
                output = Result(failure="crashes")
            if isinstance(output, Result):
                results[name] = output
            else:
                distance = np.linalg.norm(output - expected) / np.linalg.norm(expected)
                results[name] = Result(error=float(distance))

        times: dict[str, list[float]] = {name: [] for name in names if not results[name].failure}
        for _ in range(rounds):
            for name in list(times):
                time.sleep(SETTLE_SECONDS if settings.threads > 1 else 0)
                try:
                    times[name].append(processes[name].submit(_round).result())
                except BrokenProcessPool:
                    results[name] = Result(failure="crashes")
                    del times[name]
    for name, medians in times.items():
        results[name].ms = statistics.median(medians)
    return results


def fastest_peer_ms(results: Results) -> float | None:
    return min((r.ms for name, r in results.items() if name != "qnn" and r.ms), default=None)


def speedup(results: Results, peer: str | None = None) -> float | None:
    """qnn's speed as a multiple of one peer's, or of the fastest peer's."""
    ours = results["qnn"].ms if "qnn" in results else None
    theirs = results[peer].ms if peer else fastest_peer_ms(results)
    return theirs / ours if ours and theirs else None
