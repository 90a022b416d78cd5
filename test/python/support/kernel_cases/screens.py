"""Cases for the products whose kernels look at the codes, to grade them or to skip zeros."""

import numpy as np

from support.kernel_cases import data
from support.kernel_cases.data import F32, I8, I32, PAIRINGS, U8
from support.kernel_cases.products import after_product


def _uneven(zero, low):
    """Codes near their zero point, with spreads that give runs of every grade."""

    def draw(random, shape, dtype):
        spread = random.choice([4, 15, 40, 200]) * random.choice([0.3, 1, 3], [*shape[:-1], 1])
        return np.clip(zero + random.normal(0, spread, shape), low, low + 255).astype(dtype)

    return draw


def graded(case):
    """Weights too evenly spread for a schedule, after a ReLU or beside codes of both signs."""
    x_type, w_type = case.in_turn(PAIRINGS)
    low = int(np.iinfo(x_type).min)
    zero = low + case.pick(0, 0, case.between(1, 23), 128, case.between(24, 255))
    zeros = [
        case.operand([], x_type, data.uniform(zero, zero), constant=case.chance(0.7)),
        case.operand([], w_type, data.zero_points, constant=True),
    ]
    columns, draw = case.size(case.pick(70, 150), 48, symbolic=0), _uneven(zero, low)
    if case.chance(0.5):
        rows, length = case.size(case.pick(5, 70, 300)), case.between(32, case.pick(150, 1100))
        weights = case.operand([length, columns], w_type, data.whole_range, constant=True)
        x = case.input([rows, length], x_type, draw)
        sums = case.op("matmul", [x, weights, *zeros], [rows, columns], I32)
        return case.output(after_product(case, sums))
    size, stride, dilation = case.pick((1, 1, 1), (1, 2, 1), (3, 2, 1), (3, 1, 2), (2, 1, 1))
    groups, channels = case.pick(1, 1, 2), 4 * case.between(32 // size, 40)
    shape = [groups * columns, size, size, channels]
    weights = case.operand(shape, w_type, data.whole_range, constant=True)
    sides, pad = [case.size(9, 2, symbolic=0.2) for _ in range(2)], size // 2 * dilation
    x = case.input([case.size(2), *sides, groups * channels], x_type, draw)
    outputs = [(n + 2 * pad - (size - 1) * dilation - 1) // stride + 1 for n in sides]
    window = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [pad] * 4}
    shape = [x.shape[0], *outputs, groups * columns]
    sums = case.op("conv", [x, weights, *zeros], shape, I32, groups=groups, **window)
    return case.output(after_product(case, sums))


def plain_product(case, x, zero, weights):
    zeros = [case.constant(np.uint8(zero)), case.constant(np.int8(0))]
    operands = [case.given(x), case.constant(weights), *zeros]
    case.output(case.op("matmul", operands, [len(x), weights.shape[1]], I32))


def fullest_lanes(case):
    """Every code, in runs that hold it once to 16 times, beside the largest weights."""
    base = case.in_turn([0, 128, 25, 254])
    places = [[0], [0, 1], [0, 1, 4, 5], [0, 4, 8, 12], [2, 3, 10, 11], range(16)]
    x = np.zeros((len(places), 256, 8, 16), int)
    for rows, chosen in zip(x, places, strict=True):
        rows[..., list(chosen)] = np.arange(256)[:, None, None]
        rows[:, 4:, chosen[0]] += 1  # which takes the sum just past the limit
    x = np.minimum(base + x.reshape(-1, 128), 255).astype(U8)
    plain_product(case, x, base, np.tile(np.int8([-128, 127]), (128, 24)))


def _mostly(zero, low, densities):
    def draw(random, shape, dtype):
        spread = random.choice([3, 20, 60, 400], [*shape[:-1], 1])
        kept = random.random(shape) < random.choice(densities, [*shape[:-1], 1])
        return np.clip(zero + kept * random.normal(0, spread, shape), low, low + 255).astype(dtype)

    return draw


def listed(case):
    """A late layer after a ReLU. Some rows are empty, and some far denser than most."""
    x_type, w_type = case.in_turn(PAIRINGS)
    low = int(np.iinfo(x_type).min)
    zeros = [case.constant(x_type.type(low)), case.operand([], w_type, data.zero_points, True)]
    columns = case.between(512, 600)
    draw = _mostly(low, low, case.pick([0, 0.1, 0.2], [0.02] * 9 + [1], [0.3, 1]))
    if case.index % 2:
        rows, length = case.size(case.pick(40, 250), 16), 16 * case.between(72, 90)
        weights = case.operand([length, columns], w_type, data.extreme, constant=True)
        x = case.input([rows, length], x_type, draw)
        sums = case.op("matmul", [x, weights, *zeros], [rows, columns], I32)
        return case.output(after_product(case, sums))
    size, channels = case.pick((3, 144), (3, 160), (2, 292), (1, 1168))
    weights = case.operand([columns, size, size, channels], w_type, data.extreme, constant=True)
    return strided_conv(case, weights, x_type, draw, zeros, (8, 14))


def strided_conv(case, weights, x_type, draw, zeros, side_range):
    columns, size, _, channels = weights.shape
    shortest, longest = side_range
    sides, pad = [case.size(longest, shortest, symbolic=0.2) for _ in range(2)], size // 2
    x = case.input([case.size(2), *sides, channels], x_type, draw)
    shape = [x.shape[0], *((n + 2 * pad - size) // 2 + 1 for n in sides), columns]
    window = {"strides": [2, 2], "dilations": [1, 1], "pads": [pad] * 4}
    sums = case.op("conv", [x, weights, *zeros], shape, I32, **window)
    return case.output(after_product(case, sums))


def lone_row(case):
    """The second layer of a perceptron, whose codes are mostly zero, mostly large or all zero."""
    hidden = case.pick(case.between(300, 1500), 1024)
    columns = case.pick(900, 1024, case.between(2000, 4500))
    ones = [1] * case.in_turn([1, 2, 3])
    zeros = [case.constant(np.uint8(0)), case.constant(np.int8(0))]
    first = case.operand([16, hidden], I8, data.whole_range, constant=True)
    x = case.input([*ones, 16], U8, data.whole_range)
    sums = case.op("matmul", [x, first, *zeros], [*ones, hidden], I32)
    x_type, w_type = case.in_turn(PAIRINGS)
    lowest = case.constant(x_type.type(np.iinfo(x_type).min))
    scale = case.constant(np.float32(case.pick(2.0**8, 2.0**8, 1, 2.0**24)))
    real = case.op(
        "dequantize", [sums, case.constant(np.float32(1)), case.constant(np.int32(0))], dtype=F32
    )
    codes = case.op("quantize", [real, scale, lowest], dtype=x_type)
    weights = case.operand([hidden, columns], w_type, data.extreme, constant=True)
    operands = [codes, weights, lowest, case.operand([], w_type, data.zero_points, True)]
    case.output(after_product(case, case.op("matmul", operands, [*ones, columns], I32)))


def vocabulary(case):
    """So many columns that codes are listed on both sides of any zero point."""
    zero = case.pick(70, 128, 200)
    x = _mostly(zero, 0, [0, 0.05, 0.1])(case.random, (20, 272), U8)
    plain_product(case, x, zero, case.random.choice(np.int8([-128, -1, 77, 127]), (272, 8200)))


def fullest_records(case):
    """Records whose sums reach the limit of 16 bits, and those that would pass it by one."""
    x = np.zeros((48, 512), U8)
    for row, codes in enumerate([[32] * 8, [32] * 7 + [33], [255, 1], [255, 2], [128] * 5] * 9):
        x[row, 11 * row :: 3][: len(codes)] = codes[: len(x[row, 11 * row :: 3])]
    plain_product(case, x, 0, np.tile(np.int8([-128, 127, 127, -128]), (512, 128)))


def few_codes(case):
    """Empty and full rows, and lists of every short length."""
    x = np.zeros((100, 1168), U8)
    for row, codes in enumerate(x[:49]):
        codes[case.random.permutation(144)[:row] + 256 * (row % 5)] = 255 - row
    x[50], x[51, -1] = 255, 1
    plain_product(case, x, 0, case.random.integers(-128, 128, (1168, 520)).astype(np.int8))


def misleading_sample(case):
    """The rows that a kernel samples are empty, and the others need more records than it holds."""
    x = np.full((42, 512), 255, U8)
    x[::7] = 0
    plain_product(case, x, 0, case.random.integers(-128, 128, (512, 512)).astype(np.int8))
