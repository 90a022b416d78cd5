"""Where ONNX Runtime's kernels decide what a schema leaves open, and what its optimizer saves."""

import numpy as np
import onnx
import onnxruntime
import pytest

import qnn
from support.onnx_text import assert_close, codes, floats, peer
from support.operator_cases import Fed, Given, Graph, Op, check, microsoft, run

U8 = np.uint8
LEVELS = onnxruntime.GraphOptimizationLevel
IMAGE, ROWS = Fed("batch", 4, "length", 6), Fed("batch", 6)
FILTERS, MATRIX = floats(4, 4, 3, 3) / 4, floats(6, 5)


def bytes_(*shape):
    return Fed(*shape, dtype=U8, range=(0, 256))


def test_the_scales_of_an_integer_product_broadcast_to_its_result():
    a, w, bias = bytes_(2, 4, 6), codes(U8, 6, 4), floats(4)
    single, columns, rows = np.float32(0.01), abs(floats(4)) / 99, abs(floats(4, 1)) / 99
    pairs = [
        (columns, single),
        (columns[None], single),
        (rows, single),
        (single, rows),
        (rows, columns),
        (columns, rows),
        (columns, columns),
        (abs(floats(2, 4, 1)) / 99, columns),
    ]
    check(
        [
            *(microsoft("MatMulIntegerToFloat", a, w, *p) for p in pairs),
            *(microsoft("MatMulIntegerToFloat", a, w, *p, U8(9), None, bias) for p in pairs),
            microsoft("MatMulIntegerToFloat", a, w, single, columns, None, None, bias[None, None]),
            microsoft("MatMulIntegerToFloat", bytes_(6), w, columns, single),
            microsoft("DynamicQuantizeMatMul", Fed(4, 6), w, columns, None, bias[None]),
            microsoft("DynamicQuantizeMatMul", Fed(4, 6), w, rows),
        ]
    )


def test_the_ranges_of_a_quantized_lstm_follow_the_lengths():
    inputs = Fed(7, 3, 4), codes(U8, 2, 4, 8), codes(U8, 2, 2, 8), None
    rest = floats(2, 3, 2) * 3, None, None, [0.004] * 2, U8([120] * 2), [0.04] * 2, U8([100] * 2)
    options = {"hidden_size": 2, "direction": "bidirectional"}
    # Without Y, ONNX Runtime takes an empty sequence's state from memory that it never wrote.
    whole, ends = (
        microsoft("DynamicQuantizeLSTM", *inputs, lengths, *rest, outputs=wanted, **options)
        for wanted, lengths in [(3, np.int32([5, 2, 0])), ([False, True], np.int32([5, 2, 1]))]
    )
    check([whole, Op("Identity", ends.output(1))])


def test_its_versions_of_standard_operators():
    check(
        [
            microsoft("GridSample", Fed(1, 2, 4, 5), floats(1, 3, 3, 2), mode="bicubic"),
            microsoft("Trilu", Fed(3, 4), 1, upper=0),
            microsoft("GatherND", Fed(3, 4), np.int32([[1, 2]])),
            microsoft("Range", Given(1), 7),
            microsoft("FusedGemm", ROWS, MATRIX, activation="Celu", activation_alpha=0.5),
        ]
    )
    scaled = Op("ImageScaler", IMAGE, scale=0.5, bias=[1.0, 2.0, 3.0, 4.0])
    check([scaled, Op("Affine", ROWS, alpha=2.0, beta=1.0)], opset=9)


def test_the_zero_point_decides_whether_qgemm_quantizes():
    operands = Fed(3, 4, dtype=U8, range=(0, 9)), 0.5, U8(1), codes(U8, 4, 2) // 16, 0.25, U8(2)
    outputs = [(), (4.0,), (None, U8(3)), (4.0, U8(3))]
    check([microsoft("QGemm", *operands, None, *output) for output in outputs])


def test_ties_round_as_in_the_kernels():
    odd, fed = (2.0, U8(1)), (2.0, Given(U8(5)))
    a, b = (Fed(64, dtype=U8, range=(0, 16)) for _ in range(2))
    planes = bytes_("batch", 16, 2, 1)
    check(
        [
            *(
                microsoft(kind, a, 1.0, U8(0), b, 1.0, U8(0), *output)
                for kind in ("QLinearAdd", "QLinearMul")
                for output in (odd, fed, (2.0, U8(4)))
            ),
            microsoft("QLinearLeakyRelu", a, 1.0, U8(0), *odd),
            microsoft("QLinearGlobalAveragePool", planes, 0.037, U8(7), 0.037, U8(7)),
        ]
    )


@pytest.mark.parametrize("scale", [1 / 255, 1 / 256, 0.3, 0.006, 1.5])
def test_softmax_takes_a_whole_number_of_steps(scale):
    x = Given([[255, 0, 0], [9, 9, 9], [12, 10, 9]], U8)
    check([microsoft("QLinearSoftmax", x, 1.0, U8(0), scale, U8(1), opset=13)])


def test_pools():
    def average(x, **attributes):
        return microsoft("QLinearAveragePool", x, 0.25, U8(7), 0.25, U8(7), **attributes)

    x, line = bytes_("batch", 5, 7, 9), bytes_("batch", 8, "length")
    windows = [
        {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1, "auto_pad": "VALID"},
        {"kernel_shape": [3, 2], "strides": [2, 3], "ceil_mode": 1, "pads": [1, 0, 0, 1]},
        {"kernel_shape": [1, 1], "strides": [4, 5], "auto_pad": "SAME_UPPER"},
        {"kernel_shape": [1, 1], "strides": [4, 5], "auto_pad": "SAME_LOWER"},
        {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"},
    ]
    check(
        [
            *(average(x, count_include_pad=n, **window) for window in windows for n in (0, 1)),
            average(x, channels_last=1, **windows[0]),
            average(line, kernel_shape=[4]),  # the whole image at one of the sizes
            average(bytes_(2, 9, 2, 2), kernel_shape=[2, 2]),
            *(microsoft("NhwcMaxPool", x, **window) for window in windows),
            microsoft("NhwcMaxPool", x, kernel_shape=[2, 2], dilations=[2, 3]),
        ]
    )


def test_a_causal_mask_counts_from_the_past_and_spares_the_last_query():
    memory, past = Fed("batch", 9, 4), Fed("batch", 2, "past", 2)
    options = {"num_heads": 2, "unidirectional": 1}
    inputs = Fed("batch", "length", 4), memory, memory
    check(
        [
            microsoft("MultiHeadAttention", *inputs, **options),
            microsoft("MultiHeadAttention", *inputs, *[None] * 3, past, past, outputs=3, **options),
        ],
        sizes=[{"batch": 2, "length": length, "past": 3} for length in (3, 1)],
    )


def test_one_program_takes_masks_of_ends_with_and_without_starts(tmp_path):
    x, mask = Fed(*"bs", 4), Fed("m", dtype=np.int32)
    graph = Graph([microsoft("Attention", x, floats(4, 12), floats(12), mask, num_heads=1)])
    qnn.compile(graph.model).save(tmp_path / "model.qnn")
    loaded = qnn.load(tmp_path / "model.qnn", threads=1)
    for values in ([3, 4], [3, 4, 1, 2]):
        feeds = dict(zip(graph.fed, (floats(2, 4, 4), np.int32(values)), strict=True))
        assert_close(loaded.run(feeds), peer(graph.model, feeds), 1e-5)
    with pytest.raises(qnn.QnnError, match="an end for each row"):
        loaded.run(dict(zip(graph.fed, (floats(2, 4, 4), np.int32([3, 4, 1])), strict=True)))


def test_fused_products_that_only_other_processors_save():
    def conv(kind, x, *rest):
        return microsoft(kind, x, FILTERS, floats(4), *rest, pads=[1] * 4, activation="Relu")

    def last(x):
        return Op("Transpose", x, perm=[0, 2, 3, 1])

    window = {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1]}
    product = microsoft("FusedMatMul", ROWS, MATRIX, alpha=0.5)
    fused = {"alpha": 0.5, "activation": "Softmax", "activation_axis": 0}
    pairs = [
        (conv("NhwcFusedConv", last(IMAGE), last(IMAGE)), last(conv("FusedConv", IMAGE, IMAGE))),
        (microsoft("FusedMatMulActivation", ROWS, MATRIX, **fused), Op("Softmax", product, axis=0)),
        (microsoft("TransposeMatMul", ROWS, MATRIX, alpha=0.5), product),
        (
            microsoft("GemmFastGelu", ROWS, MATRIX, floats(5)),
            microsoft("FastGelu", Op("MatMul", ROWS, MATRIX), floats(5)),
        ),
        *(
            (Op(f"com.ms.internal.nhwc.{kind}", last(IMAGE), **a), last(Op(kind, IMAGE, **a)))
            for kind, a in (("MaxPool", window), ("AveragePool", window), ("GlobalAveragePool", {}))
        ),
    ]
    cases, plain = zip(*pairs, strict=True)
    graph = Graph(plain)
    for got, expected in zip(run(cases), peer(graph.model, graph.feeds()).values(), strict=True):
        np.testing.assert_allclose(got, expected, 1e-5, 1e-5)


def optimized(graph, level, folder):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 4
    options.intra_op_num_threads, options.optimized_model_filepath = 1, str(folder / "saved.onnx")
    inferred = onnx.shape_inference.infer_shapes(graph.model)
    onnxruntime.InferenceSession(inferred.SerializeToString(), options)
    return onnx.load(folder / "saved.onnx")


def float_layers():
    def conv(seed):
        return Op("Conv", IMAGE, floats(4, 4, 3, 3, seed=seed) / 4, floats(4), pads=[1] * 4)

    def gemm(seed):
        return Op("Gemm", ROWS, floats(6, 5, seed=seed), floats(5), alpha=0.5)

    both = {"Relu": {}, "Tanh": {}, "Sigmoid": {}, "LeakyRelu": {"alpha": 0.3}, "HardSigmoid": {}}
    dense = {"Elu": {"alpha": 2.0}, "Selu": {}, "Softplus": {}, "Softsign": {}}
    dense |= {"ThresholdedRelu": {"alpha": 0.2}, "HardSigmoid": {"alpha": 0.4, "beta": 0.1}}
    tokens = Op("Add", Fed(2, 3, 6), Fed(2, 3, 6))
    return [
        *(Op(kind, conv(i), **a) for i, (kind, a) in enumerate(both.items())),
        *(Op(kind, gemm(i), **a) for i, (kind, a) in enumerate((both | dense).items())),
        Op("Clip", conv(10), -0.5, 1.0),
        Op("Clip", conv(11), None, 1.0),
        Op("HardSwish", conv(12)),
        Op("MatMul", Op("Transpose", Fed(2, 6, 3), perm=[0, 2, 1]), Op("Mul", Fed(6, 2), 0.25)),
        Op("Mul", ROWS, Op("Sigmoid", Op("Mul", ROWS, 1.702))),
        Op("LayerNormalization", tokens, floats(6), floats(6, seed=1)),
    ]


def quantized_layers():
    def rounded(x, scale):
        return Op("DequantizeLinear", Op("QuantizeLinear", x, scale, U8(120)), scale, U8(120))

    def weights(*shape):
        return Op("DequantizeLinear", codes(U8, *shape), 2**-9, U8(128))

    def dynamic(x, order, bias):
        return Op("Add", product(Op("DynamicQuantizeLinear", x, outputs=3), order), bias)

    def product(quantized, order):
        sums = Op("MatMulInteger", quantized, codes(U8, 6, 6), quantized.output(2), U8(128))
        scale = Op("Mul", *[quantized.output(1), abs(floats(6)) / 99][::order])
        return Op("Mul", Op("Cast", sums, to=onnx.TensorProto.FLOAT), scale)

    x, rows = rounded(IMAGE, 2**-5), rounded(ROWS, 2**-5)
    y = rounded(Op("Conv", x, weights(4, 4, 3, 3), pads=[1] * 4), 2**-4)
    shared = Op("DynamicQuantizeLinear", Fed(6, 6), outputs=3)
    layers = [
        Op("MaxPool", y, kernel_shape=[2, 2]),
        Op("AveragePool", y, kernel_shape=[2, 2]),
        Op("GlobalAveragePool", y),
        Op("Add", x, y),
        Op("Mul", x, y),
        Op("Concat", x, y, axis=1),
        Op("Sigmoid", y),
        Op("LeakyRelu", y),
        Op("Softmax", rows),
        Op("Gemm", rows, weights(6, 5)),
        Op("MatMul", rows, weights(6, 3)),
    ]
    return [
        *(rounded(layer, 2**-4) for layer in layers),
        *(product(shared, order) for order in (1, -1)),
        *(dynamic(Fed(6, 6), order, floats(1, 6)) for order in (1, -1)),
    ]


@pytest.mark.parametrize(
    ("layers", "level", "kinds"),
    [
        (float_layers, LEVELS.ORT_ENABLE_EXTENDED, "FusedConv FusedGemm FusedMatMul QuickGelu"),
        (quantized_layers, LEVELS.ORT_ENABLE_EXTENDED, "MatMulIntegerToFloat QGemm QLinearAdd"),
        (quantized_layers, LEVELS.ORT_ENABLE_ALL, "DynamicQuantizeMatMul NhwcMaxPool"),
    ],
    ids=["float", "quantized", "channels last"],
)
def test_what_the_optimizer_saves(layers, level, kinds, tmp_path):
    graph = Graph(layers(), opset=17)
    saved, feeds = optimized(graph, level, tmp_path), graph.feeds()
    assert set(kinds.split()) <= {node.op_type for node in saved.graph.node}
    assert_close(qnn.compile(saved, threads=1).run(feeds), peer(saved, feeds), 1e-5)


def test_a_model_laid_out_for_one_cpu_points_to_the_original():
    blocked = Op("com.microsoft.nchwc.ReorderOutput", IMAGE, channels=3)
    with pytest.raises(qnn.QnnError, match=r"nchwc\.ReorderOutput.*use the original file"):
        qnn.compile(Graph([blocked]).model)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"activation": "Odd"}, "activation must be one of"),
        ({"activation": "Clip", "activation_params": [1.0]}, "Clip needs 2 activation_params"),
    ],
)
def test_a_bad_activation_is_refused(attributes, cause):
    with pytest.raises(qnn.QnnError, match=cause):
        qnn.import_model(Graph([microsoft("FusedConv", IMAGE, FILTERS, **attributes)]).model)
