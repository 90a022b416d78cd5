#!/usr/bin/env python3
"""Compare one symbolic compilation of a model with compilations pinned to each shape.

A classifier with a fixed input, as in the suite `images`, gets an open height and width.
"""

import argparse
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import onnx

import catalog
import engines
import measure
import qnn
import records
from records import Row
from resize import Resizer, open_image_size

SECONDS = 1.5
# Sizes to try, by the roles of a model's symbolic dimensions. The first call of all also pays for
# starting up, and each later one for a larger arena.
SIZES: dict[tuple[str, ...], list[tuple[int, ...]]] = {
    ("batch",): [(1,), (3,), (32,)],
    ("batch", "sequence"): [(1, 1), (1, 17), (1, 54), (1, 101), (1, 512), (32, 128)],
    ("batch", "sequence", "past"): [(1, 17, 0), (1, 1, 54), (1, 1, 511), (32, 1, 101)],
    ("height", "width"): [(97, 131), (224, 224), (480, 640)],
}


def rows_for(path: Path, threads: int) -> Iterator[Row]:
    model, sample = onnx.load(path), catalog.load_feeds(path)
    if not Resizer(model, sample).roles and [x.ndim for x in sample.values()] == [4]:
        open_image_size(model)
    resize = Resizer(model, sample)
    if tuple(resize.roles) not in SIZES:
        raise SystemExit(f"{path} has neither a symbolic batch dimension nor an image as its input")
    qnn.import_model(model)  # refuses a model that would be compiled again for each size
    symbolic = engines.QnnRunner(qnn.compile(model, threads=threads))
    for sizes in SIZES[tuple(resize.roles)]:
        feeds = resize(**dict(zip(resize.roles, sizes, strict=True)))
        first = measure.once_ms(partial(symbolic, feeds))
        pinned = engines.QnnRunner(qnn.compile(model, engines.shapes_of(feeds), threads=threads))
        calls = [partial(run, feeds) for run in (symbolic, pinned)]
        warm, fixed, ratio = measure.in_turns(calls, SECONDS)
        yield {
            "model": path.stem,
            "sizes": dict(zip(resize.roles, sizes, strict=True)),
            "ms": {"first": first, "open": warm, "pinned": fixed},
            "ratio": ratio,
            "same_bits": symbolic.digest(feeds) == pinned.digest(feeds),
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    catalog.add_arguments(parser, default="symbolic")
    records.add_arguments(parser)
    parser.add_argument("--threads", type=int, default=1, metavar="N")
    args = parser.parse_args()
    if args.write and (args.models not in (["symbolic"], ["images"]) or args.threads != 1):
        parser.error("--write takes the suite symbolic or images, on one thread")
    rows: list[Row] = []
    for path in catalog.locate(args):
        with measure.empty_cache():
            rows += map(records.show, rows_for(path, args.threads))
    if args.write:
        records.publish(records.measured(args.models[0], f"symbolic.py {args.models[0]}", rows))
    return int(not all(row["same_bits"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
