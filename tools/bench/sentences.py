#!/usr/bin/env python3
"""Serve 1,000 sentences of mixed length beside ONNX Runtime, then see what a larger batch costs."""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import catalog
import contest
import engines
import measure
import records
from catalog import Feeds
from records import Row
from resize import Resizer

ENGINES = ["qnn", "ort"]
SENTENCES, TURN = 1000, 100
MEDIAN_LENGTH, SHORTEST, LONGEST = 20, 3, 256
BATCHES, BATCH_LENGTH, BATCH_SECONDS = (3, 30), 64, 6

_run: engines.Runner
_idle_mb: float


def _load(engine: str, path: Path, threads: int) -> None:
    global _run, _idle_mb
    engines.import_libraries(engine)
    _idle_mb = measure.resident_mb()
    _run = engines.LOADERS[engine](path, engines.Settings(threads))


def _serve(requests: list[Feeds]) -> tuple[list[float], float]:
    times = [measure.once_ms(partial(_run, feeds)) for feeds in requests]
    return times, measure.resident_mb() - _idle_mb


def _added_mb(path: Path, threads: int, smallest: Feeds, feeds: Feeds) -> float:
    run = engines.load_qnn(path, engines.Settings(threads))
    run(smallest)  # brings the weights in
    before = measure.resident_mb()
    _output = run(feeds)
    return measure.resident_mb() - before


def _batch_times(path: Path, threads: int, batches: list[Feeds]) -> tuple[float, float, float]:
    # A model for each batch, as a service that runs only that one would have.
    calls = [partial(engines.load_qnn(path, engines.Settings(threads)), feeds) for feeds in batches]
    large, small, growth = measure.in_turns(calls[::-1], BATCH_SECONDS)
    return small, large, growth


def sentence_lengths() -> np.ndarray:
    """The longest comes first, so that any later growth of memory is a leak."""
    lengths = np.random.default_rng(0).lognormal(np.log(MEDIAN_LENGTH), 0.7, SENTENCES)
    lengths[0] = LONGEST
    return lengths.round().clip(SHORTEST, LONGEST).astype(int)


def serving(path: Path, resize: Resizer, threads: int) -> Row:
    requests = [resize(batch=1, sequence=length) for length in sentence_lengths()]
    times: dict[str, list[float]] = {name: [] for name in ENGINES}
    memory: dict[str, list[float]] = {name: [] for name in ENGINES}
    with measure.new_process() as ours, measure.new_process() as theirs:
        processes = dict(zip(ENGINES, (ours, theirs), strict=True))
        for loading in [processes[name].submit(_load, name, path, threads) for name in ENGINES]:
            loading.result()
        for start in range(0, SENTENCES, TURN):
            for name, process in processes.items():
                time.sleep(contest.SETTLE_SECONDS)
                turn, megabytes = process.submit(_serve, requests[start : start + TURN]).result()
                times[name] += turn
                memory[name].append(megabytes)
    return {
        "total_s": {name: sum(times[name]) / 1e3 for name in ENGINES},
        "median_ms": {name: np.median(times[name]) for name in ENGINES},
        "p99_ms": {name: np.percentile(times[name], 99) for name in ENGINES},
        "early_mb": {name: memory[name][0] for name in ENGINES},
        "final_mb": {name: memory[name][-1] for name in ENGINES},
    }


def batch_growth(path: Path, resize: Resizer, threads: int) -> Row:
    smallest = resize(batch=1, sequence=1)
    batches = [resize(batch=batch, sequence=BATCH_LENGTH) for batch in BATCHES]
    *_, growth = measure.isolated(_batch_times, path, threads, batches)
    small, large = (measure.isolated(_added_mb, path, threads, smallest, x) for x in batches)
    return {"time_growth": growth, "memory_growth": large / small if small else None}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    catalog.add_arguments(parser, default="text")
    records.add_arguments(parser)
    parser.add_argument("--threads", type=int, default=1, metavar="N")
    args = parser.parse_args()
    if args.write and (args.models != ["text"] or args.threads != 1):
        parser.error("--write takes the suite text, on one thread")
    rows = []
    for path in catalog.locate(args):
        job = path, Resizer(onnx.load(path), catalog.load_feeds(path)), args.threads
        with measure.empty_cache():
            rows.append(records.show({"model": path.stem, **serving(*job), **batch_growth(*job)}))
    if args.write:
        records.publish(records.measured("sentences", "sentences.py", rows, ["onnxruntime"]))


if __name__ == "__main__":
    main()
