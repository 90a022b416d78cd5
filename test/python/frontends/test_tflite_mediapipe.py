"""MediaPipe's custom layers, which LiteRT's reference kernels lack, against plain loops."""

import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers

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


def test_a_crop_around_landmarks(model):
    """The landmarks are a turned rectangle, and the image holds each cell's own coordinates."""
    turn = np.array([[np.cos(0.5), -np.sin(0.5)], [np.sin(0.5), np.cos(0.5)]])
    corners = np.array([[0, 0], [8, 0], [8, 4], [0, 4]])
    landmarks = np.column_stack([corners @ turn.T + [3, 1], [5, 6, 7, 8]])
    points = model.input(F32, (1, 4, 3), values=landmarks)
    image = model.input(F32, (1, 9, 12, 2), values=np.stack(np.mgrid[:9, :12][::-1], -1))
    size = {"output_width": 6, "output_height": 5}
    options = {"left_rotation_idx": 0, "right_rotation_idx": 3, "scale_x": 1.5, "scale_y": 2.0}
    options |= {"subset_idxs": [0, 1, 2, 3], "target_rotation_radians": np.pi / 2, **size}
    matrix = model.tensor(F32)
    model.custom("Landmarks2TransformMatrix", [points], matrix, flexbuffers.Dumps(options))
    model.custom("TransformLandmarks", [points, matrix], model.tensor(F32), b"")
    model.custom(
        "TransformTensorBilinear", [image, matrix], model.tensor(F32), flexbuffers.Dumps(size)
    )
    mapped, cropped = run(model)

    def in_image(cells):
        return (cells / [6, 5] * [12, 8] - [2, 2]) @ turn.T + [3, 1]

    np.testing.assert_allclose(mapped[0, :, :2], in_image(landmarks[:, :2]), atol=1e-5)
    np.testing.assert_array_equal(mapped[0, :, 2], [5, 6, 7, 8])
    sources = in_image(np.stack(np.mgrid[:5, :6][::-1], -1) + 0.5) - 0.5
    is_inside = ((sources >= 0) & (sources <= [11, 8])).all(axis=-1, keepdims=True)
    assert is_inside.any() and not is_inside.all()
    np.testing.assert_allclose(cropped[0], sources * is_inside, atol=1e-5)
