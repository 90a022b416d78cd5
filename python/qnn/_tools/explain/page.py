"""The report as one HTML page that needs no other file."""

import base64
import hashlib
import html
from collections.abc import Iterable
from importlib import resources

from qnn._support.text import printable
from qnn._tools.explain import cells
from qnn._tools.explain.advice import own_snr
from qnn._tools.explain.plots import noise_plot, time_plot
from qnn._tools.explain.report import LayerReport, Report, Tensor


def render_html(report: Report) -> str:
    assets = resources.files("qnn._tools.explain")
    style, script = (assets.joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{_text(report.model)} - qnn explain</title>
<style>{style}</style>
</head>
<body>
<h1>{_text(report.model)}</h1>
<p>{" ".join(map(_text, cells.summary(report)))}</p>
<h2>Changes most worth making</h2>
<ul id="suggestions">{"".join(f"<li>{_text(text)}</li>" for text in cells.closing(report))}</ul>
{noise_plot(report.layers)}
{time_plot(report.layers)}
<h2>Layers</h2>
<p class="hint">Click a heading to sort, or a mark in a plot to find its layer.</p>
{_table(report)}
<script>{script}</script>
</body>
</html>
"""


def _table(report: Report) -> str:
    rows = [_row(index, row) for index, row in enumerate(report.layers)]
    titles = [title for title in next(iter(rows), {}) if any(row[title][0] for row in rows)]
    head = "".join(f'<th scope="col"><button>{title}</button></th>' for title in titles)
    flagged = {name for suggestion in report.suggestions for name in suggestion.layers}
    body = []
    for index, (layer, row) in enumerate(zip(report.layers, rows, strict=True)):
        mark = ' class="flagged"' if layer.name in flagged else ""
        content = "".join(_cell(*row[title]) for title in titles)
        body.append(f'<tr id="layer-{index}"{mark}>{content}</tr>\n')
    return f"<table>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{''.join(body)}</tbody>\n</table>"


def _row(index: int, row: LayerReport) -> dict[str, tuple[str, float | None]]:
    """By column, the cell's markup and the number to sort by."""
    saturated = row.rounding.saturated if row.rounding else None
    fused = [f"fused with {', '.join(row.fused_with)}"] if row.fused_with else []
    return {
        "#": (str(index + 1), index),
        "Layer": (f'<span class="name">{_text(row.name)}</span>{_small(fused)}', None),
        "Op": (_text(row.op), None),
        "Runs in": (row.arithmetic + _small(cells.notes(row)), None),
        "Input": (_tensors(row.inputs), None),
        "Weights": (_tensors([row.weights] if row.weights else []), None),
        "Output": (_tensors([row.output]), None),
        "Time": (_text(cells.percent(row.time_share)), row.time_share),
        "Saturated": (_text(cells.percent(saturated, 2)), saturated),
        "dB alone": (cells.decibels(own_snr(row)), own_snr(row)),
        "dB so far": (cells.decibels(row.snr_accumulated), row.snr_accumulated),
    }


def _cell(markup: str, number: float | None) -> str:
    return f"<td>{markup}</td>" if number is None else f'<td data-number="{number}">{markup}</td>'


def _tensors(tensors: list[Tensor]) -> str:
    details = []
    for tensor in tensors:
        parts = {"scale": cells.scale(tensor), "zero": cells.zero_point(tensor)}
        details.append(", ".join(f"{label} {text}" for label, text in parts.items() if text))
    dtypes = ", ".join(dict.fromkeys(tensor.dtype for tensor in tensors))
    markup = dtypes + _small(dict.fromkeys(filter(None, details)))
    return markup and f'<span class="tensor">{markup}</span>'


def _small(lines: Iterable[str]) -> str:
    return "".join(f"<small>{_text(line)}</small>" for line in lines)


def _text(text: str) -> str:
    return html.escape(printable(text))
