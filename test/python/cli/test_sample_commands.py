"""Every command takes the samples that `qnn quantize` takes."""

import json
import tracemalloc

import numpy as np
import onnx
import pytest

import qnn
from qnn._cli import main
from qnn._tools.tune import Tuner
from support.float_networks import Network
from support.onnx_text import model

STACK = np.random.default_rng(0).standard_normal((3, 2, 4, 4))


def write_model(batch, size=4):
    net = Network((batch, 2, size, size))
    net.conv("conv", "x", 2, 2)
    onnx.save(net.model(), "m.onnx")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("labelled.npz", x=STACK, labels=np.arange(3))
    np.savez("positional.npz", STACK)
    np.save("stack.npy", STACK)
    (tmp_path / "rows").mkdir()
    for index, row in enumerate(STACK):
        np.save(f"rows/{index}.npy", row)


@pytest.mark.parametrize("batch", [1, "batch"])
@pytest.mark.parametrize("data", ["labelled.npz", "positional.npz", "stack.npy", "rows"])
def test_run_gives_every_samples_outputs(batch, data):
    write_model(batch)
    assert main(["run", "m.onnx", "--inputs", data, "--outputs", "out.npz"]) == 0
    compiled = qnn.compile("m.onnx")
    expected = [compiled.run({"x": np.float32(row[None])})["conv.out"][0] for row in STACK]
    np.testing.assert_array_equal(np.load("out.npz")["conv.out"], expected)


@pytest.mark.parametrize(
    "line",
    [
        "verify m.onnx --inputs labelled.npz",
        "verify m.onnx --inputs stack.npy",
        "bench m.onnx --inputs positional.npz --runs 1",
        "profile m.onnx --inputs rows --seconds 0.01",
        "tune m.onnx --inputs stack.npy --seconds 0.01",
    ],
)
def test_the_other_commands(line, cache_dir):
    write_model(1)
    assert main(line.split()) == 0


def test_run_takes_a_picture_and_keeps_it(require_module, capsys):
    net = Network((1, 3, 1, 1))
    net.op("Identity", "same", "x")
    onnx.save(net.model(), "m.onnx")
    require_module("PIL.Image").new("RGB", (5, 4), (255, 0, 51)).save("red.png")
    line = "run m.onnx --inputs red.png --resize 1x1 --mean 0.5,0,0 --std 0.5"
    assert main(line.split()) == 0
    assert "[1 0 0.4]" in capsys.readouterr().out
    assert main(["run", "m.onnx", "--inputs", "rows", "--outputs", "rows/0.npy"]) == 1
    assert "is also an input" in capsys.readouterr().err


def test_explain_takes_a_stack_row_by_row_in_fixed_memory(capsys):
    write_model("batch", 64)
    images = np.random.default_rng(0).standard_normal((96, 2, 64, 64), np.float32)
    onnx.save(qnn.quantize("m.onnx", images[:2]), "q.onnx")
    line = "explain q.onnx --float m.onnx --inputs images.npz --json --threads 1"

    def peak(count):
        np.savez("images.npz", x=images[:count])
        tracemalloc.start()
        assert main(line.split()) == 0
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert json.loads(capsys.readouterr().out)["samples"] == count
        return most

    assert peak(4) + 0.75 * images.nbytes > peak(96)


def test_sequences_and_optional_values(cache_dir, capsys):
    def status(ports, body, line):
        onnx.save(model(f"{ports} {{ {body} }}"), "m.onnx")
        return main([*line.split(), "m.onnx"])

    split = "(float[3, 2, 4, 4] x) => (seq(float[1, 2, 4, 4]) y)", "y = SplitToSequence(x)"
    assert status(*split, "run --inputs stack.npy --outputs out.npz") == 0
    np.testing.assert_array_equal(np.load("out.npz")["y[2]"], np.float32(STACK[2:]))
    assert status(*split, "tune --seconds 0.01") == 0
    joined = "(seq(float[2]) x) => (float[n] y)", "y = ConcatFromSequence<axis=0>(x)"
    assert status(*joined, "verify") == 1 and "'x' is a sequence" in capsys.readouterr().err
    maybe = "(optional(float[3, 2, 4, 4]) x) => (bool y)", "y = OptionalHasElement(x)"
    assert status(*maybe, "run --inputs stack.npy") == 0 and "[1]" in capsys.readouterr().out
    assert status(*maybe, "explain") == 1 and "plain tensors" in capsys.readouterr().err


def test_random_numbers_without_a_seed_are_no_fault(cache_dir, capsys):
    body = "noise = RandomNormalLike(x) turned = Transpose(noise) y = MatMul(x, turned)"
    onnx.save(model(f"(float[8, 8] x) => (float[8, 8] y) {{ {body} }}"), "m.onnx")
    assert main(["verify", "m.onnx"]) == 0
    tuner = Tuner("m.onnx", {"x": np.ones((8, 8), np.float32)}, "host")
    assert tuner._build({}).output_bits == tuner._build({}).output_bits

    body = """y = Loop(turns, "", x)
    <body = b (int64 i, bool on, float[8] a) => (bool go, float[8] c) {
        go = Identity(on)
        c = RandomNormalLike(a)
    }>"""
    onnx.save(model(f"(float[8] x, int64 turns) => (float[8] y) {{ {body} }}"), "m.onnx")
    assert main(["verify", "m.onnx"]) == 1 and "give it a seed" in capsys.readouterr().err


@pytest.mark.parametrize("stage", ["linalg", "llvm"])
def test_packed_ir_runs_on_samples_and_has_no_layers_to_check(stage, capsys):
    net = Network(("batch", 2, 4, 4))
    net.conv("conv", "x", 2, 32)
    onnx.save(net.model(), "m.onnx")
    assert main(f"ir m.onnx --stage {stage} --weights -o m.mlir".split()) == 0
    assert main(["run", "m.mlir", "--inputs", "stack.npy", "--outputs", "out.npz"]) == 0
    expected = qnn.compile("m.onnx").run({"x": np.float32(STACK)})
    np.testing.assert_equal(dict(np.load("out.npz")), expected)
    for command in ("verify", "explain", "tune"):
        assert main([command, "m.mlir"]) == 1 and "past the fused stage" in capsys.readouterr().err
    assert main(f"ir m.onnx --stage {stage} -o m.mlir".split()) == 0
    assert main(["run", "m.mlir"]) == 1 and "elided" in capsys.readouterr().err
