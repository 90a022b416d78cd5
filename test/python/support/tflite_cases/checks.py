"""Comparisons of qnn with LiteRT's reference kernels."""

import numpy as np

import qnn
from qnn import _reference
from support.tflite_cases.model import F32, Oracle


def assert_agree(actual, expected):
    """Integers are equal. Floats differ by the order of sums and by the last bits of functions."""
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        if wanted.dtype == F32:
            atol = 2e-6 * min(np.abs(wanted[np.isfinite(wanted)]).max(initial=0), 50)
            np.testing.assert_allclose(actual[name], wanted, 1e-5, atol, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(actual[name], wanted, err_msg=name, strict=True)


def check(model):
    content = model.to_bytes()
    expected = Oracle(content).run(model.feeds)
    assert_agree(qnn.compile(content, threads=1).run(model.feeds), expected)
    return expected


def check_import(model):
    """On the reference evaluator, which is quick: this checks the importer's arithmetic."""
    content = model.to_bytes()
    actual = _reference.run(qnn.import_model(content), model.feeds)
    assert_agree(actual, Oracle(content).run(model.feeds))
