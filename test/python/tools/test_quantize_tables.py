"""Embedding tables in 8 bits."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper

import qnn
from support.float_networks import Inspector, Network, distance, error, ort_outputs

IDS = [{"ids": np.random.default_rng(0).integers(0, 600, (1, 40))}]


def embedder(combine="Add"):
    """Rows of very unlike sizes, combined with rows that their positions pick."""
    net = Network()
    net.inputs = {}
    words = net.op("Gather", "words", net.normal(600, 32) * np.exp(net.normal(600, 1)), "ids")
    length = net.op("Gather", "length", net.op("Shape", "shape", "ids"), np.array(1))
    positions = net.op("Range", "positions", np.array(0), length, np.array(1))
    places = net.op("Gather", "places", net.normal(512, 32), positions)
    net.linear("head", net.op(combine, "both", words, places), 32, 8)
    model = net.model(words, "head_bias.out")
    model.graph.input.append(helper.make_tensor_value_info("ids", TensorProto.INT64, [1, "n"]))
    return onnx.shape_inference.infer_shapes(model)


def table_types(model):
    graph = Inspector(model)
    return [graph.constants[graph.nodes[name].input[0]].dtype for name in ("words", "places")]


def test_tables_are_narrow_in_the_file_and_in_the_compiled_model(tmp_path):
    original = embedder()
    for method in ("minmax", "dynamic"):
        model = qnn.quantize(original, IDS, method)
        onnx.checker.check_model(model, full_check=True)
        assert table_types(model) == [np.int8, np.int8]
        assert model.ByteSize() < original.ByteSize() / 3
        rows, wanted = (ort_outputs(each, IDS).reshape(40, 32) for each in (model, original))
        assert max(map(distance, rows, wanted)) < 0.01
    qnn.compile(original).save(tmp_path / "float.qnn")
    qnn.compile(model).save(tmp_path / "narrow.qnn")
    saved = (tmp_path / "float.qnn").stat().st_size - (tmp_path / "narrow.qnn").stat().st_size
    assert saved > 0.6 * original.ByteSize()


def test_rotations_and_excluded_tables_stay_in_float():
    assert table_types(qnn.quantize(embedder("Mul"), IDS)) == [np.int8, np.float32]
    assert table_types(qnn.quantize(embedder(), IDS, exclude="words")) == [np.float32, np.int8]


def test_a_budget_counts_the_tables_error():
    original = embedder()
    original.graph.node.append(helper.make_node("Mul", ["words.out"] * 2, ["square"]))
    original.graph.node.append(helper.make_node("Sin", ["square"], ["wave"]))
    original.graph.output[0].name = "wave"
    assert error(qnn.quantize(original, IDS), original, IDS) > 0.03
    model = qnn.quantize(original, IDS, max_error=0.03)
    notes = {entry.key: entry.value for entry in model.metadata_props}
    assert json.loads(notes["qnn.float_layers"]) == ["words", "places"]
    assert error(model, original, IDS) <= 0.03
