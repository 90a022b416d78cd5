"""LSTM, GRU and RNN beside ONNX Runtime."""

import numpy as np
import pytest

import qnn
from support.onnx_text import assert_close, floats, model, peer

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
BOTH = 'direction = "bidirectional"'


def layer(op, attributes, steps="t"):
    directions, width = 1 + (BOTH in attributes), 5 * GATES[op]
    state, is_lstm = f"float[{directions}, n, 5]", op == "LSTM"
    graph = f"""(float[{steps}, n, 3] x, int32[n] lengths, {state} h0 {f", {state} c0" * is_lstm})
        => (float[t, {directions}, n, 5] y, {state} h {f", {state} c" * is_lstm}) {{
        y, h {", c" * is_lstm} = {op} <hidden_size = 5, {attributes}>
            (x, w, r, b, lengths, h0 {", c0, p" * is_lstm})
    }}"""
    shapes = {"w": (width, 3), "r": (width, 5), "b": (2 * width,), "p": (15,)}
    proto = model(graph, **{name: floats(directions, *s) / 2 for name, s in shapes.items()})

    def feeds(steps, lengths):
        given = {"x": floats(steps, len(lengths), 3), "lengths": np.array(lengths, np.int32)}
        for seed, name in enumerate(["h0", "c0"][: 1 + is_lstm]):
            given[name] = floats(directions, len(lengths), 5, seed=seed)
        return given

    return proto, feeds


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LSTM", f"{BOTH}, clip = 0.8"),
        ("LSTM", 'direction = "reverse", input_forget = 1'),
        (
            "LSTM",
            'activations = ["HardSigmoid", "Softsign", "ScaledTanh"], '
            "activation_alpha = [0.3, 1.5], activation_beta = [0.4, 0.7]",
        ),
        ("GRU", f"{BOTH}, clip = 0.9"),
        ("GRU", 'direction = "reverse", linear_before_reset = 1'),
        ("RNN", f'{BOTH}, activations = ["Relu", "Tanh"]'),
    ],
)
def test_a_layer_with_lengths_and_states(op, attributes):
    proto, feeds = layer(op, attributes)
    compiled = qnn.compile(proto, threads=1)
    for given in (feeds(6, [6, 2, 0, 5]), feeds(1, [1])):
        assert_close(compiled.run(given), peer(proto, given), 2e-5)
    with pytest.raises(qnn.QnnError, match="sequence_lens must be from 0 to the length"):
        compiled.run(feeds(2, [3]))


def test_a_single_step_has_no_loop():
    proto, feeds = layer("LSTM", BOTH, steps=1)
    assert "qnn.loop" not in str(qnn.import_model(proto))
    assert "qnn.loop" in str(qnn.import_model(layer("LSTM", BOTH, steps=2)[0]))
    given = feeds(1, [1, 1])
    assert_close(qnn.compile(proto, threads=1).run(given), peer(proto, given), 2e-5)
