"""Noise and time by layer, as inline SVG."""

import html
import math
from collections.abc import Sequence

from qnn._support.text import printable
from qnn._tools.explain.advice import own_snr
from qnn._tools.explain.report import LayerReport

_WIDTH, _HEIGHT = 1200, 230
_LEFT, _TOP, _BOTTOM = 64, 10, 26
# Beyond these, a layer is simply exact or ruined, and would flatten the rest of the plot.
_DECIBEL_LIMITS = (-20.0, 70.0)


class _Canvas:
    def __init__(self, count: int, low: float, high: float, unit: str) -> None:
        step = _round_step((high - low) / 5)
        first, last = math.floor(low / step), math.ceil(high / step)
        self._low, self._high = first * step, last * step
        self.pitch = (_WIDTH - _LEFT) / count
        self.marks = []
        for tick in (index * step for index in range(first, last + 1)):
            y = f"{self.y(tick):.1f}"
            self.marks += [
                f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{y}" y2="{y}"/>',
                f'<text class="y" x="{_LEFT - 8}" y="{y}">{tick:g}{unit}</text>',
            ]
        every = max(int(_round_step(count / 20)), 1)
        for number in range(every, count + 1, every):
            self.marks.append(
                f'<text x="{self.x(number - 1):.1f}" y="{_HEIGHT - 8}">{number}</text>'
            )

    def x(self, index: int) -> float:
        return _LEFT + (index + 0.5) * self.pitch

    def y(self, value: float) -> float:
        fraction = min(max((value - self._low) / (self._high - self._low), 0), 1)
        return _TOP + (1 - fraction) * (_HEIGHT - _TOP - _BOTTOM)

    def link(self, index: int, row: LayerReport, value: str, shape: str) -> None:
        title = html.escape(printable(f"{row.name}: {value}"))
        self.marks.append(f'<a href="#layer-{index}"><title>{title}</title>{shape}</a>')

    def section(self, name: str, title: str, legend: dict[str, str]) -> str:
        keys = "".join(f'<span class="key {k}"></span>{text} ' for k, text in legend.items())
        return (
            f'<h2>{title}</h2>\n<p class="hint">{keys}</p>\n'
            f'<svg id="{name}" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{title}">'
            f"{''.join(self.marks)}</svg>"
        )


def noise_plot(rows: Sequence[LayerReport]) -> str:
    alone = {i: snr for i, row in enumerate(rows) if (snr := own_snr(row)) is not None}
    so_far = {i: r.snr_accumulated for i, r in enumerate(rows) if r.snr_accumulated is not None}
    if not alone:
        return ""
    values = [*alone.values(), *so_far.values()]
    low = max(min(*values, 0), _DECIBEL_LIMITS[0])
    high = max(snr for snr in (*values, 10) if snr <= _DECIBEL_LIMITS[1])
    canvas = _Canvas(len(rows), low, high, " dB")
    points = " ".join(f"{canvas.x(i):.1f},{canvas.y(snr):.1f}" for i, snr in so_far.items())
    canvas.marks.append(f'<polyline class="accumulated" points="{points}"/>')
    radius = min(max(canvas.pitch * 0.4, 2.5), 5)
    for index, snr in alone.items():
        place = f'cx="{canvas.x(index):.1f}" cy="{canvas.y(snr):.1f}" r="{radius:.1f}"'
        style = "alone" if low <= snr <= high else "alone beyond"
        canvas.link(index, rows[index], f"{snr:.1f} dB", f'<circle class="{style}" {place}/>')
    legend = {
        "alone": "the layer alone (hollow: off the scale)",
        "accumulated": "accumulated so far",
    }
    legend = legend if so_far else {"alone": "the layer's last rounding"}
    return canvas.section("noise", "Signal to noise by layer (higher is better)", legend)


def time_plot(rows: Sequence[LayerReport]) -> str:
    if not rows:
        return ""
    canvas = _Canvas(len(rows), 0, max(100 * row.time_share for row in rows) or 1, "%")
    width = min(canvas.pitch * 0.8, 60)
    for index, row in enumerate(rows):
        top = canvas.y(100 * row.time_share)
        bar = (
            f'<rect class="{row.arithmetic}" x="{canvas.x(index) - width / 2:.1f}" y="{top:.1f}" '
            f'width="{width:.1f}" height="{canvas.y(0) - top:.1f}"/>'
        )
        canvas.link(index, row, f"{row.milliseconds:.3g} ms", bar)
    legend = {kind: kind for kind in sorted({row.arithmetic for row in rows}, reverse=True)}
    return canvas.section("time", "Share of the time by layer", legend)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
