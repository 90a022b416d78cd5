"""Gives each coded tensor its scale and zero point, shared where codes are only moved."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from qnn._tools.quantize.placement import Placement
from qnn._tools.quantize.ranges import STEPS, Range

# The product of two such scales, which is the scale of a bias, is still a normal float32.
SMALLEST_SCALE = 2.0**-60
# To spare a requantization on the way to a concat, a tensor's other readers may lose one bit.
_MOST_WIDENING = 2.0


@dataclass(frozen=True)
class Encoding:
    scale: np.float32
    zero_point: np.integer[Any]

    @classmethod
    def covering(cls, span: Range, dtype: str) -> "Encoding":
        # A tensor that was always zero gets [0, 1]; any range holds it exactly.
        scale = np.float32(max((span.width or 1.0) / STEPS, SMALLEST_SCALE))
        zero_point = np.iinfo(dtype).min + min(round(-span.low / float(scale)), STEPS)
        return cls(scale, np.dtype(dtype).type(zero_point))

    def saturates_within(self, low: float, high: float) -> bool:
        """Whether clipping to [low, high] beforehand would leave every code unchanged."""
        limits = np.iinfo(self.zero_point.dtype)
        with np.errstate(over="ignore"):
            ends = np.rint(np.array([low, high], np.float32) / self.scale) + int(self.zero_point)
        return bool(ends[0] <= limits.min and ends[1] >= limits.max)


def choose_encodings(
    placement: Placement, ranges: Mapping[str, Range], dtype: str
) -> dict[str, Encoding]:
    """A tensor that only movers read needs no range of its own: it takes that of their results."""
    leaders = {name: name for name in placement.coded}
    needed = {name: ranges[name] for layer in placement.layers for name in layer.coded_inputs}

    def leader_of(name: str) -> str:
        while leaders[name] != name:
            name = leaders[name]
        return name

    for mover in reversed(placement.movers):
        for result in filter(leaders.__contains__, mover.node.output):
            for operand in mover.coded_inputs:
                ours, theirs = leader_of(operand), leader_of(result)
                spans = [needed[name] for name in (ours, theirs) if name in needed]
                merged = spans[0].union(spans[-1])
                own_width = needed.get(ours, Range()).width
                if not own_width or merged.width <= _MOST_WIDENING * own_width:
                    leaders[ours] = theirs
                    needed[theirs] = merged
    return {
        name: Encoding.covering(needed.get(leader_of(name), ranges[name]), dtype)
        for name in leaders
    }
