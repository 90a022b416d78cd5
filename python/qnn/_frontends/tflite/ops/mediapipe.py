"""MediaPipe's custom layers. Their options are TFLite's C structures, stored as they are."""

import itertools
import struct
from dataclasses import replace

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph.subpixel import subpixel_conv
from qnn._frontends.tflite.node import Node
from qnn._frontends.tflite.registry import FLOAT, tflite_op
from qnn._frontends.tflite.windows import pads_of, strides_of
from qnn._support.errors import QnnError

_FIELDS = (
    "Padding",
    "StrideW",
    "StrideH",
    "FilterWidth",
    "FilterHeight",
    "FusedActivationFunction",
)
_MAX_CELLS = 256


def _with_options(node: Node, count: int) -> Node:
    """The node with the first `count` fields of its structure as a builtin's options."""
    raw = node.option("Custom", b"")
    if len(raw) < 4 * count:
        raise QnnError(f"its options need {4 * count} bytes and have {len(raw)}; convert it again")
    options = dict(zip(_FIELDS, struct.unpack_from(f"<{count}i", raw), strict=False))
    options["Padding"] -= 1  # the C enum starts with "unknown"
    return replace(node, options=options)


def _window(node: Node) -> list[int]:
    window = [node.option("FilterHeight"), node.option("FilterWidth")]
    if min(window) < 1 or window[0] * window[1] > _MAX_CELLS:
        raise QnnError(f"the window must have from 1 to {_MAX_CELLS} cells, got {window}")
    return window


@tflite_op("Convolution2DTransposeBias", types=FLOAT, is_custom=True)
def transpose_conv_with_bias(node: Node) -> g.Tensor:
    node = _with_options(node, 3)
    x, weights, bias = node.tensor(0, rank=4), node.tensor(1, rank=4), node.tensor(2, rank=1)
    window, strides = weights.static_shape[1:3], strides_of(node)
    # The pads are those of the input's sizes, unlike TRANSPOSE_CONV's, and decide the output's.
    pads = [int(pad) for pad in pads_of(node, [int(size) for size in x.shape[1:3]], window)]
    sizes = [(x.shape[i + 1] - 1) * strides[i] + window[i] - pads[i] - pads[i + 2] for i in (0, 1)]

    def convolve(kernel: g.Tensor, pads: list[int]) -> g.Tensor:
        repeated = bias.broadcast_to([strides[0] * strides[1], weights.shape[0]]).reshape([-1])
        return g.conv(x, kernel, pads=pads) + repeated

    return subpixel_conv(x, weights, strides, pads[:2], sizes, convolve)


@tflite_op("MaxPoolingWithArgmax2D", types=FLOAT, is_custom=True)
def max_pool_with_positions(node: Node) -> list[g.Tensor]:
    """A position is the number of the window's cell, plus 0.1."""
    node = _with_options(node, 6)
    x, window, strides = node.tensor(0, rank=4), _window(node), strides_of(node)
    pads, lowest = pads_of(node, x.shape[1:3], window), np.finfo(np.float32).min
    shape = g.pool("max", x, window, strides=strides, pads=pads).shape
    x = g.pad(x, [0, *pads[:2], 0], [0, *pads[2:], 0], lowest)
    best, position = node.builder.constant(lowest), node.builder.constant(0, g.F32)
    for number, cell in enumerate(itertools.product(*map(range, window))):
        values = g.strided(x, [0, *cell, 0], shape, [1, *strides, 1])
        wins = values > best
        best, position = g.where(wins, values, best), g.where(wins, number, position)
    return [node.activate(best), position + 0.1]


@tflite_op("MaxUnpooling2D", types=FLOAT, is_custom=True, note="with the window as the stride")
def max_unpool(node: Node) -> g.Tensor:
    node = _with_options(node, 6)
    x, positions, window = node.tensor(0, rank=4), node.tensor(1, rank=4), _window(node)
    if strides_of(node) != window:
        raise QnnError(f"the strides {strides_of(node)} must equal the window {window}")
    cells = np.arange(window[0] * window[1]).reshape(window[0], 1, window[1], 1)
    is_chosen = g.equal(positions.cast(g.I32).unsqueeze([2, 4]), cells)
    batch, height, width, channels = x.shape
    spread = g.where(is_chosen, x.unsqueeze([2, 4]), 0)
    return spread.reshape([batch, height * window[0], width * window[1], channels])
