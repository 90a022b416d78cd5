"""Branches, loops and computed sizes of the graph builder, against plain numpy."""

import itertools
from functools import partial

import numpy as np
import pytest

import qnn
from qnn import QnnError, _reference
from qnn._frontends import graph as g
from qnn._frontends.rebuild import specialize
from qnn._tools.verify import verify
from support.guarded import run_guarded


def runners(module):
    """The reference on the module and on a copy that was built again, and compiled code."""
    modules, model = [module, specialize(module, None, None)], qnn.compile(module, threads=1)
    return [*(partial(_reference.run, x) for x in modules), partial(run_guarded, model, seed=0)]


def check(builder, outputs, expected, calls):
    """`expected` takes the feeds of each of `calls`, and gives a list like `outputs`."""
    module = builder.finish({f"y{i}": y for i, y in enumerate(outputs)})
    for run, call in itertools.product(runners(module), calls):
        feeds = {n: np.asarray(x, builder.inputs[n].dtype) for n, x in zip(builder.inputs, call)}  # noqa: B905
        for got, want in zip(run(feeds).values(), expected(*feeds.values()), strict=True):
            assert (got.shape, got.tolist()) == (np.shape(want), np.asarray(want).tolist())
    return module


def ramp(*shape):
    return np.arange(np.prod(shape)).reshape(shape) % 11 - 3


def test_branches_give_sizes_of_their_own():
    b = g.Builder()
    flag, x = b.input("flag", g.BOOL, [1]), b.input("x", g.F32, ["n", 2])
    y, z = g.branch(flag, lambda: [x * 2, x], lambda: [g.concat([x, x], 0), -x])
    assert z.shape == x.shape and y.shape[0].is_computed

    def expected(flag, x):
        return [x * 2 + 1, x] if flag else [np.concatenate([x, x]) + 1, -x]

    check(b, [y + 1, z], expected, [([f], ramp(n, 2)) for f in (0, 1) for n in (0, 3)])


def test_what_a_branch_requires_holds_only_there():
    b = g.Builder()
    flag, x, z = b.input("flag", g.BOOL, []), b.input("x", g.F32, ["n"]), b.input("z", g.F32, ["m"])
    (y,) = g.branch(flag, lambda: [x[None] @ z[:, None]], lambda: [b.full([1, 1], 7, g.F32)])
    calls = [(1, ramp(4), ramp(4)), (0, ramp(4), ramp(2))]
    module = check(b, [y, z], lambda flag, x, z: [[[x @ z if flag else 7]], z], calls)
    feeds = {"flag": np.array(True), "x": np.ones(4, g.F32), "z": np.ones(2, g.F32)}
    with pytest.raises(QnnError, match="inner sizes"):
        _reference.run(module, feeds)


def test_a_branch_whose_sizes_cannot_fit_fails_only_when_taken():
    b = g.Builder()
    flag, x = b.input("flag", g.BOOL, []), b.input("x", g.F32, [3])
    (y,) = g.branch(flag, lambda: [x + b.constant([1, 2], g.F32)], lambda: [x])
    module = check(b, [y], lambda flag, x: [x], [(0, ramp(3))])
    with pytest.raises(QnnError, match="must broadcast"):
        _reference.run(module, {"flag": np.array(True), "x": np.ones(3, g.F32)})


@pytest.mark.parametrize("reverse", [False, True])
def test_scan(reverse):
    b = g.Builder()
    x = b.input("x", g.I32, ["steps", "batch"])
    result = g.scan(
        [b.full(x.shape[1:], 0, g.I32)],
        [x],
        lambda carried, items: g.Step([total := carried[0] + items[0]], [total]),
        reverse,
    )

    def expected(x):
        return [x.sum(0), x[::-1].cumsum(0)[::-1] if reverse else x.cumsum(0)]

    check(b, [*result.carried, *result.stacked], expected, [[ramp(n, 2)] for n in (0, 1, 5)])


def test_carried_values_that_grow_alike_share_a_symbol():
    b = g.Builder()
    limit, x = b.input("limit", g.I64, []), b.input("x", g.I64, [1])

    def body(iteration, carried):
        keys, values, triples = carried
        item = b.of_sizes([iteration])
        grown = [g.concat([keys, item], 0), g.concat([values, -item], 0)]
        more = b.of_sizes(iteration + 1) < limit
        return g.Step([*grown, g.concat([triples, x, x, x], 0)], [g.reduce("sum", keys, [0])], more)

    result = g.loop(b, None, [x, x, x], body, limit > 0)
    keys, values, triples = result.carried
    assert keys.shape == values.shape != triples.shape

    def expected(limit, x):
        steps = np.arange(max(limit, 0))
        keys = np.concatenate([x, steps])
        return [
            keys,
            np.concatenate([x, -steps]),
            x.repeat(1 + 3 * len(steps)),
            keys.cumsum()[:-1, None],
        ]

    check(b, [*result.carried, *result.stacked], expected, [(n, [5]) for n in (-1, 1, 4)])


def test_nested_loops_with_a_branch():
    b = g.Builder()
    count = b.input("count", g.I64, [])

    def outer(i, carried):
        def inner(j, carried):
            is_even = g.equal(b.of_sizes(j % 2), 0)
            return g.Step(g.branch(is_even, lambda: [carried[0] + i * j], lambda: carried))

        return g.Step(g.loop(b, i, carried, inner).carried)

    result = g.loop(b, count, [b.constant(0)], outer)
    check(
        b,
        result.carried,
        lambda count: [sum(i * j for i in range(count) for j in range(0, i, 2))],
        [[-2], [0], [6]],
    )


def test_a_stack_must_keep_its_shape():
    b = g.Builder()
    with pytest.raises(QnnError, match="must keep its shape"):
        g.loop(b, 3, [], lambda i, carried: g.Step([], [b.iota(i)]))


@pytest.mark.parametrize("step", [2, -1])
def test_slices_with_computed_bounds(step):
    b = g.Builder()
    x, ends = b.input("x", g.F32, ["n"]), b.input("ends", g.I64, [2])
    y = g.slice_axis(x, 0, *g.measure_all(ends, "a bound", signed=True), step)
    bounds = [-(2**63), -3, 0, 2**63 - 1]
    calls = [(ramp(4), pair) for pair in itertools.product(bounds, repeat=2)] + [(ramp(0), (-1, 2))]
    check(b, [y], lambda x, ends: [x[int(ends[0]) : int(ends[1]) : step]], calls)


def test_a_shape_keeps_the_elements_that_are_known():
    b = g.Builder()
    x, n = b.input("x", g.F32, ["length"]), b.input("n", g.I32, [1])
    shape = g.measure_all(g.concat([n.cast(g.I64), b.constant([-1, 2])], 0), "a size", signed=True)
    assert shape[1:] == [-1, 2]
    module = check(b, [x.reshape(shape)], lambda x, n: [x.reshape(n[0], -1, 2)], [(ramp(12), [3])])
    with pytest.raises(QnnError, match="cannot reshape"):
        _reference.run(module, {"x": np.ones(10, g.F32), "n": np.int32([3])})


def test_exact_functions_of_sizes():
    b = g.Builder()
    m, n = b.input("x", g.F32, ["m", "n"]).shape
    sizes = b.sizes
    values = [sizes.smaller(m, n), sizes.larger(m - 4, 2 - n), sizes.smaller(m - 3, n)]
    values.append(sizes.quotient(m - 3, n + 1, "a divisor"))

    def expected(x):
        m, n = x.shape
        return [[min(m, n), max(m - 4, 2 - n), min(m - 3, n), (m - 3) // (n + 1)]]

    calls = [[ramp(m, n)] for m in (0, 2, 9) for n in (0, 1, 7)]
    assert "assumed" not in str(check(b, [b.of_sizes(values)], expected, calls))


def test_an_equation_with_no_solution_is_required():
    b = g.Builder()
    x = b.input("x", g.F32, ["n"])
    half = x[1::2]
    doubled = half[:, None].broadcast_to([half.size, 2]).reshape([-1])
    outputs = [g.concat([doubled[None], x[None]], 0), x.reshape([-1, 2])]
    module = check(b, outputs, lambda x: [[x[1::2].repeat(2), x], x.reshape(-1, 2)], [[ramp(6)]])
    with pytest.raises(QnnError, match="same shape apart from axis 0"):
        _reference.run(module, {"x": np.ones(5, g.F32)})


def test_nonzero_and_compress():
    b = g.Builder()
    x = b.input("x", g.F32, ["n", 3, "m"])
    rows = g.compress(x, g.reduce("sum", x, [1, 2], keepdims=False) > 0)
    calls = [[ramp(*shape) // 4] for shape in [(4, 3, 2), (0, 3, 2), (2, 3, 0), (1, 3, 1)]]
    check(b, [g.nonzero(x), rows], lambda x: [np.array(x.nonzero()), x[x.sum((1, 2)) > 0]], calls)


def test_suppress():
    b = g.Builder()
    boxes, limit = b.input("boxes", g.F32, [1, "n", 4]), b.input("limit", g.I64, [])
    kept = g.suppress(boxes, boxes.shape[1] - 1, 0.5, limit)
    # The second overlaps the first by 2/3, and the third by exactly 1/2. The fourth is empty.
    given = [[[0, 0, 2, 3], [0, 0, 2, 2], [0, 0, 1, 3], [1, 1, 1, 1], [9, 9, 10, 10]]]
    answers = {9: [1, 0, 1, 1, 0], 2: [1, 0, 1, 0, 0], 0: [0] * 5}
    check(b, [kept], lambda boxes, limit: [[answers[int(limit)]]], [(given, n) for n in answers])


def test_each_draw_differs():
    b = g.Builder()
    module = b.finish({"y": g.loop(b, 3, [], lambda i, _: g.Step([], [g.draw(b)])).stacked[0]})
    for run in [*runners(module)[:2], qnn.compile(module).run]:  # guarded runs only count
        assert len({*run({})["y"], *run({})["y"]}) == 6


def test_verify_follows_loops_and_computed_sizes():
    b = g.Builder()
    x, zero = b.input("x", g.F32, ["n", 4]), b.constant(0, g.I8)
    rows = g.compress(x, g.take(x, 1, 0) > 0)
    rows = g.dequantize(g.quantize(rows, 0.25, zero), 0.25, zero)
    scanned = g.scan(
        [b.full([4], 0, g.F32)],
        [rows],
        lambda carried, items: g.Step([total := carried[0] + items[0]], [total, total * 2]),
    )
    module = b.finish({f"y{i}": y for i, y in enumerate([*scanned.carried, *scanned.stacked])})
    report = verify(module, {"x": ramp(6, 4).astype(g.F32)}, threads=1)
    assert report.passed
    assert [check.elements for check in report.layers] == [16, 4, 16, 16]


def test_sizes_stay_short_through_any_number_of_stages():
    """Each stage pads to a multiple of 7 and keeps two thirds of that."""
    b = g.Builder()
    y = b.input("x", g.I8, ["n"])
    length = 30
    for _ in range(40):
        y = g.pad(y, [0], [-y.shape[0] % 7], 1)
        y = g.strided(g.concat([y, y], 0), [0], [y.shape[0] * 2 // 3], [3])
        length = (length + -length % 7) * 2 // 3
        assert y.shape[0].weight < 20
    assert (
        _reference.run(b.finish({"y": y}), {"x": np.ones(30, g.I8)})["y"].tolist() == [1] * length
    )


def test_thousands_of_symbols():
    b = g.Builder()
    size = b.input("x", g.I8, ["n"]).shape[0]
    for step in range(1100):
        size = b.sizes.larger(size + 1, 2 * step)
    model = qnn.compile(b.finish({"y": b.of_sizes(size)}))
    assert [model.run({"x": np.ones(n, g.I8)})["y"] for n in (3, 5000)] == [2198, 6100]
