"""The reference evaluator, on examples small enough to check by hand."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from qnn._reference import evaluate_op
from qnn._reference.ops import OPS
from qnn._support.errors import QnnError

NAN, INF = np.nan, np.inf
f32, f64, i8, u8, i32, i64 = (
    lambda values, dtype=dtype: np.array(values, dtype)
    for dtype in (np.float32, np.float64, np.int8, np.uint8, np.int32, np.int64)
)


def check(name, operands, expected, **attributes):
    (result,) = evaluate_op(name, operands, attributes, [(expected.shape, expected.dtype)])
    assert result.dtype == expected.dtype
    assert repr(result.tolist()) == repr(expected.tolist())  # tells -0 from 0, and equates NaNs


def test_every_op_of_the_dialect_is_evaluated():
    dialect = Path(__file__).parents[3] / "dialect" / "qnn"
    files = [file for file in dialect.glob("*Ops.td") if file.name != "ControlOps.td"]
    text = "".join(file.read_text() for file in files)
    assert set(re.findall(r'^def \w+ : Qnn_\w*Op<"(\w+)"', text, re.MULTILINE)) == set(OPS)


def test_quantize_rounds_to_even_before_adding_the_zero_point():
    x = f32([1, 3, 5, -1, -3, 1e30, -INF, NAN])
    check("quantize", [x, f32(2), i8(1)], i8([1, 3, 3, 1, -1, 127, -128, 1]))


def test_quantize_with_a_zero_scale():
    check("quantize", [f32([0, 1, -1]), f32(0), u8(7)], u8([7, 255, 0]))


def test_quantize_per_axis_and_per_block():
    x = f32([[4, 4, 4], [8, 8, 8]])
    check("quantize", [x, f32([1, 4]), u8([0, 1])], u8([[4, 4, 4], [3, 3, 3]]), axis=0)
    scales = f32([[1, 2], [4, 8]])
    check("quantize", [x, scales, u8(0)], u8([[4, 4, 2], [2, 2, 1]]), axis=1, block_size=2)


def test_quantize_divides_in_the_type_of_the_scale():
    # 8192 / 3 = 2730.67, and the nearest f16 is 2730.
    x, scale = np.float16([1502, 8192]), np.float16(3)
    check("quantize", [x, scale, np.int16(0)], np.int16([501, 2730]))


def test_quantize_to_float8():
    f8 = ml_dtypes.float8_e4m3fn
    operands = [f32([-0.0, 17, 1000]), f32(1), np.zeros((), f8)]
    check("quantize", operands, np.array([-0.0, 16, 448], f8))
    check("quantize", operands, np.array([-0.0, 16, NAN], f8), saturate=False)


def test_dequantize_never_wraps():
    check("dequantize", [i8([-128, 127]), f32(0.5), i8(127)], f32([-127.5, 0]))
    check("dequantize", [i32([2**31 - 1]), f32(1), i32(0), i32(1)], f32([2**31]))


@pytest.mark.parametrize(
    ("rounding", "multiplier", "expected"),
    [
        ("float_even", f32(0.25), [0, 0, 2, 0, -2]),
        ("fixed_single", f64(0.25), [0, 1, 2, 0, -1]),  # ties go up
        ("fixed_double", f64(0.25), [1, 1, 2, -1, -2]),  # 1/2 goes up to 1, and so does 1/2 again
        ("fixed_double", f64(3), [3, 6, 18, -6, -18]),
        ("fixed_single", f64(2.0**-40), [0, 0, 0, 0, 0]),
    ],
)
def test_requantize_rounding(rounding, multiplier, expected):
    operands = [i32([1, 2, 6, -2, -6]), multiplier, i32(0), i8(0)]
    check("requantize", operands, i8(expected), rounding=rounding)


def test_requantize_adds_the_bias_and_clamps():
    operands = [i32([-50, 10, 90]), f32(0.5), i32(2), u8(5), i32(4)]
    check("requantize", operands, u8([5, 11, 30]), rounding="float_even", min=5, max=30)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([-110, NAN, 400], ([0, 55, 255], 2, 55)),
        ([255, 510], ([128, 255], 2, 0)),
        ([0, 0], ([0, 0], 1, 0)),
        ([], ([], 1, 0)),
    ],
)
def test_dynamic_quantize(x, expected):
    types = [((len(x),), np.uint8), ((), np.float32), ((), np.uint8)]
    results = evaluate_op("dynamic_quantize", [f32(x)], {}, types)
    assert tuple(result.tolist() for result in results) == expected


def test_integers_wrap():
    check("add", [i8([127]), i8(1)], i8([-128]))
    check("mul", [np.array([3], ml_dtypes.int4)] * 2, np.array([-7], ml_dtypes.int4))
    check("add", [np.array([True, False]), np.array(True)], np.array([False, True]))


@pytest.mark.parametrize(
    ("function", "inputs", "expected"),
    [
        ("div", [i8([7, -7, -128]), i8([2, 2, -1])], i8([3, -3, -128])),
        ("rem", [i8([7, -7, -128]), i8([-2, 2, -1])], i8([1, -1, 0])),
        ("max", [f32([NAN, 1, -0.0]), f32([1, NAN, 0])], f32([NAN, NAN, -0.0])),
        ("round_even", [f32([0.5, 1.5, -0.5])], f32([0, 2, -0.0])),
        ("round_away", [f32([0.49999997, 2.5, -0.5, -0.25])], f32([0, 3, -1, -0.0])),
        ("shift_left", [i8(1), i8([7, 8, -1])], i8([-128, 0, 0])),
        ("shift_right", [i8([-8, -8, 8]), i8([1, 100, -1])], i8([-4, -1, 0])),
        ("not", [np.array([True, False])], np.array([False, True])),
        ("less", [u8([1, 200]), u8(100)], np.array([True, False])),
        ("select", [np.array([True, False]), i8(1), i8(2)], i8([1, 2])),
        ("erf", [f32([0, INF, -10])], f32([0, 1, -1])),
        ("pow", [f32([-2, -2, 0]), f32([3, 0.5, 0])], f32([-8, NAN, 1])),
    ],
)
def test_elementwise(function, inputs, expected):
    check("elementwise", inputs, expected, function=function)


def test_cast():
    check("cast", [f32([-1.9, 300, NAN, -INF])], i8([-1, 127, 0, -128]))
    check("cast", [f64([2.0**63, -(2.0**63)])], i64([2**63 - 1, -(2**63)]))
    check("cast", [i32([257, -1])], u8([1, 255]))
    check("cast", [f32([0, 0.5, NAN])], np.array([False, True, True]))
    check("cast", [f32([2.5, 100])], np.array([2, 6], ml_dtypes.float4_e2m1fn))


def test_matmul_with_a_zero_point_per_row_and_per_column():
    operands = [u8([[1, 2], [3, 4]]), i8([[1, 1], [2, 3]]), u8([[1], [2]]), i8([0, 1])]
    check("matmul", operands, i32([[2, 2], [5, 4]]))


@pytest.mark.parametrize(("make", "tiny"), [(f32, 2.0**-13), (f64, 2.0**-30)])
def test_float_matmul_rounds_each_step_once(make, tiny):
    check("matmul", [make([[1, 1 + tiny]]), make([[-1], [1 - tiny]])], make([[-(tiny**2)]]))


def test_float_matmul_does_not_round_twice():
    # The product is just under half an ulp of the odd sum; in f64 it would look like a tie.
    odd = 1 + 2.0**-23
    lhs, rhs = f32([[1, 1 + 2.0**-20]]), f32([[odd], [2.0**-24 - 2.0**-44]])
    check("matmul", [lhs, rhs], f32([[odd]]))


def test_conv_pads_with_the_zero_point():
    operands = [u8([[[11], [12], [13]]]), i8([[[2], [3]]]), u8(10), i8(1)]
    check("conv", operands, i32([[[2], [5], [8]]]), strides=[1], dilations=[1], pads=[1, 0])


def test_conv_with_groups_and_dilation():
    x, weights = f32([[[1, 10], [2, 20], [3, 30]]]), f32([[[1], [1]], [[1], [-1]]])
    check(
        "conv", [x, weights], f32([[[4, -20]]]), strides=[1], dilations=[2], pads=[0, 0], groups=2
    )


def test_pool_pads_with_the_identity():
    x = i8([[[-5], [-7], [-6]]])
    window = {"window": [2], "strides": [2], "dilations": [1], "pads": [0, 1]}
    check("pool", [x], i8([[[-5], [-6]]]), combiner="max", **window)
    check("pool", [x], i8([[[-12], [-6]]]), combiner="sum", **window)


def test_reduce_orders():
    x = f32([2**24, 1, 0, 1])  # alone, each 1 is rounded away; interleaved, they meet first
    check("reduce", [x], f32([2**24]), combiner="sum", axes=[0])
    check("reduce", [x], f32([2**24 + 2]), combiner="sum", axes=[0], interleaved=True)
    check("reduce", [np.empty((2, 0), np.int8)], i8([[127], [127]]), combiner="min", axes=[1])


def test_cumsum_and_argsort():
    check("cumsum", [i8([100, 100, 1])], i8([100, -56, -55]))
    check("argsort", [f32([2, NAN, 1, 2])], i64([2, 0, 3, 1]))
    check("argsort", [f32([2, NAN, 1, 2])], i64([1, 0, 3, 2]), descending=True)


def test_moving_elements():
    x = i8([[1, 2, 3], [4, 5, 6]])
    check("transpose", [x], i8([[1, 4], [2, 5], [3, 6]]), permutation=[1, 0])
    check("slice", [x], i8([[6, 4]]), starts=[1, 2], steps=[1, -2])
    check("pad", [i8([1, 2]), i8(9)], i8([9, 1, 2, 9, 9]), low=[1])
    check("concat", [i8([1]), i8([2, 3])], i8([1, 2, 3]), axis=0)
    check("gather", [x, i64([-1, 0])], i8([[3, 1], [6, 4]]), axis=1)
    updates = i8([[1] * 3, [2] * 3])
    check("scatter", [x, i64([0, -2]), updates], i8([[4, 5, 6], [4, 5, 6]]), combiner="sum")


def test_run_time_errors():
    with pytest.raises(QnnError, match="index 2 is out of range"):
        check("gather", [i8([1, 2]), i64([2])], i8([0]), axis=0)
    with pytest.raises(QnnError, match="division by zero"):
        check("elementwise", [i8([1]), i8([0])], i8([0]), function="div")
