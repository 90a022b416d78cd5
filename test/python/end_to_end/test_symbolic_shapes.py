"""One compilation serves every size, with the bits of a pinned one."""

import random

import numpy as np
import pytest

import qnn
from qnn._compiler import driver
from support.guarded import run_guarded
from support.onnx_text import assert_close, floats, model, peer
from support.symbolic_models import (
    INDICES,
    cnn,
    cnn_feeds,
    decoder,
    decoder_feeds,
    encoder,
    encoder_feeds,
)


@pytest.fixture
def compilations(monkeypatch):
    """The options of each program that the driver has been asked for."""
    seen, obtain = [], driver.obtain

    def counting(source, options, *args, **keywords):
        seen.append(options)
        return obtain(source, options, *args, **keywords)

    monkeypatch.setattr(driver, "obtain", counting)
    return seen


@pytest.mark.parametrize(
    ("build", "make_feeds", "atol"),
    [(encoder, encoder_feeds, 1e-4), (decoder, decoder_feeds, 1e-4), (cnn, cnn_feeds, 2)],
    ids=["encoder", "decoder", "cnn"],
)
def test_random_sizes_between_guard_pages(build, make_feeds, atol, compilations):
    proto, rng = build(), random.Random(0)
    compiled, calls = qnn.compile(proto), []
    for seed in range(25):
        feeds = make_feeds(rng)
        outputs = run_guarded(compiled, feeds, seed)
        assert_close(compiled.run(feeds), outputs)
        assert_close(outputs, peer(proto, feeds), atol)
        calls.append((feeds, outputs))
    assert len(compilations) == 1
    for feeds, outputs in calls[:5]:
        pinned = qnn.compile(proto, {name: x.shape for name, x in feeds.items()}).run(feeds)
        assert {k: v.tobytes() for k, v in pinned.items()} == {
            k: v.tobytes() for k, v in outputs.items()
        }


def test_shape_arithmetic_leaves_no_ops_behind():
    text = str(qnn.import_model(encoder()))
    assert "qnn.size" not in text
    assert "qnn.concat" not in text


def test_shape_arithmetic_in_floats():
    proto = model(
        """(float[batch, 6] x) => (float[?, ?] y) {
            shape = Shape(x)
            real = Cast<to=1>(shape)
            more = Mul(real, times)
            fewer = Div(more, over)
            whole = Floor(fewer)
            target = Cast<to=7>(whole)
            y = Reshape(x, target) }""",
        times=[2.0, 1.0],
        over=[1.0, 2.0],
    )
    compiled = qnn.compile(qnn.import_model(proto))
    assert_close(compiled.run({"x": floats(5, 6)}), {"y": floats(5, 6).reshape(10, 3)})


def test_some_sizes_pinned_and_others_named():
    compiled = qnn.compile(encoder(), shapes={"ids": (2, None)})
    assert [spec.shape for spec in compiled.inputs] == [(2, "length")] * 2
    assert compiled.outputs[0].shape == (2, "length", 24)


def test_sizes_that_the_model_cannot_take():
    compiled = qnn.compile(encoder())
    ids = np.ones((1, 129), np.int64)
    with pytest.raises(qnn.QnnError, match=r"(?s)(?=.*ids)(?=.*129)(?=.*128)"):
        compiled.run({"ids": ids, "mask": ids})
    with pytest.raises(qnn.QnnError, match=r"(?s)(?=.*ids)(?=.*mask)(?=.*5)(?=.*6)"):
        compiled.run({"ids": ids[:, :5], "mask": ids[:, :6]})
    assert compiled.run({"ids": ids[:, :128], "mask": ids[:, :128]})["y"].shape == (1, 128, 24)

    feeds = {"x": floats(1, 2, 8), "cache": floats(1, 4, 8), "mask": floats(1, 7)}
    with pytest.raises(qnn.QnnError, match=r"(?s)(?=.*mask)(?=.*cache)(?=.*7)"):
        qnn.compile(decoder()).run(feeds)


def test_a_lookup_past_the_position_table_names_the_input():
    proto = model(
        """(float[length] x) => (float[?] y) {
            length = Size(x)
            positions = Range(zero, length, one)
            y = Gather(table, positions) }""",
        table=floats(10),
        **INDICES,
    )
    with pytest.raises(qnn.QnnError, match=r"(?s)(?=.*input 'x')(?=.*11)(?=.*10 positions)"):
        qnn.compile(proto).run({"x": floats(11)})


# A body over inputs `a` and `b`, and lengths for them. The first pair needs no second compilation.
ASSUMED = {
    "either side of a broadcast may be 1": ("y = Add(a, b)", [(4, 4), (1, 4), (4, 1)]),
    "a constant may be broadcast against": ("y = Add(a, table)", [(20, 1), (1, 1)]),
    "a slice may be clamped": (
        "n = Shape(a) y = Slice(table, first, n)",
        [(7, 1), (20, 1), (23, 1), (0, 1)],
    ),
    "a slice from the end": (
        "n = Shape(b) from = Neg(n) y = Slice(a, from, end)",
        [(9, 4), (3, 4), (3, 0)],
    ),
    "a reversed slice": ("y = Slice(a, last, far, first, back)", [(8, 1), (1, 1), (0, 1)]),
    "a minimum of sizes": (
        "n = Shape(a) m = Min(n, twenty) y = ConstantOfShape(m)",
        [(7, 1), (21, 1)],
    ),
    "a squeeze of any axis": ("c = Squeeze(a) y = Add(c, c)", [(3, 1), (1, 1)]),
    "a branch on a size": (
        """n = Size(a) is_one = Equal(n, one)
        y = If(is_one) <then_branch = t () => (float[?] p) { p = Neg(a) },
                        else_branch = e () => (float[?] q) { q = Add(a, a) }>""",
        [(5, 1), (1, 1), (0, 1)],
    ),
}


@pytest.mark.parametrize("name", ASSUMED)
def test_a_call_that_breaks_an_assumption_still_gets_its_answer(name, compilations):
    body, lengths = ASSUMED[name]
    constants = {"table": floats(20), "twenty": [20], "far": [-(2**62)], "back": [-3], **INDICES}
    proto = model(f"(float[?] a, float[?] b) => (float[] y) {{ {body} }}", **constants)
    compiled = qnn.compile(proto)
    for index, (a, b) in enumerate([*lengths, lengths[0]]):
        feeds = {"a": floats(a), "b": floats(b, seed=1)}
        assert_close(compiled.run(feeds), peer(proto, feeds))
        assert index > 0 or len(compilations) == 1


def test_a_size_that_cannot_stay_symbolic_is_specialized():
    proto = model(
        """(float[batch, 2, width] x) => (float[?, ?, ?] y) {
            y = Conv(x, x) }"""
    )
    with pytest.raises(qnn.QnnError, match=r"node 'y'.*batch.*shapes="):
        qnn.import_model(proto)
    compiled = qnn.compile(proto)
    assert compiled.inputs[0].shape == ("batch", 2, "width")
    for x in (floats(1, 2, 8), floats(3, 2, 9)):
        assert_close(compiled.run({"x": x}), peer(proto, {"x": x}), 1e-5)


def test_a_merged_decoder_compiles_once(compilations):
    proto = model(
        """(float[batch, length, 4] x, float[batch, past, 4] cache, bool[1] use_cache_branch)
            => (float[?, ?, 4] present) {
            present = If(use_cache_branch) <
                then_branch = with_past () => (float[?, ?, 4] joined) {
                    keys = MatMul(x, w)
                    joined = Concat<axis=1>(cache, keys) },
                else_branch = no_past () => (float[?, ?, 4] fresh) { fresh = MatMul(x, w) }> }""",
        w=floats(4, 4),
    )
    compiled = qnn.compile(proto)
    for length in (5, 3):
        cache = floats(2, 0, 4)
        for step in range(4):
            x = floats(2, 1 if step else length, 4, seed=step)
            feeds = {"x": x, "cache": cache, "use_cache_branch": np.array([step > 0])}
            outputs = compiled.run(feeds)
            assert_close(outputs, peer(proto, feeds), 1e-5)
            cache = outputs["present"]
    assert len(compilations) == 1


def test_a_bad_scale_is_reported_at_once_in_a_model_with_assumptions():
    proto = model(
        "(float[?] a, float[?] b) => (uint8[?] y) { c = Add(a, b) y = QuantizeLinear(c, s) }", s=0.0
    )
    with pytest.raises(qnn.QnnError, match="'s' is zero"):
        qnn.compile(proto)
