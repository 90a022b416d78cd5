"""Cases that string views, arithmetic and reductions together, to test fusion and layouts."""

import math

from qnn._ir.reading import DTYPES
from qnn._reference.elements import is_integer
from support.kernel_cases import data
from support.kernel_cases.case import Size, Sizes
from support.kernel_cases.data import BOOL, F32, F64, I8, I32, I64, INTEGERS, U8
from support.kernel_cases.scalar import apply

_COMBINERS = ("sum", "max", "min", "sum", "product")


def _axis(case, x):
    return case.between(0, len(x.shape) - 1)


def _with(shape, axis, *sizes):
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


def _transpose(case, x):
    return case.transpose(x, case.random.permutation(len(x.shape)))


def _reshape(case, x):
    """Merges some neighbouring axes, and splits their static part anew."""
    first = _axis(case, x)
    last = case.between(first, len(x.shape) - 1)
    merged = x.shape[first : last + 1]
    sizes = [size for size in merged if isinstance(size, Size)]
    count = math.prod(size for size in merged if not isinstance(size, Size))
    for _ in range(case.between(0, 2 if len(x.shape) < 5 else 0)):
        factor = case.pick(*(n for n in range(1, 17) if count % n == 0))
        sizes.insert(case.between(0, len(sizes)), factor)
        count //= factor
    sizes.insert(case.between(0, len(sizes)), count)
    if len(sizes) > 1 and case.chance(0.6):
        at = case.between(0, len(sizes) - 2)
        sizes[at : at + 2] = [sizes[at] * sizes[at + 1]]
    return case.op("reshape", [x], [*x.shape[:first], *sizes, *x.shape[last + 1 :]])


def _squeeze(case, x):
    return case.op("reshape", [x], [size for size in x.shape if size != 1 or case.chance(0.2)])


def _slice(case, x):
    starts, steps, shape = Sizes(), [], []
    for size in x.shape:
        step = case.pick(1, 1, 1, 2, 3, -1, -2)
        skipped = dropped = 0
        if not isinstance(size, Size) and size > 1 and case.chance(0.5):
            skipped = case.between(0, size // 2)
            dropped = case.between(0, (size - 1) // 2)
        starts.append(skipped if step > 0 else size - (1 + skipped))
        steps.append(step)
        shape.append((size + (abs(step) - 1 - skipped - dropped)) // abs(step))
    return case.op("slice", [x], shape, starts=starts, steps=steps)


def _broadcast(case, x):
    shape = [case.between(1, 5) if size == 1 else size for size in x.shape]
    shape = [2] * (len(shape) < 4 and case.chance(0.5)) + shape
    if _computes(x) and case.chance(0.2):  # arithmetic can broadcast all its operands too
        return apply(case, "add", [x, x], shape)
    return case.op("broadcast", [x], shape)


def _pad(case, x):
    low = [case.pick(0, 0, 1, 3) for _ in x.shape]
    shape = [size + (n + case.pick(0, 0, 2)) for size, n in zip(x.shape, low, strict=True)]
    return case.op("pad", [x, case.operand([], x.dtype)], shape, low=low)


def _concat(case, x):
    axis, parts = _axis(case, x), [x]
    for _ in range(case.between(1, 2)):
        if case.chance(0.4):
            part = _unary(case, x) if _computes(x) and case.chance(0.7) else x
        else:
            shape = _with(x.shape, axis, case.size(20, 0))
            part = case.operand(case.broadcastable(shape), x.dtype)
            part = part if list(part.shape) == shape else case.op("broadcast", [part], shape)
        parts.insert(case.between(0, len(parts)), part)
    total = sum(part.shape[axis] for part in parts)
    return case.op("concat", parts, _with(x.shape, axis, total), axis=axis)


def _gather(case, x):
    axis = _axis(case, x)
    count = x.shape[axis]
    if isinstance(count, Size):  # it may be zero
        x = case.op(
            "pad",
            [x, case.operand([], x.dtype)],
            _with(x.shape, axis, count + 1),
            low=[0] * len(x.shape),
        )
    elif count == 0:
        return x
    dtype, limit = case.pick(I32, I64, U8), int(x.shape[axis])
    draw = data.uniform(0, min(limit, 256)) if dtype == U8 else data.uniform(-limit - 0.9, limit)
    shape = [case.size(n) for n in case.pick([], [18], [3, 4])[: 6 - len(x.shape)]]
    indices = case.operand(shape, dtype, draw, False if isinstance(count, Size) else None)
    return case.op("gather", [x, indices], _with(x.shape, axis, *shape), axis=axis)


def _computes(x):
    return is_integer(x.dtype) or x.dtype in (F32, F64)


def _unary(case, x):
    more = ["not"] if is_integer(x.dtype) else ["floor", "round_even"]
    return apply(case, case.pick("neg", "abs", *more), [x])


def _binary(case, x):
    """The other operand is new, or an earlier value, so that some values have several users."""
    earlier = [y for _, _, results, _ in case.ops for y in results if y.dtype == x.dtype]
    earlier = [y for y in earlier if y.shape == x.shape]
    if earlier and case.chance(0.5):
        other = case.pick(*earlier)
    elif is_integer(x.dtype) or case.chance(0.8):
        other = case.operand(case.broadcastable(x.shape), x.dtype, data.tame)
    else:
        if case.chance(0.5):
            other = case.op("iota", [], x.shape[-1:], I64)
        else:
            other = case.op("size", [], [], I64, value=Sizes(x.shape[-1:]))
        other = case.op("cast", [other], dtype=x.dtype)
    operands = case.pick([x, other], [other, x])
    function = case.pick(
        "add", "mul", "sub", "max", "xor" if is_integer(x.dtype) else "div", "less"
    )
    y = apply(case, function, operands, x.shape)
    return apply(case, "select", [y, *operands], x.shape) if function == "less" else y


def _reduce(case, x, interleaved=None):
    interleaved = case.chance(0.5) if interleaved is None else interleaved
    axes = sorted({_axis(case, x) for _ in range(case.pick(0, *[1, 2] * 8))})
    axes = [len(x.shape) - 1] if interleaved else axes
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    name = f"reduce {case.pick(*_COMBINERS)}"
    return case.op(name, [x], shape, axes=axes, interleaved=interleaved or None)


def _normalize(case, x):
    """A reduction that is spread back over its input, as in softmax and layer norm."""
    summary = _reduce(case, x, interleaved=case.chance(0.8))
    summary = _binary(case, summary) if case.chance(0.5) else summary
    return apply(case, case.pick("sub", "mul"), [x, summary], x.shape)


def _cast(case, x):
    return case.op("cast", [x], dtype=case.pick(F32, F32, F32, I32, I64, I8, U8, F64, BOOL))


def _requantize(case, x):
    x = x if x.dtype == F32 else case.op("cast", [x], dtype=F32)
    if case.chance(0.4):
        codes, *parameters = case.dynamic_quantize(x)
    else:
        dtype = case.pick(I8, U8)
        parameters = [case.operand([], F32, data.scales(-4, 0)), case.operand([], dtype, data.tame)]
        codes = case.op("quantize", [x, *parameters], dtype=dtype)
    codes = case.pick(_transpose, _reshape)(case, codes) if case.chance(0.4) else codes
    return case.op("dequantize", [codes, *parameters], dtype=F32)


def _cumsum(case, x):
    return case.op("cumsum", [x])


_VIEWS = (_transpose, _transpose, _reshape, _reshape, _squeeze, _slice)
_MOVES = (*_VIEWS, _broadcast, _pad, _concat, _gather)
_COMPUTATIONS = (_unary, _binary, _binary, _binary, _reduce, _normalize, _normalize, _cast)


def _chain(case, dtype, steps, length, shape=None):
    x = case.input(shape or case.shape(), dtype, case.pick(data.tame, data.tame, data.sample))
    growing = 0
    for _ in range(length):
        step = case.pick(*steps)
        growing += step in (_broadcast, _pad, _concat, _gather)
        if not x.shape and step not in (_unary, _cast, _squeeze):
            x = case.op("reshape", [x], [1])
        x = (_transpose if growing > 3 and step in _MOVES else step)(case, x)
        if case.chance(0.1):
            case.output(x)
    case.output(x)


def movement(case):
    _chain(case, case.in_turn(list(DTYPES.values())), _MOVES, case.between(1, 4))


def chain(case):
    steps = (*_MOVES, *_COMPUTATIONS, *_COMPUTATIONS, _requantize, _cumsum)
    _chain(case, case.pick(F32, F32, F32, I32, U8, I64), steps, case.between(3, 8))


def short_chain(case):
    """Tensors smaller than one vector take their own ways through the backend."""
    steps = (*_VIEWS, _gather, _concat, _reduce, *(_unary, _binary, _binary, _binary, _cast) * 3)
    shape = [case.pick(1, 1, 2, 2, 3, 4, 5, 7) for _ in range(case.pick(1, 1, 2, 3))]
    _chain(case, case.in_turn(data.types("i64 f32 i32 f64 ui8 i16")), steps, 5, shape)


def reduction(case):
    dtype = case.pick(F32, F32, F64, case.pick(*INTEGERS), case.pick(*INTEGERS))
    x = case.input(case.shape(), dtype, case.pick(data.tame, data.sample))
    case.output(case.in_turn([_reduce, _reduce, _reduce, _cumsum])(case, x))


def argsort(case):
    def with_repeats(random, shape, dtype):
        return random.choice(data.sample(random, (40,), dtype), shape)

    x = case.input(case.shape(), case.in_turn([F32, I64, F64]), with_repeats)
    case.output(case.op("argsort", [x], dtype=I64, descending=case.pick(True, None)))


def scatter(case):
    combiner = case.in_turn(["replace", "sum", "max", "min", "product"])
    numbers = data.types("f32 f64 i8 i16 i32 i64")
    dtype = case.pick(*(DTYPES.values() if combiner == "replace" else numbers))
    rows, columns, count = case.size(9), case.size(40), case.size(20, 0)
    indices = case.input([count], I64, data.uniform(-int(rows) - 0.9, int(rows)))
    x, updates = case.operand([rows, columns], dtype), case.input([count, columns], dtype)
    case.output(case.op(f"scatter {combiner}", [x, indices, updates]))
    if case.chance(0.3):  # the input must survive
        case.output(_transpose(case, x))
