"""ONNX's own node tests, compiled through `qnn.backend` and held to ONNX's tolerances."""

import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from onnx.backend.test.runner import Runner

import qnn
import qnn.backend
from support.node_tests import QUANTIZATION, cases, failures, known_failure, matches


def arrays(values):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def parameter(name):
    if (failure := known_failure(name)) is None:
        return name
    error = qnn.QnnError if failure.is_refusal else AssertionError
    return pytest.param(
        name, marks=pytest.mark.xfail(reason=failure.reason, raises=error, strict=True)
    )


@pytest.mark.parametrize("name", [parameter(case) for case in cases()])
def test_node(name):
    case = cases()[name]
    prepared = qnn.backend.prepare(case.model, threads=1)
    assert case.data_sets
    for inputs, expected in case.data_sets:
        got = prepared.run(arrays(inputs))
        for wanted, found in zip(arrays(expected), got, strict=True):
            # The runner compares scalars in a sequence only if it is given the sequence itself.
            assert isinstance(found, list) == isinstance(wanted, list)
            pair = (wanted, found) if isinstance(wanted, list) else ([wanted], [found])
            Runner.assert_similar_outputs(*pair, case.rtol, case.atol)


def test_no_quantization_test_is_a_known_failure():
    names = list(filter(QUANTIZATION.search, cases()))
    assert len(names) >= 47
    assert not list(filter(known_failure, names))


def test_every_known_failure_names_a_test():
    patterns = [pattern for failure in failures() for pattern in failure.patterns]
    assert [p for p in patterns if not any(matches(p, name) for name in cases())] == []


def test_the_table_of_operators_is_current():
    tool = Path(__file__).resolve().parents[3] / "tools/generate/operator_docs.py"
    result = subprocess.run([sys.executable, tool, "--check"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
