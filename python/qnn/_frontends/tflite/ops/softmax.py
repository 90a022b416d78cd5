"""SOFTMAX, whose integer form works in gemmlowp's fixed point, and other row normalizations."""

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.tflite import curves, fixed_point, row_arithmetic
from qnn._frontends.tflite.fixed_point import INT32_MAX, Integers, high_product
from qnn._frontends.tflite.node import NO_LIMITS, Node
from qnn._frontends.tflite.registry import FLOAT, REAL, Types, tflite_op
from qnn._frontends.tflite.rescaling import shift_right_away, to_int32
from qnn._support.errors import QnnError

_SUM_INTEGER_BITS = 12
_BYTES_OR_FLOAT = Types((g.I8, g.U8, g.F32))


@tflite_op("SOFTMAX", types=REAL)
def softmax(node: Node) -> g.Tensor:
    x, output, beta = node.input(0), node.output, node.option("Beta")
    if x.dtype == g.F32:
        if beta == 1:
            return g.softmax(x.tensor)
        return g.softmax((x.tensor - g.reduce("max", x.tensor, [-1])) * beta)
    if output.dtype != g.I16:
        node.require_same_type(x)
    if not 0 < beta < np.inf:
        raise QnnError(f"beta must be positive, got {beta}")
    if x.dtype == g.I16:
        return _softmax_of_int16(x.tensor, fixed_point.ratio(x.scale, beta, over=1))
    table = node.builder.constant(_powers(beta * float(x.scale)), g.I32)
    powers = g.gather(table, _distances(x.tensor).cast(g.U8))
    normalized, leading_zeros = row_arithmetic.normalize(_total(powers))
    fractions = high_product(powers.cast(g.I64), row_arithmetic.reciprocal(normalized)).cast(g.I32)
    # Like the reference, this takes the output's scale to be 2^-8 or 2^-16, whatever is declared.
    count = (_SUM_INTEGER_BITS + 31 - 8 * output.dtype.itemsize) - leading_zeros
    lowest, highest = output.bounds()
    codes = _shift_right_rounding(fractions, count.cast(g.I32)) + lowest
    return g.minimum(codes, highest).cast(output.dtype)


def _distances(x: g.Tensor) -> g.Tensor:
    """How far each code is below its row's largest."""
    wide = x.cast(g.I32)
    return g.reduce("max", wide, [-1]) - wide


def _total(powers: g.Tensor) -> g.Tensor:
    terms = _shift_right_rounding(powers, _SUM_INTEGER_BITS)
    if not powers.builder.sizes.known_at_most(terms.shape[-1], 2**_SUM_INTEGER_BITS - 1):
        terms = terms.cast(g.I64)
    return g.minimum(g.reduce("sum", terms, [-1]).cast(g.I64), INT32_MAX)


def _step_in_q26(step: float) -> tuple[int, int]:
    return fixed_point.split_multiplier(min(step * 2**26, INT32_MAX))


def _exponents(step: float) -> Integers:
    """`-step * distance` in Q5.26, for the distances at which that is -31 or more."""
    significand, exponent = _step_in_q26(step)
    distances = np.arange(min(31 << 26 >> max(exponent, 0), 255) + 1)
    return fixed_point.apply_multiplier(-distances, significand, exponent)


def _powers(step: float) -> Integers:
    """`exp(-step * distance)` in Q0.31, for each distance of a code from its row's largest."""
    powers = fixed_point.exp_of_negative(_exponents(step))
    return np.pad(powers, (0, 256 - powers.size))


def _softmax_of_int16(x: g.Tensor, step: float) -> g.Tensor:
    """Interpolates `exp` on [-10, 0] and the reciprocal on [1, 2]."""
    codes, unit = np.arange(-(2**15), 2**15), np.float64(1 / 65535)
    powers_table = curves.interpolated(np.exp, codes, (10 / np.float64(65535), 2 * unit), 2**15 - 1)
    inverses = curves.interpolated(lambda v: 1 / (1 + v), codes, (unit, 2 * unit), -(2**15))
    exponents = to_int32(-_distances(x), step / (10 / 65535))
    powers = g.gather(x.builder.constant(powers_table, g.I16), g.maximum(exponents + 65535, 0))
    total = g.clip(g.reduce("sum", powers.cast(g.I64), [-1]), 1, INT32_MAX)
    normalized, leading_zeros = row_arithmetic.normalize(total)
    excess = g.minimum((((normalized >> 1) + 2**13) >> 14) - 2**16, 2**16 - 1)
    inverse = g.gather(x.builder.constant(inverses, g.I16), excess)
    count = (31 - leading_zeros).cast(g.I32)
    results = _shift_right_rounding(powers.cast(g.I32) * inverse.cast(g.I32), count)
    return g.clip(results, 0, 2**15 - 1).cast(g.I16)


def _shift_right_rounding(x: g.Tensor, count: g.Tensor | int) -> g.Tensor:
    """For values that are not negative, and may be too large to add a half to."""
    return ((x >> (count - 1)) + 1) >> 1


@tflite_op("LOG_SOFTMAX", types=_BYTES_OR_FLOAT)
def log_softmax(node: Node) -> g.Tensor:
    x, constant = node.input(0), node.builder.constant
    node.require_same_type(x)
    if x.dtype == g.F32:
        return g.log_softmax(x.tensor)
    step, distances = float(x.scale), _distances(x.tensor)
    significand, exponent = _step_in_q26(step)
    if exponent < 1:
        raise QnnError(f"its input scale {step:g} is too small; calibrate the model again")
    exponents = _exponents(step)
    powers = g.gather(constant(_powers(step), g.I32), distances.cast(g.U8))
    logarithm = row_arithmetic.logarithm(_total(powers)).cast(g.I32)
    # Beyond this distance, the difference of the two logarithms would leave 32 bits.
    reach = -to_int32(logarithm - INT32_MAX - 1, 2 ** (31 - exponent) / significand)
    shifted = g.gather(constant(np.resize(exponents, 256), g.I32), distances.cast(g.U8)) - logarithm
    lowest, highest = node.output.bounds()
    codes = g.clip(shift_right_away(shifted, 22) + highest, lowest, highest)
    return g.where(distances < g.minimum(reach, exponents.size), codes, lowest).cast(x.dtype)


@tflite_op("L2_NORMALIZATION", types=_BYTES_OR_FLOAT)
def l2_normalization(node: Node) -> g.Tensor:
    x = node.input(0)
    node.require_same_type(x)
    if x.dtype == g.F32:
        y = x.tensor / g.maximum(g.sqrt(g.reduce("sum", x.tensor * x.tensor, [-1])), 1e-6)
        return y if node.activation == NO_LIMITS else node.activate(y)
    centered = x.centered
    squares = g.minimum(g.reduce("sum", (centered * centered).cast(g.I64), [-1]), INT32_MAX)
    significand, exponent = row_arithmetic.inverse_square_root(squares)
    if x.dtype == g.I8:
        steps = row_arithmetic.multiply(centered.cast(g.I64), significand, exponent + 7)
    else:
        steps = row_arithmetic.multiply(centered.cast(g.I64) << 7, significand, exponent) + 128
    return g.clip(steps, *node.output.bounds()).cast(x.dtype)


@tflite_op("LOCAL_RESPONSE_NORMALIZATION", types=FLOAT)
def local_response_normalization(node: Node) -> g.Tensor:
    x = node.tensor(0, rank=4)
    radius = min(node.option("Radius"), int(x.shape[-1]))
    squares = (x * x).reshape([g.product(x.shape[:-1]), x.shape[-1], 1])
    sums = g.pool("sum", squares, [2 * radius + 1], pads=[radius, radius]).reshape(x.shape)
    base = sums * node.option("Alpha") + node.option("Bias")
    return x * g.elementwise("pow", base, -node.option("Beta"))
