"""The accuracy of the compiler's own exp, log, erf, tanh, sin, cos and pow."""

import math

import numpy as np
import pytest

from qnn._compiler import targets
from support.kernel_cases.case import Case, Program
from support.kernel_cases.checking import assert_same, build, parse
from support.kernel_cases.data import F32, edges

# Each function's true value, and the largest error in ulps that docs/numerics.md allows.
FUNCTIONS = {
    "exp": (np.exp, 1),
    "log": (np.log, 0.51),
    "erf": (np.vectorize(math.erf), 6),
    "tanh": (np.tanh, 6),
    "sin": (np.sin, 0.51),
    "cos": (np.cos, 0.51),
    "pow": (np.float_power, 0.51),
}


def arguments(function):
    random, count = np.random.default_rng(0), 20_000
    any_bits = random.integers(0, 2**32, count, np.uint32).view(F32)
    ranges = [random.uniform(-limit, limit, count) for limit in (1, 6, 110, 1e5)]
    near_zeros = [np.pi / 2 * np.arange(1, 3000), 1 + random.normal(0, 1e-3, 1000)]
    # Of all floats, these are the nearest to multiples of pi / 2.
    hardest = [*map(float.fromhex, ["1.f37c8ap95", "1.47d0fep34", "1.f9cbe2p7"])]
    near_zeros.append(np.outer([1, 2, -4], hardest).ravel())
    with np.errstate(invalid="ignore"):
        x = np.concatenate([edges(F32), any_bits, *ranges, *near_zeros]).astype(F32)
    if function != "pow":
        return [x]
    exponents = random.uniform(-12, 12, len(x))
    exponents[::2] = np.rint(exponents[::2])
    exponents[-1000:] *= 3000  # of bases near 1
    pairs = zip(np.meshgrid(edges(F32), edges(F32)), (x, exponents), strict=True)
    return [np.append(grid, more.astype(F32)) for grid, more in pairs]


def ulps(got, true):
    """Errors in units of the last place. Zeros, infinities and NaN must be exactly those."""
    with np.errstate(all="ignore"):
        rounded = true.astype(F32)
        spacing = np.spacing(np.minimum(np.abs(rounded), np.float32(2.0**127)))
        errors = np.abs(got - true) / spacing
    same = np.where(np.isnan(true), np.isnan(got), got.view(np.int32) == rounded.view(np.int32))
    errors = np.where(np.isfinite(rounded) & (true != 0), errors, np.where(same, 0, np.inf))
    return np.nan_to_num(errors, nan=np.inf, posinf=np.inf)


@pytest.fixture(scope="module")
def program():
    case = Case(0)
    for function in FUNCTIONS:
        case.output(case.op(f"elementwise {function}", [*map(case.given, arguments(function))]))
    return Program([case])


@pytest.fixture(scope="module")
def results(program):
    return build(parse(program)).run(program.feeds)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_accuracy(function, results):
    true_function, allowed = FUNCTIONS[function]
    got, xs = dict(zip(FUNCTIONS, results.values(), strict=True))[function], arguments(function)
    with np.errstate(all="ignore"):
        true = true_function(*(x.astype(np.float64) for x in xs))
    errors = ulps(got, true)
    i = errors.argmax()
    assert errors[i] <= allowed, f"{function}{[x[i] for x in xs]} is {got[i]}, not {true[i]}"


@pytest.mark.parametrize("target", targets.runnable()[1:])
def test_same_bits_on_every_target(target, program, results):
    assert_same(program, build(parse(program), target).run(program.feeds), results)


@pytest.mark.parametrize(("function", "end"), [("erf", 3.92), ("tanh", 9.02)])
def test_saturation_is_exact(function, end, results):
    got, [x] = dict(zip(FUNCTIONS, results.values(), strict=True))[function], arguments(function)
    beyond = np.abs(x) >= end
    np.testing.assert_array_equal(got[beyond], np.sign(x[beyond]))
