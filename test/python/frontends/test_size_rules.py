"""Each rule for a result's size, around its edges, with the sizes open and with them pinned."""

import contextlib
import itertools

import numpy as np
import pytest

import qnn
from qnn import _reference
from support.onnx_text import assert_close, floats, peer
from support.operator_cases import Fed, Graph, Op

LINE, OTHER, PLANE, SIGNAL = Fed("n"), Fed("m"), Fed("n", "m"), Fed(1, 2, "n")
N, M, FIRST, LAST = Op("Shape", LINE), Op("Shape", OTHER), -(2**63), 2**63 - 2
SIZES = {"n": range(7), "m": range(4)}


def sizes(*parts):
    return Op("Concat", *([p] if isinstance(p, int) else p for p in parts), axis=0)


def less(size, amount):
    return Op("Sub", size, [amount])


def scalar(size):
    return Op("Squeeze", size, [0])


def slices():
    computed = [M, less(M, 2), Op("Neg", M), less(Op("Neg", M), 1)]
    for step in (1, 2, -1, -2):
        ends = [LAST] if step > 0 else [FIRST]
        for start in (-5, -2, -1, 3):
            yield Op("Slice", LINE, [start], ends, [0], [step])
        yield Op("Slice", LINE, [-4], [2], [0], [step])
        yield Op("Slice", LINE, [2], [-4], [0], [step])
        for bound in computed if abs(step) == 1 else ():
            yield Op("Slice", LINE, bound, ends, [0], [step])
            yield Op("Slice", LINE, [0 if step > 0 else -1], bound, [0], [step])


def windows():
    for window in (
        {"kernel_shape": [3], "strides": [2], "pads": [1, 1]},
        {"kernel_shape": [3], "strides": [2], "pads": [1, 2], "ceil_mode": 1},
        {"kernel_shape": [3], "strides": [2], "ceil_mode": 1},
        {"kernel_shape": [2], "strides": [3], "pads": [0, 1], "ceil_mode": 1},
        {"kernel_shape": [3], "strides": [2], "auto_pad": "SAME_LOWER"},
        {"kernel_shape": [2], "dilations": [2], "pads": [1, 0]},
    ):
        yield Op("MaxPool", SIGNAL, **window)
        yield Op("AveragePool", SIGNAL, count_include_pad=1, **window)
    for window in ({"strides": [2], "pads": [1, 2]}, {"strides": [2], "auto_pad": "SAME_UPPER"}):
        yield Op("Conv", SIGNAL, floats(2, 2, 3), **window)
        yield Op("ConvTranspose", SIGNAL, floats(2, 2, 3), **window)


RULES = [
    *slices(),
    *windows(),
    Op("Reshape", LINE, less(M, 2)),
    Op("Reshape", LINE, Op("Neg", M)),
    Op("Reshape", LINE, less(Op("Neg", M), 1)),
    Op("Reshape", LINE, sizes(M, -1)),
    Op("Reshape", LINE, sizes(-1, 2)),
    Op("Reshape", PLANE, sizes(M, N)),
    Op("Reshape", PLANE, sizes(M, N), allowzero=1),
    Op("Reshape", PLANE, sizes(Op("Mul", M, N), 1)),
    Op("Reshape", PLANE, sizes(less(M, 1), 0)),
    Op("Flatten", PLANE, axis=0),
    Op("Squeeze", PLANE),
    Op("Squeeze", PLANE, [1]),
    Op("Expand", LINE, M),
    Op("Expand", Fed(3), M),
    Op("Expand", LINE, [3]),
    Op("Expand", LINE, less(M, 1)),
    Op("Add", LINE, OTHER),
    Op("Add", LINE, Fed(3)),
    Op("Add", Op("Concat", LINE, LINE, axis=0), OTHER),
    Op("MatMul", Fed("n", 2, 3), Fed("m", 3, 2)),
    Op("MatMul", LINE, OTHER),
    Op("PRelu", Fed(3), OTHER),
    Op("Gemm", Fed("n", 2), floats(2, 3), Fed("m", 3)),
    Op("Concat", Fed("n", 1), Fed("m", 2), axis=1),
    Op("Tile", LINE, less(M, 1)),
    Op("ConstantOfShape", less(N, 2)),
    *(Op("Range", scalar(M), scalar(N), step) for step in (1, 3, -2)),
    Op("Range", 0, scalar(N), scalar(less(M, 5))),
    Op("Split", LINE, num_outputs=2, outputs=2),
    Op("Split", LINE, num_outputs=3, outputs=3),
    Op("Split", LINE, sizes(M, Op("Sub", N, M)), outputs=2),
    *(Op("Pad", LINE, sizes(1, less(M, 2)), mode=mode) for mode in ("constant", "edge")),
    Op("Pad", LINE, sizes(less(M, 2), 1)),
    Op("Pad", LINE, [-2, -1]),
    Op("Pad", LINE, sizes(M, 2), mode="reflect"),
    Op("Pad", LINE, sizes(2, M), mode="wrap"),
    Op("TopK", LINE, M, outputs=2),
    Op("TopK", LINE, [1], outputs=2),
    *(Op("Gather", LINE, index) for index in (2, -3, [1, -4], less(M, 2))),
    Op("Gather", LINE, Op("Range", 2, scalar(M), 1)),
    Op("Gather", LINE, Op("Range", -3, scalar(less(M, 3)), 1)),
    Op("Gather", LINE, Op("Expand", Op("Range", 0, 3, 1), sizes(M, 1))),
    Op("Gather", LINE, Op("Expand", Op("Range", 0, scalar(M), 1), sizes(N, 1))),
    Op("OneHot", [0, -1, 2], scalar(N), [0.0, 1.0]),
    Op("CumSum", LINE, 0, exclusive=1, reverse=1),
    Op("ReduceMax", PLANE, [1]),
    Op("ReduceSum", PLANE, [0]),
    Op("Softmax", PLANE),
    Op("Hardmax", PLANE),
    Op("Trilu", PLANE, scalar(less(M, 2))),
    Op("Resize", SIGNAL, None, [1, 1, 2.0], mode="linear"),
    Op("Resize", SIGNAL, None, [1, 1, 0.5]),
    Op("Resize", SIGNAL, None, None, sizes(1, 2, Op("Add", M, [1])), mode="linear"),
    Op("STFT", Fed(1, "n", 1), 2, floats(4)),
    *(Op(kind, less(N, 4), [d]) for kind in ("Div", "Mod") for d in (3, -2)),
    Op("Mod", less(N, 4), [3], fmod=1),
    *(Op("ConstantOfShape", Op("Abs", Op(kind, less(N, 4), [3]))) for kind in ("Div", "Mod")),
    *(Op("ConstantOfShape", Op(kind, N, M)) for kind in ("Min", "Max")),
    Op("ConstantOfShape", Op("Where", Op("Equal", N, M), [1], N)),
    Op("ConstantOfShape", Op("Cast", Op("Ceil", Op("Div", Op("Cast", N, to=1), 2.0)), to=7)),
    Op("ConstantOfShape", Op("Cast", Op("Clip", Op("Cast", N, to=1), 2.0), to=7)),
]


def outcome(compute, errors=qnn.QnnError):
    try:
        return list(compute().values())
    except errors as error:
        return error


def agree(a, b):
    if isinstance(a, Exception) or isinstance(b, Exception):
        return isinstance(a, Exception) and isinstance(b, Exception)
    return all(
        x.shape == y.shape and np.allclose(x, y, 1e-5, 1e-5, equal_nan=True)
        for x, y in zip(a, b, strict=True)
    )


def disagreements(rule, path):
    graph, saved = Graph([rule]), None
    with contextlib.suppress(qnn.QnnError):  # not every rule gives one program
        qnn.compile(graph.model).save(path)
        saved = qnn.load(path, threads=1)
    names = sorted({size for fed in graph.fed.values() for size in fed.shape} & SIZES.keys())
    for values in itertools.product(*map(SIZES.get, names)):
        chosen = dict(zip(names, values, strict=True))
        yield from (f"{chosen}: {text}" for text in compare(graph, saved, graph.feeds(chosen)))


def arrays(feeds, results):
    return [*feeds.values(), *([] if isinstance(results, Exception) else results)]


def compare(graph, saved, feeds):
    shapes = {name: array.shape for name, array in feeds.items()}
    pinned = outcome(lambda: _reference.run(qnn.import_model(graph.model, shapes), feeds))
    expected = outcome(lambda: peer(graph.model, feeds), Exception)
    if isinstance(expected, Exception):
        expected = pinned
    # ONNX Runtime skips its checks where there is nothing to read or write.
    if isinstance(pinned, Exception) and any(x.size == 0 for x in arrays(feeds, expected)):
        expected = pinned
    if not agree(pinned, expected):
        yield f"pinned gives {pinned}, and ONNX Runtime {expected}"
    if saved is not None:
        opened = outcome(lambda: saved.run(feeds))
        is_specialized = isinstance(opened, Exception) and "shapes=" in str(opened)
        if not is_specialized and not agree(opened, pinned):
            yield f"open gives {opened}, and pinned {pinned}"


@pytest.mark.parametrize("rule", RULES, ids=[f"{i}-{rule.kind}" for i, rule in enumerate(RULES)])
def test_open_and_pinned_sizes_agree_with_onnx_runtime(rule, tmp_path):
    assert list(disagreements(rule, tmp_path / "rule.qnn")) == []


def as_floats(size):
    return Op("Cast", size, to=1)


EITHER_WAY = [
    *(
        Op("Slice", LINE, [start], [end], [0], [step])
        for start, end, step in [(0, 30, 1), (-30, LAST, 1), (17, -17, 2), (-30, FIRST, -1)]
    ),
    Op("Slice", LINE, less(N, 30), [LAST]),
    Op("Slice", LINE, Op("Mod", [18], N), [LAST]),
    Op("Slice", LINE, [0], Op("Where", Op("Greater", N, [30]), [30], N)),
    Op("Slice", LINE, [0], Op("Cast", Op("Mul", as_floats(N), 0.7), to=7)),
    Op("Pad", LINE, sizes(0, Op("Sub", [30], N))),
    Op("TopK", LINE, Op("Min", N, [30]), outputs=2),
    Op("ConstantOfShape", Op("Max", N, [30])),
    Op("Range", 0.0, scalar(as_floats(N)), 0.75),
    Op("Resize", SIGNAL, None, Op("Concat", [1.0, 1.0], Op("Div", [60.0], as_floats(N)), axis=0)),
    Op("Col2Im", Fed(1, 6, "n"), sizes(1, Op("Add", N, [2])), [1, 3]),
]


def test_one_program_serves_both_sides_of_a_bound(tmp_path):
    graph = Graph(EITHER_WAY)
    qnn.compile(graph.model).save(tmp_path / "rules.qnn")
    saved = qnn.load(tmp_path / "rules.qnn", threads=1)
    for length in (1, 16, 20, 30, 40, 120):
        feeds = graph.feeds({"n": length})
        assert_close(saved.run(feeds), peer(graph.model, feeds), 1e-5)
