"""The caller's rounding mode and handling of subnormals change no result, nor the cache."""

import contextlib
import ctypes
import platform

import numpy as np
import pytest

import qnn
from qnn import dialect
from qnn._compiler import driver
from support.onnx_text import floats, model
from support.processes import run_python

pytestmark = pytest.mark.usefixtures("cache_dir")

LIBM = ctypes.CDLL("libm.so.6")
# The word of fenv_t with the control bits, and those that each mode sets.
WORD, MODES = {
    "x86_64": (7, {"down": 0x2000, "up": 0x4000, "to zero": 0x6000, "flush": 0x8040}),
    "aarch64": (0, {"down": 2 << 22, "up": 1 << 22, "to zero": 3 << 22, "flush": 1 << 24}),
}[platform.machine()]

A = np.concatenate([floats(30), np.float32([1e-20, 1e-40])])
B = np.concatenate([floats(30, seed=1), np.float32([1e-20, 2])])
ZEROS = {"x": np.zeros(32, np.float32)}
PRODUCT = model("(float[32] x) => (float[32] y) { c = Mul(a, b) y = Add(x, c) }", a=A, b=B)


def environment():
    words = (ctypes.c_uint32 * 16)()
    LIBM.fegetenv(words)
    return words


@contextlib.contextmanager
def mode(name):
    saved, changed = environment(), environment()
    changed[WORD] |= MODES[name]
    probe = (A * B).tobytes()
    LIBM.fesetenv(changed)
    try:
        assert probe != (A * B).tobytes()
        yield
        assert environment()[WORD] & MODES[name] == MODES[name]
    finally:
        LIBM.fesetenv(saved)


@pytest.mark.parametrize("name", MODES)
def test_folding_in_the_importer(name):
    with mode(name):
        compiled, text = qnn.compile(PRODUCT), str(qnn.import_model(PRODUCT))
    assert text == str(qnn.import_model(PRODUCT))
    for built in (compiled, qnn.compile(PRODUCT)):
        assert built.run(ZEROS)["y"].tobytes() == (A * B).tobytes()


@pytest.mark.parametrize("name", MODES)
def test_folding_in_passes(name):
    text = f"""func.func @main() -> (tensor<32xf32>, tensor<32xi8>) {{
      %x = qnn.constant dense<"0x{(9 * A).tobytes().hex()}"> : tensor<32xf32>
      %s = qnn.constant dense<"0x{B.tobytes().hex()}"> : tensor<32xf32>
      %tiny = qnn.constant dense<1.0e-40> : tensor<f32>
      %z = qnn.constant dense<0> : tensor<32xi8>
      %zero = qnn.constant dense<0> : tensor<i8>
      %q = qnn.quantize %x, %s, %z {{axis = 0}}
        : (tensor<32xf32>, tensor<32xf32>, tensor<32xi8>) -> tensor<32xi8>
      %y = qnn.dequantize %q, %tiny, %zero
        : (tensor<32xi8>, tensor<f32>, tensor<i8>) -> tensor<32xf32>
      return %y, %q : tensor<32xf32>, tensor<32xi8>
    }}"""
    codes = np.clip(np.rint(9 * A / B), -128, 127).astype(np.int8)
    module = qnn.import_model(text.encode())
    with mode(name):
        lowered, compiled = qnn.lower(module, "fused"), qnn.compile(module)
    assert "qnn.quantize" not in str(lowered)
    assert str(lowered) == str(qnn.lower(module, "fused"))
    y, q = compiled.run({}).values()
    assert np.array_equal(q, codes) and y.tobytes() == (codes * np.float32(1e-40)).tobytes()


def test_constants_for_ir_are_rounded_to_nearest():
    values = np.linspace(0, 1, 32)
    with dialect.ir.Context(), dialect.ir.Location.unknown(), mode("down"):
        attribute = dialect.constant_attr(values, dialect.tensor_type([32], np.float32))
        stored = dialect.constant_array(attribute)
    assert np.array_equal(stored, np.float32(values))


def test_quantizing():
    text, samples = "(float[n, 8] x) => (float[n, 8] y) { y = MatMul(x, w) }", {"x": floats(4, 8)}
    proto = model(text, w=floats(8, 8))
    with mode("down"):
        quantized = qnn.quantize(proto, samples)
    assert quantized == qnn.quantize(proto, samples)


def test_a_variant_and_the_conversion_of_feeds():
    text = "(float[n] x, float[m] z) => (float[?] y) { c = Mul(a, b) s = Add(x, z) y = Add(s, c) }"
    compiled, x = qnn.compile(model(text, a=A, b=B)), np.linspace(0, 1, 32).tolist()
    with mode("up"):
        y = compiled.run({"x": x, "z": [0]})["y"]
    assert y.tobytes() == (np.float32(x) + A * B).tobytes()


def test_a_child_that_starts_in_another_mode(tmp_path, monkeypatch):
    """A library built with -ffast-math may be loaded into every Python process."""
    (tmp_path / "sitecustomize.py").write_text(
        "import ctypes; libm = ctypes.CDLL('libm.so.6'); words = (ctypes.c_uint32 * 16)()\n"
        f"libm.fegetenv(words); words[{WORD}] |= {MODES['flush']}; libm.fesetenv(words)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(driver, "_LARGE_BYTES", 0)
    monkeypatch.delattr("qnn._compiler.codegen.build")
    assert qnn.compile(PRODUCT).run(ZEROS)["y"].tobytes() == (A * B).tobytes()


def test_constants_that_modules_compute_as_they_load(tmp_path):
    text = "(float[4] x) => (float[4] y) { g = Gelu(x) s = Selu(g) y = HardSwish(s) }"
    (tmp_path / "m.onnx").write_bytes(model(text).SerializeToString())
    code = f"""
        import ctypes, qnn
        libm, words = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 16)()
        libm.fegetenv(words); words[{WORD}] |= {MODES["up"]}; libm.fesetenv(words)
        print(qnn.import_model(sys.argv[1]), end="")
    """
    assert run_python(code, tmp_path / "m.onnx") == str(qnn.import_model(model(text)))
