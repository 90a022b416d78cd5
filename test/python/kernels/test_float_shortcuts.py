"""Float ops that take fewer instructions because of their neighbours still give the same bits."""

import numpy as np
import pytest

import qnn
from qnn._compiler import targets
from support import models
from support.kernel_cases.data import F32, edges

GELU = "q = Div(x, c)  e = Erf(q)  y = Add(e, one)"
SOFTMAX = "q = Div(x, c)  s = Add(q, x)  y = Softmax(s)"
POWER = "q = Div(x, c)  y = Exp(q)"
# Its reciprocal in two floats rounds one quotient in eight million the wrong way.
HARD = 1.3277882


def model(body, **constants):
    text = f"(float[rows, 64] x) => (float[rows, 64] y) {{ {body} }}"
    return models.model(text, one=np.float32(1), **constants)


def run(body, x, target="host", **constants):
    rows = np.resize(x.astype(F32), (-(-x.size // 64), 64))
    return qnn.compile(model(body, **constants), target=target).run({"x": rows})["y"]


def floats_from(start, count):
    return (np.float32(start).view(np.int32) + np.arange(count, dtype=np.int32)).view(F32)


def divisions(body, divisor):
    module = qnn.import_model(model(body, c=np.float32(divisor)))
    return str(qnn.lower(module, to="linalg", target="avx2")).count("arith.divf")


@pytest.mark.parametrize("target", targets.runnable())
def test_a_softmax_takes_the_usual_powers(target):
    # Results turn denormal at -87.3, and vanish at -104.
    x = -np.concatenate([floats_from(87, 20 << 17), np.geomspace(1e-45, 3e38, 10**5), [np.inf]])
    x[::64] = 0
    got = run("m = ReduceMax(x, last)  d = Sub(x, m)  y = Exp(d)", x, target, last=np.int64([1]))
    np.testing.assert_array_equal(got, run("y = Exp(x)", x, target))


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_softmax_keeps_nan(special):
    assert np.isnan(run("y = Softmax(x)", np.where(np.eye(64), special, 1))).all()


@pytest.mark.parametrize(
    ("body", "divisor", "is_replaced"),
    [
        (GELU, 2**0.5, True),
        (SOFTMAX, 32**0.5, True),
        (POWER, 3, True),
        (POWER, HARD, False),
        ("q = Div(x, c)  y = Erf(q)", 3, False),
        ("q = Div(x, c)  s = Mul(q, x)  y = Exp(s)", 3, False),
        ("q = Div(x, c)  a = Add(q, x)  b = Add(a, x)  s = Add(b, x)  y = Exp(s)", 3, False),
    ],
)
def test_a_division_stays_if_a_product_could_show(body, divisor, is_replaced):
    assert divisions(body, divisor) == divisions(body, 2) + (not is_replaced)


@pytest.mark.parametrize("divisor", [2**0.5, 32**0.5, 3, 0.1, HARD])
def test_each_quotient_is_the_rounded_one(divisor):
    """From 16 on, neighbouring floats have different powers."""
    c = np.float32(divisor)
    x = np.concatenate([floats_from(16 * c, 1 << 23), edges(F32)])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(run(POWER, x, c=c), run("y = Exp(x)", x / c))
