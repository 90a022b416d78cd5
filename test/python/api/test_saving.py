"""A file's name says its format, and no output replaces an input: in Python and in the commands."""

import ctypes
import os
from pathlib import Path

import onnx
import pytest

import qnn
from qnn._cli import main
from support import models
from support.processes import run


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(models.dense(), "m.onnx", save_as_external_data=True, location="weights.o")


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def status_of(line):
    try:
        return main(line.split())
    except SystemExit as stop:
        return stop.code


@pytest.fixture(params=["python", "command"])
def save(request, capsys):
    """Returns the error's text, or "" on success."""

    def by_method(name):
        try:
            qnn.compile("m.onnx").save(name)
        except qnn.QnnError as error:
            return str(error)
        return ""

    def by_command(name):
        return capsys.readouterr().err if status_of(f"compile m.onnx -o {name}") else ""

    return by_method if request.param == "python" else by_command


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("m.onnx", "must end in .qnn, .so or .o"),
        ("other.tflite", "must end in .qnn, .so or .o"),
        ("libm.so.old", "must end in .qnn, .so or .o"),
        ("weights.o", "is also an input"),
        ("link.qnn", "is also an input"),
        ("elsewhere.qnn", "stands for an ONNX model"),
    ],
)
def test_saving_destroys_nothing(save, name, message):
    Path("link.qnn").symlink_to("m.onnx")
    Path("b.onnx").write_bytes(b"another model")
    Path("elsewhere.qnn").symlink_to("b.onnx")
    before = files()
    assert message in save(name)
    assert files() == before


@pytest.mark.parametrize("name", ["libnet.so", "libnet.SO", "libnet.so.1", "libnet.so.1.2.3"])
def test_a_library(save, name, require_tool):
    require_tool("cc")
    assert save(name) == ""
    assert ctypes.CDLL(Path(name).absolute()).net_run
    assert "int net_run(" in Path("net.h").read_text()


def test_programs_ask_for_the_version_of_the_library_that_they_were_linked_to(require_tool):
    compiled = qnn.compile("m.onnx")
    assert compiled.save("libnet.so.1", name="v1") == [Path("libnet.so.1"), Path("net.h")]
    Path("libnet.so").symlink_to("libnet.so.1")
    Path("main.c").write_text('#include "net.h"\nint main(void) { return !v1_status_message(0); }')
    run([require_tool("cc"), "main.c", "-L.", "-lnet", "-Wl,-rpath,.", "-o", "main"])
    Path("libnet.so").unlink()
    run(["./main"])


def test_an_object_and_a_compiled_model_in_capitals(save):
    assert save("NET.O") == save("NET.QNN") == ""
    assert Path("NET.O").read_bytes()[:4] == b"\x7fELF" and Path("NET.h").is_file()
    models.check_dense(qnn.InferenceSession("NET.QNN").model)
    Path("NET.QNN").write_bytes(b"")
    with pytest.raises(qnn.QnnError, match="is damaged"):
        qnn.InferenceSession("NET.QNN")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("quantize m.onnx --method dynamic -o t.qnn", "end it in .onnx"),
        ("quantize m.onnx --method dynamic -o t.TFLITE", "end it in .onnx"),
        ("run m.onnx --outputs out.npy", "end it in .npz"),
        ("run m.onnx --outputs weights.o", "is also an input"),
        ("ir m.onnx -o other.onnx", "end it in .mlir"),
        ("ir m.onnx -o weights.o", "is also an input"),
        ("ir m.onnx --stage asm -o m.mlir", "end it in .s"),
        ("profile m.onnx --trace t.html", "end it in .json"),
        ("profile m.onnx --trace weights.o", "is also an input"),
        ("explain m.onnx --html report.json", "end it in .html"),
        ("explain m.onnx --json report --html report", "give each its own file"),
        ("demo --save demo.qnn", "end it in .onnx"),
    ],
)
def test_no_command_writes_under_another_formats_name(line, message, capsys):
    before = files()
    assert status_of(line) == 1 and message in capsys.readouterr().err
    assert files() == before


def test_a_name_that_promises_nothing_is_taken():
    assert status_of("ir m.onnx -o m.txt") == 0 and "qnn.matmul" in Path("m.txt").read_text()


@pytest.mark.parametrize(
    "line",
    [
        "profile m.onnx --trace config.json",
        "explain m.onnx --json tokenizer.json",
        "explain m.onnx --preprocessor mine.json --json mine.json",
    ],
)
def test_the_files_beside_a_model_are_inputs_too(line, capsys):
    Path(line.split()[-1]).write_text("{}")
    before = files()
    assert status_of(line) == 1 and "is also an input" in capsys.readouterr().err
    assert files() == before


@pytest.mark.parametrize(
    ("protected", "message"), [("kept.qnn", "it is read-only"), (".", "the folder .* is read-only")]
)
def test_what_is_read_only_stays(protected, message, monkeypatch):
    Path("kept.qnn").write_text("precious")
    # Modes do not bind root, whom tests may run as.
    monkeypatch.setattr(os, "access", lambda path, mode: not os.path.samefile(path, protected))
    with pytest.raises(qnn.QnnError, match=message):
        qnn.compile("m.onnx").save("kept.qnn")
    assert Path("kept.qnn").read_text() == "precious"
