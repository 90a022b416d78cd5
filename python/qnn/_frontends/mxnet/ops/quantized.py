"""The `_contrib_quantized_` operators. Each takes its tensors first, and then their ranges."""

import functools
import math

from qnn._frontends import graph as g
from qnn._frontends.mxnet import integer_layer
from qnn._frontends.mxnet.node import Node
from qnn._frontends.mxnet.pooling import window_of
from qnn._frontends.mxnet.products import (
    Convolution,
    FullyConnected,
    Product,
    channel_vector,
    flatten,
)
from qnn._frontends.mxnet.ranges import (
    FULL_SCALE,
    Quantized,
    Range,
    calibrated_range,
    quantized_at,
    rescale,
    round_to,
)
from qnn._frontends.mxnet.registry import mxnet_op
from qnn._support.errors import QnnError


@mxnet_op("_contrib_quantized_conv", "_contrib_quantized_fully_connected", has_parameters=True)
def layer(node: Node) -> list[g.Tensor]:
    product: Product = Convolution(node) if node.op.endswith("conv") else FullyConnected(node)
    count = 2 if node.flag("no_bias") else 3
    x, weights = quantized_at(node, 0, count), quantized_at(node, 1, count + 2, (g.I8,))
    bias = quantized_at(node, 2, count + 4, (g.I8,)) if count == 3 else None
    sums = integer_layer.of_quantized_weights(product, x, weights, bias, "toward_zero")
    assert sums.range is not None
    codes = sums.products if bias is None else round_to(sums.times(1), g.I32)
    return Quantized(product.to_source(codes), sums.range).results


@mxnet_op("_contrib_quantized_pooling", note="max and avg")
def pooling(node: Node) -> list[g.Tensor]:
    codes, limits = quantized_at(node, 0, 1)
    image = g.channels_last(codes)
    is_max = node.choice("pool_type", ("max", "avg"), "max") == "max"
    cells: g.Operand
    if node.flag("global_pool"):
        axes = range(1, image.rank - 1)
        pooled = (
            g.reduce("max", image, axes) if is_max else g.reduce("sum", image.cast(g.I32), axes)
        )
        cells = g.product(image.shape[1:-1])
    else:
        window = window_of(node, image)
        pooled = (
            window.combine("max", image) if is_max else window.combine("sum", image.cast(g.I32))
        )
        cells = math.prod(window.sizes)
        if not is_max and not node.flag("count_include_pad", True):
            cells = window.combine("sum", node.builder.full([1, *image.shape[1:-1], 1], 1, g.F32))
    if not is_max:
        pooled = rescale(pooled, 1 / node.builder.operand(cells, g.F32), codes.dtype)
    return Quantized(g.channels_first(pooled), limits).results


@mxnet_op("_contrib_quantized_flatten")
def flatten_codes(node: Node) -> list[g.Tensor]:
    codes, limits = quantized_at(node, 0, 1)
    return Quantized(flatten(codes), limits).results


@mxnet_op("_contrib_quantized_act", note="relu")
def activation(node: Node) -> list[g.Tensor]:
    node.choice("act_type", ("relu",))
    codes, limits = quantized_at(node, 0, 1)
    return Quantized(codes if codes.dtype == g.U8 else g.relu(codes), limits).results


@mxnet_op("_contrib_quantized_concat")
def concat(node: Node) -> list[g.Tensor]:
    count = node.integer("num_args")
    if count < 1 or len(node.inputs) != 3 * count:
        raise QnnError(f"num_args is {count}, but it has {len(node.inputs)} inputs")
    parts = [quantized_at(node, index, count + 2 * index) for index in range(count)]
    dtype = g.I8 if any(part.codes.dtype == g.I8 for part in parts) else g.U8
    low = functools.reduce(g.minimum, [part.range.low for part in parts])
    high = functools.reduce(g.maximum, [part.range.high for part in parts])
    limits = Range(g.minimum(low, 0), g.maximum(high, 0))
    scale = limits.scale(FULL_SCALE[dtype])
    codes = [rescale(part.codes, scale / part.scale, dtype) for part in parts]
    return Quantized(g.concat(codes, node.integer("dim", 1)), limits).results


@mxnet_op("_contrib_quantized_elemwise_add")
def add(node: Node) -> list[g.Tensor]:
    a, b, limits = quantized_at(node, 0, 2), quantized_at(node, 1, 4), calibrated_range(node)
    node.builder.sizes.same_shape(a.codes.shape, b.codes.shape, "the inputs must have one shape")
    dtype = a.codes.dtype if a.codes.dtype == b.codes.dtype else g.I8
    if limits is None:
        dtype, limits = g.I32, Range.symmetric(a.range.extent + b.range.extent)
    scale = limits.scale(FULL_SCALE[dtype])

    def term(x: Quantized) -> g.Tensor:
        if dtype == g.I8 and x.codes.dtype == g.U8:  # oneDNN's sum takes a single type
            return rescale(x.codes, scale / x.scale, g.I8).cast(g.F32)
        return g.dequantize(x.codes, scale / x.scale)

    return Quantized(round_to(term(a) + term(b), dtype), limits).results


@mxnet_op("_contrib_quantized_batch_norm", has_parameters=True, note="calibrated, as in MXNet")
def batch_norm(node: Node) -> list[g.Tensor]:
    x, limits = quantized_at(node, 0, 5), calibrated_range(node)
    if limits is None:
        raise QnnError("it has no calibrated range, which MXNet needs too; calibrate the model")
    axis = x.codes.axis(node.integer("axis", 1))
    gamma, beta, mean, variance = (
        channel_vector(node.input(index), x.codes.shape[axis], "a batch norm")
        for index in range(1, 5)
    )
    if node.flag("fix_gamma", True):
        gamma = node.builder.full(gamma.shape, 1, g.F32)
    input_scale, scale = x.range.scale(FULL_SCALE[g.I8]), limits.scale(FULL_SCALE[g.I8])
    codes, epsilon = rescale(x.codes, input_scale / x.scale, g.I8), node.number("eps", 1e-3)
    factor = gamma / g.sqrt(variance + epsilon)
    offset = ((beta - mean * factor) * scale).unsqueeze(range(1, codes.rank - axis))
    # oneDNN is handed a variance of 1, and adds epsilon to that too.
    factor = factor * (scale / input_scale) / math.sqrt(1 + abs(epsilon))
    result = g.dequantize(codes, factor, axis=axis) + offset
    return Quantized(round_to(result, g.I8), limits).results
