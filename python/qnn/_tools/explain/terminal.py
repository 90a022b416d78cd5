"""The report as text."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from qnn._support.text import printable
from qnn._tools.explain import cells
from qnn._tools.explain.advice import rank
from qnn._tools.explain.report import LayerReport, Report

_NAME_WIDTH = 44
_TEXT_WIDTH = 100
_RANKED = 5
_LEFT_ALIGNED = ("layer", "op", "runs in", "types", "fused with")


def render_text(report: Report) -> str:
    lines = [*_table(report.layers), "", *cells.summary(report)]
    if ranked := rank(report.layers)[:_RANKED]:
        basis = "" if report.float_model else ", by their last rounding"
        lines += ["", f"Noisiest layers{basis}:"]
        lines += [
            f"  {place}. {cells.decibels(snr):>6} dB  {cells.shortened(row.name)}"
            for place, (snr, row) in enumerate(ranked, 1)
        ]
    lines += ["", "Changes most worth making:"]
    for text in cells.closing(report):
        lines += textwrap.wrap(
            printable(text),
            _TEXT_WIDTH,
            initial_indent="  - ",
            subsequent_indent="    ",
            break_long_words=False,
            break_on_hyphens=False,
        )
    return "\n".join(map(printable, lines))


def _table(rows: Sequence[LayerReport]) -> list[str]:
    columns = {
        "layer": _short_names([row.name for row in rows]),
        "op": [row.op for row in rows],
        "runs in": [row.arithmetic for row in rows],
        "types": [cells.types(row) for row in rows],
        "scale": [cells.scale(row.output) for row in rows],
        "zero": [cells.zero_point(row.output) for row in rows],
        "time": [cells.percent(row.time_share) for row in rows],
        "saturated": [cells.percent(r.rounding.saturated, 2) if r.rounding else "" for r in rows],
        "dB alone": [cells.decibels(row.snr_alone) for row in rows],
        "dB so far": [cells.decibels(row.snr_accumulated) for row in rows],
        "fused with": [_fused(row) for row in rows],
    }
    padded = []
    for title, texts in columns.items():
        if any(texts):
            align = "<" if title in _LEFT_ALIGNED else ">"
            width = max(map(len, [title, *texts]))
            padded.append([f"{text:{align}{width}}" for text in (title, *texts)])
    header, *body = ["  ".join(line).rstrip() for line in zip(*padded, strict=True)] or [""]
    lines = [header]
    for row, line in zip(rows, body, strict=True):
        lines += [line, *(f"    {note}" for note in cells.notes(row))]
    return lines


def _short_names(names: Sequence[str]) -> list[str]:
    """A name that is too long loses the parts of its path that most other names have too."""
    paths = [name.split("/") for name in names]
    counts = Counter(part for path in paths for part in set(path))
    short = []
    for path in paths:
        plain = [part for part in path[:-1] if not any(map(str.isdigit, part))]
        for part in sorted(plain, key=lambda part: -counts[part]):
            if len("/".join(path)) > _NAME_WIDTH and counts[part] > 1:
                path.remove(part)
        short.append(cells.shortened("/".join(path), _NAME_WIDTH))
    return short


def _fused(row: LayerReport) -> str:
    """Exporters name nodes by their path in the network, so the shared part is left out."""
    shared = row.name.split("/")[:-1]
    names = []
    for name in row.fused_with:
        parts = name.split("/")
        skipped = sum(parts[:n] == shared[:n] for n in range(1, len(parts)))
        names.append(cells.shortened("/".join(parts[skipped:]), 24))
    return ", ".join(names if len(names) <= 3 else [*names[:2], f"{len(names) - 2} more"])
