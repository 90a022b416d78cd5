"""Suffixes match in any letter case, and names from a model cannot steer the terminal."""

import shutil

import numpy as np
import onnx
import pytest

import qnn
from qnn._cli import main
from support.onnx_text import floats, model
from support.processes import TESTS

HOSTILE = "a\x1b[2J\r\x07\x9b\u202e\nforged"


@pytest.fixture
def hostile(tmp_path):
    proto = model("(float[n, 4] x) => (float[n, 4] y) { y = MatMul(x, w) }", w=floats(4, 4))
    graph, node = proto.graph, proto.graph.node[0]
    graph.input[0].name = node.input[0] = f"in {HOSTILE}"
    graph.output[0].name = node.output[0] = f"out {HOSTILE}"
    node.name = f"node {HOSTILE}"
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = HOSTILE
    onnx.save(proto, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def assert_harmless(text):
    assert "forged" in text and "\nforged" not in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "line",
    ["run", "bench --runs 1", "verify --layers", "profile --seconds 0.01", "explain", "ir"],
)
def test_reports_escape_names(hostile, line, capsys):
    command, *options = line.split()
    assert main([command, str(hostile), *options]) == 0
    assert_harmless(capsys.readouterr().out)


def test_errors_and_the_representation_escape_names(hostile, capsys):
    compiled = qnn.compile(hostile)
    assert_harmless(repr(compiled))
    with pytest.raises(qnn.QnnError) as caught:
        compiled.run({f"in {HOSTILE}": np.zeros(3, np.float32)})
    assert_harmless(str(caught.value))

    proto = onnx.load(hostile)
    proto.graph.node[0].op_type = HOSTILE.replace("\n", "")
    onnx.save(proto, hostile)
    assert main(["run", str(hostile)]) == 1
    assert_harmless(capsys.readouterr().err)


@pytest.mark.parametrize(
    ("symbol", "parameters"),
    [("net-symbol.JSON", "net-0000.params"), ("NET-SYMBOL.JSON", "NET-0000.PARAMS")],
)
def test_mxnets_files_in_capitals(tmp_path, symbol, parameters):
    samples = TESTS / "support/mxnet_models"
    shutil.copy(samples / "clipped-symbol.json", tmp_path / symbol)
    shutil.copy(samples / "clipped-0000.params", tmp_path / parameters)
    shapes = {"data": np.load(samples / "clipped.npz")["in:data"].shape}
    expected = str(qnn.import_model(samples / "clipped-symbol.json", shapes))
    assert str(qnn.import_model(tmp_path / symbol, shapes)) == expected
