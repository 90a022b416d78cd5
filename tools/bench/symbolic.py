#!/usr/bin/env python3
"""Compare one symbolic compilation of a model with compilations pinned to each shape."""

import argparse
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import catalog
import engines
import measure
import qnn
import report
from resize import Resizer

SECONDS = 1.5
# Sizes to try, by the roles of a model's symbolic dimensions. The first call of all also pays for
# starting up, and each later one for a larger arena.
SIZES: dict[tuple[str, ...], list[tuple[int, ...]]] = {
    ("batch",): [(1,), (3,), (32,)],
    ("batch", "sequence"): [(1, 1), (1, 17), (1, 54), (1, 101), (1, 512), (32, 128)],
    ("batch", "sequence", "past"): [(1, 17, 0), (1, 1, 54), (1, 1, 511), (32, 1, 101)],
}


def rows_for(path: Path, threads: int) -> Iterator[list[str]]:
    resize, symbolic = Resizer(path), qnn.compile(path, threads=threads)
    if tuple(resize.roles) not in SIZES:
        raise SystemExit(f"{path} has no symbolic batch dimension")
    for sizes in SIZES[tuple(resize.roles)]:
        feeds = resize(**dict(zip(resize.roles, sizes, strict=True)))
        first = measure.once_ms(partial(symbolic.run, feeds))
        pinned = qnn.compile(path, engines.shapes_of(feeds), threads=threads)
        outputs = zip(symbolic.run(feeds).values(), pinned.run(feeds).values(), strict=True)
        same = all(a.shape == b.shape and a.tobytes() == b.tobytes() for a, b in outputs)
        calls = [partial(model.run, feeds) for model in (symbolic, pinned)]
        warm, fixed, ratio = measure.in_turns(calls, SECONDS)
        shape = ", ".join(f"{role} {size}" for role, size in zip(resize.roles, sizes, strict=True))
        times = map(report.figure, (first, warm, fixed))
        yield [f"`{path.stem}`", shape, *times, report.ratio(ratio), "yes" if same else "no"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    catalog.add_arguments(parser, default="symbolic")
    report.add_arguments(parser)
    parser.add_argument("--threads", type=int, default=1, metavar="N")
    args = parser.parse_args()
    rows = []
    for path in catalog.locate(args):
        with measure.empty_cache():
            for row in rows_for(path, args.threads):
                print(*row, sep="  ", flush=True)
                rows.append(row)
    header = ["Model", "Sizes", "First call, ms", "Warm, ms", "Pinned, ms", "Warm / pinned"]
    method = (
        f"{report.provenance(['qnn'], 'symbolic.py')} One symbolic compilation per model meets "
        f"its sizes in the order listed, on {report.thread_count(args.threads)}; batches have "
        f"padded masks. It takes turns with the pinned model, for {SECONDS} s or more. Times and "
        "their ratio are each the median over those rounds."
    )
    table = report.table([*header, "Same bits"], rows, labels=2)
    report.publish("symbolic", [table, method], args.write)
    return any(row[-1] == "no" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
