"""Weights in 4-bit blocks. ONNX Runtime, with its default settings, is the judge."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper

import qnn
from qnn._cli import main
from qnn._tools.quantize import saving
from qnn._tools.quantize.blocks import stages
from qnn._tools.quantize.graph import attribute
from support import float_decoders as decoders
from support.float_networks import Inspector, Network, attention_network, distance, samples

TOKENS = decoders.tokens(2, 512)
UNSEEN = decoders.decoder_feeds(decoders.tokens(64, 24, seed=1))


def run(model, feeds):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return ort.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0]


def off(model):
    p, q = (run(each, UNSEEN).astype(np.float64) for each in (decoders.decoder(), model))
    p, q = (x - np.logaddexp.reduce(x, -1, keepdims=True) for x in (p, q))
    return (np.exp(p) * (p - q)).sum(-1).mean()


def widths(model):
    nodes = (n for n in model.graph.node if n.op_type in ("MatMulNBits", "GatherBlockQuantized"))
    return {node.name: attribute(node, "bits", None) for node in nodes}


def correlated(count, width, seed):
    mixing = np.random.default_rng(0).normal(size=(width, width)) / np.arange(1, width + 1)[:, None]
    return (np.random.default_rng(seed).normal(size=(count, width)) @ mixing).astype(np.float32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return decoders.write_folder(tmp_path_factory.mktemp("decoder") / "float")


@pytest.fixture(scope="module")
def calibrated(folder):
    return qnn.quantize(folder, TOKENS)


def test_a_decoder_keeps_its_interface_and_one_copy_of_its_tied_table(calibrated):
    onnx.checker.check_model(calibrated, full_check=True)
    original = decoders.decoder()
    assert calibrated.graph.input == original.graph.input
    assert calibrated.graph.output == original.graph.output
    assert list(widths(calibrated).values()) == [4] * (2 + 6 * decoders.LAYERS)
    graph = Inspector(calibrated)
    assert graph.nodes["embed"].input[2] == graph.nodes["head"].input[2]
    assert max(x.size for x in graph.constants.values() if x.dtype == np.float32) == 96
    assert graph.producers[graph.nodes["0.key"].input[0]].name == "0.norm"
    assert distance(qnn.compile(calibrated).run(UNSEEN)["logits"], run(calibrated, UNSEEN)) < 0.02


def test_a_decoder_of_fused_operators_with_an_open_head_size(tmp_path):
    original = decoders.fused_decoder()
    folder = decoders.write_folder(tmp_path / "float", original)
    model = qnn.quantize(folder, [TOKENS[0, :200], TOKENS[1, :90]], output=tmp_path / "out")
    assert list(widths(model)) == ["x", "qkv", "out", "logits"]
    assert Inspector(model).nodes["logits"].input[0] == "normed"
    tokens = UNSEEN["input_ids"][:1]
    feeds = {
        name: decoders.decoder_feeds(tokens)[name] for name in (i.name for i in model.graph.input)
    }
    logits = qnn.LanguageModel(tmp_path / "out").sequence().feed(tokens[0].tolist())
    assert distance(logits, run(model, feeds)[0, -1]) < 0.02
    assert distance(run(model, feeds), run(original, feeds)) < 0.15


def test_samples_bring_a_decoder_closer(folder, calibrated):
    assert off(calibrated) < 0.75 * off(qnn.quantize(folder))


def test_the_command_writes_a_folder_from_text(
    folder, calibrated, tmp_path, capsys, require_module
):
    require_module("tokenizers")
    text, output = tmp_path / "text.txt", tmp_path / "out"
    text.write_text(decoders.as_text(TOKENS), encoding="utf-8-sig", newline="\r\n")
    assert main(["quantize", str(folder), "--calibration", str(text), "-o", str(output)]) == 0
    assert "13 matmuls have 4-bit weights, and 0 have 8" in capsys.readouterr().out
    names = sorted(path.name for path in output.iterdir())
    assert names == ["float.onnx", "genai_config.json", "tokenizer.json"]
    assert (output / "float.onnx").read_bytes() == calibrated.SerializeToString()


def test_activations_on_disk_and_another_order_give_the_same_bytes(folder, calibrated, monkeypatch):
    monkeypatch.setattr(stages, "_BYTES_IN_MEMORY", 0)
    assert qnn.quantize(folder, [decoders.decoder_feeds(TOKENS[::-1])]) == calibrated


def test_a_size_budget_is_kept_and_used(folder, calibrated, tmp_path):
    limit = calibrated.ByteSize() + 22_000
    model = qnn.quantize(folder, TOKENS, max_size=limit, output=tmp_path / "alone.onnx")
    assert limit - 3000 < (tmp_path / "alone.onnx").stat().st_size <= limit
    assert widths(model)["embed"] == widths(model)["head"] == 8
    assert off(model) < off(calibrated) / 2
    with pytest.raises(qnn.QnnError, match="max_size=1,000 bytes cannot be met: in 4 bits"):
        qnn.quantize(folder, TOKENS[:1, :8], max_size=1000)


def test_a_decoders_error_is_the_divergence_of_its_next_token(folder):
    rows = UNSEEN["input_ids"]
    model = qnn.quantize(folder, rows, max_error=0.005)
    (noted,) = (float(entry.value) for entry in model.metadata_props if entry.key == "qnn.error")
    assert noted <= 0.005 and off(model) == pytest.approx(noted, rel=0.4)
    assert set(widths(model).values()) == {4, 8}


def test_an_error_budget_gives_8_bits_to_the_sensitive_layer_alone():
    net = Network(("batch", 64))
    parts = [net.linear(name, "x", 64, 32) for name in ("quiet", "loud", "faint")]
    net.constants["loud.1"] *= 30
    net.op("Sum", "sum", *parts)
    data = samples(1, (256, 64))
    model = qnn.quantize(net.model(), data, bits=4, max_error=0.02)
    assert widths(model) == {"quiet": 4, "loud": 8, "faint": 4}
    (noted,) = (float(entry.value) for entry in model.metadata_props if entry.key == "qnn.error")
    assert noted <= 0.02 and distance(run(model, data[0]), run(net.model(), data[0])) <= 0.02
    with pytest.raises(qnn.QnnError, match="max_error=1e-05 cannot be met: with 3 matrices"):
        qnn.quantize(net.model(), data, bits=4, max_error=1e-5)


@pytest.mark.parametrize(
    "depth, options",
    [(128, {}), (96, {"zero_points": True}), (70, {"block_size": 16}), (40, {"block_size": 64})],
)
def test_compensation_lowers_a_products_error_on_new_data(depth, options):
    net = Network(("batch", depth))
    net.op("Gemm", "layer", "x", net.normal(48, depth), net.normal(48), transB=1, alpha=0.5)
    unseen = {"x": correlated(64, depth, seed=2)}

    def error(**more):
        model = qnn.quantize(
            net.model(), correlated(512, depth, 1)[None], bits=4, **options, **more
        )
        return distance(run(model, unseen), run(net.model(), unseen))

    assert error() < 0.5 * error(rounding="nearest") < 0.05


def test_the_range_search_beats_the_largest_weight():
    net = Network(("batch", 256))
    weights = net.normal(256, 32)
    net.op("MatMul", "layer", "x", weights)
    blocks = weights.reshape(8, 32, 32)
    scales = np.take_along_axis(blocks, np.abs(blocks).argmax(1)[:, None], 1) / -8
    plain = distance(np.clip(np.rint(blocks / scales), -8, 7) * scales, blocks)
    rows = {"x": np.eye(256, dtype=np.float32)}
    searched = distance(run(qnn.quantize(net.model(), bits=4), rows), weights)
    shifted = distance(run(qnn.quantize(net.model(), bits=4, zero_points=True), rows), weights)
    assert shifted < searched < 0.97 * plain


@pytest.mark.parametrize("factor", [0, 1e-12, 1e12])
def test_weights_that_halves_cannot_scale_and_inputs_that_are_always_zero(factor):
    net = Network(("batch", 64))
    net.op("MatMul", "layer", "x", net.normal(64, 16) * np.float32(factor))
    data = correlated(3, 64, seed=1) * (np.arange(64) % 3 > 0)
    unseen = {"x": correlated(8, 64, seed=2)}
    actual = run(qnn.quantize(net.model(), data, bits=4), unseen).astype(np.float64)
    expected = run(net.model(), unseen).astype(np.float64)
    assert np.linalg.norm(actual - expected) <= 0.15 * np.linalg.norm(expected)


def test_samples_of_many_lengths_and_excluded_nodes():
    data = [samples(1, (1 + n % 2, n, 16), seed=n)[0] for n in range(3, 9)]
    original = attention_network().model()
    model = qnn.quantize(original, data, bits=4, block_size=16, exclude="key")
    assert list(widths(model)) == ["query", "value", "head"]
    assert distance(run(model, data[0]), run(original, data[0])) < 0.15


@pytest.mark.parametrize("width, zero_points", [(64, False), (96, True), (70, True)])
def test_a_table_alone(width, zero_points):
    net = Network()
    net.inputs = {}
    net.op("Gather", "embed", net.normal(300, width) + 3, "ids")
    original = net.model()
    original.graph.input.append(helper.make_tensor_value_info("ids", TensorProto.INT64, ["n"]))
    original = onnx.shape_inference.infer_shapes(original)
    model, ids = qnn.quantize(original, bits=4, zero_points=zero_points), {"ids": np.arange(300)}
    assert distance(run(model, ids) - 3, run(original, ids) - 3) < 0.1
    np.testing.assert_allclose(qnn.compile(model).run(ids)["embed.out"], run(model, ids), atol=1e-6)


def test_a_model_past_onnxs_limit_gets_a_data_file(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_MOST_INLINE_BYTES", 0)
    model = qnn.quantize(folder, output=tmp_path / "out")
    assert (tmp_path / "out/float.onnx.data").stat().st_size >= decoders.WORDS * decoders.WIDTH / 2
    saved = onnx.load(tmp_path / "out/float.onnx")
    np.testing.assert_array_equal(run(saved, UNSEEN), run(model, UNSEEN))


@pytest.mark.parametrize(
    "data, options, message",
    [
        (None, {"bits": 3}, "bits must be one of 4, 8"),
        (None, {"block_size": 48}, "block_size must be one of"),
        (None, {"bits": 4, "method": "mse"}, "method applies only with bits=8"),
        (None, {"bits": 8, "max_size": 1e6}, "max_size applies only with bits=4"),
        (None, {"max_size": 1e6}, "max_size needs calibration samples"),
        (None, {"exclude_types": ["MatMul", "Gather"]}, "nothing to quantize"),
        (TOKENS + 400, {}, "node 'embed' for a row past the 400"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(folder, data, options, message):
    with pytest.raises(qnn.QnnError, match=message):
        qnn.quantize(folder, data, **options)


def test_bad_folders(folder, tmp_path):
    for output in (folder, folder / "float.onnx"):
        with pytest.raises(qnn.QnnError, match="is also an input"):
            qnn.quantize(folder, output=output)
    with pytest.raises(qnn.QnnError, match=r"holds no model\.onnx"):
        qnn.quantize(tmp_path)
    (tmp_path / "genai_config.json").write_text('{"model": {"decoder": {"filename": "../m.onnx"}}}')
    with pytest.raises(qnn.QnnError, match="outside its folder"):
        qnn.quantize(tmp_path)


def test_a_new_folder_replaces_nothing_that_was_not_named(folder, tmp_path):
    (tmp_path / "tokenizer.json").write_text("mine")
    for output, message in [
        (tmp_path, "tokenizer.json would be replaced"),
        (tmp_path / "m.gguf", "stands for a GGUF model"),
    ]:
        with pytest.raises(qnn.QnnError, match=message):
            qnn.quantize(folder, output=output)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    for block_size in (32, 64):  # its own earlier result may be
        model = qnn.quantize(folder, output=tmp_path / "out", block_size=block_size)
    assert (tmp_path / "out/float.onnx").read_bytes() == model.SerializeToString()


def test_the_onnx_folder_of_a_repository_gets_the_files_above_it(tmp_path):
    (tmp_path / "repo/onnx").mkdir(parents=True)
    onnx.save(decoders.decoder(), tmp_path / "repo/onnx/model.onnx")
    decoders.write_tokenizer(tmp_path / "repo/tokenizer.json")
    qnn.quantize(tmp_path / "repo/onnx", output=tmp_path / "out")
    assert (tmp_path / "out/tokenizer.json").exists() and (
        tmp_path / "out/onnx/model.onnx"
    ).exists()
