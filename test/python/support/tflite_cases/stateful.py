"""Cases for variables and recurrent layers, whose results depend on the calls before."""

import numpy as np

from support.tflite_cases import DYNAMIC_RANGE, case
from support.tflite_cases.model import F32, I8, I16, I32, RELU, RELU6, U8

TANH = 4
BATCH, TIME, FEATURES, UNITS = 2, 3, 5, 8


@case("READ_VARIABLE", (I8, F32))
def ring_buffer(m, kind="", dtype=I8):
    """A streaming layer's last rows, and a variable that keeps its first value."""
    x, start = m.input(dtype, (1, 4)), m.subgraph()
    for name, rows in (("ring", 3), ("fixed", 4)):
        initial = start.constant(m.random(dtype, (rows, 4)), dtype, x.scale, x.zero_point)
        start.op("ASSIGN_VARIABLE", [start.handle(name), initial], [])
    m.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=start.index)
    ring, fixed = m.handle("ring"), m.handle("fixed")
    past, offset = (
        m.op("READ_VARIABLE", [handle], m.tensor(dtype, x.scale, x.zero_point, (rows, 4)))
        for handle, rows in ((ring, 3), (fixed, 4))
    )
    window = m.op("CONCATENATION", [past, x], m.like(x), "Concatenation")
    m.op("ASSIGN_VARIABLE", [ring, m.op("SLICE", [window, [1, 0], [3, 4]], m.like(x))], [])
    m.op("ADD", [window, offset], m.tensor(dtype, 0.1), "Add")


def _matrix(m, dtype, shape):
    return m.weights(F32 if dtype == F32 else I8, shape, scale=0.004)


def _lstm_weights(m, dtype, size, variant):
    """The 17 tensors of one direction."""

    def gates(count, make):
        return [None if "coupled" in variant else make(), *(make() for _ in range(count - 1))]

    def bias(count=UNITS):
        return (
            m.constant(m.random(I32, count), I32, 1e-4, 0) if dtype == I8 else m.weights(F32, count)
        )

    def peephole():
        return (
            m.constant(m.random(I16, UNITS) // 256, I16, 1)
            if dtype == I8
            else _matrix(m, dtype, UNITS)
        )

    return [
        *gates(4, lambda: _matrix(m, dtype, (UNITS, FEATURES))),
        *gates(4, lambda: _matrix(m, dtype, (UNITS, size))),
        *(gates(3, peephole) if "peephole" in variant else [None] * 3),
        *gates(4, bias),
        *(
            [_matrix(m, dtype, (size, UNITS)), bias(size)]
            if "projection" in variant
            else [None] * 2
        ),
    ]


@case("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", (F32, DYNAMIC_RANGE, I8))
def lstm(m, kind, dtype):
    data = I8 if dtype == I8 else F32
    for variant in ["plain", "coupled peephole", "peephole projection norm"]:
        fields = {"fusedActivationFunction": TANH, "asymmetricQuantizeInputs": variant == "plain"}
        fields |= {} if variant == "plain" else {"cellClip": 0.9, "projClip": 0.4}
        shape = (BATCH, FEATURES)
        if kind != "LSTM":
            fields["timeMajor"] = "norm" in variant
            shape = (TIME, *shape) if fields["timeMajor"] else (BATCH, TIME, FEATURES)
        x, weights = m.input(data, shape, 0.02), _lstm_weights(m, dtype, UNITS, variant)
        hidden = m.state(data, (BATCH, UNITS), 1 / 150)
        step = np.float32(2**-15 if "coupled" in variant else 2**-11)
        cell = m.state(I16 if data == I8 else F32, (BATCH, UNITS), step)
        norms = [None] * 4
        if "norm" in variant:
            kept = I16 if data == I8 else F32
            norms = [m.constant(m.random(kept, UNITS), kept, 0.008) for _ in range(4)]
        options = "LSTM" if kind == "LSTM" else "UnidirectionalSequenceLSTM"
        m.op(kind, [x, *weights, hidden, cell, *norms], m.like(hidden), options, **fields)
        if data == I8:
            inner = m.tensor(I8, 1 / 150) if "projection" in variant else m.like(hidden)
            between = [*(m.tensor(I16, 0.1) for _ in range(4)), inner]
            m.graph.operators[-1].intermediates = [tensor.index for tensor in between]


@case("LSTM", (F32, U8))
def basic_lstm(m, kind, dtype):
    wide, unit = F32 if dtype == F32 else I16, (np.float32(2**-7), 128)
    x, hidden = m.input(dtype, (16, FEATURES), *unit), m.state(dtype, (16, UNITS), *unit)
    cell = m.state(wide, (16, UNITS), np.float32(2**-11))
    weights = m.weights(dtype, (4 * UNITS, FEATURES + UNITS), scale=0.02)
    inputs = [x, hidden, weights, m.bias(x, weights, 4 * UNITS), cell]
    results = [m.like(x), m.like(cell), m.like(x), m.tensor(wide, np.float32(2**-12))]
    m.op(kind, inputs, results, "LSTM", fusedActivationFunction=TANH, kernelType=1)
    m.codes[-1].version = 2


def _directions(m, dtype, forms):
    """The inputs and options of a layer alone, stacked on another, and with a second input."""
    for form, time_major in forms.items():
        shape = (TIME, BATCH, FEATURES) if time_major else (BATCH, TIME, FEATURES)
        x, extra = m.input(F32, shape), None if form == "alone" else m.input(F32, shape)
        results = [m.tensor(F32) for _ in range(1 if form == "alone" else 2)]
        fields = {"timeMajor": time_major, "mergeOutputs": form == "alone"}

        def weights(count, form=form):
            shape = (UNITS, FEATURES)
            return [_matrix(m, dtype, shape) if form == "weighted" else None for _ in range(count)]

        yield x, extra, weights, results, {"fusedActivationFunction": TANH, **fields}


@case("BIDIRECTIONAL_SEQUENCE_LSTM", (F32, DYNAMIC_RANGE))
def bidirectional_lstm(m, kind, dtype):
    forms = {"alone": True, "stacked": False, "weighted": True}
    for x, extra, extra_weights, results, fields in _directions(m, dtype, forms):
        weights = [*_lstm_weights(m, dtype, UNITS, ""), *_lstm_weights(m, dtype, UNITS, "peephole")]
        states = [m.state(F32, (BATCH, UNITS)) for _ in range(4)]
        inputs = [x, *weights, *states, extra, *extra_weights(8)]
        m.op(kind, inputs, results, "BidirectionalSequenceLSTM", **fields)


def _simple_weights(m, dtype):
    matrices = [_matrix(m, dtype, (UNITS, size)) for size in (FEATURES, UNITS)]
    return [*matrices, m.weights(F32, UNITS), m.state(F32, (BATCH, UNITS))]


@case("RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN", (F32, DYNAMIC_RANGE))
def rnn(m, kind, dtype):
    if kind.startswith("BI"):
        # The oracle is faulty for stacked layers with the batch first, and with int8 weights.
        forms = {"alone": False} | ({"stacked": True, "weighted": False} if dtype == F32 else {})
        for x, extra, extra_weights, results, fields in _directions(m, dtype, forms):
            inputs = [x, *_simple_weights(m, dtype), *_simple_weights(m, dtype), extra]
            m.op(kind, [*inputs, *extra_weights(2)], results, "BidirectionalSequenceRNN", **fields)
        return
    x = m.input(F32, (BATCH, FEATURES) if kind == "RNN" else (BATCH, TIME, FEATURES))
    options, inputs = "RNN" if kind == "RNN" else "SequenceRNN", [x, *_simple_weights(m, dtype)]
    m.op(kind, inputs, m.tensor(F32), options, fusedActivationFunction=RELU6)


@case("SVDF", (F32, DYNAMIC_RANGE, I8))
def svdf(m, kind, dtype):
    data, kept, memory = (I8, I16, 4) if dtype == I8 else (F32, F32, 4)
    for rank in (1, 2):
        x, features = m.input(data, (BATCH, FEATURES)), _matrix(m, dtype, (UNITS, FEATURES))
        times, bias = _matrix(m, dtype, (UNITS, memory)), m.weights(F32, UNITS // rank)
        if dtype == I8:
            times = m.constant(m.random(I16, (UNITS, memory)) // 16, I16, 0.1)
            bias = m.constant(m.random(I32, UNITS // rank) * 999, I32)
        inputs = [x, features, times, bias, m.state(kept, (BATCH, UNITS * memory), 0.1)]
        fields = {
            "rank": rank,
            "fusedActivationFunction": RELU,
            "asymmetricQuantizeInputs": rank > 1,
        }
        m.op(kind, inputs, m.tensor(data, 0.1), "SVDF", **fields)
