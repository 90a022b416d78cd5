"""Reductions, running totals and sorting."""

import math
from collections.abc import Callable

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor, special
from qnn._frontends.graph.positions import arg_extreme, gather_elements
from qnn._frontends.graph.ranking import first_sorted
from qnn._frontends.onnx.checks import numeric, real
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError

_WIDE_SLICE = 64
_OPEN_SIZE = 8  # a low guess


def _combine(combiner: str, x: Tensor, axes: list[int]) -> Tensor:
    is_image = x.rank >= 4 and axes == list(range(2, x.rank))
    return g.reduce(combiner, x, axes, spatial=is_image)


def _sum(x: Tensor, axes: list[int]) -> Tensor:
    return _combine("sum", numeric(x), axes)


def _sum_of_squares(x: Tensor, axes: list[int]) -> Tensor:
    wide = numeric(x)
    return _sum(wide * wide, axes)


def _as_float(x: Tensor) -> Tensor:
    return g.widen(x) if g.is_float(x.dtype) else numeric(x).cast(g.F64)


def _mean(x: Tensor, axes: list[int]) -> Tensor:
    wide = x.cast(g.I64) if g.is_integer(x.dtype) and x.dtype.itemsize < 8 else x
    return _sum(wide, axes) / g.product(x.shape[axis] for axis in axes)


def _log_sum_exp(x: Tensor, axes: list[int]) -> Tensor:
    wide = _as_float(x)
    peak = _combine("max", wide, axes)
    shift = g.where(abs(peak) < math.inf, peak, 0)
    return g.log(_sum(g.exp(wide - shift), axes)) + shift


_REDUCTIONS: dict[str, Callable[[Tensor, list[int]], Tensor]] = {
    "ReduceSum": _sum,
    "ReduceMean": _mean,
    "ReduceProd": lambda x, axes: _combine("product", numeric(x), axes),
    "ReduceMax": lambda x, axes: _combine("max", x, axes),
    "ReduceMin": lambda x, axes: _combine("min", x, axes),
    "ReduceSumSquare": _sum_of_squares,
    "ReduceL1": lambda x, axes: _sum(abs(numeric(x)), axes),
    "ReduceL2": lambda x, axes: g.sqrt(_sum_of_squares(_as_float(x), axes)),
    "ReduceLogSum": lambda x, axes: g.log(_sum(_as_float(x), axes)),
    "ReduceLogSumExp": _log_sum_exp,
}


@onnx_op(*_REDUCTIONS)
def reduce(node: Node, x: Tensor, axes: Tensor | None) -> Tensor:
    chosen = sorted({x.axis(axis) for axis in node.axes(axes) or ()})
    if not chosen and not node.flag("noop_with_empty_axes"):
        chosen = list(range(x.rank))
    if node.reads_signal and chosen == [x.rank - 1]:
        # Behind another axis it is summed plainly, and as an image if it is the only spatial one.
        wider = [2, 3] if x.rank == 3 else chosen
        y = _REDUCTIONS[node.op_type](x[..., None], wider).squeeze([-1]).cast(x.dtype)
    else:
        y = _REDUCTIONS[node.op_type](x, chosen).cast(x.dtype)
    return y if node.flag("keepdims", True) else y.squeeze(chosen)


@onnx_op("ArgMax", "ArgMin")
def arg_reduce(node: Node, x: Tensor) -> Tensor:
    axis, combiner = node.int("axis", 0), node.op_type.removeprefix("Arg").lower()
    node.builder.sizes.require_at_most(1, x.shape[x.axis(axis)], f"axis {axis} must not be empty")
    y = arg_extreme(combiner, x, axis, last=node.flag("select_last_index"))
    return y if node.flag("keepdims", True) else y.squeeze([axis])


@onnx_op("TopK")
def top_k(node: Node, x: Tensor, k: Tensor | None) -> list[Tensor]:
    axis = x.axis(node.int("axis", -1))
    count = node.int("k") if k is None else g.measure(k, "k")
    node.builder.sizes.require_at_most(0, count, "k must not be negative")
    node.builder.sizes.require_at_most(count, x.shape[axis], f"k must fit in axis {axis} of {x}")
    is_largest = node.flag("largest", True)
    if count == 1 and is_largest:
        order = arg_extreme("max", x, axis)
    else:
        order = first_sorted(x.move_axis(axis, -1), count, is_largest).move_axis(-1, axis)
    return [gather_elements(x, order, axis), order]


def _shifted(x: Tensor, distance: int, fill: float) -> Tensor:
    """Moves the last axis up, keeping its length."""
    zeros = [0] * (x.rank - 1)
    return g.pad(x, [*zeros, distance], [*zeros, -distance], fill)


def _scan(x: Tensor, combine: Callable[[Tensor, Tensor], Tensor], identity: float) -> Tensor:
    """Running totals along the last axis, each step doubling how far back they reach."""
    builder, length = x.builder, x.shape[-1]
    if isinstance(length, int):
        for step in range(max(length - 1, 0).bit_length()):
            x = combine(x, _shifted(x, 1 << step, identity))
        return x

    def double(_: g.Dim, carried: list[Tensor]) -> g.Step:
        totals, distance = carried
        places = builder.iota(length) - distance
        earlier = g.where(places < 0, identity, g.gather(totals, g.maximum(places, 0), -1))
        return g.Step([combine(totals, earlier), distance * 2], condition=distance * 2 < length)

    one = builder.constant(1, g.I64)
    return g.loop(builder, None, [x, one], double, one < length).carried[0]


def _sums_by_slices(x: Tensor) -> Tensor:
    """The bits of `cumsum`, which would walk an outer axis with a stride, one element at a time."""

    def add(carried: list[Tensor], items: list[Tensor]) -> g.Step:
        total = carried[0] + items[0]
        return g.Step([total], [total])

    zeros = x.builder.full(x.shape[:-1], 0, x.dtype)
    return g.scan([zeros], [x.move_axis(-1, 0)], add).stacked[0].move_axis(0, -1)


def _log_add_exp(a: Tensor, b: Tensor) -> Tensor:
    gap = g.where(g.equal(a, b), 0, abs(a - b))  # also between equal infinities
    return g.maximum(a, b) + special.log1p(g.exp(-gap))


@onnx_op("LogCumSumExp", since=29)
def log_cum_sum_exp(node: Node, x: Tensor) -> Tensor:
    axis = node.int("axis", 0)
    y = _scan(real(x).move_axis(axis, -1), _log_add_exp, -math.inf)
    return y.move_axis(-1, axis).cast(x.dtype)


@onnx_op("CumSum", since=11)
@onnx_op("CumProd", since=26)
def running_total(node: Node, x: Tensor, axis: Tensor) -> Tensor:
    axes = node.ints_of(axis, "the axis")
    if len(axes) != 1:
        raise QnnError(f"takes one axis, got {axes}")
    is_sum, is_reversed = node.op_type == "CumSum", node.flag("reverse")
    y = numeric(x).move_axis(axes[0], -1)
    y = y[..., ::-1] if is_reversed else y
    y = _shifted(y, 1, 0 if is_sum else 1) if node.flag("exclusive") else y
    inner = (n if isinstance(n, int) else _OPEN_SIZE for n in x.shape[x.axis(axes[0]) + 1 :])
    if is_sum and y.is_data and math.prod(inner) >= _WIDE_SLICE:
        y = _sums_by_slices(y)
    else:
        y = g.cumsum(y) if is_sum else _scan(y, Tensor.__mul__, 1)
    y = y[..., ::-1] if is_reversed else y
    return y.move_axis(-1, axes[0]).cast(x.dtype)
