"""Convolutions and matrix products, in floats and in integers."""

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._frontends.onnx.windows import read_window
from qnn._support.errors import QnnError


def convolve(node: Node, x: Tensor, w: Tensor, zero_points: list[Tensor] | None = None) -> Tensor:
    """Takes ONNX's layouts, and gives a result with its channels last."""
    if x.rank < 3 or w.rank != x.rank:
        raise QnnError(f"the input and weights need one rank of 3 or more, got {x} and {w}")
    window = read_window(node, x.shape[2:], w.static_shape[2:])
    return g.conv(
        g.channels_last(x),
        g.channels_last(w),
        zero_points,
        strides=window.strides,
        dilations=window.dilations,
        pads=window.pads,
        groups=node.int("group", 1),
    )


def check_bias(bias: Tensor, channels: g.Size) -> None:
    what = "the bias needs one value for each output channel"
    bias.builder.sizes.same_shape(bias.shape, [channels], what)


def zero_point_of(x: Tensor, zero_point: Tensor | None) -> Tensor:
    return x.builder.constant(0, x.dtype) if zero_point is None else zero_point


def per_row(parameter: Tensor) -> Tensor:
    """A vector of parameters for a left operand runs along its rows."""
    if parameter.size == 1:
        return parameter.reshape([])
    return parameter[:, None] if parameter.rank == 1 else parameter


def per_column(parameter: Tensor) -> Tensor:
    return parameter.reshape([]) if parameter.size == 1 else parameter


def transposed(node: Node, flag: str, matrix: Tensor) -> Tensor:
    if matrix.rank != 2:
        raise QnnError(f"the operands must be matrices, got {matrix}")
    return matrix.transpose([1, 0]) if node.flag(flag) else matrix


@onnx_op("Conv")
def conv(node: Node, x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
    y = convolve(node, g.widen(x), g.widen(w))
    if bias is not None:
        check_bias(bias, y.shape[-1])
        y = y + g.widen(bias)
    return g.channels_first(y.cast(x.dtype))


@onnx_op("ConvInteger", since=10)
def conv_integer(
    node: Node, x: Tensor, w: Tensor, x_zero_point: Tensor | None, w_zero_point: Tensor | None
) -> Tensor:
    zero_points = [zero_point_of(x, x_zero_point), zero_point_of(w, w_zero_point)]
    return g.channels_first(convolve(node, x, w, zero_points))


@onnx_op("MatMul")
def matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@onnx_op("MatMulInteger", since=10)
def matmul_integer(
    node: Node, a: Tensor, b: Tensor, a_zero_point: Tensor | None, b_zero_point: Tensor | None
) -> Tensor:
    rows, columns = zero_point_of(a, a_zero_point), zero_point_of(b, b_zero_point)
    return g.matmul(a, b, [per_row(rows), per_column(columns)])


@onnx_op("Gemm", since=7)
def gemm(node: Node, a: Tensor, b: Tensor, c: Tensor | None) -> Tensor:
    alpha, beta = node.float("alpha", 1.0), node.float("beta", 1.0)
    rows = a.move_axis(-1, -2) if node.flag("transA") and a.rank > 1 else a
    y = g.widen(rows) @ g.widen(transposed(node, "transB", b))
    y = _scaled(y, alpha)
    if c is not None and beta != 0:
        g.check_broadcasts_to(c, y.shape, "C")
        y = y + _scaled(g.widen(c), beta)
    return y.cast(a.dtype)


def _scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    return x * factor if g.is_float(x.dtype) else (x.cast(g.F64) * factor).cast(x.dtype)


@onnx_op("FusedMatMul", "TransposeMatMul", domain=MICROSOFT)
def fused_matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    def arranged(x: Tensor, name: str) -> Tensor:
        x = x.move_axis(0, -2) if node.flag(f"transBatch{name}") else x
        return x.move_axis(-1, -2) if node.flag(f"trans{name}") and x.rank > 1 else x

    product = g.widen(arranged(a, "A")) @ g.widen(arranged(b, "B"))
    return _scaled(product, node.float("alpha", 1.0)).cast(a.dtype)
