"""MediaPipe's custom layers, which LiteRT's reference kernels lack, against plain loops."""

import struct

import numpy as np
import pytest

import qnn
from support.tflite_cases.model import F32, Model

SAME, VALID = 1, 2


@pytest.fixture
def model(require_module):
    require_module("ai_edge_litert")
    return Model()


def run(model):
    return qnn.compile(model.to_bytes(), threads=1).run(model.feeds).values()


@pytest.mark.parametrize(("padding", "crops"), [(SAME, (1, 0)), (VALID, (0, 0))])
def test_transposed_convolution_with_bias(model, padding, crops):
    x, weights, bias = (model.input(F32, shape) for shape in [(2, 4, 5, 3), (6, 4, 2, 3), (6,)])
    options = struct.pack("<3i", padding, 3, 2)
    model.custom("Convolution2DTransposeBias", [x, weights, bias], model.tensor(F32), options)
    x, weights, bias = model.feeds.values()
    expected = np.zeros((2, 10, 14, 6)) + bias
    for row, column in np.ndindex(4, 5):
        patch = np.einsum("nc,ohwc->nhwo", x[:, row, column], weights)
        expected[:, 2 * row : 2 * row + 4, 3 * column : 3 * column + 2] += patch
    (actual,) = run(model)
    np.testing.assert_allclose(actual, expected[:, crops[0] : 10 - crops[0]], atol=1e-4)


def test_unpooling_puts_each_maximum_back(model):
    x = model.input(F32, (2, 4, 6, 3), values=model.rng.integers(1, 5, (2, 4, 6, 3)))  # with ties
    options, results = struct.pack("<6i", SAME, 3, 2, 3, 2, 0), [model.tensor(F32) for _ in "ab"]
    model.custom("MaxPoolingWithArgmax2D", [x], results, options)
    model.custom("MaxUnpooling2D", results, model.tensor(F32), options)
    model.graph.outputs.append(results[1].index)
    restored, positions = run(model)
    image, expected = model.feeds[x.name], np.zeros(x.shape, F32)
    for batch, row, column, channel in np.ndindex(positions.shape):
        window = np.s_[batch, 2 * row : 2 * row + 2, 3 * column : 3 * column + 3, channel]
        cell = image[window].argmax()
        expected[window][divmod(cell, 3)] = image[window].max()
        assert positions[batch, row, column, channel] == np.float32(cell) + np.float32(0.1)
    np.testing.assert_array_equal(restored, expected)
