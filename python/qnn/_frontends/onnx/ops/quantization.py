"""Operators that turn real values into codes and back."""

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.graph.dtypes import E8M0
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._support.errors import QnnError


def _form(node: Node, x: Tensor, *parameters: Tensor | None) -> tuple[int | None, int | None]:
    """The axis and block size. A model that has one scale may name an axis that does not exist."""
    if all(p is None or p.size == 1 for p in parameters):
        return None, None
    return node.int("axis", 1 if x.rank != 1 else 0), node.int("block_size", 0) or None


@onnx_op("QuantizeLinear", since=10, note="no float6")
@onnx_op("QuantizeLinear", domain=MICROSOFT)
def quantize_linear(node: Node, x: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    dtype = node.dtype("output_dtype", g.U8 if zero_point is None else zero_point.dtype)
    if zero_point is None:
        zero_point = node.builder.constant(0, dtype)
    if zero_point.dtype != dtype:
        raise QnnError(f"output_dtype is {dtype}, but the zero point is {zero_point.dtype}")
    for operand in (x, scale):
        if not g.is_float(operand.dtype) and operand.dtype != g.I32:
            raise QnnError(f"the input and the scale must be floats or int32, got {operand.dtype}")
    precision = node.dtype("precision", g.F32 if scale.dtype in (g.I32, E8M0) else scale.dtype)
    scale = node.scale(scale.cast(precision), 1, divides=True)
    axis, block_size = _form(node, x, scale, zero_point)
    return g.quantize(x, scale, zero_point, axis, block_size, node.flag("saturate", True))


@onnx_op("DequantizeLinear", since=10, note="no float6")
@onnx_op("DequantizeLinear", domain=MICROSOFT)
def dequantize_linear(node: Node, x: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    if not g.is_float(scale.dtype):
        raise QnnError(f"the scale must be a float, got {scale.dtype}")
    dtype = node.dtype("output_dtype", g.F32 if scale.dtype == E8M0 else scale.dtype)
    scale = node.scale(scale if scale.dtype == dtype else scale.cast(g.F32), 1)
    return g.dequantize(x, scale, zero_point, *_form(node, x, scale, zero_point)).cast(dtype)


@onnx_op("DynamicQuantizeLinear", since=11)
def dynamic_quantize_linear(node: Node, x: Tensor) -> tuple[Tensor, ...]:
    return g.dynamic_quantize(x)
