"""The third-party collection of quantized ONNX cases, on each target that this CPU runs."""

import runpy

import pytest

import qnn
from qnn._compiler.targets import runnable


@pytest.mark.parametrize("target", ["host", "avx2", "generic"])
@pytest.mark.parametrize("collection", ["onnx_cases.py", "spec_cases.py", "more_onnx_cases.py"])
def test_every_shared_case(shared, collection, target):
    if target == "avx2" and target not in runnable():
        pytest.skip("this CPU has no AVX2")
    checker = runpy.run_path(str(shared / "cases/check.py"))
    cases = checker["load_cases"](shared / "cases" / collection)
    failures = {}
    for name, build in cases.items():
        case = build()
        outputs = qnn.compile(case.model, target=target).run(case.feeds)
        if mismatch := checker["mismatch"](case, list(outputs.values())):
            failures[name] = mismatch
    assert cases
    assert failures == {}
