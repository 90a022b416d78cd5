"""How far a model's outputs are from the float model's."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from qnn._tools.quantize.graph import Array

Pairs = Iterable[tuple[Mapping[str, Array], Mapping[str, Array]]]  # expected, then actual


def relative_error(pairs: Pairs) -> float:
    """The relative L2 distance over all samples, of the worst output."""
    noise: dict[str, float] = defaultdict(float)
    signal: dict[str, float] = defaultdict(float)
    for expected, actual in pairs:
        for name in expected:
            wanted = expected[name].astype(np.float64)
            if actual[name].shape != wanted.shape:
                return math.inf
            noise[name] += float(np.sum((actual[name] - wanted) ** 2))
            signal[name] += float(np.sum(wanted**2))
    if not all(math.isfinite(noise[n]) and (signal[n] or not noise[n]) for n in noise):
        return math.inf
    return max(math.sqrt(noise[name] / (signal[name] or 1)) for name in noise)


def divergence(pairs: Pairs) -> float:
    """The mean Kullback-Leibler divergence of the distributions that logits stand for."""
    total, count = 0.0, 0
    for expected, actual in pairs:
        for name, logits in expected.items():
            width = logits.shape[-1]
            for ours, theirs in zip(
                logits.reshape(-1, width), actual[name].reshape(-1, width), strict=True
            ):
                p, q = ours - ours.max(), theirs - theirs.max()
                odds = np.exp(p)
                mass, other_mass = float(odds.sum()), float(np.exp(q).sum())
                total += float(odds @ (p - q)) / mass + math.log(other_mass / mass)
                count += 1
    return max(total / count, 0.0) if math.isfinite(total) else math.inf
