"""Integer products that carry their own scales."""

import functools
import operator

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.graph.dtypes import FLOAT_CODES
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.ops.products import (
    check_bias,
    convolve,
    per_column,
    per_row,
    transposed,
    zero_point_of,
)
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._support.errors import QnnError


def _rescale(
    sums: Tensor, bias: Tensor | None, scale: Tensor, y_scale: Tensor, y_zero_point: Tensor
) -> Tensor:
    """One requantization if the parameters are constants, else a dequantize and a quantize."""
    builder = sums.builder
    if g.is_integer(y_zero_point.dtype) and all(
        x.is_constant for x in (scale, y_scale, y_zero_point)
    ):
        multiplier = builder.evaluate(scale / y_scale)
        if np.isfinite(multiplier).all():
            zero_point = builder.constant(builder.evaluate(y_zero_point))
            return g.requantize(sums, multiplier, 0, zero_point, bias=bias)
    return g.quantize(g.dequantize(sums, scale, bias=bias), y_scale, y_zero_point)


def _scale(node: Node, scale: Tensor, position: int, divides: bool = False) -> Tensor:
    if not g.is_float(scale.dtype):
        raise QnnError(f"the scale {node.input_names[position]!r} is {scale.dtype}, not a float")
    return node.scale(per_column(scale.cast(g.F32)), position, divides)


def _check_length(parameter: Tensor, what: str, length: g.Size | None = None) -> None:
    if parameter.size != 1:
        expected = [] if length is None else [length]
        what += " needs one value" + ("" if length is None else ", or one for each output channel")
        parameter.builder.sizes.same_shape(parameter.shape, expected, what)


@onnx_op("QLinearConv", since=10)
@onnx_op("QLinearConv", domain=MICROSOFT)
def qlinear_conv(
    node: Node,
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
    bias: Tensor | None,
) -> Tensor:
    is_last = node.flag("channels_last")
    sums = convolve(node, g.channels_first(x) if is_last else x, w, [x_zero_point, w_zero_point])
    _check_length(x_scale, "x_scale")
    _check_length(w_scale, "w_scale", sums.shape[-1])
    _check_length(y_scale, "y_scale", sums.shape[-1])
    _check_length(y_zero_point, "y_zero_point", sums.shape[-1])
    if bias is not None:
        check_bias(bias, sums.shape[-1])
    scale = _scale(node, x_scale, 1) * _scale(node, w_scale, 4)
    y = _rescale(sums, bias, scale, _scale(node, y_scale, 6, True), per_column(y_zero_point))
    return y if is_last else g.channels_first(y)


def _as_matrices(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, list[int]]:
    """Vectors as matrices, and the axes to drop from their product."""
    added = [-2] * (a.rank == 1) + [-1] * (b.rank == 1)
    return a[None] if a.rank == 1 else a, b[:, None] if b.rank == 1 else b, added


def _product_scale(a: Tensor, a_scale: Tensor, b: Tensor, b_scale: Tensor) -> Tensor:
    a_scale = per_row(a_scale)
    g.check_broadcasts_to(a_scale, (*a.shape[:-1], 1), "a scale for each row")
    g.check_broadcasts_to(b_scale, (*b.shape[:-2], 1, *b.shape[-1:]), "a scale for each column")
    return a_scale * b_scale


@onnx_op("QLinearMatMul", since=10)
def qlinear_matmul(
    node: Node,
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
) -> Tensor:
    a, b, added = _as_matrices(a, b)
    scale = _product_scale(a, _scale(node, a_scale, 1), b, _scale(node, b_scale, 4))
    output = _scale(node, y_scale, 6, divides=True), per_column(y_zero_point)
    rows, columns = per_row(a_zero_point), per_column(b_zero_point)
    if FLOAT_CODES & {a.dtype, b.dtype}:
        sums = g.dequantize(a, 1, rows) @ g.dequantize(b, 1, columns)
        return g.quantize(sums * scale, *output).squeeze(added)
    return _rescale(g.matmul(a, b, [rows, columns]), None, scale, *output).squeeze(added)


@onnx_op("QGemm", domain=MICROSOFT)
def qgemm(
    node: Node,
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor,
    bias: Tensor | None,
    y_scale: Tensor | None,
    y_zero_point: Tensor | None,
) -> Tensor:
    a, b = transposed(node, "transA", a), transposed(node, "transB", b)
    sums = g.matmul(a, b, [per_row(a_zero_point), per_column(b_zero_point)])
    a_scale = _scale(node, a_scale, 1) * node.float("alpha", 1.0)
    scale = _product_scale(a, a_scale, b, _scale(node, b_scale, 4))
    divisor = node.builder.constant(1, g.F32) if y_scale is None else _scale(node, y_scale, 7, True)
    # The zero point alone decides whether the result is quantized.
    if y_zero_point is None:
        return g.dequantize(sums, scale / divisor, bias=bias)
    return _rescale(sums, bias, scale, divisor, per_column(y_zero_point))


def _is_single(scale: Tensor) -> bool:
    return scale.shape in ((), (1,))


def _is_per_column(scale: Tensor, b: Tensor) -> bool:
    if scale.rank == 1:
        return b.rank == 2 and scale.shape == b.shape[1:]
    return b.rank > 1 and scale.shape == (*b.shape[:-2], 1, b.shape[-1])


def _real_product(
    operands: tuple[Tensor, Tensor],
    scales: tuple[Tensor, Tensor],
    zero_points: tuple[Tensor | None, Tensor | None],
    bias: Tensor | None,
) -> Tensor:
    """Both scales broadcast to the result.

    As in ONNX Runtime's kernel, only a single `a_scale` and a single or per-column `b_scale` are
    applied before the bias.
    """
    a, b, added = _as_matrices(*operands)
    rows, columns = zero_point_of(a, zero_points[0]), zero_point_of(b, zero_points[1])
    sums = g.matmul(a, b, [per_row(rows), per_column(columns)]).squeeze(added)
    is_early = _is_single(scales[0]), _is_single(scales[1]) or _is_per_column(scales[1], b)
    early: list[Tensor] = []
    late: list[Tensor] = []
    for scale, comes_early in zip(map(per_column, scales), is_early, strict=True):
        g.check_broadcasts_to(scale, sums.shape, "a scale")
        (early if comes_early else late).append(scale)
    y = g.dequantize(sums, functools.reduce(operator.mul, early) if early else 1)
    if bias is not None:
        vector = bias.reshape([bias.size])
        check_bias(vector, b.shape[-1])
        y = y + g.widen(vector)
    return functools.reduce(operator.mul, late, y)


def _are_swapped(a_scale: Tensor, b_scale: Tensor) -> bool:
    """ONNX Runtime's optimizer passes the scales in the order that the graph multiplied them."""
    if not _is_single(a_scale):
        return a_scale.rank == 1 or a_scale.shape[-1] != 1
    return b_scale.rank > 1 and b_scale.shape[-2] != 1


@onnx_op("MatMulIntegerToFloat", domain=MICROSOFT)
def matmul_integer_to_float(
    node: Node,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero_point: Tensor | None,
    b_zero_point: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    scales = (
        _scale(node, a_scale, 2).reshape(a_scale.shape),
        _scale(node, b_scale, 3).reshape(b_scale.shape),
    )
    scales = (scales[1], scales[0]) if _are_swapped(*scales) else scales
    return _real_product((a, b), scales, (a_zero_point, b_zero_point), bias).cast(a_scale.dtype)


@onnx_op("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_quantize_matmul(
    node: Node,
    a: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    codes, scale, zero_point = g.dynamic_quantize(a)
    scales = scale, _scale(node, b_scale, 2).reshape(b_scale.shape)
    return _real_product((codes, b), scales, (zero_point, b_zero_point), bias)
