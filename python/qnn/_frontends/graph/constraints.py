"""What is known, required and assumed of a model's symbolic sizes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from qnn._frontends.graph.regions import Definition, Region, Requirement
from qnn._ir.dims import (
    Dim,
    Shape,
    Size,
    Symbol,
    bounds,
    divide_exactly,
    format_shape,
    is_computed,
    is_non_negative,
    substitute,
    symbols_in,
)
from qnn._support.errors import NeedsShapes, QnnError

# Exporters write "to the end" as the largest int32 or int64. No axis is that long.
UNBOUNDED = 2**31 - 1
# A size is guessed to be above smaller constants, and below this one and larger ones.
_TYPICAL_SIZE = 16
# Divisions that nest three deep or past this weight get a name, or each stage would repeat them.
_HEAVIEST_UNNAMED = 8
# So do sums of more symbols than this, such as the boxes that a detector keeps of each class.
MOST_UNNAMED_SYMBOLS = 8
_LONGEST_NAME = 60


class SizeMismatch(QnnError):
    """Sizes that do not fit together in any call."""


class Constraints:
    def __init__(self) -> None:
        self.top = self.region = Region()
        self.location = ""
        self.input_symbols: dict[str, Symbol] = {}
        self.definitions: dict[Symbol, Definition] = {}
        self.homes: dict[Symbol, Region] = {}
        self.has_aliases = False
        # Until then, pinning the inputs would make every computed size a constant.
        self.depend_on_data = False
        # Sizes that would fail a call by being 1, although the model allows that.
        self.taken_not_for_one: set[Size] = set()
        # How many elements a mask picks, which may well be 1.
        self.counts: set[Size] = set()
        self._origins: dict[Symbol, str] = {}
        self._defined: dict[tuple[str, Shape], Symbol] = {}
        self._assumed: list[Shape] = []

    @contextmanager
    def inside(self) -> Iterator[Region]:
        """Builds a branch or a loop's body."""
        outer = self.region
        self.region = Region(outer)
        try:
            yield self.region
        finally:
            self.region.is_open, self.region = False, outer

    def is_in_scope(self, size: Size) -> bool:
        return all(self.homes[symbol].is_open for symbol in symbols_in([size]))

    def _new_symbol(self, name: str, origin: str, home: Region, is_computed: bool) -> Symbol:
        symbol = Symbol(len(self.homes), name, is_computed)
        self.homes[symbol], self._origins[symbol] = home, origin
        return symbol

    def symbol(self, name: str, origin: str) -> Dim:
        """The symbol of that name. `origin` says where a call gives its value."""
        if name not in self.input_symbols:
            self.input_symbols[name] = self._new_symbol(name, origin, self.top, False)
        return Dim.of(self.input_symbols[name])

    def computed(self, what: str) -> Symbol:
        """A new symbol for an op of the current region to bind."""
        origin = f"{what} in node {self.location!r}"
        return self._new_symbol(f"size{len(self.homes)}", origin, self.region, True)

    def _define(self, function: str, *arguments: Size) -> Dim:
        if (function, arguments) not in self._defined:
            name = formula = f"{function}({', '.join(map(str, arguments))})"
            if len(name) > _LONGEST_NAME:
                name = f"size{len(self.homes)}"
            homes = (self.homes[symbol] for symbol in symbols_in(arguments))
            home = max(homes, key=lambda region: region.depth)
            origin = "" if name == formula else f"a size that node {self.location!r} computes"
            symbol = self._new_symbol(name, origin, home, is_computed(*arguments))
            self.definitions[symbol] = Definition(symbol, function, arguments, self.location)
            home.statements.append(self.definitions[symbol])
            self._defined[function, arguments] = symbol
        return Dim.of(self._defined[function, arguments])

    def larger(self, a: Size, b: Size) -> Size:
        """The maximum at any sizes, with no assumption. `smaller` likewise."""
        if self.known_at_most(a, b):
            return self.resolve(b)
        if self.known_at_most(b, a):
            return self.resolve(a)
        a, b = self.resolve(a), self.resolve(b)
        is_size = is_non_negative(a) or is_non_negative(b)
        result = self._define("max", a, b) if is_size else b + self._define("max", a - b, 0)
        self.region.learn(result - a)
        self.region.learn(result - b)
        return self.resolve(result)

    def smaller(self, a: Size, b: Size) -> Size:
        if self.known_at_most(a, b):
            return self.resolve(a)
        if self.known_at_most(b, a):
            return self.resolve(b)
        a, b = self.resolve(a), self.resolve(b)
        are_sizes = is_non_negative(a) and is_non_negative(b)
        result = self._define("min", a, b) if are_sizes else a - self.larger(a - b, 0)
        self.region.learn(a - result)
        self.region.learn(b - result)
        if self.known_at_most(0, a) and self.known_at_most(0, b):
            self.region.learn(result)
        return self.resolve(result)

    def quotient(self, a: Size, b: Size, what: str) -> Size:
        """`a // b`, where `b` must be positive and may be symbolic."""
        self.require_at_most(1, b, f"{what} must be positive")
        a, b = self.resolve(a), self.resolve(b)
        if not isinstance(b, Dim) or divide_exactly(a, b) is not None:
            return a // b
        # A definition must not fail even where the requirement is not reached.
        divisor, b = b, b if is_non_negative(b - 1) else self._define("max", b, 1)
        if is_non_negative(a):
            result = self._define("floordiv", a, b)
            self.region.learn(a - result * divisor)
            self.region.learn(result * divisor + divisor - 1 - a)
            return self.resolve(result)
        above, below = (
            self._define("max", x, 0) if isinstance(x, Dim) else max(x, 0) for x in (a, -a)
        )
        return self._define("floordiv", above, b) - self._define("floordiv", below + b - 1, b)

    def named(self, size: Size) -> Size:
        """One symbol for a size that is not negative, to keep expressions in it short."""
        size = self.resolve(size)
        return self._define("max", size, 0) if isinstance(size, Dim) else size

    def shorten(self, size: Size, is_size: bool = False) -> Size:
        """Resolves `size`, and names it if it is complex. `is_size` says it is not negative."""
        size = self.resolve(size)
        if isinstance(size, Dim) and _is_complex(size):
            if is_non_negative(size):
                self._alias(size, self._define("same", size))
            elif is_size or self.known_at_most(0, size):
                self._alias(size, self._define("max", size, 0))
        return self.resolve(size)

    def _alias(self, a: Size, b: Size) -> None:
        self.has_aliases = True
        self.region.alias(a, b)

    def mismatch(self, message: str, *sizes: Size) -> QnnError:
        """An error about sizes. If an assumption may be at fault, pinned sizes get another try."""
        is_symbolic = any(isinstance(size, Dim) for size in sizes)
        has_equations = any(len(condition) > 1 for condition in self._assumed)
        may_pass = has_equations or (self._assumed and is_symbolic)
        return (NeedsShapes if may_pass else SizeMismatch)(message)

    def resolve(self, size: Size) -> Size:
        """Rewrites a size without what was found to equal something else."""
        return self.region.resolve(size)

    def resolve_all(self, shape: Shape) -> Shape:
        region = self.region
        return tuple(map(region.resolve, shape)) if region.solved or region.aliases else shape

    def _record(self, non_negative: Shape, condition: str, is_assumed: bool) -> None:
        used = set(symbols_in(non_negative))
        for symbol in [s for s in used if not self._origins[s]]:
            used |= symbols_in(self.definitions[symbol].arguments)
        legend = ", ".join(
            f"{symbol} is {self._origins[symbol]}"
            for symbol in sorted(used, key=lambda symbol: symbol.position)
            if self._origins[symbol]
        )
        message = f"node {self.location!r} needs {condition}" + f", where {legend}" * bool(legend)
        self.state(non_negative, message, is_assumed)

    def state(self, non_negative: Shape, message: str, is_assumed: bool = False) -> None:
        """Adds a requirement as it is. Pinning cannot avoid one on sizes that depend on data."""
        if non_negative in self.region.requirements:
            return
        is_assumed = is_assumed and not (self.depend_on_data and is_computed(*non_negative))
        requirement = Requirement(non_negative, message, self.location, is_assumed)
        self.region.requirements[non_negative] = requirement
        self.region.statements.append(requirement)
        self.region.learn(non_negative[0])
        if is_assumed:
            self._assumed.append(non_negative)

    def known_at_most(self, small: Size, large: Size) -> bool | None:
        """Whether `small <= large`, or None if that is neither provable nor required already."""
        small, large = self.resolve(small), self.resolve(large)
        if isinstance(small, Dim) != isinstance(large, Dim):
            limit, is_upper = (large, True) if isinstance(small, Dim) else (small, False)
            if abs(int(limit)) >= UNBOUNDED:
                return (limit > 0) == is_upper
        slack = large - small
        answer = is_non_negative(slack)
        return True if answer is None and self.region.proves(slack) else answer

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
        if is_computed(small, large):
            raise NeedsShapes(f"{what}: whether {small} <= {large} depends on data")
        holds = _is_likely_non_negative(self.resolve(large - small))
        if holds:
            self.require_at_most(small, large, what, assume=True)
        else:
            self.require_at_most(large + 1, small, what, assume=True)
        return holds

    def goes_either_way(self, a: Size, b: Size) -> bool:
        """Whether ordinary calls may order the two either way, so that no guess is good."""
        if is_computed(a, b):
            return True
        slack = self.resolve(b) - self.resolve(a)
        if not isinstance(slack, Dim) or self.known_at_most(a, b) is not None:
            return False
        defined = (self.definitions.get(symbol) for symbol in slack.symbols)
        is_opaque = any(x and x.arguments[1:] not in ((), (0,)) for x in defined)
        return is_opaque or slack.constant * _direction(slack) < -_TYPICAL_SIZE

    def minimum(self, a: Size, b: Size, what: str, guess: bool = False) -> Size:
        """Assumes which is smaller if that is plain, or with `guess`. `maximum` likewise."""
        if is_computed(a, b) or (not guess and self.goes_either_way(a, b)):
            return self.smaller(a, b)
        return self.resolve(a if self._prefers(a, b, what) else b)

    def maximum(self, a: Size, b: Size, what: str, guess: bool = False) -> Size:
        if is_computed(a, b) or (not guess and self.goes_either_way(a, b)):
            return self.larger(a, b)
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
        """Makes two sizes one, and checks at each call that they are."""
        a, b = self.resolve(a), self.resolve(b)
        difference = a - b
        if difference == 0:
            return a
        if not isinstance(difference, Dim) or _cannot_be_zero(difference):
            if assume and isinstance(a, Dim) | isinstance(b, Dim):
                raise NeedsShapes(f"{what}: {a} and {b} differ, so one of them would have to be 1")
            raise self.mismatch(f"{what}: {a} is not {b}", a, b)
        self._record((difference, -difference), f"{a} == {b} ({what})", assume)
        # A solution reaches back to earlier ops, which would fail before the assumption is checked.
        is_checked_late = assume and difference.is_computed and not self.depend_on_data
        if not is_checked_late and (solution := self._solve(difference)):
            self.region.solve(*solution)
        if self.resolve(a) != self.resolve(b):
            self._alias(b, a)
        return self.resolve(a)

    def _solve(self, zero: Dim) -> tuple[Symbol, Size] | None:
        """Prefers a solution that is plainly a size, then to keep the earlier symbols."""

        def lateness(symbol: Symbol) -> tuple[bool, int]:
            is_input = not symbol.is_computed and symbol not in self.definitions
            return symbol.is_computed, -1 if is_input else symbol.position

        # A solution stands in every type, so it must be known no later than its symbol.
        latest = max(map(lateness, zero.symbols))
        solutions = []
        for monomial, factor in zero.terms:
            if len(monomial) != 1 or not isinstance(symbol := monomial[0], Symbol):
                continue
            rest = Dim.of(symbol) * factor - zero
            is_usable = lateness(symbol) == latest and symbol not in symbols_in([rest])
            if is_usable and not _is_complex(rest) and rest // factor * factor == rest:
                solutions.append((symbol, rest // factor))
        return max(
            solutions, key=lambda s: (bool(is_non_negative(s[1])), s[0].position), default=None
        )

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
                    self.taken_not_for_one |= {result[axis], size}
                    result[axis] = self.same(result[axis], size, what, assume=True)
        return self.resolve_all(tuple(result))


def _is_likely_non_negative(size: Size) -> bool:
    """Takes the part that varies to be of a typical size, whatever its factors and divisors."""
    assert isinstance(size, Dim)
    return size.constant + _TYPICAL_SIZE * _direction(size) >= 0


def _direction(size: Dim) -> int:
    """Whether it rises or falls as all sizes grow together."""
    varying = int(substitute(size, dict.fromkeys(size.symbols, 2**20))) - size.constant
    return (varying > 0) - (varying < 0)


def _is_complex(size: Size) -> bool:
    if not isinstance(size, Dim):
        return False
    if len(size.symbols) > MOST_UNNAMED_SYMBOLS:
        return True
    return size.depth > 2 or (size.depth == 2 and size.weight > _HEAVIEST_UNNAMED)


def _cannot_be_zero(size: Dim) -> bool:
    low, high = bounds(size)
    return low > 0 or high < 0
