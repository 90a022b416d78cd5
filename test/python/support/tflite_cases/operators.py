"""A model for each operator and element type. Each holds several variants of the operator."""

import numpy as np

from support.tflite_cases import DYNAMIC_RANGE, REAL, case
from support.tflite_cases.model import (
    F32,
    I8,
    I16,
    I32,
    I64,
    RELU,
    RELU6,
    RELU_N1_TO_1,
    SAME,
    U8,
    VALID,
)


def _layer_types(dtype):
    return (F32, I8) if dtype is DYNAMIC_RANGE else (dtype, I8 if dtype == I16 else dtype)


def _window(padding, strides, activation=0):
    return {
        "padding": padding,
        "strideH": strides[0],
        "strideW": strides[1],
        "fusedActivationFunction": activation,
    }


@case("CONV_2D", (*REAL, DYNAMIC_RANGE))
def conv(m, kind, dtype):
    data, stored = _layer_types(dtype)
    x = m.input(data, (2, 9, 12, 6))
    for shape, axis, dilation, window in [
        ((19, 3, 3, 6), 0, 1, _window(SAME, (2, 2), RELU6)),
        ((8, 1, 1, 6), None, 1, _window(VALID, (1, 3), RELU)),
        ((5, 2, 4, 6), 0, 2, _window(SAME, (1, 1))),
        ((6, 3, 2, 3), 0, 1, _window(VALID, (2, 1), RELU_N1_TO_1)),
    ]:
        w = m.weights(stored, shape, axis, 0.003)
        inputs, y = [x, w, m.bias(x, w, shape[0])], m.tensor(data, 0.07)
        m.op(kind, inputs, y, "Conv2D", dilationHFactor=dilation, dilationWFactor=1, **window)
    single, w = m.input(data, (1, 5, 5, 6)), m.weights(stored, (4, 3, 3, 6), 0, 0.003)
    inputs = [single, w, m.bias(single, w, 4)]
    m.op(kind, inputs, m.tensor(data, 0.1), "Conv2D", **_window(SAME, (1, 1)))
    if data == I16:  # sums of 32 bits take another rounding
        inputs[2] = m.constant(m.random(I32, 4), I32, single.scale * w.scale, 0)
        fields = {"quantizedBiasType": m.schema.TensorType.INT32, **_window(SAME, (1, 1))}
        m.op(kind, inputs, m.tensor(data, 0.1), "Conv2D", **fields)


@case("DEPTHWISE_CONV_2D", (*REAL, DYNAMIC_RANGE))
def depthwise(m, kind, dtype):
    data, stored = _layer_types(dtype)
    x = m.input(data, (2, 10, 7, 5))
    for shape, dilation, window in [
        ((1, 3, 3, 5), 1, _window(SAME, (2, 2), RELU)),
        ((1, 2, 3, 15), 2, _window(SAME, (1, 1))),
        ((1, 5, 1, 10), 1, _window(VALID, (1, 2), RELU6)),
    ]:
        w = m.weights(stored, shape, 3)
        inputs, y = [x, w, m.bias(x, w, shape[3])], m.tensor(data, 0.1)
        fields = {"dilationWFactor": dilation, "depthMultiplier": shape[3] // 5, **window}
        m.op(kind, inputs, y, "DepthwiseConv2D", **fields)


@case("TRANSPOSE_CONV", (*REAL, DYNAMIC_RANGE))
def transpose_conv(m, kind, dtype):
    data, stored = _layer_types(dtype)
    x = m.input(data, (2, 4, 5, 3))
    for window, sizes, fields, has_bias in [
        ((3, 3), (8, 10), _window(SAME, (2, 2), RELU), True),
        ((4, 5), (7, 13), _window(SAME, (2, 3)), True),
        ((3, 2), (10, 14), _window(VALID, (2, 3)), False),
        ((1, 3), (8, 5), _window(SAME, (2, 1)), True),
    ]:
        w = m.weights(stored, (6, *window, 3), 0)
        inputs = [[2, *sizes, 6], w, x] + [m.bias(x, w, 6)] * has_bias
        m.op(kind, inputs, m.tensor(data, 0.1), "TransposeConv", **fields)


@case("FULLY_CONNECTED", (*REAL, DYNAMIC_RANGE))
def fully_connected(m, kind, dtype):
    data, stored = _layer_types(dtype)
    x = m.input(data, (3, 4, 10))
    for shape, axis, has_bias, fields in [
        ((21, 40), None, True, {"fusedActivationFunction": RELU}),
        ((33, 10), 0, True, {"keepNumDims": True, "asymmetricQuantizeInputs": True}),
        ((7, 20), None, False, {}),
    ]:
        w = m.weights(stored, shape, axis)
        inputs = [x, w, m.bias(x, w, shape[0]) if has_bias else None]
        m.op(kind, inputs, m.tensor(data, 0.25), "FullyConnected", **fields)


@case("BATCH_MATMUL", (I8, I16, F32, DYNAMIC_RANGE))
def batch_matmul(m, kind, dtype):
    data, _ = _layer_types(dtype)
    # With int8 weights, the oracle reads the wrong rows' scales if there are two batch axes.
    batch = (3,) if dtype is DYNAMIC_RANGE else (2, 3)
    x = m.input(data, (*batch, 6, 9))
    for shape, fields in [
        ((*batch, 9, 5), {}),
        ((3, 17, 9), {"adjY": True, "asymmetricQuantizeInputs": True}),
        ((6, 4), {"adjX": True}),
    ]:
        y = m.weights(I8, shape, scale=0.05) if dtype is DYNAMIC_RANGE else m.input(data, shape)
        m.op(kind, [x, y], m.tensor(data, 1), "BatchMatMul", **fields)
    if data == I8:
        m.op(kind, [x, m.weights(I8, (9, 4))], m.tensor(I32, 1, 0), "BatchMatMul")


@case("ADD SUB MUL")
@case("ADD SUB MUL", (I32, I64))
@case("SQUARED_DIFFERENCE", (I8, F32))
def arithmetic(m, kind, dtype):
    """8-bit operands take all pairs of codes."""
    options = kind.title().replace("_", "")
    is_quantized = dtype in (I8, U8, I16)
    scale = {"MUL": 0.2, "SQUARED_DIFFERENCE": 0.4}.get(kind, 0.08) if is_quantized else None
    for ratio, activation in [(1, 0), (0.03, RELU6), (3, RELU)]:
        x = m.input(dtype, (256, 1), values=np.arange(256) if dtype in (I8, U8) else None)
        step = 0.05 * ratio if is_quantized else None
        y = m.input(dtype, (256,), step) if dtype == I16 else m.every_value(dtype, step)
        fields = {} if kind == "SQUARED_DIFFERENCE" else {"fusedActivationFunction": activation}
        m.op(kind, [x, y], m.tensor(dtype, scale), options, **fields)
    x = m.input(dtype, (2, 3, 5, 7))
    m.op(kind, [x, m.input(dtype, x.shape, x.scale)], m.tensor(dtype, scale), options)
    m.op(kind, [m.constant(m.random(dtype, 7), dtype), x], m.tensor(dtype, scale), options)
    if dtype == I16 and kind != "MUL":
        x, y = (m.input(dtype, (999,), np.float32(2**power)) for power in (-12, -15))
        for by_shifts in (True, False):
            m.op(kind, [y, x], m.like(x), options, potScaleInt16=by_shifts)


@case("MAXIMUM MINIMUM")
def extremum(m, kind, dtype):
    x = m.input(dtype, (4, 9))
    m.op(kind, [x, m.input(dtype, (9,), x.scale, x.zero_point)], m.like(x))


@case("PRELU")
def prelu(m, kind, dtype):
    x, stored = m.input(dtype, (2, 6, 6, 8)), _layer_types(dtype)[1]
    slopes = m.constant(m.random(stored, (1, 1, 8)), stored, 0.005)
    m.op(kind, [x, slopes], m.tensor(dtype))


@case("DIV", (I8, U8, I16))
def divide_codes(m, kind, dtype):
    """The oracle shifts by more than 31 bits where a quotient is far below one step."""
    x, y = (m.input(dtype, shape, None, 0 if dtype == I16 else 7) for shape in [(99, 1), (99,)])
    for operand in (x, y):
        codes = m.feeds[operand.name]
        codes[abs(codes.astype(int) - operand.zero_point) < 9] = 100
    step = x.scale / y.scale / (4096 if dtype == I16 else 50)
    m.op(kind, [x, y], m.tensor(dtype, step), "Div", fusedActivationFunction=0)


@case("DIV POW", (F32, I32))
def divide_or_power(m, kind, dtype):
    positive = m.input(dtype, (9,), values=np.arange(1, 10))
    operands = [m.input(dtype, (4, 9)), positive]
    if (kind, dtype) == ("POW", I32):
        m.feeds[operands[0].name] %= 10
    m.op(kind, operands if kind == "DIV" else operands[::-1], m.tensor(dtype), kind.title())


@case("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", (F32, I8, I32))
def compare(m, kind, dtype):
    x, y = m.input(dtype, (3, 1), values=range(3)), m.input(dtype, (4,), values=range(4))
    if dtype == I8:
        x, y = m.input(dtype, (256, 1), 0.01, values=range(256)), m.every_value(dtype, 0.002)
    m.op(kind, [x, y], m.tensor(bool))


@case("SELECT SELECT_V2", (I8,))
def select(m, kind, dtype):
    x = m.input(dtype, (6, 6))
    m.op(kind, [m.input(bool, (6,)), x, m.input(dtype, (6, 6), x.scale, x.zero_point)], m.like(x))


@case("RELU RELU6")
@case("RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH", (I8, U8, F32))
@case("ABS", (I8, I16, F32))
@case("ELU", (I8, F32))
@case("SIGN NEG SQUARE SIN COS FLOOR CEIL ROUND", (F32,))
def activation(m, kind, dtype):
    for scale, ratio in [(0.05, 0.6), (0.004, 1), (0.3, 0.5), (0.015, 2)][
        : 1 if dtype == F32 else 4
    ]:
        m.op(kind, [m.every_value(dtype, scale)], m.tensor(dtype, scale * ratio))


@case("EXP", (I8, I16, F32))
def exp(m, kind, dtype):
    m.op(kind, [m.every_value(dtype, 0.02)], m.tensor(dtype, 0.04, 0 if dtype == I16 else -128))


@case("GELU")
def gelu(m, kind, dtype):
    for approximate in (False, True):
        m.op(kind, [m.every_value(dtype)], m.tensor(dtype, 0.03), "Gelu", approximate=approximate)


@case("LEAKY_RELU")
def leaky_relu(m, kind, dtype):
    for slope in (0.1, 1.7, -0.3, 0):
        m.op(kind, [m.every_value(dtype)], m.tensor(dtype), "LeakyRelu", alpha=slope)


@case("LOGISTIC TANH")
def saturating(m, kind, dtype):
    step, lowest = (1 / 256, 0) if kind == "LOGISTIC" else (1 / 128, 128)
    lowest -= 128 if dtype == I8 else 0
    if dtype == I16:
        step, lowest = 2**-15, 0
    for scale in (0.01, 0.05, 1, np.float32(2**-12), np.float32(2**-11))[
        : 5 if dtype == I16 else 3
    ]:
        y = m.tensor(dtype, np.float32(step), lowest)
        m.op(kind, [m.every_value(dtype, scale)], y)


@case("RSQRT SQRT LOG", (I8, I16, F32))
def of_positive(m, kind, dtype):
    lowest = 0 if dtype == I16 else -128
    for scale in (0.002, 0.1):
        values = np.arange(1, 257) * scale if dtype == F32 else np.arange(-128, 128)
        values = np.arange(2**15) if dtype == I16 else values
        x = m.input(dtype, values.shape, scale, lowest, values)
        step = 0.002 / scale**0.5 if kind == "RSQRT" else 0.03
        m.op(kind, [x], m.tensor(dtype, step, 0 if kind == "LOG" else lowest))


@case("SOFTMAX")
def softmax(m, kind, dtype):
    for shape, scale, beta in [((200, 3), 0.02, 1), ((4, 9, 37), 0.2, 0.6), ((3, 1001), 0.08, 1)]:
        y = m.tensor(dtype, np.float32(2**-15 if dtype == I16 else 2**-8), -128 * (dtype == I8))
        m.op(kind, [m.input(dtype, shape, scale)], y, "Softmax", beta=beta)
    if dtype == I8:
        y = m.tensor(I16, np.float32(1 / 65536), -32768)
        m.op(kind, [m.input(dtype, (300, 10), 0.03)], y, "Softmax", beta=1)


@case("LOG_SOFTMAX", (I8, U8, F32))
def log_softmax(m, kind, dtype):
    for shape, scale in [((900, 3), 0.02), ((50, 37), 0.2), ((9, 1001), 0.002)]:
        y = m.tensor(dtype, np.float32(1 / 16), 127 if dtype == I8 else 255)
        m.op(kind, [m.input(dtype, shape, scale)], y)


@case("L2_NORMALIZATION", (I8, U8, F32))
def l2_normalization(m, kind, dtype):
    for shape in [(900, 2), (50, 23), (3, 700)]:
        x = m.input(dtype, shape)
        m.feeds[x.name][0] = x.zero_point or 0
        m.op(kind, [x], m.tensor(dtype, np.float32(1 / 128), 128 * (dtype == U8)), "L2Norm")


@case("AVERAGE_POOL_2D MAX_POOL_2D")
@case("L2_POOL_2D", (F32,))
def pool(m, kind, dtype):
    x = m.input(dtype, (2, 9, 10, 19))
    for (height, width), window in [
        ((2, 2), _window(VALID, (2, 2))),
        ((3, 4), _window(SAME, (2, 3), RELU6)),
        ((9, 10), _window(VALID, (1, 1), RELU_N1_TO_1 if kind[0] == "A" else 0)),
    ]:
        m.op(kind, [x], m.like(x), "Pool2D", filterHeight=height, filterWidth=width, **window)


@case("MEAN", (*REAL, I32))
@case("SUM", (U8, F32, I32))
def mean_or_sum(m, kind, dtype):
    x = m.input(dtype, (6, 7, 5, 32))
    for axes, keep, scale in [([1, 2], True, 0.01), ([-1], False, 0.02), ([2, 0, 2], False, 0.005)]:
        y = m.tensor(dtype, None if dtype == I32 else scale * (30 if kind == "SUM" else 1))
        m.op(kind, [x, axes], y, "Reducer", keepDims=keep)
    m.op(kind, [x, [1]], m.like(x), "Reducer")


@case("REDUCE_MAX REDUCE_MIN", (I8, I16, F32))
@case("REDUCE_PROD", (F32,))
def reduction(m, kind, dtype):
    x = m.input(dtype, (3, 4, 5))
    m.op(kind, [x, [0, 2]], m.like(x), "Reducer", keepDims=True)
    m.op(kind, [x, [-1]], m.like(x), "Reducer")


@case("ARG_MAX ARG_MIN", (I8, U8, F32))
def position(m, kind, dtype):
    values = m.rng.integers(0, 5, (4, 5, 21)).astype(dtype)  # many ties
    if dtype == F32:
        values[1, 2, 3] = np.nan
    x, options = m.input(dtype, values.shape, values=values), kind.title().replace("_", "")
    m.op(kind, [x, -1], m.tensor(I64), options, outputType=m.schema.TensorType.INT64)
    m.op(kind, [x, [1]], m.tensor(I32), options, outputType=m.schema.TensorType.INT32)


@case("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def resize(m, kind, dtype):
    x = m.input(dtype, (2, 6, 7, 3))
    for sizes, fields in [
        ([12, 14], {}),
        ([11, 4], {"alignCorners": True}),
        ([5, 23], {"halfPixelCenters": True}),
        ([1, 21], {"alignCorners": True}),
    ]:
        m.op(kind, [x, sizes], m.like(x), kind.title().replace("_", ""), **fields)


@case("QUANTIZE", (I8, U8, I16))
def quantize(m, kind, dtype):
    zero_point = 0 if dtype == I16 else None
    ties = m.input(F32, (1200,), values=np.arange(-600, 600) / 8)
    m.op(kind, [ties], m.tensor(dtype, np.float32(0.25), zero_point))
    m.op(kind, [m.input(F32, (500,))], m.tensor(dtype, 0.03, zero_point))
    scales = np.array([0.01, 0.02, 0.5], F32)
    m.op(kind, [m.input(F32, (4, 3, 9))], m.tensor(dtype, scales, 0, (4, 3, 9), axis=1))
    for source, scale in [(I8, 0.07), (U8, 0.02)]:
        m.op(kind, [m.every_value(source)], m.tensor(dtype, scale, zero_point))
    if dtype == I16:
        for result in (I8, I16, I32):
            m.op(kind, [m.every_value(I16)], m.tensor(result, 0.03, 0))


@case("DEQUANTIZE", (I8, U8, I16, np.dtype("float16")))
def dequantize(m, kind, dtype):
    m.op(kind, [m.input(dtype, (300,), 0.1, 0 if dtype == I16 else None)], m.tensor(F32))
    if dtype == I8:
        m.op(kind, [m.weights(I8, (4, 5, 6), axis=1)], m.tensor(F32))


@case("CAST", (F32, I32))
def cast(m, kind, dtype):
    x = m.input(dtype, (40,), values=np.arange(-20, 20) * 0.75)
    for result in (F32, I64, bool):
        m.op(kind, [x], m.tensor(result))


@case("EMBEDDING_LOOKUP", (F32, DYNAMIC_RANGE))
def embedding(m, kind, dtype):
    indices = m.input(I32, (5,), values=[3, 0, 8, 8, 1])
    for axis in (None, 0):
        m.op(kind, [indices, m.weights(_layer_types(dtype)[1], (9, 6), axis)], m.tensor(F32))


@case("CONCATENATION")
def concatenation(m, kind, dtype):
    x = m.input(dtype, (2, 32, 4))
    for axis, shape in [(-1, (2, 32, 7)), (0, (3, 32, 4))]:
        # The oracle rescales only uint8.
        y = m.input(dtype, shape) if dtype == U8 else m.input(dtype, shape, x.scale, x.zero_point)
        m.op(kind, [x, y, x], m.like(x), "Concatenation", axis=axis)


@case("PAD PADV2")
def pad(m, kind, dtype):
    x = m.input(dtype, (2, 3, 4, 5))
    value = [m.constant([7], dtype, x.scale, x.zero_point)] if kind == "PADV2" else []
    for amounts in ([[0, 0], [1, 2], [3, 0], [0, 0]], [[1, 0], [0, 0], [0, 1], [2, 2]]):
        m.op(kind, [x, amounts, *value], m.like(x))


# The inputs after the data, the options' name and their fields, for data of shape [4, 6, 1, 8].
_MOVEMENTS = {
    "RESHAPE": [([[3, -1, 4]], None, {}), ([], "Reshape", {"newShape": [24, 8]})],
    "SQUEEZE": [([], "Squeeze", {}), ([], "Squeeze", {"squeezeDims": [-2]})],
    "EXPAND_DIMS": [([-1], None, {}), ([[1]], None, {})],
    "TRANSPOSE": [([[3, 0, 2, 1]], None, {})],
    "BROADCAST_TO": [([[2, 4, 6, 3, 8]], None, {})],
    "TILE": [([[2, 1, 3, 2]], None, {})],
    "SLICE": [([[1, 2, 0, 3], [2, -1, 1, 4]], None, {})],
    "REVERSE_V2": [([[1]], None, {})],
    "GATHER": [
        ([[[5, 0], [2, 2]]], "Gather", {"axis": 1}),
        ([3], "Gather", {"axis": -1}),
        ([[[5, 0], [2, 2], [1, 4], [3, 0]]], "Gather", {"axis": 1, "batchDims": 1}),
        ([[[7], [2], [1], [3]]], "Gather", {"axis": 3, "batchDims": -1}),
    ],
    "GATHER_ND": [([[[[3, 5]], [[0, 2]]]], None, {}), ([[1, 2, 0]], None, {})],
    "REVERSE_SEQUENCE": [([[6, 1, 3, 0]], "ReverseSequence", {"seqDim": 1})],
    "MATRIX_DIAG": [([], None, {})],
    "MIRROR_PAD": [
        ([[[1, 2], [0, 5], [0, 0], [3, 0]]], "MirrorPad", {"mode": mode}) for mode in (0, 1)
    ],
    "STRIDED_SLICE": [
        ([[1, -1, 0, 0], [9, 0, 1, -1], [2, -2, 1, 3]], "StridedSlice", {}),
        ([[2, 2], [1, 4], [1, -1]], "StridedSlice", {"beginMask": 2, "endMask": 3}),
        (
            [[-1, 0, 2], [0, 0, 5], [1, 1, 1]],
            "StridedSlice",
            {"shrinkAxisMask": 1, "ellipsisMask": 2},
        ),
        ([[1, 0, 2], [3, 0, 5], [1, 1, 1]], "StridedSlice", {"newAxisMask": 2}),
        ([[1, 2, 0, 3], [2, 3, 1, 4], [1, 1, 1, 1]], "StridedSlice", {"offset": True}),
        ([[-3, -9, 0, -1], [3, 2, 1, -4], [1, 1, 1, -1]], "StridedSlice", {"offset": True}),
    ],
    "DEPTH_TO_SPACE": [([], "DepthToSpace", {"blockSize": 2})],
    "SPACE_TO_BATCH_ND": [([[2, 3], [[1, 1], [0, 2]]], None, {})],
    "BATCH_TO_SPACE_ND": [([[2, 2], [[1, 2], [0, 1]]], None, {})],
}


@case(" ".join(_MOVEMENTS), (U8,))
def movement(m, kind, dtype):
    x = m.input(dtype, (4, 6, 1, 8))
    for inputs, options, fields in _MOVEMENTS[kind]:
        m.op(kind, [x, *inputs], m.like(x), options, **fields)


@case("SPACE_TO_DEPTH", (U8,))
def space_to_depth(m, kind, dtype):
    x = m.input(dtype, (2, 6, 9, 2))
    m.op(kind, [x], m.like(x), "SpaceToDepth", blockSize=3)


@case("SPLIT SPLIT_V UNPACK PACK", (I8,))
def parts(m, kind, dtype):
    x = m.input(dtype, (2, 3, 12))
    results = [m.like(x) for _ in range(3)]
    if kind == "SPLIT":
        m.op(kind, [-1, x], results, "Split", numSplits=3)
    elif kind == "SPLIT_V":
        m.op(kind, [x, [2, -1, 3], 2], results, "SplitV", numSplits=3)
    elif kind == "UNPACK":
        m.op(kind, [x], results, "Unpack", num=3, axis=-2)
    else:
        y = m.input(dtype, x.shape, x.scale, x.zero_point)
        m.op(kind, [x, y], results[0], "Pack", valuesCount=2, axis=-1)


@case("SHAPE FILL", (F32,))
def fill(m, kind, dtype):
    x, fields = m.input(dtype, (2, 3, 5)), {"outType": m.schema.TensorType.INT32}
    shape = m.op("SHAPE", [x], m.tensor(I32, shape=(3,)), "Shape", **fields)
    if kind == "FILL":
        m.op(kind, [shape, m.input(dtype, ())], m.tensor(dtype))
