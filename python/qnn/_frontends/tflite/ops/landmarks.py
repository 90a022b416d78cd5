"""MediaPipe's operators that crop a turned box around landmarks, and map points back from it.

A transform is a 4 x 4 matrix on `(x, y, 0, 1)`, from the crop to the image.
"""

from collections.abc import Callable

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.tflite.custom_options import custom_option
from qnn._frontends.tflite.node import Node
from qnn._frontends.tflite.registry import FLOAT, tflite_op
from qnn._support.errors import QnnError

_NOTE = "version 2"


def _crop_size(node: Node) -> list[int]:
    size = [custom_option(node, f"output_{side}", int) for side in ("width", "height")]
    if not all(0 < length <= 2**15 for length in size):
        raise QnnError(f"the crop's sides must be from 1 to 2^15, got {size}")
    return size


def _transformed(node: Node, x: g.Tensor, y: g.Tensor) -> list[g.Tensor]:
    matrix = node.tensor(1).reshape([4, 4])
    return [x * matrix[row, 0] + y * matrix[row, 1] + matrix[row, 3] for row in (0, 1)]


@tflite_op("Landmarks2TransformMatrix", types=FLOAT, is_custom=True, note=_NOTE)
def box_around_landmarks(node: Node) -> g.Tensor:
    """The box is turned so that the line between two landmarks has the target angle in it."""
    points, constant = node.tensor(0, rank=3).reshape([-1, 3]), node.builder.constant
    left, right = (custom_option(node, f"{end}_rotation_idx", int) for end in ("left", "right"))
    line = points[right] - points[left]
    length = g.sqrt(line[0] * line[0] + line[1] * line[1])
    along, across = (
        g.where(length > 0, line[0] / length, 1),
        g.where(length > 0, line[1] / length, 0),
    )
    target = custom_option(node, "target_rotation_radians", float)
    cosine = along * np.cos(target) + across * np.sin(target)
    sine = across * np.cos(target) - along * np.sin(target)
    turn = g.concat([part[None] for part in (cosine, -sine, sine, cosine)], 0).reshape([2, 2])

    chosen = g.gather(points, constant(custom_option(node, "subset_idxs", list), g.I64))
    upright = chosen[:, :2] @ turn
    low, high = (g.reduce(end, upright, [0], keepdims=False) for end in ("min", "max"))
    sides = (high - low) * np.array([custom_option(node, f"scale_{axis}", float) for axis in "xy"])
    corner = turn @ ((low + high - sides) / 2)
    columns = [
        turn * (sides / np.array(_crop_size(node))),
        constant([[0], [0]], g.F32),
        corner[:, None],
    ]
    return g.concat([g.concat(columns, 1), constant(np.eye(4)[2:], g.F32)], 0)[None]


@tflite_op("TransformLandmarks", types=FLOAT, is_custom=True, note=_NOTE)
def transform_landmarks(node: Node) -> g.Tensor:
    points = node.tensor(0, rank=3)
    return g.concat([*_transformed(node, points[..., :1], points[..., 1:2]), points[..., 2:]], -1)


@tflite_op("TransformTensorBilinear", types=FLOAT, is_custom=True, note=_NOTE)
def crop(node: Node) -> g.Tensor:
    """Samples at the centers of the crop's cells. Those outside the image give 0."""
    image = node.tensor(0, rank=4).squeeze([0])
    (height, width, channels), iota = image.shape, node.builder.iota
    columns, rows = (iota(length).cast(g.F32) + 0.5 for length in _crop_size(node))
    x, y = (center - 0.5 for center in _transformed(node, columns, rows[:, None]))
    is_inside = (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1)
    x, y = g.where(is_inside, x, 0), g.where(is_inside, y, 0)
    cells = image.reshape([height * width, channels])

    def blend(
        position: g.Tensor, size: g.Size, value_at: Callable[[g.Tensor], g.Tensor]
    ) -> g.Tensor:
        before, weight = position.cast(g.I64), (position - g.floor(position))[..., None]
        return value_at(before) * (1 - weight) + value_at(g.minimum(before + 1, size - 1)) * weight

    def in_row(row: g.Tensor) -> g.Tensor:
        return blend(x, width, lambda column: g.gather(cells, row * width + column))

    return g.where(is_inside[..., None], blend(y, height, in_row), 0)[None]
