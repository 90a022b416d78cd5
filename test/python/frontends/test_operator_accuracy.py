"""The functions that the importer composes, over their whole range, against wider arithmetic."""

import math

import numpy as np
import pytest

from support.operator_cases import Given, Op, run

WIDE = np.longdouble
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, np.inf, -np.inf, np.nan]


def softplus(x):
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


COMPOSED = {
    "Expm1": np.expm1,
    "Log1p": np.log1p,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Softplus": softplus,
    "Mish": lambda x: x * np.tanh(softplus(x)),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Sign": np.sign,
}
ONLY_COMPOSED_FOR_FLOAT64 = {"Exp": np.exp, "Log": np.log, "Tanh": np.tanh}


def samples(dtype):
    limits, rng = np.finfo(dtype), np.random.default_rng(0)
    magnitudes = np.concatenate(
        [
            2.0 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 0.001, 2000),
            rng.uniform(0, 3, 2000),
            rng.uniform(0, 1.01 * math.log(limits.max), 2000),
            1 + rng.choice([-1, 1], 500) * 2.0 ** rng.uniform(-limits.nmant, 0, 500),
        ]
    )
    return np.concatenate([SPECIAL, magnitudes, -magnitudes]).astype(dtype)


def assert_within(places, got, exact, label):
    rounded = exact.astype(got.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite], label)
    # The dialect's exp gives 0 in place of a subnormal, and Mish multiplies that by up to 104.
    unit = np.maximum(np.spacing(abs(rounded[finite])), np.finfo(got.dtype).tiny * 16)
    error = abs(got[finite] - exact[finite]) / unit
    assert error.max() <= places, (label, error.max(), exact[finite][error.argmax()])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_composed_functions_are_within_eight_last_places(dtype):
    functions = COMPOSED | (ONLY_COMPOSED_FOR_FLOAT64 if dtype == np.float64 else {})
    x = Given(samples(dtype))
    results = run([Op(name, x) for name in functions], opset=29)
    for (name, function), got in zip(functions.items(), results, strict=True):
        assert_within(8, got, function(x.values.astype(WIDE)), name)


@np.errstate(all="ignore")
def test_float64_keeps_its_digits():
    x = Given(np.concatenate([SPECIAL, np.linspace(-7, 7, 999), np.geomspace(1e-300, 1e6, 999)]))
    sine, cosine, tangent, erf = run([Op(name, x) for name in ("Sin", "Cos", "Tan", "Erf")])
    assert_within(8, sine, np.sin(x.values.astype(WIDE)), "Sin")
    assert_within(8, cosine, np.cos(x.values.astype(WIDE)), "Cos")
    assert_within(8, tangent, np.tan(x.values.astype(WIDE)), "Tan")
    np.testing.assert_allclose(erf, [math.erf(value) for value in x.values], 1e-14)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-7), (np.float64, 1e-13)])
@np.errstate(all="ignore")
def test_pow_agrees_with_c_whether_or_not_the_exponent_is_constant(dtype, tolerance):
    bases = Given([*SPECIAL, 2, -2, 10, -0.3, 1e-8, 123.456], dtype)
    exponents = np.array([*SPECIAL, 2, 3, 4, -3, 2.5, 65, -64, 1e30], dtype)
    fed = Op("Pow", bases, Given(exponents[:, None]))
    shortcuts = np.array([1, 2, 3, 4, -1, 0.5, -0.5], dtype)
    general, *constant = run([fed, *(Op("Pow", bases, y) for y in shortcuts)])
    for got, powers in ((general, exponents), (np.stack(constant), shortcuts)):
        exact = np.power(bases.values.astype(WIDE), powers[:, None].astype(WIDE)).astype(dtype)
        np.testing.assert_allclose(got, exact, tolerance, np.finfo(dtype).tiny)


def test_integer_powers_are_exact():
    bases, exponents = [3, -3, 2, 1, -1, -1, 0, 0, 7, -1], [39, 5, 62, 999, 1001, -4, 0, 70, -2, -3]
    expected = [3**39, -243, 2**62, 1, -1, 1, 1, 0, 0, -1]
    whole, from_floats, roots = run(
        [
            Op("Pow", Given(bases), Given(exponents)),
            Op("Pow", Given(bases), Given(exponents, np.float32)),
            Op("Pow", Given([4, 9, 10, 49, 10**12]), Given(0.5, np.float32)),
        ]
    )
    assert whole.tolist() == from_floats.tolist() == expected
    assert roots.tolist() == [2, 3, 3, 7, 10**6]


def test_log_sum_exp_and_log_softmax_survive_extremes():
    rows = Given([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0], [0, -30]], np.float32)
    total, logs = run([Op("ReduceLogSumExp", rows, [1], keepdims=0), Op("LogSoftmax", rows)])
    np.testing.assert_allclose(total[:3], [1000 + math.log(2), -np.inf, np.inf], 1e-7)
    np.testing.assert_allclose(logs[[0, 3]], [[-math.log(2)] * 2, [-math.exp(-30), -30]], 1e-6)
