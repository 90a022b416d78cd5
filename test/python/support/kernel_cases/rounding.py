"""Cases for the formulas that stand in for a model's own rounding, at the values where they could
differ."""

import numpy as np

from support.kernel_cases import data
from support.kernel_cases.data import F32, I8, I32, U8


def _all_pairs(case):
    return [case.given(codes.astype(U8).view(case.pick(I8, U8))) for codes in np.mgrid[:256, :256]]


def _grid(case, dtype):
    scale = case.pick(0.1, 0.2, 0.25, *case.random.uniform(0.01, 0.3, 6))
    return [case.constant(np.float32(scale)), case.operand([], dtype, data.zero_points, True)]


def residual_sum(case):
    """Every pair of codes. Scales in simple ratios make many sums land on ties."""

    def real(codes):
        return case.op("dequantize", [codes, *_grid(case, codes.dtype)], dtype=F32)

    left, right = _all_pairs(case)
    if case.index % 2:
        parameters = [case.constant(np.float32(1)), case.constant(np.int32(0))]
        operands = [case.op("cast", [left], dtype=I32), *parameters]
        zero = case.operand([], left.dtype, data.zero_points, True)
        left = case.op("requantize float_even", [*operands, zero], dtype=left.dtype)
    total = case.op("add", [real(left), real(right)])
    if case.chance(0.3):
        total = case.op("elementwise max", [total, case.constant(np.float32(0))])
    dtype = case.pick(I8, U8)
    case.output(case.op("quantize", [total, *_grid(case, dtype)], dtype=dtype))


def normalized_codes(case):
    """Every code in each channel, scaled and shifted. Simple factors make many land on ties."""
    dtype, channels = case.pick(I8, U8), case.pick(1, 5, 32, 64, 80, 200)
    codes = np.repeat(np.arange(256).astype(U8).view(dtype)[:, None], channels, 1)

    x = case.op("dequantize", [case.given(codes), *_grid(case, dtype)], dtype=F32)
    for name in case.pick(["mul", "add"], ["mul", "add"], ["add"], ["add", "mul", "add"]):
        factors = case.random.normal(size=case.pick([channels], [channels], []))
        if case.index % 4 == 3:
            factors = case.pick(np.rint(4 * factors) / 4, factors * 1e4, factors * np.inf)
        operands = [x, case.constant(np.asarray(factors, F32))]
        x = case.op(name, operands[:: case.pick(1, -1)], x.shape)
    if case.chance(0.4):
        x = case.op("elementwise max", [x, case.constant(np.float32(0))])
    dtype = case.pick(I8, U8)
    case.output(case.op("quantize", [x, *_grid(case, dtype)], dtype=dtype))


def fixed_point_sum(case):
    """Every pair of codes, through TFLite's ADD."""
    rounding, none = case.pick("fixed_double", "fixed_single"), case.constant(np.int32(0))

    def rescaled(x, multiplier, zero, **bounds):
        operands = [x, case.constant(np.float64(multiplier)), none, zero]
        return case.op(f"requantize {rounding}", operands, dtype=zero.dtype, **bounds)

    def widened(codes, shift):
        zero = case.constant(np.int32(case.between(-128, 127) + 128 * (codes.dtype == U8)))
        centered = case.op("elementwise sub", [case.op("cast", [codes], dtype=I32), zero])
        return case.op("elementwise shift_left", [centered, case.constant(np.int32(shift))])

    left, right = _all_pairs(case)
    smaller = case.pick(0.25, *case.random.uniform(0.02, 0.5, 7))
    total = case.op("add", [widened(left, 19), rescaled(widened(right, 20), smaller, none)])
    zero = case.operand([], case.pick(I8, U8), data.zero_points, True)
    multiplier = case.pick(1, *case.random.uniform(0.5, 3, 7)) * 2**-20
    case.output(rescaled(total, multiplier, zero, **case.pick({}, {"min": 3, "max": 99})))


def _around_halfway(scale, steps):
    halfway = ((steps + 0.5) * scale).astype(F32).view(I32)
    return (halfway[:, None] + np.arange(-3, 4, dtype=I32)).view(F32).ravel()


def near_halfway(case):
    scale = np.float32(
        case.pick(1, 0.1, *case.random.uniform(1, 2, 6)) * 2 ** case.between(-45, 45)
    )
    unusual = np.array([np.inf, -np.inf, np.nan, 3e38, -3e38, 1e-45, -0.0], F32)
    x = case.given(np.concatenate([_around_halfway(scale, np.arange(-260, 260)), unusual]))
    zero = case.operand([], case.pick(I8, U8), data.zero_points)
    case.output(case.op("quantize", [x, case.constant(scale), zero], dtype=zero.dtype))


def near_halfway_in_range(case):
    below, magnitude = case.between(0, 255), 2.0 ** case.in_turn([0, -64, -65, 110, -126, -9, -138])
    ends = (np.array([-below, 255 - below]) * case.random.uniform(0.5, 2) * magnitude).astype(F32)
    inside = _around_halfway((ends[1] - ends[0]) / F32.type(255), np.arange(-below, 255 - below))
    case.output(*case.dynamic_quantize(case.given(np.concatenate([ends, inside]))))
