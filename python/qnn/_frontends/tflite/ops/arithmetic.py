"""Elementwise operators of two or more operands."""

import functools
import math
import operator

from qnn._frontends import graph as g
from qnn._frontends.graph import special
from qnn._frontends.tflite import row_arithmetic
from qnn._frontends.tflite.curves import power_of_two
from qnn._frontends.tflite.fixed_point import (
    check_multiplier,
    high_product,
    ratio,
    split_multiplier,
)
from qnn._frontends.tflite.node import Node, Value
from qnn._frontends.tflite.registry import (
    BOOLEAN,
    FLOAT,
    INTEGER,
    NUMBER,
    PLAIN,
    REAL,
    Types,
    tflite_op,
)
from qnn._frontends.tflite.rescaling import shift_right_away, to_codes, to_int32

_COMPARISONS = {
    "EQUAL": g.equal,
    "NOT_EQUAL": lambda a, b: ~g.equal(a, b),
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
}


def _operands(node: Node) -> tuple[Value, Value]:
    x, y = node.input(0), node.input(1)
    node.require_same_type(x, y)
    return x, y


def _on_common_scale(x: Value, y: Value, headroom: int) -> tuple[g.Tensor, g.Tensor, float]:
    """Both as int32 multiples of one step, which is `2^(1 - headroom)` of the larger scale."""
    common = 2 * float(max(x.scale, y.scale))

    def rescaled(value: Value) -> g.Tensor:
        multiplier = float(value.scale) / common
        if multiplier == 0.5:
            return value.centered << (headroom - 1)
        return to_int32(value.centered << headroom, multiplier)

    return rescaled(x), rescaled(y), common / 2**headroom


def _shifts_to_output(node: Node, x: Value, y: Value) -> list[int] | None:
    """int16 operands whose scales are all powers of two may be added without a multiplier."""
    if x.holds_bytes or not node.option("PotScaleInt16"):
        return None
    powers = [power_of_two(float(value.scale)) for value in (x, y, node.output)]
    shifts = [powers[2] - p for p in powers[:2] if p is not None and powers[2] is not None]
    return shifts if len(shifts) == 2 and min(shifts) == 0 and max(shifts) < 31 else None


@tflite_op("ADD", "SUB", types=NUMBER)
def add_or_subtract(node: Node) -> g.Tensor:
    x, y = _operands(node)
    function = node.kind.lower()
    if not x.is_quantized:
        return node.activate(g.elementwise(function, x.tensor, y.tensor))
    if shifts := _shifts_to_output(node, x, y):
        terms = map(shift_right_away, (x.centered, y.centered), shifts)
        return to_codes(g.elementwise(function, *terms), 1.0, node.output, node.activation)
    left, right, step = _on_common_scale(x, y, headroom=20 if x.holds_bytes else 15)
    multiplier = step / float(node.output.scale)
    return to_codes(g.elementwise(function, left, right), multiplier, node.output, node.activation)


@tflite_op("MUL", types=NUMBER)
def multiply(node: Node) -> g.Tensor:
    x, y = _operands(node)
    if not x.is_quantized:
        return node.activate(x.tensor * y.tensor)
    multiplier = ratio(x.scale, y.scale, over=node.output.scale)
    return to_codes(x.centered * y.centered, multiplier, node.output, node.activation)


@tflite_op("SQUARED_DIFFERENCE", types=Types((g.I8, g.U8, g.F32, g.I32, g.I64)))
def squared_difference(node: Node) -> g.Tensor:
    x, y = _operands(node)
    if not x.holds_bytes:
        difference = x.tensor - y.tensor
        return difference * difference
    left, right, step = _on_common_scale(x, y, headroom=7)
    difference = left - right
    return to_codes(difference * difference, step * step / float(node.output.scale), node.output)


@tflite_op("PRELU", types=REAL)
def prelu(node: Node) -> g.Tensor:
    x, slope = node.input(0), node.input(1)
    node.require_same_type(x)
    if x.dtype == g.F32:
        return g.leaky_relu(x.tensor, slope.tensor)
    output, centered = node.output, x.centered
    positive = to_codes(centered, ratio(x.scale, over=output.scale), output)
    multiplier = ratio(x.scale, slope.scale, over=output.scale)
    negative = to_codes(centered * slope.centered, multiplier, output)
    return g.where(centered < 0, negative, positive)


@tflite_op("MAXIMUM", "MINIMUM", types=NUMBER)
def extremum(node: Node) -> g.Tensor:
    x, y = _operands(node)
    if x.dtype == g.F32:  # a NaN on either side gives the second operand
        is_first = x.tensor > y.tensor if node.kind == "MAXIMUM" else x.tensor < y.tensor
        return g.where(is_first, x.tensor, y.tensor)
    return g.elementwise(node.kind[:3].lower(), x.tensor, y.tensor)


@tflite_op("DIV", types=NUMBER)
def divide(node: Node) -> g.Tensor:
    x, y = _operands(node)
    if not x.is_quantized:
        return node.activate(x.tensor / y.tensor)
    check_multiplier(multiplier := ratio(x.scale, over=float(y.scale) * float(node.output.scale)))
    significand, exponent = split_multiplier(multiplier)
    divisor = abs(y.centered)
    # Dividing for the sign makes a divisor of zero an error, as it is in TFLite.
    dividend = (x.centered * (y.centered / divisor)).cast(g.I64)
    normalized, zeros = row_arithmetic.normalize(divisor.cast(g.I64))
    headroom = row_arithmetic.normalize(g.maximum(dividend, ~dividend) * 2 + 1)[1]
    quotient = high_product(dividend << headroom, row_arithmetic.reciprocal(normalized))
    shift = g.clip(zeros - headroom + (exponent - 31), -62, 0)
    steps = row_arithmetic.multiply(quotient, significand, shift)
    return to_codes(g.clip(steps, -(2**17), 2**17).cast(g.I32), 1.0, node.output, node.activation)


@tflite_op("FLOOR_DIV", "FLOOR_MOD", types=NUMBER, note="acts on codes as they are")
def floor_divide(node: Node) -> g.Tensor:
    x, y = (value.tensor for value in _operands(node))
    if x.dtype == g.F32 and node.kind == "FLOOR_DIV":
        return g.floor(x.cast(g.F64) / y.cast(g.F64)).cast(g.F32)
    function = operator.floordiv if node.kind == "FLOOR_DIV" else operator.mod
    is_size = x.dtype != g.F32 and x.elements is not None and not x.is_constant
    if is_size and y.value is not None and (y.value > 0).all():  # keeps shape arithmetic visible
        node.builder.sizes.broadcast(x.shape, y.shape)
        return node.builder.of_sizes(function(x.elements, y.value.astype(object)), x.dtype)
    remainder = g.elementwise("rem", x, y)
    is_above = g.where(y < 0, remainder > 0, remainder < 0)
    if node.kind == "FLOOR_DIV":
        return x / y - is_above.cast(x.dtype)
    return g.where(is_above, remainder + y, remainder)


@tflite_op("ADD_N", types=PLAIN)
def add_all(node: Node) -> g.Tensor:
    first, *others = (x.tensor for x in node.inputs)
    return functools.reduce(lambda total, x: node.activate(total + x), others, first)


@tflite_op("ATAN2", types=FLOAT)
def angle(node: Node) -> g.Tensor:
    y, x = (value.tensor for value in _operands(node))
    # Two zeros or two infinities have no ratio, and the sign of a zero counts.
    ratio = g.where(g.equal(abs(y), abs(x)), g.minimum(abs(y) * 2.0**127 * 2.0**127, 1), abs(y / x))
    acute = special.atan(ratio)
    turned = g.where((x < 0) | (1 / x < 0), math.pi - acute, acute)
    return g.where((y < 0) | (1 / y < 0), -turned, turned)


@tflite_op("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT", types=BOOLEAN)
def logical(node: Node) -> g.Tensor:
    function = node.kind.removeprefix("LOGICAL_").lower()
    return g.elementwise(function, *map(node.tensor, range(1 if function == "not" else 2)))


@tflite_op("BITWISE_XOR", "RIGHT_SHIFT", types=INTEGER)
def bitwise(node: Node) -> g.Tensor:
    x, y = (value.tensor for value in _operands(node))
    return x ^ y if node.kind == "BITWISE_XOR" else x >> g.clip(y, 0, 8 * x.dtype.itemsize - 1)


@tflite_op("POW", types=Types((g.F32, g.I32)))
def power(node: Node) -> g.Tensor:
    x, y = (value.tensor for value in _operands(node))
    if x.dtype == g.F32:
        return g.elementwise("pow", x, y)
    result = node.builder.constant(1, g.I32) / (y >= 0).cast(g.I32)  # an error, as in TFLite
    for bit in range(31):
        result, x = g.where((y & 1 << bit) > 0, result * x, result), x * x
    return result


@tflite_op(*_COMPARISONS)
def compare(node: Node) -> g.Tensor:
    def comparable(x: Value) -> g.Tensor:
        """Codes are compared in steps of 1/256, so near ones can be equal."""
        has_scale = x.is_quantized and x.info.scales.size > 0
        return to_int32(x.centered << 8, x.scale) if has_scale else x.tensor

    return _COMPARISONS[node.kind](comparable(node.input(0)), comparable(node.input(1)))


@tflite_op("SELECT", "SELECT_V2", data_input=1, by_parts=True)
def select(node: Node) -> g.Tensor:
    condition, chosen = node.tensor(0), node.tensor(1)
    if node.kind == "SELECT" and condition.rank == 1 and chosen.rank > 1:
        condition = condition.unsqueeze(range(1, chosen.rank))
    return g.where(condition, chosen, node.tensor(2))
