"""Cases for the ops that treat each element alone."""

import math

import ml_dtypes
import numpy as np

from qnn._ir.reading import DTYPES
from qnn._reference.elements import integer_range, is_integer
from support.kernel_cases import data
from support.kernel_cases.data import BOOL, F32, F64, FLOAT_CODES, I32, INTEGER_CODES, INTEGERS

UNARY = ("neg", "abs", "not", "sqrt", "floor", "ceil", "round_even", "round_away")
COMPARISONS = ("equal", "less", "less_equal")
_SHARED = ["add", "mul", "neg", "abs", "sub", "div", "rem", "max", "min", *COMPARISONS]
FLOAT_FUNCTIONS = [*_SHARED, "sqrt", "floor", "ceil", "round_even", "round_away"]
INTEGER_FUNCTIONS = [*_SHARED, "not", "and", "or", "xor", "shift_left", "shift_right"]
FUNCTIONS = [
    *((function, dtype) for dtype in (F32, F64) for function in FLOAT_FUNCTIONS),
    *((function, dtype) for dtype in INTEGERS for function in INTEGER_FUNCTIONS),
    *(("select", dtype) for dtype in DTYPES.values()),
]

_WRITABLE = [dtype for name, dtype in DTYPES.items() if name != "f8E8M0FNU"]
CASTS_WITH_F32 = [(F32, to) for to in _WRITABLE] + [(start, F32) for start in DTYPES.values()]


def apply(case, function, operands, shape=None):
    name = function if function in ("add", "mul") else f"elementwise {function}"
    return case.op(name, operands, shape, BOOL if function in COMPARISONS else operands[-1].dtype)


def elementwise(case):
    """A function of every pair of edges, and of some ordinary values."""
    function, dtype = case.in_turn(FUNCTIONS)
    ordinary = data.tame(case.random, (2, case.between(1, 40)), dtype)
    grids = np.meshgrid(*[data.edges(dtype)[:48]] * 2)
    lhs, rhs = (np.append(grid, more) for grid, more in zip(grids, ordinary, strict=True))
    if function in ("div", "rem") and is_integer(dtype):
        lhs, rhs = lhs[rhs != 0], rhs[rhs != 0]
    operands = [case.given(lhs)] if function in UNARY else [case.given(lhs), case.given(rhs)]
    if function == "select":
        operands.insert(0, case.input(lhs.shape, BOOL))
    case.output(apply(case, function, operands))


def _near_ties(random, dtype):
    """Midpoints between neighbouring values of a narrow float type, and the f32s around them."""
    limits = ml_dtypes.finfo(dtype)
    codes = np.arange(1 << limits.bits).astype(f"u{dtype.itemsize}").view(dtype).astype(F32)
    values = np.unique(codes[np.isfinite(codes)]).astype(F64)
    beyond = 2 * values[-1] - values[-2]
    values = np.array([-beyond, *values, beyond])
    ties = ((values[1:] + values[:-1]) / 2).astype(F32)
    if len(ties) > 300:
        ties = np.concatenate(
            [ties[:2], ties[-2:], np.sort(abs(ties))[:40], random.choice(ties, 300)]
        )
    return np.concatenate([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])


def _cast(case, start, to):
    parts = [data.edges(start), data.tame(case.random, (case.between(1, 40),), start)]
    with np.errstate(all="ignore"):
        if start.itemsize > 1 and not is_integer(start):
            if is_integer(to):
                ends = np.array(integer_range(to), F64)
                parts.append((ends[:, None] + np.arange(-1.5, 2, 0.5)).ravel().astype(start))
            elif to.itemsize < 4:
                parts.append(_near_ties(case.random, to).astype(start))
    x = case.given(np.concatenate(parts))
    for saturate in (True, False) if to in FLOAT_CODES else (True,):
        case.output(case.op("cast", [x], dtype=to, saturate=saturate))


def cast_with_f32(case):
    _cast(case, *case.in_turn(CASTS_WITH_F32))


def cast(case):
    _cast(case, case.pick(*DTYPES.values()), case.pick(*_WRITABLE))


def _parameter_form(case, shape, blocks=True):
    """The attributes, and a function that gives the shape of one parameter."""
    form = case.pick("tensor", "broadcast", "axis", "block" if blocks else "axis")
    axis = case.between(0, len(shape) - 1) if shape else None
    if form == "broadcast":
        return {}, lambda: case.broadcastable(shape)
    if form == "tensor" or axis is None:
        return {}, list
    if form == "axis" or not isinstance(shape[axis], int):
        return {"axis": axis}, lambda: [] if case.chance(0.2) else [shape[axis]]
    block_size = case.pick(1, 2, 3, 16, 32)
    blocked = [*shape[:axis], math.ceil(shape[axis] / block_size), *shape[axis + 1 :]]
    return {"axis": axis, "block_size": block_size}, lambda: [] if case.chance(0.2) else blocked


def _real_type(case):
    return case.pick(F32, F32, F32, DTYPES["f16"], DTYPES["bf16"])


def _ties_and_edges(random, shape, dtype):
    halves = (random.integers(-600, 600, shape) / 16).astype(dtype)
    return np.where(random.random(shape) < 0.5, halves, data.sample(random, shape, dtype))


def quantize(case):
    codes, real = case.in_turn(INTEGER_CODES + FLOAT_CODES), _real_type(case)
    x = case.input(case.shape(0), real, _ties_and_edges)
    attributes, shape = _parameter_form(case, x.shape)
    if case.chance(0.2):  # at run time a scale may be anything, even zero
        scale = case.input(shape(), real)
    else:
        scale = case.operand(shape(), real, data.scales(-5, 1, powers_of_two=0.5))
    operands = [x, scale, case.operand(shape(), codes, data.zero_points)]
    case.output(case.op("quantize", operands, dtype=codes, saturate=case.chance(0.7), **attributes))


def dequantize(case):
    codes, real = case.in_turn([I32, *INTEGER_CODES, I32, *FLOAT_CODES]), _real_type(case)
    x = case.input(case.shape(0), codes)
    attributes, shape = _parameter_form(case, x.shape)
    scale = case.operand(shape(), real, data.scales(-12, 4))
    zero_point = case.operand(shape(), codes, data.zero_points)
    bias = case.operand(shape(), I32) if codes == I32 and case.chance(0.7) else None
    case.output(case.op("dequantize", [x, scale, zero_point, bias], dtype=real, **attributes))


def _of_any_magnitude(random, shape, dtype):
    x = data.sample(random, shape, dtype)
    return x >> random.integers(0, 32, shape).astype(dtype) if dtype == I32 else x


def requantize_tensor(case, x, attributes, shape, exponents, bias_limit=2**31 - 1, to=None):
    rounding = case.pick("float_even", "float_even", "fixed_double", "fixed_single")
    if to is None:
        to = case.pick(*INTEGER_CODES, *INTEGER_CODES[:2], *[I32] * 2 * (rounding != "float_even"))

    def constant(dtype, draw):
        static = [size if isinstance(size, int) else 1 for size in shape()]
        if "axis" in attributes and not isinstance(x.shape[attributes["axis"]], int):
            static = []
        return case.operand(static, dtype, draw, constant=True)

    multiplier = constant(F32 if rounding == "float_even" else F64, data.scales(*exponents))
    centered = x.dtype == I32 and (bias_limit < 2**30 or case.chance(0.7))
    start = constant(x.dtype, data.uniform(0, 0) if centered else data.zero_points)
    bias = None
    if x.dtype == I32 and case.chance(0.7):
        limit = case.pick(min(1000, bias_limit), bias_limit)
        bias = case.operand(shape(), I32, data.uniform(-limit, limit))
    bounds = {}
    if case.chance(0.3):
        low, high = sorted(case.between(*integer_range(to)) for _ in range(2))
        bounds = case.pick({"min": low}, {"max": high}, {"min": low, "max": high})
    operands = [x, multiplier, start, constant(to, data.zero_points), bias]
    return case.op(f"requantize {rounding}", operands, dtype=to, **attributes, **bounds)


def requantize(case):
    x = case.input(case.shape(0), case.pick(*INTEGER_CODES, *[I32] * 8), _of_any_magnitude)
    attributes, shape = _parameter_form(case, x.shape, blocks=False)
    exponents = case.pick((-3, 1), (-3, 1), (-12, -4), (-35, -20), (0, 29))
    case.output(requantize_tensor(case, x, attributes, shape, exponents))


def dynamic_quantize(case):
    def with_nan(random, shape, dtype):
        return np.where(random.random(shape) < 0.1, np.nan, data.tame(random, shape, dtype))

    ranges = [(0, 0), (1, 9), (-9, -1), (-1e-44, 1e-44), (-1e-38, 1e-38), (-3e38, 3e38)]
    draw = case.in_turn([data.tame, data.sample, with_nan, *(data.uniform(*r) for r in ranges)])
    case.output(*case.dynamic_quantize(case.input(case.shape(0), F32, draw)))
