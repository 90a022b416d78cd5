"""Convolutions and matrix products."""

from typing import Any

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph.subpixel import subpixel_conv
from qnn._frontends.tflite import dynamic_range
from qnn._frontends.tflite.node import Node, Value
from qnn._frontends.tflite.registry import REAL, tflite_op
from qnn._frontends.tflite.rescaling import to_codes, to_codes_in_double
from qnn._frontends.tflite.windows import pads_of, strides_of
from qnn._support.errors import QnnError

_NOTE = "also float32 with int8 weights (dynamic range)"


def _is_dynamic_range(x: Value, weights: Value) -> bool:
    # Early converters labelled these weights uint8, though their bytes are int8.
    return x.dtype == g.F32 and weights.holds_bytes


def _bias(node: Node, index: int, x: Value, channels: g.Size) -> g.Tensor | None:
    bias = node.optional(index)
    if bias is None or bias.tensor.size == 0:
        return None
    dtype = g.I32 if x.holds_bytes else g.F32
    if bias.dtype != dtype or bias.tensor.size != channels:
        raise QnnError(f"the bias must hold {channels} {dtype} values, got {bias.tensor}")
    return bias.tensor.reshape([channels])


def _finish_float(node: Node, sums: g.Tensor, bias: g.Tensor | None) -> g.Tensor:
    return node.activate(sums if bias is None else sums + bias)


def _zero_points(x: Value, weights: Value, weights_zero_point: int) -> list[g.Tensor]:
    constant = x.tensor.builder.constant
    return [constant(x.zero_point, x.dtype), constant(weights_zero_point, weights.dtype)]


def _single_multiplier(x: Value, weights: Value, node: Node) -> float:
    """The older kernels round the product of the scales to float32."""
    return float(x.scale * weights.scale) / float(node.output.scale)


def _channel_multipliers(x: Value, scales: g.Array, node: Node) -> g.Array:
    return float(x.scale) * scales.astype(np.float64) / float(node.output.scale)


def _conv_zero_weight(weights: Value) -> int:
    """int8 convolutions ignore the zero point of their weights."""
    return weights.zero_point if weights.dtype == g.U8 else 0


def _convolve(
    node: Node, x: Value, weights: Value, kernel: g.Tensor, bias: g.Tensor | None, **geometry: Any
) -> g.Tensor:
    """`kernel` is `weights` as `qnn.conv` takes them, with the channels once or repeated."""
    node.require_same_type(x)
    if not _is_dynamic_range(x, weights):
        node.require_same_type(weights)
    if not weights.holds_bytes:
        return _finish_float(node, g.conv(x.tensor, kernel, **geometry), bias)

    scales = weights.channel_scales(3 if node.kind == "DEPTHWISE_CONV_2D" else 0)
    if scales.size > 1:
        scales = np.resize(scales, kernel.static_shape[0])
    if not x.holds_bytes:
        is_simple = node.kind == "CONV_2D" and geometry["groups"] == 1
        asymmetric = not is_simple or bool((scales != scales[0]).any())
        sums = dynamic_range.conv(x.tensor, kernel, scales, asymmetric, **geometry)
        return _finish_float(node, sums, bias)

    multiplier = (
        _single_multiplier(x, weights, node)
        if x.dtype == g.U8
        else _channel_multipliers(x, scales, node)
    )
    zero_points = _zero_points(x, weights, _conv_zero_weight(weights))
    sums = g.conv(x.tensor, kernel, zero_points, **geometry)
    return to_codes(sums, multiplier, node.output, node.activation, bias=bias)


@tflite_op("CONV_2D", "DEPTHWISE_CONV_2D", types=REAL, note=_NOTE)
def conv(node: Node) -> g.Tensor:
    x, weights = node.input(0, rank=4), node.input(1, rank=4)
    kernel = weights.tensor
    if node.kind == "DEPTHWISE_CONV_2D":
        kernel = kernel.squeeze([0]).move_axis(2, 0)[..., None]
    outputs, height, width, channels = kernel.static_shape
    if 0 in kernel.static_shape:
        raise QnnError(f"the weights {weights.info.name!r} are empty")
    dilations = [node.option("DilationHFactor", 1), node.option("DilationWFactor", 1)]
    return _convolve(
        node,
        x,
        weights,
        kernel,
        _bias(node, 2, x, outputs),
        strides=strides_of(node),
        dilations=dilations,
        pads=pads_of(node, x.tensor.shape[1:3], [height, width], dilations),
        groups=max(int(x.tensor.shape[3]) // channels, 1),
    )


@tflite_op("TRANSPOSE_CONV", types=REAL, data_input=2, note=_NOTE)
def transpose_conv(node: Node) -> g.Tensor:
    weights, x = node.input(1, rank=4), node.input(2, rank=4)
    outputs, *window, _ = weights.tensor.static_shape
    if weights.tensor.size == 0:
        raise QnnError(f"the weights {weights.info.name!r} are empty")
    sizes, strides = node.sizes(0, count=4)[1:3], strides_of(node)
    pads = pads_of(node, sizes, window)
    for axis in (0, 1):
        reach = sizes[axis] + pads[axis] + pads[axis + 2] - window[axis]
        what = f"an output of size {sizes[axis]} must match the input along axis {axis + 1}"
        node.builder.sizes.same(x.tensor.shape[axis + 1], reach // strides[axis] + 1, what)
    bias = _bias(node, 3, x, outputs)

    def convolve(kernel: g.Tensor, pads: list[int]) -> g.Tensor:
        phases = strides[0] * strides[1]
        repeated = None if bias is None else bias.broadcast_to([phases, outputs]).reshape([-1])
        return _convolve(node, x, weights, kernel, repeated, pads=pads)

    zero_weight = _conv_zero_weight(weights) if x.holds_bytes else 0
    return subpixel_conv(x.tensor, weights.tensor, strides, pads[:2], sizes, convolve, zero_weight)


@tflite_op("FULLY_CONNECTED", types=REAL, note=_NOTE)
def fully_connected(node: Node) -> g.Tensor:
    x, weights = node.input(0), node.input(1, rank=2)
    if node.option("WeightsFormat") or node.option("HasQuantSpec"):
        raise QnnError("only plain weights are supported; convert the model without shuffling them")
    outputs, depth = weights.tensor.static_shape
    if outputs * depth == 0:
        raise QnnError(f"the weights {weights.info.name!r} are empty")
    keeps_rank = node.option("KeepNumDims") and x.tensor.rank > 0
    rows = x.tensor.reshape([*x.tensor.shape[:-1], depth] if keeps_rank else [-1, depth])
    return _dense(node, x, weights, rows[None] if rows.rank == 1 else rows).reshape(
        [*rows.shape[:-1], outputs]
    )


def _dense(node: Node, x: Value, weights: Value, rows: g.Tensor) -> g.Tensor:
    columns = weights.tensor.transpose([1, 0])
    bias = _bias(node, 2, x, columns.shape[1])
    node.require_same_type(x)
    if _is_dynamic_range(x, weights):
        asymmetric = node.option("AsymmetricQuantizeInputs")
        sums = dynamic_range.matmul(rows, columns, weights.channel_scales(0), asymmetric)
        return _finish_float(node, sums, bias)
    node.require_same_type(weights)
    if not x.holds_bytes:
        return _finish_float(node, rows @ columns, bias)
    scales = weights.channel_scales(0)
    zero_points = _zero_points(x, weights, weights.zero_point if scales.size == 1 else 0)
    sums = g.matmul(rows, columns, zero_points)
    multipliers = _channel_multipliers(x, scales, node)
    return to_codes_in_double(sums, multipliers, node.output, node.activation, bias)


@tflite_op("BATCH_MATMUL", types=REAL, note=_NOTE)
def batch_matmul(node: Node) -> g.Tensor:
    x, y = node.input(0), node.input(1)
    if min(x.tensor.rank, y.tensor.rank) < 2:
        raise QnnError(f"the operands must be matrices, got {x.tensor} and {y.tensor}")
    left = x.tensor.move_axis(-1, -2) if node.option("AdjX") else x.tensor
    right = y.tensor.move_axis(-1, -2) if node.option("AdjY") else y.tensor
    if _is_dynamic_range(x, y):
        scales = y.channel_scales(right.rank - (2 if node.option("AdjY") else 1))
        return dynamic_range.matmul(left, right, scales, node.option("AsymmetricQuantizeInputs"))
    if not x.holds_bytes:
        return left @ right
    g.same_dtype([left, right])
    if node.output.dtype == g.I32:  # this form multiplies the bare codes
        return g.matmul(left, right, [node.builder.constant(0, x.dtype)] * 2)
    node.require_same_type(x)
    sums = g.matmul(left, right, _zero_points(x, y, y.zero_point))
    return to_codes(sums, _single_multiplier(x, y, node), node.output)
