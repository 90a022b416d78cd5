"""Fourier transforms, and the filter bank that follows them in speech models."""

import math

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.graph.fourier import MAX_DIRECT, basis, check_length, fourier
from qnn._frontends.onnx.checks import check_rank, check_shape, check_table, real, scalar
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError

_NOTE = "compiled for each length of the transform, up to 2^22"


def _count(node: Node, x: Tensor, what: str) -> int:
    return node.ints_of(scalar(x, what), what)[0]


def _parts(x: Tensor) -> int:
    if x.shape[-1] not in (1, 2):
        raise QnnError(f"the last axis must hold a real number or a complex pair, got {x}")
    return int(x.shape[-1])


def _transform(signal: Tensor, length: int, bins: int, inverse: bool = False) -> Tensor:
    """From `[..., samples, parts]` to `[..., bins, 2]`."""
    *outer, samples, parts = signal.shape
    rows = signal.reshape([g.product(outer), samples, parts]).transpose([0, 2, 1])
    return fourier(rows, length, bins, inverse).transpose([0, 2, 1]).reshape([*outer, bins, 2])


@onnx_op("DFT", since=17, note=_NOTE)
def dft(node: Node, x: Tensor, dft_length: Tensor | None, axis_input: Tensor | None) -> Tensor:
    check_rank(x, "the input", 2)
    default = node.int("axis", 1) if node.opset < 20 else -2
    axis = x.axis(default if axis_input is None else _count(node, axis_input, "the axis"))
    if axis == x.rank - 1:
        raise QnnError("the last axis holds real and imaginary parts; transform another")
    _parts(x)
    inverse, onesided = node.flag("inverse"), node.flag("onesided")
    size, gives_real = int(x.shape[axis]), inverse and onesided
    length = 2 * (size - 1) if gives_real else size
    length = length if dft_length is None else _count(node, dft_length, "dft_length")
    check_length(length)
    signal, half = real(x).move_axis(axis, -2), length // 2 + 1
    if gives_real:  # each bin stands for its mirror image too, unless that is itself
        copies = np.where(2 * np.arange(min(size, half)) % length, 2, 1)
        signal = signal[..., :half, :] * copies[:, None]
    y = _transform(signal, length, half if onesided and not inverse else length, inverse)
    y = y[..., :1] if gives_real else y
    return (y / length if inverse else y).move_axis(-2, axis).cast(x.dtype)


def _frames(signal: Tensor, length: int, step: int) -> Tensor:
    """From `[batch, samples, parts]` to `[batch, frames, length, parts]`, in runs of samples."""
    builder, (batch, samples, parts) = signal.builder, signal.shape
    builder.sizes.require_at_most(length, samples, "a frame must fit in the signal")
    frames, run = (samples - length) // step + 1, math.gcd(length, step)
    count = (frames - 1) * (step // run) + length // run
    runs = g.narrow(signal, 1, 0, count * run).reshape([batch, count, run * parts])
    indices = builder.iota(frames)[:, None] * (step // run) + builder.iota(length // run)
    return g.gather(runs, indices, 1).reshape([batch, frames, length, parts])


@onnx_op("STFT", since=17, note=_NOTE)
def stft(
    node: Node, x: Tensor, frame_step: Tensor, window: Tensor | None, frame_length: Tensor | None
) -> Tensor:
    check_rank(x, "the signal", 2, 3)
    signal, step = real(x if x.rank == 3 else x[..., None]), _count(node, frame_step, "frame_step")
    if step < 1:
        raise QnnError(f"frame_step must be positive, got {step}")
    if frame_length is not None:
        length = _count(node, frame_length, "frame_length")
    else:
        length = int(signal.shape[1] if window is None else window.size)
    check_length(length)
    bins, parts = length // 2 + 1 if node.flag("onesided", True) else length, _parts(signal)
    if window is not None:
        check_shape(window, (length,), "the window")

    def windowed(frames: Tensor) -> Tensor:
        return frames if window is None else frames * real(window)[:, None]

    if length > MAX_DIRECT:
        return _transform(windowed(_frames(signal, length, step)), length, bins).cast(x.dtype)
    waves = basis(length, parts, length, bins).transpose(3, 2, 1, 0)
    filters = node.builder.constant(waves.reshape(2 * bins, length, parts), signal.dtype)
    y = g.conv(signal, windowed(filters), strides=[step])
    return y.reshape([*y.shape[:2], bins, 2]).cast(x.dtype)


@onnx_op("MelWeightMatrix", since=17)
def mel_weight_matrix(
    node: Node, bands: Tensor, length: Tensor, rate: Tensor, lowest: Tensor, highest: Tensor
) -> Tensor:
    node.builder.require_known([bands, length, rate, lowest, highest], "the filter bank")
    count, size = _count(node, bands, "num_mel_bins"), _count(node, length, "dft_length")
    hertz = _count(node, rate, "sample_rate")
    edges = [float(node.value_of(scalar(x, "an edge"), "an edge")) for x in (lowest, highest)]
    if min(count, size, hertz) < 1 or not 0 <= edges[0] <= edges[1] <= hertz:
        raise QnnError(
            "needs positive sizes and sample rate, and edges in order between 0 and that rate; "
            f"got {count} bands of {size} at {hertz} Hz, and the edges {edges}"
        )
    check_table(count * (size // 2 + 1), "the filter bank")
    # The corners are evenly spaced in mels, and each lies on a whole bin.
    low, high = np.log1p(np.array(edges) / 700)
    frequencies = 700 * np.expm1(low + np.arange(count + 2) * ((high - low) / (count + 2)))
    frequencies[0] = edges[0]
    corners, bins = (size + 1) * frequencies // hertz, np.arange(size // 2 + 1)[:, None]
    if corners[-1] > len(bins):
        raise QnnError(f"the upper edge {edges[1]} is past half of the sample rate {hertz}")
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    rising, falling = (bins - left) / (peak - left).clip(1), (right - bins) / (right - peak).clip(1)
    weights = np.where(bins == peak, 1, np.where(bins < peak, rising, falling).clip(0))
    return node.builder.constant(weights).cast(node.dtype("output_datatype", g.F32))
