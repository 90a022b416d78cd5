#!/usr/bin/env python3
"""Render the manual's measured figures and charts from the runs in tools/bench/results."""

import argparse
import contextlib
import hashlib
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))

import decoder_tables
import performance_tables as tables
import records
import report

# By page, then by the name in the block's markers.
BLOCKS = {
    "README.md": {"speed": tables.headline, "decoders": decoder_tables.headline},
    "docs/language-models.md": {"decoders": decoder_tables.tables},
    "docs/performance.md": {
        "speed": tables.speed,
        "times": tables.times,
        "tflite": tables.tflite,
        "published": tables.published,
        "open-shapes": tables.open_shapes,
        "sentences": tables.sentences,
        "footprint": tables.footprint,
        "overhead": tables.overhead,
        "inner-loops": tables.inner_loops,
        "sources": tables.sources,
    },
}
# The benchmark that each shows.
CHARTS = {"docs/speed.svg": "zoo", "docs/language-models.svg": "decoders"}
CHART_CODE = Path(__file__).with_name("performance_charts.py")


def update(root: Path, runs: tables.Runs, write: bool) -> list[str]:
    """Returns the files that were out of date."""
    stale = []
    for name, blocks in BLOCKS.items():
        text = before = (root / name).read_text("utf-8")
        for block, render in blocks.items():
            with contextlib.suppress(tables.NotMeasured):
                text = report.with_block(text, block, render(runs))
        if text != before:
            stale.append(name)
            if write:
                (root / name).write_text(text, "utf-8")
    for name, benchmark in CHARTS.items():
        if not tables.of(runs, benchmark):
            continue
        # A chart's bytes vary with Matplotlib's version, so it carries a digest of its sources.
        run, path = tables.latest(runs, benchmark), root / name
        digest = hashlib.sha256(repr(run).encode() + CHART_CODE.read_bytes()).hexdigest()
        if not path.exists() or digest not in path.read_text("utf-8"):
            stale.append(name)
            if write:
                import performance_charts  # checking needs no Matplotlib

                performance_charts.draw(run, digest, path)
    return stale


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a file is out of date")
    check = parser.parse_args().check
    stale = update(report.ROOT, records.load(), write=not check)
    if check and stale:
        script = f"tools/generate/{Path(__file__).name}"
        print(f"out of date: {', '.join(stale)}; run {script}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
