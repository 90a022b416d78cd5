"""What is known, required and assumed of a model's symbolic sizes."""

from collections.abc import Sequence
from dataclasses import dataclass

from qnn._frontends.graph.dims import (
    Dim,
    Shape,
    Size,
    Symbol,
    bounds,
    format_shape,
    is_non_negative,
    substitute,
)
from qnn._support.errors import NeedsShapes, QnnError

# Exporters write "to the end" as the largest int32 or int64. No axis is that long.
UNBOUNDED = 2**31 - 1
# A size is guessed to be above smaller constants, and below this one and larger ones.
_TYPICAL_SIZE = 16


@dataclass(frozen=True)
class Requirement:
    """Checked at each call. If an assumed one fails, the driver specializes instead of failing."""

    non_negative: Shape
    message: str
    location: str
    is_assumed: bool


class Constraints:
    def __init__(self) -> None:
        self.symbols: list[Symbol] = []
        self.requirements: dict[Shape, Requirement] = {}
        self.location = ""
        self._origins: dict[Symbol, str] = {}
        self._solved: dict[Symbol, Size] = {}
        self._resolved: dict[Dim, Size] = {}

    def symbol(self, name: str, origin: str) -> Dim:
        """The symbol of that name. `origin` says where a call gives its value."""
        symbol = next((symbol for symbol in self.symbols if symbol.name == name), None)
        if symbol is None:
            symbol = Symbol(len(self.symbols), name)
            self.symbols.append(symbol)
            self._origins[symbol] = origin
        return Dim.of(symbol)

    def mismatch(self, message: str, *sizes: Size) -> QnnError:
        """An error about sizes. If an assumption may be at fault, pinned sizes get another try."""
        assumed = [r.non_negative for r in self.requirements.values() if r.is_assumed]
        is_symbolic = any(isinstance(size, Dim) for size in sizes)
        has_equations = any(len(condition) > 1 for condition in assumed)
        return (NeedsShapes if has_equations or (assumed and is_symbolic) else QnnError)(message)

    def resolve(self, size: Size) -> Size:
        """Rewrites a size without the symbols that were found to equal something else."""
        if not self._solved or not isinstance(size, Dim):
            return size
        if size not in self._resolved:
            self._resolved[size] = substitute(size, self._solved)
        return self._resolved[size]

    def resolve_all(self, shape: Shape) -> Shape:
        return tuple(map(self.resolve, shape)) if self._solved else shape

    def _record(self, non_negative: Shape, condition: str, is_assumed: bool) -> None:
        used = {s for size in non_negative if isinstance(size, Dim) for s in size.symbols()}
        legend = ", ".join(f"{s} is {self._origins[s]}" for s in self.symbols if s in used)
        message = f"node {self.location!r} needs {condition}, where {legend}"
        self.requirements.setdefault(
            non_negative, Requirement(non_negative, message, self.location, is_assumed)
        )

    def known_at_most(self, small: Size, large: Size) -> bool | None:
        """Whether `small <= large`, or None if that is neither provable nor required already."""
        small, large = self.resolve(small), self.resolve(large)
        if isinstance(small, Dim) != isinstance(large, Dim):
            limit, is_upper = (large, True) if isinstance(small, Dim) else (small, False)
            if abs(int(limit)) >= UNBOUNDED:
                return (limit > 0) == is_upper
        slack = large - small
        answer = is_non_negative(slack)
        if answer is None:
            for known in self.requirements:
                if bounds(slack - self.resolve(known[0]))[0] >= 0:
                    return True
        return answer

    def require_at_most(self, small: Size, large: Size, what: str, assume: bool = False) -> None:
        """Fails, now or when the model is called, unless `small <= large`."""
        known = self.known_at_most(small, large)
        small, large = self.resolve(small), self.resolve(large)
        if known is False:
            raise self.mismatch(f"{what}: {small} is more than {large}", small, large)
        if known is None:
            self._record((large - small,), f"{small} <= {large} ({what})", assume)

    def assume_at_most(self, small: Size, large: Size, what: str) -> bool:
        """Decides `small <= large`, if need be by assuming what holds of ordinary sizes."""
        known = self.known_at_most(small, large)
        if known is not None:
            return known
        holds = _is_likely_non_negative(self.resolve(large - small))
        if holds:
            self.require_at_most(small, large, what, assume=True)
        else:
            self.require_at_most(large + 1, small, what, assume=True)
        return holds

    def minimum(self, a: Size, b: Size, what: str) -> Size:
        """Where nothing suggests which is smaller, assumes that `a` is. `maximum` likewise."""
        return self.resolve(a if self._prefers(a, b, what) else b)

    def maximum(self, a: Size, b: Size, what: str) -> Size:
        return self.resolve(a if self._prefers(b, a, what) else b)

    def _prefers(self, small: Size, large: Size, what: str) -> bool:
        """Like `assume_at_most`, for callers to whom either answer is right on a tie."""
        for a, b, answer in ((small, large, True), (large, small, False)):
            if self.known_at_most(a, b):
                return answer
        holds = _is_likely_non_negative(self.resolve(large - small))
        self.require_at_most(*((small, large) if holds else (large, small)), what, assume=True)
        return holds

    def same(self, a: Size, b: Size, what: str, assume: bool = False) -> Size:
        """Makes two sizes one, by solving for a symbol and checking that at each call."""
        a, b = self.resolve(a), self.resolve(b)
        difference = a - b
        if difference == 0:
            return a
        if not isinstance(difference, Dim) or _cannot_be_zero(difference):
            if assume and isinstance(a, Dim) | isinstance(b, Dim):
                raise NeedsShapes(f"{what}: {a} and {b} differ, so one of them would have to be 1")
            raise self.mismatch(f"{what}: {a} is not {b}", a, b)
        solution = _solve(difference)
        if solution is None:
            raise NeedsShapes(f"{what}: {a} and {b} cannot be shown to be equal")
        self._record((difference, -difference), f"{a} == {b} ({what})", assume)
        self._solved = {s: substitute(size, solution) for s, size in self._solved.items()}
        self._solved |= solution
        self._resolved.clear()
        return self.resolve(a)

    def same_shape(self, a: Sequence[Size], b: Sequence[Size], what: str) -> Shape:
        if tuple(a) == tuple(b):
            return tuple(a)
        what = f"{what}, got {format_shape(a)} and {format_shape(b)}"
        if len(a) != len(b):
            raise QnnError(what)
        return self.resolve_all(tuple(self.same(x, y, what) for x, y in zip(a, b, strict=True)))

    def broadcast(self, *shapes: Sequence[Size]) -> Shape:
        """The shape that all broadcast to. A symbol is assumed not to stand for a repeated 1."""
        rank = max(map(len, shapes))
        result: list[Size] = [1] * rank
        for shape in shapes:
            for axis, size in enumerate(shape, rank - len(shape)):
                if result[axis] == 1:
                    result[axis] = size
                elif size not in (1, result[axis]):
                    what = f"the shapes {' and '.join(map(format_shape, shapes))} must broadcast"
                    result[axis] = self.same(result[axis], size, what, assume=True)
        return self.resolve_all(tuple(result))


def _is_likely_non_negative(size: Size) -> bool:
    """Takes the part that varies to be of a typical size, whatever its factors and divisors."""
    assert isinstance(size, Dim)
    constant = dict(size.terms).get((), 0)
    varying = int(substitute(size, dict.fromkeys(size.symbols(), 2**20))) - constant
    return constant + _TYPICAL_SIZE * ((varying > 0) - (varying < 0)) >= 0


def _cannot_be_zero(size: Dim) -> bool:
    low, high = bounds(size)
    return low > 0 or high < 0


def _solve(zero: Dim) -> dict[Symbol, Size] | None:
    """Prefers a solution that is plainly a size, then to keep the earlier symbols."""
    solutions = []
    for monomial, factor in zero.terms:
        if len(monomial) != 1 or not isinstance(symbol := monomial[0], Symbol):
            continue
        rest = Dim.of(symbol) * factor - zero
        is_linear = not isinstance(rest, Dim) or symbol not in rest.symbols()
        if is_linear and rest // factor * factor == rest:
            solutions.append((symbol, rest // factor))
    if not solutions:
        return None
    return dict([max(solutions, key=lambda s: (bool(is_non_negative(s[1])), s[0].position))])
