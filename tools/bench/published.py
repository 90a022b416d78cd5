"""Checks and times published models, whole, beside ONNX Runtime or LiteRT.

usage: python tools/bench/published.py FOLDER [NAME...]

Files that FOLDER lacks are downloaded into it. Each model is compiled once, with its sizes left
open. The engines take turns in one process, and a figure is the median of the rounds' medians.
"""

import argparse
import itertools
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import qnn
import records
import report
from measure import median_ms
from published_models import ENTRIES, Entry, Feeds

# Takes one step and returns the outputs that are not state.
Engine = Callable[[Feeds], list[Any]]
# Lets one engine's spinning workers fall asleep before the other's turn.
SETTLE_SECONDS = 0.06
NUDGES = 4


@dataclass
class Row:
    model: str
    case: str
    peer: str
    threads: int
    error: float
    tolerance: float
    peer_ms: float
    qnn_ms: float

    @property
    def agrees(self) -> bool:
        return self.error <= self.tolerance


def load_qnn(entry: Entry, path: Path, threads: int) -> Engine:
    model = qnn.compile(path, threads=threads, outputs=entry.outputs)
    run = model.run
    if entry.state is not None:
        stream = model.stream(entry.state or None)
        stream.reset(entry.first_state)
        run = stream.run
    if path.suffix == ".tflite":  # their only input goes by no name here
        name = model.inputs[0].name
        return lambda feeds: [*run({name: feeds[""]}).values()]
    return lambda feeds: [*run(feeds).values()]


def unsigned(path: Path) -> bytes:
    """A dynamically quantized model with 128 added to its int8 weights and zero points.

    Without VNNI, ONNX Runtime saturates u8 x s8 products, and its own remedy misses branches.
    """
    model = onnx.load(path)
    graphs = [model.graph]
    for graph in graphs:
        graphs += [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
        del graph.value_info[:]
        for tensor in graph.initializer:
            if tensor.data_type == onnx.TensorProto.INT8:
                codes = onnx.numpy_helper.to_array(tensor).view(np.uint8) ^ np.uint8(128)
                tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(codes), tensor.name))
    return bytes(model.SerializeToString())


def load_ort(entry: Entry, path: Path, threads: int, is_reference: bool = False) -> Engine:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    source = unsigned(path) if is_reference and entry.tolerance is None else path
    session = ort.InferenceSession(source, options, ["CPUExecutionProvider"])
    pairs, state = entry.state or {}, dict(entry.first_state)
    shown = entry.outputs or [y.name for y in session.get_outputs() if y.name not in pairs.values()]
    names = [*shown, *pairs.values()]

    def step(feeds: Feeds) -> list[Any]:
        results: list[Any] = session.run(names, feeds | state)
        state.update(zip(pairs, results[len(shown) :], strict=True))
        return results[: len(shown)]

    return step


def load_litert(entry: Entry, path: Path, threads: int, is_reference: bool = False) -> Engine:
    kernels = OpResolverType.BUILTIN_REF if is_reference else OpResolverType.AUTO
    interpreter = Interpreter(str(path), num_threads=threads, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]["index"]
    outputs = [y["index"] for y in interpreter.get_output_details()]

    def step(feeds: Feeds) -> list[Any]:
        interpreter.set_tensor(source, feeds[""])
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return step


def difference(got: Sequence[list[Any]], expected: Sequence[list[Any]]) -> float:
    """The largest error of an output over all steps, as a share of its norm."""
    worst = 0.0
    for own, wanted in zip(zip(*got, strict=True), zip(*expected, strict=True), strict=True):
        a, b = np.array(own, np.float64), np.array(wanted, np.float64)
        if a.shape != b.shape or not np.isfinite(a).all():
            return math.inf
        if not np.array_equal(a, b):
            is_exact = wanted[0].dtype.kind != "f" or not b.any()
            error = math.inf if is_exact else np.linalg.norm(a - b) / np.linalg.norm(b)
            worst = max(worst, float(error))
    return worst


def spread(reference: Engine, steps: list[Feeds], expected: Sequence[list[Any]]) -> float:
    """How far the peer's own outputs move when its inputs change in their last bits.

    Dynamic quantization turns a last bit into a whole code, and the layers after it spread that.
    """
    rng = np.random.default_rng(0)

    def nudged(x: Any) -> Any:
        if x.dtype.kind != "f":
            return x
        return x + np.spacing(x) * rng.integers(-2, 3, x.shape).astype(x.dtype)

    def trial() -> list[list[Any]]:
        return [reference({name: nudged(x) for name, x in feeds.items()}) for feeds in steps]

    return max(difference(trial(), expected) for _ in range(NUDGES))


def race(
    engines: Sequence[Engine], steps: list[Feeds], args: argparse.Namespace, threads: int
) -> list[float]:
    feeds = itertools.cycle(steps)

    def turn(engine: Engine) -> float:
        time.sleep(SETTLE_SECONDS if threads > 1 else 0)
        return median_ms(lambda: engine(next(feeds)), args.seconds, least=1)

    engines[0](steps[0])
    rounds = [[turn(engine) for engine in engines] for _ in range(args.rounds)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def measure(entry: Entry, args: argparse.Namespace) -> Iterator[Row]:
    path, runs = entry.file(args.folder), [*entry.runs()]
    peer, load = ("LiteRT", load_litert) if path.suffix == ".tflite" else ("ONNX Runtime", load_ort)
    reference = load(entry, path, 1, is_reference=True)
    expected = [[*map(reference, steps)] for _, steps in runs]
    tolerances = [
        2 * spread(reference, steps, wanted) if entry.tolerance is None else entry.tolerance
        for (_, steps), wanted in zip(runs, expected, strict=True)
    ]
    del reference
    for threads in args.threads:
        own, other = load_qnn(entry, path, threads), load(entry, path, threads)
        for (case, steps), wanted, tolerance in zip(runs, expected, tolerances, strict=True):
            error = difference([*map(own, steps)], wanted)
            peer_ms, qnn_ms = race([other, own], steps, args, threads)
            yield Row(entry.title, case, peer, threads, error, tolerance, peer_ms, qnn_ms)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", metavar="NAME", nargs="*", help=", ".join(ENTRIES))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.08, help="for each engine in each round")
    records.add_arguments(parser)
    args = parser.parse_args()
    if unknown := set(args.names) - ENTRIES.keys():
        parser.error(f"no model is named {min(unknown)}; choose from {', '.join(ENTRIES)}")
    if args.write and args.threads != [1, 2]:
        parser.error("--write needs --threads 1 2")
    args.folder.mkdir(parents=True, exist_ok=True)

    rows = []
    for name in args.names or ENTRIES:
        for row in measure(ENTRIES[name], args):
            rows.append(row)
            print(
                f"{name} {row.case} at {report.thread_count(row.threads)}: {row.qnn_ms:.4g} ms "
                f"beside {row.peer_ms:.4g}, error {row.error:.1e} of {row.tolerance:.1e}"
                f"{' DIFFERS' * (not row.agrees)}",
                flush=True,
            )
    if args.write:
        options = [*args.names, f"--rounds {args.rounds} --seconds {args.seconds}"]
        command, peers = (
            f"published.py FOLDER {' '.join(options)}",
            ["onnxruntime", "ai-edge-litert"],
        )
        records.publish(records.measured("published", command, [*map(asdict, rows)], peers))
    return 0 if all(row.agrees and row.qnn_ms <= row.peer_ms for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
