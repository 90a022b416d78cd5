"""Large models compile in a child process."""

import os
import signal
import sys

import numpy as np
import pytest

import qnn
from qnn._compiler import codegen, worker
from qnn._compiler.origin import Origin
from qnn._support import host
from qnn._support.progress import Progress
from support import models
from support.processes import run_python

WIDTH = 1100

pytestmark = pytest.mark.usefixtures("cache_dir")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "m.onnx").write_bytes(models.dense(WIDTH).SerializeToString())
    return tmp_path / "m.onnx"


@pytest.fixture
def no_compiler_here(monkeypatch):
    monkeypatch.delattr(codegen, "build")


def test_the_compiler_stays_out_of_the_process(path):
    code = f"""
        import numpy as np, qnn
        y = qnn.compile(sys.argv[1]).run({{"x": np.ones((1, {WIDTH}), np.uint8)}})["y"]
        print(y.sum(), [name for name in ("onnx", "qnn._mlir") if name in sys.modules])
    """
    assert run_python(code, path) == f"{models.weights(WIDTH).sum()} []\n"


def test_the_compiler_holds_the_weights_at_most_three_times(tmp_path):
    """It does while importing: parsed, as arrays and in the IR. Later stages drop each copy."""
    channels, layers = 256, 96
    step = "x{1} = QLinearConv <pads = [0, 0, 3, 3]> (x{0}, s, z, w{0}, s, wz, s, z)\n"
    steps = "".join(step.format(i, i + 1) for i in range(layers))
    image, shape = f"uint8[1, {channels}, 4, 4]", (channels, channels, 4, 4)
    proto = models.model(
        f"({image} x0) => ({image} x{layers}) {{ {steps} }}",
        s=np.float32(0.01),
        z=np.uint8(0),
        wz=np.int8(0),
        **{f"w{i}": models.codes(np.int8, *shape, seed=i) for i in range(layers)},
    )
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    code = """
        from qnn._compiler import driver, origin
        from support import models
        from support.processes import peak_bytes
        options = driver.Options(target="avx512-vnni", cache=False)
        driver.obtain(origin.Origin(models.dense()), options)
        before = peak_bytes()
        driver.obtain(origin.Origin(sys.argv[1]), options)
        print(peak_bytes() - before)
    """
    assert int(run_python(code, tmp_path / "m.onnx")) < 3.3 * layers * np.prod(shape)


@pytest.mark.parametrize("shape", [None, ""], ids=["symbolic", "specialized"])
def test_a_model_in_memory_compiles_there_too(shape, no_compiler_here):
    models.check_dense(qnn.compile(models.dense(WIDTH, shape=shape)), width=WIDTH)


def test_errors_come_back_unchanged(path, no_compiler_here):
    with pytest.raises(qnn.QnnError, match=r"m\.onnx: shapes names 'z', which is no input"):
        qnn.compile(path, {"z": (1,)})


@pytest.mark.parametrize("executable", [None, "/bin/false", "/absent/python"])
def test_without_an_interpreter_the_process_compiles_for_itself(path, monkeypatch, executable):
    monkeypatch.setattr(sys, "executable", executable)
    models.check_dense(qnn.compile(path), width=WIDTH)


def test_a_child_that_sees_another_cpu_is_not_used(path, monkeypatch):
    monkeypatch.setattr(host, "features", frozenset)
    assert qnn.compile(path).target in ("x86-64", "aarch64")


def test_a_path_that_only_this_process_can_open(path):
    with open(path, "rb") as file:
        models.check_dense(qnn.compile(f"/dev/fd/{file.fileno()}"), width=WIDTH)


def killed(source, progress):
    os.kill(os.getpid(), signal.SIGKILL)


def faulty(source, progress):
    return np.zeros(1)[2]


def test_a_killed_compiler_is_an_error_that_names_the_model(path):
    with pytest.raises(qnn.QnnError, match=r"m\.onnx: .* signal 9 .* more memory"):
        worker.run(killed, Origin(path), Progress(""))


def test_an_unforeseen_exception_is_left_to_this_process(path):
    assert worker.run(faulty, Origin(path), Progress("")) is None
