"""Each mutant of each op is refused with a numbered constraint, or compiles and is right."""

import re

import numpy as np
import pytest

import qnn
from qnn import _reference
from qnn._ir import ops
from qnn.dialect import ir
from support import mutants
from support.guarded import run_guarded
from support.kernel_cases.checking import build, difference

MUTANTS, MOST_COMPILED = 24, 3  # for each program
WITH_POLYNOMIALS = {"attention", "exp", "log", "erf", "tanh", "sin", "cos", "pow"}
# What qnn-check-model says of symbols, which no op can check by itself.
BAD_SYMBOL = r"the symbol s\d+ is (no input's dimension|bound twice)"


def is_accepted(module):
    try:
        module.operation.verify()
        qnn.lower(module, to="fused")
    except ir.MLIRError as error:
        assert re.search(r"\(C\d\) ", str(error))
        return False
    except qnn.QnnError as error:
        assert re.search(rf"{BAD_SYMBOL}|the input type", str(error))
        return False
    return True


def outcome(run, *arguments, **keywords):
    try:
        return run(*arguments, **keywords)
    except qnn.QnnError:
        return None


def check_compiled(random, program, module):
    model, feeds = build(module), mutants.feeds_for(random, module)
    numbers = [n for x in program.attributes.values() if isinstance(x, list | tuple) for n in x]
    if feeds is None or any(isinstance(n, int) and n > 1000 for n in numbers):
        return  # the reference would run out of memory or time
    expected = outcome(_reference.run, module, feeds, ordered=True)
    got = outcome(run_guarded, model, feeds, 0)
    assert (got is None) == (expected is None)
    for name in expected or ():
        if program.attributes.get("function", program.name) in WITH_POLYNOMIALS:
            np.testing.assert_allclose(got[name], expected[name], 1e-5, 1e-5)
        else:
            assert difference(got[name], expected[name]) is None


def mutant_of(random, program):
    if random.random() < 0.15:
        return mutants.with_spelled_results(random, program)
    mutant = mutants.mutate(random, program)
    return mutants.mutate(random, mutant) if random.random() < 0.3 else mutant


def test_every_op_has_a_program():
    assert {program.name for program in mutants.PROGRAMS} | {"yield"} == set(ops.OPS)


@pytest.mark.parametrize(
    "number", range(len(mutants.PROGRAMS)), ids=lambda n: mutants.PROGRAMS[n].name
)
def test_mutants(number):
    program = mutants.PROGRAMS[number]
    assert is_accepted(mutants.build(program))
    random, accepted = np.random.default_rng(number), 0
    for _ in range(MUTANTS):
        mutant = mutant_of(random, program)
        module = mutants.build(mutant)
        try:
            if not is_accepted(module):
                continue
            accepted += 1
            if accepted <= MOST_COMPILED:
                check_compiled(random, mutant, module)
            else:
                qnn.lower(module, to="vector")
        except Exception as error:
            error.add_note(str(module))
            raise
    assert accepted < MUTANTS or program.name == "constant"
