"""TopK without a full sort, and max pools an axis at a time."""

import numpy as np
import pytest

from qnn import _reference
from qnn._frontends import graph as g
from qnn._frontends.graph.ranking import first_sorted
from support.operator_cases import Fed, Op, check

FLOATS = np.array([np.nan, -np.inf, np.inf, -0.0, 0.0, 1, 2], np.float32)
INTEGERS = np.array([-(2**63), 2**63 - 1, 0, 1, 2])


@pytest.mark.parametrize("values", [FLOATS, INTEGERS], ids=["floats", "integers"])
@pytest.mark.parametrize("descending", [False, True])
def test_ties_and_extremes_come_as_in_a_stable_sort(values, descending):
    rng = np.random.default_rng(0)
    for count, length, is_open in [
        (2, 3, True),
        (5, 6, True),
        (9, 1301, False),
        (9, 11, True),
        (20, 999, True),
    ]:
        builder = g.Builder()
        x = builder.input("x", values.dtype, [60, "length" if is_open else length])
        outputs = {"first": first_sorted(x, count, descending), "all": g.argsort(x, descending)}
        # Most rows are nearly all of one value.
        shares = rng.dirichlet([0.1] * len(values), 60)
        rows = np.stack([rng.choice(values, length, p=row) for row in shares])
        results = _reference.run(builder.finish(outputs), {"x": rows})
        np.testing.assert_array_equal(results["first"], results["all"][:, :count])


def test_top_k_of_long_rows():
    x = Fed("batch", "length")
    check(
        [
            Op("TopK", x, [3], outputs=2),
            Op("TopK", x, [12], outputs=2, largest=0),
            Op("TopK", Fed(700, 2, dtype=np.int32, range=(0, 300)), [10], outputs=2, axis=0),
        ],
        sizes=({"batch": 2, "length": 1003}, {"batch": 1, "length": 12}),
    )


def test_wide_max_pools():
    x = Fed("batch", 3, "length", 12)
    check([Op("MaxPool", x, kernel_shape=[4, 5], pads=[1, 4, 3, 2], dilations=[1, 2])])
