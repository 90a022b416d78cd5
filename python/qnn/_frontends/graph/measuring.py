"""Sizes that a model computes as it runs."""

from __future__ import annotations

from qnn._frontends.graph import folding
from qnn._frontends.graph.arithmetic import clip
from qnn._frontends.graph.builder import Builder
from qnn._frontends.graph.constraints import UNBOUNDED
from qnn._frontends.graph.dtypes import I64, is_integer
from qnn._frontends.graph.elements import size_at, source_of
from qnn._frontends.graph.movement import narrow
from qnn._frontends.graph.tensor import Tensor
from qnn._ir.dims import Dim, Size
from qnn._support.errors import NeedsShapes, QnnError


def measure(x: Tensor, what: str, signed: bool = False, at_most: Size | None = None) -> Size:
    """The value of a one-element integer tensor, as a size. It makes no op if it is known now.

    A negative value fails the call, unless `signed`; a computed one is then clamped to
    ±(2^31 - 1). `at_most` is a bound that the caller knows to hold.
    """
    x.builder.sizes.same(x.size, 1, f"{what} must be one number, got {x}")
    (size,) = measure_all(x, what, signed)
    if at_most is not None:
        x.builder.sizes.region.learn(at_most - size)
    return size


def measure_all(x: Tensor, what: str, signed: bool = False) -> list[Size]:
    """Each element of a small tensor. Those that a concatenation took from constants stay known."""
    if not is_integer(x.dtype):
        raise QnnError(f"{what} must be integers, got {x}")
    if x.size > folding.MAX_SIZES:
        raise QnnError(f"{what} has {x.size} elements, which is too many")
    return [_measure_element(*source_of(x, index), what, signed) for index in range(int(x.size))]


def _measure_element(x: Tensor, index: int, what: str, signed: bool) -> Size:
    builder = x.builder
    if not x.is_data:
        try:
            size: Size | None = builder.evaluate_sizes(x, what)[index]
        except NeedsShapes:
            size = size_at(x, index)
        if size is not None:
            if not signed:
                builder.sizes.require_at_most(0, size, f"{what} must not be negative")
            return size
    known = builder.measured.get((x, index, signed))
    if known is None or not builder.sizes.is_in_scope(known):
        value = narrow(x.reshape([x.size]), 0, index, 1).reshape([]).cast(I64)
        if signed:
            value = clip(value, -UNBOUNDED, UNBOUNDED)
            known = _bind(clip(value, 0, None), what) - _bind(clip(-value, 0, None), f"-({what})")
        else:
            known = _bind(value, what)
        builder.measured[x, index, signed] = known
    return builder.sizes.resolve(known)


def _bind(value: Tensor, what: str) -> Dim:
    builder = value.builder
    symbol = builder.sizes.computed(what)
    message = f"node {builder.sizes.location!r}: {what} is negative"
    builder.binding("measure", [value], [], [symbol], message=message)
    return Dim.of(symbol)


def draw(builder: Builder) -> Tensor:
    """An int64 scalar of 47 random bits, which differs in each call and each iteration."""
    symbol = builder.sizes.computed("a random seed")
    builder.binding("draw", [], [], [symbol])
    return builder.binding("size", [], [((), I64)], value=[Dim.of(symbol)])[0]
