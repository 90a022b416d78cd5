"""The calibration methods: each turns a histogram into the range that codes should cover."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qnn._tools.quantize.graph import Array
from qnn._tools.quantize.histogram import Histogram
from qnn._tools.quantize.options import Options

STEPS = 255
_CANDIDATES = 48
# The divergence ignores how far a clipped value moves, so by itself it clips too much.
_ENTROPY_LEAST_PERCENTILE = 99.99


class Range(NamedTuple):
    """Always contains zero, so that padding and ReLU are exact."""

    low: float = 0.0
    high: float = 0.0

    @property
    def width(self) -> float:
        return self.high - self.low

    def union(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))


def choose_range(histogram: Histogram, options: Options) -> Range:
    full = Range(histogram.low, histogram.high)
    if options.method == "minmax" or full.width == 0:
        return full
    if options.method == "percentile":
        return _percentile_range(histogram, options.percentile)
    if options.method == "entropy":
        narrowest = _percentile_range(histogram, _ENTROPY_LEAST_PERCENTILE)
        return _search(_divergence(histogram), full, narrowest)
    return _search(_squared_error(histogram), full, Range(full.low / 16, full.high / 16))


def _percentile_range(histogram: Histogram, percentile: float) -> Range:
    """Clips at most `100 - percentile` percent of the values that are not zero at each end."""
    counts, edges = histogram.counts, histogram.edges
    allowed = counts.sum() * (100 - percentile) / 100
    below = np.searchsorted(np.cumsum(counts), allowed, side="right")
    above = np.searchsorted(np.cumsum(counts[::-1]), allowed, side="right")
    low = np.clip(edges[below], histogram.low, 0)
    high = np.clip(edges[-1 - above], 0, histogram.high)
    return Range(float(low), float(high))


def _search(cost: Callable[[Range], float], widest: Range, narrowest: Range) -> Range:
    """Moves one end at a time. Of equally good ranges, the widest is safest on new data."""
    lows = dict.fromkeys(np.linspace(widest.low, narrowest.low, _CANDIDATES).tolist())
    highs = dict.fromkeys(np.linspace(widest.high, narrowest.high, _CANDIDATES).tolist())
    best = min((Range(widest.low, high) for high in highs), key=cost)
    if len(lows) > 1:
        best = min((Range(low, best.high) for low in lows), key=cost)
        best = min((Range(best.low, high) for high in highs), key=cost)
    return best


def _occupied_bins(histogram: Histogram) -> tuple[Array, Array]:
    edges, occupied = histogram.edges, histogram.counts > 0
    centers = np.clip((edges[:-1] + edges[1:]) / 2, histogram.low, histogram.high)
    return centers[occupied], histogram.counts[occupied].astype(np.float64)


def _squared_error(histogram: Histogram) -> Callable[[Range], float]:
    values, counts = _occupied_bins(histogram)

    def cost(candidate: Range) -> float:
        # Uniform rounding noise stands in for the exact error, which would fit the bins' grid.
        clipping = (values - np.clip(values, *candidate)) ** 2
        return float(counts @ (clipping + (candidate.width / STEPS) ** 2 / 12))

    return cost


def _divergence(histogram: Histogram) -> Callable[[Range], float]:
    """Kullback-Leibler divergence between the clipped values and what their codes stand for."""
    values, counts = _occupied_bins(histogram)

    def cost(candidate: Range) -> float:
        first = np.searchsorted(values, candidate.low, side="left")
        last = np.searchsorted(values, candidate.high, side="right")
        if first >= last or candidate.width == 0:
            return np.inf
        inside = counts[first:last]
        clipped = inside.copy()
        clipped[0] += counts[:first].sum()
        clipped[-1] += counts[last:].sum()
        codes = np.rint((values[first:last] - candidate.low) * (STEPS / candidate.width))
        codes = codes.astype(np.intp)
        coded = np.bincount(codes, inside)[codes] / np.bincount(codes)[codes]
        p, q = clipped / clipped.sum(), coded / coded.sum()
        return float(p @ np.log(p / q))

    return cost
