"""If, Loop, Scan and sequences, each compiled once and held to ONNX Runtime on several inputs."""

import numpy as np
import pytest

import qnn
from support.onnx_text import assert_close, floats, model, peer

NUMBERS = {"zero": np.array(0), "one": np.array(1), "axis0": np.array([0]), "axis1": np.array([1])}


def check(graph, *calls, saved_in=None, opset=21):
    proto = model(graph, opset, **NUMBERS)
    compiled = qnn.compile(proto, threads=1)
    if saved_in:  # only a model that needs no other compilation can be saved
        compiled.save(saved_in / "model.qnn")
    for feeds in calls:
        feeds = {name: np.asarray(value) for name, value in feeds.items()}
        assert_close(compiled.run(feeds), peer(proto, feeds), 1e-5)
    return compiled


def test_a_branch_inside_a_loop_that_ends_on_data(tmp_path):
    graph = """(int64 start, int64 most) => (int64 last, int64[t] path) {
        two = Add(one, one)
        go = Greater(start, one)
        last, path = Loop(most, go, start) <body = b (int64 i, bool c, int64 n)
                                                    => (bool d, int64 m, int64 seen) {
            r = Mod(n, two)
            even = Equal(r, zero)
            m = If(even) <then_branch = t () => (int64 h) { h = Div(n, two) },
                else_branch = e () => (int64 k) { a = Mul(n, two) s = Add(a, n) k = Add(s, one) }>
            d = Greater(m, one)
            seen = Add(n, i)
        }>
    }"""
    calls = [{"start": s, "most": m} for s, m in ((27, 2**63 - 1), (27, 4), (1, 9), (6, -1))]
    check(graph, *calls, saved_in=tmp_path)


@pytest.mark.parametrize(
    "use",
    [
        "y = ConcatFromSequence <axis = 1> (all)",
        "k = SequenceLength(all) p = Sub(one, k) y = SequenceAt(all, p)",
        "s = SequenceErase(all, one) t = SequenceInsert(s, x, zero) "
        "y = ConcatFromSequence <axis = -1> (t)",
        "s = SequenceMap(all) <body = m (float[2, w] a) => (float[2, 1] b) "
        "{ b = ReduceSum(a, axis1) }> y = ConcatFromSequence <axis = 0> (s)",
    ],
    ids=["joined", "indexed", "edited", "mapped"],
)
def test_a_sequence_of_unequal_items_grown_in_a_loop(use, tmp_path):
    graph = f"""(float[2, n] x, int64 count) => (float[a, b] y) {{
        none = SequenceEmpty()
        all = Loop(count, , none) <body = b (int64 i, bool c, seq(float[2, w]) old)
                                           => (bool d, seq(float[2, w]) new) {{
            d = Identity(c)
            end = Unsqueeze(i, axis0)
            part = Slice(x, axis0, end, axis1)
            new = SequenceInsert(old, part)
        }}>
        {use}
    }}"""
    calls = [{"x": floats(2, n), "count": count} for n, count in ((5, 4), (2, 6))]
    check(graph, *calls, saved_in=tmp_path)


def test_a_sequence_that_a_loop_reads_and_sometimes_extends(tmp_path):
    graph = """(float[n, 3] x) => (float[3, k] y) {
        first = Gather(x, zero)
        start = SequenceConstruct(first)
        shape = Shape(x)
        n = Gather(shape, zero)
        all = Loop(n, , start) <body = b (int64 i, bool c, seq(float[3]) old)
                                       => (bool d, seq(float[3]) new) {
            d = Identity(c)
            back = Neg(one)
            last = SequenceAt(old, back)
            row = Gather(x, i)
            gain = Sub(row, last)
            total = ReduceSum <keepdims = 0> (gain)
            nothing = Constant <value_float = 0.0> ()
            better = Greater(total, nothing)
            new = If(better) <
                then_branch = t () => (seq(float[3]) more) { more = SequenceInsert(old, row) },
                else_branch = e () => (seq(float[3]) same) { same = Identity(old) }>
        }>
        y = ConcatFromSequence <axis = 1, new_axis = 1> (all)
    }"""
    rising = np.arange(12, dtype=np.float32).reshape(4, 3)
    check(graph, {"x": floats(20, 3)}, {"x": rising}, {"x": -rising}, saved_in=tmp_path)


def test_a_split_by_computed_lengths(tmp_path):
    graph = """(float[n, 2] x, int64[k] lengths, int64 at) => (float[m, 2] y) {
        parts = SplitToSequence(x, lengths)
        y = SequenceAt(parts, at)
    }"""
    calls = [{"x": floats(6, 2), "lengths": [1, 0, 3, 2], "at": at} for at in (1, 2, -1)]
    compiled = check(graph, *calls, saved_in=tmp_path)
    with pytest.raises(qnn.QnnError, match="the position must lie in the sequence"):
        compiled.run({"x": floats(6, 2), "lengths": np.array([6]), "at": np.array(1)})


@pytest.mark.parametrize("shape", [(), (1,)])
def test_an_accumulator_that_its_first_iteration_broadcasts(shape, tmp_path):
    declared = f"float[{shape[0]}]" if shape else "float"
    graph = f"""(float[n, 3] x, {declared} start) => (float[m] y, float[n, 3] sums) {{
        shape = Shape(x)
        n = Gather(shape, zero)
        y, sums = Loop(n, , start) <body = b (int64 i, bool c, float[] old)
                                           => (bool d, float[] new, float[3] seen) {{
            d = Identity(c)
            row = Gather(x, i)
            new = Add(old, row)
            seen = Identity(new)
        }}>
    }}"""
    start = np.ones(shape, np.float32)
    check(graph, *({"x": floats(n, 3), "start": start} for n in (1, 4)), saved_in=tmp_path)


def test_tokens_grow_in_nested_loops(tmp_path):
    graph = """(int64[1, n] prompt, int64 count) => (int64[1, m] y) {
        y = Loop(count, , prompt) <body = b (int64 i, bool c, int64[1, p] old)
                                          => (bool d, int64[1, q] new) {
            d = Identity(c)
            new = Loop(i, , old) <body = inner (int64 j, bool e, int64[1, r] before)
                                              => (bool f, int64[1, s] after) {
                f = Identity(e)
                next = ReduceSum(before, axis1)
                after = Concat <axis = 1> (before, next)
            }>
        }>
    }"""
    check(graph, *({"prompt": [[1, 2]], "count": n} for n in (0, 4)), saved_in=tmp_path)


def test_branches_of_different_ranks_are_compiled_for_each_condition():
    graph = """(float[2, 1] x, bool drop) => (float[] y) {
        y = If(drop) <then_branch = t () => (float[2] a) { a = Squeeze(x, axis1) },
                      else_branch = e () => (float[2, 1] b) { b = Neg(x) }>
    }"""
    check(graph, *({"x": floats(2, 1), "drop": drop} for drop in (True, False)))


def test_a_scan_of_opset_8_with_lengths():
    graph = """(int64[2] lengths, float[2, 3] start, float[2, 4, 3] x)
               => (float[2, 3] last, float[2, 4, 3] y) {
        last, y = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1],
            body = b (float[3] old, float[3] row) => (float[3] new, float[3] seen) {
                new = Add(old, row)
                seen = Identity(new)
            }>
    }"""
    check(graph, {"lengths": [4, 2], "start": floats(2, 3), "x": floats(2, 4, 3)}, opset=8)


def test_a_loop_with_no_way_out_is_refused():
    graph = """(float x) => (float y) {
        y = Loop("", "", x) <body = b (int64 i, bool c, float a) => (bool d, float b) {
            d = Identity(c)
            b = Neg(a)
        }>
    }"""
    with pytest.raises(qnn.QnnError, match=r"node 'y' \(Loop\).*never end"):
        qnn.compile(model(graph))
