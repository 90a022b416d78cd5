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
import report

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


def model_row(path: Path) -> list[str]:
    feeds = catalog.load_feeds(path)
    with measure.empty_cache() as folder:
        saved = folder / "model.qnn"
        seconds, peak, compiled_mb = measure.isolated(_compile, path, saved)
        (ours_ms, ours_mb), (theirs_ms, theirs_mb) = (
            np.median([measure.isolated(_load, name, file, feeds) for _ in range(LOADS)], axis=0)
            for name, file in zip(ENGINES, (saved, path), strict=True)
        )
    figures = seconds, peak, compiled_mb, ours_mb, theirs_mb, ours_ms, theirs_ms
    return [f"`{path.stem}`", *map(report.figure, figures)]


def write_trivial_model(path: Path) -> None:
    import onnx.parser

    text = '<ir_version: 8, opset_import: ["": 17]> g (float[4] x) => (float[4] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), path)


def thread_table(path: Path, folder: Path) -> str:
    counts = [report.cores() * factor for factor in (1, 2, 8)]
    write_trivial_model(folder / "trivial.onnx")
    rows = []
    for name in ENGINES:
        times, idle = zip(
            *(measure.isolated(_threaded, name, path, n) for n in counts), strict=True
        )
        call = measure.isolated(_call_us, name, folder / "trivial.onnx")
        figures = [call, *times, statistics.median(idle)]
        rows.append([engines.TITLES[name], *map(report.figure, figures)])
    threads = [f"{report.thread_count(count)}, ms" for count in counts]
    return report.table(["Engine", "Trivial call, µs", *threads, "CPU while idle, ms"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    catalog.add_arguments(parser, default="zoo")
    report.add_arguments(parser)
    args = parser.parse_args()
    paths, rows = catalog.locate(args), []
    for path in paths:
        rows.append(model_row(path))
        print(*rows[-1], sep="  ", flush=True)
    with measure.empty_cache() as folder:
        threads = thread_table(paths[0], folder)

    header = ["Model", "Cold compile, s", "Its peak, MB"]
    header += ["In use after compiling, MB", "After `qnn.load`, MB", "ONNX Runtime, MB"]
    header += ["Load to first result, ms", "ONNX Runtime, ms"]
    method = (
        f"{report.provenance(ENGINES, 'footprint.py')} Every figure is from a fresh process that "
        "has imported its engine. Compiling starts from an empty cache, with pinned shapes; the "
        "peak is the compiling child's. Memory in use is what three calls on one thread leave "
        "resident beyond the libraries, mapped weights included. Loads are the median of "
        f"{LOADS}, with the file in the page cache. The trivial model is a ReLU of four floats. "
        f"The thread counts run `{paths[0].stem}`, and idle CPU is what the process uses in the "
        f"{IDLE_SECONDS} s after its last call."
    )
    report.publish("footprint", [report.table(header, rows), threads, method], args.write)


if __name__ == "__main__":
    main()
