"""Chooses each next token from the logits."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnn._support.errors import QnnError
from qnn._support.text_files import Config

# Each option's neutral value, what it must be, and the test of that.
_OPTIONS: dict[str, tuple[float, str, Any]] = {
    "temperature": (1, "0 or more", lambda x: 0 <= x < math.inf),
    "top_k": (0, "a whole number, 0 or more", lambda x: x >= 0 and isinstance(x, Integral)),
    "top_p": (1, "above 0 and at most 1", lambda x: 0 < x <= 1),
    "min_p": (0, "from 0 to 1", lambda x: 0 <= x <= 1),
    "repetition_penalty": (1, "above 0", lambda x: 0 < x < math.inf),
}


class Sampler:
    """Options that are None come from `defaults`, a folder's settings."""

    def __init__(self, defaults: Config, seed: int | None, **given: Any) -> None:
        values = {}
        for name, (neutral, demand, holds) in _OPTIONS.items():
            value = given[name]
            if value is None:
                # Folders turn an option off with a number outside its range, such as a top_p of 0.
                value = defaults.number(name)
                value = value if value is not None and holds(value) else neutral
            elif not isinstance(value, Real) or not holds(value):
                raise QnnError(f"{name} must be {demand}, not {value!r}")
            values[name] = value
        if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
            raise QnnError(f"seed must be a whole number, 0 or more, not {seed!r}")
        asks = any(given[name] is not None for name in ("temperature", "top_k", "top_p", "min_p"))
        self._temperature = values["temperature"] if asks or defaults.flag("do_sample") else 0
        self._top_k, self._top_p, self._min_p = values["top_k"], values["top_p"], values["min_p"]
        if given["top_k"] is None and self._top_k == 1 and asks:
            self._top_k = 0  # how older GenAI folders say that they do not sample
        self._penalty = values["repetition_penalty"]
        self._random = np.random.default_rng(seed)

    def choose(self, logits: NDArray[Any], earlier: Collection[int]) -> int:
        if self._penalty != 1:
            logits, seen = logits.astype(np.float64), list(earlier)
            logits[seen] *= np.where(logits[seen] > 0, 1 / self._penalty, self._penalty)
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise QnnError("the model's logits are not finite; export or download it again")
        if self._temperature == 0:
            return best
        tokens = np.arange(len(logits))
        if 0 < self._top_k < len(logits):
            tokens = np.flatnonzero(logits >= np.partition(logits, -self._top_k)[-self._top_k])
        with np.errstate(over="ignore"):
            weights = np.exp((logits[tokens].astype(np.float64) - logits[best]) / self._temperature)
        if self._top_p < 1:
            # Tokens this light cannot be in the nucleus, and would be most of what is sorted.
            total = weights.sum()
            heavy = np.flatnonzero(weights >= (1 - self._top_p) * total / (2 * len(weights)))
            order = heavy[np.argsort(-weights[heavy], kind="stable")]
            order = order[: np.searchsorted(np.cumsum(weights[order]), self._top_p * total) + 1]
            tokens, weights = tokens[order], weights[order]
        ends = np.cumsum(np.where(weights >= self._min_p, weights, 0))
        return int(tokens[np.searchsorted(ends, self._random.random() * ends[-1], "right")])
