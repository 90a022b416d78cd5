"""The subgraph operators of the oneDNN backend: a layer with what MXNet fused into it."""

from dataclasses import dataclass
from typing import NamedTuple

from qnn._frontends import graph as g
from qnn._frontends.mxnet import integer_layer
from qnn._frontends.mxnet.integer_layer import Sums
from qnn._frontends.mxnet.node import Node
from qnn._frontends.mxnet.products import Convolution, FullyConnected, Product, channel_vector
from qnn._frontends.mxnet.ranges import (
    FULL_SCALE,
    LARGEST_CODE,
    Quantized,
    Range,
    calibrated_range,
    quantized_at,
    round_to,
)
from qnn._frontends.mxnet.registry import OPERATORS, mxnet_op
from qnn._frontends.mxnet.symbol import VARIABLE
from qnn._support.errors import QnnError

_ACTIVATIONS = ("Activation", "LeakyReLU", "clip", "square", "sqrt", "exp", "abs")
_SUMS = ("elemwise_add", "_npi_add")


class _Activation(NamedTuple):
    node: Node

    @property
    def name(self) -> str:
        if self.node.op in ("Activation", "LeakyReLU"):
            return self.node.text("act_type", "leaky")
        return self.node.op

    @property
    def is_never_negative(self) -> bool:
        return self.name not in ("tanh", "leaky", "gelu", "softsign", "elu", "selu")

    def apply(self, x: g.Tensor, scale: g.Tensor | None) -> g.Tensor:
        """`x` is `scale` times the real value, and so is the result."""
        if scale is not None and self.name not in ("relu", "leaky"):
            return self.apply(x / scale, None) * scale
        node = self.node
        result = OPERATORS[node.op].handler(Node(node.builder, node.op, [x], node.attributes))
        assert isinstance(result, g.Tensor)
        return result


@dataclass
class _Fusion:
    """The operators inside, which run in the order of the fields."""

    layer: Node
    batch_norm: Node | None = None
    activation: _Activation | None = None
    has_sum: bool = False
    final_activation: _Activation | None = None

    def finish(self, x: g.Tensor, addend: g.Tensor | None, scale: g.Tensor | None) -> g.Tensor:
        x = x if self.activation is None else self.activation.apply(x, scale)
        if addend is not None:
            x.builder.sizes.same_shape(x.shape, addend.shape, "the sum must have the layer's shape")
            x = x + addend
        return x if self.final_activation is None else self.final_activation.apply(x, scale)

    @property
    def code_type(self) -> g.DType:
        last = self.final_activation if self.has_sum else self.activation
        return g.U8 if last is not None and last.is_never_negative else g.I8


def _fusion(node: Node, layer: str) -> _Fusion:
    inner = [
        Node(node.builder, each.op, [], each.attributes)
        for each in (node.subgraph.nodes if node.subgraph else [])
        if each.op != VARIABLE
    ]
    if not inner or inner[0].op != layer:
        raise QnnError(f"its subgraph must begin with {layer}")
    fusion, rest = _Fusion(inner[0]), inner[1:]
    if layer == "Convolution" and rest and rest[0].op == "BatchNorm":
        fusion.batch_norm = rest.pop(0)
    if rest and rest[0].op in _ACTIVATIONS:
        fusion.activation = _Activation(rest.pop(0))
    if layer == "Convolution" and rest and rest[0].op in _SUMS:
        fusion.has_sum, rest = True, rest[1:]
        if rest and rest[0].op in _ACTIVATIONS:
            fusion.final_activation = _Activation(rest.pop(0))
    if rest:
        raise QnnError(f"{rest[0].op} is not supported at that place in a fused {layer}")
    return fusion


def _require_inputs(node: Node, count: int) -> None:
    if len(node.inputs) != count:
        raise QnnError(f"its attributes call for {count} inputs, but it has {len(node.inputs)}")


def _fold_batch_norm(
    node: Node, weights: g.Tensor, bias: g.Tensor | None, statistics: list[g.Tensor]
) -> tuple[g.Tensor, g.Tensor]:
    channels = weights.shape[weights.axis(0)]
    gamma, beta, mean, variance = (channel_vector(x, channels, "a batch norm") for x in statistics)
    deviation = g.sqrt(variance.cast(g.F64) + node.number("eps", 1e-3))
    factor = ((1 if node.flag("fix_gamma", True) else gamma.cast(g.F64)) / deviation).cast(g.F32)
    shift = -mean if bias is None else channel_vector(bias, channels, "the bias") - mean
    return weights * factor.unsqueeze(range(1, weights.rank)), beta + factor * shift


def _float_layer(
    product: Product,
    fusion: _Fusion,
    operands: tuple[g.Tensor, g.Tensor, g.Tensor | None],
    addend: g.Tensor | None = None,
) -> g.Tensor:
    x, weights, bias = operands
    if not g.is_float(x.dtype):
        raise QnnError(f"it is not marked as quantized, but its input is {x}")
    y = product.multiply(x, weights)
    y = y if bias is None else y + channel_vector(bias, y.shape[-1], "the bias")
    addend = None if addend is None else product.from_source(addend)
    return product.to_source(fusion.finish(y, addend, None))


def _codes(
    fusion: _Fusion, sums: Sums, addend: Quantized | None, limits: Range | None
) -> Quantized:
    """8-bit codes in the calibrated range, or without one the int32 sums."""
    if limits is None:
        assert sums.range is not None
        dtype, limits, scale = g.I32, sums.range, sums.scale
        factor = scale.builder.constant(1, g.F32)
    else:
        dtype = fusion.code_type
        scale = limits.scale(FULL_SCALE[dtype])
        factor = scale / sums.scale
    if dtype != g.I32 and _is_requantization(fusion, sums, factor, limits):
        zero = scale.builder.constant(0, dtype)
        codes = g.requantize(sums.products, factor, 0, zero, bias=sums.integer_bias, axis=-1)
        return Quantized(codes, limits)
    extra = None if addend is None else g.dequantize(addend.codes, scale / addend.scale)
    result = fusion.finish(sums.times(factor), extra, scale)
    if addend is not None and (addend.codes.dtype, dtype) == (g.I8, g.U8):
        # MXNet writes the result over the addend, so it saturates in that type as well.
        result = g.minimum(result, LARGEST_CODE[g.I8])
    return Quantized(round_to(result, dtype), limits)


def _is_requantization(fusion: _Fusion, sums: Sums, factor: g.Tensor, limits: Range) -> bool:
    """Whether constants describe the whole epilogue, with saturation as the activation."""
    if fusion.has_sum or factor.value is None:
        return False
    if sums.bias is not None and sums.integer_bias is None:
        return False
    if fusion.activation is None or fusion.activation.name == "relu":
        return True
    node, extent = fusion.activation.node, float(factor.builder.evaluate(limits.extent))
    return node.op == "clip" and node.number("a_min") == 0 and node.number("a_max") >= extent


@mxnet_op(
    "_sg_mkldnn_conv", has_parameters=True, note="with batch norm, activation and sum; also float"
)
def fused_convolution(node: Node) -> g.Tensor | list[g.Tensor]:
    fusion, is_quantized = _fusion(node, "Convolution"), node.flag("quantized")
    product, has_bias = Convolution(fusion.layer), not fusion.layer.flag("no_bias")
    sum_index = 2 + has_bias + 4 * (fusion.batch_norm is not None)
    ranges_index = sum_index + fusion.has_sum
    _require_inputs(node, ranges_index + is_quantized * 2 * (1 + fusion.has_sum))

    weights, bias = node.input(1), node.input(2) if has_bias else None
    if fusion.batch_norm is not None:
        statistics = list(node.inputs[sum_index - 4 : sum_index])
        weights, bias = _fold_batch_norm(fusion.batch_norm, weights, bias, statistics)
    if not is_quantized:
        other = node.input(sum_index) if fusion.has_sum else None
        return _float_layer(product, fusion, (node.input(0), weights, bias), other)

    x, limits, addend = quantized_at(node, 0, ranges_index), calibrated_range(node), None
    sums = integer_layer.of_float_weights(product, x, weights, bias, limits is not None)
    if fusion.has_sum:
        addend = quantized_at(node, sum_index, ranges_index + 2)
        addend = Quantized(product.from_source(addend.codes), addend.range)
    codes, limits = _codes(fusion, sums, addend, limits)
    return Quantized(product.to_source(codes), limits).results


@mxnet_op(
    "_sg_mkldnn_fully_connected",
    has_parameters=True,
    note="with activation, per-channel scales and float output; also float",
)
def fused_fully_connected(node: Node) -> g.Tensor | list[g.Tensor]:
    fusion = _fusion(node, "FullyConnected")
    product, has_bias = FullyConnected(fusion.layer), not fusion.layer.flag("no_bias")
    count = 2 + has_bias
    weights, bias = node.input(1), node.input(2) if has_bias else None
    if not node.flag("quantized"):
        _require_inputs(node, count)
        return _float_layer(product, fusion, (node.input(0), weights, bias))

    x, limits = quantized_at(node, 0, count), calibrated_range(node)
    gives_float = node.flag("enable_float_output")
    if node.flag("channel_wise_quantize"):
        _require_inputs(node, count + 2)
        per_channel = gives_float or limits is not None
        sums = integer_layer.of_float_weights(product, x, weights, bias, per_channel)
    else:
        _require_inputs(node, 3 * count)
        codes = quantized_at(node, 1, count + 2, (g.I8,))
        offsets = quantized_at(node, 2, count + 4, (g.I8,)) if has_bias else None
        sums = integer_layer.of_quantized_weights(product, x, codes, offsets, "round_away")
    if gives_float:
        return fusion.finish(sums.times(1 / sums.scale), None, None)
    return _codes(fusion, sums, None, limits).results
