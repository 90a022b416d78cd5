"""Finds the ops and symbols that a model's outputs and requirements need."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING

from qnn._frontends.graph.regions import Region
from qnn._frontends.graph.tensor import SIZE_ATTRIBUTES, Body, Op
from qnn._ir.dims import MAX_SYMBOLS, Size, Symbol, symbols_in
from qnn._support.errors import NeedsShapes

if TYPE_CHECKING:
    from qnn._frontends.graph.builder import Builder


class Live:
    """`ops` lists each region's ops in order. `positions` numbers the symbols, inputs' first."""

    def __init__(self, builder: Builder, body: Body) -> None:
        self._builder = builder
        self._symbols: set[Symbol] = set(builder.sizes.input_symbols.values())
        self._pending: list[Op] = []
        self._visit_body(body)
        found: set[Op] = set()
        while self._pending:
            if (op := self._pending.pop()) not in found:
                found.add(op)
                self._visit_op(op)
        self.ops: dict[Region, list[Op]] = defaultdict(list)
        for op in sorted(found, key=lambda op: op.position):
            self.ops[op.region].append(op)

        # A loop's symbols have one name inside it and another after it, but one position.
        twins = {
            inner: outer
            for op in found
            for body in op.bodies
            for inner, outer in zip(body.binds, op.binds, strict=False)
        }
        inputs = builder.sizes.input_symbols
        ordered = sorted(
            self._symbols - twins.keys(), key=lambda s: (inputs.get(s.name) != s, s.position)
        )
        if len(ordered) > MAX_SYMBOLS:
            raise NeedsShapes(f"the model has more than {MAX_SYMBOLS:,} symbolic sizes")
        self.positions = {symbol: position for position, symbol in enumerate(ordered)}
        self.positions |= {inner: self.positions[outer] for inner, outer in twins.items()}
        names: dict[str, None] = {}
        for symbol in ordered:
            name = symbol.name
            while name in names:
                name += f"_{len(names)}"
            names[name] = None
        self.symbol_names = list(names)

    def _visit_body(self, body: Body) -> None:
        for y, shape in body.yields:
            self._pending.append(y.op)
            self._visit_sizes(shape, body.region)
        for condition in body.region.requirements:
            self._visit_symbols(symbols_in(condition))

    def _visit_op(self, op: Op) -> None:
        self._pending += [x.op for x in op.operands]
        self._symbols.update(op.binds)
        held = [op.attributes[key] for key in SIZE_ATTRIBUTES.intersection(op.attributes)]
        if op.name == "sizes" and op.results[0].elements is not None:
            held.append(op.results[0].elements.flat)
        shapes = [y.declared_shape for y in op.results]
        self._visit_sizes(chain(*op.operand_shapes, *shapes, *held), op.region)
        for body in op.bodies:
            self._visit_body(body)

    def _visit_sizes(self, sizes: Iterable[Size], region: Region) -> None:
        self._visit_symbols(symbols_in(map(region.finally_is, sizes)))

    def _visit_symbols(self, symbols: Iterable[Symbol]) -> None:
        sizes, pending = self._builder.sizes, list(symbols)
        while pending:
            if (symbol := pending.pop()) in self._symbols:
                continue
            self._symbols.add(symbol)
            if symbol in self._builder.binders:
                self._pending.append(self._builder.binders[symbol])
            elif symbol in sizes.definitions:
                arguments = sizes.definitions[symbol].arguments
                pending += symbols_in(map(sizes.homes[symbol].finally_is, arguments))
