"""The model's body, a branch or a loop's body, and what is known of sizes inside it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice

from qnn._ir.dims import Dim, Quotient, Shape, Size, Symbol, bounds, substitute, symbols_in

# A proof tries this many facts for each symbol, the latest first, so that importing stays linear.
_FACTS_TRIED = 48


@dataclass(frozen=True)
class Requirement:
    """Checked at each call. If an assumed one fails, the driver specializes instead of failing."""

    non_negative: Shape
    message: str
    location: str
    is_assumed: bool


@dataclass(frozen=True)
class Definition:
    """A `qnn.define` that cannot fail, so it may stand wherever its arguments are bound."""

    symbol: Symbol
    function: str
    arguments: Shape
    location: str


class Region:
    """What is learnt inside a region holds only there, so each starts from a copy of its parent's.

    A symbol that is `solved` is replaced in every type of the region. Where an equation has no such
    solution, one whole size becomes an alias of the other: ops built from then on see their
    operands with the other, through a slice of the whole.
    """

    def __init__(self, parent: Region | None = None) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.is_open = True
        self.requirements: dict[Shape, Requirement] = {}
        self.statements: list[Requirement | Definition] = []
        self.solved: dict[Symbol, Size] = dict(parent.solved) if parent else {}
        self.aliases: dict[Dim, Size] = dict(parent.aliases) if parent else {}
        # For each symbol, expressions with it, and the least constant that each may be added to.
        self._facts: dict[Symbol, dict[Size, int]] = (
            {symbol: dict(facts) for symbol, facts in parent._facts.items()} if parent else {}
        )
        self._substituted: dict[Dim, Size] = {}

    def substitute(self, size: Size) -> Size:
        if not self.solved or not isinstance(size, Dim):
            return size
        if size not in self._substituted:
            is_affected = not size.symbols.isdisjoint(self.solved)
            self._substituted[size] = substitute(size, self.solved) if is_affected else size
        return self._substituted[size]

    def resolve(self, size: Size) -> Size:
        size = self.substitute(size)
        while isinstance(size, Dim) and size in self.aliases:
            size = self.aliases[size]
        return size

    def finally_is(self, size: Size) -> Size:
        """With what the regions around this one found after it was closed."""
        size = self.substitute(size)
        return self.parent.finally_is(size) if self.parent else size

    def solve(self, symbol: Symbol, size: Size) -> None:
        self.solved = {s: substitute(known, {symbol: size}) for s, known in self.solved.items()}
        self.solved[symbol] = size
        self._substituted.clear()
        aliases, self.aliases = self.aliases, {}
        for a, b in aliases.items():
            self.alias(a, b)
        for varying, constant in self._facts.pop(symbol, {}).items():
            self.learn(self.substitute(varying + constant))

    def alias(self, a: Size, b: Size) -> None:
        """Keeps the one that is known earlier, or else the simpler, or else `b`.

        Of two as simple, that with the larger divisor is a multiple, which later halvings divide.
        """

        def cost(size: Size) -> tuple[bool, int, int]:
            if not isinstance(size, Dim):
                return False, 0, 0
            atoms = [atom for monomial, _ in size.terms for atom in monomial]
            divisor = max((atom.divisor for atom in atoms if isinstance(atom, Quotient)), default=1)
            return size.is_computed, size.weight, -divisor

        kept, dropped = sorted([self.resolve(b), self.resolve(a)], key=cost)
        if isinstance(dropped, Dim) and dropped != kept:
            self.aliases[dropped] = kept

    def learn(self, non_negative: Size) -> None:
        for symbol in symbols_in([non_negative]):
            assert isinstance(non_negative, Dim)
            constant, facts = non_negative.constant, self._facts.setdefault(symbol, {})
            varying = non_negative - constant
            facts[varying] = min(constant, facts.pop(varying, constant))

    def proves(self, non_negative: Size) -> bool:
        return any(
            bounds(non_negative - self.substitute(varying) - constant)[0] >= 0
            for symbol in symbols_in([non_negative])
            for varying, constant in islice(
                reversed(self._facts.get(symbol, {}).items()), _FACTS_TRIED
            )
        )
