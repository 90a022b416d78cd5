"""Shares the compiled model's time out among its layers."""

import time
from collections.abc import Mapping, Sequence

import numpy as np

from qnn._api.model import Model
from qnn._tools import timing
from qnn._tools.explain.program import Array, Layer
from qnn._tools.explain.report import LayerReport

_SECONDS = 0.3
_LEAST_RUNS = 5
_MOST_RUNS = 200


def add_timing(
    model: Model, feeds: Mapping[str, Array], layers: Sequence[Layer], rows: Sequence[LayerReport]
) -> float:
    """Fill in each row's time and what it is fused with, and return the total milliseconds."""
    row_of = {name: row for row in rows for name in row.nodes}
    main_rows = {layer.main.name: row for layer, row in zip(layers, rows, strict=True)}
    working = {node.name for layer in layers for node in layer.nodes if not node.is_conversion}
    milliseconds = _median_milliseconds(model, feeds)
    for step, spent in zip(timing.steps(model, feeds), milliseconds, strict=True):
        members = [main_rows[name] for name in step.nodes if name in main_rows]
        products = [row for row in members if row.op in ("conv", "matmul", "attention")]
        # A product dwarfs what is fused with it.
        owners = (products if step.macs else []) or members
        owners = owners or [row_of[name] for name in step.nodes if name in row_of]
        for row in owners:
            row.milliseconds += spent / len(owners)
        for row in members:
            others = [name for name in step.nodes if name in working and name != row.name]
            row.fused_with = list(dict.fromkeys(row.fused_with + others))
    total = sum(milliseconds)
    for row in rows:
        row.time_share = row.milliseconds / total if total else 0.0
    return total


def _median_milliseconds(model: Model, feeds: Mapping[str, Array]) -> list[float]:
    timing.time_steps(model, feeds)
    runs: list[Array] = []
    deadline = time.monotonic() + _SECONDS
    while len(runs) < _LEAST_RUNS or (len(runs) < _MOST_RUNS and time.monotonic() < deadline):
        runs.append(timing.time_steps(model, feeds))
    return [float(nanoseconds) / 1e6 for nanoseconds in np.median(runs, axis=0)]
