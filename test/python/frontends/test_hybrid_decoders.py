"""Linear attention, multimodal positions and mixtures of experts, against ONNX Runtime."""

import numpy as np
import pytest

import qnn
from support.onnx_text import codes, floats
from support.operator_cases import Fed, Given, Graph, check, microsoft

EXPERTS, HIDDEN, INNER = 3, 64, 32
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}


def tokens(size, range=(-0.5, 0.5)):
    return Fed("batch", "length", size, range=range)


def linear_attention(queries, keys, heads, *rest, **attributes):
    inputs = tokens(queries * 4), tokens(keys * 4), tokens(heads * 5), *rest
    attributes |= {"q_num_heads": queries, "kv_num_heads": heads, "outputs": 2}
    return microsoft("LinearAttention", *inputs, **attributes)


def test_linear_attention_and_its_gates():
    gates = microsoft("LinearAttentionGate", tokens(4), floats(4), [-0.5] * 4, tokens(4), outputs=2)
    check(
        [
            gates,
            linear_attention(2, 2, 4, Fed("batch", 4, 4, 5), gates, gates.output(1), scale=0.7),
            linear_attention(4, 2, 2, None, tokens(8), update_rule="gated"),
            linear_attention(2, 1, 2, None, None, tokens(1), update_rule="delta"),
            linear_attention(2, 2, 2, update_rule="linear"),
            microsoft("GatedRMSNorm", tokens(12, (0, 0.01)), floats(4), tokens(12)),
            microsoft("GatedRMSNorm", tokens(4), floats(4), tokens(4), activation="sigmoid"),
            microsoft("GatedAdd", tokens(4), tokens(4), tokens(1)),
        ]
    )


def test_multimodal_positions():
    def rotary(x, **attributes):
        inputs = x, Fed(3, "batch", "length", dtype=np.int64, range=(0, 9)), *floats(2, 9, 8)
        return microsoft("MRotaryEmbedding", *inputs, mrope_section=[4, 3, 1], **attributes)

    check(
        [
            rotary(tokens(32), num_heads=2, scale=0.5),
            rotary(tokens(48), mrope_layout=1, num_heads=2, rotary_embedding_dim=16),
            rotary(Fed("batch", 2, "length", 16), mrope_layout=1, interleaved=1),
        ]
    )


def mixture(x, scores, **attributes):
    up, down = floats(EXPERTS, INNER, HIDDEN) / 8, floats(EXPERTS, HIDDEN, INNER) / 8
    return microsoft("MoE", x, scores, up, floats(EXPERTS, INNER), down, k=2, **attributes)


def packed_mixture(x, scores, bits=4, block=32, zero_points=False, shares=None, **attributes):
    layers, zeros = [], []
    for columns, depth in ((2 * INNER, HIDDEN), (HIDDEN, INNER)):
        shape = (EXPERTS, columns, depth // block) if block else (EXPERTS, columns)
        weights = codes(np.uint8, EXPERTS, columns, depth * bits // 8)
        layers += [weights, floats(*shape) / 2 ** (bits + 1), floats(EXPERTS, columns)]
        zeros += [codes(np.uint8, *shape[:-1], -(-shape[-1] * bits // 8)) if zero_points else None]
    attributes |= {"k": 2, "expert_weight_bits": bits} | ({"block_size": block} if block else {})
    inputs = x, scores, *layers, None, None, None, *zeros, None, shares
    return microsoft("QMoE", *inputs, **SWIGLU, **attributes)


def test_mixtures_of_experts():
    """With one token, or with scores that tie, some expert gets nothing to do."""
    x, scores = Fed("length", HIDDEN), Fed("length", EXPERTS)
    limited = {"swiglu_limit": 0.8, "activation_alpha": 1.7, "activation_beta": 1.0}
    shares = Fed("length", EXPERTS, range=(0.1, 1))
    check(
        [
            mixture(x, scores, activation_type="gelu"),
            mixture(Fed(2, 2, HIDDEN), Given(np.ones((4, 3), "f")), normalize_routing_weights=1),
            packed_mixture(x, scores, zero_points=True, **limited),
            packed_mixture(x, scores, 8, None, True, shares, normalize_routing_weights=1),
            packed_mixture(x, scores, accuracy_level=4),
        ],
        tolerance=1e-4,
        sizes=({"length": 7}, {"length": 1}),
    )


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (linear_attention(3, 2, 2, update_rule="linear"), "check the numbers of heads"),
        (linear_attention(2, 2, 2), "needs a decay"),
        (mixture(Fed(4, HIDDEN), Fed(4, 5)), "router_probs must have shape"),
        (mixture(Fed(4, HIDDEN), Fed(4, 3), **SWIGLU), "must fit the experts' weights"),
        (packed_mixture(Fed(4, HIDDEN), Fed(4, 3), quant_type="fp4"), "format for GPUs"),
    ],
)
def test_what_does_not_fit_is_refused(case, message):
    with pytest.raises(qnn.QnnError, match=message):
        qnn.import_model(Graph([case]).model)
