"""Every TFLite operator against LiteRT's reference kernels."""

import numpy as np
import pytest

import qnn
from qnn._frontends.tflite import supported_ops
from support.tflite_cases.all_cases import CASES, CONTROL, STATELESS
from support.tflite_cases.checks import assert_agree, check, check_import
from support.tflite_cases.model import F32, I8, I32, RELU, SAME, U8, VALID, Model, Oracle


@pytest.fixture(autouse=True)
def needs_oracle(require_module):
    require_module("ai_edge_litert")


@pytest.mark.parametrize("name", STATELESS)
def test_operator(name):
    build, kind, dtype = CASES[name]
    model = Model()
    build(model, kind, dtype)
    for output, values in check(model).items():
        assert np.unique(values).size > 1 or kind in ("FILL", "RANK", "ZEROS_LIKE"), (
            f"{output} is saturated"
        )


@pytest.mark.parametrize("name", CONTROL)
def test_operator_that_branches_on_data(name):
    build, kind, dtype = CONTROL[name]
    build(model := Model(), kind, dtype)
    check(model)


@pytest.mark.parametrize("seed", range(3))
def test_integer_operators_with_extreme_parameters(seed):
    for build, kind, dtype in STATELESS.values():
        # With int16 codes, GELU's table shows the last bit of the host's `tanhf`.
        if str(dtype) in ("int8", "uint8", "int16") and (kind, str(dtype)) != ("GELU", "int16"):
            model = Model(seed, extreme=True)
            build(model, kind, dtype)
            check_import(model)


def test_every_supported_operator_has_a_case():
    """The reference kernels have no MediaPipe operators, which have their own tests."""
    kinds = {kind for _, kind, _ in CASES.values()}
    own = {"Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D"}
    own |= {"Landmarks2TransformMatrix", "TransformLandmarks", "TransformTensorBilinear"}
    kinds |= {"VAR_HANDLE", "ASSIGN_VARIABLE", "CALL_ONCE"}  # in the case of READ_VARIABLE
    assert kinds | own == set(supported_ops())


def dense_on_sums(model, scale, first_sums):
    """A layer whose sums run through 256 values from each of `first_sums`."""
    one = np.float32(1)
    x = model.input(I8, (256, 1), one, -128, values=np.arange(-128, 128))
    weights = model.constant(np.ones((len(first_sums), 1)), I8, one, 0)
    bias = model.constant(first_sums, I32, one, 0)
    y = model.tensor(I8, np.float32(scale), 0)
    model.op("FULLY_CONNECTED", [x, weights, bias], y, "FullyConnected")


@pytest.mark.parametrize("scale", [0.4, 2, 6, 4096, 1234567, 8765432, 1e12])
def test_fully_connected_rounds_ties_and_near_ties_in_double(scale):
    """Its multiplier is not cut to 31 bits, and negative ties go away from zero."""
    halves = (np.arange(-128, 128) + 0.5) * float(np.float32(scale))
    model = Model()
    dense_on_sums(model, scale, np.clip(halves - 128, -(2**31) + 1, 2**31 - 257).astype(I32))
    check(model)


def test_fully_connected_stays_in_fixed_point_for_ordinary_scales():
    model = Model()
    for scale in (2, 6, 317.3, 4096):
        dense_on_sums(model, scale, [0, 1])
    text = str(qnn.import_model(model.to_bytes()))
    assert text.count("fixed_single") == 4
    assert "round_away" not in text


def test_mean_rounds_at_the_same_bit_for_every_count():
    model = Model()
    for count in (3, 7, 12, 49):
        x = model.input(I8, (400, count))
        model.op("MEAN", [x, [1]], model.tensor(I8, 0.02), "Reducer")
    check(model)


def test_int8_sum_equals_uint8_sum():
    """The oracle reads int8 codes as uint8 here, so its uint8 kernel is the judge."""
    models = {}
    for dtype, offset in ((I8, 0), (U8, 128)):
        model = models[dtype] = Model()
        values = model.random(I8, (40, 9)).astype(I32) + offset
        x = model.input(dtype, values.shape, np.float32(0.1), offset + 3, values)
        model.op("SUM", [x, [1]], model.tensor(dtype, np.float32(0.37), offset - 9), "Reducer")
    (expected,) = Oracle(models[U8].to_bytes()).run(models[U8].feeds).values()
    (actual,) = qnn.compile(models[I8].to_bytes()).run(models[I8].feeds).values()
    np.testing.assert_array_equal(actual.astype(I32) + 128, expected)


def test_int4_weights():
    model = Model()
    x = model.input(I8, (1, 4, 4, 3))
    values = model.rng.integers(-7, 8, 5 * 3 * 3 * 3 + 1)
    packed = (values[::2] & 15 | values[1::2] << 4).astype(U8)
    weights = model.tensor(I8, np.full(5, 0.1, F32), 0, (5, 3, 3, 3), packed)
    model.graph.tensors[weights.index].type = model.schema.TensorType.INT4
    inputs, fields = [x, weights, model.bias(x, weights, 5)], {"strideH": 1, "strideW": 1}
    model.op("CONV_2D", inputs, model.tensor(I8, 0.2), "Conv2D", **fields)
    check(model)


def test_weights_with_a_scale_for_each_block():
    """Only LiteRT's optimized kernels multiply these."""
    model = Model()
    values, scales = model.rng.integers(-8, 8, 8 * 64), model.rng.uniform(0.01, 0.1, (8, 2))
    packed = (values[::2] & 15 | values[1::2] << 4).astype(U8)
    weights = model.tensor(I8, shape=(8, 64), data=packed)
    entry, blocks = model.graph.tensors[weights.index], model.schema.BlockwiseQuantizationT()
    blocks.scales, blocks.zeroPoints = model.constant(scales, np.float16).index, -1
    blocks.blockSize, entry.type = 32, model.schema.TensorType.INT4
    entry.quantization = model.schema.QuantizationParametersT()
    entry.quantization.detailsType = model.schema.QuantizationDetails.BlockwiseQuantization
    entry.quantization.details = blocks
    inputs = [model.input(F32, (3, 64)), weights, model.weights(F32, 8)]
    model.op("FULLY_CONNECTED", inputs, model.tensor(F32), "FullyConnected")
    rows = model.input(I32, (3,), values=[7, 0, 2])
    model.op("EMBEDDING_LOOKUP", [rows, weights], model.tensor(F32))
    expected = Oracle(model.to_bytes(), resolver="BUILTIN_WITHOUT_DEFAULT_DELEGATES").run(
        model.feeds
    )
    assert_agree(qnn.compile(model.to_bytes()).run(model.feeds), expected)


def test_dynamic_range_of_zeros_gives_the_bias():
    model = Model()
    x = model.input(F32, (2, 8), values=[[0] * 8, range(8)])
    for asymmetric in (False, True):
        weights = model.weights(I8, (5, 8))
        inputs, fields = (
            [x, weights, model.bias(x, weights, 5)],
            {"asymmetricQuantizeInputs": asymmetric},
        )
        model.op("FULLY_CONNECTED", inputs, model.tensor(F32), "FullyConnected", **fields)
    check(model)


def classifier(open_axes):
    """Float in and out, with the shape arithmetic that the converter writes for an open batch."""
    model = Model()
    x = model.input(F32, (1, 8, 8, 3), open_axes=open_axes)
    x = model.op("QUANTIZE", [x], model.tensor(I8, 0.04))
    weights = model.weights(I8, (8, 3, 3, 3), 0, 0.003)
    window = {"padding": SAME, "strideH": 2, "strideW": 2}
    inputs, y = [x, weights, model.bias(x, weights, 8)], model.tensor(I8)
    x = model.op("CONV_2D", inputs, y, "Conv2D", fusedActivationFunction=RELU, **window)
    window = {"padding": VALID, "strideH": 1, "strideW": 1, "filterHeight": 2, "filterWidth": 2}
    x = model.op("AVERAGE_POOL_2D", [x], model.like(x), "Pool2D", **window)
    shape = model.op(
        "SHAPE", [x], model.tensor(I32), "Shape", outType=model.schema.TensorType.INT32
    )
    slicing = [shape, [0], [1], [1]]
    batch = model.op("STRIDED_SLICE", slicing, model.tensor(I32), "StridedSlice", shrinkAxisMask=1)
    shape = model.op("PACK", [batch, -1], model.tensor(I32, shape=(2,)), "Pack", valuesCount=2)
    x = model.op("RESHAPE", [x, shape], model.like(x))
    x = model.op("SOFTMAX", [x], model.tensor(I8, np.float32(1 / 256), -128), "Softmax", beta=1)
    model.op("DEQUANTIZE", [x], model.tensor(F32))
    return model


@pytest.mark.parametrize(
    ("open_axes", "shapes"),
    [((0,), [(1, 8, 8, 3), (5, 8, 8, 3)]), ((0, 1, 2), [(2, 7, 10, 3), (1, 6, 5, 3)])],
)
def test_open_sizes(open_axes, shapes):
    model = classifier(open_axes)
    content = model.to_bytes()
    compiled = qnn.compile(content)
    for shape in shapes:
        feeds = {"t0": model.random(F32, shape)}
        assert_agree(compiled.run(feeds), Oracle(content, {"t0": shape}).run(feeds))


def test_batch_of_a_model_without_signature_can_be_pinned():
    model = classifier(open_axes=())
    content, shapes = model.to_bytes(), {"t0": (3, 8, 8, 3)}
    feeds = {"t0": model.random(F32, shapes["t0"])}
    assert_agree(qnn.compile(content, shapes).run(feeds), Oracle(content, shapes).run(feeds))
    with pytest.raises(qnn.QnnError, match=r"'t0' has shape .* does not fit"):
        qnn.compile(content, {"t0": (1, 9, 8, 3)})


def test_average_pool_with_open_image_sizes():
    model = Model()
    x = model.input(I8, (1, 5, 6, 4), open_axes=(1, 2))
    window = {"padding": SAME, "strideH": 1, "strideW": 1, "filterHeight": 2, "filterWidth": 3}
    model.op("AVERAGE_POOL_2D", [x], model.like(x), "Pool2D", **window)
    check(model)


@pytest.mark.parametrize("size", [(1, 2), (7, 12), (16, 9)])
@pytest.mark.parametrize("dtype", [I8, U8])
def test_windows_resizing_and_means_with_open_image_sizes(dtype, size):
    """Importing succeeds only if one program serves all sizes."""
    model = Model()
    x = model.input(dtype, (1, *size, 4), open_axes=(1, 2))
    strides = {"padding": SAME, "strideH": 2, "strideW": 3}
    inputs = [
        x,
        model.weights(dtype, (5, 3, 3, 4)),
        model.constant([0] * 5, I32, x.scale * 0.01, 0),
    ]
    model.op("CONV_2D", inputs, model.tensor(dtype, 0.3), "Conv2D", **strides)
    for kind in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        model.op(kind, [x], model.like(x), "Pool2D", filterHeight=3, filterWidth=2, **strides)
    for kind in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
        for fields in ({"alignCorners": True}, {"halfPixelCenters": True}):
            model.op(kind, [x, [5, 11]], model.like(x), kind.title().replace("_", ""), **fields)
    for kind, ratio in [("MEAN", 0.3), ("MEAN", 1), ("MEAN", 3), ("SUM", 20)]:
        model.op(kind, [x, [1, 2]], model.tensor(dtype, np.float32(x.scale * ratio)), "Reducer")
    check_import(model)


def test_a_shape_that_is_an_input_specializes():
    model = Model()
    x = model.input(I8, (3, 4))
    model.op("RESHAPE", [x, model.input(I32, (2,), values=[6, 2])], model.like(x))
    compiled = qnn.compile(model.to_bytes())
    for shape in ([6, 2], [1, 12]):
        (y,) = compiled.run({**model.feeds, "t1": np.array(shape, I32)}).values()
        np.testing.assert_array_equal(y, model.feeds["t0"].reshape(shape), strict=True)
