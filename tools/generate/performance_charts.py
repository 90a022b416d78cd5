"""The README's charts: a group of bars for each model, with a bar for each engine."""

from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

import decoder_engines
import decoder_tables
import engines
import report
from records import Record, Row

COLORS = {"qnn": "#0b62d6", "ort": "#e69f00", "ort-exact": "#f3d28a", "openvino": "#8c8c8c"}
COLORS |= {"genai": COLORS["ort"], "llama": COLORS["openvino"]}
TITLES = engines.TITLES | decoder_engines.TITLES

# Each engine's length and label.
Group = dict[str, tuple[float, str]]


@dataclass(frozen=True)
class Chart:
    models: list[str]
    panels: dict[str, list[Group]]  # by title
    axis: str
    is_relative: bool = False


def _relative_speeds(row: Row) -> Group:
    times = {name: ms for name, ms in row["ms"].items() if not isinstance(ms, str)}
    fastest = min((ms for name, ms in times.items() if name != "qnn"), default=None)
    return {
        name: ((fastest or ms) / ms, f"{report.figure(ms)} ms") if name in times else (0, ms)
        for name, ms in row["ms"].items()
    }


def _zoo(run: Record) -> Chart:
    panels: dict[str, list[Group]] = {}
    for row in run.rows:
        panels.setdefault(report.thread_count(row["threads"]), []).append(_relative_speeds(row))
    models = list(dict.fromkeys(row["model"] for row in run.rows))
    return Chart(models, panels, "speed relative to the fastest peer", is_relative=True)


def _decoders(run: Record) -> Chart:
    rows = decoder_tables.after_short_prompt(run)
    titles = {"prompt": f"Reading a prompt of {rows[0]['tokens']} tokens", "decoding": "Decoding"}
    panels = {
        title: [{name: (x, report.figure(x)) for name, x in row[phase].items()} for row in rows]
        for phase, title in titles.items()
    }
    return Chart([*map(decoder_tables.label, rows)], panels, "tokens per second")


def draw(run: Record, digest: str, path: Path) -> None:
    chart = {"zoo": _zoo, "decoders": _decoders}[run.benchmark](run)
    names, count = list(next(iter(chart.panels.values()))[0]), len(chart.models)
    figure = Figure((9, 1.4 + 0.17 * count * (len(names) + 0.5)), layout="constrained")
    panels = figure.subplots(1, len(chart.panels), sharex=chart.is_relative, sharey=True)
    height = 0.84 / len(names)
    for panel, (title, groups) in zip(panels, chart.panels.items(), strict=True):
        for slot, name in enumerate(names):
            lengths, labels = zip(*(group[name] for group in groups), strict=True)
            rows = [row + (slot - (len(names) - 1) / 2) * height for row in range(count)]
            bars = panel.barh(rows, lengths, height, color=COLORS[name], label=TITLES[name])
            panel.bar_label(bars, labels, padding=3, fontsize=7.5)
        if chart.is_relative:
            panel.axvline(1, color="black", linewidth=0.6, linestyle=":")
        panel.set_title(title, fontsize=10)
        panel.set_xlabel(f"{chart.axis} (longer is faster)", fontsize=9)
        panel.margins(x=0.16, y=0.02)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=9)
        panel.tick_params(axis="y", length=0)
    panels[0].set_yticks(range(count), chart.models)
    panels[0].invert_yaxis()
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=len(names), frameon=False)
    versions = ", ".join(map(" ".join, {"qnn": run.qnn, **run.peers}.items()))
    figure.supxlabel(f"{run.cpu}\n{versions}; medians, no tuning", fontsize=7.5, color="#555555")
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "qnn"}):
        figure.savefig(path, metadata={"Date": None, "Identifier": digest})
