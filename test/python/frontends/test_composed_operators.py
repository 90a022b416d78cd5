"""Operators that are built from many simpler ops, beyond the few sizes of ONNX's node tests."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import qnn
from qnn._frontends.onnx.ops import gguf_blocks
from support.onnx_text import codes, floats
from support.operator_cases import Fed, Given, Graph, Op, check, onnx_reference, run
from support.programs import steps_of


def pairs(z):
    return np.stack([z.real, z.imag], -1)


@pytest.mark.parametrize(
    ("length", "dtype", "tolerance"),
    [(400, np.float32, 1e-6), (2 * 131, np.float32, 2e-6), (8192, np.float64, 1e-14)],
)
def test_long_fourier_transforms(length, dtype, tolerance):
    x = floats(2, length, 2).astype(dtype)
    z = x.astype(np.float64).view(np.complex128)[..., 0]
    got = run(
        [
            Op("DFT", Given(x)),
            Op("DFT", Given(x[:, :-9, :1]), length, onesided=1),
            Op("DFT", Given(x), length, onesided=1, inverse=1),
        ]
    )
    expected = [
        pairs(np.fft.fft(z)),
        pairs(np.fft.rfft(z.real[:, :-9], length)),
        np.fft.irfft(z, length)[..., None],
    ]
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a, b, 0, tolerance * abs(b).max(), strict=a.dtype == b.dtype)


@pytest.mark.parametrize("length", [2**16, 65_537])
def test_a_long_transform_needs_no_square_table(length):
    module = qnn.import_model(Graph([Op("DFT", Fed(1, length, 2))]).model)
    operations = module.body.operations[0].regions[0].blocks[0].operations
    depths = [op.operands[1].type.shape[0] for op in operations if op.name == "qnn.matmul"]
    assert 0 < len(depths) <= 6
    assert max(depths) <= 128


def test_long_frames_of_an_open_signal():
    def spectrogram(model, feeds):
        (x,) = feeds.values()
        frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, 1)[:, ::160]
        spectra = pairs(np.fft.rfft(frames * np.hanning(400)))
        return {model.graph.output[0].name: spectra.astype(np.float32)}

    case = Op("STFT", Fed("batch", "length", 1), 160, np.float32(np.hanning(400)))
    sizes = [{"batch": 2, "length": length} for length in (400, 719, 720)]
    check([case], oracle=spectrogram, tolerance=2e-5, sizes=sizes)


@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align_with_boxes_that_are_tiny_or_reach_outside(opset):
    x, images = Fed(2, 3, "length", 9), Fed("batch", dtype=np.int64)
    low = Fed("batch", 2, range=(-9, 16))
    extent = Op("Pow", Fed("batch", 2, range=(0, 3.5)), 3.0)
    boxes = Op("Concat", low, Op("Add", low, extent), axis=1)
    shared = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5}
    options = [{}, {"sampling_ratio": 2}, {"sampling_ratio": 3, "mode": "max"}]
    sizes = [{"batch": 60, "length": 7}, {"batch": 9, "length": 1}, {"batch": 0, "length": 4}]
    check([Op("RoiAlign", x, boxes, images, **shared, **o) for o in options], opset, sizes=sizes)


@pytest.mark.parametrize("index", [-1, 2])
def test_a_box_in_no_image_is_an_error(index):
    with pytest.raises(qnn.QnnError, match="out of range"):
        run([Op("RoiAlign", Fed(2, 1, 4, 4), Fed(1, 4), Given([index]))])


def test_deformable_convolution():
    x, w = Fed("batch", 6, 5, 6), floats(4, 3, 2, 3)
    offsets, mask = Fed("batch", 36, 3, 5), Fed("batch", 18, 3, 5)
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 2, 0, 1]}
    case = Op("DeformConv", x, w, offsets, floats(4), mask, group=2, offset_group=3, **window)
    check([case], oracle=onnx_reference)


def test_determinants():
    singular, swapped = [[0, 1, 2], [0, 3, 4], [0, 5, 7]], [[0, 0, 1], [0, 2, 0], [3, 0, 0]]
    inputs = Fed("batch", 5, 5), Fed(1, 1), Given([singular, swapped], np.float32)
    check([Op("Det", x) for x in inputs])


def test_every_gguf_format_without_a_codebook():
    def decoded(name, given):
        elements, size, _ = gguf_blocks._FORMATS[name]
        data = given(codes(np.uint8, 6 * size))
        return Op("DequantizePacked", data, format=f"gguf:{name}", shape=[3, 2 * elements])

    cases = [decoded(name, np.asarray) for name in gguf_blocks._FORMATS]
    cases += [decoded(name, Given) for name in ("q4_k", "q8_k", "tq1_0")]
    with np.errstate(all="ignore"):
        check(cases, 29, onnx_reference, tolerance=0)


def test_casts_to_powers_of_two():
    values = np.float32([1, 1.25, 1.5, 3, 2.0**-127, 2.0**127, 0, 2.0**-130, 3e38, np.inf, np.nan])
    to = {"to": onnx.TensorProto.FLOAT8E8M0}
    got = run(
        [
            Op("Cast", Given(values), **to),
            Op("Cast", Given(values), round_mode="down", **to),
            Op("Cast", Given(values), round_mode="nearest", saturate=0, **to),
        ],
        opset=24,
    )
    assert [y.view(np.uint8).tolist() for y in got] == [
        [127, 128, 128, 129, 0, 254, 0, 0, 254, 254, 255],
        [127, 127, 127, 128, 0, 254, 0, 0, 254, 254, 255],
        [127, 127, 128, 129, 0, 254, 255, 255, 255, 255, 255],
    ]


def test_bit_casts_keep_every_bit():
    words, types = np.int16([0, -32768, 0x7C01, -1, 0x3C00]), onnx.TensorProto
    sources = [words, words, np.int32([-1, 0x7F800001])]
    got = run(
        [
            Op("BitCast", Given(words), to=types.FLOAT16),
            Op("BitCast", Given(words), to=types.BFLOAT16),
            Op("BitCast", sources[2], to=types.FLOAT),
        ],
        opset=26,
    )
    assert [y.dtype for y in got] == [np.float16, ml_dtypes.bfloat16, np.float32]
    assert [y.tobytes() for y in got] == [x.tobytes() for x in sources]


def test_the_sign_of_a_power_follows_the_exact_exponent():
    x = Given([-1, -1, -0.0, -2], np.float32)
    exponents = [2**24 + 1, 2**24 + 2, -(2**40) - 1, 3]
    for y in run([Op("Pow", x, e) for e in (Given(exponents), exponents, np.float64(exponents))]):
        assert y.tolist() == [-1, 1, -np.inf, -8]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_missing_bound_of_clip_is_the_largest_float(dtype):
    x, largest = Given([np.inf, -np.inf], dtype), np.finfo(dtype).max
    got = run([Op("Clip", x), Op("Clip", x, dtype(0)), Op("Clip", x, None, dtype(0))])
    assert [y.tolist() for y in got] == [[largest, -largest], [largest, 0], [0, -largest]]


def test_a_spelled_out_log_sum_exp_keeps_small_terms():
    rows = np.float32([[0, -20, -30], [0, 0, 1], [-50, -60, -70], [-np.inf] * 3, [0, np.inf, 0]])
    (y,) = run([Op("Log", Op("ReduceSum", Op("Exp", Given(rows)), [1], keepdims=0))])
    np.testing.assert_allclose(y, np.logaddexp.reduce(rows.astype(np.float64), 1), 1e-6)


def test_weighted_n_grams_of_open_rows():
    pool = {
        "pool_int64s": [3, -1, 0, 1, 1, 1, 2, 0, 1, 0, 2, 0, 0, 1],
        "ngram_counts": [0, 2, 8],
        "ngram_indexes": range(7),
        "weights": [0.5, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0],
    }
    options = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 1, **pool}
    tokens = Fed("batch", "length", dtype=np.int64, range=(-2, 4))
    cases = [Op("TfIdfVectorizer", tokens, mode=mode, **options) for mode in ("IDF", "TFIDF")]
    check(cases, sizes=[{"batch": 3, "length": 90}, {"batch": 4, "length": 2}])


def test_trees_with_every_comparison_and_missing_values():
    x = Given([[a, b] for a in (0, 1, 2, np.nan) for b in (0, 1, 2, np.nan)], np.float32)
    trees = {
        "n_targets": 3,
        "tree_roots": [0, 3],
        "nodes_modes": onnx.numpy_helper.from_array(np.uint8([0, 1, 2, 3, 4, 5])),
        "nodes_splits": onnx.numpy_helper.from_array(np.ones(6, np.float32)),
        "nodes_featureids": [0, 1, 1, 1, 0, 0],
        "nodes_missing_value_tracks_true": [1, 0, 1, 0, 0, 1],
        "nodes_trueleafs": [0, 1, 1, 0, 1, 1],
        "nodes_falseleafs": [0, 1, 1, 0, 1, 1],
        "nodes_truenodeids": [1, 0, 2, 4, 4, 6],
        "nodes_falsenodeids": [2, 1, 3, 5, 5, 7],
        "leaf_targetids": [0, 1, 0, 1, 1, 0, 2, 0],
        "leaf_weights": onnx.numpy_helper.from_array(floats(8)),
    }
    kind = "ai.onnx.ml.TreeEnsemble"
    check([Op(kind, x, aggregate_function=n, **trees) for n in range(4)])
    # ONNX Runtime numbers the transforms otherwise than the schema does.
    plain, softmax, logistic = run([Op(kind, x, post_transform=n, **trees) for n in range(3)])
    np.testing.assert_allclose(softmax, np.exp(plain) / np.exp(plain).sum(1, keepdims=True), 1e-5)
    np.testing.assert_allclose(logistic, 1 / (1 + np.exp(-plain)), 1e-5)


def test_a_convolved_signal_is_summed_like_an_image():
    """Kernels for rows would walk along time with a stride."""
    signal = Op("Conv", Fed("batch", 2, "length"), floats(4, 2, 3), pads=[1, 1])
    grouped = Op("Reshape", signal, [0, 4, -1])
    cases = [
        Op("InstanceNormalization", grouped, floats(4), floats(4)),
        Op("ReduceMean", Op("Relu", signal), [-1], keepdims=0),
        Op("Softmax", signal),
        Op("ReduceMean", Op("Conv", Fed("batch", 2, 3, "length"), floats(4, 2, 1, 1)), [3]),
    ]
    check(cases, sizes=({"batch": 2, "length": 1100}, {"batch": 1, "length": 5}))
    assert "rows" not in [step.kind for step in steps_of(qnn.import_model(Graph(cases).model))]


def test_running_totals_and_blocks_of_pixels_at_any_size():
    x = Fed("batch", "length", 4, range=(0.5, 1.5))
    cases = [
        Op("CumProd", x, 1),
        Op("CumSum", Fed("batch", "length", 64), 1, exclusive=1, reverse=1),
        Op("CumSum", Fed("length", 8, 9, dtype=np.int32, range=(-9, 9)), 0),
        Op("CumProd", x, 1, exclusive=1, reverse=1),
        Op("SpaceToDepth", Fed("batch", 3, "height", "width"), blocksize=2),
    ]
    sizes = [{"batch": 2, "length": n, "height": 2 * n, "width": 6} for n in (1, 8, 9)]
    check(cases, opset=26, oracle=onnx_reference, sizes=sizes)
