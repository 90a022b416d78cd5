"""Where a model's time goes, kernel by kernel, against the peak of the cores it runs on."""

import dataclasses
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from qnn._api.compile import compile_model
from qnn._api.model import Model
from qnn._tools import timing

Feeds = Mapping[str, NDArray[Any]]

_LEAST_RUNS, _MOST_RUNS = 3, 1000
_PEAK_SECONDS = 0.05
# Rows per thread, depth and columns of matmuls that stay in cache, fill whole tiles on every
# target, and are deep enough to hide their stores.
_PEAK_SHAPES = {True: [(384, 512, 64), (96, 2048, 192)], False: [(384, 128, 64), (96, 512, 192)]}


@dataclass(frozen=True)
class KernelTime:
    step: int
    kernel: str
    kind: str
    nodes: tuple[str, ...]
    # How often the step ran in one call. The figures below are totals over those runs.
    runs: int
    ms: float
    share: float
    # The rest is None for kernels that are no convolution or matmul.
    arithmetic: str | None
    macs: int | None
    gmacs_per_second: float | None
    fraction_of_peak: float | None


@dataclass(frozen=True)
class Profile:
    target: str
    threads: int
    # In GMAC/s, for each kind of arithmetic that the model uses: "integer" and "float".
    peaks: dict[str, float]
    kernels: list[KernelTime]
    # The nanoseconds of each step, with one row for each call.
    durations: NDArray[np.int64]

    @property
    def total_ms(self) -> float:
        return sum(kernel.ms for kernel in self.kernels)

    def as_json(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "threads": self.threads,
            "runs": len(self.durations),
            "total_ms": self.total_ms,
            "peak_gmacs_per_second": self.peaks,
            "kernels": [dataclasses.asdict(kernel) for kernel in self.kernels],
        }

    def as_chrome_trace(self) -> dict[str, Any]:
        """The run of median length, in the Trace Event Format. A step that repeats is one event."""
        lengths = self.durations.sum(axis=1)
        median = self.durations[np.argsort(lengths)[len(lengths) // 2]]
        microseconds = (np.cumsum([0, *median]) / 1e3).tolist()
        events = [
            {
                "name": kernel.nodes[0] if kernel.nodes else kernel.kernel,
                "cat": kernel.kind,
                "ph": "X",
                "ts": start,
                "dur": end - start,
                "pid": 0,
                "tid": 0,
                "args": dataclasses.asdict(kernel),
            }
            for kernel, start, end in zip(
                self.kernels, microseconds[:-1], microseconds[1:], strict=True
            )
            if kernel.runs
        ]
        return {"traceEvents": events, "displayTimeUnit": "ms"}


def profile(model: Model, feeds: Feeds, seconds: float = 1.0) -> Profile:
    steps, durations = timing.steps(model, feeds), _durations(model, feeds, seconds)
    nanoseconds = np.median(durations, axis=0).clip(min=1).tolist()
    total = sum(nanoseconds)
    kinds = [("integer" if step.integer else "float") if step.macs else None for step in steps]
    peaks = {
        kind: measure_peak(model.target, model.threads, integer=kind == "integer")
        for kind in sorted(set(filter(None, kinds)))
    }
    kernels = [
        KernelTime(
            step=index,
            kernel=step.kernel,
            kind=step.kind,
            nodes=tuple(step.nodes),
            runs=step.runs,
            ms=ns / 1e6,
            share=ns / total,
            arithmetic=kind,
            macs=step.macs if kind else None,
            gmacs_per_second=step.macs / ns if kind else None,
            fraction_of_peak=step.macs / ns / peaks[kind] if kind else None,
        )
        for index, (step, ns, kind) in enumerate(zip(steps, nanoseconds, kinds, strict=True))
    ]
    return Profile(model.target, model.threads, peaks, kernels, durations)


def measure_peak(target: str, threads: int, integer: bool) -> float:
    """The best rate, in GMAC/s, of qnn's own matmul under ideal conditions."""
    rates = []
    for rows, depth, columns in _PEAK_SHAPES[integer]:
        source, feeds = _ideal_matmul(rows * threads, depth, columns, integer)
        model = compile_model(source, target=target, threads=threads, tuning={})
        macs = [step.macs for step in timing.steps(model, feeds)]
        product = int(np.argmax(macs))
        fastest = _durations(model, feeds, _PEAK_SECONDS)[:, product].min()
        rates.append(macs[product] / max(int(fastest), 1))
    return max(rates)


def _ideal_matmul(
    rows: int, depth: int, columns: int, integer: bool
) -> tuple[onnx.ModelProto, Feeds]:
    rng, helper = np.random.default_rng(0), onnx.helper
    x = rng.integers(0, 256, (rows, depth)).astype(np.uint8 if integer else np.float32)
    # Small weights allow every target's fastest exact sequence.
    weights = rng.integers(-7, 8, (depth, columns)).astype(np.int8 if integer else np.float32)
    result = onnx.TensorProto.INT32 if integer else onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger" if integer else "MatMul", ["x", "w"], ["y"])],
        "peak",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_tensor_value_info("y", result, (rows, columns))],
        [onnx.numpy_helper.from_array(weights, "w")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), {"x": x}


def _durations(model: Model, feeds: Feeds, seconds: float) -> NDArray[np.int64]:
    model.run(feeds)  # touches the weights and the arena, and wakes the threads
    runs: list[NDArray[np.int64]] = []
    deadline = time.monotonic() + seconds
    while len(runs) < _LEAST_RUNS or (len(runs) < _MOST_RUNS and time.monotonic() < deadline):
        runs.append(timing.time_steps(model, feeds))
    return np.stack(runs)
