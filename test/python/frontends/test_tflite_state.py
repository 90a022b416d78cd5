"""Variables, recurrent layers and signatures, against LiteRT's reference kernels."""

import numpy as np
import pytest

import qnn
from qnn._cli import main
from qnn._ir import reading
from support.tflite_cases import stateful
from support.tflite_cases.all_cases import STATEFUL
from support.tflite_cases.checks import assert_agree
from support.tflite_cases.control import counting_loop
from support.tflite_cases.model import F32, I8, I32, Model, Oracle
from support.tflite_cases.stateful import ring_buffer


@pytest.fixture(autouse=True)
def needs_oracle(require_module):
    require_module("ai_edge_litert")


def variables_of(module):
    """Each variable's output and first value, by the name of its input."""
    return {
        v["input"].value: (v["output"].value, reading.constant_to_array(v["initial"]).copy())
        for v in reading.main_function(module).attributes["qnn.variables"]
    }


def check_calls(model, count):
    """Feeds the state by hand, and gives its last value."""
    oracle, module = Oracle(model.to_bytes()), qnn.import_model(model.to_bytes())
    run = qnn.compile(module, threads=1).run
    variables = variables_of(module)
    state = {name: initial for name, (_, initial) in variables.items()}
    for _ in range(count):
        feeds = {name: model.random(x.dtype, x.shape) for name, x in model.feeds.items()}
        actual, expected = run(feeds | state), oracle.run(feeds)
        state = {name: actual.pop(output) for name, (output, _) in variables.items()}
        assert_agree(actual, expected)
    assert all(np.unique(values).size > 2 for values in expected.values())
    return state, oracle


@pytest.mark.parametrize("name", STATEFUL)
def test_state_carries_over_calls(name):
    build, kind, dtype = STATEFUL[name]
    build(model := Model(), kind, dtype)
    oracle, stream = Oracle(model.to_bytes()), qnn.compile(model.to_bytes(), threads=1).stream()
    for _ in range(20):
        feeds = {name: model.random(x.dtype, x.shape) for name, x in model.feeds.items()}
        assert_agree(stream.run(feeds), expected := oracle.run(feeds))
    assert all(np.unique(values).size > 2 for values in expected.values())


def test_a_call_without_the_state_points_to_a_stream():
    ring_buffer(model := Model())
    with pytest.raises(qnn.QnnError, match=r"stream\(\)"):
        qnn.compile(model.to_bytes()).run(model.feeds)


@pytest.mark.parametrize("kind", ["LSTM", "SVDF"])
def test_the_multipliers_of_integer_states(monkeypatch, kind):
    """About one int16 value in 10^5 tells a float32 multiplier from a double."""
    monkeypatch.setattr(stateful, "BATCH", 4096)
    monkeypatch.setattr(stateful, "UNITS", 56)
    STATEFUL[f"{kind}-int8"][0](model := Model(), kind, I8)
    state, oracle = check_calls(model, 2)
    assert_agree(state, {name: oracle.tensor(name) for name in state})


def test_the_length_of_a_sequence_may_stay_open():
    STATEFUL["UNIDIRECTIONAL_SEQUENCE_RNN-float32"][0](
        model := Model(), "UNIDIRECTIONAL_SEQUENCE_RNN", F32
    )
    batch, _, features = model.feeds["t0"].shape
    model.graph.tensors[0].shapeSignature = [batch, -1, features]
    compiled = qnn.compile(qnn.import_model(model.to_bytes()))
    for length in (1, 70):
        feeds = {"t0": model.random(F32, (batch, length, features))}
        expected = Oracle(model.to_bytes(), {"t0": feeds["t0"].shape}).run(feeds)
        assert_agree(compiled.stream().run(feeds), expected)


def test_a_loop_may_assign_a_variable():
    def accumulate(body, _, x):
        handle = body.handle("total")
        before = body.op("READ_VARIABLE", [handle], body.tensor(F32, shape=x.shape))
        total = body.op("ADD", [before, x], body.tensor(F32, shape=x.shape), "Add")
        body.op("ASSIGN_VARIABLE", [handle, total], [])
        return body.op("TANH", [total], body.tensor(F32, shape=x.shape))

    model = Model()
    start = model.subgraph()
    start.op("ASSIGN_VARIABLE", [start.handle("total"), start.weights(F32, 9)], [])
    model.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=start.index)
    counting_loop(model, model.input(F32, (9,)), model.constant(3, I32), accumulate)
    check_calls(model, 3)


def test_a_variable_that_is_never_assigned_is_a_constant():
    ring_buffer(model := Model())
    module = qnn.import_model(model.to_bytes())
    assert {name: entry[0] for name, entry in variables_of(module).items()} == {"ring": "ring_next"}


def test_a_cut_keeps_what_later_calls_need():
    ring_buffer(model := Model())
    past = next(op.outputs[0] for op in model.graph.operators[3:])
    compiled = qnn.compile(model.to_bytes(), outputs=[f"t{past}"])
    assert [spec.name for spec in compiled.outputs] == [f"t{past}", "ring_next"]


def test_a_variable_must_keep_its_shape():
    ring_buffer(model := Model())
    model.graph.operators[-2].inputs[1] = 0
    with pytest.raises(qnn.QnnError, match=r"'ring' starts as int8\[3, 4\] and must keep"):
        qnn.import_model(model.to_bytes())


@pytest.fixture
def two_signatures():
    """The first signature names the second subgraph."""
    model = Model()
    other = model.subgraph()
    x, y = other.input(F32, (3,)), other.input(F32, (3,))
    difference = other.op("SUB", [x, y], other.tensor(F32), "Sub")
    other.signature("subtract", {"subtrahend": y, "minuend": x}, {"difference": difference})
    x = model.input(F32, (3,))
    model.signature("negate", {"x": x}, {"negative": model.op("NEG", [x], model.tensor(F32))})
    return model.to_bytes()


def test_the_first_signature_gives_the_subgraph_and_the_names(two_signatures):
    feeds = {"minuend": np.float32([5, 6, 7]), "subtrahend": np.float32([1, 0, 9])}
    expected = Oracle(two_signatures).interpreter.get_signature_runner("subtract")(**feeds)
    assert_agree(qnn.compile(two_signatures).run(feeds), expected)
    assert list(qnn.compile(two_signatures, outputs=["t2"]).run(feeds)) == ["t2"]


def test_any_signature_can_be_chosen(two_signatures, tmp_path):
    (path := tmp_path / "two.tflite").write_bytes(two_signatures)
    feeds, saved = {"x": np.float32([1, -2, 3])}, str(tmp_path / "negate.qnn")
    assert [spec.name for spec in qnn.compile(path).outputs] == ["difference"]
    assert main(["compile", str(path), "--signature", "negate", "-o", saved]) == 0
    for model in (qnn.compile(path, signature="negate"), qnn.load(saved)):
        assert_agree(model.run(feeds), {"negative": -feeds["x"]})
    for command in ("run", "verify", "ir"):
        assert main([command, str(path), "--signature", "negate"]) == 0
    with pytest.raises(qnn.QnnError, match="no signature 'add'; it has 'subtract', 'negate'"):
        qnn.compile(path, signature="add")
