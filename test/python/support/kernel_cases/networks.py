"""Cases that are several quantized layers, written out in floats as QDQ models are."""

import numpy as np

from support.kernel_cases import data
from support.kernel_cases.data import F32, I8, I32, U8
from support.kernel_cases.scalar import apply


class _Network:
    """With `exact`, scales are powers of two, so the integer forms must give the same bits."""

    def __init__(self, case, exact):
        self.case, self.exact = case, exact
        self.codes = case.pick(I8, U8)

    def scale(self, exponent, shape=(), negative=0.0):
        draw = data.scales(exponent - 1, exponent + 1, float(self.exact), negative)
        return draw(self.case.random, shape, F32)

    def quantized(self, x):
        """`x` after a quantize and a dequantize, and their scale."""
        case, scale = self.case, self.scale(-4, negative=0.05)
        codes = self.codes if case.chance(0.9) else case.pick(I8, U8)
        middle = 128 if codes == U8 else 0
        zero_point = middle + case.pick(-128, 0, case.between(-60, 60))
        parameters = [case.constant(scale), case.constant(np.array(zero_point, codes))]
        q = case.op("quantize", [x, *parameters], dtype=codes)
        return case.op("dequantize", [q, *parameters], dtype=F32), scale

    def weights(self, shape, axis, input_scale):
        case, count = self.case, shape[axis]
        per_channel = (count,) if case.chance(0.7) else ()
        scale = self.scale(-6 - np.log2(np.prod(shape) / count) / 2, per_channel, negative=0.1)
        if per_channel and case.chance(0.15):
            scale[case.between(0, count - 1)] = 0  # a pruned channel
        dtype = case.pick(I8, I8, U8)
        centre = np.full(per_channel, 128 if dtype == U8 else 0)
        zero_point = centre + case.random.integers(-9, 9, per_channel) * case.chance(0.3)
        stored = [data.tame(case.random, shape, dtype), scale, np.asarray(zero_point, dtype)]
        weights = case.op("dequantize", [*map(case.constant, stored)], dtype=F32, axis=axis)

        bias = case.random.integers(-3000, 3000, count, I32)
        bias_scale = input_scale * scale * np.float32(case.pick(1, 1, 1, 1, 0.5))
        stored = [bias, np.asarray(bias_scale), np.zeros(per_channel, I32)]
        kind = case.pick("codes", "codes", "codes", "float", "none")
        if kind == "codes":
            return weights, case.op("dequantize", [*map(case.constant, stored)], dtype=F32, axis=0)
        return weights, case.constant(bias.astype(F32) * bias_scale) if kind == "float" else None

    def activation(self, x):
        for function, bound in self.case.pick([], [("max", 0)], [("max", 0), ("min", 6)]):
            x = apply(self.case, function, [x, self.case.constant(np.float32(bound))])
        return x

    def conv(self, x, scale, filters, size, stride=1, groups=1):
        """From NCHW to NCHW, as the ONNX frontend writes it."""
        case, (batch, channels, *spatial) = self.case, x.shape
        weights, bias = self.weights((filters, channels // groups, size, size), 0, scale)
        y = case.op(
            "conv",
            [case.transpose(operand, [0, 2, 3, 1]) for operand in (x, weights)],
            [batch, *((n - 1) // stride + 1 for n in spatial), filters],
            strides=[stride] * 2,
            dilations=[1, 1],
            pads=[size // 2] * 4,
            groups=groups,
        )
        return case.transpose(apply(case, "add", [y, bias]) if bias else y, [0, 3, 1, 2])

    def block(self, x, scale):
        case, channels = self.case, x.shape[1]
        kind = case.pick("conv", "residual", "inverted", "dense", "pool")
        filters, size = case.size(48, symbolic=0), case.pick(1, 3, 3)
        if kind == "conv":
            return self.activation(self.conv(x, scale, filters, size, case.pick(1, 2)))
        if kind == "residual":
            y = self.conv(x, scale, channels, size)
            y = self.quantized(y)[0] if case.chance(0.7) else y
            return self.activation(apply(case, "add", [y, x]))
        if kind == "inverted":
            y = self.quantized(self.activation(self.conv(x, scale, filters, 1)))
            y = self.quantized(self.activation(self.conv(*y, filters, 3, case.pick(1, 2), filters)))
            return self.conv(*y, channels, 1)
        if kind == "dense":
            y, _ = self.quantized(self.conv(x, scale, filters, size))
            return case.op("concat", [x, y], [x.shape[0], channels + filters, *x.shape[2:]], axis=1)
        shape = [x.shape[0], *((n - 1) // 2 + 1 for n in x.shape[2:]), channels]
        window = {"window": [3, 3], "strides": [2, 2], "dilations": [1, 1], "pads": [1] * 4}
        y = case.op("pool max", [case.transpose(x, [0, 2, 3, 1])], shape, **window)
        return case.transpose(y, [0, 3, 1, 2])

    def image_network(self):
        case = self.case
        shape = [case.size(2), case.size(40, symbolic=0), *(case.size(14, 2, 0) for _ in range(2))]
        x, scale = self.quantized(case.input(shape, F32, data.tame))
        for _ in range(case.between(1, 3)):
            x, scale = self.quantized(self.block(x, scale))
        return x

    def linear_network(self):
        case = self.case
        rows = [case.size(3), case.size(20)][case.between(0, 1) :]
        x, scale = self.quantized(case.input([*rows, case.size(90, symbolic=0)], F32, data.tame))
        for _ in range(case.between(1, 2)):
            width = case.size(90, symbolic=0)
            if case.chance(0.5):
                weights, bias = self.weights((x.shape[-1], width), 1, scale)
            else:
                weights, bias = self.weights((width, x.shape[-1]), 0, scale)
                weights = case.transpose(weights, [1, 0])
            y = case.op("matmul", [x, weights], [*rows, width])
            x, scale = self.quantized(self.activation(apply(case, "add", [y, bias]) if bias else y))
        if case.chance(0.4):  # attention scores: both operands are activations
            order = [*range(len(rows) - 1), len(rows), len(rows) - 1]
            y = case.op("matmul", [x, case.transpose(x, order)], [*rows, rows[-1]])
            x, _ = self.quantized(apply(case, "mul", [y, case.constant(np.float32(1 / 64))]))
        return x

    def build(self):
        self.case.output(self.case.in_turn([self.image_network] * 2 + [self.linear_network])())


def exact_network(case):
    _Network(case, exact=True).build()


def network(case):
    _Network(case, exact=False).build()
