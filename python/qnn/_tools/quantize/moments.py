"""What the weights of a product see of its input, on average."""

import itertools
import math

import numpy as np
import onnx

from qnn._tools.quantize.graph import Array, attribute, op_of
from qnn._tools.quantize.layers import Weights

_MOST_CORRELATED_TAPS = 128
_COVARIANCE_VALUES = 1 << 16  # per tap and sample; more would not change the estimate


class Moments:
    """The mean under each weight, and how the positions of a window vary together."""

    def __init__(self, node: onnx.NodeProto, weights: Weights) -> None:
        self._node = node
        self._window = weights.stored.shape[2:]
        taps = math.prod(self._window)
        self._sums = np.zeros((weights.filters.shape[1] * weights.groups, taps))
        self._count = 0
        is_correlated = op_of(node) == "Conv" and 1 < taps <= _MOST_CORRELATED_TAPS
        self._products = np.zeros((taps, taps)) if is_correlated else None
        self._channel_step = 0  # the products cover every such channel

    @property
    def means(self) -> Array:
        """[input channels, window]"""
        return self._sums / max(self._count, 1)

    @property
    def covariance(self) -> Array | None:
        """[window, window], up to a factor. The channels are pooled, each about its own mean."""
        if self._products is None or not self._count:
            return None
        means = self.means[:: self._channel_step]
        covariance: Array = self._products / self._count - means.T @ means
        # For an input that hardly varies, the difference is only rounding noise.
        return covariance if np.trace(covariance) > 1e-9 * np.sum(means**2) else None

    def add(self, values: Array) -> None:
        if values.size == 0:
            return
        if op_of(self._node) == "Conv":
            self._add_windows(values)
            return
        is_transposed = op_of(self._node) == "ConvTranspose"
        axis = 1 if is_transposed else 0 if attribute(self._node, "transA", 0) else -1
        rows = np.moveaxis(values, axis, -1).reshape(-1, len(self._sums))
        self._sums += rows.sum(axis=0, dtype=np.float64)[:, None]
        # With a stride, each weight of a transposed convolution reaches only some outputs.
        self._count += len(rows) * math.prod(attribute(self._node, "strides", []))

    def _add_windows(self, values: Array) -> None:
        taps = self._taps(values.swapaxes(0, 1))
        axes = tuple(range(1, values.ndim))
        sums = np.stack([tap.sum(axis=axes, dtype=np.float64) for tap in taps], axis=1)
        count = taps[0][0].size
        self._sums += sums
        self._count += count
        if self._products is not None and count:
            self._channel_step = self._channel_step or -(-taps[0].size // _COVARIANCE_VALUES)
            seen = np.stack([tap[:: self._channel_step] for tap in taps], dtype=np.float64)
            seen = seen.reshape(len(taps), -1)
            self._products += seen @ seen.T

    def _taps(self, values: Array) -> list[Array]:
        """For each position in the window, a view of the values that it meets."""
        rank = len(self._window)
        strides = attribute(self._node, "strides", [1] * rank)
        dilations = attribute(self._node, "dilations", [1] * rank)
        pads = attribute(self._node, "pads", [0] * 2 * rank)
        mode = attribute(self._node, "auto_pad", b"NOTSET")
        borders, slices = [(0, 0), (0, 0)], []
        for axis, size in enumerate(values.shape[2:]):
            stride, dilation = strides[axis], dilations[axis]
            reach = (self._window[axis] - 1) * dilation
            border = (pads[axis], pads[axis + rank])
            if mode.startswith(b"SAME"):
                total = max((size - 1) // stride * stride + reach + 1 - size, 0)
                before = (total + (mode == b"SAME_LOWER")) // 2
                border = (before, total - before)
            borders.append(border)
            span = max(size + sum(border) - reach, 0)
            slices.append([slice(i, i + span, stride) for i in range(0, reach + 1, dilation)])
        padded = np.pad(values, borders) if np.any(borders) else values
        return [padded[:, :, *where] for where in itertools.product(*slices)]
