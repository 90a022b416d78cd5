"""Symbolic sizes agree with integer arithmetic."""

import itertools
import operator
import random

import pytest

from qnn._ir.dims import Dim, Symbol, bounds, divide_exactly, substitute
from qnn._support.errors import NeedsShapes

SYMBOLS = [Symbol(0, "batch"), Symbol(1, "length")]
BATCH, LENGTH = map(Dim.of, SYMBOLS)


def random_expression(rng, depth):
    """A function that does the same arithmetic on symbols and on numbers."""
    if depth == 0:
        choice, constant = rng.randrange(3), rng.randint(-5, 5)
        return lambda *values: (*values, constant)[choice]
    left, right = random_expression(rng, depth - 1), random_expression(rng, depth - 1)
    op = rng.choice([operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod])
    if op in (operator.floordiv, operator.mod):
        divisor = rng.choice([-3, 1, 2, 4, 7])
        return lambda *values: op(left(*values), divisor)
    return lambda *values: op(left(*values), right(*values))


def test_random_expressions_keep_their_value_and_bounds():
    rng = random.Random(0)
    for _ in range(300):
        expression = random_expression(rng, 3)
        size = expression(BATCH, LENGTH)
        low, high = bounds(size)
        for values in itertools.product([0, 1, 6, 13], repeat=2):
            assert substitute(size, dict(zip(SYMBOLS, values, strict=True))) == expression(*values)
            assert low <= expression(*values) <= high


def test_nested_quotients_merge():
    assert (LENGTH // 5 - 1) // 2 == (LENGTH - 5) // 10


def test_exact_division():
    assert divide_exactly(BATCH * (LENGTH + 3) * 12, (LENGTH + 3) * 4) == BATCH * 3
    assert divide_exactly(BATCH * LENGTH + 1, LENGTH) is None
    assert divide_exactly(BATCH * 6, 4) is None


def test_what_cannot_be_proved_asks_for_shapes():
    assert LENGTH + 1 > 0
    for use in (int, range, lambda size: size > 3, lambda size: size // BATCH):
        with pytest.raises(NeedsShapes, match="length"):
            use(LENGTH)
