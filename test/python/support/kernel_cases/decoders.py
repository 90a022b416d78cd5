"""Block-quantized products, attention and its caches."""

import numpy as np

from support.kernel_cases.data import F32, I8, I64, U8, extreme, scales, tame, types, uniform

F16, BF16 = types("f16 bf16")


def _held_by(narrow):
    """Scales that lose nothing in a narrow type, which the panels then store."""
    draw = scales(-17, 0, negative=0.5)
    return lambda random, shape, dtype: draw(random, shape, narrow).astype(dtype)


def _bytes(random, shape, dtype):
    return (extreme if random.random() < 0.5 else tame)(random, shape, dtype)


def _rows(case):
    return [*case.pick([], [case.size(3)]), case.size(case.pick(7, 40, 170), symbolic=0.5)]


def _epilogue(case, y):
    if case.chance(0.6):
        y = case.op("add", [y, case.operand(case.broadcastable(list(y.shape)), F32, tame)])
    case.output(y)
    if case.chance(0.3):
        case.output(case.dynamic_quantize(y)[0])


def _weights(case, bits, block, scale_type, zero_types, fewest_columns=1):
    columns = case.size(case.pick(20, 230), fewest_columns, symbolic=0)
    blocks = case.between(1, case.pick(2, max(1200 // block, 1)))
    known = not case.chance(0.1)
    codes = case.operand([columns, blocks, block * bits // 8], U8, _bytes, known)
    stored = case.pick(F32, F16, BF16) if scale_type == F32 else scale_type
    scale = case.operand([columns, blocks], scale_type, _held_by(stored), True)
    shape = case.pick([], [columns, blocks])
    zero = case.operand(shape, case.pick(*zero_types), uniform(0, 2**bits), True)
    return [codes, scale, zero], columns, blocks


def integer_blocks(case):
    bits, block = case.in_turn([(b, n) for n in (32, 16, 64, 256) for b in (4, 8, 2)])
    _multiply_codes(case, bits, block, _weights(case, bits, block, F32, [U8]), _rows(case))


def tiled_blocks(case):
    """Wide and tall enough for AMX, with odd and even numbers of rows."""
    bits, block = case.in_turn([(4, 32), (8, 64), (2, 128), (8, 32), (4, 256)])
    rows = [case.size(case.pick(33, 170), 6, symbolic=0.5)]
    _multiply_codes(case, bits, block, _weights(case, bits, block, F32, [U8], 17), rows)


def _multiply_codes(case, bits, block, right, rows):
    weights, columns, blocks = right
    x = case.input([*rows, blocks * block], I8, _bytes)
    operands = [x, *weights, case.input([*rows, blocks], F32, scales(-8, 2))]
    _epilogue(case, case.op("block_matmul", operands, [*rows, columns], F32, bits=bits))


def float_blocks(case):
    bits, has_levels = case.in_turn([(4, False), (8, False), (2, False), (4, True)])
    block = case.pick(16, 32, 48, 128, 512)
    weights, columns, blocks = _weights(
        case, bits, block, case.pick(F32, F32, F16, BF16), [U8, F32]
    )
    rows, levels = _rows(case), None
    if has_levels:
        levels = f"array<f32: {', '.join(str(n / 64) for n in case.random.integers(-64, 64, 16))}>"
    x = case.input([*rows, blocks * block], F32, tame)
    shape = [*rows, columns]
    _epilogue(case, case.op("block_matmul", [x, *weights], shape, bits=bits, levels=levels))


def dequantized_weights(case):
    """A float matmul whose weights are dequantized in blocks or by column."""
    block, codes = case.in_turn([16, None, 64]), case.pick(*types("i4 ui4 i8 ui8 i2"))
    length, columns = case.between(65, 200), case.between(1, 40)
    if block is None:
        length, columns = case.between(250, 270), case.between(270, 290)
    order = case.pick([0, 1], [1, 0])
    shape, blocks = [length, columns], [-(-length // (block or length)), columns]
    parameter = [blocks[axis] for axis in order] if block else [columns]
    real = case.pick(F32, F32, F16)
    operands = [
        case.operand([shape[axis] for axis in order], codes, tame, True),
        case.operand(parameter, real, scales(-8, 0), True),
        case.operand(case.pick([], parameter), codes, tame, True),
    ]
    axis = order.index(0 if block else 1)
    weights = case.op("dequantize", operands, dtype=real, axis=axis, block_size=block)
    weights = case.transpose(case.op("cast", [weights], dtype=F32), order)
    rows = case.size(20)
    case.output(
        case.op("matmul", [case.input([rows, length], F32, tame), weights], [rows, columns])
    )


def _append(case, past, rows):
    batch, groups, before, size = past.shape
    added = rows.shape[2]
    at = case.input(
        [batch],
        I64,
        lambda r, shape, _: (
            int(before) - r.integers(0, 2, shape) * r.integers(0, int(before) + 1, shape)
        ),
    )
    return case.op(
        "append", [past, rows, at], [batch, groups, before + added + case.pick(0, 0, 3), size]
    )


def caches(case):
    dtype = case.in_turn([F32, F16, BF16])
    batch, groups, size = case.size(3), case.between(1, 3), case.size(40, symbolic=0)
    past = case.input([batch, groups, case.size(40, 0), size], dtype, tame)
    case.output(_append(case, past, case.input([batch, groups, case.size(20), size], dtype, tame)))


def attention(case):
    dtype, sharing = case.pick(F32, F32, F16, BF16), case.in_turn([3, 1, 8, 2, 27])
    batch, groups = case.size(2), case.between(1, 2)
    rows, before = case.size(case.pick(1, 40), symbolic=0.5), case.size(70, 0, symbolic=0.7)
    heads, size, width = groups * sharing, case.size(40, symbolic=0), case.size(150, symbolic=0)
    length, appends = before + rows, case.chance(0.6)
    at = case.input([batch], I64, lambda _, shape, __: np.full(shape, int(before)))

    def cache(last):
        parts = [case.input([batch, groups, n, last], dtype, tame) for n in (before, rows)]
        shape = [batch, groups, length, last]
        if not appends:
            return case.op("concat", parts, shape, axis=2)
        case.output(present := case.op("append", [*parts, at], shape))
        return present

    is_causal, window = case.chance(0.6), case.pick(1000, 1000, 5, 37)

    def bound(shift):
        def draw(random, shape, _):
            causal = np.broadcast_to(np.arange(shape[1]) + int(before) + 1 - shift, shape)
            return causal if is_causal else random.integers(-3, int(length) + 4, shape) - shift % 7

        return case.input([batch, rows], I64, draw)

    query = case.input([batch, rows, heads, size], F32, uniform(-1, 1))
    sinks = tame(case.random, heads, F32) if case.chance(0.3) else np.full(heads, -np.inf, F32)
    operands = [query, cache(size), cache(width), bound(window), bound(0), case.constant(sinks)]
    if case.chance(0.4):
        outer = [case.pick(1, n) for n in (batch, heads, rows)]

        def hiding(random, shape, dtype):
            return np.where(random.random(shape) < 0.2, -np.inf, tame(random, shape, dtype))

        parts = [case.input([*outer, n], F32, hiding) for n in (before, rows)]
        operands.append(case.op("concat", parts, [*outer, length], axis=3))
    numbers = {"scale": "0.3 : f32", "soft_cap": case.pick(None, None, "2.5 : f32")}
    case.output(case.op("attention", operands, [batch, rows, heads, width], **numbers))
