"""`qnn demo`."""

import argparse
import statistics
import sys
import time
import timeit
from pathlib import Path

import qnn
from qnn._api.compile import compile_model
from qnn._cli import options
from qnn._cli.verify import summary
from qnn._support.files import write_atomically
from qnn._support.suffixes import check_output
from qnn._tools import demo
from qnn._tools.verify import verify

HELP = "compile a small built-in network, check it against the reference and time it"

_CALLS = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_target(parser)
    options.add_threads(parser)
    parser.add_argument(
        "--save", metavar="OUT.onnx", type=Path, help="write the network, to try other commands on"
    )


def main(args: argparse.Namespace) -> int:
    network, feeds = demo.build_model(), demo.sample_feeds()
    if args.save:
        check_output(args.save, ".onnx")
        write_atomically(args.save, [network.SerializeToString()])
    shape = "x".join(map(str, demo.INPUT_SHAPE))
    print(f"An 8-bit residual network with random weights, from {shape} to {demo.CLASSES} classes.")

    module = qnn.import_model(network)
    start = time.perf_counter()
    model = compile_model(module, target=args.target, threads=args.threads, cache=False)
    print(f"Compiled for {model.target} in {time.perf_counter() - start:.2f} s.")

    report = verify(module, feeds, args.target, args.threads)
    print(summary(report), file=sys.stdout if report.passed else sys.stderr)
    if not report.passed:
        return 1

    seconds = statistics.median(timeit.repeat(lambda: model.run(feeds), number=1, repeat=_CALLS))
    threads = "1 thread" if model.threads == 1 else f"{model.threads} threads"
    print(f"One call takes {seconds * 1e3:.3f} ms on {threads} (median of {_CALLS}).")
    return 0
