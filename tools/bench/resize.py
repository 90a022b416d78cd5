"""Feeds of any size for a model with symbolic dimensions, made by repeating its sample."""

import numpy as np
import onnx

from catalog import Feeds

ROLES = ("batch", "sequence", "past", "height", "width")


def open_image_size(model: onnx.ModelProto) -> None:
    """Makes the height and width of a classifier's NCHW input symbolic."""
    *_, height, width = model.graph.input[0].type.tensor_type.shape.dim
    height.dim_param, width.dim_param = "height", "width"
    del model.graph.value_info[:]  # they state the old size


class Resizer:
    def __init__(self, model: onnx.ModelProto, sample: Feeds):
        self.sample = sample
        # For each input and axis, which of ROLES its symbolic name starts with, if any.
        self.axes = {
            value.name: [
                next(filter(dim.dim_param.startswith, ROLES), None)
                for dim in value.type.tensor_type.shape.dim
            ]
            for value in model.graph.input
        }
        self.roles = [role for role in ROLES if any(role in axes for axes in self.axes.values())]

    def __call__(self, **sizes: int) -> Feeds:
        feeds = {}
        for name, array in self.sample.items():
            axes = zip(self.axes[name], array.shape, strict=True)
            feeds[name] = np.resize(array, [sizes[role] if role else size for role, size in axes])
        for row, mask in enumerate(feeds.get("attention_mask", [])):
            mask[max(1, len(mask) - 3 * row) :] = 0  # later rows of a batch are padded
        return feeds
