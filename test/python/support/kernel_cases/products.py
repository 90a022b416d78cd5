"""Cases for convolutions, matrix products and pools, alone and with what fuses into them."""

import numpy as np

from support.kernel_cases import data
from support.kernel_cases.data import F32, F64, I8, I32, INTEGERS, PAIRINGS, U8, types
from support.kernel_cases.scalar import apply, requantize_tensor


def _window(case):
    """Input and output sizes, the window, and the attributes that lead from one to the other."""
    rank = case.pick(1, 2, 2, 2, 2, 2, 3)
    if rank == 2 and case.chance(0.5):  # the usual shapes have their own fast paths
        size, stride = case.pick((1, 1), (1, 2), (3, 1), (3, 1), (3, 2), (5, 1), (7, 2))
        window, strides, dilations = [size] * 2, [stride] * 2, [1, 1]
        pads = [case.pick(size // 2, size // 2, 0)] * 4
    else:
        window = [case.between(1, 5 - rank) for _ in range(rank)]
        strides = [case.pick(1, 1, 2, 3) for _ in range(rank)]
        dilations = [case.pick(1, 1, 2, 3) for _ in range(rank)]
        pads = [case.pick(0, 0, 1, 2, 4) for _ in range(2 * rank)]
    inputs, outputs = [], []
    for axis in range(rank):
        shrink = (window[axis] - 1) * dilations[axis] - pads[axis] - pads[rank + axis]
        smallest = max(1, shrink + 1)
        inputs.append(
            case.size(smallest + [40, case.pick(15, 15, 40), 4][rank - 1], smallest, symbolic=0.1)
        )
        outputs.append((inputs[-1] - shrink - 1) // strides[axis] + 1)
    return inputs, outputs, window, {"strides": strides, "dilations": dilations, "pads": pads}


def _conv_shapes(case, largest):
    inputs, outputs, window, attributes = _window(case)
    many, other = (case.size(largest, symbolic=0) for _ in range(2))
    groups, channels, filters = case.pick(
        *[(1, many, other)] * 3,
        (1, 3, other),
        (many, 1, 1),
        (many, 1, case.pick(1, 2, 3)),
        (case.between(2, 4), case.size(17, symbolic=0), case.size(17, symbolic=0)),
    )
    batch = case.size(3)
    return (
        [batch, *inputs, groups * channels],
        [groups * filters, *window, channels],
        [batch, *outputs, groups * filters],
        {**attributes, "groups": groups},
    )


def _matmul_shapes(case, largest):
    batch = [case.size(3) for _ in range(case.pick(0, 0, 1, 1, 2))]
    m = case.size(case.pick(40, 40, 40, 8 * largest), 0 if case.chance(0.05) else 1)
    k = case.size(case.pick(largest, largest, 8 * largest), 0 if case.chance(0.05) else 1, 0.15)
    n = case.size(2 * largest, symbolic=0.15)
    lhs, rhs = case.pick(
        (batch, []),
        (batch, batch),
        (batch, case.broadcastable(batch)),
        (case.broadcastable(batch), batch),
    )
    return [*lhs, m, k], [*rhs, k, n], [*batch, m, n]


def _stored_anyhow(case, shape, dtype, draw, constant=False):
    """An operand that may be a transposed view."""
    if case.chance(0.7):
        return case.operand(shape, dtype, draw, constant)
    order = case.random.permutation(len(shape))
    stored = case.operand([shape[axis] for axis in order], dtype, draw, constant)
    return case.transpose(stored, np.argsort(order))


def after_product(case, x):
    """Nothing, or steps that the product's kernel should take in registers."""

    def parameter_shape():
        return [] if case.chance(0.3) else [x.shape[-1]]

    axis = {"axis": len(x.shape) - 1}
    kind = case.pick("sums", "requantize", "requantize", "dequantize", "dequantize")
    if kind == "sums":
        return x
    if kind == "requantize":
        limit = case.pick(10**5, 10**5, 2**31 - 1)
        return requantize_tensor(
            case, x, axis, parameter_shape, (-14, -9), limit, case.pick(I8, U8)
        )
    limit = case.pick(10**5, 2**31 - 1)
    bias = case.operand(parameter_shape(), I32, data.uniform(-limit, limit))
    scale = case.operand(parameter_shape(), F32, data.scales(-16, -12))
    operands = [x, scale, case.constant(np.int32(0)), bias if case.chance(0.6) else None]
    y = case.op("dequantize", operands, dtype=F32, **axis)
    if case.chance(0.5):
        y = apply(case, "add", [y, case.input(case.broadcastable(y.shape), F32, data.tame)])
    if case.chance(0.3):
        y = apply(case, "max", [y, case.constant(np.float32(0))])
    if case.chance(0.2):
        case.output(y)
    if case.chance(0.5):
        to = case.pick(I8, U8)
        parameters = [case.input([], F32, data.scales(-5, -2)), case.operand([], to, data.tame)]
        y = case.op("quantize", [y, *parameters], dtype=to)
    return y


def _finish(case, y):
    if case.chance(0.25):
        y = case.transpose(y, case.random.permutation(len(y.shape)))
    case.output(y)


def integer_conv(case):
    x_type, w_type = case.in_turn(PAIRINGS)
    x_shape, w_shape, y_shape, attributes = _conv_shapes(case, case.pick(70, 70, 70, 200))
    operands = [
        _stored_anyhow(case, x_shape, x_type, data.extreme),
        _stored_anyhow(case, w_shape, w_type, data.extreme, constant=case.chance(0.75)),
        case.operand([], x_type, data.zero_points),
        case.operand(case.pick([], w_shape[:1]), w_type, data.zero_points),
    ]
    _finish(case, after_product(case, case.op("conv", operands, y_shape, I32, **attributes)))


def integer_matmul(case):
    lhs_type, rhs_type = case.in_turn(PAIRINGS)
    lhs, rhs, shape = _matmul_shapes(case, 70)
    per_row, per_column = [*lhs[:-1], 1], [*rhs[:-2], 1, rhs[-1]]
    operands = [
        _stored_anyhow(case, lhs, lhs_type, data.extreme, constant=case.chance(0.1)),
        _stored_anyhow(case, rhs, rhs_type, data.extreme, constant=case.chance(0.6)),
        case.operand(case.pick([], case.broadcastable(per_row)), lhs_type, data.zero_points),
        case.operand(case.pick([], case.broadcastable(per_column)), rhs_type, data.zero_points),
    ]
    _finish(case, after_product(case, case.op("matmul", operands, shape, I32)))


def weights_first(case):
    """A known matrix times a few columns."""
    m, k, n = case.between(16, 70), case.between(1, 150), case.between(1, 7)
    batch = [case.size(3) for _ in range(case.pick(0, 0, 1))]
    if case.index % 2:
        operands = [
            case.operand([m, k], F32, data.tame, True),
            case.input([*batch, k, n], F32, data.tame),
        ]
        return _finish(case, case.op("matmul", operands, [*batch, m, n]))
    lhs_type, rhs_type = case.pick(*PAIRINGS)
    operands = [
        case.operand([m, k], lhs_type, data.extreme, constant=True),
        case.input([*batch, k, n], rhs_type, data.extreme),
        case.operand(case.pick([], [m, 1]), lhs_type, data.zero_points),
        case.operand(case.pick([], [n], [*batch, 1, n]), rhs_type, data.zero_points),
    ]
    return _finish(case, after_product(case, case.op("matmul", operands, [*batch, m, n], I32)))


def float_conv(case):
    dtype = F64 if case.chance(0.1) else F32
    x_shape, w_shape, y_shape, attributes = _conv_shapes(case, 5 if dtype == F64 else 36)
    operands = [
        _stored_anyhow(case, x_shape, dtype, case.pick(data.tame, data.tame, data.sample)),
        _stored_anyhow(case, w_shape, dtype, data.tame, constant=case.chance(0.75)),
    ]
    y = case.op("conv", operands, y_shape, **attributes)
    if case.chance(0.5):
        y = apply(case, "add", [y, case.operand(y_shape[-1:], dtype, data.tame)])
    _finish(case, y)


def plain_matmul(case):
    dtype = case.in_turn(types("f32 f32 f64 f32 i32 f32 i64 f32 ui32 f32 ui64"))
    lhs, rhs, shape = _matmul_shapes(case, 5 if dtype == F64 else 40)
    operands = [
        _stored_anyhow(case, lhs, dtype, case.pick(data.tame, data.tame, data.sample)),
        _stored_anyhow(case, rhs, dtype, data.tame, constant=case.chance(0.5)),
    ]
    _finish(case, case.op("matmul", operands, shape))


def pool(case):
    inputs, outputs, window, attributes = _window(case)
    batch, channels = case.size(3), case.size(70, symbolic=0.1)
    dtype = case.pick(F32, F32, I8, U8, I32, F64, case.pick(*INTEGERS))
    x = _stored_anyhow(case, [batch, *inputs, channels], dtype, data.sample)
    combiner = case.in_turn(["max", "sum", "max", "min", "sum", "product"])
    shape = [batch, *outputs, channels]
    _finish(case, case.op(f"pool {combiner}", [x], shape, window=window, **attributes))
