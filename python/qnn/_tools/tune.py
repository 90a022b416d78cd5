"""Searches for faster tiles and algorithms on this machine.

A round compiles the whole model with one new tile for every signature and times it step by step,
so one compilation tries many tiles, each among its real neighbours and cache contents.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnn._api.compile import compile_model
from qnn._api.model import Model
from qnn._compiler import tuning_records
from qnn._compiler.tuning_records import Tile
from qnn._support.containers import flattened
from qnn._support.errors import QnnError
from qnn._support.progress import Progress
from qnn._tools import timing

Feeds = Mapping[str, NDArray[Any]]
Tiles = dict[str, Tile]

# A tile wins if it takes at most this share of the time in three quarters of the paired runs.
_WINNING_RATIO = 0.98
_LEAST_PAIRS, _MOST_PAIRS, _RACE_SECONDS = 9, 200, 0.25


@dataclass(frozen=True)
class Improvement:
    signature: str
    before: Tile
    after: Tile
    # The new tile's time as a share of the old one's.
    ratio: float


@dataclass
class _Build:
    model: Model
    # What the compiler was asked for, and what it used after clamping.
    requested: Tiles
    tiles: Tiles
    steps: dict[str, list[int]]
    output_bits: list[bytes]


@dataclass
class Tuner:
    """`improvements` always lists what has been stored, also after an interruption."""

    source: Any
    feeds: Feeds
    target: str
    threads: int | None = None
    outputs: list[str] | None = None
    # A signature holds its product's sizes, so a symbolic compilation needs records of its own.
    symbolic: bool = False
    model_signature: str | None = None
    improvements: dict[str, Improvement] = field(default_factory=dict, init=False)
    tried: dict[str, set[Tile]] = field(default_factory=dict, init=False)

    def run(self, seconds: float) -> bool:
        """Returns whether the search finished. Otherwise the time ran out."""
        start = time.monotonic()
        with Progress("tuning", seconds) as progress:
            best = self._build(tuning_records.load(self.target))
            self.tried = {signature: {tile} for signature, tile in best.tiles.items()}
            round_seconds = time.monotonic() - start

            def has_time() -> bool:
                elapsed = time.monotonic() - start
                progress.update(elapsed, f"{len(self.improvements)} of {len(self.tried)} improved")
                return elapsed + round_seconds < seconds

            while candidates := self._next_candidates(best):
                if not has_time():
                    return False
                round_start = time.monotonic()
                winners = self._race(best, self._build(best.requested | candidates))[0]
                round_seconds = time.monotonic() - round_start
                self._mark_tried(candidates)
                best = self._confirm(best, {name: candidates[name] for name in winners}, has_time)
        return True

    def _next_candidates(self, best: _Build) -> Tiles:
        untried = {
            signature: next((t for t in _neighbours(tile) if t not in self.tried[signature]), None)
            for signature, tile in best.tiles.items()
        }
        return {signature: tile for signature, tile in untried.items() if tile}

    def _mark_tried(self, tiles: Tiles) -> None:
        for signature, tile in tiles.items():
            self.tried[signature].add(tile)

    def _confirm(self, best: _Build, winners: Tiles, has_time: Callable[[], bool]) -> _Build:
        """Keeps the winners only if all win again in a new build, and the whole model gains.

        Among many noisy measurements some win by chance, and a tile can slow the steps around it.
        """
        while winners and has_time():
            challenger = self._build(best.requested | winners)
            ratios, whole_ratio = self._race(best, challenger)
            if ratios.keys() != winners.keys():
                winners = {name: tile for name, tile in winners.items() if name in ratios}
            elif whole_ratio < 1:
                self._keep(best, challenger, ratios)
                return challenger
            else:
                break
        return best

    def _keep(self, old: _Build, new: _Build, ratios: dict[str, float]) -> None:
        tiles = {signature: new.tiles[signature] for signature in ratios}
        tuning_records.store(self.target, tiles)
        self._mark_tried(tiles)
        for signature, tile in tiles.items():
            earlier = self.improvements.get(signature)
            before, ratio = (
                (earlier.before, earlier.ratio) if earlier else (old.tiles[signature], 1)
            )
            self.improvements[signature] = Improvement(
                signature, before, tile, ratio * ratios[signature]
            )

    def _build(self, requested: Tiles) -> _Build:
        shapes = None if self.symbolic else {name: x.shape for name, x in self.feeds.items()}
        model = compile_model(
            self.source,
            shapes,
            self.target,
            self.threads,
            self.outputs,
            signature=self.model_signature,
            tuning=requested,
            cache=False,
            repeatable=True,
        )
        bits = [array.tobytes() for array in flattened(model.run(self.feeds)).values()]
        tiles, steps = {}, defaultdict(list)
        for index, step in enumerate(timing.steps(model, self.feeds)):
            if step.signature and step.tile:
                vectors, rows, block_rows = step.tile
                tiles[step.signature] = vectors, rows, block_rows
                steps[step.signature].append(index)
        return _Build(model, requested, tiles, steps, bits)

    def _race(self, old: _Build, new: _Build) -> tuple[dict[str, float], float]:
        """The signatures that `new` wins with their time ratios, and the whole model's ratio."""
        changed = [name for name, tile in new.tiles.items() if tile != old.tiles.get(name, tile)]
        if new.output_bits != old.output_bits:
            tiles = ", ".join(f"{name} = {new.tiles[name]}" for name in changed)
            raise QnnError(
                f"one of these tiles changes the model's output, so none was kept: {tiles}. "
                "That is a fault in qnn; please report it"
            )
        if not changed:
            return {}, 1.0
        before, after = _time_in_turns(old.model, new.model, self.feeds)
        winners = {}
        for name in changed:
            ratios = _ratios(after[:, new.steps[name]], before[:, old.steps[name]])
            if np.quantile(ratios, 0.75) <= _WINNING_RATIO:
                winners[name] = float(np.median(ratios))
        return winners, float(np.median(_ratios(after, before)))


def _neighbours(tile: Tile) -> Iterator[Tile]:
    """Most promising first. Tiles that trade width for height keep the registers just as full."""
    vectors, rows, block_rows = tile
    accumulators = vectors * rows
    widths = [vectors // 2, vectors * 2, vectors - 1, vectors + 1]
    reshaped = [(width, accumulators // width, block_rows) for width in widths if width > 0]
    reblocked = [(vectors, rows, int(block_rows * factor)) for factor in (4, 1 / 4, 2, 1 / 2, 64)]
    resized = [(vectors, rows + change, block_rows) for change in (-1, -2, 1, 2)]
    for candidate in [*reshaped[:1], *reblocked[:2], *reshaped[1:], *reblocked[2:], *resized]:
        if min(candidate) > 0 and max(candidate) <= tuning_records.LARGEST_ENTRY:
            yield candidate
    yield tuning_records.PLAIN


def _time_in_turns(old: Model, new: Model, feeds: Feeds) -> list[NDArray[np.int64]]:
    """Nanoseconds by run and step. Each timed run follows one that warms the caches for it."""
    times: list[list[NDArray[np.int64]]] = [[], []]
    deadline = time.monotonic() + _RACE_SECONDS
    for pair in range(_MOST_PAIRS):
        if pair >= _LEAST_PAIRS and time.monotonic() > deadline:
            break
        for model, runs in zip((old, new), times, strict=True):
            model.run(feeds)
            runs.append(timing.time_steps(model, feeds))
    return [np.stack(runs) for runs in times]


def _ratios(after: NDArray[np.int64], before: NDArray[np.int64]) -> NDArray[np.float64]:
    return after.sum(axis=1).clip(min=1) / before.sum(axis=1).clip(min=1)
