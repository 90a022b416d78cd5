"""The steps of a model and how long each takes, for the commands that profile and tune."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from qnn._runtime.program import Program
from qnn._support.errors import UnmetAssumption

if TYPE_CHECKING:
    from qnn._api.model import Model


@dataclass(frozen=True)
class Step:
    kernel: str
    kind: str
    nodes: tuple[str, ...]
    runs: int
    macs: int
    integer: bool | None
    signature: str | None
    tile: tuple[int, ...] | None


def steps(model: "Model", feeds: Mapping[str, object]) -> list[Step]:
    """The model's steps, with how often `feeds` take each and its total multiply-accumulates."""
    program, totals = _run(model, feeds)
    return [
        Step(
            step.kernel,
            step.kind,
            tuple(step.nodes),
            runs,
            macs,
            step.integer,
            step.signature,
            None if step.tile is None else tuple(step.tile),
        )
        for step, (_, runs, macs) in zip(program.description.steps, totals.tolist(), strict=True)
    ]


def time_steps(model: "Model", feeds: Mapping[str, object]) -> NDArray[np.int64]:
    """Run once, and return the nanoseconds that each step took in all."""
    return _run(model, feeds)[1][:, 0]


def _run(model: "Model", feeds: Mapping[str, object]) -> tuple[Program, NDArray[np.int64]]:
    try:
        return _profile(*model._select(feeds))
    except UnmetAssumption as unmet:
        return _profile(*model._select_pinned(feeds, unmet))


def _profile(program: Program, feeds: Mapping[str, object]) -> tuple[Program, NDArray[np.int64]]:
    totals = np.zeros((len(program.description.steps), 3), np.int64)
    program.run(feeds, profile=totals)
    return program, totals
