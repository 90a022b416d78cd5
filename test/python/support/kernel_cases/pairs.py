"""Cases for the products that trade multiplications for additions, whose factors must not wrap."""

import numpy as np

from support.kernel_cases import data
from support.kernel_cases.data import I8, I32, PAIRINGS, U8
from support.kernel_cases.products import after_product
from support.kernel_cases.screens import plain_product, strided_conv


def _bell(spread, outliers, middles):
    """Codes around a middle for each channel, and a share of them anywhere."""

    def draw(random, shape, dtype):
        codes = random.normal(random.choice(middles, shape[-1:]), spread, shape)
        codes = np.where(random.random(shape) < outliers, random.integers(0, 256, shape), codes)
        return (np.clip(codes, 0, 255) + np.iinfo(dtype).min).astype(dtype)

    return draw


def paired(case):
    """Small weights, off centre or not, with sums that three quads do not divide."""
    x_type, w_type = case.in_turn(PAIRINGS)
    zeros = [
        case.operand([], x_type, data.zero_points, constant=case.chance(0.5)),
        case.operand([], w_type, data.zero_points, constant=True),
    ]
    small = _bell(case.pick(3, 12, 20), case.pick(0, 1e-4, 5e-4), [case.pick(128, 128, 90, 150)])
    draw = _bell(case.pick(4, 14), case.pick(0, 0.001, 0.01), case.pick([0], [128], [3, 99, 254]))
    columns = case.pick(512, case.between(400, 700))
    if case.index % 3:
        rows, length = case.size(case.pick(130, 600), 56), case.between(192, case.pick(400, 1300))
        weights = case.operand([length, columns], w_type, small, constant=True)
        x = case.input([rows, length], x_type, draw)
        sums = case.op("matmul", [x, weights, *zeros], [rows, columns], I32)
        return case.output(after_product(case, sums))
    size, channels = case.pick((3, 28), (3, 80), (2, 76), (1, 308))
    weights = case.operand([columns, size, size, channels], w_type, small, constant=True)
    return strided_conv(case, weights, x_type, draw, zeros, (17, 24))


def window_edges(case):
    """Weights and codes at both ends of their windows, and a few just beyond."""
    half, random = case.in_turn([64, 32, 48, 80]), case.random
    weights = random.choice([-half, half], (776, 1024))
    weights[random.integers(0, 776, 60), random.integers(0, 1024, 60)] += random.choice([-1, 1], 60)
    low, span = case.pick(0, 2 * half), 255 - 2 * half
    x = low + span * (random.random((120, 776)) < (0.9 if low else 0.1))
    x[7::15] = 255 if low else 0  # the rows that are sampled
    x[random.integers(0, 120, 200), random.integers(0, 776, 200)] += random.choice([-1, 1], 200)
    plain_product(case, np.clip(x, 0, 255).astype(U8), 0, weights.astype(I8))


def misleading_sample(case):
    """The rows that a kernel samples are alike, and the others have more outliers than it holds."""
    x = case.random.choice(np.uint8([0, 255]), (120, 776))
    x[7::15] = 128
    plain_product(case, x, 128, case.random.integers(-40, 40, (776, 1024)).astype(I8))


def fullest_points(case):
    """Images and taps that give each of Winograd's points its largest values, of either sign."""
    side, outputs, largest = case.in_turn([(24, 64, 127), (16, 288, 127), (24, 48, 255)])
    signs = np.array([[1, 0, -1, 0, 1, 0], [0, -1, -1, 1, 1, 0], [0, 1, -1, -1, 1, 0]])
    rows, columns = (signs[case.random.integers(0, 3, 64)].T for _ in range(2))
    tile = rows[:, None] * columns * case.random.choice([-1, 1], 64)
    x = np.tile(np.where(tile > 0, 255, 0), (1, 5, 5, 1))[:, : side + 2, : side + 2].astype(U8)
    taps = np.array([[1, 1, 1], [1, -1, 1]])[case.random.integers(0, 2, (2, outputs, 64))]
    taps = np.einsum("ocp,ocq,oc->opqc", *taps, case.random.choice([-1, 1], (outputs, 64)))
    # Beside a zero point at the end of their range, weights are twice as large.
    zero = 128 if largest == 127 else 30
    weights = np.clip(zero + largest * taps, 0, 255 if largest == 127 else zero + 200).astype(U8)
    operands = [case.given(x), case.constant(weights), *map(case.constant, np.uint8([0, zero]))]
    window = {"strides": [1, 1], "dilations": [1, 1], "pads": [0] * 4}
    case.output(case.op("conv", operands, [1, side, side, outputs], I32, **window))
