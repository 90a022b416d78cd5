"""Evaluates a module, one op after another."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from qnn._reference.elements import Array
from qnn._reference.ops import evaluate_op
from qnn._support.errors import QnnError

if TYPE_CHECKING:
    from qnn._ir.native import ir


def run(module: ir.Module, feeds: Mapping[str, Array], ordered: bool = False) -> dict[str, Array]:
    """The module's outputs by name. For `ordered`, see `evaluate_op`."""
    from qnn._ir import reading  # here, so that evaluate_op loads no native code

    outputs = reading.outputs_of(reading.main_function(module))
    values = trace(module, feeds, outputs.values(), ordered)
    return {name: values[value].copy() for name, value in outputs.items()}


def trace(
    module: ir.Module, feeds: Mapping[str, Array], wanted: Iterable[ir.Value], ordered: bool = False
) -> dict[ir.Value, Array]:
    """Any of the module's values. Those that are constants live as long as its context."""
    from qnn._ir import reading

    function = reading.main_function(module)
    values, sizes = _bind(function, feeds)
    ops = list(reading.body_of(function).operations)[:-1]
    kept = set(wanted)
    last_use = {operand: op for op in ops for operand in op.operands}

    # Conditions on the sizes are checked before anything runs.
    for op in sorted(ops, key=lambda op: op.operation.name != "qnn.require"):
        attributes = reading.attributes_of(op, sizes)
        try:
            results = evaluate_op(
                op.operation.name.removeprefix("qnn."),
                [values[operand] for operand in op.operands],
                attributes,
                [(reading.shape_of(r.type, sizes), reading.dtype_of(r.type)) for r in op.results],
                ordered=ordered,
            )
        except QnnError as error:
            raise QnnError(f"node '{reading.node_name(op)}': {error}") from None
        values.update(zip(op.results, results, strict=True))
        for operand in op.operands:
            if last_use[operand] is op and operand not in kept:
                values.pop(operand, None)
    return {value: values[value] for value in kept}


def _bind(
    function: ir.OpView, feeds: Mapping[str, Array]
) -> tuple[dict[ir.Value, Array], list[int]]:
    """The function's arguments, and the sizes that they give to its symbols."""
    from qnn._ir import reading

    inputs, symbols = reading.inputs_of(function), reading.symbols_of(function)
    if feeds.keys() != inputs.keys():
        raise QnnError(f"the model's inputs are {list(inputs)}, but got {list(feeds)}")
    values = {}
    sizes: dict[str, int] = {}
    for name, argument in inputs.items():
        spec, feed = reading.spec_of(name, argument.type, symbols), np.asarray(feeds[name])
        declared = spec.shape or ()
        for dimension, size in zip(declared, feed.shape, strict=False):
            if isinstance(dimension, str):
                sizes.setdefault(dimension, size)
        expected = tuple(sizes.get(d, d) if isinstance(d, str) else d for d in declared)
        if (feed.dtype, feed.shape) != (spec.dtype, expected):
            raise QnnError(
                f"input '{name}' must be {spec.dtype} of shape {expected}, "
                f"but got {feed.dtype} of shape {feed.shape}"
            )
        values[argument] = feed
    return values, [sizes[symbol] for symbol in symbols]
