"""Comparisons, and logic on booleans and on bits."""

import math

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.onnx.checks import real
from qnn._frontends.onnx.computed import broadcastable
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError

_COMPARISONS = {"Equal": "equal", "Less": "less", "LessOrEqual": "less_equal"}
_MIRRORED = {"Greater": "less", "GreaterOrEqual": "less_equal"}


@onnx_op(*_COMPARISONS, since=7)
def compare(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return g.elementwise(_COMPARISONS[node.op_type], *broadcastable(a, b))


@onnx_op(*_MIRRORED, since=7)
def compare_mirrored(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return g.elementwise(_MIRRORED[node.op_type], *broadcastable(b, a))


@onnx_op("IsNaN")
def is_nan(node: Node, x: Tensor) -> Tensor:
    wide = real(x)
    return ~g.equal(wide, wide)


@onnx_op("IsInf")
def is_inf(node: Node, x: Tensor) -> Tensor:
    positive, negative = node.flag("detect_positive", True), node.flag("detect_negative", True)
    wide = real(x)
    if not positive and not negative:
        return node.builder.full(x.shape, False, g.BOOL)
    return g.equal(
        abs(wide) if positive and negative else wide, math.inf if positive else -math.inf
    )


def _logical(node: Node, *operands: Tensor) -> Tensor:
    dtype, is_bitwise = g.same_dtype(operands), node.op_type.startswith("Bitwise")
    if not (g.is_integer(dtype) if is_bitwise else dtype == g.BOOL):
        raise QnnError(f"takes {'integers' if is_bitwise else 'bool'}, got {dtype}; cast it first")
    return g.elementwise(node.op_type.removeprefix("Bitwise").lower(), *operands)


@onnx_op("Not", "BitwiseNot")
def invert(node: Node, x: Tensor) -> Tensor:
    return _logical(node, x)


@onnx_op("And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor", since=7)
def combine(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return _logical(node, *broadcastable(a, b))


@onnx_op("BitShift", since=11)
def bit_shift(node: Node, x: Tensor, count: Tensor) -> Tensor:
    node.string("direction")  # has no default
    if not g.is_integer(x.dtype):
        raise QnnError(f"takes integers, got {x.dtype}; cast it first")
    return x << count if node.choice("direction", ["LEFT", "RIGHT"]) == "LEFT" else x >> count
