"""Where two plausible readings of a TFLite operator part, qnn takes that of the reference."""

import numpy as np
import pytest

import qnn
from qnn._frontends.tflite.fixed_point import rescale
from support.tflite_cases.all_cases import STATELESS
from support.tflite_cases.checks import check, check_import
from support.tflite_cases.model import F32, I8, I16, I32, I64, U8, VALID, Model

# The oracle refuses to floor a division by zero, and casts NaN to the largest integer. A transposed
# convolution also multiplies by weights of zero in qnn, which turns an infinity into NaN, and a
# Fourier transform does likewise.
DEPARTING = ("FLOOR_DIV", "CAST", "TRANSPOSE_CONV", "RFFT2D")


@pytest.fixture(autouse=True)
def needs_oracle(require_module):
    require_module("ai_edge_litert")


def parting_scales(seed, values, count=6):
    """Scales `a`, `b` and `y`, and a value for which the readings of `a * b / y` round apart.

    Each pair of readings parts `count` times: all in doubles, the product in float32, and all in
    float32. Without `b`, which is then 1, there are only two readings.
    """
    rng, has_factor = np.random.default_rng(seed), values.max() > 255
    wanted = dict.fromkeys([(0, 1), (0, 2), (1, 2)] if has_factor else [(0, 2)], count)
    while any(wanted.values()):
        a, b = np.float32(rng.uniform(0.01, 0.05, 2))
        b, value = b if has_factor else np.float32(1), int(rng.choice(values))
        level = int(rng.integers(min(value, 126) // 2, min(value, 126)))
        spare_bits = int(np.log2(value / (level + 0.5)))
        tie = level + 0.5 - (2.0 ** -(spare_bits + 1) if spare_bits else 0)
        y = np.float32(float(a) * float(b) * value / tie)
        readings = float(a) * float(b) / float(y), float(a * b) / float(y), float(a * b / y)
        codes = [rescale(np.array(value), multiplier) for multiplier in readings]
        pair = next((p for p, left in wanted.items() if left and codes[p[0]] != codes[p[1]]), None)
        if pair:
            wanted[pair] -= 1
            yield a, b, y, value


def layer_with_sum(m, kind, dtype, a, b, y, value):
    """A layer of one cell whose sum is `value` and its negative."""
    is_dense, center = kind in ("FULLY_CONNECTED", "BATCH_MATMUL"), 128 * (dtype == U8)
    ones = (1,) * (2 if is_dense else 4)
    stored = I8 if dtype == I16 and kind not in ("BATCH_MATMUL", "MUL") else dtype
    for sign in (1, -1):
        x = m.input(dtype, ones, a, center, values=center + sign * (value // 120))
        weights = m.constant(np.full(ones, center + 120), stored, b, center)
        bias = m.constant([sign * (value % 120)], I64 if dtype == I16 else I32, a * b, 0)
        result, window = m.tensor(dtype, y, center), {"padding": VALID, "strideH": 1, "strideW": 1}
        if kind == "TRANSPOSE_CONV":
            m.op(kind, [ones, weights, x, bias], result, "TransposeConv", **window)
        elif kind == "DEPTHWISE_CONV_2D":
            m.op(kind, [x, weights, bias], result, "DepthwiseConv2D", depthMultiplier=1, **window)
        elif kind == "CONV_2D":
            m.op(kind, [x, weights, bias], result, "Conv2D", **window)
        elif kind == "PRELU":
            m.feeds[x.name][...] = center - value // 120
            m.op(kind, [x, weights], result)
        else:
            options = {"MUL": "Mul", "BATCH_MATMUL": "BatchMatMul"}.get(kind, "FullyConnected")
            m.op(kind, [x, weights, bias][: 3 if options[0] == "F" else 2], result, options)


@pytest.mark.parametrize("dtype", [I8, U8, I16], ids=str)
@pytest.mark.parametrize(
    "kind",
    [
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "TRANSPOSE_CONV",
        "FULLY_CONNECTED",
        "BATCH_MATMUL",
        "MUL",
        "PRELU",
    ],
)
def test_the_multiplier_of_a_product(kind, dtype):
    dtype = I8 if (kind, dtype) == ("BATCH_MATMUL", U8) else dtype  # the oracle has no such kernel
    model = Model()
    for scales in parting_scales(0, np.arange(3, 127) * 120):
        layer_with_sum(model, kind, dtype, *scales)
    check_import(model)


def test_a_depthwise_layer_of_uint8_mobilenet():
    scale, weights_scale = np.float32([0.023528477177023888, 0.00948566384613514])
    layer_with_sum(model := Model(), "DEPTHWISE_CONV_2D", U8, scale, weights_scale, scale, 5323)
    assert next(iter(check(model).values())).item() == 128 + 51


@pytest.mark.parametrize("kind", ["RELU", "RELU6", "ABS", "LEAKY_RELU", "QUANTIZE", "MEAN", "SUM"])
def test_the_multiplier_of_one_operand(kind):
    model, dtype = Model(), U8 if kind == "SUM" else I8
    for a, _, y, value in parting_scales(1, np.arange(20, 127)):
        x, result = model.input(dtype, (2, 1), a, 0, [value, -value]), model.tensor(dtype, y, 0)
        if kind in ("MEAN", "SUM"):
            model.op(kind, [x, [1]], result, "Reducer")
        elif kind == "LEAKY_RELU":
            model.op(kind, [x], result, "LeakyRelu", alpha=1)
        else:
            model.op(kind, [x], result)
    check_import(model)


@pytest.mark.parametrize("kind", ["ADD", "SUB", "SQUARED_DIFFERENCE"])
def test_the_multipliers_of_a_sum(kind):
    """Over all pairs of codes, about one set of scales in ten tells float32 from double."""
    model, options = Model(), kind.title().replace("_", "")
    for _ in range(60):
        operands = [model.input(I8, (256, 1), values=range(256)), model.every_value(I8)]
        model.op(kind, operands, model.tensor(I8, 0.06 if len(kind) == 3 else 0.4), options)
    check_import(model)


def test_the_multipliers_of_rsqrt_and_hard_swish():
    """RSQRT's is a double, which near ties show. HARD_SWISH cuts a float32 to 16 bits."""
    model = Model()
    for level in range(60, 120):
        scale = np.float32(model.rng.uniform(0.01, 0.05))
        step = np.float32(0.5 / np.sqrt(float(scale)) / (level + 0.5 - 2**-13))
        model.op("RSQRT", [model.input(I8, (1,), scale, 0, [4])], model.tensor(I8, step, 0))
    scales, steps = model.rng.uniform(0.02, 0.06, (2, 30000)).astype(F32)
    readings = [np.frexp(scales.astype(dtype) / steps)[0].astype(float) for dtype in (F32, float)]
    for index in np.flatnonzero(np.not_equal(*(np.floor(x * 2**15 + 0.5) for x in readings))):
        x = model.every_value(I8, scales[index], 0)
        model.op("HARD_SWISH", [x], model.tensor(I8, steps[index], -100))
    check_import(model)


def test_a_mask_of_minus_infinity_leaves_softmax_uniform():
    model = Model()
    operands = [model.input(F32, (1, 3)), model.input(F32, (1, 3), values=[-np.inf] * 3)]
    masked = model.op("ADD", operands, model.tensor(F32), "Add")
    for beta in (1, 2):
        model.op("SOFTMAX", [masked], model.tensor(F32), "Softmax", beta=beta)
    for probabilities in check(model).values():
        np.testing.assert_allclose(probabilities, 1 / 3, rtol=1e-6)


@pytest.mark.parametrize(
    "name", [n for n, (_, k, t) in STATELESS.items() if t is F32 and k not in DEPARTING]
)
def test_infinities_zeros_and_nan(name):
    build, kind, dtype = STATELESS[name]
    build(model := Model(), kind, dtype)
    specials = np.float32([np.inf, -np.inf, np.nan, 0, -0.0])
    for values in model.feeds.values():
        if values.dtype == F32:
            places = model.rng.random(values.shape) < max(0.03, min(20 / values.size, 0.5))
            values[places] = model.rng.choice(specials, places.sum())
    check_import(model)


@pytest.mark.parametrize("open_axes", [(), (0,)])
@pytest.mark.parametrize(
    ("start", "length", "step"), [(-3, 3, 1), (-9, 2, 1), (-1, -4, -1), (7, -2, -1)]
)
def test_an_offset_counts_from_the_start_inside_the_axis(start, length, step, open_axes):
    model = Model()
    inputs = [model.input(F32, (4,), open_axes=open_axes), [start], [length], [step]]
    model.op("STRIDED_SLICE", inputs, model.tensor(F32), "StridedSlice", offset=True)
    (actual,) = qnn.compile(model.to_bytes()).run(model.feeds).values()
    first = int(np.clip(start + 4 * (start < 0), 0, 3))
    np.testing.assert_array_equal(actual, model.feeds["t0"][first::step][: abs(length)])
