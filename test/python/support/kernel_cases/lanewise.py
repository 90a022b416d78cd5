"""Cases for the convolutions whose lanes each have their own inputs."""

import numpy as np

from support.kernel_cases import data
from support.kernel_cases.data import I8, I32, PAIRINGS, U8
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
    _convolve(case, case.pick(16, 24, 32, case.between(17, 70), 272), 1, case.pick(1, 1, 2), window)


def shared_registers(case):
    width = case.pick(4, 4, 4, 8, 2)
    window = case.pick([3, 3], [3, 3], [1, 1], [2, 5])
    _convolve(case, case.pick(16, 19, 68), width, width, window)


def few_columns(case):
    """The lanes run along the sum."""
    if case.index % 3:
        window = case.pick([3, 3], [3, 3], [1, 1], [5, 5], [7], [2, 1, 3])
        inputs = case.pick(64, 96, case.between(70, 150))
        return _convolve(case, 1, inputs, case.pick(1, 2, 3, 4, case.between(1, 8)), window)
    x_type, w_type = case.in_turn(PAIRINGS)
    rows, length, columns = case.size(40), case.between(100, 400), case.between(1, 5)
    weights = case.operand([length, columns], w_type, data.extreme, constant=True)
    zeros = [
        case.operand([], x_type, data.zero_points),
        case.operand([], w_type, data.zero_points, constant=True),
    ]
    x = case.input([rows, length], x_type, data.extreme)
    sums = case.op("matmul", [x, weights, *zeros], [rows, columns], I32)
    return case.output(after_product(case, sums))


def pooled_codes(case):
    """Channels that fill one register or several, alone or on their way to wider values."""
    dtype, channels = case.pick(I8, U8), case.in_turn([64, 32, 128, 48, 96, 16])
    sides = [case.size(9, symbolic=0.2) for _ in range(2)]
    x = case.input([case.size(2), *sides, channels], dtype, data.extreme)
    window = {"window": [3, 3], "strides": [1, 1], "dilations": [1, 1], "pads": [1] * 4}
    y = case.op("pool max", [x], **window)
    case.output(case.op("cast", [y], dtype=case.pick(np.int16, I32)) if case.chance(0.4) else y)
