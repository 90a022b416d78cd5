"""The commands recognize TFLite and MXNet models by themselves."""

import re
from typing import NamedTuple

import numpy as np
import pytest

import qnn
from qnn._cli import main


class Sample(NamedTuple):
    path: str
    inputs: str
    shape: str
    runtime_ranges: int


@pytest.fixture(params=["tflite", "mxnet"])
def sample(request, shared, tmp_path):
    rng, inputs = np.random.default_rng(0), str(tmp_path / "in.npz")
    if request.param == "tflite":
        np.savez(inputs, input_1=rng.integers(-128, 128, (1, 49, 10, 1), np.int8))
        path = shared / "models/tflite/kws_ref_model.tflite"
        return Sample(str(path), inputs, "input_1=1x49x10x1", 0)
    np.savez(inputs, data=rng.standard_normal((1, 3, 32, 32), np.float32))
    path = shared / "models/mxnet/uncalibrated-symbol.json"
    return Sample(str(path), inputs, "data=1x3x32x32", 7)


def test_run_and_compile(sample, tmp_path):
    expected = qnn.compile(sample.path).run(dict(np.load(sample.inputs)))
    compiled, outputs = str(tmp_path / "m.qnn"), str(tmp_path / "out.npz")
    assert main(["compile", sample.path, "--shape", sample.shape, "-o", compiled]) == 0
    for model in (sample.path, compiled):
        assert main(["run", model, "--inputs", sample.inputs, "--outputs", outputs]) == 0
        np.testing.assert_equal(dict(np.load(outputs)), expected)


def test_ir(sample, capsys):
    assert main(["ir", sample.path, "--shape", sample.shape, "--stage", "fused"]) == 0
    assert capsys.readouterr().out.count("qnn.conv") >= 5


def test_verify(sample):
    assert main(["verify", sample.path, "--inputs", sample.inputs]) == 0


def test_profile(sample, capsys):
    assert main(["profile", sample.path, "--shape", sample.shape, "--seconds", "0.01"]) == 0
    assert "GMAC/s" in capsys.readouterr().out


def test_explain(sample, capsys):
    assert main(["explain", sample.path, "--inputs", sample.inputs]) == 0
    text = capsys.readouterr().out
    assert text.count("computed from the data at run time") == sample.runtime_ranges
    assert re.search(r"(\d+) of \1 convolutions and matmuls run in integers", text)


def test_a_missing_shape_is_asked_for(shared, capsys):
    assert main(["ir", str(shared / "models/mxnet/calibrated-symbol.json")]) != 0
    assert "--shape data=" in capsys.readouterr().err
