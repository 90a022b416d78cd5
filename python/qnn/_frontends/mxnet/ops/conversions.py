"""Operators between real numbers and codes."""

from qnn._frontends import graph as g
from qnn._frontends.mxnet.node import Node
from qnn._frontends.mxnet.ranges import (
    FULL_SCALE,
    LARGEST_CODE,
    Quantized,
    Range,
    calibrated_range,
    quantized_at,
    range_at,
    range_of_data,
    rescale,
    round_to,
)
from qnn._frontends.mxnet.registry import mxnet_op
from qnn._support.errors import QnnError

_NOTE = "without a calibrated range, takes it from the data at run time"


def _output_type(node: Node, default: str) -> g.DType:
    name = node.choice("out_type", ("auto", "int8", "uint8"), default)
    if name == "auto":
        is_calibrated = calibrated_range(node) is not None
        return g.U8 if is_calibrated and node.number("min_calib_range") >= 0 else g.I8
    return g.U8 if name == "uint8" else g.I8


def _quantize(x: g.Tensor, limits: Range, dtype: g.DType, full_scale: float) -> list[g.Tensor]:
    if x.dtype != g.F32:
        raise QnnError(f"the input must be float32, got {x}")
    codes = round_to(x * limits.scale(full_scale), dtype)
    return Quantized(codes, limits if dtype == g.U8 else Range.symmetric(limits.extent)).results


@mxnet_op("_contrib_quantize")
def quantize(node: Node) -> list[g.Tensor]:
    dtype, limits = _output_type(node, "uint8"), range_at(node, 1)
    if not limits.extent.is_constant:
        node.builder.note_runtime_range()
    return _quantize(node.input(0), limits, dtype, LARGEST_CODE[dtype])


@mxnet_op("_contrib_quantize_v2", note=_NOTE)
def quantize_v2(node: Node) -> list[g.Tensor]:
    x, limits = node.input(0), calibrated_range(node)
    if x.dtype in (g.I8, g.U8):  # already codes; without a range, each stands for itself
        high = node.builder.constant(FULL_SCALE[x.dtype], g.F32)
        return Quantized(x, limits or Range(-high if x.dtype == g.I8 else high * 0, high)).results
    dtype = _output_type(node, "int8")
    return _quantize(x, limits or range_of_data(x), dtype, FULL_SCALE[dtype])


@mxnet_op("_contrib_dequantize")
def dequantize(node: Node) -> g.Tensor:
    codes, limits = quantized_at(node, 0, 1, (g.I8, g.U8, g.I32))
    return g.dequantize(codes, limits.extent / FULL_SCALE[codes.dtype])


@mxnet_op("_contrib_requantize", note=_NOTE)
def requantize(node: Node) -> list[g.Tensor]:
    sums, limits = quantized_at(node, 0, 1, (g.I32,))
    dtype, calibrated = _output_type(node, "int8"), calibrated_range(node)
    step = limits.extent / LARGEST_CODE[g.I32]
    extent = calibrated.extent if calibrated else range_of_data(sums).extent * step
    result = Range.symmetric(extent) if dtype == g.I8 else Range(extent * 0, extent)
    codes = rescale(sums, step * result.scale(LARGEST_CODE[dtype]), dtype)
    return Quantized(codes, result).results
