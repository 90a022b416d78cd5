"""Operands that decide sizes and are known only as the model runs.

They are measured, so that one compilation serves every call. Where a few small inputs *steer* them
and one program cannot be right for all their values, the model is compiled for each value instead.
"""

import functools
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

from qnn._frontends import graph as g
from qnn._frontends.graph import Builder, Size, Tensor, folding
from qnn._frontends.graph.elements import source_of
from qnn._frontends.graph.tensor import SIZE_ATTRIBUTES, Op
from qnn._ir.dims import is_computed, symbols_in
from qnn._support.errors import NeedsShapes, NeedsValues, QnnError

_LARGEST_STEERING_INPUT = 64
_LONGEST_FORMULA = 6

# What is known now as a size, or else an int64 scalar.
Number = Size | Tensor


def is_late(x: Tensor) -> bool:
    """Whether `x` would be unknown even with the sizes of all inputs pinned."""
    if x.is_data:
        return True
    for op in folding.ancestors([x], _is_constant):
        y = op.results[0]
        held = (op.attributes[key] for key in SIZE_ATTRIBUTES.intersection(op.attributes))
        sizes = chain(y.shape, () if y.elements is None else y.elements.flat, *held)
        if is_computed(*x.builder.sizes.resolve_all(tuple(sizes))):
            return True
    return False


def numbers(x: Tensor, what: str) -> list[Number]:
    """The elements of a small integer tensor."""
    if not g.is_integer(x.dtype):
        raise QnnError(f"{what} must be integers, got {x.dtype}")
    if not x.is_data:
        with suppress(NeedsShapes):
            return [*x.builder.evaluate_sizes(x, what)]
    each = [y.cast(g.I64) for y in elements(x, what)]
    return [*map(_as_number, each)]


def _as_number(x: Tensor) -> Number:
    if not x.is_data:
        with suppress(NeedsShapes):
            return x.builder.evaluate_sizes(x)[0]
    return x


def elements(x: Tensor, what: str) -> list[Tensor]:
    """A small tensor as scalars, of which those that do not depend on data are folded."""
    if x.size > folding.MAX_SIZES:
        raise QnnError(f"{what} has {x.size} elements, which is too many")
    return [_element(x, index, _LONGEST_FORMULA) for index in range(int(x.size))]


def _element(x: Tensor, index: int, depth: int) -> Tensor:
    """Redoes elementwise ops on one element, so that the known parts of a shape stay known."""
    x, index = source_of(x, index)
    op = x.op
    is_aligned = all(operand.size in (1, x.size) for operand in op.operands)
    is_elementwise = op.name in ("elementwise", "add", "mul", "cast")
    if x.size == 1 or not (depth and is_aligned and is_elementwise):
        return g.take(x.reshape([x.size]), 0, index)
    parts = [_element(y, 0 if y.size == 1 else index, depth - 1) for y in op.operands]
    if op.name == "cast":
        return parts[0].cast(x.dtype)
    function = op.attributes.get("function", op.name)
    if function == "select" and parts[0].is_constant:
        return parts[1] if x.builder.evaluate(parts[0]) else parts[2]
    return g.elementwise(function, *parts)


def as_size(number: Number, what: str) -> Size:
    return g.measure(number, what) if isinstance(number, Tensor) else number


def steps_between(start: Tensor, stop: Tensor, step: Tensor) -> Tensor:
    """The length of Python's `range`, for a step that is not 0."""
    span = g.where(step > 0, stop - start, start - stop)
    stride = g.maximum(abs(g.maximum(step, -(2**62))), 1)
    return g.where(span > 0, (span - 1) / stride + 1, 0)


def require(holds: Tensor, what: str) -> None:
    """Fails the calls in which the scalar `holds` is false."""
    count = g.measure((~holds).cast(g.I64), "the number of failed checks")
    sizes = holds.builder.sizes
    if count != 0:
        if not isinstance(count, g.Dim):
            raise QnnError(what)
        sizes.state((-count,), f"node {sizes.location!r}: {what}")


def expand_axis(x: Tensor, axis: int, size: g.Size) -> Tensor:
    """Either of the two sizes may turn out to be 1."""
    have, want = x.builder.of_sizes(x.shape[axis]), x.builder.of_sizes(size)
    fit = g.equal(have, want) | g.equal(have, 1) | g.equal(want, 1)
    require(fit, f"axis {x.axis(axis)} of {x} must broadcast with the shape")
    if isinstance(x.shape[axis], int):
        return x
    if not isinstance(size, int):
        size = g.measure(g.where(g.equal(want, 1), have, want), "an expanded size")
    return g.gather(x, g.minimum(x.builder.iota(size), have - 1), axis)


def broadcastable(*tensors: Tensor) -> list[Tensor]:
    """Repeats an axis that a mask has left with one element, where it meets another size."""
    sizes, result = tensors[0].builder.sizes, [*tensors]

    def may_be_one(size: Size) -> bool:
        return is_computed(size) and (size in sizes.counts or bool(sizes.known_at_most(size, 1)))

    for axis in range(-max(x.rank for x in tensors), 0):
        met = {i: x.shape[axis] for i, x in enumerate(result) if x.rank >= -axis}
        met = {i: size for i, size in met.items() if size != 1}
        if len(set(met.values())) < 2 or not any(map(may_be_one, met.values())):
            continue
        whole = next((size for size in met.values() if not may_be_one(size)), None)
        if whole is None:
            lengths = [tensors[0].builder.of_sizes(size) for size in met.values()]
            longest = functools.reduce(lambda a, b: g.where(g.equal(a, 1), b, a), lengths)
            whole = g.measure(longest, "a size that is broadcast to")
            sizes.counts.add(whole)
        for i, size in met.items():
            if may_be_one(size):
                result[i] = _repeated(result[i], axis, whole)
    return result


def _repeated(x: Tensor, axis: int, size: Size) -> Tensor:
    have = x.builder.of_sizes(x.shape[axis])
    fit = g.equal(have, size) | g.equal(have, 1)
    require(fit, f"axis {x.axis(axis)} of {x} must broadcast to {size}")
    return g.gather(x, g.minimum(x.builder.iota(size), have - 1), axis)


def _steering_inputs(tensors: Iterable[Tensor]) -> list[str]:
    """The inputs of those `tensors` that follow from a few numbers alone."""

    def is_plain(op: Op) -> bool:
        size = op.results[0].size
        is_small = isinstance(size, int) and size <= _LARGEST_STEERING_INPUT
        return is_small and not op.bodies and op.name not in ("argument", "size")

    steered = (x for x in tensors if all(map(is_plain, folding.ancestors([x], _is_constant))))
    return folding.inputs_of(steered)


def _is_constant(x: Tensor) -> bool:
    return x.is_constant


def specialize_if_steered(x: Tensor, what: str) -> None:
    """For operands whose values make for much better code."""
    if _steering_inputs([x]):
        x.builder.require_known([x], what)


def retry_with_values(builder: Builder, error: QnnError) -> None:
    """What failed on measured sizes may pass once the inputs that steer them are known."""
    deciding = (op.operands[0] for op in dict.fromkeys(builder.binders.values()) if op.operands)
    if names := _steering_inputs(deciding):
        listed = ", ".join(map(repr, names))
        raise NeedsValues(f"sizes depend on the values of {listed} ({error})", names) from None


def check_guesses(builder: Builder) -> None:
    """A steered size that was taken not to be 1 would fail calls that are valid."""
    symbols, seen = list(symbols_in(builder.sizes.taken_not_for_one)), set()
    deciding = []
    while symbols:
        if (symbol := symbols.pop()) in seen:
            continue
        seen.add(symbol)
        if definition := builder.sizes.definitions.get(symbol):
            symbols += symbols_in(definition.arguments)
        elif (op := builder.binders.get(symbol)) and op.name in ("measure", "if"):
            deciding.append(op.operands[0])
    if names := _steering_inputs(deciding):
        listed = ", ".join(map(repr, names))
        raise NeedsValues(f"whether a size is 1 depends on the values of {listed}", names)
