"""The steps of a model and how long each takes, for the commands that profile and tune."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from qnn._runtime import sizes

if TYPE_CHECKING:
    from qnn._api.model import Model


@dataclass(frozen=True)
class Step:
    kernel: str
    kind: str
    nodes: tuple[str, ...]
    macs: int
    integer: bool | None
    signature: str | None
    tile: tuple[int, ...] | None


def steps(model: "Model", feeds: Mapping[str, object]) -> list[Step]:
    """The steps that `feeds` take, with their multiply-accumulates at those sizes."""
    program, arguments = model._select(feeds)
    values = program.prepare(arguments)[1].sizes.tolist()
    return [
        Step(
            step.kernel,
            step.kind,
            tuple(step.nodes),
            sizes.evaluate(step.macs, values),
            step.integer,
            step.signature,
            None if step.tile is None else tuple(step.tile),
        )
        for step in program.description.steps
    ]


def time_steps(model: "Model", feeds: Mapping[str, object]) -> NDArray[np.int64]:
    """Run once. Step `i` lasted from element `i` to element `i + 1`, in monotonic nanoseconds."""
    program, arguments = model._select(feeds)
    timestamps = np.zeros(len(program.description.steps) + 1, np.int64)
    program.run(arguments, timestamps)
    return timestamps
