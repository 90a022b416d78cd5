"""Sizes that are polynomials in a model's symbols."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NoReturn, TypeAlias

import numpy as np

from qnn._support.errors import NeedsShapes, QnnError

# Function bodies can square a size at every node, so growth is bounded.
MAX_TERMS = 64
MAX_DEGREE = 16
MAX_FACTOR = 2**47
MAX_WEIGHT = 512
MAX_SYMBOLS = 2**16


@dataclass(frozen=True)
class Symbol:
    """A size known only when the model is called. It is never negative."""

    position: int
    name: str = field(compare=False)
    # Known only as the model runs, so that pinning the inputs' sizes would not fix it.
    is_computed: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return self.name if self.name.isidentifier() else f"({self.name})"


@dataclass(frozen=True)
class Quotient:
    """A division that rounds down and does not simplify."""

    dividend: Dim
    divisor: int

    def __str__(self) -> str:
        dividend = f"({self.dividend})" if len(self.dividend.terms) > 1 else str(self.dividend)
        return f"({dividend} // {self.divisor})"


Atom: TypeAlias = Symbol | Quotient
Monomial: TypeAlias = tuple[Atom, ...]


class Dim:
    """A size that depends on symbols. Arithmetic that cancels them all gives a plain `int`.

    `==` compares polynomials. An ordering that cannot be proved, or a use as a Python integer,
    raises `NeedsShapes`, so code written for static sizes makes the driver specialize.
    `depth` counts nested divisions, and `weight` the symbols and divisions as they are spelled.
    """

    __slots__ = ("_hash", "depth", "key", "symbols", "terms", "weight")

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        keyed = sorted((tuple(map(_atom_key, m)), c, m) for m, c in terms.items())
        self.terms = tuple((monomial, factor) for _, factor, monomial in keyed)
        self.key: tuple[object, ...] = tuple((key, factor) for key, factor, _ in keyed)
        self._hash = hash(self.terms)
        atoms = [atom for monomial in terms for atom in monomial]
        dividends = [atom.dividend for atom in atoms if isinstance(atom, Quotient)]
        self.depth: int = max((dividend.depth + 1 for dividend in dividends), default=0)
        self.weight: int = len(atoms) + sum(dividend.weight for dividend in dividends)
        self.symbols: frozenset[Symbol] = frozenset(
            atom for atom in atoms if isinstance(atom, Symbol)
        ).union(*(dividend.symbols for dividend in dividends))
        if (
            len(terms) > MAX_TERMS
            or max(map(len, terms)) > MAX_DEGREE
            or self.weight > MAX_WEIGHT
            or max(map(abs, terms.values())) >= MAX_FACTOR
        ):
            raise NeedsShapes("a size is too complex to stay symbolic")

    @staticmethod
    def of(atom: Atom) -> Dim:
        return Dim({(atom,): 1})

    @property
    def constant(self) -> int:
        monomial, factor = self.terms[0]
        return 0 if monomial else factor

    @property
    def is_computed(self) -> bool:
        return any(symbol.is_computed for symbol in self.symbols)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self.terms == other.terms

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, _SIZE_TYPES):
            return NotImplemented
        return _collect([*self.terms, *_terms(other)])

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, _SIZE_TYPES):
            return NotImplemented
        return _collect(
            (tuple(sorted(m + n, key=_atom_key)), c * d)
            for m, c in self.terms
            for n, d in _terms(other)
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other if isinstance(other, _SIZE_TYPES) else NotImplemented

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        if not isinstance(other, _SIZE_TYPES):
            return NotImplemented
        if other == 0:
            raise QnnError(f"the size {self} is divided by zero")
        if (exact := divide_exactly(self, other)) is not None:
            return exact
        if isinstance(other, Dim):
            raise NeedsShapes(f"({self}) // ({other}) cannot stay symbolic")
        if other < 0:
            return -self // -other
        # The dialect's verifiers normalize a quotient in the same way.
        whole = _collect((m, c // other) for m, c in self.terms if c % other == 0 or not m)
        rest = self - whole * other
        if not isinstance(rest, Dim):
            return whole
        offset = rest.constant
        match _terms(rest - offset):
            case (((Quotient(dividend, divisor),), 1),) if divisor * other < 2**31:
                return whole + (dividend + offset * divisor) // (divisor * other)
        return whole + Dim.of(Quotient(rest, int(other)))

    def __rfloordiv__(self, other: int) -> Size:
        return 0 if other == 0 else self._needs_value()

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: int) -> Size:
        return other - other // self * self

    def __ge__(self, other: Size) -> bool:
        if not isinstance(other, _SIZE_TYPES):
            return NotImplemented
        answer = is_non_negative(self - other)
        return self._needs_value() if answer is None else answer

    def __gt__(self, other: Size) -> bool:
        return self >= other + 1 if isinstance(other, _SIZE_TYPES) else NotImplemented

    def __le__(self, other: Size) -> bool:
        return not self > other if isinstance(other, _SIZE_TYPES) else NotImplemented

    def __lt__(self, other: Size) -> bool:
        return not self >= other if isinstance(other, _SIZE_TYPES) else NotImplemented

    def _needs_value(self) -> NoReturn:
        if self.is_computed:
            raise NeedsShapes(f"the size {self} depends on data, but must be a constant here")
        raise NeedsShapes(f"the size {self} cannot stay symbolic")

    def __index__(self) -> int:
        self._needs_value()

    def __repr__(self) -> str:
        text = ""
        for monomial, factor in sorted(self.terms, key=lambda term: (term[1] < 0, not term[0])):
            parts = [str(abs(factor))] * (abs(factor) != 1 or not monomial)
            text += (" - " if factor < 0 else " + ") + "*".join([*parts, *map(str, monomial)])
        return text[3:] if text[1] == "+" else "-" + text[3:]


Size: TypeAlias = int | Dim
Shape: TypeAlias = tuple[Size, ...]
_SIZE_TYPES = (int, Dim, np.integer)


def _atom_key(atom: Atom) -> tuple[object, ...]:
    return (0, atom.position) if isinstance(atom, Symbol) else (1, atom.divisor, atom.dividend.key)


def _terms(size: Size) -> tuple[tuple[Monomial, int], ...]:
    return size.terms if isinstance(size, Dim) else (((), int(size)),)


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Size:
    sums: dict[Monomial, int] = {}
    for monomial, factor in terms:
        sums[monomial] = sums.get(monomial, 0) + factor
    sums = {monomial: factor for monomial, factor in sums.items() if factor}
    return Dim(sums) if any(sums) else sums.get((), 0)


def symbols_in(sizes: Iterable[Size]) -> frozenset[Symbol]:
    return frozenset[Symbol]().union(*(size.symbols for size in sizes if isinstance(size, Dim)))


def is_computed(*sizes: Size) -> bool:
    return any(isinstance(size, Dim) and size.is_computed for size in sizes)


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def ceil_div(size: Size, divisor: int) -> Size:
    return (size + (divisor - 1)) // divisor


def divide_exactly(dividend: Size, divisor: Size) -> Size | None:
    """The polynomial `q` with `q * divisor == dividend`, if there is one."""

    def leading(size: Size) -> tuple[Monomial, int]:
        return max(_terms(size), key=lambda term: (len(term[0]), tuple(map(_atom_key, term[0]))))

    if divisor == 0:
        return None
    atoms, factor = leading(divisor)
    quotient: Size = 0
    while dividend != 0:
        monomial, multiple = leading(dividend)
        left = list(monomial)
        for atom in atoms:
            if atom not in left:
                return None
            left.remove(atom)
        if multiple % factor:
            return None
        term = _collect([(tuple(left), multiple // factor)])
        quotient, dividend = quotient + term, dividend - term * divisor
    return quotient


def substitute(size: Size, values: Mapping[Symbol, Size]) -> Size:
    if not isinstance(size, Dim):
        return size

    def value(atom: Atom) -> Size:
        if isinstance(atom, Quotient):
            return substitute(atom.dividend, values) // atom.divisor
        return values[atom] if atom in values else Dim.of(atom)

    return sum(product(map(value, monomial)) * factor for monomial, factor in size.terms)


def bounds(size: Size) -> tuple[float, float]:
    """A range that holds the size for all values of the symbols."""
    low, high = _bounds_of_terms(size)
    for monomial, factor in _terms(size):
        if (
            len(monomial) == 1
            and isinstance(q := monomial[0], Quotient)
            and factor % q.divisor == 0
        ):
            # divisor * q is the dividend less a remainder, and the dividend may then cancel.
            multiple = factor // q.divisor
            rest = _bounds_of_terms(size - Dim.of(q) * factor + q.dividend * multiple)
            remainder = -multiple * (q.divisor - 1)
            return max(low, rest[0] + min(remainder, 0)), min(high, rest[1] + max(remainder, 0))
    return low, high


def _bounds_of_terms(size: Size) -> tuple[float, float]:
    low: float = 0
    high: float = 0
    for monomial, factor in _terms(size):
        ends: list[float] = [factor]
        for atom in monomial:
            if isinstance(atom, Symbol):
                limits = [0, math.inf]
            else:
                limits = [e if math.isinf(e) else e // atom.divisor for e in bounds(atom.dividend)]
            ends = [a * b if a and b else 0 for a in (min(ends), max(ends)) for b in limits]
        low, high = low + min(ends), high + max(ends)
    return low, high


def is_non_negative(size: Size) -> bool | None:
    """Whether `size >= 0`, or None if that depends on the symbols."""
    low, high = bounds(size)
    return True if low >= 0 else False if high < 0 else None


def format_shape(shape: Iterable[object]) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"
