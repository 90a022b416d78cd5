"""Loops as ONNX allows them: with sequences, and with values that change size or even rank."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from qnn._frontends import graph as g
from qnn._frontends.graph import Builder, Size, Tensor
from qnn._frontends.graph.constraints import SizeMismatch
from qnn._frontends.onnx import lists
from qnn._frontends.onnx.carrying import Forms, Rebuild
from qnn._frontends.onnx.computed import require, specialize_if_steered
from qnn._frontends.onnx.values import Absent, AnyList, TensorList, Value
from qnn._support.errors import QnnError

# A loop over sequences this short is unrolled, which leaves nothing of them at run time.
_SHORT = 16
_MAX_UNROLLED = 1024


@dataclass(frozen=True)
class Pass:
    """What one iteration gives, or several. `collected` has the items added to each collection."""

    condition: Tensor
    carried: Sequence[Value]
    collected: Sequence[AnyList] = ()

    def then(self, later: "Pass") -> "Pass":
        pairs = zip(self.collected, later.collected, strict=False)
        collected = [lists.join(*pair) for pair in pairs] or later.collected
        return Pass(later.condition, later.carried, collected)


Body = Callable[[Size, Sequence[Value]], Pass]


class _FirstPassDiffers(Exception):
    """The first iteration broadcasts a value, or gives it its rank or its presence."""

    def __init__(self, changes_type: bool) -> None:
        self.changes_type = changes_type


def _is_true(condition: Tensor) -> bool:
    return condition.is_constant and bool(condition.builder.evaluate(condition).all())


def repeat(
    builder: Builder, count: Size | None, start: Pass, body: Body, has_lists: bool = False
) -> Pass:
    """Runs `body(iteration, carried)` at most `count` times, and while the condition holds."""

    def counted(iteration: Size, carried: Sequence[Value]) -> Pass:
        builder.iterations.append(iteration)
        try:
            return body(iteration, carried)
        finally:
            builder.iterations.pop()

    known = count if isinstance(count, int) and count > 0 else None
    is_short = known and known <= (_SHORT if has_lists else 1)
    if known and is_short and (result := _unrolled(known, start, counted)):
        return result
    try:
        try:
            return _Loop(builder, count, start, counted).build()
        except _FirstPassDiffers as found:
            return _peeled(builder, count, start, counted, found.changes_type)
    except QnnError:
        if known and known <= _MAX_UNROLLED and (result := _unrolled(known, start, counted)):
            return result
        specialize_if_steered(start.condition, "the condition")
        raise


def _unrolled(count: int, state: Pass, body: Body) -> Pass | None:
    """None unless it is known now how often the loop runs."""
    for iteration in range(count):
        if not _is_true(state.condition):
            return state if state.condition.is_constant and iteration else None
        state = state.then(body(iteration, state.carried))
    return state


def _peeled(
    builder: Builder, count: Size | None, start: Pass, body: Body, changes_type: bool
) -> Pass:
    """The first iteration on its own, and a loop for the others."""
    runs = start.condition.reshape([])
    runs = runs if count is None else runs & (builder.of_sizes(count) > 0)
    widths: list[int] = []

    def run() -> Pass:
        first = body(0, start.carried)
        widths.append(len(first.collected))
        left = None if count is None else count - 1
        rest = _Loop(builder, left, first, lambda i, carried: body(i + 1, carried), is_rest=True)
        return first.then(rest.build())

    if changes_type or _is_true(runs):
        require(runs, "a loop that changes the rank of a value must run at least once")
        return run()

    def taken() -> list[Value]:
        result = run()
        return [*result.carried, *map(lists.pack, result.collected)]

    values = choose(runs, taken, lambda: [*start.carried, *[TensorList(())] * widths[-1]])
    collected = [x for x in values[len(start.carried) :] if isinstance(x, AnyList)]
    return Pass(runs, values[: len(start.carried)], collected)


def choose(
    condition: Tensor, then: Callable[[], list[Value]], otherwise: Callable[[], list[Value]]
) -> list[Value]:
    """`g.branch` for any values."""
    forms = Forms(condition.builder)
    while True:
        with suppress(Rebuild):
            return forms.restore(
                g.branch(
                    condition, lambda: forms.flatten(then()), lambda: forms.flatten(otherwise())
                )
            )


class _Loop:
    """Builds the cheapest loop first, and again whenever its body shows that more is needed."""

    def __init__(
        self, builder: Builder, count: Size | None, start: Pass, body: Body, is_rest: bool = False
    ) -> None:
        self.builder, self.count, self.start, self.body = builder, count, start, body
        self.is_rest = is_rest
        self.forms = Forms(builder)
        self.has_condition = count is None or not _is_true(start.condition)
        # Collections whose items change shape are carried. The others are stacked, without copies.
        self.ragged: list[int] = []
        self.added: list[Size] = []
        self.inits: list[Tensor] = []

    def build(self) -> Pass:
        suspects_empty = False
        while True:
            empty = [TensorList(())] * len(self.ragged)
            self.inits = self.forms.flatten([*self.start.carried, *empty])
            places = [(i, a) for i, x in enumerate(self.inits) for a in range(x.rank)]
            empties = [(i, a) for i, a in places if self.inits[i].shape[a] == 0]
            condition = self.start.condition if self.has_condition else None
            varying = empties if suspects_empty else []
            try:
                loop = g.loop(self.builder, self.count, self.inits, self._step, condition, varying)
            except Rebuild:
                continue
            except SizeMismatch:
                if suspects_empty or not empties:
                    raise
                suspects_empty = True
            else:
                return self._results(loop)

    def _step(self, iteration: g.Dim, tensors: list[Tensor]) -> g.Step:
        values, count = self.forms.restore(tensors), len(self.start.carried)
        result = self.body(iteration, values[:count])
        if not self.is_rest:
            self._check_first_pass(tensors, values, result)
        if not self.has_condition and not _is_true(result.condition):
            self.has_condition = True
            raise Rebuild
        ragged = [
            number
            for number, items in enumerate(result.collected)
            if number in self.ragged or not self._is_stackable(items)
        ]
        if ragged != self.ragged:
            self.ragged, self.forms = ragged, Forms(self.builder)
            raise Rebuild
        so_far = [x for x in values[count:] if isinstance(x, AnyList)]
        grown = [lists.join(x, result.collected[n]) for x, n in zip(so_far, ragged, strict=True)]
        stacked = [x for number, x in enumerate(result.collected) if number not in ragged]
        self.added = [x.length for x in result.collected]
        return g.Step(
            self.forms.flatten([*result.carried, *grown]),
            [lists.stack(x) for x in stacked],
            result.condition if self.has_condition else None,
        )

    def _is_stackable(self, items: AnyList) -> bool:
        shapes = {x.shape for x in items.items} if isinstance(items, TensorList) else set()
        return len(shapes) == 1 and all(map(self.forms.is_outer, shapes.pop()))

    def _check_first_pass(self, tensors: list[Tensor], values: list[Value], result: Pass) -> None:
        for old, new in zip(values, result.carried, strict=False):
            is_filled = isinstance(old, Absent) and not isinstance(new, Absent)
            are_tensors = isinstance(old, Tensor) and isinstance(new, Tensor)
            if is_filled or (are_tensors and old.rank != new.rank):  # type: ignore[union-attr]
                raise _FirstPassDiffers(changes_type=True)
        for init, x in zip(self.inits, tensors, strict=True):
            for first, declared, found in zip(init.shape, x.declared_shape, x.shape, strict=True):
                if first == 1 and found not in (declared, 1):
                    raise _FirstPassDiffers(changes_type=False)

    def _results(self, loop: g.Looped) -> Pass:
        values, count = self.forms.restore(loop.carried), len(self.start.carried)
        stacks, carried = iter(loop.stacked), iter(values[count:])
        collected: list[AnyList] = []
        for number, added in enumerate(self.added):
            if number not in self.ragged:
                x = next(stacks)
                collected.append(lists.of_stack(x.reshape([x.shape[0] * added, *x.shape[2:]])))
            elif isinstance(items := next(carried), AnyList):
                if isinstance(added, int):
                    what = "each iteration adds as many items"
                    self.builder.sizes.same(items.length, loop.iterations * added, what)
                collected.append(items)
        return Pass(self.start.condition, values[:count], collected)
