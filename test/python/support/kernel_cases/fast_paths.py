"""Cases for the rewrites that apply only to certain weights, sizes or patterns of ops."""

import numpy as np

from support.kernel_cases import data
from support.kernel_cases.data import F32, I8, I32, PAIRINGS, U8
from support.kernel_cases.products import after_product


def _trained(case, shape, dtype):
    """Bell-shaped weights with a few outliers and pruned runs, and their zero point."""
    random, middle = case.random, 128 * (dtype == U8)
    zero = middle + case.pick(0, 0, case.between(-20, 20))
    weights = random.normal(0, case.pick(2, 4, 12, 20, 27), shape)
    weights = np.where(random.random(shape) < 0.002, random.choice([-255, 255], shape), weights)
    if case.chance(0.3):
        weights.reshape(-1)[: weights.size // 3] = 0
    codes = np.clip(np.rint(weights) + zero, middle - 128, middle + 127)
    return case.constant(codes.astype(dtype)), case.constant(np.asarray(zero, dtype))


def _conv(case, x_type, weights, zero, sizes, stride):
    filters, size, _, channels = weights.shape
    batch, pads = case.size(2), [case.pick(1, 1, 0, 2) for _ in range(4)]
    inputs = [(n - 1) * stride + size - pads[i] - pads[i + 2] for i, n in enumerate(sizes)]
    x = case.input([batch, *inputs, channels], x_type, data.extreme)
    operands = [x, weights, case.operand([], x_type, data.zero_points), zero]
    window = {"strides": [stride] * 2, "dilations": [1, 1], "pads": pads}
    sums = case.op("conv", operands, [batch, *sizes, filters], I32, **window)
    case.output(after_product(case, sums))


def _keep_size(case, x, weights, zero, dilations=(1, 1)):
    """A convolution whose result has the sides of `x`, in as many groups as `weights` imply."""
    filters, *window, channels = weights.shape
    attributes = {
        "strides": [1] * len(window),
        "dilations": list(dilations),
        "pads": [size // 2 * dilation for size, dilation in zip(window, dilations, strict=True)]
        * 2,
        "groups": x.shape[-1] // channels,
    }
    operands = [x, weights, case.operand([], x.dtype, data.zero_points), zero]
    sums = case.op("conv", operands, [*x.shape[:-1], filters], I32, **attributes)
    case.output(after_product(case, sums))


def scheduled(case):
    x_type, w_type = case.in_turn(PAIRINGS)
    columns = case.size(70, symbolic=0)
    if case.chance(0.5):
        size = case.pick(1, 3, 5)
        weights, zero = _trained(case, (columns, size, size, case.between(3, 70)), w_type)
        sizes = [case.between(5, 9), case.between(5, 9)]
        return _conv(case, x_type, weights, zero, sizes, case.pick(1, 2))
    rows, length = case.size(70), case.between(30, 400)
    weights, zero = _trained(case, (length, columns), w_type)
    x = case.input([rows, length], x_type, data.extreme)
    operands = [x, weights, case.operand(case.pick([], [rows, 1]), x_type, data.zero_points), zero]
    return case.output(after_product(case, case.op("matmul", operands, [rows, columns], I32)))


def narrow_groups(case):
    """Groups whose panels follow each other as those of one product."""
    x_type, w_type = case.in_turn(PAIRINGS)
    groups, width, size = case.between(2, 12), case.pick(4, 8, 16, 24, 32), case.pick(1, 3, 3)
    weights, zero = _trained(case, (groups * width, size, size, case.pick(width, 8)), w_type)
    sides = [case.size(12, symbolic=0.2) for _ in range(2)]
    x = case.input([case.size(2), *sides, groups * weights.shape[3]], x_type, data.extreme)
    _keep_size(case, x, weights, zero)


def winograd(case):
    x_type, w_type = case.in_turn(PAIRINGS)
    shape = (case.pick(32, 48, 80, 35, 40, 72), 3, 3, case.pick(32, 64, 96, 48))
    if case.chance(0.5):
        weights, zero = _trained(case, shape, w_type)
    else:
        weights = case.operand(shape, w_type, data.extreme, constant=True)
        zero = case.constant(np.asarray(128 * (w_type == U8), w_type))
    # With few tiles, the kernel transforms the weights itself.
    sides = [case.between(23, 29) if case.index % 2 else case.pick(7, 8, 11) for _ in range(2)]
    _conv(case, x_type, weights, zero, sides, 1)


def narrow_winograd(case):
    """Channels that do not fill their registers, and groups."""
    x_type, w_type = case.in_turn(PAIRINGS)
    groups = case.pick(2, 3) if case.index % 2 else 1
    outputs = case.pick(16, 32, 48) if groups > 1 else case.pick(8, 12, 21, 24, 33, 44)
    shape = (groups * outputs, 3, 3, case.pick(8, 10, 16, 24, 32, 34, 46))
    weights, zero = _trained(case, shape, w_type)
    sides = [case.between(23, 29) for _ in range(2)]
    x = case.input([case.size(2), *sides, groups * shape[3]], x_type, data.extreme)
    _keep_size(case, x, weights, zero)


def kept_taps(case):
    """Too many weights to store transformed, in one stretch of channels or several."""
    x_type, w_type = case.in_turn(PAIRINGS)
    shape = (case.pick(272, 280, 300), 3, 3, case.pick(64, 80, 96, 128))
    sides = [case.pick(15, 16, 20) for _ in range(2)]
    _conv(case, x_type, *_trained(case, shape, w_type), sides, 1)


def short_tiles(case):
    """Pinned images with one, two or three tiles of three results along a side."""
    x_type, w_type = case.in_turn(PAIRINGS)
    shape = (case.pick(272, 300), 3, 3, case.pick(64, 80, 128))
    sizes = case.pick((1, 14, 14), (1, 13, 19), (1, 15, 17), (1, 16, 14), (1, 18, 20), (3, 7, 12))
    x = case.input([*sizes, shape[3]], x_type, data.extreme)
    _keep_size(case, x, *_trained(case, shape, w_type), (1, 1))


def each_short_side(case):
    """Every side from 4 to 19 on each axis, also where few pixels lie behind the short tiles."""
    side = 4 + case.index // 2 % 16
    sides = [side, 4 * (16 // -(-side // 4))][:: case.in_turn([1, -1])]
    x = case.input([1, *sides, 32], U8, data.extreme)
    _keep_size(case, x, *_trained(case, (528, 3, 3, 32), I8))


def dilated(case):
    x_type, w_type = case.in_turn(PAIRINGS)
    dilations, groups = case.pick((2, 2), (2, 2), (3, 3), (1, 2), (4, 1)), case.pick(1, 1, 2)
    shape = (groups * case.pick(32, 48), 3, 3, case.pick(32, 34, 48))
    sides = [case.size(n * 16, n * 14, symbolic=0.2) for n in dilations]
    x = case.input([case.size(2), *sides, groups * shape[3]], x_type, data.extreme)
    _keep_size(case, x, *_trained(case, shape, w_type), dilations)


def video(case):
    x_type, w_type = case.in_turn(PAIRINGS)
    frames, stride, dilation = case.pick((3, 1, 1), (3, 2, 1), (1, 1, 1), (1, 2, 1), (2, 1, 2))
    shape = (case.pick(32, 40), frames, 3, 3, case.pick(32, 36))
    weights, zero = _trained(case, shape, w_type)
    length, sides = case.size(7, 5), [case.pick(12, 15, 16) for _ in range(2)]
    x = case.input([case.size(2), length, *sides, shape[4]], x_type, data.extreme)
    window = {"strides": [stride, 1, 1], "dilations": [dilation, 1, 1], "pads": [1] * 6}
    length = (length + 1 - (frames - 1) * dilation) // stride + 1
    operands = [x, weights, case.operand([], x_type, data.zero_points), zero]
    sums = case.op("conv", operands, [x.shape[0], length, *sides, shape[0]], I32, **window)
    case.output(after_product(case, sums))


def split_window(case):
    x_type, w_type = case.in_turn(PAIRINGS)
    size, stride = case.pick(5, 7), 1 + case.index % 2
    shape = (case.pick(16, 24, 64), size, size, case.pick(3, 3, 2, 5, 8))
    weights, zero = _trained(case, shape, w_type)
    _conv(case, x_type, weights, zero, [case.between(18, 25) for _ in range(2)], stride)


def open_image(case):
    """Winograd's form, a schedule or a depthwise window, on an image that may be tiny."""
    dense = [(3, 32), (1, 12), (3, 21), (3, 64), (3, 20), (5, 12), (7, 3)]
    size, channels, groups = case.in_turn([*((*layer, 1) for layer in dense), (3, 24, 24)])
    filters = groups if groups > 1 else 288 if channels == 64 else 32
    weights, zero = _trained(case, (filters, size, size, channels // groups), I8)
    sizes = [case.size(case.pick(3, 14), symbolic=1), case.size(case.pick(4, 20), symbolic=0.9)]
    x = case.input([case.size(2), *sizes, channels], U8, data.extreme)
    _keep_size(case, x, weights, zero)


def tiled(case):
    """Products long and tall enough for AMX, with lines and sums of awkward lengths."""
    x_type, w_type = case.in_turn(PAIRINGS)
    columns, length = case.size(80, 17, symbolic=0), case.pick(24, 40, 64, 96, 200)
    if case.index % 2:
        size = case.pick(1, 3)
        weights, zero = _trained(case, (columns, size, size, length), w_type)
        return _conv(case, x_type, weights, zero, [5, case.between(6, 35)], case.pick(1, 2))
    batch, rows = case.pick([], [], [3]), case.size(70, 6 * case.chance(0.7), symbolic=0.5)
    left = case.input([*batch, rows, length], x_type, data.extreme)
    right = case.operand([*batch, length, columns], w_type, data.extreme)
    zeros = [case.operand([], dtype, data.zero_points) for dtype in (x_type, w_type)]
    sums = case.op("matmul", [left, right, *zeros], [*batch, rows, columns], I32)
    return case.output(after_product(case, sums))


def fullest_runs(case):
    """Weights of one sign whose runs reach the limit of 16 bits, or would pass it by one step."""
    size = case.in_turn([7, 8, 10, 11, 15, 16, 21, 22, 31, 32, 63, 64, 0])
    weights = np.full((case.between(100, 200), 24), size, I8)
    weights[:, ::2] *= -1
    x = case.given(np.full((5, len(weights)), 255, U8))
    operands = [x, case.constant(weights), case.constant(np.uint8(0)), case.constant(np.int8(0))]
    case.output(case.op("matmul", operands, [5, 24], I32))


def largest_winograd_sum(case):
    """Sums just below 2^25, which Winograd's form needs, and just above. The stored form takes 128
    from each code: 9 * 256 * 113 * 128 is below. With taps, 9 * 128 * 114 * 255 is."""
    side, channels, weight, code = case.in_turn(
        [(24, 256, 113, 0), (24, 256, 114, 0), (16, 128, 114, 255), (16, 128, 115, 255)]
    )
    weights = np.full((32 if code == 0 else 144, 3, 3, channels), weight, I8)
    weights[1::2] *= -1
    x = case.given(np.full((1, side + 2, side + 2, channels), code, U8))
    operands = [x, case.constant(weights), case.constant(np.uint8(0)), case.constant(np.int8(0))]
    window = {"strides": [1, 1], "dilations": [1, 1], "pads": [0] * 4}
    case.output(case.op("conv", operands, [1, side, side, len(weights)], I32, **window))


def tabulated(case):
    """A gate of codes, such as SiLU, alone or behind a product or a depthwise convolution."""

    def parameters(dtype, *exponents):
        scale = case.operand([], F32, data.scales(*exponents), constant=True)
        return [scale, case.operand([], dtype, data.zero_points, constant=True)]

    def through_codes(x, *exponents):
        dtype = case.pick(I8, U8)
        grid = parameters(dtype, *exponents)
        codes = case.op("quantize", [x, *grid], dtype=dtype)
        return codes, case.op("dequantize", [codes, *grid], dtype=F32)

    shape = [case.size(2), 8, 8, case.size(40, 8, symbolic=0)]
    x = case.input(shape, F32, lambda random, shape, _: random.normal(0, 3, shape))
    if groups := case.in_turn([0, 1, shape[-1]]):
        weights = case.operand([shape[-1], 1, 1, shape[-1] // groups], F32, data.tame, True)
        window = {"strides": [1, 1], "dilations": [1, 1], "pads": [0] * 4}
        x = case.op("conv", [x, weights], groups=groups, **window)
    _, x = through_codes(x, -6, -4)
    gate, real = through_codes(case.op("elementwise tanh", [x]), -8, -6)
    codes, real = through_codes(case.op("mul", [x, real]), -6, -4)
    case.output(case.pick(codes, real), *[gate] * case.chance(0.3))


def attention(case):
    """Products and a softmax that may share a kernel, unless something else needs their results."""
    batch, heads, width = case.size(2), case.pick(3, 4), case.pick(4, 16, 22, 40)
    rows, keys = case.size(case.pick(1, 20, 200), symbolic=0.5), case.size(70, symbolic=0.5)
    dtype = case.in_turn([F32, U8, F32, I8])

    def by_head(length, order):
        return case.transpose(case.input([batch, length, heads, width], dtype, data.tame), order)

    def multiply(left, right):
        shape = [*left.shape[:-1], right.shape[-1]]
        if dtype == F32:
            return case.op("matmul", [left, right], shape)
        zeros = [case.operand([], x.dtype, data.zero_points) for x in (left, right)]
        sums = case.op("matmul", [left, right, *zeros], shape, I32)
        parameters = [case.constant(np.float32(1e-4)), case.constant(np.int32(0))]
        return case.op("dequantize", [sums, *parameters], dtype=F32)

    def reduce(combiner, x):
        return case.op(f"reduce {combiner}", [x], [*x.shape[:-1], 1], axes=[3], interleaved=True)

    scores = multiply(by_head(rows, [0, 2, 1, 3]), by_head(keys, [0, 2, 3, 1]))
    scores = case.op("add", [scores, case.input(case.broadcastable(scores.shape), F32, data.tame)])
    weights = case.op("elementwise sub", [scores, reduce("max", scores)])
    # The reference has no polynomials, so an exact function stands in for exp.
    weights = case.op("add", [case.op("mul", [weights, weights]), case.constant(np.float32(1))])
    weights = case.op("elementwise div", [weights, reduce("sum", weights)])
    if dtype != F32 and case.chance(0.3):
        weights = case.dynamic_quantize(weights)[0]
    elif dtype != F32:
        parameters = [case.constant(np.float32(1 / 255)), case.constant(np.uint8(0))]
        weights = case.op("quantize", [weights, *parameters], dtype=U8)
    if case.chance(0.1):  # each row now needs the others
        weights = case.transpose(weights, [0, 1, 3, 2])
    y = case.transpose(multiply(weights, by_head(weights.shape[3], [0, 2, 1, 3])), [0, 2, 1, 3])
    case.output(*case.dynamic_quantize(y) if case.chance(0.4) else [y])
    if case.chance(0.2):
        case.output(case.pick(scores, weights))
