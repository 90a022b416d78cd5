"""The quant dialect against its formulas."""

import numpy as np
import pytest

from support import stock_mlir
from support.upstream_text import Function, tensor

I8, I32, F32 = np.int8, np.int32, np.float32
SHAPE = (4, 6, 8)
STORAGE = {
    "i8": (-128, 127),
    "u8": (0, 255),
    "i8<-127:127>": (-127, 127),
    "i4": (-8, 7),
    "u16": (0, 65535),
    "i32": (-(2**31), 2**31 - 1),
}
# The size of a block along each axis that has parameters of its own.
BLOCKS = [{}, {1: 1}, {2: 4}, {0: 1, 2: 2}, {0: 2, 1: 3}]


def nested(scales, zero_points):
    if np.ndim(scales) == 0:
        return f"{float(scales):.9e}:{zero_points}"
    return "{" + ", ".join(map(nested, scales, zero_points)) + "}"


def quantized_type(storage, blocks, scales, zero_points):
    if not blocks:
        return f"!quant.uniform<{storage}:f32, {nested(scales.item(), zero_points.item())}>"
    if list(blocks.values()) == [1]:
        (axis,) = blocks
        return (
            f"!quant.uniform<{storage}:f32:{axis}, {nested(scales.ravel(), zero_points.ravel())}>"
        )
    # MLIR's parser aborts on a negative zero point here, but takes the same bits as unsigned.
    zero_points = zero_points.astype(np.int64) % 2 ** int(storage[1:].partition("<")[0])
    sizes = ", ".join(f"{axis}:{size}" for axis, size in blocks.items())
    return f"!quant.uniform<{storage}:f32:{{{sizes}}}, {nested(scales, zero_points)}>"


def spread(parameter):
    for axis, size in enumerate(SHAPE):
        parameter = parameter.repeat(size // parameter.shape[axis], axis)
    return parameter


@pytest.mark.parametrize("is_constant", [False, True])
def test_casts(is_constant):
    f, expected = Function(), []
    reals = (f.integers(SHAPE, I32, -300, 300) / 4).astype(F32)
    x = f.constant(reals) if is_constant else f.input(reals)
    for storage, (low, high) in STORAGE.items():
        for blocks in BLOCKS:
            grid = [size // blocks.get(axis, size) for axis, size in enumerate(SHAPE)]
            scales = f.random.choice(F32([0.25, 0.5, 0.3, 7]), grid)
            zero_points = f.integers(grid, I32, max(low, -200), min(high, 200))
            type_ = tensor(SHAPE, quantized_type(storage, blocks, scales, zero_points))
            codes = f.op("quant.qcast", [x], type_)
            f.output(codes, f.op("quant.dcast", [codes], x.type))
            want = np.clip(np.rint(reals / spread(scales)) + spread(zero_points), low, high)
            expected += [want, (want - spread(zero_points)).astype(F32) * spread(scales)]
    for y, got, want in zip(f.outputs, f.run(), expected, strict=True):
        np.testing.assert_array_equal(got.astype(float), want, y.type)


def test_storage_and_dequantization_as_upstream_lowers_them():
    f = Function()
    x = f.input(f.integers(SHAPE), tensor(["?", *SHAPE[1:]], I8))
    scales, zero_points = F32([0.1, 2, 3, 0.4, 5, 6]), np.arange(6) * 20
    for storage in ("i8", "u8"):
        type_ = tensor(["?", *SHAPE[1:]], quantized_type(storage, {1: 1}, scales, zero_points))
        codes = f.op("quant.scast", [x], type_)
        f.output(f.op("quant.dcast", [codes], tensor(["?", *SHAPE[1:]], F32)))
    passes = ["--lower-quant-ops", "--canonicalize", "--convert-shape-to-std", "--canonicalize"]
    f.check_against(stock_mlir.optimize(f.text, *passes))


def test_a_float_layer_between_casts_becomes_an_integer_one():
    f = Function()
    codes, weights = f.integers([5, 32], np.uint8), f.integers([32, 16], I8, -127, 127)
    scales = 2.0 ** -f.integers([16], I32, 6, 8)
    x = f.input(codes, tensor([5, 32], "!quant.uniform<u8:f32, 0.5:120>"))
    stored = tensor([32, 16], quantized_type("i8", {1: 1}, scales, np.zeros(16, int)))
    w = f.op("quant.scast", [f.constant(weights)], stored)
    x, w = (
        f.op("quant.dcast", [x], tensor([5, 32], F32)),
        f.op("quant.dcast", [w], tensor([32, 16], F32)),
    )
    init = f.constant(np.zeros([5, 16], F32))
    text = f"linalg.matmul ins({x}, {w} : {x.type}, {w.type})"
    text += f" outs({init} : {init.type}) -> {init.type}"
    result = tensor([5, 16], "!quant.uniform<i8:f32, 4.0:-3>")
    f.output(f.op("quant.qcast", [f.line(text, init.type)], result))
    exact = (codes - 120.0) * 0.5 @ (weights * scales) / 4
    np.testing.assert_array_equal(f.run()[0], np.clip(np.rint(exact) - 3, -128, 127))
    assert "qnn.requantize" in f.fused() and "qnn.dequantize" not in f.fused()
