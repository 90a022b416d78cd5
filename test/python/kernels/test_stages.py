"""Every pass stands alone, and IR of any stage compiles."""

import re
from pathlib import Path

import numpy as np
import pytest

import qnn
from qnn import QnnError
from qnn._ir.native import PassManager, ir
from support.kernel_cases import chains, fast_paths, lanewise, scalar, screens
from support.kernel_cases.case import Case, Program
from support.kernel_cases.checking import assert_same, build, generate, parse
from support.kernel_cases.data import I8, I32, U8

PAGE = (Path(__file__).parents[3] / "docs/passes.md").read_text()
PASSES = ["canonicalize", "cse", *re.findall(r"^## ([a-z-]+)$", PAGE, re.MULTILINE)]
STAGES = ["qnn", "fused", "linalg", "vector", "llvm"]
FAMILIES = [
    fast_paths.scheduled,
    screens.graded,
    lanewise.shared_registers,
    lanewise.few_columns,
    fast_paths.dilated,
    fast_paths.attention,
    scalar.dynamic_quantize,
    chains.scatter,
]


def run_pass(text, name):
    """The IR after that pass, or None if it refuses with a diagnostic."""
    module = ir.Module.parse(text, ir.Context())
    try:
        passes = PassManager.parse(f"builtin.module({name})", module.context)
    except ValueError:
        passes = PassManager.parse(f"builtin.module(func.func({name}))", module.context)
    try:
        passes.run(module.operation)
    except ir.MLIRError as error:
        assert error.error_diagnostics
        return None
    return str(module)


@pytest.fixture(scope="module")
def program():
    cases = [generate(family, 0, [index])[0] for index, family in enumerate(FAMILIES)]
    return Program(cases)


@pytest.fixture(scope="module")
def texts(program):
    """Each stage, and the steps between `linalg` and `vector`."""
    texts = {"qnn": program.text}
    texts |= {stage: str(qnn.lower(parse(program), to=stage)) for stage in STAGES[1:]}
    texts["kernels"] = run_pass(texts["linalg"], "qnn-form-kernels")
    texts["chains"] = run_pass(texts["kernels"], "qnn-chain-kernels")
    return texts


@pytest.mark.parametrize("stage", [*STAGES, "kernels", "chains"])
def test_a_pass_refuses_or_prints_what_parses(texts, stage):
    results = {name: run_pass(texts[stage], name) for name in PASSES}
    assert results["canonicalize"] and results["qnn-lower"]
    for text in set(results.values()) - {None}:
        assert ir.Module.parse(text, ir.Context()).operation.verify()


@pytest.mark.parametrize("stage", [*STAGES[1:], "kernels", "chains"])
def test_ir_of_any_stage_compiles_to_the_same_model(program, texts, stage, tmp_path):
    expected = build(parse(program)).run(program.feeds)
    (tmp_path / "model.mlir").write_text(run_pass(texts[stage], "canonicalize"))
    model = qnn.compile(tmp_path / "model.mlir", threads=1)
    assert_same(program, model.run(program.feeds), expected)


def test_packed_ir_keeps_its_target(program):
    packed = qnn.lower(parse(program), to="linalg", target="generic")
    assert qnn.compile(packed).target == build(parse(program), "generic").target
    with pytest.raises(QnnError, match="is packed for the target"):
        qnn.lower(packed, to="vector", target="neon-dot")
    with pytest.raises(QnnError, match="start from the qnn stage"):
        qnn.compile(packed, outputs=[next(iter(program.owners))])


def test_winograd_weights_that_no_window_gives_are_refused():
    case = Case(0)
    x, weights = case.input([1, 25, 25, 32], U8), case.constant(np.full((32, 3, 3, 32), 2, I8))
    operands = [x, weights, case.constant(np.uint8(0)), case.constant(np.int8(0))]
    window = {"strides": [1, 1], "dilations": [1, 1], "pads": [0] * 4}
    case.output(case.op("conv", operands, [1, 23, 23, 32], I32, **window))
    text = str(qnn.lower(parse(Program([case])), to="linalg", target="avx2"))
    # The first transformed weight is 2 * 36, behind the blob's alignment.
    edited, count = re.subn(r'("0x\w{8})4800', r"\g<1>4900", text)
    assert count == 1
    with pytest.raises(QnnError, match="not the transform of a 3x3 window"):
        qnn.lower(ir.Module.parse(edited, ir.Context()), to="vector")
