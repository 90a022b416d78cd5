import io
import unittest
import warnings

import numpy as np
import onnx.backend.test
import pytest
from onnx import helper

import qnn
import qnn.backend
from support.onnx_text import floats, model

A, B = floats(2, 3), floats(2, 3, seed=1)
DIFFERENCE = model(
    """(float[n, 3] a, float[3] offset, float[n, 3] b) => (float[n, 3] y, float[n, 3] "0") {
        y = Sub(a, b)
        "0" = Add(a, offset) }""",
    offset=[1.0, 2.0, 3.0],
)


def test_inputs_go_by_position_or_name_and_so_do_outputs():
    prepared = qnn.backend.prepare(DIFFERENCE, target="generic", rtol=1e-3)
    assert prepared.model.target == qnn.compile(DIFFERENCE, target="generic").target
    for inputs in ([A, B], (A, B), {"b": B, "a": A}):
        outputs = prepared.run(inputs)
        np.testing.assert_array_equal(outputs[0], A - B)
        np.testing.assert_array_equal(outputs["0"], A + np.float32([1, 2, 3]))
    np.testing.assert_array_equal(prepared.run({"a": A, "b": B, "offset": B[0]})[1], A + B[0])
    with pytest.raises(qnn.QnnError, match=r"got 1 inputs for \['a', 'b'\]"):
        prepared.run(A)


def test_run_node():
    clip = helper.make_node("Clip", ["x", "", "high"], ["y"])
    (y,) = qnn.backend.run_node(clip, [A, np.float32(0)])
    np.testing.assert_array_equal(y, np.minimum(A, 0))
    total = helper.make_node("ReduceSum", ["x"], ["y"], axes=[0, 1], keepdims=0)
    assert qnn.backend.run_node(total, np.int32([[1, 2], [3, 4]]), opset_version=11).y == 10


def test_compatibility():
    reshape = model("(float[6] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }")
    unknown = model("(float[6] x) => (int64[1, n] y) { y = local.Odd(x) }")
    assert qnn.backend.is_compatible(DIFFERENCE) and qnn.backend.is_compatible(reshape)
    assert not qnn.backend.is_compatible(unknown)
    assert not qnn.backend.is_compatible(DIFFERENCE, "CUDA:0")
    with pytest.raises(qnn.QnnError, match="'CUDA'"):
        qnn.backend.prepare(DIFFERENCE, "CUDA")


def test_the_module_serves_onnx_s_own_runner():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        runner = onnx.backend.test.BackendTest(qnn.backend, __name__)
    suite = unittest.TestSuite(map(runner.tests, ["test_qlinearconv_cpu", "test_tile_cpu"]))
    result = unittest.TextTestRunner(io.StringIO()).run(suite)
    assert (result.testsRun, result.skipped, result.errors, result.failures) == (2, [], [], [])
