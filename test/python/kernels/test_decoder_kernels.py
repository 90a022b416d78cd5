"""Attention against the reference, and each op of a decoder against its plain form.

The reference has its own `exp`, so it is the plain form that fixes attention's last bits.
"""

import os

import numpy as np
import pytest

import qnn
from qnn import _reference
from qnn._api.compile import compile_model
from qnn._compiler import targets
from qnn._ir.native import PassManager
from qnn._tools import timing
from support.guarded import run_guarded
from support.kernel_cases import decoders
from support.kernel_cases.case import Case, Program
from support.kernel_cases.checking import assert_same, build, generate, parse
from support.kernel_cases.data import F32, I64, tame

_first, _, _last = os.environ.get("QNN_FUZZ_SEEDS", "0").partition("-")
pytestmark = pytest.mark.parametrize("seed", range(int(_first), int(_last or _first) + 1))


def decomposed(program):
    module = parse(program)
    PassManager.parse(
        "builtin.module(qnn-check-model, func.func(qnn-decompose))", module.context
    ).run(module.operation)
    assert not any(f"qnn.{op}" in str(module) for op in ("attention", "append", "block_matmul"))
    return module


def assert_near_the_reference(program, outputs):
    for name, expected in _reference.run(parse(program), program.feeds, ordered=True).items():
        got, want = (x.astype(F32) for x in (outputs[name], expected))
        np.testing.assert_allclose(got, want, 1e-5, 1e-5, err_msg=name)


def test_attention_has_the_bits_of_its_plain_form(seed):
    programs = [Program(generate(decoders.attention, seed, range(10), call)) for call in range(3)]
    model, plain = build(parse(programs[0])), build(decomposed(programs[0]))
    for program in programs:
        outputs = run_guarded(model, program.feeds, seed)
        assert_near_the_reference(program, outputs)
        assert_same(program, outputs, plain.run(program.feeds))


@pytest.mark.parametrize("target", targets.names())
def test_attention_has_the_same_bits_on_every_target(target, seed):
    index = 10 + targets.names().index(target)
    program = Program(generate(decoders.attention, seed, [index]))
    outputs = build(parse(program), target, threads=3).run(program.feeds)
    assert_near_the_reference(program, outputs)
    assert_same(program, outputs, build(parse(program)).run(program.feeds))


def test_plain_forms_equal_the_reference(seed):
    families = decoders.integer_blocks, decoders.float_blocks, decoders.caches
    program = Program([case for family in families for case in generate(family, seed, range(4))])
    expected = _reference.run(parse(program), program.feeds, ordered=True)
    assert_same(program, _reference.run(decomposed(program), program.feeds, ordered=True), expected)


def test_what_a_row_does_not_see_cannot_spoil_it(seed):
    def outputs(hidden):
        case = Case(seed)
        key, value = (tame(case.random, (1, 1, 40, 8), F32) for _ in range(2))
        key[:, :, [0, 39]] = value[:, :, [0, 39]] = hidden
        ends = np.arange(1, 41, dtype=I64)[None]
        query = case.input([1, 40, 3, 8], F32, tame)
        bounds = [case.given(ends - 20), case.given(ends), case.constant(np.full(3, -np.inf, F32))]
        operands = [query, case.given(key), case.given(value), *bounds]
        case.output(case.op("attention", operands, scale="1.0 : f32"))
        program = Program([case])
        return build(parse(program)).run(program.feeds)["c0_out0"][0]

    spoiled, clean = outputs(np.nan), outputs(1)
    assert np.isnan(spoiled[:20]).all() and np.isnan(spoiled[39]).all()
    np.testing.assert_array_equal(spoiled[20:39], clean[20:39])


def test_rows_that_do_not_fit_a_cache_are_an_error(seed):
    def program(at):
        case = Case(seed)
        past, rows = (case.input([2, 1, n, 5], F32, tame) for n in (4, 3))
        case.output(case.op("append", [past, rows, case.given(np.array([4, at]))], [2, 1, 7, 5]))
        return Program([case])

    model = build(parse(program(0)))
    for at in (-1, 5, 2**63 - 1, -(2**63)):
        with pytest.raises(qnn.QnnError, match="outside the cache"):
            run_guarded(model, program(at).feeds)


def test_tuning_records_reach_the_tiles_and_change_no_bit(seed):
    families = decoders.integer_blocks, decoders.float_blocks, decoders.attention
    program = Program([case for family in families for case in generate(family, seed, [0, 1])])

    def run(tuning):
        model = compile_model(parse(program), threads=2, tuning=tuning, cache=False)
        steps = timing.steps(model, program.feeds)
        tiles = {s.signature: tuple(s.tile) for s in steps if s.kind in ("blocks", "attention")}
        return tiles, model.run(program.feeds)

    usual, expected = run({})
    tuned, outputs = run(dict.fromkeys(usual, (1, 2, 5)))
    assert len(usual) >= 4 and tuned == dict.fromkeys(usual, (1, 2, 5))
    assert_same(program, outputs, expected)


def test_dequantized_weights_stay_packed(seed):
    program = Program(generate(decoders.dequantized_weights, seed, range(6)))
    fused = str(qnn.lower(parse(program), to="fused"))
    assert (fused.count("qnn.block_matmul"), fused.count("qnn.matmul")) == (6, 0)
