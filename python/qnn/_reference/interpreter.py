"""Evaluates a module, one op after another."""

import contextlib
import operator
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from qnn._ir import reading
from qnn._ir.native import ir
from qnn._reference.elements import Array
from qnn._reference.ops import evaluate_op
from qnn._support.errors import QnnError

_BINDING_FROM_DATA = frozenset({"qnn.measure", "qnn.draw", "qnn.if", "qnn.loop"})
_SIZE_FUNCTIONS: dict[str, Callable[..., int]] = {
    "same": int,
    "min": min,
    "max": max,
    "floordiv": operator.floordiv,
}


def run(module: ir.Module, feeds: Mapping[str, Array], ordered: bool = False) -> dict[str, Array]:
    """The module's outputs by name. For `ordered`, see `evaluate_op`."""
    outputs = reading.outputs_of(reading.main_function(module))
    values = trace(module, feeds, outputs.values(), ordered)
    return {name: values[value].copy() for name, value in outputs.items()}


def trace(
    module: ir.Module, feeds: Mapping[str, Array], wanted: Iterable[ir.Value], ordered: bool = False
) -> dict[ir.Value, Array]:
    """Any of the module's values. Those that are constants live as long as its context."""
    function = reading.main_function(module)
    interpreter = _Interpreter(*_bind(function, feeds), set(wanted), ordered)
    interpreter.check_early(reading.body_of(function))
    interpreter.run_block(reading.body_of(function))
    return {value: interpreter.values[value] for value in interpreter.kept}


def sizes_for(module: ir.Module, feeds: Mapping[str, Array]) -> list[int]:
    """The value of each symbol after a call. The model runs only if some depend on its data."""
    function = reading.main_function(module)
    interpreter, body = (
        _Interpreter(*_bind(function, feeds), set(), False),
        reading.body_of(function),
    )
    if any(op.operation.name in _BINDING_FROM_DATA for op in body.operations):
        interpreter.run_block(body)
    else:
        for op in body.operations:
            if op.operation.name == "qnn.define":
                interpreter.run_op(op)
    return [interpreter.sizes.get(i, 0) for i in range(len(reading.symbols_of(function)))]


def results_of(op: ir.OpView, known: Mapping[ir.Value, Array], sizes: Sequence[int]) -> list[Array]:
    """One op, with its regions, given the values that it uses."""
    values = {value: known[value] for value in reading.values_used_by(op)}
    return _Interpreter(values, dict(enumerate(sizes)), set(), False).run_op(op)


class _Interpreter:
    def __init__(
        self,
        values: dict[ir.Value, Array],
        sizes: dict[int, int],
        kept: set[ir.Value],
        ordered: bool,
    ) -> None:
        self.values, self.sizes, self.kept, self.ordered = values, sizes, kept, ordered

    def check_early(self, block: ir.Block) -> None:
        """Conditions on the inputs' sizes alone are checked before anything runs."""
        for op in block.operations:
            if op.operation.name == "qnn.require":
                with contextlib.suppress(KeyError):  # of a symbol that is bound later
                    self.run_op(op)

    def run_block(self, block: ir.Block, arguments: Sequence[Array] = ()) -> list[Array]:
        """What the block yields."""
        *ops, terminator = block.operations
        self.values.update(zip(block.arguments, arguments, strict=False))
        own = {*block.arguments, *(result for op in ops for result in op.results)} - self.kept
        uses = [reading.values_used_by(op) for op in (*ops, terminator)]
        last_use = {value: position for position, used in enumerate(uses) for value in used}
        for position, op in enumerate(ops):
            self.values.update(zip(op.results, self.run_op(op), strict=True))
            for value in own.intersection(uses[position]):
                if last_use[value] == position:
                    del self.values[value]
        return [self.values[value] for value in terminator.operands]

    def run_op(self, op: ir.OpView) -> list[Array]:
        name = op.operation.name.removeprefix("qnn.")
        operands = [self.values[operand] for operand in op.operands]
        attributes = reading.attributes_of(op, self.sizes)
        if name == "if":
            results = self.run_block(op.regions[0 if operands[0] else 1].blocks[0])
            self.rebind(op, attributes.get("binds", ()), results)
            return results
        if name == "loop":
            return self.run_loop(op, operands, attributes)
        try:
            if name in ("require", "define", "measure", "draw"):
                self.run_on_sizes(name, operands, attributes)
                return []
            types = [(self.shape_of(y), reading.dtype_of(y.type)) for y in op.results]
            return evaluate_op(name, operands, attributes, types, ordered=self.ordered)
        except QnnError as error:
            raise QnnError(f"node '{reading.node_name(op)}': {error}") from None

    def shape_of(self, value: ir.Value) -> tuple[int, ...]:
        shape = reading.shape_of(value.type, self.sizes)
        if min(shape, default=0) < 0:
            raise QnnError(f"the shape {list(shape)} has a negative size")
        return shape

    def run_on_sizes(self, name: str, operands: list[Array], attributes: dict[str, Any]) -> None:
        if name == "require":
            size = min(attributes["non_negative"], default=0)
        elif name == "define":
            if attributes["function"] == "floordiv" and attributes["arguments"][1] == 0:
                raise QnnError("a size is divided by zero")
            size = _SIZE_FUNCTIONS[attributes["function"]](*attributes["arguments"])
        else:
            size = int(operands[0]) if name == "measure" else secrets.randbits(47)
        if size < 0:
            raise QnnError(attributes.get("message", "a size is negative"))
        if name != "require":
            self.sizes[attributes["symbol"]] = size

    def rebind(self, op: ir.OpView, binds: Sequence[int], arrays: Sequence[Array]) -> None:
        for result, array in zip(op.results, arrays, strict=False):
            for dimension, size in zip(reading.dimensions(result.type), array.shape, strict=True):
                if isinstance(dimension, ir.AffineSymbolExpr) and dimension.position in binds:
                    self.sizes[dimension.position] = size

    def run_loop(
        self, op: ir.OpView, operands: list[Array], attributes: dict[str, Any]
    ) -> list[Array]:
        body = op.regions[0].blocks[0]
        carried = len(body.arguments)
        conditions = len(operands) - carried
        (count,), counter = attributes["count"], attributes["counter"]
        if count < 0:
            raise QnnError(f"node '{reading.node_name(op)}': the count is negative")
        state = operands
        rows: list[list[Array]] = []
        while True:
            self.sizes[counter] = len(rows)
            self.rebind(op, attributes.get("binds", ()), state[conditions:])
            if len(rows) == count or (conditions and not state[0]):
                break
            yielded = self.run_block(body, state[conditions:])
            state = yielded[: len(operands)]
            rows.append(yielded[len(operands) :])
        return state[conditions:] + [
            np.array([row[i] for row in rows], reading.dtype_of(y.type)).reshape(self.shape_of(y))
            for i, y in enumerate(list(op.results)[carried:])
        ]


def _bind(
    function: ir.OpView, feeds: Mapping[str, Array]
) -> tuple[dict[ir.Value, Array], dict[int, int]]:
    """The function's arguments, and the sizes that they give to its symbols."""
    inputs, symbols = reading.inputs_of(function), reading.symbols_of(function)
    if feeds.keys() != inputs.keys():
        raise QnnError(f"the model's inputs are {list(inputs)}, but got {list(feeds)}")
    values = {}
    bound: dict[str, int] = {}
    sizes: dict[str, int] = {}
    for name, argument in inputs.items():
        spec, feed = reading.spec_of(name, argument.type, symbols), np.asarray(feeds[name])
        declared = spec.shape or ()
        expressions = reading.dimensions(argument.type)
        for dimension, expression, size in zip(declared, expressions, feed.shape, strict=False):
            if isinstance(dimension, str):
                sizes.setdefault(dimension, size)
                bound[dimension] = expression.position
        expected = tuple(sizes.get(d, d) if isinstance(d, str) else d for d in declared)
        if (feed.dtype, feed.shape) != (spec.dtype, expected):
            raise QnnError(
                f"input '{name}' must be {spec.dtype} of shape {expected}, "
                f"but got {feed.dtype} of shape {feed.shape}"
            )
        values[argument] = feed
    return values, {bound[name]: size for name, size in sizes.items()}
