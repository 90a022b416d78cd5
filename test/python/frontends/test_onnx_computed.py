"""Sizes that depend on data, and random numbers."""

import numpy as np
import pytest

import qnn
from support import operator_cases
from support.onnx_text import assert_close, floats, model, peer
from support.operator_cases import Fed, Op

X = floats(4, 6)
CONSTANTS = {"axis0": np.array([0]), "axis1": np.array([1]), "back": np.array([-2])}


def check(proto, calls, saved_in=None):
    compiled = qnn.compile(proto, threads=1)
    if saved_in:  # only a model that needs no other compilation can be saved
        compiled.save(saved_in / "model.qnn")
    for feeds in calls:
        assert_close(compiled.run(feeds), peer(proto, feeds), 1e-5)


@pytest.mark.parametrize(
    ("nodes", "operands"),
    [
        ("y = Reshape(x, k)", [[3, 8], [-1, 2], [0, -1], [24, 1]]),
        ("y = Tile(x, k)", [[1, 2], [0, 3]]),
        ("y = Pad(x, k)", [[1, 0, 2, 3], [-1, 2, 0, -3]]),
        ('y = Pad <mode = "reflect"> (x, k)', [[1, 0, 2, 3], [0, 5, 3, 0]]),
        ('y = Pad <mode = "edge"> (x, k)', [[1, 0, 2, 3], [-1, 2, 3, -2]]),
        ("c = Slice(x, axis0, axis1, axis1) y = Expand(c, k)", [[1, 3], [4, 1], [4, 0]]),
        (
            "a, b = Split <num_outputs = 2> (k) y = Slice(x, a, b, axis1)",
            [[1, -1], [5, 2], [-9, 9]],
        ),
        ("a, b = Split <num_outputs = 2> (k) y = Slice(x, a, b, axis1, back)", [[9, -9], [-9, -9]]),
        ("y, i = TopK(x, k)", [[1], [6], [0]]),
        ("z, y = Split <axis = 1> (x, k)", [[2, 4], [6, 0]]),
        ("y = ConstantOfShape(k)", [[2, 3], [0, 1]]),
        ('y = Resize <mode = "linear", axes = [0, 1]> (x, , , k)', [[7, 3], [4, 12]]),
    ],
)
def test_one_compilation_serves_every_value_of_an_operand(nodes, operands, tmp_path):
    graph = f"(float[4, 6] x, int64[{len(operands[0])}] k) => (float[m, n] y) {{ {nodes} }}"
    check(model(graph, **CONSTANTS), [{"x": X, "k": np.array(k)} for k in operands], tmp_path)


def test_a_steered_size_may_be_a_broadcasting_one():
    graph = """(float[4, 6] x, int64[2] k) => (float[4, 6] y) {
        ones = ConstantOfShape <value = float[1] {1}> (k)
        y = Add(x, ones)
    }"""
    check(model(graph), [{"x": X, "k": np.array(k)} for k in ([4, 6], [1, 6], [4, 1])])


def test_a_selection_of_one_element_broadcasts(tmp_path):
    graph = """(float[n] x, bool[n] a, bool[n] b) => (float[k] y, float[k] z, float[n] w) {
        p = Compress(x, a)
        q = Compress(x, b)
        y = Add(p, q)
        first = Slice(p, axis0, axis1)
        z = Mul(p, first)
        top = ReduceMax(x)
        is_top = Equal(x, top)
        only = Compress(x, is_top)
        w = Sub(x, only)
    }"""
    calls = [
        {"x": X[0], "a": np.arange(6) < a, "b": np.arange(6) >= 6 - b}
        for a, b in [(3, 3), (1, 4), (4, 1), (0, 1), (0, 0)]
    ]
    proto = model(graph, **CONSTANTS)
    check(proto, calls, tmp_path)
    with pytest.raises(qnn.QnnError, match=r"'y'.*must broadcast"):
        qnn.compile(proto).run(calls[0] | {"b": np.arange(6) < 2})


def test_a_size_that_is_computed_from_sizes_may_be_a_broadcasting_one():
    graph = """(float[n] x, float[m] other) => (float[m] y) {
        size = Shape(x)
        real = Cast <to = 1> (size)
        root = Sqrt(real)
        length = Cast <to = 7> (root)
        part = Slice(x, axis0, length)
        y = Add(part, other)
    }"""
    check(model(graph, **CONSTANTS), [{"x": floats(n), "other": floats(3)} for n in (10, 2)])


def test_a_branch_on_a_size_is_one_program(tmp_path):
    graph = """(float[n] x) => (float[m] y) {
        size = Size(x)
        is_long = Greater(size, three)
        y = If(is_long) <then_branch = a () => (float[m] p) { p = Concat <axis = 0> (x, x) },
                         else_branch = b () => (float[m] q) { q = Neg(x) }>
    }"""
    check(model(graph, three=np.array(3)), [{"x": floats(n)} for n in (2, 3, 4)], tmp_path)


def test_items_of_an_even_split_keep_their_size(tmp_path):
    graph = """(int64[n] x) => (float[k] y) {
        size = Shape(x)
        ones = ConstantOfShape <value = int64[1] {1}> (size)
        items = SplitToSequence(x, ones)
        shape = SequenceAt(items, last)
        y = ConstantOfShape(shape)
    }"""
    check(model(graph, last=np.array(-1)), [{"x": np.arange(n)} for n in (2, 5)], tmp_path)


def test_an_empty_selection_flows_on(tmp_path):
    graph = """(float[n, 6] x) => (float[k, 2] y, float[u] values, int64[u] counts) {
        sums = ReduceSum <keepdims = 0> (x, axis1)
        positive = Greater(sums, nothing)
        rows = Compress <axis = 0> (x, positive)
        product = MatMul(rows, w)
        y = Softmax(product)
        rounded = Round(rows)
        values, firsts, inverse, counts = Unique <sorted = 0> (rounded)
    }"""
    proto = model(graph, **CONSTANTS, nothing=0.0, w=floats(6, 2))
    check(proto, [{"x": x} for x in (floats(30, 6), -abs(X), X[:0])], tmp_path)


def test_a_long_mask_is_searched_in_blocks():
    graph = "(float[7, 9999] x) => (int64[2, k] y) { y = NonZero(x) }"
    x = floats(7, 9999)
    x[-1, -1] = 9
    check(model(graph), [{"x": np.maximum(x - cut, 0)} for cut in (0, 3, 9)])


@pytest.mark.parametrize("operands", ["", ", overlap", ", overlap, floor"])
def test_suppression_in_several_images_and_classes(operands, tmp_path):
    graph = f"""(float[b, n, 4] boxes, float[b, 3, n] scores) => (int64[k, 3] y) {{
        y = NonMaxSuppression(boxes, scores, limit {operands})
    }}"""
    proto = model(graph, limit=np.array([7]), overlap=[0.3], floor=[0.5])
    calls = [
        {"boxes": floats(b, n, 4), "scores": floats(b, 3, n) + shift}
        for b, n, shift in ((2, 50, 0), (1, 9, -9), (1, 0, 0))
    ]
    check(proto, calls, tmp_path)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align_samples_each_box_by_its_size(mode):
    graph = f"""(float[2, 3, 9, 11] x, float[k, 4] boxes, int64[k] images)
                => (float[k, 3, 2, 3] y) {{
        y = RoiAlign <mode = "{mode}", output_height = 2, output_width = 3> (x, boxes, images)
    }}"""
    boxes = np.array([[0, 0, 11, 9], [2.2, 1.5, 3, 8], [-4, 5, 15, 12], [3, 3, 3, 3]], np.float32)
    given = {"x": floats(2, 3, 9, 11), "boxes": boxes, "images": np.array([1, 0, 1, 0])}
    check(model(graph), [given, given | {"boxes": boxes[:0], "images": np.zeros(0, np.int64)}])


def test_max_roi_pool_with_boxes_that_are_inverted_or_outside():
    graph = """(float[2, 3, h, 11] x, float[k, 5] boxes) => (float[k, 3, 2, 3] y) {
        y = MaxRoiPool <pooled_shape = [2, 3], spatial_scale = 0.5> (x, boxes)
    }"""
    boxes = np.random.default_rng(0).integers(-9, 30, (60, 5)).astype(np.float32)
    boxes[:, 0] %= 2
    calls = [{"x": floats(2, 3, height, 11), "boxes": boxes} for height in (9, 1)]
    check(model(graph), calls)


def test_random_numbers_have_their_distributions():
    graph = """(float[n] x, bool training) => (float[n] u, float[n] z, float[n] coin,
                                              int32[1, 20000] classes, float[n] kept) {
        u = RandomUniformLike <low = 2.0, high = 6.0, seed = 1.0> (x)
        z = RandomNormalLike <mean = 1.0, scale = 2.0, seed = 1.0> (x)
        coin = Bernoulli <seed = 1.0> (x)
        classes = Multinomial <sample_size = 20000, seed = 1.0> (logits)
        kept = Dropout <seed = 1> (x, ratio, training)
    }"""
    proto = model(graph, logits=np.log(np.float32([[1, 3, 4]])), ratio=0.75)
    compiled, x = qnn.compile(proto, threads=1), np.full(20000, 0.25, np.float32)
    y = compiled.run({"x": x, "training": np.array(True)})
    assert 2 <= y["u"].min() < y["u"].max() < 6
    found = [y["u"].mean(), y["u"].var(), y["z"].mean(), y["z"].std()]
    np.testing.assert_allclose(found, [4, 4 / 3, 1, 2], atol=0.06)
    shares = [y["coin"].mean(), y["kept"].mean(), *np.bincount(y["classes"][0]) / 20000]
    np.testing.assert_allclose(shares, [0.25, 0.25, 1 / 8, 3 / 8, 1 / 2], atol=0.015)
    assert set(y["kept"]) == {0, 1}
    assert abs(np.corrcoef([y["u"], y["z"], y["coin"], y["kept"]]) - np.eye(4)).max() < 0.03
    again = compiled.run({"x": x, "training": np.array(False)})
    np.testing.assert_array_equal(again["z"], y["z"])
    np.testing.assert_array_equal(again["kept"], x)


@pytest.mark.parametrize("seed", ["", ", seed = 3.0"])
def test_each_iteration_draws_anew_and_without_a_seed_each_call(seed):
    graph = f"""(int64 n) => (float[n, 4] y) {{
        y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[4] u) {{
            d = Identity(c)
            u = RandomUniform <shape = [4] {seed}> ()
        }}>
    }}"""
    compiled = qnn.compile(model(graph), threads=1)
    first, second = (compiled.run({"n": np.array(3)})["y"] for _ in range(2))
    assert len(np.unique(first, axis=0)) == 3
    assert np.array_equal(first, second) == bool(seed)


def test_the_mean_of_a_large_image_is_accurate_with_open_and_pinned_sizes():
    proto = model("(float[n, 5, h, w] x) => (float[n, 5, 1, 1] y) { y = GlobalAveragePool(x) }")
    compiled = qnn.compile(proto, threads=1)
    for shape in ((2, 5, 7, 7), (1, 5, 64, 32), (2, 5, 500, 701)):
        x = 0.7 + floats(*shape) / 1000
        y = compiled.run({"x": x})["y"]
        np.testing.assert_allclose(y, x.mean((2, 3), np.float64, keepdims=True), rtol=3e-6)
        pinned = qnn.compile(proto, {"x": shape}, threads=1)
        np.testing.assert_array_equal(pinned.run({"x": x})["y"], y)


def test_a_detector_joins_what_it_keeps_of_many_classes():
    """The joined length is a sum of more sizes than a polynomial holds."""
    scores = Fed("length")
    kept = [Op("Compress", scores, Op("Greater", scores, i / 40 - 1)) for i in range(70)]
    operator_cases.check([Op("Neg", Op("Concat", *kept, axis=0))])
