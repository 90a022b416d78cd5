"""Float layers."""

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph.subpixel import subpixel_conv
from qnn._frontends.mxnet.node import Node
from qnn._frontends.mxnet.pooling import window_of
from qnn._frontends.mxnet.products import (
    Convolution,
    FullyConnected,
    Product,
    channel_vector,
    window_geometry,
)
from qnn._frontends.mxnet.registry import mxnet_op
from qnn._support.errors import QnnError


def _float_input(node: Node) -> g.Tensor:
    if not g.is_float(node.input(0).dtype):
        raise QnnError(f"the input must be a float, got {node.input(0)}; dequantize it first")
    return node.input(0)


def _with_bias(node: Node, y: g.Tensor, no_bias: bool = False) -> g.Tensor:
    if node.flag("no_bias", no_bias):
        return y
    return y + channel_vector(node.input(2), y.shape[-1], "the bias")


@mxnet_op("Convolution", "FullyConnected", has_parameters=True)
def layer(node: Node) -> g.Tensor:
    product: Product = Convolution(node) if node.op == "Convolution" else FullyConnected(node)
    return product.to_source(_with_bias(node, product.multiply(_float_input(node), node.input(1))))


@mxnet_op("Deconvolution", has_parameters=True, note="2-D, without dilation or `target_shape`")
def deconvolution(node: Node) -> g.Tensor:
    x, weights, groups = _float_input(node), node.input(1), node.integer("num_group", 1)
    geometry, extra = window_geometry(node, 2), node.integers("adj", [0, 0])
    strides, crops = geometry["strides"], geometry["pads"][:2]
    ranks = {x.rank - 2, weights.rank - 2, len(strides), len(crops), len(extra)}
    if ranks != {2} or geometry["dilations"] != [1, 1] or any(node.integers("target_shape")):
        raise QnnError("only the 2-D form without dilation or target_shape is supported")
    channels, outputs, *window = weights.static_shape
    if groups < 1 or channels % groups or weights.size == 0:
        raise QnnError(f"cannot split weights of type {weights} into {groups} groups")
    weights = weights.reshape([groups, channels // groups, outputs, *window])
    weights = weights.transpose([0, 2, 3, 4, 1]).reshape([groups * outputs, *window, -1])
    image = g.channels_last(x)
    sizes = [
        (image.shape[i + 1] - 1) * strides[i] + window[i] - 2 * crops[i] + extra[i] for i in (0, 1)
    ]

    def convolve(kernel: g.Tensor, pads: list[int]) -> g.Tensor:
        # The channels of a group must be neighbours, and here they come one phase at a time.
        grouped = kernel.reshape([-1, groups, outputs, *kernel.shape[1:]]).move_axis(1, 0)
        y = g.conv(image, grouped.reshape(kernel.shape), pads=pads, groups=groups)
        phases = strides[0] * strides[1]
        return y.reshape([*y.shape[:3], groups, phases, outputs]).move_axis(3, 4).reshape(y.shape)

    y = subpixel_conv(image, weights, strides, crops, sizes, convolve)
    return g.channels_first(_with_bias(node, y, no_bias=True))


@mxnet_op("BatchNorm", "_contrib_SyncBatchNorm", has_parameters=True)
def batch_norm(node: Node) -> g.Tensor:
    gamma, beta, mean, variance = (node.input(index) for index in range(1, 5))
    if node.flag("fix_gamma", True):
        gamma = node.builder.full(gamma.shape, 1, gamma.dtype)
    epsilon, axis = node.number("eps", 1e-3), node.integer("axis", 1)
    return g.batch_norm(_float_input(node), gamma, beta, mean, variance, epsilon, axis)


@mxnet_op("LayerNorm", has_parameters=True)
def layer_norm(node: Node) -> g.Tensor:
    axis, epsilon = node.integer("axis", -1), node.number("eps", 1e-5)
    rows = _float_input(node).move_axis(axis, -1)
    return g.layer_norm(rows, node.input(1), node.input(2), epsilon).move_axis(-1, axis)


@mxnet_op("L2Normalization")
def l2_normalization(node: Node) -> g.Tensor:
    x = _float_input(node)
    modes = {"instance": range(1, x.rank), "channel": range(1, 2), "spatial": range(2, x.rank)}
    axes = modes[node.choice("mode", modes, "instance")]
    return x / g.sqrt(g.reduce("sum", x * x, axes) + node.number("eps", 1e-10))


@mxnet_op("LRN")
def local_response_normalization(node: Node) -> g.Tensor:
    x, size = _float_input(node), node.integer("nsize")
    rows = g.channels_last(x * x)
    flat = rows.reshape([g.product(rows.shape[:-1]), rows.shape[-1], 1])
    sums = g.pool("sum", flat, [size], pads=[size // 2, (size - 1) // 2]).reshape(rows.shape)
    base = g.channels_first(sums) * (node.number("alpha", 1e-4) / size) + node.number("knorm", 2)
    return x * g.elementwise("pow", base, -node.number("beta", 0.75))


@mxnet_op("Pooling", note="max, avg and sum")
def pooling(node: Node) -> g.Tensor:
    image = g.channels_last(_float_input(node))
    kind = node.choice("pool_type", ("max", "avg", "sum"), "max")
    if node.flag("global_pool"):
        window_geometry(node, image.rank - 2)
        axes = range(1, image.rank - 1)
        return g.channels_first(
            g.mean(image, axes) if kind == "avg" else g.reduce(kind, image, axes)
        )
    window = window_of(node, image)
    if kind != "avg":
        pooled = window.combine(kind, image)
        if kind == "max" and window.pads != window.declared_pads:  # a window may hold no cell
            pooled = g.maximum(pooled, np.finfo(image.dtype).min)
        return g.channels_first(pooled)
    counted = window.declared_pads if node.flag("count_include_pad", True) else None
    return g.channels_first(
        g.average_pool(
            image, window.sizes, strides=window.strides, pads=window.pads, counted_pads=counted
        )
    )


@mxnet_op("_contrib_AdaptiveAvgPooling2D")
def adaptive_average_pool(node: Node) -> g.Tensor:
    x, sizes = _float_input(node), (node.integers("output_size", [1]) * 2)[:2]
    if x.rank != 4 or not all(0 < size <= 4096 for size in sizes):
        raise QnnError(f"cannot pool {x} to {sizes}")
    if sizes == [1, 1]:
        return g.mean(x, [2, 3], spatial=True)
    for axis, count in zip((2, 3), sizes, strict=True):
        length = x.shape[axis]
        ends = [(i * length // count, g.ceil_div((i + 1) * length, count)) for i in range(count)]
        x = g.concat([g.mean(g.narrow(x, axis, a, b - a), [axis]) for a, b in ends], axis)
    return x


@mxnet_op("softmax", "log_softmax")
def softmax(node: Node) -> g.Tensor:
    if node.flag("use_length"):
        raise QnnError("use_length is not supported; mask the input instead")
    x, temperature = _float_input(node), node.number("temperature", 1)
    function = g.softmax if node.op == "softmax" else g.log_softmax
    dtype = np.dtype(node.choice("dtype", ("float16", "float32", "float64"), x.dtype.name))
    x, axis = g.widen(x.cast(np.promote_types(x.dtype, dtype))), node.integer("axis", -1)
    if temperature != 1:  # the largest goes first, so that the quotient cannot overflow
        x = (x - g.reduce("max", x, [axis])) / temperature
    return function(x, axis).cast(dtype)


@mxnet_op("SoftmaxOutput", "SoftmaxActivation", note="needs no label")
def softmax_layer(node: Node) -> g.Tensor:
    x = _float_input(node)
    if node.flag("multi_output") or node.text("mode", "instance") == "channel":
        return g.softmax(x, 1)
    if node.flag("preserve_shape") or node.op == "SoftmaxActivation":
        return g.softmax(x)
    return g.softmax(x.reshape([x.shape[x.axis(0)], g.product(x.shape[1:])])).reshape(x.shape)


@mxnet_op("Embedding", has_parameters=True)
def embedding(node: Node) -> g.Tensor:
    """Indices are floats by default, and those out of range are clipped."""
    table = node.input(1)
    indices = g.clip(node.input(0).cast(g.I64), 0, table.shape[table.axis(0)] - 1)
    return g.gather(table, indices)


@mxnet_op("batch_dot")
def batch_dot(node: Node) -> g.Tensor:
    a, b = _float_input(node), node.input(1)
    a = a.move_axis(-1, -2) if node.flag("transpose_a") else a
    return a @ (b.move_axis(-1, -2) if node.flag("transpose_b") else b)


@mxnet_op("sum", "mean", "max", "min")
def reduction(node: Node) -> g.Tensor:
    x, keepdims = _float_input(node), node.flag("keepdims")
    axes = g.normalize_axes(node.integers("axis"), x.rank)
    if node.flag("exclude") or not axes:
        axes = [axis for axis in range(x.rank) if axis not in axes]
    y = g.mean(x, axes, keepdims) if node.op == "mean" else g.reduce(node.op, x, axes, keepdims)
    return y if y.rank else y.reshape([1])  # MXNet has no tensors of rank 0
