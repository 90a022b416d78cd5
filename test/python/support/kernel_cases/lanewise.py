"""Cases for the convolutions whose lanes each have their own inputs, and for residual sums."""

import numpy as np

from support.kernel_cases import data
from support.kernel_cases.data import F32, I8, I32, PAIRINGS, U8
from support.kernel_cases.products import after_product


def _convolve(case, groups, inputs, outputs, window):
    x_type, w_type = case.in_turn(PAIRINGS)
    strides = [case.pick(1, 1, 2, 3) for _ in window]
    dilations = [case.pick(1, 1, 1, 2) for _ in window]
    pads = [size // 2 * dilation for size, dilation in zip(window, dilations, strict=True)]
    sides = [case.size(6) for _ in window[1:]] + [case.size(case.pick(9, 70))]
    x = case.input([case.size(2), *sides, groups * inputs], x_type, data.extreme)
    filters = groups * outputs
    weights = case.operand([filters, *window, inputs], w_type, data.extreme, case.chance(0.9))
    zero = case.constant(w_type.type(128 * (w_type == U8)))
    if case.chance(0.3):
        zero = case.operand(case.pick([], [filters]), w_type, data.zero_points)
    shape = [
        (side + 2 * pad - (size - 1) * dilation - 1) // stride + 1
        for side, pad, size, dilation, stride in zip(
            sides, pads, window, dilations, strides, strict=True
        )
    ]
    attributes = {"strides": strides, "dilations": dilations, "pads": pads * 2, "groups": groups}
    operands = [x, weights, case.operand([], x_type, data.zero_points), zero]
    sums = case.op("conv", operands, [x.shape[0], *shape, filters], I32, **attributes)
    case.output(after_product(case, sums))


def depthwise(case):
    window = case.pick([3, 3], [3, 3], [5, 5], [7, 7], [2, 4], [1, 7], [6, 1], [9], [4], [70])
    _convolve(case, case.pick(16, 24, case.between(17, 70), 272), 1, case.pick(1, 1, 2), window)


def shared_registers(case):
    width = case.pick(4, 4, 4, 8, 2)
    window = case.pick([3, 3], [3, 3], [1, 1], [2, 5])
    _convolve(case, case.pick(16, 19, 68), width, width, window)


def residual_sum(case):
    """Every pair of codes. Scales in simple ratios make many sums land on ties."""

    def grid(dtype):
        scale = case.pick(0.1, 0.2, 0.25, *case.random.uniform(0.01, 0.3, 6))
        return [case.constant(np.float32(scale)), case.operand([], dtype, data.zero_points, True)]

    def real(codes):
        return case.op("dequantize", [codes, *grid(codes.dtype)], dtype=F32)

    left, right = (
        case.given(codes.astype(U8).view(case.pick(I8, U8))) for codes in np.mgrid[:256, :256]
    )
    if case.index % 2:
        parameters = [case.constant(np.float32(1)), case.constant(np.int32(0))]
        operands = [case.op("cast", [left], dtype=I32), *parameters]
        zero = case.operand([], left.dtype, data.zero_points, True)
        left = case.op("requantize float_even", [*operands, zero], dtype=left.dtype)
    total = case.op("add", [real(left), real(right)])
    if case.chance(0.3):
        total = case.op("elementwise max", [total, case.constant(np.float32(0))])
    dtype = case.pick(I8, U8)
    case.output(case.op("quantize", [total, *grid(dtype)], dtype=dtype))
