"""The MLPerf Tiny models against LiteRT's reference kernels.

QNN_EMULATED_INPUTS=1000 gives the emulated targets every input, which takes many minutes.
"""

import functools
import os
from typing import NamedTuple

import numpy as np
import pytest

import qnn
from qnn._compiler import targets
from qnn._frontends.tflite.reader import read_model
from support import toolchains
from support.tflite_cases import samples
from support.tflite_cases.model import Oracle

INPUTS = 1000
EMULATED_INPUTS = int(os.environ.get("QNN_EMULATED_INPUTS", "2"))


class Truth(NamedTuple):
    content: bytes
    input_name: str
    inputs: np.ndarray
    tensors: dict  # the output, and then the input of the last operator


@pytest.fixture(scope="module")
def truth_of(shared, require_module):
    require_module("ai_edge_litert")

    @functools.cache
    def compute(name, count=INPUTS):
        content = samples.read(shared, name)
        graph, oracle = read_model(content, name).graphs[0], Oracle(content, keep_tensors=True)
        source = graph.tensors[graph.inputs[0]]
        inputs = samples.varied_codes(source.shape[1:], count)
        if source.dtype == np.float32:
            inputs = inputs.astype(np.float32) / 4
        watched = {index: [] for index in (graph.outputs[0], graph.operators[-1].inputs[0])}
        for x in inputs:
            oracle.run({source.name: x[None]})
            for index, rows in watched.items():
                rows.append(oracle.interpreter.get_tensor(index))
        tensors = {graph.tensors[i].name: np.concatenate(rows) for i, rows in watched.items()}
        return Truth(content, source.name, inputs, tensors)

    return compute


@pytest.mark.parametrize("name", samples.FULL_INTEGER)
def test_equals_the_reference_kernels_on_every_target_of_this_cpu(truth_of, name):
    content, input_name, inputs, tensors = truth_of(name)
    output, expected = next(iter(tensors.items()))
    # A model of two classes has only 256 answers.
    counts = np.unique(expected, axis=0, return_counts=True)[1]
    assert len(counts) >= 50 and counts.max() < INPUTS / 2, "the outputs hardly vary"

    for target in targets.runnable():
        model = qnn.compile(content, {input_name: (1, *inputs.shape[1:])}, target, threads=1)
        actual = np.concatenate([model.run({input_name: x[None]})[output] for x in inputs])
        np.testing.assert_array_equal(actual, expected, err_msg=target, strict=True)

    # With an open batch and threads, and cut before the softmax, which would hide small errors.
    results = qnn.compile(content, threads=2, outputs=list(tensors)).run({input_name: inputs})
    for tensor, values in tensors.items():
        np.testing.assert_array_equal(results[tensor], values, err_msg=tensor, strict=True)


@pytest.mark.parametrize("target", ["aarch64", "neon-dot", "neon-i8mm"])
@pytest.mark.parametrize("name", samples.FULL_INTEGER)
def test_equals_the_reference_kernels_on_arm(truth_of, require_tool, tmp_path, name, target):
    toolchain = toolchains.arm(require_tool)
    content, input_name, inputs, tensors = truth_of(name, EMULATED_INPUTS)
    model = qnn.compile(content, target=target, outputs=list(tensors))
    results = toolchains.run_example(toolchain, model, {input_name: inputs}, tmp_path, threads=1)
    assert results == toolchains.bytes_of(tensors)


def test_the_dynamic_range_model_agrees(truth_of):
    """docs/tflite.md derives these bounds."""
    content, input_name, inputs, tensors = truth_of(samples.DYNAMIC_RANGE, 200)
    results = qnn.compile(content, outputs=list(tensors)).run({input_name: inputs})
    (probabilities, expected), (features, expected_features) = zip(
        results.values(), tensors.values(), strict=True
    )
    errors = np.linalg.norm(features - expected_features, axis=1)
    errors /= np.linalg.norm(expected_features, axis=1)
    assert len(np.unique(expected.argmax(axis=1))) > 3
    assert np.median(errors) < 1e-5
    assert errors.max() < 1 / 127
    assert abs(probabilities - expected).max() < 1 / 127
