"""TOSA against upstream's own lowering of it, and against the specification's formulas."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import qnn
from qnn._tools import timing
from support import stock_mlir
from support.upstream_text import Function, numbers, parse, tensor

I8, I16, I32, F32 = np.int8, np.int16, np.int32, np.float32


class Tosa(Function):
    def const(self, array, dtype=None):
        return self.constant(array, dtype, ("tosa.const", "values"))

    def shape(self, *sizes):
        values = f"dense<{list(sizes)}> : tensor<{len(sizes)}xindex>"
        return self.op("tosa.const_shape", [], f"!tosa.shape<{len(sizes)}>", values=values)

    def give(self, name, operands, shape, dtype, **attributes):
        self.output(self.op(f"tosa.{name}", operands, tensor(shape, dtype), **attributes))
        return self.outputs[-1]

    def rescale(self, x, shape, scaling, zero_points, rounding, unsigned=(False, False), make=None):
        make = make or self.const
        return self.give(
            "rescale",
            [x, *map(make, scaling), *(self.const(np.reshape(z, 1)) for z in zero_points)],
            shape,
            zero_points[1].dtype,
            scale32=scaling[0].dtype == I32,
            rounding_mode=f"#tosa.rounding_mode<{rounding}_ROUND>",
            per_channel=scaling[0].size > 1,
            input_unsigned=unsigned[0],
            output_unsigned=unsigned[1],
        )

    def check(self):
        self.check_against(stock_mlir.from_tosa(self.text))


def test_layers():
    f = Tosa()
    x = f.input(f.integers([2, 7, 9, 6]), tensor(["?", 7, 9, 6], I8))
    zeros = [f.const([-7], I8), f.const([3], I8)]
    bias = f.const(f.integers([12], I32, -9999, 9999))
    window = {"pad": numbers(1, 0, 2, 2), "stride": numbers(2, 1), "dilation": numbers(1, 2)}
    for name, weights in [("conv2d", [12, 2, 3, 6]), ("depthwise_conv2d", [2, 3, 6, 2])]:
        operands = [x, f.const(f.integers(weights)), bias, *zeros]
        sums = f.op(
            f"tosa.{name}", operands, tensor(["?", 4, 9, 12], I32), acc_type="i32", **window
        )
        scaling = [f.integers([12], I32, 2**30), f.integers([12], I8, 38, 41)]
        f.rescale(sums, ["?", 4, 9, 12], scaling, [I32(0), I8(5)], "DOUBLE")
        f.give("clamp", [f.outputs.pop()], ["?", 4, 9, 12], I8, min_val="5 : i8", max_val="99 : i8")
    pool = {"kernel": numbers(3, 4), "stride": numbers(2, 2), "pad": numbers(1, 1, 2, 1)}
    f.give("max_pool2d", [x], ["?", 4, 5, 6], I8, **pool)
    f.give("avg_pool2d", [x, *zeros], ["?", 4, 5, 6], I8, acc_type="i32", **pool)
    operands = [f.input(f.integers([1, 3, 4, 4, 2])), f.const(f.integers([12, 2, 1, 2, 2])), bias]
    cube = {"pad": numbers(0, 1, 0, 0, 1, 1), "stride": numbers(1, 1, 2), "acc_type": "i32"}
    f.give("conv3d", [*operands, *zeros], [1, 3, 4, 3, 12], I32, dilation=numbers(1, 1, 1), **cube)
    matrices = [f.input(f.integers([2, 5, 19])), f.input(f.integers([2, 19, 3]))]
    f.give("matmul", [*matrices, *zeros], [2, 5, 3], I32)
    f.check()
    # A bias and a clamp join the requantization, which only the last convolution lacks.
    fused = f.fused()
    assert fused.count("qnn.add") == 1 and "elementwise max" not in fused


def test_elementwise_ops_and_reductions():
    f, shape = Tosa(), [3, 50]
    for dtype in (I8, I16, I32):
        a, b = f.input(f.integers(shape, dtype)), f.input(f.integers([1, 50], dtype))
        counts = f.input(np.resize(np.arange(np.iinfo(dtype).bits, dtype=dtype), shape))
        for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
            f.give(name, [a, b], shape, dtype)
        f.give("bitwise_not", [a], shape, dtype)
        f.give("logical_left_shift", [a, counts], shape, dtype)
        f.give("logical_right_shift", [a, counts], shape, dtype)
        for rounds in (False, True):
            f.give("arithmetic_right_shift", [a, counts], shape, dtype, round=rounds)
        f.give("mul", [a, b, f.const([31 if dtype == I32 else 0], I8)], shape, I32)
        for other in {I8, I16, I32, F32} - {dtype}:
            f.give("cast", [a], shape, other)
        for name in ("reduce_max", "reduce_min"):
            f.give(name, [a], [3, 1], dtype, axis="1 : i32")
        if dtype == I8:
            f.give("negate", [a, f.const([100], I8), f.const([-3], I8)], shape, I8)
            f.give("table", [a, f.const(f.integers([256]))], shape, I8)
            f.give("argmax", [a], [50], I32, axis="0 : i32")
        if dtype == I16:
            f.give("table", [a, f.const(f.integers([513], I16, -16000, 16000))], shape, I32)
    small = f.give("arithmetic_right_shift", [a, counts], shape, I32, round=False)
    for name in ("add", "sub", "maximum", "minimum", "intdiv"):
        f.give(name, [small, f.const([[-77]], I32)], shape, I32)
    f.give("abs", [small], shape, I32)
    f.give("clz", [small], shape, I32)
    f.give("reduce_sum", [counts], [1, 50], I32, axis="0 : i32")
    reals = f.input(np.resize(np.arange(-200, 200, 2.5, F32), shape))
    f.give("cast", [reals], shape, I8)
    f.give("sigmoid", [reals], shape, F32)
    f.check()


def test_logic():
    f, shape = Tosa(), [3, 20]
    a, b = f.integers(shape, I32, 0, 2), f.integers([1, 20], I32, 0, 2)
    x = [f.input(a), f.input(b)]
    flags = [f.give(name, x, shape, bool) for name in ("equal", "greater", "greater_equal")]
    for name in ("logical_and", "logical_or", "logical_xor"):
        f.give(name, flags[::2], shape, bool)
    f.give("logical_not", flags[:1], shape, bool)
    f.give("select", [flags[1], *x], shape, I32)
    for name in ("reduce_all", "reduce_any"):
        f.give(name, flags[2:], [1, 20], bool, axis="0 : i32")
    expected = [a == b, a > b, a >= b, a == b, a >= b, a > b, a != b, np.maximum(a, b)]
    expected += [(a >= b).all(0)[None], (a >= b).any(0)[None]]
    assert [y.tolist() for y in f.run()] == [y.tolist() for y in expected]


def test_movement():
    f = Tosa()
    x = f.input(f.integers([2, 4, 3]))
    f.give("concat", [x, x], [2, 8, 3], I8, axis="1 : i32")
    f.give("pad", [x, f.shape(0, 1, 2, 0, 1, 1), f.const([9], I8)], [3, 6, 5], I8)
    f.give("reshape", [x, f.shape(3, -1)], [3, 8], I8)
    f.give("reverse", [x], [2, 4, 3], I8, axis="1 : i32")
    f.give("slice", [x, f.shape(1, 1, 0), f.shape(1, 2, 3)], [1, 2, 3], I8)
    f.give("tile", [x, f.shape(2, 1, 3)], [4, 4, 9], I8)
    f.give("transpose", [x], [3, 2, 4], I8, perms="array<i32: 2, 0, 1>")
    f.give("gather", [x, f.input(I32([[3, 0, 3], [1, 2, 0]]))], [2, 3, 3], I8)
    image = f.input(f.integers([1, 4, 5, 2]))
    for mode, dtype in [("NEAREST_NEIGHBOR", I8), ("BILINEAR", I32)]:
        operands = [image, f.shape(4, 2, 3, 2), f.shape(1, 0), f.shape(3, 0)]
        f.give("resize", operands, [1, 8, 7, 2], dtype, mode=f"#tosa.resize_mode<{mode}>")
    f.check()


def test_scatter_and_transposed_convolution():
    f = Tosa()
    arrays = [f.integers([2, 4, 3]), I32([[3, 0], [1, 2]]), f.integers([2, 2, 3])]
    f.give("scatter", list(map(f.input, arrays)), [2, 4, 3], I8)
    x, weights = f.integers([1, 3, 4, 5]), f.integers([6, 3, 4, 5])
    operands = [
        f.input(x),
        f.const(weights),
        f.const([11], I32),
        f.const([4], I8),
        f.const([-9], I8),
    ]
    geometry = {"out_pad": numbers(-1, 2, 1, -2), "stride": numbers(2, 3), "acc_type": "i32"}
    f.give("transpose_conv2d", operands, [1, 8, 12, 6], I32, **geometry)
    scattered, image = f.run()

    rows = arrays[0].copy()
    rows[[[0], [1]], arrays[1]] = arrays[2]
    np.testing.assert_array_equal(scattered, rows)
    full = np.zeros([9, 14, 6], int)
    for i, j in np.ndindex(3, 4):
        terms = (weights.astype(int) + 9) @ (x[0, i, j].astype(int) - 4)
        full[2 * i : 2 * i + 3, 3 * j + 1 : 3 * j + 5] += terms.transpose(1, 2, 0)
    np.testing.assert_array_equal(image[0], full[1:, :12] + 11)


def apply_scale(value, multiplier, shift, rounding):
    half = 1 << (shift - 1)
    if rounding == "DOUBLE" and shift > 31:
        half += 1 << 30 if value >= 0 else -(1 << 30)
    return (value * multiplier + half) >> shift


def test_rescale_is_the_formula_of_the_specification():
    f, expected = Tosa(), []
    # Powers of two make ties, and small multipliers are those that qnn.requantize would normalize.
    scalings = [
        (I32([2**30] * 4), I8([20, 31, 32, 35])),
        (I32([2**30] * 4), I8([33, 34, 40, 62])),
        (I32([1, 3 << 27, 0, 2**31 - 1]), I8([15, 33, 40, 45])),
        (I32([2**30, 2**30 - 1, 5, 0]), I8([33, 62, 62, 31])),
        (I32([2**30]), I8([15])),
        (I32([1518500250]), I8([33])),
        (I16([2**14, 77, 0, 2**15 - 1]), I8([15, 16, 20, 22])),
    ]
    values = np.arange(-2048, 2048, dtype=I32).repeat(4).reshape(-1, 4) * I32([1, 3, 1, 7])
    x = f.input(values)
    for scaling, rounding, zero in itertools.product(
        scalings, ["SINGLE", "DOUBLE"], [I8(-3), I32(0)]
    ):
        if rounding == "DOUBLE" and scaling[0].dtype == I16:
            continue
        exact = np.frompyfunc(apply_scale, 4, 1)(
            *(array.astype(object) for array in (values, *scaling)), rounding
        )
        limits = np.iinfo(zero.dtype)
        for make in (f.const, f.input)[: 1 + (zero == 0)]:
            f.rescale(x, values.shape, scaling, [I32(0), zero], rounding, make=make)
            expected.append(np.clip(exact.astype(int) + int(zero), limits.min, limits.max))
    codes = np.arange(256, dtype=np.uint8)
    one = (I32([2**30]), I8([30]))
    x = f.input(codes.view(I8))
    f.rescale(x, [256], one, [I8(-56), I8(0)], "SINGLE", unsigned=(True, False))
    f.rescale(x, [256], one, [I8(0), I8(-56)], "SINGLE", unsigned=(False, True))
    expected.append(np.clip(codes.astype(int) - 200, -128, 127))
    expected.append(np.clip(codes.view(I8).astype(int) + 200, 0, 255).astype(I8))
    for got, want in zip(f.run(), expected, strict=True):
        np.testing.assert_array_equal(got, want)


def test_open_sizes_that_must_be_equal_share_a_symbol():
    f = Tosa()
    a, b = (f.input(f.integers([3, 4], I32, -9, 9), tensor("??", I32)) for _ in range(2))
    f.give("add", [a, b], ["?", 4], I32)
    model = qnn.compile(f.text.encode())
    assert [spec.shape for spec in model.inputs] == [("input0_dim0", 4)] * 2
    np.testing.assert_array_equal(f.run()[0], sum(f.arrays))
    # A call that broadcasts after all is compiled for its own sizes.
    (total,) = model.run({"input0": f.arrays[0], "input1": f.arrays[1][:1]}).values()
    np.testing.assert_array_equal(total, f.arrays[0] + f.arrays[1][:1])


def test_pinning_comes_before_the_conversion():
    f = Tosa()
    x, zero = f.input(np.ones([1, 2, 2, 1], I8), tensor("1??1", I8)), f.const([0], I8)
    pool = {"kernel": numbers(2, 2), "stride": numbers(1, 1), "pad": numbers(1, 0, 1, 0)}
    f.give("avg_pool2d", [x, zero, zero], "1??1", I8, acc_type="i32", **pool)
    with pytest.raises(qnn.QnnError, match=r"line 3.*avg_pool2d.*pin the shapes"):
        f.run()
    model = qnn.compile(f.text.encode(), shapes={"input0": [1, 2, 2, 1]})
    assert model.run({"input0": f.arrays[0]})["output0"].ravel().tolist() == [1] * 4


@pytest.mark.parametrize("name", ["pretrainedResnet_quant", "vww_96_int8"])
def test_a_converted_tflite_model(shared, require_module, tmp_path, name):
    require_module("tosa_converter_for_tflite")
    source, path = shared / f"models/tflite/{name}.tflite", tmp_path / "model.mlir"
    converter = Path(sys.executable).with_name("tosa-converter-for-tflite")
    subprocess.run([converter, source, "--text", "-o", path], check=True, capture_output=True)
    model, direct = qnn.compile(path, threads=1), qnn.compile(source, threads=1)
    (port,) = direct.inputs
    feeds = {port.name: Function().integers([4, *port.shape[1:]], I8, -128, 0)}
    (got,) = model.run(feeds).values()
    (want,) = stock_mlir.run(parse(stock_mlir.from_tosa(path.read_text())), list(feeds.values()))
    np.testing.assert_array_equal(got, want)
    assert len(np.unique(want)) > 2

    def products(compiled):
        steps = timing.steps(compiled, {port.name: feeds[port.name][:1]})
        return [step.kind for step in steps if step.macs], len(steps)

    (kinds, steps), (direct_kinds, direct_steps) = products(model), products(direct)
    # The converter's softmax takes up to six more kernels, and each of its slices a copy.
    assert kinds == direct_kinds
    assert steps <= direct_steps + 6 + path.read_text().count("tosa.slice")
