"""The operators of 4-bit decoders, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import qnn
from qnn._support import mappings
from support.onnx_text import assert_close, codes, floats, peer
from support.operator_cases import Fed, Given, Graph, Op, check, microsoft, onnx_reference, run

ANGLES = np.outer(np.arange(32), 100.0 ** -np.linspace(0, 1, 8)).astype(np.float32)
TABLES = np.cos(ANGLES), np.sin(ANGLES)


def n_bits(x, bits=4, block=32, zero_points=False, g_idx=None, **attributes):
    depth, columns = x.shape[-1], 21
    blocks = -(-depth // block)
    packed = codes(np.uint8, columns, blocks, block * bits // 8)
    zeros = codes(np.uint8, columns, -(-blocks * bits // 8)) if zero_points else None
    inputs = x, packed, floats(columns, blocks) / 2**bits, zeros, g_idx
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return microsoft("MatMulNBits", *inputs, **sizes, **attributes)


def test_int8_activations_are_those_of_onnx_runtime():
    """They are off from the float product by a hundred times the tolerance."""
    options = [(4, 32, False, 96), (4, 16, True, 40), (4, 128, True, 256), (8, 64, True, 128)]
    check(
        [n_bits(Fed("batch", "length", k), *form, accuracy_level=4) for *form, k in options],
        tolerance=1e-4,
    )


def test_other_levels_and_reordered_rows_stay_in_floats():
    x, groups = Fed("batch", 96), np.arange(96, dtype=np.int32) // 32
    uneven = np.minimum(np.arange(96, dtype=np.int32) // 20, 2)
    shuffled = np.random.default_rng(0).permutation(groups)
    check(
        [
            n_bits(x, accuracy_level=1),
            n_bits(Fed(96)),
            *(n_bits(x, g_idx=g) for g in (groups, shuffled, Given(shuffled))),
            n_bits(x, g_idx=uneven, accuracy_level=4),
        ]
    )


def test_matmul_bnb4():
    def bnb4(depth, block, kind):
        packed, largest = codes(np.uint8, -(-depth * 7 // 2)), floats(-(-depth * 7 // block))
        sizes = {"K": depth, "N": 7, "block_size": block, "quant_type": kind}
        return microsoft("MatMulBnb4", Fed("batch", "length", depth), packed, largest, **sizes)

    check([bnb4(128, 64, 0), bnb4(128, 64, 1), bnb4(48, 64, 1), bnb4(21, 16, 0)])


def grouped(rows, past, lengths, *rest, total=None, packed=False, dtype=np.float32, **attributes):
    batch, widths = len(lengths), [128, None, None] if packed else [64, 32, 32]
    inputs = [width and Fed(batch, rows, width, dtype=dtype) for width in widths]
    inputs += [Fed(batch, 2, past, 16, dtype=dtype) for _ in "kv"]
    inputs += [Given(np.array(lengths) - 1, np.int32), total or np.int32(max(lengths))]
    return microsoft(
        "GroupQueryAttention", *inputs, *rest, num_heads=4, kv_num_heads=2, outputs=3, **attributes
    )


def test_group_query_attention():
    none = None, None, None
    check(
        [
            grouped(20, 0, [20, 20], *TABLES, do_rotary=1, rotary_interleaved=1),
            grouped(5, 18, [23], *TABLES, do_rotary=1, packed=True, local_window_size=7),
            grouped(1, 9, [10], softcap=1.5, scale=0.7, total=Given(10, np.int32)),
            grouped(1, 9, [10], *TABLES, Given([[17]]), do_rotary=1),
            grouped(3, 0, [3], *TABLES, Given([[4, 5, 6]]), do_rotary=1),
            grouped(3, 4, [7], *none, Fed(1, 4, 3, 7)),
            grouped(3, 4, [7], *none, None, floats(4)),
            grouped(3, 4, [7], smooth_softmax=1),
            grouped(3, 4, [7], causal=0),
        ]
    )
    check([grouped(3, 4, [7], dtype=np.float16)], tolerance=2e-3)


def test_norms_of_queries_and_keys_are_those_of_separate_nodes():
    """ONNX Runtime has them only for GPUs."""
    fused = grouped(
        3, 4, [7], *TABLES, *[None] * 5, *floats(2, 16), do_rotary=1, k_norm_epsilon=0.5
    )
    apart = grouped(3, 4, [7], *TABLES, do_rotary=1)

    def normalized(x, gain, epsilon):
        y = Op("RMSNormalization", Op("Reshape", x, [1, 3, -1, 16]), gain, epsilon=epsilon)
        return Op("Reshape", y, [1, 3, -1])

    turning = map(normalized, fused.inputs[:2], fused.inputs[-2:], (1e-6, 0.5))
    apart.inputs = (*turning, *fused.inputs[2:9])
    outputs = run([fused, apart], opset=23)
    for got, expected in zip(outputs[:3], outputs[3:], strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-6)


def test_a_sliding_window_cache_grows_where_onnx_runtime_evicts():
    total = Given(0, np.int32)
    case = grouped(1, "past", [1], total=total, local_window_size=3, sliding_window_cache=1)
    graph = Graph([case])
    *new, keys, values, last, count = graph.fed
    caches = dict(zip([keys, values], list(graph.cases)[1:], strict=True))
    compiled = qnn.compile(graph.model, threads=1)
    stream, theirs = compiled.stream(caches), dict.fromkeys(caches, floats(1, 2, 4, 16))
    stream.reset(dict.fromkeys(caches, floats(1, 2, 0, 16)))
    for step in range(9):
        feeds = {n: floats(*graph.fed[n].shape, seed=3 * step + i) for i, n in enumerate(new)}
        feeds |= {last: np.int32([step]), count: np.array(step + 1, np.int32)}
        expected = peer(graph.model, feeds | theirs)
        theirs = {past: expected.pop(present) for past, present in caches.items()}
        assert_close(stream.run(feeds), expected, atol=1e-5)
    with pytest.raises(qnn.QnnError, match="qnn evicts nothing"):
        compiled.run(feeds | theirs)


def test_causal_conv_with_state():
    def conv(x, *rest, **attributes):
        return microsoft("CausalConvWithState", x, floats(5, 1, 3), *rest, outputs=2, **attributes)

    planar, rows = Fed("batch", 5, "length"), Fed("batch", "length", 5)
    check(
        [
            conv(planar),
            conv(planar, floats(5), Fed("batch", 5, 2), activation="silu"),
            conv(rows, None, Fed("batch", 6, 5), channels_last=1, dilation=3),
        ]
    )


def test_a_padded_batch_and_a_cache_with_room_to_spare():
    """What a cache holds beyond a sequence's length is unspecified."""

    def valid(op, length):
        return [Op("Identity", op), Op("Slice", op.output(1), [0], [length], [2])]

    check(
        [
            *valid(grouped(1, 9, [10, 4], *TABLES, do_rotary=1), 4),
            *valid(grouped(6, 0, [6, 2], *TABLES, do_rotary=1), 2),
            *valid(grouped(2, 20, [7]), 7),
            Op("Shape", grouped(2, 20, [7], total=Given(7, np.int32)).output(2)),
        ]
    )


def test_rotary_embeddings():
    x, heads = Fed("batch", "length", 64), Fed("batch", 2, "length", 32)
    ids = Fed("batch", "length", dtype=np.int64, range=(0, 32))
    part = {"rotary_embedding_dim": 16, "num_heads": 2}
    check(
        [
            microsoft("RotaryEmbedding", x, ids, *TABLES),
            microsoft("RotaryEmbedding", x, Given([3]), *TABLES, interleaved=1),
            microsoft("RotaryEmbedding", x, ids, *TABLES, **part),
            microsoft("RotaryEmbedding", heads, ids, *TABLES, **part, interleaved=1),
            Op("RotaryEmbedding", x, *TABLES, ids, **part),
            Op("RotaryEmbedding", heads, *[Fed("batch", "length", 16)] * 2, interleaved=1),
        ],
        opset=23,
    )


def test_attention_with_open_sizes():
    q, k, v = (Fed("batch", heads, "length", 8) for heads in (4, 2, 2))
    past = [Fed("batch", 2, "past", 8) for _ in "kv"]
    check(
        [
            Op("Attention", q, k, v, None, *past, is_causal=1, softcap=2.0, outputs=3),
            Op("Attention", q, k, v, Fed("length", "length", dtype=bool)),
            Op("Attention", q, k, v, left_window_size=2, right_window_size=1),
            Op("Attention", q, k, v, None, None, None, Fed("batch", dtype=np.int64, range=(1, 4))),
        ],
        opset=25,
        oracle=onnx_reference,
    )


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (grouped(1, 2, [3], do_rotary=1), "needs cos_cache and sin_cache"),
        (grouped(1, 2, [3], *[None] * 5, floats(1)), "plain cache of floats"),
        (grouped(1, 2, [3], floats(8, 9), floats(8, 9), do_rotary=1), "9 pairs in a head of size"),
        (grouped(1, 2, [3], scale=np.inf), "must be finite"),
        (
            microsoft(
                "MatMulBnb4",
                Fed(1, 16),
                codes(np.uint8, 8),
                floats(1),
                K=16,
                N=1,
                block_size=16,
                quant_type=2,
            ),
            "quant_type must be",
        ),
    ],
    ids=["tables", "quantized", "pairs", "scale", "kind"],
)
def test_a_bad_node_is_refused_by_name(case, cause):
    with pytest.raises(qnn.QnnError, match=rf"node '{case.kind}\d+' .*{cause}"):
        qnn.import_model(Graph([case]).model)


def test_a_length_beyond_the_cache_is_an_error():
    graph = Graph([grouped(1, 2, [9], total=np.int32(3))])
    with pytest.raises(qnn.QnnError, match=r"GroupQueryAttention.*outside the cache"):
        qnn.compile(graph.model, threads=1).run(graph.feeds())


def test_large_external_data_is_read_in_place(tmp_path, monkeypatch):
    graph, path = Graph([n_bits(Fed(3, 256)), n_bits(Fed(3, 128), bits=8)]), tmp_path / "m.onnx"
    expected = qnn.compile(graph.model, threads=1).run(graph.feeds())
    onnx.save(graph.model, path, save_as_external_data=True, size_threshold=0)
    monkeypatch.setattr(mappings, "_SMALLEST_MAPPED", 0)
    assert_close(qnn.compile(path, threads=1).run(graph.feeds()), expected)
