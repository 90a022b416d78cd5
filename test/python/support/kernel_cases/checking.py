"""Compiles cases and compares their results with the reference."""

from unittest import mock

import numpy as np

from qnn import _reference
from qnn._api.compile import compile_model
from qnn._compiler import codegen, targets
from qnn._ir import native
from qnn._tools.verify import same_bits
from support.guarded import run_guarded
from support.kernel_cases.case import Case, Program


def generate(family, seed, indices, call=0):
    cases = [Case(seed, index, call) for index in indices]
    for case in cases:
        family(case)
        for symbol in case.symbols:  # every symbol must occur in an argument
            if not any(symbol in x.shape for x in case.feeds):
                case.input([symbol], bool)
    return cases


def parse(program):
    return native.ir.Module.parse(program.text, native.ir.Context())


def build(module, target="host", threads=1):
    """A target that this CPU cannot run keeps its packing and tiles, in portable vector code."""
    row, lower = targets.resolve(target), codegen.lower_in_place
    if row.obstacle() is None:
        return compile_model(module, target=target, threads=threads, tuning={}, cache=False)
    with mock.patch.object(
        codegen, "lower_in_place", lambda module, to, _, *rest: lower(module, to, row, *rest)
    ):
        return compile_model(module, threads=threads, portable=True, tuning={}, cache=False)


def difference(got, want):
    """None if two arrays have the same bits, else a description."""
    if same_bits(got, want):
        return None
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"got {got.dtype}{got.shape}, want {want.dtype}{want.shape}"
    wrong = [i for i in np.ndindex(want.shape) if not same_bits(got[*i, None], want[*i, None])]
    shown = "; ".join(f"at {list(i)} got {got[i]!s}, want {want[i]!s}" for i in wrong[:4])
    return f"{len(wrong)} of {want.size} differ: {shown}"


def assert_same(program, got, want):
    """Fails with the text of the first wrong case, alone."""
    faults = {name: fault for name in want if (fault := difference(got[name], want[name]))}
    if faults:
        name, fault = next(iter(faults.items()))
        case = program.owners[name]
        text = Program([case]).text.partition("{-#")[0]
        raise AssertionError(
            f"{len(faults)} outputs are wrong. First {name} of case {case.index}: {fault}\n{text}"
        )


def check(family, seed, indices, target="host", calls=2):
    """One compilation must give the reference's bits at each call's sizes, within its buffers."""
    programs = [Program(generate(family, seed, indices, call)) for call in range(calls)]
    assert all(program.text == programs[0].text for program in programs)
    module = parse(programs[0])
    model = build(module, target)
    for program in programs:
        expected = _reference.run(module, program.feeds, ordered=True)
        assert_same(program, run_guarded(model, program.feeds, seed), expected)
