import json

import numpy as np
import onnx
import pytest

import qnn
from qnn._cli import main
from qnn._tools import profile, timing

HOSTILE_NAME = 'the "float" product \x1b[2J'


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """An integer matmul of 24 x 64 x 32, then a float one of 24 x 32 x 8."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        g (uint8[n, 64] x) => (float[n, 8] y) {
            [integer_product] sums = MatMulInteger(x, w)
            [cast] real = Cast<to = 1>(sums)
            y = MatMul(real, v)
        }""")
    rng = np.random.default_rng(0)
    model.graph.initializer.extend(
        [
            onnx.numpy_helper.from_array(rng.integers(-128, 128, (64, 32), np.int8), "w"),
            onnx.numpy_helper.from_array(rng.standard_normal((32, 8), np.float32), "v"),
        ]
    )
    model.graph.node[2].name = HOSTILE_NAME
    path = tmp_path_factory.mktemp("profile") / "model.onnx"
    onnx.save(model, path)
    return path


def run_profile(path, *arguments):
    return main(["profile", str(path), "--shape", "x=24x64", "--seconds", "0.01", *arguments])


def step_of(kernels, node):
    return next(kernel for kernel in kernels if node in kernel["nodes"] and kernel["macs"])


def test_figures_follow_from_the_step_times(source, monkeypatch):
    model, feeds = qnn.compile(source, threads=1), {"x": np.ones((24, 64), np.uint8)}
    count = len(timing.steps(model, feeds))
    # Step i takes (i + 1) microseconds, except in one slow run that a median ignores.
    usual = (np.arange(count) + 1) * 1000
    runs = iter([usual * 50, usual, usual])
    monkeypatch.setattr(timing, "time_steps", lambda *_: next(runs))
    monkeypatch.setattr(profile, "measure_peak", lambda *_, integer: 400.0 if integer else 50.0)

    result = profile.profile(model, feeds, seconds=0)

    kernels = result.as_json()["kernels"]
    assert [kernel["ms"] for kernel in kernels] == [(i + 1) / 1000 for i in range(count)]
    for node, macs, peak in [
        ("integer_product", 24 * 64 * 32, 400),
        (HOSTILE_NAME, 24 * 32 * 8, 50),
    ]:
        kernel = step_of(kernels, node)
        nanoseconds = (kernel["step"] + 1) * 1000
        assert kernel["macs"] == macs
        assert kernel["share"] == pytest.approx(nanoseconds / usual.sum())
        assert kernel["gmacs_per_second"] == pytest.approx(macs / nanoseconds)
        assert kernel["fraction_of_peak"] == pytest.approx(macs / nanoseconds / peak)
    events = result.as_chrome_trace()["traceEvents"]
    assert [(event["ts"], event["dur"]) for event in events] == [
        (usual[:i].sum() / 1000, i + 1) for i in range(count)
    ]


def test_json_and_trace(source, tmp_path, capsys):
    assert run_profile(source, "--json", "--trace", str(tmp_path / "trace.json")) == 0
    result = json.loads(capsys.readouterr().out)
    assert step_of(result["kernels"], "integer_product")["arithmetic"] == "integer"
    assert step_of(result["kernels"], HOSTILE_NAME)["arithmetic"] == "float"
    assert sum(kernel["share"] for kernel in result["kernels"]) == pytest.approx(1)
    assert sorted(result["peak_gmacs_per_second"]) == ["float", "integer"]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["args"] for event in events] == result["kernels"]


def test_table_names_nodes_and_escapes_control_characters(source, capsys):
    assert run_profile(source) == 0
    table = capsys.readouterr().out
    assert "integer_product" in table
    assert 'the "float" product \\x1b[2J' in table
    assert "\x1b" not in table


def test_top_limits_the_rows(source, capsys):
    assert run_profile(source, "--top", "1") == 0
    assert len(capsys.readouterr().out.split("\n\n")[0].splitlines()) == 2


def test_profiles_a_compiled_file(source, tmp_path, capsys):
    qnn.compile(source).save(tmp_path / "model.qnn")
    assert run_profile(tmp_path / "model.qnn", "--json") == 0
    kernels = json.loads(capsys.readouterr().out)["kernels"]
    assert step_of(kernels, "integer_product")["macs"] == 24 * 64 * 32


def test_trace_never_replaces_the_model(source, capsys):
    before = source.read_bytes()
    assert run_profile(source, "--trace", str(source)) == 1
    assert "also an input" in capsys.readouterr().err
    assert source.read_bytes() == before
