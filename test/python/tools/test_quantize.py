"""What `qnn.quantize` writes. ONNX Runtime is the judge of what those models compute."""

import json
import re

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper

import qnn
from support.float_networks import (
    Inspector,
    Network,
    attention_network,
    distance,
    error,
    float_products_in_qnn,
    ort_outputs,
    residual_network,
    samples,
)


def quantized(net, data=None, *outputs, tolerance=0.04, **options):
    """Quantizes, checks the result against the float model, and opens it for inspection."""
    model, data = net.model(*outputs), data or samples(shape=net.inputs["x"])
    result = qnn.quantize(model, data, **options)
    onnx.checker.check_model(result, full_check=True)
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    expected = ort_outputs(model, data)
    for optimized in (False, True):
        assert distance(ort_outputs(result, data, optimized), expected) < tolerance
    graph = Inspector(result)
    for node in result.graph.node:
        if node.op_type == "DequantizeLinear" and node.input[1] in graph.constants:
            scale = graph.constants[node.input[1]]
            assert np.isfinite(scale).all() and (scale >= np.finfo(np.float32).tiny).all()
    graph.model = result
    return graph


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "percentile", "activations": "int8"},
        {"method": "entropy", "fuse": False},
        {"method": "mse", "per_channel": False, "rounding": "nearest"},
        {"method": "dynamic"},
    ],
    ids=str,
)
def test_every_method_gives_a_model_that_runs_in_integers(options):
    net = residual_network()
    graph = quantized(net, **options)
    assert graph.float_products() == []
    assert float_products_in_qnn(graph.model) == []
    feeds = samples(1, seed=2)
    (output,) = qnn.compile(graph.model).run(feeds[0]).values()
    assert distance(output, ort_outputs(net.model(), feeds)) < 0.04
    assert graph.coding("first", 1)[1].shape == ((8,) if options.get("per_channel", True) else ())
    if options.get("method") != "dynamic":
        assert graph.coding("first")[2].dtype == options.get("activations", "uint8")


def test_values_are_rounded_only_between_kernels():
    graph = quantized(residual_network())
    assert not {"BatchNormalization", "Relu", "Clip"} & set(graph.types)
    assert (graph.is_coded("sum", 0), graph.is_coded("sum", 1)) == (False, True)
    assert graph.coding("pool")[1:] == graph.coding("first")[1:] == graph.coding("sum", 1)[1:]
    assert graph.producers["head.out"].op_type == "Gemm"
    input_scale, weight_scale, bias_scale = (graph.coding("first", i)[1] for i in range(3))
    np.testing.assert_array_equal(bias_scale, input_scale * weight_scale)
    assert quantized(residual_network(), fuse=False).is_coded("sum", 0)


@pytest.mark.parametrize("gain, shared", [(1, True), (30, False)])
def test_a_concat_shares_parameters_unless_another_reader_would_suffer(gain, shared):
    net = Network()
    small = net.conv("small", "x", 4, 4)
    large = net.conv("large", small, 4, 4)
    net.constants["large.1"] *= gain / 1.5
    joined = net.norm("norm", net.op("Concat", "join", small, large, axis=1), 8)
    net.conv("last", net.op("Relu", "relu", joined), 8, 4)
    graph = quantized(net)
    assert graph.coding("join", 1)[1:] == graph.coding("norm")[1:]
    assert (graph.coding("join", 0)[1:] == graph.coding("norm")[1:]) == shared


def test_a_wide_concat_does_not_coarsen_a_tensor_through_an_upsampling():
    net = Network()
    small = net.conv("small", "x", 4, 4)
    wide = net.op("ConvTranspose", "wide", small, net.normal(4, 4, 2, 2) * 20, strides=[2, 2])
    doubled = net.op("Resize", "doubled", small, "", np.float32([1, 1, 2, 2]))
    net.conv("last", net.op("Concat", "join", doubled, wide, axis=1), 8, 4)
    graph = quantized(net)
    assert graph.coding("wide")[1] < graph.coding("last")[1] / 10
    assert float_products_in_qnn(graph.model) == []


def test_an_activation_stays_where_saturation_cannot_do_its_work():
    net = Network()
    positive = net.op("Relu", "relu", net.conv("left", "x", 4, 4))
    capped = net.op("Clip", "clip", net.conv("middle", "x", 4, 4), np.float32(-9), np.float32(1))
    joined = net.op("Concat", "join", positive, capped, net.conv("right", "x", 4, 4), axis=1)
    net.conv("last", joined, 12, 4)
    assert {"relu", "clip"} <= quantized(net).nodes.keys()


def test_outputs_of_unlike_ranges_are_not_forced_onto_one_scale():
    net = Network()
    scores = net.op("Sigmoid", "scores", net.conv("classes", "x", 4, 4))
    boxes = net.op("Mul", "boxes", net.conv("places", "x", 4, 4), np.float32(640))
    net.op("Concat", "join", scores, boxes, axis=1)
    graph = quantized(net)
    assert not graph.is_coded("join", 0) and not graph.is_coded("join", 1)


def test_a_tensor_that_is_also_an_output_keeps_its_float_value():
    net = Network()
    inner = net.conv("first", "x", 4, 4)
    last = net.conv("last", net.op("Relu", "relu", net.norm("norm", inner, 4)), 4, 4)
    graph = quantized(net, None, inner, "relu.out", last)
    assert [graph.producers[name].name for name in (inner, "relu.out")] == ["first", "relu"]


def test_every_form_of_product():
    net = Network((2, 4, 9, 9))
    x = net.conv("depthwise", "x", 4, 8, group=4, auto_pad="SAME_LOWER", strides=[2, 2])
    x = net.conv("dilated", x, 8, 8, group=2, dilations=[2, 1], pads=[2, 0, 1, 1])
    x = net.op("ConvTranspose", "up", x, net.normal(8, 3, 2, 2), group=2, strides=[2, 2])
    x = net.op("Reshape", "line", net.norm("up_norm", x, 6), np.array([2, 6, 64]))
    x = net.op("Conv", "along", x, net.normal(5, 6, 4), strides=[4])
    x = net.op("Flatten", "flat", net.op("MatMul", "left", net.normal(3, 5), x))
    x = net.op("Gemm", "scaled", x, net.normal(48, 7), net.normal(1, 7), alpha=0.1, beta=30.0)
    x = net.op("Transpose", "turn", net.norm("gemm_norm", x, 7))
    turned = net.op("Transpose", "turned_weights", net.op("Identity", "same", net.normal(7, 6)))
    net.op("Gemm", "computed", x, turned, net.normal(2, 6), transA=1, transB=1)
    graph = quantized(net, tolerance=0.06)
    assert graph.float_products() == []
    assert "BatchNormalization" not in graph.types
    assert graph.coding("computed", 1)[0].dtype == np.uint8


@pytest.mark.parametrize("method", ["minmax", "dynamic"])
def test_attention_with_samples_of_many_lengths(method):
    data = [samples(1, (1 + n % 2, n, 16), seed=n)[0] for n in range(3, 9)]
    graph = quantized(attention_network(), data, method=method)
    assert graph.float_products() == (["scores", "mix"] if method == "dynamic" else [])
    assert len(float_products_in_qnn(graph.model)) == len(graph.float_products())
    assert not graph.is_coded("softmax") and not graph.is_coded("sum")


def test_old_opsets_unnamed_nodes_and_initializers_as_inputs():
    net = Network(opset=9)
    net.conv("last", net.op("Clip", "clip", net.conv("first", "x", 4, 4), min=0.0, max=1.0), 4, 4)
    model = net.model()
    model.ir_version = 3
    for node in model.graph.node:
        node.name = ""
    for name, array in net.constants.items():
        model.graph.input.append(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape)
        )
    before = model.SerializeToString()
    result = qnn.quantize(model, samples())
    assert model.SerializeToString() == before
    onnx.checker.check_model(result, full_check=True)
    assert [value.name for value in result.graph.input] == ["x"]
    assert error(result, model, samples()) < 0.03


def test_nodes_are_excluded_by_name_or_type():
    graph = quantized(residual_network(), exclude="first", exclude_types=["Gemm", "LSTM"])
    assert graph.float_products() == ["first", "head"]
    assert not graph.is_coded("first") and not graph.is_coded("head")


@pytest.mark.parametrize("per_channel", [True, False])
def test_dead_channels_constant_tensors_and_tiny_weights(per_channel):
    net = Network()
    dead = net.op("Relu", "dead", net.conv("negative", "x", 4, 4))
    x = net.op(
        "Concat", "join", net.conv("after_dead", dead, 4, 4), net.conv("tiny", "x", 4, 4), axis=1
    )
    net.conv("last", net.op("Add", "sum", net.conv("zero", x, 8, 8), x), 8, 4)
    net.constants["negative.2"][:] = -100
    net.constants["zero.1"][:] = 0
    net.constants["tiny.1"] *= np.float32([0, 1e-12, 1e-30, 1e-42])[:, None, None, None]
    graph = quantized(net, per_channel=per_channel)
    codes, scale, _ = graph.coding("tiny", 2)
    assert np.abs(codes).max() < 2**30
    np.testing.assert_allclose(codes * scale, net.constants["tiny.2"], atol=1e-6)
    feeds = samples(1)
    (output,) = qnn.compile(graph.model).run(feeds[0]).values()
    assert distance(output, ort_outputs(net.model(), feeds)) < 0.04


def coarse_layer(op_type, shape, **attributes):
    """A layer whose weights are the only source of error, and smooth images with a mean."""
    net = Network((1, 4, 6, 6))
    net.op(op_type, "layer", "x", net.normal(*shape), **attributes)
    random = np.random.default_rng(0)
    images = random.integers(50, 200, (16, 1, 4, 1, 1)) + random.integers(0, 9, (16, 1, 4, 6, 6))
    images[:, :, 0] -= 50
    images[0, 0, 0, 0, 0] = 255  # so the scale is 1
    return net.model(), [{"x": image.astype(np.float32)} for image in images]


@pytest.mark.parametrize(
    "op_type, shape, attributes",
    [
        ("Conv", (8, 2, 3, 3), {"group": 2, "pads": [2, 0, 1, 1], "dilations": [2, 1]}),
        ("Conv", (8, 4, 3, 3), {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
        ("ConvTranspose", (4, 4, 2, 2), {"group": 2, "strides": [2, 2]}),
    ],
)
def test_bias_correction_removes_each_channels_mean_error(op_type, shape, attributes):
    model, data = coarse_layer(op_type, shape, **attributes)

    def worst_mean(**options):
        errors = ort_outputs(qnn.quantize(model, data, **options), data) - ort_outputs(model, data)
        return np.abs(errors.reshape(len(data), 8, -1).mean(axis=(0, 2))).max()

    assert worst_mean() < worst_mean(bias_correction=False) / 30


def test_compensated_rounding_lowers_the_error():
    model, data = coarse_layer("Conv", (32, 4, 3, 3))
    nearest = error(qnn.quantize(model, data, rounding="nearest"), model, data)
    assert error(qnn.quantize(model, data), model, data) < nearest / 2


def test_clipping_methods_give_up_the_tails():
    net = Network((1, 4, 100, 100))
    net.conv("conv", "x", 4, 2, 1)
    random = np.random.default_rng(0)
    values = random.laplace(size=(30, 1, 4, 100, 100)).astype(np.float32)
    values.sort(axis=0)  # so that the histogram has to grow as samples arrive
    values = values[np.argsort(np.abs(values).max(axis=(1, 2, 3, 4)))]

    def width(method, **options):
        model = qnn.quantize(net.model(), values, method, **options)
        return Inspector(model).coding("conv")[1] * 255

    full = np.ptp(values)
    assert width("minmax") == pytest.approx(full)
    assert width("percentile", percentile=100) == pytest.approx(full)
    wanted = np.ptp(np.percentile(values, [0.1, 99.9]))
    assert width("percentile", percentile=99.9) == pytest.approx(wanted, rel=0.002)
    assert wanted < width("entropy") < 0.9 * full
    # For a Laplace distribution and 8 bits, the least squared error comes at 9.9 on each side.
    assert width("mse") == pytest.approx(19.8, rel=0.06)


def fragile_network():
    """Two layers read a tensor with one huge channel, which they ignore."""
    net, x = Network(), "x"
    for index in range(6):
        x = net.op("Relu", f"relu{index}", net.conv(f"conv{index}", x, 4 if x == "x" else 8, 8))
    for index, size in ((1, 100), (4, 400)):
        net.constants[f"conv{index - 1}.2"][0] = size
        net.constants[f"conv{index}.1"][:, 0] = 0
    return net.model()


@pytest.mark.parametrize("method", ["minmax", "dynamic"])
def test_a_budget_leaves_only_the_sensitive_layers_in_float(method):
    model, data = fragile_network(), samples()
    assert error(qnn.quantize(model, data, method), model, data) > 0.2
    result = qnn.quantize(model, iter(data), method, max_error=0.04)
    onnx.checker.check_model(result, full_check=True)
    assert Inspector(result).float_products() == ["conv1", "conv4"]
    notes = {entry.key: entry.value for entry in result.metadata_props}
    assert json.loads(notes["qnn.float_layers"]) == ["conv4", "conv1"]
    assert error(result, model, data) == pytest.approx(float(notes["qnn.error"]), rel=0.1)
    assert float(notes["qnn.error"]) <= 0.04


def test_a_budget_that_is_already_met_changes_nothing():
    model = residual_network().model()
    assert (
        qnn.quantize(model, samples(), max_error=0.5).graph == qnn.quantize(model, samples()).graph
    )


def test_a_budget_that_cannot_be_met_says_so():
    with pytest.raises(
        qnn.QnnError, match=r"max_error=1e-07 cannot be met.* 6 of 7 layers in float"
    ):
        qnn.quantize(residual_network().model(), samples(2), max_error=1e-7)


def test_a_zoo_model_is_closer_to_float_than_onnx_runtimes(zoo):
    original, peer = (onnx.load(zoo(name)) for name in ("resnet18_float", "resnet18_qdq"))
    photo = np.load(zoo("resnet18_float").with_suffix(".npz"))["input"]
    result = qnn.quantize(original, [photo, photo[..., ::-1]])
    assert Inspector(result).float_products() == []
    moved = [{"input": np.roll(photo, 11, axis=3)}]
    assert error(result, original, moved) < 0.8 * error(peer, original, moved)


@pytest.mark.parametrize("options", [{}, {"activations": "int8"}, {"weights": "int7"}], ids=str)
def test_products_do_not_saturate_in_onnx_runtimes_default_settings(options):
    net = Network((1, 16, 6, 6))
    net.conv("last", net.op("Conv", "bright", "x", 1 + net.normal(4, 16, 1, 1) / 20), 4, 4)
    data = [{"x": 1 - np.abs(feeds["x"]) / 10} for feeds in samples(shape=(1, 16, 6, 6))]
    model = qnn.quantize(net.model(), data, **options)
    (output,) = ort.InferenceSession(model.SerializeToString()).run(None, data[0])
    assert distance(output, ort_outputs(net.model(), data[:1])) < 0.02
    # Only x86 without VNNI would show it, where it adds two products with int8 weights in 16 bits.
    codes = Inspector(model).coding("bright", 1)[0]
    assert codes.dtype == np.uint8 or 2 * 255 * int(np.abs(codes).max()) < 2**15


def test_unsigned_weights_cost_qnn_nothing():
    def code(weights):
        model = qnn.quantize(residual_network().model(), samples(2), weights=weights)
        lowered = qnn.lower(qnn.import_model(model), to="vector", target="avx2")
        return re.sub(r"blob_\d+", "blob", str(lowered))

    assert code("uint8") == code("int8")
