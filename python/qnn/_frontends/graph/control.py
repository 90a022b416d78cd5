"""Branches and loops. Their bodies are Python functions, which may use any tensor in scope."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass

from qnn._frontends.graph.arithmetic import clip
from qnn._frontends.graph.builder import Builder
from qnn._frontends.graph.constraints import SizeMismatch
from qnn._frontends.graph.dtypes import BOOL, I64
from qnn._frontends.graph.measuring import measure
from qnn._frontends.graph.movement import narrow, squeeze, strided
from qnn._frontends.graph.tensor import Body, Tensor
from qnn._ir.dims import Dim, Shape, Size, Symbol
from qnn._support.errors import QnnError

# No loop is ever seen to run this often.
ENDLESS = 2**46

Branch = Callable[[], Sequence[Tensor]]
# A carried value's number, and one of its axes.
Place = tuple[int, int]


def _condition(x: Tensor) -> Tensor:
    if x.dtype != BOOL:
        raise QnnError(f"a condition must be bool, got {x}")
    x.builder.sizes.same(x.size, 1, f"a condition has one element, got {x}")
    return x.reshape([])


def _yielding(builder: Builder, values: Sequence[Tensor]) -> list[tuple[Tensor, Shape]]:
    builder.check_in_scope(values)
    return [(y, y.shape) for y in values]


def _check_alike(a: Sequence[Tensor], b: Sequence[Tensor], what: str) -> None:
    if [(x.dtype, x.rank) for x in a] != [(x.dtype, x.rank) for x in b]:
        raise QnnError(f"{what} must agree in types and ranks, got {list(a)} and {list(b)}")


def _spellings(builder: Builder, y: Tensor, seen: Shape, axis: int) -> list[Size]:
    """The ways to name, outside a region, a size of what it yielded."""
    sizes = builder.sizes
    return [sizes.resolve(s) for s in (y.declared_shape[axis], seen[axis]) if sizes.is_in_scope(s)]


def branch(condition: Tensor, then: Branch, otherwise: Branch) -> list[Tensor]:
    """The results of `then()` or of `otherwise()`. Sizes in which they differ become symbols.

    A constant condition calls only one of them. A branch whose sizes cannot fit fails only the
    calls that take it.
    """
    builder, condition = condition.builder, _condition(condition)
    if condition.is_constant:
        return list((then if builder.evaluate(condition) else otherwise)())

    def build(function: Branch) -> Body | SizeMismatch:
        try:
            with builder.sizes.inside() as region:
                return Body(region, (), _yielding(builder, function()))
        except SizeMismatch as error:
            return error

    built = [build(then), build(otherwise)]
    model = next((body for body in built if isinstance(body, Body)), None)
    if model is None:
        raise next(error for error in built if isinstance(error, SizeMismatch))
    first, second = (b if isinstance(b, Body) else _failing(builder, b, model) for b in built)
    these, those = ([y for y, _ in body.yields] for body in (first, second))
    _check_alike(these, those, "the branches' results")

    bound: dict[tuple[Size, Size], Symbol] = {}

    def merge(a: tuple[Tensor, Shape], b: tuple[Tensor, Shape], axis: int) -> Size:
        for size in _spellings(builder, *a, axis):
            if size in _spellings(builder, *b, axis):
                return size
        if (pair := (a[1][axis], b[1][axis])) not in bound:
            bound[pair] = builder.sizes.computed(f"axis {axis} of a result")
        return Dim.of(bound[pair])

    types = [
        ([merge(a, b, axis) for axis in range(a[0].rank)], a[0].dtype)
        for a, b in zip(first.yields, second.yields, strict=True)
    ]
    return list(builder.binding("if", [condition], types, bound.values(), [first, second]))


def _failing(builder: Builder, error: QnnError, model: Body) -> Body:
    shapes = [
        [next(iter(_spellings(builder, y, seen, axis)), 0) for axis in range(y.rank)]
        for y, seen in model.yields
    ]
    with builder.sizes.inside() as region:
        builder.sizes.state((-1,), str(error))
        zeros = [
            builder.full(s, 0, y.dtype) for s, (y, _) in zip(shapes, model.yields, strict=True)
        ]
        return Body(region, (), _yielding(builder, zeros))


@dataclass(frozen=True)
class Step:
    """What one iteration gives. `condition` is for loops that have one."""

    carried: Sequence[Tensor]
    stacked: Sequence[Tensor] = ()
    condition: Tensor | None = None


@dataclass(frozen=True)
class Looped:
    """The last carried values, the stacks, and the number of iterations that ran."""

    carried: list[Tensor]
    stacked: list[Tensor]
    iterations: Size


def loop(
    builder: Builder,
    count: Size | Tensor | None,
    inits: Sequence[Tensor],
    body: Callable[[Dim, list[Tensor]], Step],
    condition: Tensor | None = None,
    varying: Collection[Place] = (),
) -> Looped:
    """Runs `body(iteration, carried)` at most `count` times, and while the condition holds.

    `body` is first built as if only the sizes in `varying` changed between iterations, and is built
    again if others do.
    """
    sizes = builder.sizes
    if isinstance(count, Tensor):
        count = clip(count.cast(I64), 0, ENDLESS) if count.is_data else count
        count = measure(count, "the number of iterations", signed=not count.is_data)
    if count is None and condition is None:
        raise QnnError("the loop has neither a count nor a condition, so it would never end")
    count = ENDLESS if count is None else sizes.larger(count, 0)
    count = count if isinstance(count, Dim) else min(count, ENDLESS)
    conditions = [] if condition is None else [_condition(condition)]

    # Sizes with one key start equal and stay equal, so they share a symbol.
    keys: dict[Place, Hashable] = {(i, axis): inits[i].shape[axis] for i, axis in varying}
    while True:
        built, finer = _build_body(builder, count, inits, body, bool(conditions), keys)
        if (len(finer), len(set(finer.values()))) == (len(keys), len(set(keys.values()))):
            break
        keys = finer

    counter = sizes.computed("the number of iterations")
    after = {key: sizes.computed("a carried size") for key in dict.fromkeys(keys.values())}
    iterations = Dim.of(counter) if conditions else count
    types = [(_with_symbols(x, i, keys, after), x.dtype) for i, x in enumerate(inits)]
    for y, seen in built.yields[len(conditions) + len(inits) :]:
        spellings = [_spellings(builder, y, seen, axis) for axis in range(y.rank)]
        if not all(spellings):
            raise QnnError(f"a stacked value must keep its shape in each iteration, got {y}")
        types.append(([iterations, *(known[0] for known in spellings)], y.dtype))
    binds = [counter, *after.values()]
    results = builder.binding("loop", [*conditions, *inits], types, binds, [built], count=[count])
    sizes.region.learn(count - iterations)
    return Looped(list(results[: len(inits)]), list(results[len(inits) :]), iterations)


def _with_symbols(
    x: Tensor, number: int, keys: dict[Place, Hashable], symbols: dict[Hashable, Symbol]
) -> list[Size]:
    return [
        Dim.of(symbols[keys[number, axis]]) if (number, axis) in keys else size
        for axis, size in enumerate(x.shape)
    ]


def _build_body(
    builder: Builder,
    count: Size,
    inits: Sequence[Tensor],
    body: Callable[[Dim, list[Tensor]], Step],
    has_condition: bool,
    keys: dict[Place, Hashable],
) -> tuple[Body, dict[Place, Hashable]]:
    """The body for these `keys`, and the keys that its results call for."""
    sizes, first_shapes = builder.sizes, [x.shape for x in inits]
    with sizes.inside() as region:
        counter = sizes.computed("the iteration")
        region.learn(count - 1 - Dim.of(counter))
        inner = {key: sizes.computed("a carried size") for key in dict.fromkeys(keys.values())}
        types = [(_with_symbols(x, i, keys, inner), x.dtype) for i, x in enumerate(inits)]
        arguments = builder.binding("argument", [], types)
        step = body(Dim.of(counter), list(arguments))
        _check_alike(inits, step.carried, "the carried values before and after an iteration")
        if has_condition != (step.condition is not None):
            raise QnnError("a loop has a condition if and only if its body gives the next one")
        conditions = [] if step.condition is None else [_condition(step.condition)]
        yields = _yielding(builder, [*conditions, *step.carried, *step.stacked])
        finer: dict[Place, Hashable] = {
            (i, axis): (keys.get((i, axis)), first_shapes[i][axis], size)
            for i, y in enumerate(step.carried)
            for axis, size in enumerate(y.shape)
            if (i, axis) in keys or size != arguments[i].shape[axis]
        }
    return Body(region, arguments, yields, (counter, *inner.values())), finer


def take(x: Tensor, axis: int, position: Size) -> Tensor:
    """The slice at a position that may be symbolic, without that axis."""
    return squeeze(narrow(x, axis, position, 1), [axis])


def flip(x: Tensor, axis: int = 0) -> Tensor:
    """A view with one axis backwards, at any size."""
    axis = x.axis(axis)
    starts = [size - 1 if i == axis else 0 for i, size in enumerate(x.shape)]
    return strided(x, starts, x.shape, [-1 if i == axis else 1 for i in range(x.rank)])


def scan(
    inits: Sequence[Tensor],
    sequences: Sequence[Tensor],
    body: Callable[[list[Tensor], list[Tensor]], Step],
    reverse: bool = False,
) -> Looped:
    """Runs `body(carried, items)` along the first axis of `sequences`.

    With `reverse` it starts at their end, and each stacked value still stands where its items do.
    """
    builder = sequences[0].builder
    for x in sequences:
        what = "the scanned inputs must have one length"
        builder.sizes.same(sequences[0].shape[0], x.shape[x.axis(0)], what)
    length = sequences[0].shape[0]

    def step(iteration: Dim, carried: list[Tensor]) -> Step:
        position = length - 1 - iteration if reverse else iteration
        return body(carried, [take(x, 0, position) for x in sequences])

    result = loop(builder, length, inits, step)
    stacked = [flip(y) if reverse else y for y in result.stacked]
    return Looped(result.carried, stacked, length)
