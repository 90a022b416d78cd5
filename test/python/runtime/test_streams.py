"""`Model.stream`."""

import copy
import pickle
import resource

import numpy as np
import pytest

import qnn
from qnn._api.model import Model
from qnn._ir.native import ir
from qnn._runtime.state import usual_pairs
from qnn._support.errors import TensorSpec
from support import handwritten, toolchains
from support.handwritten import vector
from support.onnx_text import model
from support.processes import run

COUNTER = """
func.func @main(%x: tensor<2xi32> {qnn.name = "x"}, %sum: tensor<2xi32> {qnn.name = "sum"})
    -> (tensor<2xi32> {qnn.name = "y"}, tensor<2xi32> {qnn.name = "next"}) attributes {
      qnn.variables = [{input = "sum", output = "next", initial = dense<[10, 20]> : tensor<2xi32>}]
    } {
  %next = qnn.elementwise sub %sum, %x : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  return %sum, %next : tensor<2xi32>, tensor<2xi32>
}
"""


def accumulator(state="batch, 2"):
    return model(
        f"""(float[batch, 2] x, float[{state}] state) => (float[?, 2] y, float[?, 2] stateN) {{
          stateN = Add(state, x)
          y = Neg(stateN)
        }}"""
    )


def decoder():
    return model(
        """(float[batch, new, 2] x, float[batch, past, 2] past_0)
            => (float[batch, 1, 2] y, float[batch, total, 2] present_0) {
          present_0 = Concat<axis = 1>(past_0, x)
          y = ReduceSum(present_0, one)
        }""",
        one=[1],
    )


def remembering(threads=1, **options):
    return Model(handwritten.remembering(**options), None, threads)


@pytest.mark.parametrize("state", ["batch, 2", "unnamed, 2"])
def test_given_pairs_carry_state_that_starts_as_zeros(state):
    stream = qnn.compile(accumulator(state), threads=1).stream({"state": "stateN"})
    assert isinstance(stream, qnn.Stream)
    assert [[spec.name for spec in specs] for specs in (stream.inputs, stream.outputs)] == [
        ["x"],
        ["y"],
    ]
    for batch in (3, 1):
        x = np.arange(2 * batch, dtype=np.float32).reshape(batch, 2)
        for step in (1, 2, 3):
            outputs = stream.run({"x": x})
            assert list(outputs) == ["y"] and np.array_equal(outputs["y"], -step * x)
            outputs["y"][...] = 99
        stream.reset()


def test_a_first_state_can_be_given_and_is_copied():
    stream = qnn.compile(accumulator(), threads=1).stream({"state": "stateN"})
    first = np.array([[5, 6]], np.float32)
    stream.reset({"state": first})
    first[...] = 0
    assert stream.run({"x": [[1, 1]]})["y"].tolist() == [[-6, -7]]
    with pytest.raises(qnn.QnnError, match=r"'state' has shape \(3,\)"):
        stream.reset({"state": [1, 2, 3]})
    with pytest.raises(qnn.QnnError, match="some of the names 'state'"):
        stream.reset({"x": first})


def test_a_cache_starts_empty_and_grows():
    stream, total = qnn.compile(decoder(), threads=1).stream(), 0
    for length in (3, 1, 1, 4):
        total += length
        assert np.array_equal(
            stream.run({"x": np.ones((2, length, 2))})["y"], np.full((2, 1, 2), total)
        )


@pytest.mark.parametrize(
    ("source", "result", "paired"),
    [
        ("past_key_values.10.key", "present.10.key", True),
        ("past_key_values.0.value", "present_key_values.0.value", True),
        ("past_key_values.0.decoder.key", "present.0.decoder.key", True),
        ("past_key_self_3", "present_key_self_3", True),
        ("past", "present", True),
        ("past_key_values.1.key", "present.10.key", False),
        ("past_key_values.0.encoder.key", "present.0.encoder.key", False),
        ("past_sequence_length", "present.0.key", False),
    ],
)
def test_the_usual_names(source, result, paired):
    inputs, outputs = ([TensorSpec(name, np.dtype("f4"), ("n",))] for name in (source, result))
    assert usual_pairs(inputs, outputs, []) == ({source: result} if paired else {})


def test_a_model_that_is_specialized_at_its_first_call_streams():
    source = accumulator()
    source.graph.input[0].type.tensor_type.ClearField("shape")
    source.graph.input[1].type.tensor_type.shape.dim[0].dim_value = 1
    stream = qnn.compile(source, threads=1).stream({"state": "stateN"})
    assert [stream.run({"x": [[1, 2]]})["y"].tolist() for _ in "ab"] == [[[-1, -2]], [[-2, -4]]]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (None, "say which output feeds which input"),
        ({"stateN": "state"}, "'stateN' is no input"),
        ({"state": "z"}, "'z' is no output"),
        ({"state": "y", "x": "y"}, "paired with two inputs"),
        (["state"], "must be a dict"),
    ],
)
def test_wrong_pairs_are_explained(pairs, message):
    with pytest.raises(qnn.QnnError, match=message):
        qnn.compile(accumulator(), threads=1).stream(pairs)


def test_a_pair_of_different_types_is_refused():
    with pytest.raises(qnn.QnnError, match=r"'y' is int32 of shape \(n,\), so it cannot feed"):
        Model(handwritten.repeating(), None, 1).stream({"count": "y"})


def test_wrong_feeds_are_explained():
    stream = remembering().stream()
    for feeds, message in [({}, "inputs are: 'x'$"), ({"x": [1], "past": []}, "'past' is state")]:
        with pytest.raises(qnn.QnnError, match=message):
            stream.run(feeds)
    stream.run({"x": [1]})
    with pytest.raises(qnn.QnnError, match=r"'x' has shape \(1, 1\)"):
        stream.run({"x": [[1]]})


def test_variables_start_at_their_initial_values_also_after_saving(tmp_path):
    compiled = qnn.compile(ir.Module.parse(COUNTER, ir.Context()), threads=1)
    compiled.save(tmp_path / "m.qnn")
    for counter in (compiled, qnn.load(tmp_path / "m.qnn"), pickle.loads(pickle.dumps(compiled))):
        stream = counter.stream()
        assert [stream.run({"x": [1, 2]})["y"].tolist() for _ in "ab"] == [[10, 20], [9, 18]]
        stream.reset()
        assert stream.run({"x": [0, 0]})["y"].tolist() == [10, 20]
        with pytest.raises(qnn.QnnError, match=r"variable 'sum'; run it through model\.stream\(\)"):
            counter.run({"x": [1, 2]})
        assert counter.run({"x": [1, 2], "sum": [5, 5]})["next"].tolist() == [4, 3]


def test_variables_in_c(require_tool, tmp_path):
    qnn.compile(ir.Module.parse(COUNTER, ir.Context())).save(tmp_path / "m.o")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "m.h"
        int main(void) {
          m_model *model;
          m_stream *stream;
          m_buffer outputs[M_OUTPUT_COUNT] = {0};
          if (m_create(1, &model) || m_stream_create(model, NULL, 0, &stream)) return 1;
          for (int step = 0; step < 3; ++step) {
            if (step == 2) m_stream_reset(stream);
            const void *inputs[] = {(int[]){1, 2}, NULL};
            if (m_stream_run(stream, NULL, inputs, outputs)) return 1;
            printf("%d ", ((int *)outputs[0].data)[1]);
          }
        }""")
    files = (tmp_path / name for name in ("main", "main.c", "m.o"))
    assert run(toolchains.native(require_tool).build(*files)) == b"20 18 20 "


def test_a_variable_of_the_wrong_type_is_refused():
    text = COUNTER.replace("dense<[10, 20]> : tensor<2xi32>", "dense<1> : tensor<3xi32>")
    with pytest.raises(qnn.QnnError, match=r"qnn\.variables"):
        qnn.compile(ir.Module.parse(text, ir.Context()))


@pytest.mark.parametrize("first", [[], [4, 5]])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_kept_cache_gives_what_plain_calls_do(threads, first):
    model = remembering(threads)
    stream, past = model.stream(), np.array(first, np.int32)
    stream.reset({"past": past})
    for n in (3, 0, 1, 5000, 1, 700_000, 2):
        plain = model.run({"x": vector(n), "past": past})
        past = np.append(past, vector(n)[::-1])
        assert np.array_equal(plain["present"], past)
        assert np.array_equal(stream.run({"x": vector(n)})["y"], past)


@pytest.mark.parametrize("first", [[], [4]])
@pytest.mark.parametrize("duplicate", [qnn.Stream.copy, copy.copy, copy.deepcopy])
def test_copies_and_failures_leave_a_stream_as_it_was(duplicate, first):
    stream = remembering().stream()
    stream.reset({"past": np.array(first, np.int32)})
    stream.run({"x": [1]})
    twin = duplicate(stream)
    with pytest.raises(qnn.QnnError, match="a value is negative"):
        stream.run({"x": [-1]})
    assert stream.run({"x": [2]})["y"].tolist() == [*first, 1, 2]
    assert twin.run({"x": [3]})["y"].tolist() == [*first, 1, 3]
    assert stream.run({"x": [4]})["y"].tolist() == [*first, 1, 2, 4]
    stream.reset()
    assert stream.run({"x": [5]})["y"].tolist() == [5]


def test_a_late_step_does_no_more_work_than_the_first():
    model, feeds = remembering(shows_all=False), {"x": vector(256)}
    stream, totals = model.stream(), np.zeros((5, 3), np.int64)
    faults = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for _ in range(10_000):
        stream._step(feeds, totals)
    steps = model._program.description.steps
    assert {step.nodes[0] for step, runs in zip(steps, totals[:, 1], strict=True) if not runs} == {
        "copy in",
        "copy out",
    }
    # The cache ends with 2,500 pages. Moving it as it grows would touch three times as many.
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - faults < 4000


def test_a_stream_refuses_a_second_caller():
    stream = remembering().stream()

    class Reentrant:
        def __array__(self, **_):
            return stream.run({"x": [1]})["y"]

    with pytest.raises(qnn.QnnError, match="in use by another call"):
        stream.run({"x": Reentrant()})
    assert stream.run({"x": [1]})["y"].tolist() == [1]
