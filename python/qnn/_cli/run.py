"""`qnn run`."""

import argparse
import itertools
import zipfile
from pathlib import Path

import numpy as np

from qnn._cli import options
from qnn._runtime.feeds import format_shape
from qnn._support.containers import flattened
from qnn._support.files import replacing
from qnn._support.progress import track
from qnn._support.suffixes import check_output
from qnn._support.text import printable

HELP = "run a model on samples from files"

_SHOWN_VALUES = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_and_feeds(parser, compiled=True)
    parser.add_argument("--outputs", metavar="OUT.npz", type=Path, help="write the outputs here")


def main(args: argparse.Namespace) -> int:
    if args.outputs:
        check_output(args.outputs, ".npz", options.files_read(args))
    if args.inputs:
        outputs = _run_all(args)
    else:
        model, feeds = options.model_and_feeds(args)
        outputs = flattened(model.run(feeds))
    if args.outputs:
        _write_npz(args.outputs, outputs)
    if not args.inputs and feeds:
        print("on random inputs; give your own with --inputs")
    for name, array in outputs.items():
        values = " ".join(f"{value:.6g}" for value in array.ravel()[:_SHOWN_VALUES].astype(float))
        more = " ..." if array.size > _SHOWN_VALUES else ""
        print(f"{printable(name)}: {array.dtype} {format_shape(array.shape)} [{values}{more}]")
    return 0


def _run_all(args: argparse.Namespace) -> options.Feeds:
    """The outputs of several calls are joined along their first axis."""
    calls = options.read_calls(args)
    leading = list(itertools.islice(calls, 2))
    model = options.model_for(args, leading[0] if len(leading) == 1 else {})
    every = track(itertools.chain(leading, calls), "running")
    results = [flattened(model.run(feeds)) for feeds in every]
    if len(results) == 1:
        return results[0]
    joined = {}
    for name in dict.fromkeys(name for outputs in results for name in outputs):
        arrays = {i: np.atleast_1d(each[name]) for i, each in enumerate(results) if name in each}
        if len(arrays) == len(results) and len({x.shape[1:] for x in arrays.values()}) == 1:
            joined[name] = np.concatenate(list(arrays.values()))
        else:
            joined |= {f"{name}.{index}": array for index, array in arrays.items()}
    return joined


def _write_npz(path: Path, arrays: options.Feeds) -> None:
    """numpy.savez would take an output named `file` or `allow_pickle` for its own argument."""
    with replacing(path) as partial, zipfile.ZipFile(partial, "x") as archive:
        for name, array in arrays.items():
            if array.dtype.type.__module__ == "ml_dtypes":  # .npy files cannot name these types
                array = array.astype(np.float32 if "float" in array.dtype.name else np.int8)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
