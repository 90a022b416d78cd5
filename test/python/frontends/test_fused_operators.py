"""The operators that ONNX Runtime's optimizer and quantizers write, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import qnn
from support.onnx_text import assert_close, codes, floats, peer
from support.operator_cases import Fed, Given, Graph, Op, check, microsoft, products, run

HIDDEN = 8
TOKENS = Fed("batch", "length", HIDDEN)
WEIGHTS, BIAS = floats(HIDDEN, 3 * HIDDEN) / 2, floats(3 * HIDDEN)
GAMMA, BETA = floats(HIDDEN), floats(HIDDEN, seed=1)
PAST = Fed(2, "batch", 2, "past", HIDDEN // 2)


def int32(*shape, range=(0, 2)):
    return Fed(*shape, dtype=np.int32, range=range)


def mask(*shape):
    """Random, but with one key that is seen: rows with none are mostly rounding error."""
    pads = [0] * (len(shape) - 1) + [1] + [0] * (len(shape) - 1) + [-1]
    return Op("Pad", int32(*shape), pads, np.int32(1))


def test_activations_and_normalizations():
    skip = Fed("batch", "length", HIDDEN)
    check(
        [
            microsoft("Gelu", TOKENS),
            microsoft("QuickGelu", TOKENS),
            microsoft("BiasGelu", TOKENS, BETA),
            microsoft("FastGelu", TOKENS),
            microsoft("FastGelu", TOKENS, BETA),
            microsoft("SkipLayerNormalization", TOKENS, Fed("length", HIDDEN), GAMMA),
            microsoft(
                "SkipLayerNormalization",
                TOKENS,
                skip,
                GAMMA,
                BETA,
                GAMMA,
                epsilon=0.1,
                outputs=[1, 0, 0, 1],
            ),
            microsoft(
                "SkipSimplifiedLayerNormalization", TOKENS, skip, GAMMA, outputs=[1, 0, 0, 1]
            ),
            Op("SimplifiedLayerNormalization", TOKENS, GAMMA),
            Op("LayerNormalization", TOKENS, GAMMA, BETA),
        ],
        opset=13,
    )


def test_attention():
    def attention(*inputs, **attributes):
        return microsoft("Attention", TOKENS, WEIGHTS, BIAS, *inputs, num_heads=2, **attributes)

    lengths = int32("batch", range=(2, "length"))
    check(
        [
            attention(scale=0.3),
            attention(lengths),
            attention(Op("Concat", lengths, int32("batch"), axis=0)),
            attention(mask("batch", "length"), unidirectional=1),
            attention(mask("batch", "length", "length"), mask_filter_value=-1.5),
            attention(None, None, Fed(1, 2, "length", "length")),
            attention(None, PAST, unidirectional=1, outputs=2),
            attention(qkv_hidden_sizes=[10, 10, 4]),
        ]
    )


def test_multi_head_attention():
    def attention(*inputs, **attributes):
        return microsoft("MultiHeadAttention", TOKENS, *inputs, num_heads=2, **attributes)

    memory = [Fed("batch", 5, HIDDEN) for _ in range(2)]
    past = [Fed("batch", 2, "past", HIDDEN // 2) for _ in range(2)]
    check(
        [
            attention(*memory, BIAS, mask("batch", 5), Fed("batch", 1, "length", 5)),
            attention(*(Fed("batch", 2, 5, HIDDEN // 2) for _ in range(2)), BIAS),
            attention(TOKENS, TOKENS, None, None, None, *past, unidirectional=1, outputs=3),
        ]
    )


def test_quantized_attention_projects_on_the_integer_kernel():
    x = Fed("batch", "length", HIDDEN, dtype=np.uint8, range=(0, 256))
    scale, zero_point = Fed(range=(0.005, 0.01)), Fed(dtype=np.uint8, range=(100, 150))
    signed, unsigned = (codes(dtype, HIDDEN, 3 * HIDDEN) for dtype in (np.int8, np.uint8))
    columns, offsets = abs(BIAS) / 200, codes(np.uint8, 3 * HIDDEN) // 8 + 110
    cases = [
        microsoft(
            "QAttention",
            x,
            signed,
            BIAS,
            scale,
            0.01,
            mask("batch", "length"),
            zero_point,
            num_heads=2,
        ),
        microsoft(
            "QAttention",
            x,
            unsigned,
            BIAS,
            scale,
            columns,
            None,
            zero_point,
            offsets,
            PAST,
            num_heads=2,
            unidirectional=1,
            outputs=2,
        ),
    ]
    check(cases)
    assert [products([case])[0] for case in cases] == [True, True]


def embed(ids, *rest, **attributes):
    tables = floats(20, HIDDEN), floats(9, HIDDEN)
    return microsoft(
        "EmbedLayerNormalization", ids, None, *tables, None, GAMMA, BETA, *rest, **attributes
    )


def test_embeddings():
    ids, segments = int32("batch", "length", range=(0, 20)), int32("batch", "length")
    tables = [floats(rows, HIDDEN) for rows in (20, 9, 2)]
    quantized = [codes(np.uint8, *x.shape) for x in (*tables, GAMMA)] + [
        codes(np.uint8, HIDDEN, seed=1)
    ]
    parameters = [0.01, 0.02, 0.03, 0.015, 0.025, *np.uint8([120, 130, 140, 110, 100])]
    check(
        [
            embed(ids, outputs=2),
            embed(ids, None, int32(1, "length", range=(0, 9)), outputs=3),
            microsoft(
                "EmbedLayerNormalization",
                ids,
                segments,
                *tables,
                GAMMA,
                BETA,
                mask("batch", "length"),
                outputs=2,
            ),
            microsoft(
                "QEmbedLayerNormalization",
                ids,
                segments,
                *quantized,
                mask("batch", "length"),
                *parameters,
                outputs=2,
            ),
        ]
    )


@pytest.mark.parametrize("token", [-1, 20])
def test_a_bad_token_is_an_error(token):
    with pytest.raises(qnn.QnnError, match="out of range"):
        run([embed(Given([[3, token]], np.int32))])


def test_a_sequence_longer_than_the_position_table_is_an_error():
    graph = Graph([embed(int32("batch", "length"))])
    with pytest.raises(qnn.QnnError, match="9 positions"):
        qnn.compile(graph.model).run(graph.feeds({"batch": 1, "length": 10}))


def matmul_n_bits(bits, depth, zero_points=None, *rest, fed=False):
    blocks = -(-depth // 16)
    packed = codes(np.uint8, 5, blocks, 2 * bits)
    zero_points = {
        None: None,
        "packed": codes(np.uint8, 5, -(-blocks * bits // 8)),
        "float": floats(5, blocks) + 7,
    }[zero_points]
    inputs = Given(packed) if fed else packed, floats(5, blocks) / 2**bits, zero_points, *rest
    return microsoft(
        "MatMulNBits",
        Fed("batch", "length", depth),
        *inputs,
        K=depth,
        N=5,
        bits=bits,
        block_size=16,
    )


def test_matmul_n_bits():
    check(
        [
            *(matmul_n_bits(bits, 48, zero) for bits in (2, 4, 8) for zero in (None, "packed")),
            matmul_n_bits(4, 37, "packed", None, floats(5)),
            matmul_n_bits(4, 48, "float"),
            matmul_n_bits(4, 48, "float", np.int32([2, 0, 1] * 16)),
            matmul_n_bits(4, 32, fed=True),
        ]
    )


def test_gather_block_quantized():
    ids, scales = Fed("batch", "length", dtype=np.int64, range=(-6, 6)), floats(6, 3)
    nibbles = (codes(np.int8, 6, 48) >> 4).astype(ml_dtypes.int4)
    tables = [
        (nibbles, [nibbles[:, :3]], 4),
        (codes(np.uint8, 6, 24), [], 4),
        (codes(np.uint8, 6, 24), [codes(np.uint8, 6, 2)], 4),
        (codes(np.uint8, 6, 48), [], 8),
    ]
    check(
        [
            microsoft("GatherBlockQuantized", table, ids, scales, *zero, bits=bits, block_size=16)
            for table, zero, bits in tables
        ]
    )


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (microsoft("Attention", TOKENS, WEIGHTS, BIAS, num_heads=3), "8 into 3 heads"),
        (microsoft("Attention", TOKENS, WEIGHTS, BIAS, num_heads=2, do_rotary=1), "do_rotary"),
        (
            microsoft("Attention", TOKENS, WEIGHTS, BETA, num_heads=2),
            r"bias must have shape \[24\]",
        ),
        (
            microsoft(
                "MatMulNBits", TOKENS, codes(np.uint8, 5, 1, 8), floats(4), K=8, N=5, block_size=16
            ),
            "the scales must have 5 rows",
        ),
    ],
    ids=["heads", "rotary", "bias", "scales"],
)
def test_a_bad_node_is_refused_by_name(case, cause):
    with pytest.raises(qnn.QnnError, match=rf"node '{case.kind}\d+' .*{cause}"):
        qnn.import_model(Graph([case]).model)


@pytest.fixture(scope="module")
def fused_encoder(download, require_module, tmp_path_factory):
    """MiniLM, with its trained weights, as ONNX Runtime's transformer optimizer leaves it."""
    optimizer = require_module("onnxruntime.transformers.optimizer")
    source = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    path = tmp_path_factory.mktemp("fused") / "encoder.onnx"
    fused = optimizer.optimize_model(
        str(source), "bert", num_heads=12, hidden_size=384, opt_level=0
    )
    fused.save_model_to_file(str(path))
    return path


def sentences(batch, length):
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    attended = np.arange(length) < length - 2 * np.arange(batch)[:, None]
    return {
        "input_ids": ids,
        "attention_mask": attended.astype(np.int64),
        "token_type_ids": ids % 2,
    }


def test_an_encoder_from_the_transformer_optimizer(fused_encoder):
    model = onnx.load(fused_encoder)
    fused = {"Attention", "EmbedLayerNormalization", "SkipLayerNormalization", "BiasGelu"}
    assert fused <= {node.op_type for node in model.graph.node}
    qnn.import_model(model)  # raises if a size cannot stay symbolic
    compiled = qnn.compile(model, threads=1)
    for feeds in (sentences(3, 11), sentences(1, 1)):
        assert_close(compiled.run(feeds), peer(model, feeds), atol=1e-4)


def test_the_fused_encoder_once_quantized(fused_encoder, require_module):
    path = fused_encoder.with_name("quantized.onnx")
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    require_module("onnxruntime.quantization").quantize_dynamic(
        fused_encoder, path, extra_options=options
    )
    model, feeds = onnx.load(path), sentences(2, 9)
    kinds = {"QAttention", "QEmbedLayerNormalization", "SkipLayerNormalization", "BiasGelu"}
    nodes = [node for node in model.graph.node if node.op_type in kinds]
    assert kinds == {node.op_type for node in nodes}

    # One flipped rounding changes all that follows, so each node is fed ONNX Runtime's values.
    constants = {tensor.name for tensor in model.graph.initializer}
    names = dict.fromkeys(name for node in nodes for name in (*node.input, *node.output) if name)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in constants)
    values = peer(model, feeds) | {
        t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer
    }
    cases = [
        microsoft(
            node.op_type,
            *(values.get(n) if n in constants or not n else Given(values[n]) for n in node.input),
            **{a.name: onnx.helper.get_attribute_value(a) for a in node.attribute},
        )
        for node in nodes
    ]
    for node, got in zip(nodes, run(cases), strict=True):
        np.testing.assert_allclose(got, values[node.output[0]], 1e-4, 1e-4, err_msg=node.name)
