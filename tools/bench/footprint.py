#!/usr/bin/env python3
"""Measure what qnn costs besides arithmetic: compiling, loading, memory, calls and threads."""

import argparse
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np

import catalog
import engines
import measure
import records
import report
from records import Row

ENGINES = ["qnn", "ort"]
LOADS, CALLS, IDLE_SECONDS = 3, 2000, 0.5


def _compile(path: Path, saved: Path) -> tuple[float, float, float]:
    import qnn

    feeds = catalog.load_feeds(path)
    engines.import_libraries("qnn")
    idle, start = measure.resident_mb(), time.perf_counter()
    model = qnn.compile(path, engines.shapes_of(feeds), threads=1)
    seconds = time.perf_counter() - start
    for _ in range(3):
        model.run(feeds)
    figures = seconds, measure.peak_mb(), measure.resident_mb() - idle
    model.save(saved)
    return figures


def _load(engine: str, path: Path, feeds: catalog.Feeds) -> tuple[float, float]:
    engines.import_libraries(engine)
    idle, start = measure.resident_mb(), time.perf_counter()
    run = engines.LOADERS[engine](path, engines.Settings())
    run(feeds)
    first_ms = (time.perf_counter() - start) * 1e3
    for _ in range(2):
        run(feeds)
    return first_ms, measure.resident_mb() - idle


def _call_us(engine: str, path: Path) -> float:
    run = engines.LOADERS[engine](path, engines.Settings(report.cores()))
    feeds = {"x": np.ones(4, np.float32)}

    def burst() -> None:
        for _ in range(CALLS):
            run(feeds)

    return measure.median_ms(burst, 0.5) * 1e3 / CALLS


def _threaded(engine: str, path: Path, threads: int) -> tuple[float, float]:
    feeds = catalog.load_feeds(path)
    run = engines.LOADERS[engine](path, engines.Settings(threads, engines.shapes_of(feeds)))
    run(feeds)
    ms = measure.median_ms(partial(run, feeds), 0.5)
    start = time.process_time()
    time.sleep(IDLE_SECONDS)
    return ms, (time.process_time() - start) * 1e3


def model_row(path: Path) -> Row:
    feeds = catalog.load_feeds(path)
    with measure.empty_cache() as folder:
        saved = folder / "model.qnn"
        seconds, peak, compiled_mb = measure.isolated(_compile, path, saved)
        (ours_ms, ours_mb), (theirs_ms, theirs_mb) = (
            np.median([measure.isolated(_load, name, file, feeds) for _ in range(LOADS)], axis=0)
            for name, file in zip(ENGINES, (saved, path), strict=True)
        )
    return {
        "model": path.stem,
        "compile_s": seconds,
        "peak_mb": peak,
        "compiled_mb": compiled_mb,
        "loaded_mb": {"qnn": ours_mb, "ort": theirs_mb},
        "load_ms": {"qnn": ours_ms, "ort": theirs_ms},
    }


def write_trivial_model(path: Path) -> None:
    import onnx.parser

    text = '<ir_version: 8, opset_import: ["": 17]> g (float[4] x) => (float[4] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), path)


def overhead_row(engine: str, path: Path, folder: Path) -> Row:
    counts = [report.cores() * factor for factor in (1, 2, 8)]
    write_trivial_model(folder / "trivial.onnx")
    times, idle = zip(*(measure.isolated(_threaded, engine, path, n) for n in counts), strict=True)
    return {
        "engine": engine,
        "call_us": measure.isolated(_call_us, engine, folder / "trivial.onnx"),
        "ms_by_threads": dict(zip(counts, times, strict=True)),
        "idle_ms": statistics.median(idle),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    catalog.add_arguments(parser, default="zoo")
    records.add_arguments(parser)
    args = parser.parse_args()
    if args.write and args.models != ["zoo"]:
        parser.error("--write takes the whole zoo")
    paths = catalog.locate(args)
    rows = [records.show(model_row(path)) for path in paths]
    with measure.empty_cache() as folder:
        rows += [records.show(overhead_row(name, paths[0], folder)) for name in ENGINES]
    if args.write:
        records.publish(records.measured("footprint", "footprint.py", rows, ["onnxruntime"]))


if __name__ == "__main__":
    main()
