"""The distribution of a tensor's values, gathered in one pass and in fixed memory."""

import math

import numpy as np

from qnn._tools.quantize.graph import Array

_BINS = 8192
_CHUNK = 1 << 16  # keeps the temporaries in cache


class Histogram:
    """Bins cover [-reach, reach). The reach is a power of two, so growing merges whole bins.

    Zeros are counted apart: every range represents them exactly, and a ReLU makes so many that
    they would swamp their bin.
    """

    def __init__(self, binned: bool) -> None:
        self.low = 0.0
        self.high = 0.0
        self.zeros = 0
        self.counts = np.zeros(_BINS if binned else 0, np.int64)
        self._exponent = -126

    @property
    def edges(self) -> Array:
        return np.linspace(-1, 1, _BINS + 1) * 2.0**self._exponent

    def add(self, values: Array) -> bool:
        """Count `values`, or return False if one is not finite."""
        low, high = float(values.min(initial=0)), float(values.max(initial=0))
        if not math.isfinite(high - low):
            return False
        self.low, self.high = min(self.low, low), max(self.high, high)
        if self.counts.size and high > low:
            self._grow(math.frexp(max(-low, high))[1])
        if self.counts.size:
            self._count(values.reshape(-1))
        return True

    def _grow(self, exponent: int) -> None:
        for _ in range(min(exponent - self._exponent, _BINS.bit_length())):
            self.counts = np.pad(self.counts.reshape(-1, 2).sum(axis=1), _BINS // 4)
        self._exponent = max(self._exponent, exponent)

    def _count(self, values: Array) -> None:
        per_unit = np.float64(_BINS // 2 * 2.0**-self._exponent)
        for start in range(0, values.size, _CHUNK):
            chunk = values[start : start + _CHUNK]
            bins = np.floor(chunk * per_unit).astype(np.intp) + _BINS // 2
            zeros = int(np.count_nonzero(chunk == 0))
            self.counts += np.bincount(bins, minlength=_BINS)
            self.counts[_BINS // 2] -= zeros
            self.zeros += zeros
