"""Elementwise operators of two or more operands."""

import operator

from qnn._frontends import graph as g
from qnn._frontends.tflite.node import Node, Value
from qnn._frontends.tflite.registry import FLOAT, NUMBER, PLAIN, REAL, tflite_op
from qnn._frontends.tflite.rescaling import to_codes, to_int32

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


@tflite_op("ADD", "SUB", types=NUMBER)
def add_or_subtract(node: Node) -> g.Tensor:
    x, y = _operands(node)
    function = node.kind.lower()
    if not x.holds_bytes:
        return node.activate(g.elementwise(function, x.tensor, y.tensor))
    left, right, step = _on_common_scale(x, y, headroom=20)
    multiplier = step / float(node.output.scale)
    return to_codes(g.elementwise(function, left, right), multiplier, node.output, node.activation)


@tflite_op("MUL", types=NUMBER)
def multiply(node: Node) -> g.Tensor:
    x, y = _operands(node)
    if not x.holds_bytes:
        return node.activate(x.tensor * y.tensor)
    multiplier = x.scale * y.scale / node.output.scale
    return to_codes(x.centered * y.centered, multiplier, node.output, node.activation)


@tflite_op("SQUARED_DIFFERENCE", types=NUMBER)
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
    x, slope = _operands(node)
    if not x.holds_bytes:
        return g.leaky_relu(x.tensor, slope.tensor)
    output, centered = node.output, x.centered
    positive = to_codes(centered, x.scale / output.scale, output)
    negative = to_codes(centered * slope.centered, x.scale * slope.scale / output.scale, output)
    return g.where(centered < 0, negative, positive)


@tflite_op("MAXIMUM", "MINIMUM", types=NUMBER)
def extremum(node: Node) -> g.Tensor:
    x, y = _operands(node)
    return g.elementwise(node.kind[:3].lower(), x.tensor, y.tensor)


@tflite_op("DIV", types=PLAIN)
def divide(node: Node) -> g.Tensor:
    x, y = _operands(node)
    return node.activate(x.tensor / y.tensor)


@tflite_op("POW", types=FLOAT)
def power(node: Node) -> g.Tensor:
    x, y = _operands(node)
    return g.elementwise("pow", x.tensor, y.tensor)


@tflite_op(*_COMPARISONS, types=PLAIN)
def compare(node: Node) -> g.Tensor:
    return _COMPARISONS[node.kind](node.tensor(0), node.tensor(1))


@tflite_op("SELECT", "SELECT_V2")
def select(node: Node) -> g.Tensor:
    condition, chosen = node.tensor(0), node.tensor(1)
    if node.kind == "SELECT" and condition.rank == 1 and chosen.rank > 1:
        condition = condition.unsqueeze(range(1, chosen.rank))
    return g.where(condition, chosen, node.tensor(2))
