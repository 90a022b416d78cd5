"""`qnn bench`."""

import argparse
import json
import time
from collections.abc import Callable

import numpy as np

from qnn._cli import options
from qnn._runtime.feeds import format_shape
from qnn._support.text import printable

HELP = "measure how long a call takes"

_FEWEST_RUNS = 5
_WARM_UP_SHARE = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_and_feeds(parser, compiled=True)
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "--seconds", type=options.positive_float, default=2.0, help="how long to measure (2)"
    )
    length.add_argument("--runs", type=options.positive_int, help="measure this many calls instead")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def main(args: argparse.Namespace) -> int:
    given = next(options.read_calls(args)) if args.inputs else None
    start = time.perf_counter()
    model, feeds = options.model_and_feeds(args, given)
    model.run(feeds)
    first_result = time.perf_counter() - start

    seconds = 0 if args.runs else args.seconds
    _measure(lambda: model.run(feeds), 1, seconds * _WARM_UP_SHARE)
    times = _measure(lambda: model.run(feeds), args.runs or _FEWEST_RUNS, seconds)
    best, median, slow = (np.percentile(times, [0, 50, 90]) * 1e3).tolist()
    if args.json:
        figures = {
            "model": str(args.model),
            "target": model.target,
            "threads": model.threads,
            "shapes": {name: array.shape for name, array in feeds.items()},
            "first_result_s": first_result,
            "runs": len(times),
            "min_ms": best,
            "median_ms": median,
            "p90_ms": slow,
        }
        print(json.dumps(figures, indent=1))
        return 0
    print(f"{args.model}: {model.target}, {model.threads} thread{'s' * (model.threads > 1)}")
    for name, array in feeds.items():
        print(f"  {printable(name)}: {array.dtype} {format_shape(array.shape)}")
    print(f"first result after {first_result:.2f} s")
    print(f"median {median:.4g} ms, min {best:.4g} ms, p90 {slow:.4g} ms over {len(times)} runs")
    return 0


def _measure(call: Callable[[], object], runs: int, seconds: float) -> list[float]:
    """The times of at least `runs` calls that last at least `seconds` in all."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < runs or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times
