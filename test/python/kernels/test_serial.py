"""The sort and the scatter, at the sizes where their loops change."""

import numpy as np
import pytest

import qnn
from qnn._frontends import graph as g


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_sorts_are_stable_across_vectors_runs_and_merges(dtype):
    b = g.Builder()
    x, short = b.input("x", dtype, [2, "length"]), b.input("short", dtype, [2, 128])
    outputs = {"up": g.argsort(x), "down": g.argsort(x, True), "one run": g.argsort(short)}
    model, random = qnn.compile(b.finish(outputs), threads=1), np.random.default_rng(0)
    for length in (0, 1, 16, 17, 128, 129, 256, 257, 511, 513, 1100, 5003):
        rows, few = (random.integers(-20, 20, [2, n]).astype(dtype) for n in (length, 128))
        rows[1] = np.sort(rows[1])
        got = model.run({"x": rows, "short": few})
        for name, keys in zip(outputs, (rows, -rows, few), strict=True):
            np.testing.assert_array_equal(got[name], np.argsort(keys, kind="stable"))


def test_scatters_take_rows_of_any_layout():
    b = g.Builder()
    x, updates = b.input("x", g.F32, [7, "width"]), b.input("updates", g.F32, [3, "width"])
    columns, rows = b.input("columns", g.F32, ["width", 7]), b.constant([5, -2, 0])
    wide = b.input("wide", g.F32, [7, 50])
    starts = [x, columns.transpose([1, 0]), wide[:, : x.shape[1]], b.full(x.shape, 2, g.F32)]
    outputs = {f"y{i}": g.scatter("sum", start, rows, updates) for i, start in enumerate(starts)}
    model, random = qnn.compile(b.finish(outputs), threads=1), np.random.default_rng(0)
    for width in (1, 16, 37):
        wide, updates = (random.random(shape, np.float32) for shape in ([7, 50], [3, width]))
        x = wide[:, :width]
        got = model.run({"x": x, "updates": updates, "columns": x.T, "wide": wide})
        for y, start in zip(got.values(), [x, x, x, np.full_like(x, 2)], strict=True):
            expected = start.copy()
            np.add.at(expected, [5, -2, 0], updates)
            np.testing.assert_array_equal(y, expected)
