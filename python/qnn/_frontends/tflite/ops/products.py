"""Convolutions and matrix products."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tflite

from qnn._frontends import graph as g
from qnn._frontends.graph.subpixel import subpixel_conv
from qnn._frontends.tflite import dynamic_range
from qnn._frontends.tflite.fixed_point import ratio
from qnn._frontends.tflite.node import NO_LIMITS, Node, Value
from qnn._frontends.tflite.registry import FLOAT, REAL, tflite_op
from qnn._frontends.tflite.rescaling import to_codes, to_codes_in_double, wide_to_codes
from qnn._frontends.tflite.weights import dequantize_blocks
from qnn._frontends.tflite.windows import dilate, pads_of, strides_of
from qnn._support.errors import QnnError

_NOTE = "also float32 with int8 weights (dynamic range)"
_MAX_INT16_DEPTH = 2**15


def _is_dynamic_range(x: Value, weights: Value) -> bool:
    # Early converters labelled these weights uint8, though their bytes are int8.
    return x.dtype == g.F32 and weights.holds_bytes


def _bias(node: Node, index: int, x: Value, channels: g.Size) -> g.Tensor | None:
    bias = node.optional(index)
    if bias is None or bias.tensor.size == 0:
        return None
    dtypes = {g.F32: [g.F32], g.I16: [g.I64, g.I32]}.get(x.dtype, [g.I32])
    if bias.dtype not in dtypes or bias.tensor.size != channels:
        raise QnnError(f"the bias must hold {channels} {dtypes[0]} values, got {bias.tensor}")
    return bias.tensor.reshape([channels])


def _finish_float(node: Node, sums: g.Tensor, bias: g.Tensor | None) -> g.Tensor:
    return node.activate(sums if bias is None else sums + bias)


def _sums_of_int16(
    multiply: Callable[..., g.Tensor], a: g.Tensor, b: g.Tensor, depth: g.Size
) -> g.Tensor:
    """Exact int64 sums, from an 8-bit product for each pair of the operands' bytes."""
    what = "a product of int16 codes sums at most 2^15 terms"
    a.builder.sizes.require_at_most(depth, _MAX_INT16_DEPTH, what)

    def bytes_of(x: g.Tensor) -> list[g.Tensor]:
        return [x.cast(g.U8), (x >> 8).cast(g.I8)] if x.dtype == g.I16 else [x]

    first, *others = (
        multiply(x, y, [x.builder.constant(0, z.dtype) for z in (x, y)]).cast(g.I64) << 8 * (i + j)
        for i, x in enumerate(bytes_of(a))
        for j, y in enumerate(bytes_of(b))
    )
    return sum(others, first)


def _require_symmetric(*values: Value) -> None:
    for value in values:
        if value.dtype not in (g.I8, g.I16) or value.zero_points.any():
            raise QnnError(
                f"int16 layers take int8 or int16 codes with a zero point of 0, which "
                f"{value.info.name!r} does not have; convert the model again"
            )


def _zero_points(x: Value, weights: Value, weights_zero_point: int) -> list[g.Tensor]:
    constant = x.tensor.builder.constant
    return [constant(x.zero_point, x.dtype), constant(weights_zero_point, weights.dtype)]


def _multipliers(x: Value, scales: Any, node: Node) -> Any:
    return ratio(x.scale, scales, over=node.output.scale)


def _conv_zero_weight(weights: Value) -> int:
    """int8 convolutions ignore the zero point of their weights."""
    return weights.zero_point if weights.dtype == g.U8 else 0


def _convolve(
    node: Node, x: Value, weights: Value, kernel: g.Tensor, bias: g.Tensor | None, **geometry: Any
) -> g.Tensor:
    """`kernel` is `weights` as `qnn.conv` takes them, with the channels once or repeated."""
    node.require_same_type(x)
    if x.dtype == g.I16:
        _require_symmetric(x, weights)
    elif not _is_dynamic_range(x, weights):
        node.require_same_type(weights)
    if weights.dtype == g.F32:
        return _finish_float(node, g.conv(x.tensor, kernel, **geometry), bias)

    scales = weights.channel_scales(3 if node.kind == "DEPTHWISE_CONV_2D" else 0)
    if scales.size > 1:
        scales = np.resize(scales, kernel.static_shape[0])
    if x.dtype == g.I16:
        depth, multipliers = g.product(kernel.shape[1:]), _multipliers(x, scales, node)
        sums = _sums_of_int16(partial(g.conv, **geometry), x.tensor, kernel, depth)
        is_narrow = node.option("QuantizedBiasType") == tflite.TensorType.INT32
        if is_narrow or (bias is not None and bias.dtype == g.I32):
            return to_codes(sums.cast(g.I32), multipliers, node.output, node.activation, bias=bias)
        sums = sums if bias is None else sums + bias
        return wide_to_codes(sums, multipliers, node.output, node.activation)
    if x.dtype == g.F32:
        is_simple = node.kind == "CONV_2D" and geometry["groups"] == 1
        asymmetric = not is_simple or bool((scales != scales[0]).any())
        sums = dynamic_range.conv(x.tensor, kernel, scales, asymmetric, **geometry)
        return _finish_float(node, sums, bias)

    zero_points = _zero_points(x, weights, _conv_zero_weight(weights))
    sums = g.conv(x.tensor, kernel, zero_points, **geometry)
    return to_codes(sums, _multipliers(x, scales, node), node.output, node.activation, bias=bias)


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
    crops = [int(pad) for pad in pads[:2]]
    return subpixel_conv(x.tensor, weights.tensor, strides, crops, sizes, convolve, zero_weight)


def _volume_geometry(node: Node, sizes: Sequence[g.Size], window: Sequence[int]) -> dict[str, Any]:
    dilations = [node.option(f"Dilation{axis}Factor", 1) for axis in "DHW"]
    pads = pads_of(node, sizes, window, dilations)
    return {"strides": strides_of(node, 3), "dilations": dilations, "pads": pads}


@tflite_op("CONV_3D", types=FLOAT)
def conv_3d(node: Node) -> g.Tensor:
    x, kernel = node.input(0, rank=5), node.tensor(1, rank=5).move_axis(4, 0)
    geometry = _volume_geometry(node, x.tensor.shape[1:4], kernel.static_shape[1:4])
    sums = g.conv(x.tensor, kernel, **geometry)
    return _finish_float(node, sums, _bias(node, 2, x, kernel.shape[0]))


@tflite_op("CONV_3D_TRANSPOSE", types=FLOAT, data_input=2)
def transpose_conv_3d(node: Node) -> g.Tensor:
    x, kernel = node.input(2, rank=5), node.tensor(1, rank=5)[::-1, ::-1, ::-1].move_axis(3, 0)
    sizes, window = node.integers(0, count=5)[1:4], kernel.static_shape[1:4]
    geometry = _volume_geometry(node, sizes, window)
    spread = dilate(x.tensor, [1, *geometry["strides"], 1], 0)
    spans = [(n - 1) * step for n, step in zip(window, geometry["dilations"], strict=True)]
    low = [span - pad for span, pad in zip(spans, geometry["pads"], strict=False)]
    high = [sizes[i] + spans[i] - low[i] - spread.shape[i + 1] for i in range(3)]
    sums = g.conv(
        g.pad(spread, [0, *low, 0], [0, *high, 0]), kernel, dilations=geometry["dilations"]
    )
    return _finish_float(node, sums, _bias(node, 3, x, kernel.shape[0]))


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
        if weights.block_scales is None:
            sums = dynamic_range.matmul(rows, columns, weights.channel_scales(0), asymmetric)
        else:
            real = dequantize_blocks(weights).transpose([1, 0])
            sums = dynamic_range.rounded_rows(rows) @ real
        sums = sums if bias is None else sums + bias
        return sums if node.activation == NO_LIMITS else node.activate(sums)
    if x.dtype == g.I16:
        _require_symmetric(x, weights)
        sums = _sums_of_int16(g.matmul, rows, columns, columns.shape[0])
        multipliers = _multipliers(x, weights.channel_scales(0), node)
        return to_codes_in_double(sums, multipliers, node.output, node.activation, bias)
    node.require_same_type(weights)
    if not x.holds_bytes:
        return _finish_float(node, rows @ columns, bias)
    scales = weights.channel_scales(0)
    zero_points = _zero_points(x, weights, weights.zero_point if scales.size == 1 else 0)
    sums = g.matmul(rows, columns, zero_points)
    multipliers = _multipliers(x, scales, node)
    if weights.info.sparsity is not None:  # TFLite has only a fixed-point kernel for these
        return to_codes(sums, multipliers, node.output, node.activation, bias=bias)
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
    if x.dtype == g.F32:
        return left @ right
    if x.dtype == g.I16:
        node.require_same_type(x)
        _require_symmetric(x, y)
        sums = _sums_of_int16(g.matmul, left, right, left.shape[-1])
        return wide_to_codes(sums, _multipliers(x, y.scale, node), node.output, NO_LIMITS)
    g.same_dtype([left, right])
    if node.output.dtype == g.I32:  # this form multiplies the bare codes
        return g.matmul(left, right, [node.builder.constant(0, x.dtype)] * 2)
    node.require_same_type(x)
    sums = g.matmul(left, right, _zero_points(x, y, y.zero_point))
    return to_codes(sums, _multipliers(x, y.scale, node), node.output)
