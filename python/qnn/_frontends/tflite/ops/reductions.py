"""Pools and reductions."""

import math
from typing import Any

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph.positions import arg_extreme
from qnn._frontends.tflite.fixed_point import check_multiplier, high_product, split_multiplier
from qnn._frontends.tflite.node import NO_LIMITS, Node
from qnn._frontends.tflite.registry import BOOLEAN, FLOAT, NUMBER, PLAIN, REAL, tflite_op
from qnn._frontends.tflite.rescaling import shift_right_away, to_codes, to_int32
from qnn._frontends.tflite.windows import pads_of, strides_of
from qnn._support.errors import QnnError

# A multiplier this much above 1 / n sends ties away from zero, and moves no other quotient of an
# sum of codes across a half as long as n times the number of codes is below the limit.
_TIE_BREAKER = 1 + 2.0**-29
_MAX_SUM_BY_MULTIPLICATION = 2**27


def _window(node: Node) -> tuple[g.Tensor, list[int], dict[str, Any]]:
    x = node.input(0, rank=4)
    node.require_same_type(x)
    window = [node.option("FilterHeight"), node.option("FilterWidth")]
    pads = pads_of(node, x.tensor.shape[1:3], window)
    return x.tensor, window, {"strides": strides_of(node), "pads": pads}


def finite_start(x: g.Tensor, combiner: str) -> g.Tensor:
    """TFLite's search for an extreme starts at the last finite number, and passes over NaN."""
    if x.dtype != g.F32:
        return x
    limit = np.finfo(np.float32).max
    return g.where(x > -limit, x, -limit) if combiner == "max" else g.where(x < limit, x, limit)


@tflite_op("MAX_POOL_2D", types=REAL)
def max_pool(node: Node) -> g.Tensor:
    x, window, geometry = _window(node)
    return node.activate(g.pool("max", finite_start(x, "max"), window, **geometry))


@tflite_op("L2_POOL_2D", types=FLOAT)
def l2_pool(node: Node) -> g.Tensor:
    x, window, geometry = _window(node)
    return node.activate(g.sqrt(g.average_pool(x * x, window, **geometry)))


@tflite_op("AVERAGE_POOL_2D", types=REAL)
def average_pool(node: Node) -> g.Tensor:
    """Averages the codes as they are: the converter gives the output the input's parameters."""
    x, window, geometry = _window(node)
    if x.dtype == g.F32:
        return node.activate(g.average_pool(x, window, **geometry))
    sums = g.pool("sum", x.cast(g.I32), window, **geometry)
    if any(geometry["pads"]):
        cells = g.pool(
            "sum", node.builder.full([1, *x.shape[1:3], 1], 1, g.I32), window, **geometry
        )
    else:
        cells = node.builder.constant(math.prod(window), g.I64).cast(g.I32)
    if (
        cells.value is None
        or math.prod(window) << 8 * x.dtype.itemsize > _MAX_SUM_BY_MULTIPLICATION
    ):
        half = cells >> 1
        return node.activate((g.where(sums < 0, sums - half, sums + half) / cells).cast(x.dtype))
    return g.requantize(
        sums,
        _TIE_BREAKER / cells.value,
        0,
        node.builder.constant(0, x.dtype),
        rounding="fixed_single",
        bounds=NO_LIMITS if node.activation == NO_LIMITS else node.output.bounds(node.activation),
    )


def _axes(node: Node) -> list[int]:
    x = node.tensor(0)
    return sorted({x.axis(axis) for axis in node.integers(1)}) if x.rank else []


@tflite_op("MEAN", "SUM", types=NUMBER)
def mean_or_sum(node: Node) -> g.Tensor:
    x, axes, keepdims = node.input(0), _axes(node), node.option("KeepDims")
    node.require_same_type(x)
    if not x.is_quantized:
        if node.kind == "SUM":
            return g.reduce("sum", x.tensor, axes, keepdims)
        wide = x.tensor if x.dtype == g.F32 else x.tensor.cast(g.I64)
        return g.mean(wide, axes, keepdims).cast(x.dtype)

    multiplier = float(x.scale) / float(node.output.scale)
    count = g.product(x.tensor.shape[axis] for axis in axes)
    bits = 23 if x.holds_bytes else 16
    what = f"a sum of {x.dtype} codes takes from 1 to 2^{bits} elements"
    node.builder.sizes.require_at_most(1, count, what)
    node.builder.sizes.require_at_most(count, 2**bits, what)
    sums = g.reduce("sum", x.tensor.cast(g.I32), axes, keepdims)
    if isinstance(count, g.Dim):
        sums = sums - count * x.zero_point
        if node.kind == "SUM":
            return to_codes(sums, multiplier, node.output)
        return to_codes(_open_mean(sums, count, multiplier), 1.0, node.output)
    offset = x.zero_point * count
    if node.kind == "SUM":
        return to_codes(sums, multiplier, node.output, zero_point=offset)

    check_multiplier(multiplier)
    significand, exponent = split_multiplier(multiplier)
    shift = min(count.bit_length() - 1, 31 + exponent)
    significand, exponent = (significand << shift) // count, exponent - shift
    if significand >= 2**30:
        multiplier = math.ldexp(significand, exponent - 31)
        return to_codes(sums, multiplier, node.output, zero_point=offset)
    # The reference does not normalize the divided significand, so its first rounding falls at
    # another bit than that of `fixed_double`.
    fraction = math.ldexp(significand, max(exponent, 0) - 31)
    product = to_int32(sums, fraction, offset, rounding="fixed_single")
    return to_codes(shift_right_away(product, max(-exponent, 0)), 1.0, node.output)


def _open_mean(sums: g.Tensor, count: g.Dim, multiplier: float) -> g.Tensor:
    """The same steps, with the multiplier worked out in each call."""
    check_multiplier(multiplier)
    significand, exponent = split_multiplier(multiplier)
    cells = sums.builder.of_sizes(count)
    powers = 2 << np.arange(min(31 + exponent, 23))
    shift = g.reduce("sum", (cells >= powers).cast(g.I64), [0], keepdims=False)
    divided = g.elementwise("shift_left", significand, shift) / cells
    up, down = g.maximum(exponent - shift, 0), g.maximum(shift - exponent, 0)
    product = high_product(sums.cast(g.I64) << up, divided)
    half = g.elementwise("shift_left", 1, down) >> 1
    steps = (abs(product) + half) >> down
    return g.where(product < 0, -steps, steps).cast(g.I32)


@tflite_op("REDUCE_MAX", "REDUCE_MIN", types=NUMBER)
def reduce_extremum(node: Node) -> g.Tensor:
    combiner = node.kind[-3:].lower()
    x = finite_start(node.tensor(0), combiner)
    return g.reduce(combiner, x, _axes(node), node.option("KeepDims"))


@tflite_op("REDUCE_ANY", "REDUCE_ALL", types=BOOLEAN)
def reduce_logical(node: Node) -> g.Tensor:
    combiner = "max" if node.kind == "REDUCE_ANY" else "min"
    return g.reduce(combiner, node.tensor(0), _axes(node), node.option("KeepDims"))


@tflite_op("CUMSUM", types=PLAIN)
def running_sums(node: Node) -> g.Tensor:
    (axis,), step = node.integers(1, count=1), -1 if node.option("Reverse") else 1
    x = node.tensor(0).move_axis(axis, -1)[..., ::step]
    if node.option("Exclusive"):
        x = g.pad(x, [0] * (x.rank - 1) + [1], [0] * (x.rank - 1) + [-1])
    return g.cumsum(x)[..., ::step].move_axis(-1, axis)


@tflite_op("REDUCE_PROD", types=PLAIN)
def reduce_product(node: Node) -> g.Tensor:
    return g.reduce("product", node.tensor(0), _axes(node), node.option("KeepDims"))


@tflite_op("ARG_MAX", "ARG_MIN")
def position_of_extremum(node: Node) -> g.Tensor:
    """The first of equal elements wins, and NaN never does."""
    x, combiner = node.tensor(0), node.kind[-3:].lower()
    axis = x.axis(node.integers(1, count=1)[0])
    if node.output.dtype not in (g.I32, g.I64):
        raise QnnError(f"the positions must be int32 or int64, got {node.output.dtype}")
    node.builder.sizes.require_at_most(1, x.shape[axis], "the axis is not empty")
    if x.dtype == g.F32:
        x = g.where(g.equal(x, x), x, -np.inf if combiner == "max" else np.inf)
    return arg_extreme(combiner, x, axis).squeeze([axis]).cast(node.output.dtype)
