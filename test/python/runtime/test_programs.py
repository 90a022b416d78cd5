"""Branches, loops, computed sizes and Ctrl-C, in programs that are written by hand."""

import contextlib
import signal
import threading

import numpy as np
import pytest

import qnn
from qnn._api.model import Model
from qnn._runtime.table import Opcode, Table
from qnn._support.errors import UnmetAssumption
from qnn._tools import timing
from support import handwritten, onnx_text
from support.guarded import run_guarded
from support.handwritten import assign, branch, dispatch, op, sizes, tensor, vector
from support.processes import in_fork

COUNT = {"count": tensor(element="i64")}
DELIVER = op("qnn_exec.deliver", "%y", node="last")


def shaper(body, *shape, inputs=None):
    """A model that computes only the shape of its output, which has no elements."""
    inputs, outputs = {"x": tensor("s0"), **(inputs or {})}, {"y": tensor(0, *shape)}
    return Model(handwritten.assemble(list("nabcde"), inputs, outputs, body), None, 1)


def shape_for(model, n, **feeds):
    return model.run({"x": vector(n), **feeds})["y"].shape[1:]


def define(symbol, function, *arguments):
    return f'qnn.define {function} {sizes(*arguments)} {{symbol = {symbol}}} loc("size {symbol}")\n'


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("n", "count"), [(5, 0), (0, 4), (5, 1), (3001, 700), (300_000, 3)])
def test_a_loop_carries_and_stacks_values(threads, n, count):
    model, x = Model(handwritten.repeating(), None, threads), vector(n)
    rounds = [(x if i % 2 == 0 else x[::-1]) + np.int32(7 * i) for i in range(count + 1)]
    for run in [model.run, model.run, *[lambda feeds: run_guarded(model, feeds)] * (count < 9)]:
        outputs = run({"x": x, "count": count})
        np.testing.assert_array_equal(outputs["y"], rounds[-1], strict=True)
        np.testing.assert_array_equal(outputs["stack"], np.stack(rounds)[1:], strict=True)


def test_a_profile_counts_the_runs_of_each_step():
    model = Model(handwritten.repeating(), None, 1)
    steps = timing.steps(model, {"x": vector(10), "count": 4})
    assert [step.runs for step in steps] == [1, 4, 4, 4, 1, 1]
    assert [step.macs for step in steps] == [10, 40, 40, 40, 10, 10]


def test_a_negative_measure_names_its_node():
    with pytest.raises(qnn.QnnError, match="node 'count': the count is negative"):
        Model(handwritten.repeating(), None, 1).run({"x": vector(1), "count": -1})


def test_defined_sizes_are_known_before_the_first_step():
    body = define(1, "min", "s0", 5) + define(2, "max", "s0", 5) + define(3, "floordiv", 12, "s1")
    model = shaper(body + define(4, "same", "s2 * s3"), "s1", "s2", "s3", "s4")
    assert [shape_for(model, n) for n in (2, 9)] == [(2, 5, 6, 30), (5, 9, 2, 18)]
    with pytest.raises(qnn.QnnError, match=r"node 'size 3': .* divided by zero"):
        model._program.prepare({"x": vector(0)})


def test_a_shared_subexpression_is_computed_once():
    shared = "(s0 * 3 + 1) floordiv 2"
    model = shaper(define(1, "same", shared) + define(2, "max", shared, 9), "s1", "s2")
    table = Table(model._artifact.table)
    plan = table.words[table.header.plan_at : table.header.body_at].reshape(-1, 4)
    assert (plan[:, 0] == Opcode.FLOOR_DIVIDE).sum() == 1
    assert shape_for(model, 5) == (8, 9)


def test_symbols_are_assigned_at_once_and_sizes_follow_them():
    swap = assign({1: "s2", 2: "s1", 3: "s1 + s2 * 10"})
    body = assign({1: 1, 2: 2}) + branch("s0", swap + swap + swap, assign({3: "s1 + s2 * 10"}))
    model = shaper(body + DELIVER, "s1", "s2", "s3", "s1 + s2 * 10")
    assert [shape_for(model, n) for n in (1, 0)] == [(2, 1, 21, 12), (1, 2, 21, 21)]


def test_what_a_branch_requires_and_allocates_counts_only_when_it_runs():
    inside = f'qnn.require {sizes("s0 - 4")}, "too short"\n'
    inside += handwritten.buffer("%b", "s0 * 4 - 16", 0)
    model = shaper(branch("s0 - 2", inside), "s0")
    assert [shape_for(model, n) for n in (2, 4)] == [(2,), (4,)]
    with pytest.raises(qnn.QnnError, match=r"too short; got 'x' of shape \(3,\)"):
        shape_for(model, 3)


def test_an_assumption_is_told_by_its_mark_and_not_by_its_text():
    body = f'qnn.require {sizes("s0 - 1")}, "unsuitable"\n'
    body += branch("s0", f'qnn.require {sizes("s0 - 2")}, "unsuitable" {{assumed}}\n')
    model = shaper(body, "s0")
    for n, kind in [(0, qnn.QnnError), (1, UnmetAssumption)]:
        with pytest.raises(qnn.QnnError, match="unsuitable") as caught:
            model._program.run({"x": vector(n)})
        assert type(caught.value) is kind
    with pytest.raises(qnn.QnnError, match="compile it with shapes="):
        shape_for(model, 1)


@pytest.mark.parametrize("count", [1 << 44, 1 << 62, (1 << 63) - 1])
@pytest.mark.parametrize("what", ["buffer", "output"])
def test_a_computed_size_past_the_memory_limit_names_its_node(what, count):
    body = handwritten.measure("%count", 1)
    body += handwritten.buffer("%b", "s1 * 4", 0, "late", "big") if what == "buffer" else ""
    body += op("qnn_exec.deliver", "%y", node="big")
    inputs, outputs = {"x": tensor("s0"), **COUNT}, {"y": tensor("s1" if what == "output" else 1)}
    model = Model(handwritten.assemble(["n", "m"], inputs, outputs, body), None, 1)
    with pytest.raises(qnn.QnnError, match=r"node 'big': .* more memory than there is"):
        model.run({"x": vector(1), "count": count})
    assert model.run({"x": vector(1), "count": 1})["y"].shape == (1,)


def test_a_condition_that_overflows_is_an_error_and_not_false():
    body = handwritten.measure("%count", 1) + branch("s1 * 4", dispatch("mirror", "%x", "%y"))
    with pytest.raises(qnn.QnnError, match="overflows"):
        shape_for(shaper(body, "s0", inputs=COUNT), 0, count=1 << 62)


def test_draws_differ_within_a_call_between_calls_and_after_a_fork(tmp_path):
    body = "qnn.draw {symbol = 1}\nqnn.draw {symbol = 2}\n"
    body += "".join(define(2 + i, "same", f"s{i} floordiv 1048576") for i in (1, 2))
    model = shaper(body + DELIVER, "s3", "s4")
    draws = [size for _ in range(20) for size in shape_for(model, 0)]
    assert in_fork(lambda: (tmp_path / "drawn").write_text(str(shape_for(model, 0)[0]))) == 0
    draws += [int((tmp_path / "drawn").read_text()), *shape_for(model, 0)]
    assert len(set(draws)) == len(draws) and 1 << 26 <= max(draws) < 1 << 27


@contextlib.contextmanager
def alarm(handler, seconds=0.05):
    previous = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def interrupt(model, feeds):
    """In a child, which is killed if it does not come back."""

    def child():
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(30)
        with pytest.raises(KeyboardInterrupt):
            model.run(feeds[0])
        assert all(np.array_equal(model.run(feeds[1])[k], v) for k, v in expected.items())

    expected = model.run(feeds[1])
    assert in_fork(child) == 0


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_an_endless_loop(threads):
    model = Model(handwritten.repeating(stacks=False), None, threads)
    interrupt(model, [{"x": vector(50) % 2, "count": count} for count in (1 << 62, 3)])


def test_ctrl_c_ends_a_loop_without_steps():
    model = shaper(handwritten.loop("s0", ""), "s0")
    interrupt(model, [{"x": vector(1)}, {"x": vector(0)}])


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_one_long_step(threads):
    source = onnx_text.model(
        "(float[1, 1, n, 16] x) => (float[1, 16, m, 16] y) { y = Conv(x, w) }",
        w=np.ones((16, 1, 1 << 15, 1), np.float32),
    )
    # The long call has eight trillion multiplications.
    feeds = [{"x": np.ones((1, 1, rows, 16), np.float32)} for rows in (1 << 20, 1 << 15)]
    interrupt(qnn.compile(source, threads=threads), feeds)


def test_a_signal_whose_handler_returns_does_not_end_the_call():
    model, handled = Model(handwritten.repeating(stacks=False), None, 2), []
    x = vector(100) % 9

    def handler(*_):
        handled.append(model.run({"x": x, "count": 2})["y"])

    with alarm(handler):
        for count in (100_000 << doubling for doubling in range(10)):
            handled.clear()
            assert np.array_equal(model.run({"x": x, "count": count})["y"], x + 7 * count)
            if len(handled) > 1:
                break
    assert len(handled) > 1 and all(np.array_equal(y, x + 14) for y in handled)
