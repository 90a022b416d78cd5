"""qnn run, bench, ir and compile, and what all commands share."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import qnn
from qnn._cli import COMMANDS, _parser, main
from support import models
from support.onnx_text import model
from support.processes import TESTS, python_command, run

QNN_OPT = python_command("from qnn._cli.opt import main; main()")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `qnn ...` in a folder with m.onnx and in.npz. Returns the status, output and errors."""
    monkeypatch.chdir(tmp_path)
    onnx.save(models.embedding(), "m.onnx")
    onnx.save(models.dense(), "dense.onnx")
    np.savez("in.npz", **models.embedding_feeds())

    def invoke(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return invoke


def test_help_lists_every_command(command):
    status, text, _ = command("--help")
    assert status == 0 and all(f"\n    {name} " in text for name in COMMANDS)
    assert command("--version")[1] == f"qnn {qnn.__version__}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_has_every_option(name):
    manual = (TESTS.parents[1] / "docs/commands.md").read_text()
    shared = manual.split("\n## qnn ")[0]
    section = manual.split(f"\n## qnn {name}\n")[1].split("\n## ")[0]
    subparser = _parser([name])._subparsers._group_actions[0].choices[name]
    for action in subparser._actions:
        if action.option_strings:
            assert any(re.search(rf"{flag}\b", shared + section) for flag in action.option_strings)


def test_run_writes_outputs_from_a_source_or_a_compiled_file(command):
    assert command("compile m.onnx -o m.qnn")[0] == 0
    for source in ("m.onnx", "m.qnn"):
        status, text, _ = command(f"run {source} --inputs in.npz --outputs out")
        assert status == 0 and text.startswith("y: float32 (2, 3, 4) [0 101 202 303 404 505 ...]")
        with np.load("out") as outputs:
            assert list(outputs) == ["y", "size"]
            assert np.array_equal(outputs["y"], models.embedded(models.embedding_feeds()))
        Path("out").unlink()


def test_run_takes_awkward_names_and_cuts(command):
    onnx.save(model("(float[2] x) => (float[2] y) { file = Neg(x) y = Abs(file) }"), "neg.onnx")
    np.savez("x.npz", x=[1, 2])
    assert command("run neg.onnx --inputs x.npz --outputs out.npz --cut file")[0] == 0
    assert np.load("out.npz")["file"].tolist() == [-1, -2]


def test_run_lets_a_feed_override_an_initializer(command):
    onnx.save(models.biased(), "biased.onnx")
    np.savez("x.npz", x=[[1, 2]], bias=[1, 1])
    assert command("run biased.onnx --inputs x.npz")[1] == "y: float32 (1, 2) [2 3]\n"


def test_bench_makes_up_inputs_for_the_given_shapes(command):
    status, text, _ = command("bench m.onnx --shape ids=?x5 --runs 3 --threads 1 --json")
    figures = json.loads(text)
    assert status == 0 and figures["shapes"] == {"ids": [1, 5], "mask": [1, 5, 1]}
    assert figures["runs"] == 3 and 0 < figures["min_ms"] <= figures["median_ms"]
    assert re.search(r"median \S+ ms", command("bench dense.onnx --seconds 0.01")[1])


@pytest.mark.parametrize(
    ("stage", "mark"),
    [
        ("qnn", "qnn.matmul"),
        ("fused", "qnn.matmul"),
        ("linalg", "linalg."),
        ("vector", "vector<"),
        ("llvm", "llvm.func"),
    ],
)
def test_qnn_opt_parses_each_stage(command, stage, mark):
    status, text, _ = command(f"ir dense.onnx --stage {stage}")
    assert status == 0 and mark in text
    assert max(map(len, text.splitlines())) < 2 * 64 * 64
    assert mark in run(QNN_OPT, input=text.encode()).decode()


def test_ir_compiles_only_with_its_weights(command):
    assert command("ir dense.onnx --weights --locations -o whole.mlir")[0] == 0
    models.check_dense(qnn.compile("whole.mlir"))
    assert command("ir dense.onnx -o elided.mlir")[0] == 0
    status, _, errors = command("run elided.mlir")
    assert status == 1 and "elided" in errors


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("avx512-vnni", "vpdpbusd"),
        ("avx2", "vpmadd"),
        ("neon-dot", "dot\t"),
        ("neon-i8mm", "mmla\t"),
    ],
)
def test_assembly_uses_the_targets_instruction(command, target, instruction):
    assert instruction in command(f"ir dense.onnx --stage asm --target {target}")[1]


def test_compile_exports_a_source_or_a_compiled_file(command):
    assert command("compile dense.onnx -o m.qnn --target neon-dot --shape x=2x64")[0] == 0
    assert command("compile m.qnn -o m.o --name net")[1] == "wrote m.o and m.h for neon-dot\n"
    assert '{"x", "uint8", 1, 2, "(2, 64)"}' in Path("m.h").read_text()
    assert "int net_run(" in Path("m.h").read_text()


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "required: COMMAND"),
        ("walk", 2, "invalid choice"),
        ("run absent.onnx", 1, "absent.onnx: there is no such file"),
        ("run m.onnx --inputs absent.npz", 1, "cannot read absent.npz"),
        ("run m.onnx --inputs m.onnx", 1, "m.onnx is not a complete .npz file"),
        ("run dense.onnx --inputs in.npz", 1, "in.npz lacks the model's input 'x'"),
        ("run m.onnx --inputs in.npz --outputs in.npz", 1, "in.npz is also an input"),
        ("run m.onnx --inputs in.npz --outputs absent/out.npz", 1, "cannot write absent/out.npz"),
        ("run m.onnx --threads 0", 2, "positive whole number"),
        ("bench m.onnx", 1, "dimension 1 (length) of input 'ids' is open; give --shape"),
        ("ir m.onnx --shape ids=1xL", 2, "expected NAME=1x128"),
        ("ir m.onnx --target gpu", 1, "unknown target 'gpu'"),
        ("ir m.onnx -o m.onnx", 1, "m.onnx is also an input"),
        ("compile m.onnx -o m.exe", 2, "must end in .qnn, .so or .o"),
    ],
)
def test_errors_go_to_standard_error(command, line, status, message):
    result = command(line)
    assert result[:2] == (status, "") and message in result[2]


def test_the_program_prints_no_traceback(command):
    onnx.save(model("(float[2] x) => (float[2] y) { [odd] y = Frobnicate(x) }"), "odd.onnx")
    line = [sys.executable, "-m", "qnn", "run", "odd.onnx"]
    result = subprocess.run(line, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.startswith("qnn: error: ")
    assert "Frobnicate" in result.stderr and "Traceback" not in result.stderr
