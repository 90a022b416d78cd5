"""SOFTMAX, whose integer form works in gemmlowp's fixed point, and other row normalizations."""

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.tflite import fixed_point
from qnn._frontends.tflite.fixed_point import INT32_MAX, Integers, high_product
from qnn._frontends.tflite.node import Node
from qnn._frontends.tflite.registry import FLOAT, REAL, tflite_op
from qnn._support.errors import QnnError

_SUM_INTEGER_BITS = 12


@tflite_op("SOFTMAX", types=REAL)
def softmax(node: Node) -> g.Tensor:
    x, output, beta = node.input(0), node.output, node.option("Beta")
    if not x.holds_bytes:
        return g.softmax(x.tensor if beta == 1 else x.tensor * beta)
    if output.dtype != g.I16:
        node.require_same_type(x)
    if not 0 < beta < np.inf:
        raise QnnError(f"beta must be positive, got {beta}")
    table = node.builder.constant(_powers(beta * float(x.scale)), g.I32)
    wide = x.tensor.cast(g.I32)
    powers = g.gather(table, (g.reduce("max", wide, [-1]) - wide).cast(g.U8))

    terms = _shift_right_rounding(powers, _SUM_INTEGER_BITS)
    if not node.builder.sizes.known_at_most(terms.shape[-1], 2**_SUM_INTEGER_BITS - 1):
        terms = terms.cast(g.I64)
    total = g.minimum(g.reduce("sum", terms, [-1]).cast(g.I64), INT32_MAX)
    normalized, leading_zeros = _normalize(total)
    fractions = high_product(powers.cast(g.I64), _reciprocal(normalized)).cast(g.I32)
    # Like the reference, this takes the output's scale to be 2^-8 or 2^-16, whatever is declared.
    count = (_SUM_INTEGER_BITS + 31 - 8 * output.dtype.itemsize) - leading_zeros
    lowest, highest = output.bounds()
    codes = _shift_right_rounding(fractions, count.cast(g.I32)) + lowest
    return g.minimum(codes, highest).cast(output.dtype)


def _powers(step: float) -> Integers:
    """`exp(-step * distance)` in Q0.31, for each distance of a code from its row's largest."""
    significand, exponent = fixed_point.split_multiplier(min(step * 2**26, INT32_MAX))
    distances = np.arange(256, dtype=np.int64)
    counts = distances <= (31 << 26 >> max(exponent, 0))
    scaled = fixed_point.apply_multiplier(-distances * counts, significand, exponent)
    return fixed_point.exp_of_negative(scaled) * counts


def _shift_right_rounding(x: g.Tensor, count: g.Tensor | int) -> g.Tensor:
    """For values that are not negative, and may be too large to add a half to."""
    return ((x >> (count - 1)) + 1) >> 1


def _normalize(total: g.Tensor) -> tuple[g.Tensor, g.Tensor]:
    """Shifts a sum, which is at least 2^19, into [2^31, 2^32). Also gives the count."""
    count = total.builder.constant(0, g.I64)
    for step in (8, 4, 2, 1):
        shift = (total < 2 ** (32 - step)).cast(g.I64) * step
        total, count = total << shift, count + shift
    return total, count


def _reciprocal(normalized: g.Tensor) -> g.Tensor:
    """`2^31 / normalized` in Q0.31, by three Newton steps in Q2.29."""
    one, half = 1 << 29, normalized >> 1
    x = high_product(half, -round(32 / 17 * one)) + round(48 / 17 * one)
    for _ in range(3):
        x = x + (high_product(x, one - high_product(half, x)) << 2)
    return g.minimum(x << 1, INT32_MAX)


@tflite_op("LOG_SOFTMAX", types=FLOAT)
def log_softmax(node: Node) -> g.Tensor:
    return g.log_softmax(node.tensor(0))


@tflite_op("L2_NORMALIZATION", types=FLOAT)
def l2_normalization(node: Node) -> g.Tensor:
    x = node.tensor(0)
    return node.activate(x / g.maximum(g.sqrt(g.reduce("sum", x * x, [-1])), 1e-6))
