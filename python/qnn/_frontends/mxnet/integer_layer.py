"""A quantized convolution or dense layer: integer sums, and what becomes of them."""

from dataclasses import dataclass

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.mxnet.products import Product, channel_vector
from qnn._frontends.mxnet.ranges import FULL_SCALE, LARGEST_CODE, Quantized, Range
from qnn._support.errors import QnnError

_MAX_INTEGER_BIAS = 2**30


@dataclass(frozen=True)
class Sums:
    """`(products + bias) / scale` is the layer's real result, with the channels last."""

    products: g.Tensor
    bias: g.Tensor | None  # whole numbers, as float32
    scale: g.Tensor
    range: Range | None  # that MXNet reports for int32 results; none with per-channel scales

    @property
    def integer_bias(self) -> g.Tensor | None:
        """The bias as int32, if it is known now and leaves room for the products."""
        if self.bias is None or self.bias.value is None:
            return None
        return self.bias.cast(g.I32) if (abs(self.bias.value) <= _MAX_INTEGER_BIAS).all() else None

    def times(self, factor: g.Operand) -> g.Tensor:
        if self.bias is None or self.integer_bias is not None:
            return g.dequantize(self.products, factor, axis=-1, bias=self.integer_bias)
        return (self.products.cast(g.F32) + self.bias) * factor


def of_quantized_weights(
    product: Product, x: Quantized, weights: Quantized, bias: Quantized | None, rounding: str
) -> Sums:
    """`rounding` is how the operator brings its int8 bias to the scale of the sums."""
    x = _with_usable_range(x)
    products, scale = product.multiply(x.codes, weights.codes), x.scale * weights.scale
    offsets = None
    if bias is not None:
        codes = channel_vector(bias.codes, products.shape[-1], "the bias")
        offsets = codes.cast(g.F32) * (scale / bias.scale)
        if rounding == "toward_zero":
            offsets = g.where(offsets < 0, g.elementwise("ceil", offsets), g.floor(offsets))
        else:
            offsets = g.elementwise(rounding, offsets)
    return Sums(products, offsets, scale, _range_of_sums(x, weights.range.extent))


def of_float_weights(
    product: Product, x: Quantized, weights: g.Tensor, bias: g.Tensor | None, per_channel: bool
) -> Sums:
    """Quantizes the weights now, as MXNet does at its first call."""
    builder, x = weights.builder, _with_usable_range(x)
    values = builder.evaluate(weights, "the weights")
    if values.dtype != g.F32 or values.ndim < 2 or values.size == 0:
        raise QnnError(f"the weights must be a float32 matrix or filter, got {weights}")
    if not np.isfinite(values).all():
        raise QnnError("its weights, or the batch norm that is folded into them, are not finite")
    extents = np.abs(values).reshape(len(values), -1).max(axis=1)
    extent = builder.constant(extents if per_channel else extents.max())
    weight_scale = Range.symmetric(extent).scale(FULL_SCALE[g.I8])
    weight_scale = g.minimum(weight_scale, np.finfo(np.float32).max)
    if bias is not None:
        bias = channel_vector(bias, len(values), "the bias")
        if per_channel and x.scale.is_constant:  # tiny weights must not push the bias past int32
            weight_scale = g.minimum(weight_scale, _MAX_INTEGER_BIAS / abs(bias) / x.scale)
    factors = builder.evaluate(weight_scale).reshape(-1, *[1] * (values.ndim - 1))
    codes = builder.constant(np.clip(np.rint(values * factors), -128, 127), g.I8)
    scale = weight_scale * x.scale
    offsets = None if bias is None else g.elementwise("round_even", bias * scale)
    limits = None if per_channel else _range_of_sums(x, extent)
    return Sums(product.multiply(x.codes, codes), offsets, scale, limits)


def _with_usable_range(x: Quantized) -> Quantized:
    """Data that is all zero has an empty range, which would leave no room for a bias.

    Its codes are all zero too, so any range describes them.
    """
    extent = x.range.extent
    if extent.is_constant:
        return x
    return Quantized(x.codes, Range.symmetric(g.where(g.equal(extent, 0), 1, extent)))


def _range_of_sums(x: Quantized, weight_extent: g.Tensor) -> Range:
    step = (x.range.extent / LARGEST_CODE[x.codes.dtype]) * (weight_extent / LARGEST_CODE[g.I8])
    return Range.symmetric(step * LARGEST_CODE[g.I32])
