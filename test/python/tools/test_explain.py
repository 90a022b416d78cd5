"""`qnn explain`, on models from several quantizers."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization as ortq

import qnn
from qnn._cli import main
from support import onnx_text
from support.float_networks import (
    Inspector,
    Network,
    attention_network,
    error,
    residual_network,
    samples,
)


class Reader(ortq.CalibrationDataReader):
    def __init__(self):
        self.samples = iter(samples())

    def get_next(self):
        return next(self.samples, None)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(residual_network().model(), "float.onnx")
    np.savez("data.npz", x=np.concatenate([feeds["x"] for feeds in samples()]))


@pytest.fixture
def explain(capsys):
    def run(model, *arguments):
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, "model.onnx")
            model = "model.onnx"
        assert main(["explain", str(model), *map(str, arguments), "--threads", "1", "--json"]) == 0
        report = json.loads(capsys.readouterr().out)
        return report, {layer["name"].removesuffix("_quant"): layer for layer in report["layers"]}

    return run


MEASURED = ("--inputs", "data.npz", "--float", "float.onnx")


def quantize_with(quantizer):
    if quantizer == "qnn":
        return qnn.quantize("float.onnx", "data.npz")
    net = residual_network()
    net.nodes[2].input[0] = "stem.out"  # ONNX Runtime's quantizer folds no batch norm
    del net.nodes[1]
    onnx.save(net.model(), "float.onnx")
    form, unsigned = getattr(ortq.QuantFormat, quantizer), ortq.QuantType.QUInt8
    ortq.quantize_static("float.onnx", "ort.onnx", Reader(), form, activation_type=unsigned)
    return onnx.load("ort.onnx")


def multiply(model, name, factor):
    (tensor,) = (tensor for tensor in model.graph.initializer if tensor.name == name)
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * factor, name))


def test_types_scales_fusion_time_and_error(explain):
    model = quantize_with("qnn")
    report, layers = explain(model, *MEASURED)
    products = [name for name, layer in layers.items() if layer["op"] in ("conv", "matmul")]
    assert products == ["stem", "first", "second", "last", "head"]
    assert {layers[name]["arithmetic"] for name in products} == {"integer"}
    assert "sum" in layers["second"]["fused_with"]

    graph = Inspector(model)
    _, scale, zero_point = graph.coding("mean")
    assert layers["last"]["output"] == {
        "dtype": "uint8",
        "granularity": "tensor",
        "scale": [scale, scale],
        "zero_point": [zero_point, zero_point],
    }
    weight_scales = graph.coding("last", 1)[1]
    assert layers["last"]["weights"]["scale"] == [weight_scales.min(), weight_scales.max()]
    assert sum(layer["time_share"] for layer in report["layers"]) == pytest.approx(1)
    assert all(layers[name]["milliseconds"] > 0 for name in products)

    measured = error(model, onnx.load("float.onnx"), samples())
    assert report["output_errors"]["head.out"] == pytest.approx(measured, rel=0.05)
    assert layers["head"]["snr_accumulated"] == pytest.approx(-20 * np.log10(measured), abs=0.5)
    assert min(layer["snr_alone"] for layer in report["layers"]) > 30
    assert layers["last"]["snr_alone"] > layers["last"]["snr_accumulated"] + 3
    assert report["samples"] == 8 and report["suggestions"] == []


@pytest.mark.parametrize("quantizer", ["qnn", "QDQ", "QOperator"])
@pytest.mark.parametrize("factor, remedy", [(1 / 8, "raise"), (30, "lower"), (1e4, "lower")])
def test_a_bad_scale_tops_the_ranking(explain, quantizer, factor, remedy):
    model = quantize_with(quantizer)
    multiply(model, f"first{'_clip' * (quantizer != 'QOperator')}.out_scale", factor)
    if quantizer == "QOperator":  # its bias is counted in steps of the input's scale
        (bias,) = (t for t in model.graph.initializer if t.name == "second.2_quantized")
        codes = np.rint(numpy_helper.to_array(bias) / factor).astype(np.int32)
        bias.CopyFrom(numpy_helper.from_array(codes, bias.name))
    for arguments in (MEASURED, MEASURED[:2]):
        report, layers = explain(model, *arguments)
        assert report["ranking"][0] == layers["first"]["name"]
        assert f"{remedy} its output scale" in report["suggestions"][0]["text"]
        assert (layers["first"]["rounding"]["saturated"] > 0.1) == (factor < 1)
        if arguments == MEASURED:  # what follows inherits the error, but is not blamed for it
            assert layers["last"]["snr_alone"] > 25 > layers["last"]["snr_accumulated"]


def test_a_bad_weight_scale_tops_the_ranking(explain):
    model = quantize_with("qnn")
    multiply(model, "second.1_scale", 0.25)
    report, _ = explain(model, *MEASURED)
    assert report["ranking"][0] == "second"
    assert "from its weights" in report["suggestions"][0]["text"]


def test_the_usual_noise_of_4_bits_is_not_called_a_fault(explain):
    text = "(int64[1, 64] ids) => (float[1, 64, 32] y) { x = Gather(t, ids) y = MatMul(x, w) }"
    original = onnx_text.model(text, t=onnx_text.floats(300, 64), w=onnx_text.floats(64, 32))
    onnx.save(original, "float.onnx")
    np.savez("data.npz", ids=np.arange(64)[None])
    report, layers = explain(qnn.quantize(original, bits=4), *MEASURED)
    assert [layer["weights"]["dtype"] for layer in layers.values()] == ["uint4", "uint4"]
    assert report["suggestions"] == []

    original.graph.initializer[1].CopyFrom(
        numpy_helper.from_array(0.7 * onnx_text.floats(64, 32), "w")
    )
    report, _ = explain(qnn.quantize(original, bits=4), *MEASURED)
    assert [x["layers"] for x in report["suggestions"] if "8 bits" in x["text"]] == [["y"]]


def test_a_scale_that_a_concat_needs_is_not_called_too_large(explain):
    net = Network()
    joined = net.op(
        "Concat", "join", net.conv("faint", "x", 4, 4), net.conv("loud", "x", 4, 4), axis=1
    )
    net.conv("last", joined, 8, 4)
    net.constants["loud.1"] *= 30
    report, _ = explain(qnn.quantize(net.model(), samples()), "--inputs", "data.npz")
    assert report["ranking"][0] == "faint"
    assert "shares its scale with a concat" in report["suggestions"][0]["text"]


def test_saturation_counts_what_is_out_of_range_but_not_a_folded_relu(explain):
    net = Network((1, 100))
    net.linear("last", net.op("Relu", "relu", "x"), 100, 2)
    model = qnn.quantize(net.model(), np.full((1, 100), 51, np.float32))
    np.save("data.npy", np.arange(-40, 60, dtype=np.float32)[None])
    report, _ = explain(model, "--inputs", "data.npy")
    assert report["layers"][0]["rounding"]["saturated"] == pytest.approx(0.08)


def test_scales_that_integer_operators_keep_to_themselves(explain):
    model = quantize_with("QOperator")
    _, layers = explain(model)
    constants = Inspector(model).constants
    assert layers["first"]["output"]["scale"][0] == constants["first.out_scale"]
    assert layers["first"]["weights"]["scale"][0] == pytest.approx(constants["first.1_scale"])
    assert layers["first"]["rounding"] is None and layers["first"]["snr_alone"] is None


def test_why_a_layer_is_in_float(explain):
    net = Network(opset=21)

    def rounded(name, x, scale, zero_point, **attributes):
        codes = net.op("QuantizeLinear", f"{name}_q", x, scale, zero_point, **attributes)
        return net.op("DequantizeLinear", f"{name}_dq", codes, scale, zero_point, **attributes)

    def conv(name, x):
        codes = net.op("DequantizeLinear", f"{name}_w", np.ones((4, 4, 3, 3), np.int8), step)
        return net.op("Conv", name, x, codes)

    step = np.float32(0.1)
    x = conv("weights_only", net.conv("plain", "x", 4, 4))
    x = net.conv("input_only", rounded("a", x, step, np.uint8(0)), 4, 4)
    x = conv("wide", rounded("b", x, step, np.int16(0)))
    conv("per_channel", rounded("c", x, np.float32([1, 2, 3, 4]), np.zeros(4, np.uint8), axis=1))
    report, layers = explain(net.model())
    assert {name: layer["reason"] for name, layer in layers.items()} == {
        "plain": "neither operand is quantized",
        "weights_only": "its input is not quantized",
        "input_only": "its weight tensor is not quantized",
        "wide": "its input is int16, and integer kernels take 8 bits",
        "per_channel": "its input has scales that vary along the values being summed",
    }
    assert "run in float because" in report["suggestions"][0]["text"]


def test_dynamic_quantization_on_samples_of_several_lengths(explain, tmp_path):
    onnx.save(attention_network().model(), "float.onnx")
    ortq.quantize_dynamic("float.onnx", "ort.onnx")
    (tmp_path / "data").mkdir()
    for length in (5, 9):
        np.savez(f"data/{length}.npz", **samples(1, (2, length, 16))[0])
    report, layers = explain("ort.onnx", "--inputs", "data", "--float", "float.onnx")
    assert report["samples"] == 4
    assert layers["query"]["inputs"][0]["granularity"] == "run time"
    assert (layers["query"]["arithmetic"], layers["scores"]["arithmetic"]) == ("integer", "float")
    assert min(layer["snr_alone"] for layer in report["layers"]) > 30


def test_tflite(explain, shared):
    models = shared / "models/tflite"
    codes = np.random.default_rng(0).normal(83, 4, (1, 49, 10, 1))  # 83 is the zero point
    np.save("data.npy", codes.astype(np.int8))
    arguments = ["--inputs", "data.npy", "--float", models / "kws_ref_model_float32.tflite"]
    report, _ = explain(models / "kws_ref_model.tflite", *arguments)
    convolutions = [layer for layer in report["layers"] if layer["op"] == "conv"]
    assert [layer["arithmetic"] for layer in convolutions] == ["integer"] * 9
    assert convolutions[0]["output"]["scale"][0] == pytest.approx(0.0787, rel=1e-3)
    assert min(layer["snr_alone"] for layer in convolutions) > 25


@pytest.mark.parametrize("name", ["calibrated", "uncalibrated"])
def test_mxnet_nodes_without_a_range_are_pointed_out(explain, shared, name):
    stem = shared / "models/mxnet" / name
    report, layers = explain(f"{stem}-symbol.json", "--inputs", f"{stem}.npz")
    first = layers["quantized_sg_mkldnn_conv_bn_act_0"]
    is_flagged = any("no calibrated range" in each["text"] for each in report["suggestions"])
    assert first["runtime_range"] == is_flagged == (name == "uncalibrated")
    assert first["arithmetic"] == "integer"
    if name == "calibrated":
        assert first["output"]["scale"][0] == pytest.approx(2.661524 / 255.5)


def test_the_table_keeps_names_from_steering_the_terminal(capsys):
    net = residual_network()
    net.nodes[0].name = "\x1b[2Jstem\n层"
    onnx.save(qnn.quantize(net.model(), samples(), exclude="last"), "model.onnx")
    assert main(["explain", "model.onnx", *MEASURED, "--json", "report.json"]) == 0
    text = capsys.readouterr().out
    assert "\x1b" not in text and "\\x1b[2Jstem\\n层" in text
    for part in ("dB alone", "u8*u8>u8", "in float: neither", "4 of 5", "most worth making"):
        assert part in text
    with open("report.json") as file:
        assert net.nodes[0].name in json.load(file)["ranking"]


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("--float other.onnx", "give the float model that this one was quantized from"),
        ("--float missing.onnx", "no such file"),
        ("--inputs wrong.npy", "but the model takes [1, 4, 10, 10]"),
        ("--html model.onnx", "is also an input"),
        ("--inputs data.npz --json data.npz", "is also an input"),
    ],
)
def test_refusals(capsys, arguments, message):
    onnx.save(qnn.quantize("float.onnx", method="dynamic"), "model.onnx")
    onnx.save(attention_network().model(), "other.onnx")
    np.save("wrong.npy", np.zeros((3, 3)))
    assert main(["explain", "model.onnx", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
