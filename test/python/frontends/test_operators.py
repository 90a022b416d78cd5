"""What ONNX's node tests leave out: symbolic sizes, old opsets and combinations of attributes."""

import itertools

import numpy as np
import pytest

import qnn
from support.onnx_text import codes, floats
from support.operator_cases import (
    Fed,
    Given,
    Graph,
    Op,
    check,
    check_pinning_keeps_the_bits,
    onnx_reference,
    products,
    run,
)

TOKENS = Fed("batch", "length", 6)
IMAGE = Fed("batch", 4, 5, 7)
SIGNAL = Fed("batch", 4, "length")


def ids(*shape, range):
    return Fed(*shape, dtype=np.int64, range=range)


def size_of(x, axis):
    return Op("Shape", x, start=axis, end=axis + 1)


def test_reductions_over_symbolic_axes():
    kinds = ["Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"]
    axes = itertools.cycle([[1], [-1], [0, 2], [1, 2]])
    whole = Fed("batch", "length", 3, dtype=np.int32, range=(-9, 9))
    check(
        [Op(f"Reduce{kind}", TOKENS, next(axes), keepdims=i % 2) for i, kind in enumerate(kinds)]
        + [Op("ReduceMean", IMAGE, [2, 3]), Op("ReduceMean", whole, [1]), Op("ReduceL2", whole)]
        + [Op("ArgMax", whole, axis=1), Op("ArgMin", whole, axis=1, select_last_index=1)]
        + [Op("TopK", TOKENS, [k], axis=1, largest=k % 2, outputs=2) for k in (1, 2, 3)]
        + [Op("TopK", whole, size_of(whole, 1), axis=1, outputs=2)]
        + [Op("CumSum", TOKENS, 1, exclusive=e, reverse=r) for e in (0, 1) for r in (0, 1)]
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_positions_of_extreme_codes(dtype):
    """Few values, at both ends of the range, so that there are ties."""
    limits, random = np.iinfo(dtype), np.random.default_rng(0)
    codes = random.choice(np.array([limits.min, limits.min + 1, limits.max], dtype), (40, 5, 21))
    given = Given(codes, dtype)
    scales = (0.5, -0.5, 0)
    real = [Op("DequantizeLinear", given, np.float32(scale), dtype(3)) for scale in scales]
    values = [codes, *((codes - 3.0) * scale for scale in scales)]
    cases, expected = [], []
    for (x, value), kind, axis in itertools.product(
        zip([given, *real], values, strict=True), ("Max", "Min"), (1, 2)
    ):
        find = np.argmax if kind == "Max" else np.argmin
        cases += [Op(f"Arg{kind}", x, axis=axis, keepdims=0, select_last_index=n) for n in (0, 1)]
        expected += [find(value, axis), value.shape[axis] - 1 - find(np.flip(value, axis), axis)]
    for actual, wanted in zip(run(cases), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


def test_nan_counts_as_the_extreme():
    x = Given([1, np.nan, 3, np.nan], np.float32)
    cases = [Op("ArgMax", x), Op("ArgMin", x, select_last_index=1), Op("TopK", x, [1], outputs=2)]
    first, last, _, top = run(cases)
    assert (first.item(), last.item(), top.item()) == (1, 3, 1)


def normalizations():
    four, six = floats(4), floats(6)
    return [
        Op("LayerNormalization", TOKENS, six, six + 1, outputs=3),
        Op("LayerNormalization", IMAGE, floats(5, 7), axis=2, epsilon=0.1),
        Op("InstanceNormalization", SIGNAL, four, four - 1),
        Op("InstanceNormalization", IMAGE, four, four - 1),
        Op("GroupNormalization", SIGNAL, four, four - 1, num_groups=2),
        Op("BatchNormalization", SIGNAL, four, four + 1, four - 1, four**2),
        Op("LpNormalization", TOKENS, axis=1),
        Op("LRN", IMAGE, size=3, alpha=0.5),
        *(Op(kind, TOKENS, axis=1) for kind in ("Softmax", "LogSoftmax", "Hardmax")),
    ]


def test_normalizations():
    check(normalizations())


def test_opset_10():
    cube = Fed("batch", 3, "length", 2)
    check(
        [
            *(Op(kind, cube, axis=2) for kind in ("Softmax", "LogSoftmax", "Hardmax")),
            Op("Clip", TOKENS, min=-0.5),
            Op("Pad", TOKENS, pads=[0, 1, -1, 0, 2, 1], value=1.5),
            Op("ReduceMean", TOKENS, axes=[-2]),
            Op("Dropout", TOKENS, ratio=0.9),
            Op("Resize", IMAGE, [1, 1, 2.0, 1.5], mode="linear"),
            Op("Resize", IMAGE, [1, 1, 2.0, 1.7]),
            Op("Resize", IMAGE, [1, 1, 0.6, 0.4]),
            Op("Scatter", Fed(3, 4), [[2, 0, 1, 1]], Fed(1, 4)),
        ],
        opset=10,
    )


def test_pools():
    ceil = {"kernel_shape": [3, 2], "strides": [2, 3], "ceil_mode": 1, "pads": [1, 1, 0, 1]}
    ties = Fed("batch", 2, 5, 6, dtype=np.uint8, range=(0, 3))
    check(
        [
            *(Op("AveragePool", IMAGE, count_include_pad=count, **ceil) for count in (0, 1)),
            Op(
                "AveragePool",
                IMAGE,
                kernel_shape=[2, 2],
                strides=[2, 2],
                ceil_mode=1,
                count_include_pad=1,
            ),
            Op("AveragePool", SIGNAL, kernel_shape=[3], pads=[1, 1], strides=[2]),
            Op("MaxPool", SIGNAL, kernel_shape=[2], auto_pad="SAME_LOWER"),
            Op("MaxPool", ties, kernel_shape=[2, 2], dilations=[2, 1], outputs=2),
            Op("MaxPool", IMAGE, storage_order=1, outputs=2, **ceil),
            Op("LpPool", IMAGE, kernel_shape=[2, 3], p=3),
            Op("GlobalAveragePool", SIGNAL),
            Op("GlobalMaxPool", SIGNAL),
        ]
    )


def test_layout():
    blocks = Fed("batch", 8, "length", 4)
    check(
        [
            *(Op("Pad", SIGNAL, [0, 1, 3, 0, 0, 2], mode=m) for m in ("reflect", "edge", "wrap")),
            Op("Pad", SIGNAL, [-1, 2], None, [1], mode="edge"),
            Op("Pad", SIGNAL, Op("Concat", [1], size_of(SIGNAL, 2), axis=0), 2.0, [-1]),
            Op("Tile", TOKENS, [2, 1, 3]),
            Op("Tile", floats(1, 2), Op("Shape", TOKENS, end=2)),
            Op("Trilu", Fed(2, "length", "length"), upper=0),
            Op("Trilu", TOKENS, ids(range=(1, 3))),
            Op("EyeLike", Fed("length", 5), k=-1),
            *(Op("DepthToSpace", blocks, blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
            Op("SpaceToDepth", Fed("batch", 3, 6, 9), blocksize=3),
        ]
    )


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_padding_longer_than_the_axis_repeats(mode):
    graph = Graph([Op("Pad", Fed("length"), [9, 11], mode=mode)])
    compiled, (name,) = qnn.compile(graph.model), graph.fed
    for length in (12, 3):
        (y,) = compiled.run({name: floats(length)}).values()
        np.testing.assert_array_equal(y, np.pad(floats(length), (9, 11), mode))


def test_the_remainder_of_a_size_stays_symbolic():
    missing = Op("Mod", Op("Neg", size_of(SIGNAL, 2)), [4])
    check([Op("Pad", SIGNAL, Op("Concat", [0], missing, axis=0), None, [2])])


def test_indexing():
    rows, pairs = ids("batch", 3, 6, range=(-4, "length")), ids("batch", 5, 2, range=(-4, 4))
    check(
        [
            Op("GatherElements", TOKENS, rows, axis=1),
            Op("GatherElements", TOKENS, ids("batch", 2, 9, range=(-6, 6)), axis=-1),
            Op("GatherND", TOKENS, pairs, batch_dims=1),
            Op("GatherND", TOKENS, [[0, -1], [-1, 2]]),
            Op("ScatterElements", TOKENS, rows, Fed("batch", 3, 6), axis=1, reduction="add"),
            Op("ScatterND", TOKENS, [[0, 1], [-1, -1]], Fed(2, 6)),
            Op("ScatterND", Fed(4, 4, 3), pairs, Fed("batch", 5, 3), reduction="max"),
            Op("OneHot", ids("batch", "length", range=(-7, 7)), 5, [2.0, -3.0], axis=1),
            Op(
                "ReverseSequence",
                TOKENS,
                ids("batch", range=(1, "length")),
                batch_axis=0,
                time_axis=1,
            ),
            Op("GridSample", IMAGE, Fed("batch", "length", 3, 2), padding_mode="reflection"),
        ]
    )


@pytest.mark.parametrize(
    "case",
    [
        Op("GatherElements", Fed(2, 3), Given([[3], [0]]), axis=1),
        Op("GatherND", Fed(2, 3), Given([[1, -4]])),
        Op("ScatterND", Fed(2, 3), Given([[0, 3]]), Fed(1)),
        Op("ScatterElements", Fed(2, 3), Given([[0], [-4]]), Fed(2, 1), axis=1),
    ],
    ids=lambda case: case.kind,
)
def test_an_index_that_would_land_in_another_row_is_an_error(case):
    with pytest.raises(qnn.QnnError, match=rf"(?s)(?=.*{case.kind})(?=.*out of range)"):
        run([case])


EQUATIONS = {
    "bsd,btd->bst": [TOKENS, Fed("batch", 3, 6)],
    "bsd, dhk -> bhsk": [TOKENS, floats(6, 2, 3)],
    "...d,ed": [TOKENS, Fed(5, 6)],
    "...ij,...jk->...ik": [Fed(2, 1, 3, 4), Fed(1, 5, 4, 2)],
    "ij,jk,kl->li": [Fed(2, 3), Fed(3, 4), Fed(4, "length")],
    "ij,jk->ik": [Fed(2, 1), Fed(3, 4)],
    "iji->j": [Fed(3, 2, 3)],
    "bsd->": [TOKENS],
    "s,d->sd": [Fed("length"), Fed(3)],
    "aB": [Fed(2, 3)],
    ",ab,ab->b": [Fed(), Fed(2, 3), Fed(2, 3)],
}


def test_einsum():
    cases = [Op("Einsum", *inputs, equation=equation) for equation, inputs in EQUATIONS.items()]
    check(cases, oracle=onnx_reference)


def enlargements():
    doubled = Op("Mul", Op("Shape", SIGNAL), [1, 1, 2])
    return [
        *(
            Op("Resize", SIGNAL, None, [1, 1, factor], mode=mode, coordinate_transformation_mode=t)
            for factor, t in ((2.0, "half_pixel"), (3.0, "asymmetric"))
            for mode in ("nearest", "linear")
        ),
        Op("Resize", SIGNAL, None, None, doubled, mode="linear"),
        Op("Resize", Fed("batch", 3, "length", 3), None, [1, 1, 4.0, 2], mode="cubic"),
        Op("Resize", SIGNAL, None, [1, 1, 4.0], nearest_mode="floor"),
    ]


def test_resize_by_a_whole_factor_stays_symbolic_and_gathers_nothing():
    check(enlargements())
    assert "qnn.gather" not in str(qnn.import_model(Graph(enlargements()).model))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode):
    transforms = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    roundings = itertools.cycle(["floor", "ceil", "round_prefer_ceil"])
    targets = [([1, 1, 0.6, 1.7],), (None, Op("Concat", size_of(IMAGE, 0), [4, 8, 3], axis=0))]
    check(
        [
            Op(
                "Resize",
                IMAGE,
                None,
                *target,
                mode=mode,
                coordinate_transformation_mode=transform,
                nearest_mode=next(roundings),
            )
            for transform in transforms
            for target in targets
        ]
    )


def test_resize_means_the_decimal_scale_and_rounds_integers():
    shrunk, blended = run(
        [
            Op("Resize", Given(np.arange(10.0)), None, [0.7]),
            Op("Resize", Given([0, 255, 2], np.uint8), None, [2.0], mode="linear"),
        ]
    )
    assert shrunk.shape == (7,)
    assert (blended.dtype, blended.tolist()) == (np.uint8, [0, 64, 191, 192, 65, 2])


def transposed_convolutions():
    rng, cases = np.random.default_rng(0), []
    for x in (SIGNAL, IMAGE, SIGNAL, IMAGE, SIGNAL, IMAGE, SIGNAL, IMAGE, Fed(1, 4, 4, 4, 4)):
        rank, groups = len(x.shape) - 2, int(rng.choice([1, 2, 4]))
        strides = rng.integers(1, 4, rank)
        w = floats(4, 3, *rng.integers(2, 5, rank))
        attributes = {
            "strides": strides,
            "dilations": rng.integers(1, 3, rank),
            "pads": rng.integers(0, 3, 2 * rank),
            "output_padding": rng.integers(0, strides),
        }
        cases.append(Op("ConvTranspose", x, w, floats(3 * groups), group=groups, **attributes))
    return cases


def test_conv_transpose():
    w = floats(4, 2, 3, 4)
    check(
        [
            *transposed_convolutions(),
            Op("ConvTranspose", IMAGE, Fed(4, 2, 3, 1), Fed(2), strides=[2, 3]),
            Op("ConvTranspose", IMAGE, w, pads=[4, 0, 0, 5], strides=[2, 1]),
            Op("ConvTranspose", IMAGE, w, strides=[2, 3], auto_pad="SAME_UPPER"),
            Op("ConvTranspose", IMAGE, w, strides=[2, 3], auto_pad="SAME_LOWER"),
            Op("ConvTranspose", IMAGE, w, strides=[2, 3], output_shape=[10, 19]),
        ]
    )


def test_quantized_conv_transpose_is_exact_on_the_integer_kernel():
    x = Op(
        "DequantizeLinear",
        Fed("batch", 4, 5, 6, dtype=np.uint8, range=(0, 256)),
        0.25,
        np.uint8(99),
    )

    def layer(outputs, window, axis, groups=1, **attributes):
        count = {None: (), 0: (4,), 1: (outputs,)}[axis]
        scale = np.exp2(codes(np.uint8, *count) % 3 - np.float32(7), dtype=np.float32)
        zero_point = codes(np.int8, *count) // 16
        w = Op(
            "DequantizeLinear", codes(np.int8, 4, outputs, *window), scale, zero_point, axis=axis
        )
        bias_scale = np.resize(scale * np.float32(0.25), groups * outputs)
        bias = Op(
            "DequantizeLinear",
            codes(np.int16, groups * outputs).astype(np.int32),
            bias_scale,
            axis=0,
        )
        y = Op("ConvTranspose", x, w, bias, group=groups, **attributes)
        return Op("QuantizeLinear", y, 2.0, np.uint8(128))

    cases = [
        layer(5, (2, 2), None, strides=[2, 2]),
        layer(6, (3, 3), 1, strides=[2, 2], pads=[1] * 4, output_padding=[1, 1]),
        layer(3, (4, 3), 1, groups=2, strides=[2, 3], dilations=[1, 2]),
        layer(1, (4, 4), 0, groups=4, strides=[2, 2], pads=[1] * 4),
    ]
    check(cases)
    assert set(products(cases)) == {True}


def test_fourier_transforms():
    wave, spectrum = Fed("batch", 12, 1), Fed("batch", 3, 6, 2)
    check(
        [
            Op("DFT", wave, None, 1, onesided=1),
            Op("DFT", spectrum, 8, inverse=1),
            Op("STFT", Fed("batch", "length", 1), 2, floats(4)),
        ]
    )


def test_pinned_sizes_give_the_same_bits():
    mean = Op("ReduceMean", TOKENS, [1])
    pool = Op("AveragePool", SIGNAL, kernel_shape=[3], pads=[1, 1])
    cases = [mean, pool, *normalizations()[:3], *enlargements()[-3:], transposed_convolutions()[0]]
    check_pinning_keeps_the_bits(cases)


X, PLANE = Fed(2, 4, 6, 6), Fed(2, 3)
REFUSED = [
    (Op("Sqrt", ids(2, range=(0, 9))), "takes floats, got int64"),
    (Op("And", PLANE, PLANE), "takes bool, got float32"),
    (Op("Clip", PLANE, [0.0, 1.0]), "a bound must be a single value"),
    (Op("PRelu", PLANE, floats(4)), r"a slope of shape \[4\] must broadcast"),
    (Op("Softmax", PLANE, axis=2), "axis 2 is out of range"),
    (Op("TopK", PLANE, [4], outputs=2), "k must fit"),
    (Op("ArgMax", Fed(0, 3)), "must not be empty"),
    (Op("BatchNormalization", X, *[floats(3)] * 4), "one value per channel"),
    (Op("GroupNormalization", X, floats(4), floats(4), num_groups=3), "4 channels into 3 groups"),
    (Op("MaxPool", X, kernel_shape=[7, 7]), "the window must fit"),
    (Op("Pad", PLANE, [1, 1]), "needs 4 pads"),
    (Op("Pad", PLANE, [0, 0, 0, 2**35], mode="wrap"), "limit"),
    (Op("Tile", PLANE, [2**30, 2**30]), "limit"),
    (Op("DepthToSpace", X, blocksize=3), "cannot split 4 channels"),
    (Op("SpaceToDepth", X, blocksize=4), "cannot split the image"),
    (Op("GatherND", PLANE, [[0, 3]]), "out of range for an axis of size 3: 3"),
    (Op("ScatterND", PLANE, [[0]], Fed(1, 2)), r"the updates must have shape \[1, 3\]"),
    (Op("Einsum", PLANE, PLANE, equation="ij,jk"), "summed over must agree"),
    (Op("Einsum", PLANE, equation="ij->k"), "that no input has"),
    (Op("Einsum", PLANE, equation="i.j"), "at most one ellipsis"),
    (Op("Resize", X), "either scales or sizes"),
    (Op("Resize", X, None, [1, 1, np.nan, 1]), "scales must be positive"),
    (Op("Resize", Fed(2), None, None, [2**34 + 1]), "limit"),
    (Op("Resize", Fed(1), None, [2.0**30], mode="linear"), "limit"),
    (Op("ConvTranspose", X, floats(4, 1, 2, 2), strides=[0, 1]), "strides needs 2 numbers"),
    (Op("ConvTranspose", X, floats(4, 1, 2, 2), strides=[60000] * 2), "limit"),
    (Op("ConvTranspose", X, floats(3, 1, 2, 2)), "as many channels"),
    (Op("DFT", Fed(1, 8, 1), 10**7), "length must be from 1 to"),
]


@pytest.mark.parametrize(("case", "cause"), REFUSED, ids=[case.kind for case, _ in REFUSED])
def test_a_bad_node_is_refused_by_name(case, cause):
    with pytest.raises(qnn.QnnError, match=rf"node '{case.kind}\d+' .*({cause})"):
        qnn.import_model(Graph([case]).model)
