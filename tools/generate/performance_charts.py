"""The README's chart: every engine's speed on every model, relative to the fastest peer."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

import engines
import report
from records import Record

COLORS = {"qnn": "#0b62d6", "ort": "#e69f00", "ort-exact": "#f3d28a", "openvino": "#8c8c8c"}


def draw(record: Record, digest: str, path: Path) -> None:
    counts = dict.fromkeys(row["threads"] for row in record.rows)
    runs = {n: [row["ms"] for row in record.rows if row["threads"] == n] for n in counts}
    models = list(dict.fromkeys(row["model"] for row in record.rows))
    names = list(record.rows[0]["ms"])
    figure = Figure((9, 1.4 + 0.17 * len(models) * (len(names) + 0.5)), layout="constrained")
    panels = figure.subplots(1, len(runs), sharex=True, sharey=True, squeeze=False)[0]
    height = 0.84 / len(names)
    for panel, (threads, run) in zip(panels, runs.items(), strict=True):
        for slot, name in enumerate(names):
            speeds, labels = [], []
            for outcomes in run:  # milliseconds, or the word for a failure
                times = {key: ms for key, ms in outcomes.items() if not isinstance(ms, str)}
                fastest = min((ms for key, ms in times.items() if key != "qnn"), default=None)
                ms = times.get(name)
                speeds.append((fastest or ms) / ms if ms else 0)
                labels.append(f"{report.figure(ms)} ms" if ms else outcomes[name])
            rows = [row + (slot - (len(names) - 1) / 2) * height for row in range(len(run))]
            bars = panel.barh(rows, speeds, height, color=COLORS[name], label=engines.TITLES[name])
            panel.bar_label(bars, labels, padding=3, fontsize=7.5)
        panel.axvline(1, color="black", linewidth=0.6, linestyle=":")
        panel.set_title(report.thread_count(threads), fontsize=10)
        panel.set_xlabel("speed relative to the fastest peer (longer is faster)", fontsize=9)
        panel.margins(x=0.16, y=0.02)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=9)
        panel.tick_params(axis="y", length=0)
    panels[0].set_yticks(range(len(models)), models)
    panels[0].invert_yaxis()
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=len(names), frameon=False)
    versions = ", ".join(map(" ".join, {"qnn": record.qnn, **record.peers}.items()))
    caption = f"{record.cpu}\n{versions}; median call, pinned shapes, no tuning"
    figure.supxlabel(caption, fontsize=7.5, color="#555555")
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "qnn"}):
        figure.savefig(path, metadata={"Date": None, "Identifier": digest})
