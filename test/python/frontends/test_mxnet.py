"""MXNet models against the outputs that MXNet itself saved."""

import json
import random
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import qnn
from qnn._compiler import targets
from qnn._frontends.mxnet import supported_ops
from qnn._frontends.mxnet.params import read_params
from qnn._ir import reading
from support.programs import steps_of

MODELS = Path(__file__).parents[1] / "support/mxnet_models"
SHAPES = {"data": (2, 3, 10, 10)}


def load(name):
    """The symbol's path, the feeds, MXNet's outputs and those of the float network."""
    with np.load(MODELS / f"{name}.npz") as saved:
        feeds, outputs, floats = (
            {key.removeprefix(kind): saved[key] for key in saved if key.startswith(kind)}
            for kind in ("in:", "out:", "float:")
        )
    return MODELS / f"{name}-symbol.json", feeds, outputs, list(floats.values())


def distance(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    return np.linalg.norm(actual - expected) / (np.linalg.norm(expected) or 1)


def runtime_ranges(module):
    attributes = reading.main_function(module).attributes
    if "qnn.runtime_ranges" not in attributes:
        return []
    return [name.value for name in attributes["qnn.runtime_ranges"]]


@pytest.mark.parametrize("name", ["calibrated", "uncalibrated"])
def test_sample_matches_mxnet_on_every_target(shared, name):
    path = shared / "models/mxnet" / f"{name}-symbol.json"
    with np.load(path.with_name(f"{name}.npz")) as saved:
        feeds, expected = {"data": saved["data"]}, saved["output"]
    results = [qnn.compile(path, target=target).run(feeds) for target in targets.runnable()]
    (first,), *others = (result.values() for result in results)
    assert distance(first, expected) < 1e-5
    assert all(np.array_equal(first, other) for (other,) in others)


@pytest.mark.parametrize("name", ["calibrated", "uncalibrated"])
def test_sample_runs_on_integer_kernels(shared, name):
    path = shared / "models/mxnet" / f"{name}-symbol.json"
    steps = steps_of(qnn.import_model(path, {"data": (1, 3, 32, 32)}))
    integer_nodes = {node for step in steps if step.integer for node in step.nodes}
    layers = {n["name"] for n in json.loads(path.read_text())["nodes"] if n["op"].startswith("_sg")}
    assert len(layers) == 6 and layers <= integer_nodes


@pytest.mark.parametrize(
    "name",
    [
        "mobile",
        "mobile_per_channel",
        "mobile_uncalibrated",
        "residual",
        "quantized_operators",
        "float_operators",
        "float_fused",
        "edge_cases",
    ],
)
def test_matches_mxnet(name):
    path, feeds, expected, _ = load(name)
    actual = qnn.compile(path).run(feeds)
    assert list(actual) == list(expected)
    assert {k: d for k, y in expected.items() if not (d := distance(actual[k], y)) < 1e-5} == {}


@pytest.mark.parametrize("name", ["unfused", "unsigned_shortcut", "clipped"])
def test_follows_the_float_network_where_mxnet_is_broken(name):
    path, feeds, saved, floats = load(name)
    actual = qnn.compile(path).run(feeds)
    for (output, wrong), right in zip(saved.items(), floats, strict=True):
        assert distance(actual[output], right) < 0.03
        assert distance(wrong, right) > 0.5 or distance(actual[output], wrong) < 1e-5


def test_every_supported_operator_is_in_some_model():
    graphs = [json.loads(path.read_text()) for path in MODELS.glob("*-symbol.json")]
    assert set(supported_ops()) - {node["op"] for g in graphs for node in g["nodes"]} == set()


@pytest.mark.parametrize("name", ["detector", "detection_operators"])
def test_a_detection_tail_matches_mxnet(name):
    path, feeds, expected, _ = load(name)
    actual = qnn.compile(path).run(feeds)
    assert {k: d for k, y in expected.items() if not (d := distance(actual[k], y)) < 1e-5} == {}


def test_the_network_before_an_unsupported_operator_runs(tmp_path):
    source, feeds, expected, _ = load("detector")
    shutil.copy(MODELS / "detector-0000.params", tmp_path)
    path = tmp_path / source.name
    path.write_text(source.read_text().replace("MultiBoxPrior", "Proposal"))
    message = r"'anchors': _contrib_Proposal is not supported.*outputs=\[.*'scores_output'"
    with pytest.raises(qnn.QnnError, match=message):
        qnn.compile(path)
    boxes = list(expected)[2]
    actual = qnn.compile(path, outputs=["scores", boxes]).run(feeds)
    assert distance(actual["scores"], expected["scores_output"]) < 1e-5
    assert distance(actual[boxes], expected[boxes]) < 1e-5


def test_uncalibrated_ranges_follow_each_call():
    path, feeds, _, _ = load("mobile_uncalibrated")
    ends = ["data_quantize_output1", "data_quantize_output2"]
    model = qnn.compile(path, outputs=ends)
    for data in (feeds["data"], feeds["data"] * 100, -abs(feeds["data"][:1]) / 50):
        extent = abs(data).max()
        assert [end.item() for end in model.run({"data": data}).values()] == [-extent, extent]


def test_uncalibrated_zeros_keep_the_bias():
    path, feeds, _, _ = load("clipped")
    model, data = qnn.compile(path), feeds["data"]
    (zeros,), (faint,) = (model.run({"data": data * factor}).values() for factor in (0, 1e-3))
    assert zeros.any() and distance(zeros, faint) < 0.03


def test_only_uncalibrated_nodes_are_marked():
    assert runtime_ranges(qnn.import_model(load("mobile")[0], SHAPES)) == []
    path = load("mobile_uncalibrated")[0]
    nodes = json.loads(path.read_text())["nodes"]
    expected = [
        n["name"] for n in nodes if n["op"] in ("_contrib_quantize_v2", "_contrib_requantize")
    ]
    assert runtime_ranges(qnn.import_model(path, SHAPES)) == expected


def test_the_input_shape_is_asked_for_by_name():
    with pytest.raises(qnn.QnnError, match=r"no input shape.*'data'"):
        qnn.import_model(load("mobile")[0])
    model = qnn.compile(load("mobile")[0])
    assert [spec.name for spec in (*model.inputs, *model.outputs)] == ["data", *load("mobile")[2]]


def test_the_batch_may_stay_open():
    path, feeds, expected, _ = load("mobile")
    model = qnn.compile(path, {"data": (None, 3, 10, 10)})
    ((name, rows),) = expected.items()
    assert distance(model.run({"data": feeds["data"][[1, 0, 1]]})[name], rows[[1, 0, 1]]) < 1e-5


@pytest.fixture
def copy(tmp_path):
    """The paths of a symbol file and a params file that a test may damage."""
    return [
        Path(shutil.copy(MODELS / f"mobile-{part}", tmp_path))
        for part in ("symbol.json", "0000.params")
    ]


def test_params_of_another_epoch_are_found_unless_there_are_several(copy):
    symbol, params = copy
    later = params.rename(params.with_name("mobile-0012.params"))
    qnn.import_model(symbol, SHAPES)
    shutil.copy(later, later.with_name("mobile-0013.params"))
    with pytest.raises(qnn.QnnError, match=r"mobile-0012\.params, mobile-0013\.params"):
        qnn.import_model(symbol, SHAPES)


def test_a_missing_params_file_is_named(copy):
    copy[1].unlink()
    with pytest.raises(qnn.QnnError, match=r"mobile-0000\.params .* is missing"):
        qnn.compile(copy[0])


def test_params_of_another_model_are_not_taken_for_inputs(copy):
    shutil.copy(MODELS / "residual-0000.params", copy[1])
    with pytest.raises(qnn.QnnError, match=r"needs the parameter 'convolution0_weight'"):
        qnn.compile(copy[0])


def test_a_custom_operator_is_named(copy):
    graph = json.loads(copy[0].read_text())
    graph["nodes"][-1] |= {"op": "Custom", "attrs": {"op_type": "proposal"}}
    copy[0].write_text(json.dumps(graph))
    with pytest.raises(qnn.QnnError, match="custom operator 'proposal' is not supported"):
        qnn.compile(copy[0])


@pytest.mark.parametrize(
    "header", [struct.pack("<III", 2, 1, 2), struct.pack("<IIqq", 0xF993FAC8, 2, 1, 2)]
)
def test_older_params_layouts(tmp_path, header):
    array = header + struct.pack("<iiiff", 1, 0, 0, 1.5, -2)
    content = struct.pack("<QQQ", 0x112, 0, 1) + array + struct.pack("<QQ", 1, 5) + b"arg:w"
    (tmp_path / "old.params").write_bytes(content)
    assert read_params(tmp_path / "old.params")["w"].tolist() == [[1.5, -2]]


@pytest.mark.parametrize("which", [0, 1])
def test_a_cut_off_file_is_refused(copy, which):
    content = copy[which].read_bytes()
    for end in [1, len(content) - 2, *random.Random(0).sample(range(1, len(content) - 2), 20)]:
        copy[which].write_bytes(content[:end])
        with pytest.raises(qnn.QnnError, match=rf"{copy[which].name} is cut off"):
            qnn.import_model(copy[0], SHAPES)


TEXTS = ["", "0", "-1", "1", "2", "True", "None", "nan", "inf", "1e38", "()", "(0, 0)", "(1,)"]
TEXTS += ["(-1, 2)", "(3, 3, 3)", "(None, 1)", "999999999999", "(65536, 65536)", "relu", "\ud800"]


def damage_graph(graph, rng):
    graph = rng.choice(
        [graph, graph, *(g for n in graph["nodes"] for g in n.get("subgraphs", [])[:1])][:4]
    )
    node = rng.choice([node for node in graph["nodes"] if node["op"] != "null"])
    match rng.randrange(7):
        case 0:
            node["op"] = rng.choice(sorted(supported_ops()))
        case 1:
            rng.choice(node["inputs"])[rng.randrange(2)] = rng.randrange(-1, len(graph["nodes"]))
        case 2:
            node["inputs"].pop(rng.randrange(len(node["inputs"])))
        case 3:
            node[rng.choice(sorted(node))] = rng.choice([None, 1, "", [], {}, [[]]])
        case _ if node.get("attrs"):
            node["attrs"][rng.choice(sorted(node["attrs"]))] = rng.choice(TEXTS)


def damage_params(content, rng):
    """Mostly in the arrays' headers, where the lengths are."""
    data = bytearray(content)
    start = max(data.find(struct.pack("<I", 0xF993FAC9), rng.randrange(len(data))), 0)
    data[min(start + rng.randrange(64), len(data) - 1)] = rng.choice([0, 1, 2, 5, 127, 255])
    return data


def import_mutant(source, folder, shapes, seed):
    rng, graph = random.Random(seed), json.loads(source.read_text())
    params = source.with_name(source.name.replace("symbol.json", "0000.params")).read_bytes()
    if rng.random() < 0.3:
        params = damage_params(params, rng)
    else:
        damage_graph(graph, rng)
    (folder / "m-symbol.json").write_text(json.dumps(graph))
    (folder / "m-0000.params").write_bytes(params)
    try:
        return qnn.import_model(folder / "m-symbol.json", shapes)
    except qnn.QnnError:
        return None


@pytest.mark.parametrize("name", ["calibrated", "uncalibrated"])
def test_mutated_samples_import_or_are_refused(shared, tmp_path, name):
    source, shapes = shared / "models/mxnet" / f"{name}-symbol.json", {"data": (1, 3, 32, 32)}
    refused = [import_mutant(source, tmp_path, shapes, seed) is None for seed in range(60)]
    assert any(refused) and not all(refused)


@pytest.mark.parametrize("name", ["quantized_operators", "float_operators", "detection_operators"])
def test_mutated_operators_import_or_are_refused(tmp_path, name):
    source, feeds, _, _ = load(name)
    shapes = {"data": feeds["data"].shape}
    refused = [import_mutant(source, tmp_path, shapes, seed) is None for seed in range(40)]
    assert any(refused) and not all(refused)
