"""Functions of one operand. On codes most are tables with an entry for each code."""

import math
from collections.abc import Callable

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import special
from qnn._frontends.tflite import curves, fixed_point, row_arithmetic
from qnn._frontends.tflite.fixed_point import (
    Integers,
    high_product,
    ratio,
    rescale,
    shift_right_rounding,
)
from qnn._frontends.tflite.node import RELU, RELU6, RELU_N1_TO_1, Limits, Node, Value
from qnn._frontends.tflite.registry import FLOAT, NUMBER, PLAIN, REAL, Types, tflite_op
from qnn._frontends.tflite.rescaling import look_up, to_codes
from qnn._support.errors import QnnError

_RELUS: dict[str, Limits] = {
    "RELU": RELU,
    "RELU6": RELU6,
    "RELU_N1_TO_1": RELU_N1_TO_1,
    "RELU_0_TO_1": (0.0, 1.0),
}
_FLOAT_FUNCTIONS = {
    "SIN": "sin",
    "COS": "cos",
    "FLOOR": "floor",
    "CEIL": "ceil",
    "ROUND": "round_even",
}


def _operand(node: Node) -> Value:
    node.require_same_type(node.input(0))
    return node.input(0)


def _libm(function: Callable[[g.Array], g.Array], x: g.Array) -> g.Array:
    """A float32 function, correctly rounded so that no table depends on the host's library."""
    return function(x.astype(np.float64)).astype(np.float32)


def _real_function(
    node: Node, on_graph: Callable[[g.Tensor], g.Tensor], on_array: Callable[[g.Array], g.Array]
) -> g.Tensor:
    x, output = _operand(node), node.output
    if x.dtype == g.F32:
        return on_graph(x.tensor)

    def steps(centered: Integers) -> g.Array:
        if x.dtype == g.I16 and node.kind in ("LOGISTIC", "TANH"):
            return curves.sampled_sigmoid(centered, float(x.scale), node.kind == "TANH")
        if x.dtype == g.I16:
            return curves.interpolated(on_array, centered, (x.scale, output.scale))
        results = on_array(x.scale * centered.astype(np.float32))
        return fixed_point.round_away(results * (1 / output.scale))

    return look_up(x, output, steps)


@tflite_op(*_RELUS, types=REAL)
def relu(node: Node) -> g.Tensor:
    x, limits = _operand(node), _RELUS[node.kind]
    if x.dtype == g.F32:
        return g.clip(x.tensor, *limits)
    multiplier = ratio(x.scale, over=node.output.scale)
    return to_codes(x.tensor, multiplier, node.output, limits, zero_point=x.zero_point)


@tflite_op("LOGISTIC", types=REAL)
def logistic(node: Node) -> g.Tensor:
    return _real_function(node, g.sigmoid, lambda x: 1 / (1 + _libm(np.exp, -x)))


@tflite_op("TANH", types=REAL)
def tanh(node: Node) -> g.Tensor:
    return _real_function(node, g.tanh, lambda x: _libm(np.tanh, x))


@tflite_op("EXP", types=REAL)
def exp(node: Node) -> g.Tensor:
    return _real_function(node, g.exp, lambda x: _libm(np.exp, x))


@tflite_op("LOG", types=REAL)
def log(node: Node) -> g.Tensor:
    def on_array(x: g.Array) -> g.Array:
        lowest = node.output.scale * (node.output.bounds()[0] - node.output.zero_point)
        return np.where(x > 0, _libm(np.log, x), lowest)

    return _real_function(node, g.log, on_array)


@tflite_op("SQRT", types=REAL, note="codes below the zero point give the code of 0")
def square_root(node: Node) -> g.Tensor:
    x, output = _operand(node), node.output
    if x.dtype == g.F32:
        return g.sqrt(x.tensor)
    return look_up(x, output, lambda n: np.trunc(np.sqrt(x.scale * n.astype(g.F32)) / output.scale))


@tflite_op("ELU", types=REAL)
def elu(node: Node) -> g.Tensor:
    return _real_function(
        node,
        lambda x: g.where(x < 0, special.expm1(x), x),
        lambda x: np.where(x < 0, _libm(np.expm1, x), x),
    )


@tflite_op("GELU", types=REAL)
def gelu(node: Node) -> g.Tensor:
    approximate = bool(node.option("Approximate"))

    def on_array(x: g.Array) -> g.Array:
        if approximate:
            inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
            return 0.5 * x * (1 + _libm(np.tanh, inner))
        return 0.5 * x * _libm(np.vectorize(math.erfc), x * -math.sqrt(0.5))

    return _real_function(node, lambda x: g.gelu(x, approximate), on_array)


@tflite_op("LEAKY_RELU", types=REAL)
def leaky_relu(node: Node) -> g.Tensor:
    x, output, slope = _operand(node), node.output, np.float32(node.option("Alpha"))
    if x.dtype == g.F32:
        return g.leaky_relu(x.tensor, slope)

    def steps(centered: Integers) -> Integers:
        negative = rescale(centered, ratio(x.scale, abs(slope), over=output.scale))
        positive = rescale(centered, ratio(x.scale, over=output.scale))
        return np.where(centered < 0, -negative if slope < 0 else negative, positive)

    return look_up(x, output, steps)


@tflite_op("HARD_SWISH", types=Types((g.I8, g.U8, g.F32)))
def hard_swish(node: Node) -> g.Tensor:
    x = _operand(node)
    if not x.holds_bytes:
        return x.tensor * g.clip(x.tensor + 3, 0, 6) / 6
    fine_scale = x.scale / 128  # this kernel's multipliers are float32
    output_factor, output_exponent = _split_to_16_bits(fine_scale / node.output.scale)
    gate_factor, gate_exponent = _split_to_16_bits(fine_scale / np.float32(3 / 32768))
    if output_exponent > 0:
        raise QnnError("its input scale is 128 times its output scale or more; calibrate again")

    def steps(centered: Integers) -> Integers:
        fine = centered << 7
        # The gate runs from -1 to 1 as the input runs from -3 to 3, in saturating Q0.15.
        gate = fixed_point.saturate(fine << min(max(gate_exponent - 1, 0), 16), 15)
        gate = high_product(gate, gate_factor, 15)
        if gate_exponent > 0:
            gate = fixed_point.saturate(gate << 1, 15)
        gate = (shift_right_rounding(gate, max(-gate_exponent, 0)) + (1 << 15)) >> 1
        product = gate * high_product(fine, output_factor, 15)
        return shift_right_rounding(np.sign(product) * (abs(product) >> 15), -output_exponent)

    return look_up(x, node.output, steps)


def _split_to_16_bits(multiplier: np.float32) -> tuple[int, int]:
    significand, exponent = fixed_point.split_multiplier(multiplier)
    return min((significand + (1 << 15)) >> 16, 2**15 - 1), exponent


@tflite_op("ABS", types=NUMBER)
def absolute(node: Node) -> g.Tensor:
    x = _operand(node)
    if not x.is_quantized:
        return abs(x.tensor)
    return to_codes(abs(x.centered), ratio(x.scale, over=node.output.scale), node.output)


@tflite_op("RSQRT", types=REAL, note="codes below the zero point give the largest code")
def reciprocal_square_root(node: Node) -> g.Tensor:
    x = _operand(node)
    if not x.holds_bytes:

        def on_array(values: g.Array) -> g.Array:
            return np.where(values > 0, 1 / np.sqrt(values), node.output.scale * (2**15 - 1))

        return _real_function(node, lambda values: 1 / g.sqrt(values), on_array)
    multiplier = 1 / (math.sqrt(x.scale) * float(node.output.scale))
    fixed_point.check_multiplier(multiplier)
    significand, exponent = fixed_point.split_multiplier(multiplier)

    def steps(centered: Integers) -> Integers:
        root, root_exponent = row_arithmetic.inverse_square_root(node.builder.constant(centered))
        one = node.builder.constant(1, g.I64)
        roots = node.builder.evaluate(row_arithmetic.multiply(one, root, root_exponent + 20))
        results = fixed_point.apply_multiplier(roots, significand, exponent - 20)
        return np.where(centered > 0, results, 255)

    return look_up(x, node.output, steps)


@tflite_op(*_FLOAT_FUNCTIONS, types=FLOAT)
def float_function(node: Node) -> g.Tensor:
    return g.elementwise(_FLOAT_FUNCTIONS[node.kind], node.tensor(0))


@tflite_op("NEG", types=PLAIN)
def negate(node: Node) -> g.Tensor:
    return -node.tensor(0)


@tflite_op("SQUARE", types=FLOAT)
def square(node: Node) -> g.Tensor:
    return node.tensor(0) * node.tensor(0)


@tflite_op("SIGN", types=PLAIN)
def sign(node: Node) -> g.Tensor:
    x = node.tensor(0)
    return g.where(x > 0, 1, g.where(x < 0, -1, abs(x)))
