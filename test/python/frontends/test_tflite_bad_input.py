"""Files that are cut off, corrupt or beyond what the TFLite frontend supports."""

import contextlib
import math
import random

import numpy as np
import pytest

import qnn
from qnn._frontends.tflite import supported_ops
from qnn._frontends.tflite.reader import read_model
from qnn._support.errors import NeedsShapes
from support.tflite_cases import samples
from support.tflite_cases.all_cases import CASES
from support.tflite_cases.model import F32, I8, Model

NUMBERS = [0, 1, 2, 3, 7, -1, -2, -9, 2**31 - 1, -(2**31)]
WORDS = [0, 1, 2, 3, 4, 9, 17, 255, 2**16, 2**31 - 1, 2**31, 2**32 - 1, 0x7F800000, 0x7FC00000]


@pytest.fixture
def dense(require_module):
    """t0 -> FULLY_CONNECTED(t1, t2) -> t3 -> RELU -> t4"""
    require_module("ai_edge_litert")
    model = Model()
    x, weights = model.input(I8, (2, 4)), model.weights(I8, (3, 4))
    inputs = [x, weights, model.bias(x, weights, 3)]
    y = model.op("FULLY_CONNECTED", inputs, model.tensor(I8), "FullyConnected")
    model.op("RELU", [y], model.like(y))
    return model


def tensor(model, index):
    return model.graph.tensors[index]


FAULTS = {
    "'t3' has a scale of zero": lambda m: (tensor(m, 3).quantization, "scale", [0.0]),
    "'t0' has a scale that is negative or not": lambda m: (
        tensor(m, 0).quantization,
        "scale",
        [np.nan],
    ),
    "'t0' has a zero point outside": lambda m: (tensor(m, 0).quantization, "zeroPoint", [128]),
    "'t0' is int8 but has no scale": lambda m: (tensor(m, 0), "quantization", None),
    "'t1' has 2 scales along axis 0, but 3": lambda m: (tensor(m, 1).quantization, "scale", [1, 1]),
    "'t3'.*scales are a factor of": lambda m: (tensor(m, 3).quantization, "scale", [1e-30]),
    r"'t1' of shape \[3, 5\] needs 15 bytes and has 12": lambda m: (tensor(m, 1), "shape", [3, 5]),
    "'t1' refers to buffer 99": lambda m: (tensor(m, 1), "buffer", 99),
    "'t1' is no input, has no data": lambda m: (tensor(m, 1), "buffer", 0),
    "'t1' has a sparse layout": lambda m: (
        tensor(m, 1),
        "sparsity",
        m.schema.SparsityParametersT(),
    ),
    "'t0' has the unsupported type STRING": lambda m: (tensor(m, 0), "type", 5),
    "'t3'.*int16, float32, but 't0' is int64": lambda m: (tensor(m, 0), "type", 4),
    "a tensor beyond the 5": lambda m: (m.graph.operators[0], "inputs", [0, 1, 5]),
    "'t3'.*input 1 is missing": lambda m: (m.graph.operators[0], "inputs", [0]),
    "'t4' is no input": lambda m: (m.graph.operators[0], "inputs", [4, 1, 2]),
    "operator 1 has no entry": lambda m: (m.graph.operators[1], "opcodeIndex", 2),
    "weight buffer runs past the end": lambda m: (m.buffers[1], "offset", 2**40),
    "fused activation 4": lambda m: (
        m.graph.operators[0].builtinOptions,
        "fusedActivationFunction",
        4,
    ),
    "only plain weights": lambda m: (m.graph.operators[0].builtinOptions, "quantSpec", [1]),
    "builtin 999 is not supported": lambda m: (m.codes[1], "builtinCode", 999),
}


@pytest.mark.parametrize("message", FAULTS)
def test_fault_is_named(dense, message):
    setattr(*FAULTS[message](dense))
    with pytest.raises(qnn.QnnError, match=message):
        qnn.import_model(dense.to_bytes())


def test_the_graph_before_an_unsupported_operator_runs(dense):
    expected = qnn.compile(dense.to_bytes()).run(dense.feeds)
    dense.op("CUSTOM", [], dense.tensor(F32))
    dense.graph.operators[-1].inputs = [4]
    dense.codes[-1].customCode = "Mfcc"
    dense.op("SKIP_GRAM", [], dense.tensor(F32))
    message = r"custom operator 'Mfcc' .*nor SKIP_GRAM.*outputs=\['t4'\]"
    with pytest.raises(qnn.QnnError, match=message):
        qnn.compile(dense.to_bytes())
    actual = qnn.compile(dense.to_bytes(), outputs=["t4"]).run(dense.feeds)
    np.testing.assert_array_equal(actual["t4"], expected["t4"])


def test_a_subgraph_that_calls_itself_is_refused(dense):
    fields = {"name": "again", "decompositionSubgraphIndex": 0}
    dense.op("STABLEHLO_COMPOSITE", [], dense.tensor(I8), "StableHLOComposite", **fields)
    dense.graph.operators[-1].inputs = [0]
    with pytest.raises(qnn.QnnError, match="nested more than 32 deep"):
        qnn.import_model(dense.to_bytes())


def test_weights_after_the_flatbuffer(dense):
    expected = qnn.compile(dense.to_bytes()).run(dense.feeds)
    buffer = dense.buffers[1]
    weights, buffer.data, buffer.offset, buffer.size = buffer.data.tobytes(), None, 4096, 12
    actual = qnn.compile(dense.to_bytes().ljust(4096, b"\0") + weights).run(dense.feeds)
    np.testing.assert_array_equal(actual["t4"], expected["t4"])


def test_empty_repeated_and_hostile_names_stay_distinct_text(dense):
    for index, name in enumerate([b"", b"\xff", b"same", b"same", b'"}\n%0 = <b>']):
        tensor(dense, index).name = name
    model = qnn.compile(dense.to_bytes(), outputs=["same#3", '"}\n%0 = <b>'])
    assert list(model.run({"tensor#0": dense.feeds["t0"]})) == ["same#3", '"}\n%0 = <b>']


@pytest.mark.parametrize("name", [*samples.FULL_INTEGER, samples.DYNAMIC_RANGE])
def test_a_cut_off_file_is_refused(shared, tmp_path, name):
    content, path = samples.read(shared, name), tmp_path / "cut.tflite"
    # Up to three bytes at the end may be padding.
    ends = [len(content) - missing for missing in (4, 5, 9, 30, 200)]
    for end in [7, 8, 40, *ends, *random.Random(0).sample(range(len(content) - 4), 8)]:
        path.write_bytes(content[:end])
        with pytest.raises(qnn.QnnError, match=r"cut\.tflite is (cut off|not a TFLite model)"):
            qnn.import_model(path)


def structure_offsets(content):
    """Where the words outside the weights are: offsets, lengths, indices, shapes and options."""
    is_structure = np.ones(len(content) // 4, bool)
    for info in read_model(content, "").graphs[0].tensors:
        for array in (info.stored, info.scales, info.zero_points):
            if (
                array is not None
                and array.nbytes > 32
                and (start := content.find(array.tobytes())) > 0
            ):
                is_structure[start // 4 + 1 : (start + array.nbytes) // 4] = False
    return (np.flatnonzero(is_structure) * 4).tolist()


def mutants(content, count, seed):
    rng, offsets = random.Random(seed), structure_offsets(content)
    for _ in range(count):
        data = bytearray(content)
        for at in rng.sample(offsets, rng.randint(1, 3)):
            if rng.random() < 0.5:
                data[at : at + 4] = rng.choice(WORDS).to_bytes(4, "little")
            else:
                data[at + rng.randrange(4)] ^= 1 << rng.randrange(8)
        yield bytes(data)


def imports(content):
    try:
        qnn.import_model(content)
    except NeedsShapes:
        return True
    except qnn.QnnError:
        return False
    return True


@pytest.mark.parametrize("name", [*samples.FULL_INTEGER, samples.DYNAMIC_RANGE])
def test_mutated_samples_import_or_are_refused(shared, name):
    outcomes = [imports(mutant) for mutant in mutants(samples.read(shared, name), 30, seed=1)]
    assert any(outcomes) and not all(outcomes)


def damaged_case(name, seed):
    """A well-formed file whose graph makes little sense, and the feeds of the intact one."""
    rng, model = random.Random(seed), Model()
    build, kind, dtype = CASES[name]
    build(model, kind, dtype)
    operator, tensors = rng.choice(model.graph.operators), model.graph.tensors
    info, number = (
        tensors[rng.choice([*operator.inputs, *operator.outputs, 0])],
        rng.choice(NUMBERS),
    )
    match rng.randrange(7):
        case 0:
            code = getattr(model.schema.BuiltinOperator, rng.choice(list(supported_ops())), 0)
            model.codes[operator.opcodeIndex].builtinCode = code
            model.codes[operator.opcodeIndex].deprecatedBuiltinCode = min(code, 127)
        case 1 if operator.inputs:
            operator.inputs[rng.randrange(len(operator.inputs))] = rng.randrange(-1, len(tensors))
        case 2:
            info.type = rng.randrange(19)
        case 3:
            at = rng.randint(0, len(info.shape))
            info.shape[at : at + 1] = rng.choice([[], [number], [number, 1]])
            if info.buffer and 0 <= (count := math.prod(info.shape)) < 9999:
                buffer, size = model.buffers[info.buffer], 1 if info.type in (3, 9) else 4
                buffer.data = np.resize(buffer.data, count * size)
        case 4 if info.quantization:
            info.quantization.scale[0] = rng.choice([0, -1, 1e-44, 1e-20, 1e-6, 1e6, 3e38])
        case 5 if operator.builtinOptions and vars(operator.builtinOptions):
            key, value = rng.choice(sorted(vars(operator.builtinOptions).items()))
            if key.endswith(("padding", "Function", "Type", "Format", "mode")):
                number %= 128
            if isinstance(value, int | float):
                setattr(operator.builtinOptions, key, not value if type(value) is bool else number)
        case _:
            for buffer in rng.sample(model.buffers[1:], k=len(model.buffers) > 1):
                words = buffer.data.copy()
                if words.size % 4 == 0:
                    words.view(np.int32)[rng.randrange(words.size // 4)] = number
                buffer.data = words
    return model.to_bytes(), model.feeds


def test_damaged_graphs_run_or_are_refused(require_module):
    require_module("ai_edge_litert")
    refused = ran = 0
    for seed, name in enumerate([*CASES] * 2):
        content, feeds = damaged_case(name, seed)
        if not imports(content):
            refused += 1
        elif seed % 19 == 0:
            with contextlib.suppress(qnn.QnnError):
                qnn.compile(content, threads=1).run(feeds)
                ran += 1
    assert refused > 100 and ran > 0
