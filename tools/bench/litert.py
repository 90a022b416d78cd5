"""Times qnn against LiteRT's default interpreter on TFLite models, with one thread.

usage: python tools/bench/litert.py [MODEL...]

Without arguments it takes the full-integer samples. Both engines start from a numpy array and end
with a new one. They take turns in one process, and a figure is the median of the rounds' medians.
Before timing, qnn's outputs are checked against the reference kernels.
"""

import argparse
import functools
import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import qnn
import records
from measure import empty_cache, median_ms

SHARED = Path(os.environ.get("QNN_SHARED", Path(__file__).resolve().parents[3] / "shared"))
SAMPLES = ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"]

Feeds = dict[str, Any]
Ports = dict[str, Any]


def ports_of(interpreter: Any) -> tuple[Ports, Ports]:
    """The inputs and the outputs under qnn's names, which are the first signature's if any."""
    if name := next(iter(interpreter.get_signature_list()), None):
        runner = interpreter.get_signature_runner(name)
        return runner.get_input_details(), runner.get_output_details()
    return (
        {x["name"]: x for x in interpreter.get_input_details()},
        {y["name"]: y for y in interpreter.get_output_details()},
    )


def random_feeds(interpreter: Any) -> Feeds:
    rng = np.random.default_rng(0)
    return {
        name: rng.integers(-128, 128, x["shape"]).astype(x["dtype"])
        for name, x in ports_of(interpreter)[0].items()
    }


def litert_call(interpreter: Any, feeds: Feeds) -> Callable[[], list[Any]]:
    interpreter.allocate_tensors()
    sources, results = ports_of(interpreter)
    inputs = [(x["index"], feeds[name]) for name, x in sources.items()]
    outputs = [y["index"] for y in results.values()]

    def call() -> list[Any]:
        for index, array in inputs:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return call


def time_model(path: Path, target: str, rounds: int, seconds: float) -> list[float]:
    """Microseconds for LiteRT, for qnn with pinned shapes, and for qnn with open ones."""
    default = Interpreter(str(path), num_threads=1)
    feeds = random_feeds(default)
    reference = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    expected = dict(zip(ports_of(reference)[1], litert_call(reference, feeds)(), strict=True))
    calls: list[Callable[[], object]] = [litert_call(default, feeds)]
    for shapes in ({name: array.shape for name, array in feeds.items()}, None):
        model = qnn.compile(path, shapes, target, threads=1)
        for name, actual in model.run(feeds).items():
            if actual.dtype.kind != "f" and not np.array_equal(actual, expected[name]):
                sys.exit(f"{path.name}: qnn differs from the reference kernels")
        calls.append(functools.partial(model.run, feeds))
    times = [[median_ms(call, seconds) for call in calls] for _ in range(rounds)]
    return [statistics.median(column) * 1e3 for column in zip(*times, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", metavar="MODEL", nargs="*", type=Path)
    parser.add_argument("--target", default="host")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each engine in each round")
    records.add_arguments(parser)
    args = parser.parse_args()
    if args.write and (args.models or args.target != "host"):
        parser.error("--write takes the samples, on the host's target")
    paths = args.models or [SHARED / "models/tflite" / f"{name}.tflite" for name in SAMPLES]
    if missing := [str(path) for path in paths if not path.is_file()]:
        parser.error(f"missing: {', '.join(missing)}; name models, or set QNN_SHARED")

    rows = []
    with empty_cache():
        for path in paths:
            peer, pinned, symbolic = time_model(path, args.target, args.rounds, args.seconds)
            times = {"litert": peer, "pinned": pinned, "open": symbolic}
            speedup = {"pinned": peer / pinned, "open": peer / symbolic}
            rows.append(records.show({"model": path.stem, "us": times, "speedup": speedup}))
    means = [statistics.geometric_mean(row["speedup"][kind] for row in rows) for kind in speedup]
    print(f"Speed over LiteRT, geometric mean: {means[0]:.2f} pinned, {means[1]:.2f} open")
    if args.write:
        command = f"litert.py --rounds {args.rounds} --seconds {args.seconds}"
        records.publish(records.measured("tflite", command, rows, ["ai-edge-litert"]))
    return 0 if min(means) >= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
