"""`qnn tune`."""

import argparse

from qnn._cli import options
from qnn._compiler import tuning_records
from qnn._tools.tune import Tuner

HELP = "search for faster tiles on this machine, for later compilations to use"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_and_feeds(parser)
    parser.add_argument(
        "--seconds", type=options.positive_float, default=60.0, help="time budget (default: 60)"
    )
    parser.add_argument(
        "--symbolic",
        action="store_true",
        help="tune the compilation that leaves sizes open, timing it at the sizes given",
    )


def main(args: argparse.Namespace) -> int:
    options.require_source(args.model, "tune its source, then compile it again")
    model, feeds = options.model_and_feeds(args)
    tuner = Tuner(
        args.model, feeds, model.target, args.threads, args.cut, args.symbolic, args.signature
    )
    del model
    try:
        finished = tuner.run(args.seconds)
    finally:
        _print_improvements(tuner)
    if not tuner.tried:
        print("the model has no convolution or matmul with a tile to choose")
    else:
        tiles = sum(len(tried) - 1 for tried in tuner.tried.values())
        ending = "" if finished else "; the time ran out, so a larger --seconds may find more"
        print(
            f"tried {tiles} tiles and improved {len(tuner.improvements)} of {len(tuner.tried)} "
            f"signatures{ending}"
        )
    return 0


def _print_improvements(tuner: Tuner) -> None:
    if not tuner.improvements:
        return
    print(f"{'time':>5}  {'was':12} {'now':12} signature")
    for gain in sorted(tuner.improvements.values(), key=lambda gain: gain.ratio):
        before, after = ("x".join(map(str, tile)) for tile in (gain.before, gain.after))
        print(f"{gain.ratio - 1:+5.0%}  {before:12} {after:12} {gain.signature}")
    print(f"stored in {tuning_records.path(tuner.target)}")
