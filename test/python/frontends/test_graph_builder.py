"""The builder's reasoning about sizes, against numpy."""

import itertools
import random

import numpy as np
import pytest

from qnn import QnnError, _reference
from qnn._frontends import graph as g
from qnn._support.errors import NeedsShapes

BOUNDS = [
    *(lambda n, m, c=c: c for c in (None, 0, 1, 3, 40, -1, -2, -40, 2**31 - 1, -(2**63))),
    lambda n, m: n,
    lambda n, m: m,
    lambda n, m: -m,
    lambda n, m: n - 1,
    lambda n, m: n - m,
    lambda n, m: m + 2,
    lambda n, m: n // 2,
    lambda n, m: 20 - m,
]


def random_program(rng):
    """Steps that run alike on numpy arrays and on graph tensors."""
    slices = [(*rng.choices(BOUNDS, k=2), rng.choice([1, 1, 1, 2, -1, -3])) for _ in range(2)]
    ending = rng.choice(["first", "twice", "add", "join"])

    def run(a, b, concat):
        n, m = a.shape[0], b.shape[0]
        keys = [lambda s=s: slice(s[0](n, m), s[1](n, m), s[2]) for s in slices]
        x = a[keys[0]()]
        if ending == "twice":
            return x[keys[1]()]
        return x if ending == "first" else x + b if ending == "add" else concat([b, x], 0)

    return run


def test_symbolic_slices_are_right_or_fall_back():
    rng, answered = random.Random(0), 0
    for _ in range(150):
        program, builder = random_program(rng), g.Builder()
        a, b = builder.input("a", g.I64, ["n"]), builder.input("b", g.I64, ["m"])
        try:
            module = builder.finish({"y": program(a, b, g.concat)})
        except NeedsShapes:
            continue
        assert all(
            requirement.is_assumed for requirement in builder.sizes.top.requirements.values()
        )
        for n, m in itertools.product([0, 1, 2, 5, 19, 45], [0, 1, 4, 19]):
            feeds = {"a": np.arange(n), "b": 100 * np.arange(m)}
            try:
                got = _reference.run(module, feeds)["y"]
            except QnnError as error:
                assert " needs " in str(error)
                continue
            np.testing.assert_array_equal(
                got, program(*feeds.values(), np.concatenate), strict=True
            )
            answered += 1
    assert answered > 1000


def test_only_live_ops_are_emitted_and_constants_are_folded():
    builder = g.Builder()
    x = builder.input("x", g.F32, [3])
    g.exp(x)
    text = str(builder.finish({"y": x * (g.sqrt(builder.constant([4.0, 9.0, 16.0], g.F32)) + 1)}))
    assert "qnn.elementwise" not in text
    assert "dense<[3.000000e+00, 4.000000e+00, 5.000000e+00]>" in text


def test_dequantized_weights_and_large_broadcasts_stay_unfolded():
    builder = g.Builder()
    weights = g.dequantize(builder.constant([[2, 4]], g.I8), 0.5).transpose([1, 0])
    assert weights.value is None
    assert builder.evaluate(weights).tolist() == [[1], [2]]
    assert (builder.full([2**16, 2**16], 1, g.F32) + 1).value is None


def test_a_size_equation_is_solved_for_the_sum():
    builder = g.Builder()
    mask = builder.input("mask", g.F32, ["total"])
    parts = [builder.input(name, g.F32, [name]) for name in ("past", "new")]
    assert str((mask + g.concat(parts, 0)).shape) == "(past + new,)"
    with pytest.raises(QnnError, match="inner sizes"):
        g.concat([mask, builder.constant([1.0], g.F32)], 0) @ mask


@pytest.mark.parametrize("narrow", [g.F16, g.BF16])
def test_a_clip_of_narrow_floats_is_not_rounded_again(narrow):
    b = g.Builder()
    x = b.input("x", narrow, [2**16])
    clipped = g.widen(g.clip(x, 0, 6))
    inexact = g.widen(g.maximum(g.widen(x), 0.1).cast(narrow))
    assert (clipped.op.name, inexact.op.name) == ("elementwise", "cast")
    every = np.arange(2**16, dtype=np.uint16).view(narrow)
    got = _reference.run(b.finish({"clipped": clipped, "inexact": inexact}), {"x": every})
    with np.errstate(invalid="ignore"):
        wide = every.astype(np.float32)
        np.testing.assert_array_equal(got["clipped"], wide.clip(0, 6))
        rounded = np.maximum(wide, 0.1).astype(narrow).astype(np.float32)
        np.testing.assert_array_equal(got["inexact"], rounded)
