"""Building and rewriting IR by hand."""

import importlib
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import qnn
from qnn import dialect as d
from qnn.dialect import ir

ROOT = Path(__file__).resolve().parents[3]


@pytest.fixture
def context():
    with ir.Context(), ir.Location.unknown():
        yield


def tutorial():
    page = (ROOT / "docs" / "tutorial.md").read_text()
    return "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(tutorial(), names)
    assert 0 < np.mean(np.abs(names["expected"]) == 1) < 1
    assert (tmp_path / "dense.o").read_bytes().startswith(b"\x7fELF")
    assert (tmp_path / "dense.h").exists()


def test_the_type_stubs_import_what_exists():
    stubs = list(Path(ir.__file__).parent.rglob("*.pyi"))
    assert {"ir", "passmanager", "rewrite"} <= {stub.stem for stub in stubs}
    for stub in stubs:
        for name in re.findall(r"^(?:from|import) (\S*mlir\S*)", stub.read_text(), re.MULTILINE):
            assert importlib.import_module(name).__name__.startswith("qnn._mlir.")


@pytest.mark.parametrize(
    ("array", "dtype"),
    [
        (np.int32([1, 2, 3]), np.float32),
        (np.array([1.5, -2, np.inf], ">f4"), np.float32),
        (np.arange(40, dtype=">i2"), np.int16),
        (np.arange(24.0).reshape(4, 6).T, np.uint8),
        (np.array([-8, 7]), ml_dtypes.int4),
        (np.array([0, 3], ml_dtypes.uint2), ml_dtypes.bfloat16),
        (np.array([0, 1]), bool),
        (np.array([2**63 - 1]), np.uint64),
        (np.float64(0.1), np.float32),
    ],
)
def test_constants_convert_by_value(context, array, dtype):
    stored = d.constant_array(d.constant_attr(array, d.tensor_type(array.shape, dtype)))
    assert (stored.dtype, stored.tolist()) == (dtype, np.array(array.tolist(), dtype).tolist())


@pytest.mark.parametrize(
    ("array", "shape", "dtype"),
    [
        (np.zeros((4, 3), np.float32), (3, 4), np.float32),
        (np.zeros(4, np.int8), (1,), np.int32),
        (np.array([1.5]), (1,), np.int8),
        (np.array([np.nan]), (1,), np.int32),
        (np.int8([-1]), (1,), np.uint8),
        (np.array([8]), (1,), ml_dtypes.int4),
        (np.array([2]), (1,), bool),
        (np.array([2.0**63]), (1,), np.int64),
        (np.array([1e39]), (1,), np.float32),
        (np.array([np.inf]), (1,), ml_dtypes.float8_e4m3fn),
        (np.array([1j]), (1,), np.float32),
    ],
)
def test_constants_that_do_not_fit_are_refused(context, array, shape, dtype):
    with pytest.raises(qnn.QnnError):
        d.constant_attr(array, d.tensor_type(shape, dtype))


def test_a_builder_leaves_bad_operands_to_the_verifier(context):
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        a, b = d.constant(np.ones((2, 3), np.float32)), d.constant(np.ones(5, np.float32))
        d.conv(a, b, strides=[0], dilations=[], pads=[-1])
    with pytest.raises(ir.MLIRError, match=r"\(C4\) weights must have"):
        module.operation.verify()


def test_symbolic_types_are_inferred(context):
    length = ir.AffineSymbolExpr.get(1)
    with ir.InsertionPoint(ir.Module.create().body):
        steps = d.iota(d.tensor_type([length + 1], np.int64))
        assert d.concat([steps, steps], 0).type == d.tensor_type([length * 2 + 2], np.int64)
        assert d.constant_array(steps) is None
