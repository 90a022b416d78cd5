"""Fourier transforms, as products with a matrix. At the lengths of audio frames that is quick."""

import functools

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import Array, Tensor
from qnn._frontends.onnx.checks import check_rank, check_shape, real, scalar
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError

_MAX_LENGTH = 4096
_NOTE = f"lengths up to {_MAX_LENGTH}, in quadratic time"


def _count(node: Node, x: Tensor, what: str) -> int:
    return node.ints_of(scalar(x, what), what)[0]


def _check_length(length: int) -> None:
    if not 1 <= length <= _MAX_LENGTH:
        raise QnnError(f"the transform's length must be from 1 to {_MAX_LENGTH}, got {length}")


def _parts(x: Tensor) -> int:
    if x.shape[-1] not in (1, 2):
        raise QnnError(f"the last axis must hold a real number or a complex pair, got {x}")
    return int(x.shape[-1])


@functools.lru_cache(maxsize=4)
def _circle(length: int) -> Array:
    """Cosines and sines of the turns `i / length`, from the builder so that every host agrees."""
    angles = g.Builder().constant(np.arange(length) * (2 * np.pi / length))
    waves = [angles.builder.evaluate(g.elementwise(name, angles)) for name in ("cos", "sin")]
    return np.where(np.abs(waves) < 1e-15, 0, waves)


def _basis(length: int, inputs: int, parts: int, outputs: int, inverse: bool) -> Array:
    """`[inputs, parts, outputs, 2]`: what each real or imaginary input adds to each output."""
    cosine, sine = _circle(length)[:, np.outer(np.arange(inputs), np.arange(outputs)) % length]
    sine = sine if inverse else -sine
    rows = [np.stack([cosine, sine], -1), np.stack([-sine, cosine], -1)]
    return np.stack(rows[:parts], 1) / (length if inverse else 1)


@onnx_op("DFT", since=17, note=_NOTE)
def dft(node: Node, x: Tensor, dft_length: Tensor | None, axis_input: Tensor | None) -> Tensor:
    check_rank(x, "the input", 2)
    default = node.int("axis", 1) if node.opset < 20 else -2
    axis = x.axis(default if axis_input is None else _count(node, axis_input, "the axis"))
    if axis == x.rank - 1:
        raise QnnError("the last axis holds real and imaginary parts; transform another")
    inverse, onesided, parts = node.flag("inverse"), node.flag("onesided"), _parts(x)
    size, gives_real = int(x.shape[axis]), inverse and onesided
    length = 2 * (size - 1) if gives_real else size
    length = length if dft_length is None else _count(node, dft_length, "dft_length")
    _check_length(length)
    half = length // 2 + 1
    inputs = min(size, half if gives_real else length)
    basis = _basis(length, inputs, parts, half if onesided and not inverse else length, inverse)
    if gives_real:  # each bin stands for its mirror image too, unless that is itself
        copies = np.where(2 * np.arange(inputs) % length, 2, 1)
        basis = basis[..., :1] * copies[:, None, None, None]
    signal = g.narrow(real(x), axis, 0, inputs).move_axis(axis, -2)
    outer, bins = signal.shape[:-2], basis.shape[2:]
    matrix = node.builder.constant(basis.reshape(inputs * parts, bins[0] * bins[1]), signal.dtype)
    y = signal.reshape([*outer, inputs * parts]) @ matrix
    return y.reshape([*outer, *bins]).move_axis(-2, axis).cast(x.dtype)


@onnx_op("STFT", since=17, note=_NOTE)
def stft(
    node: Node, x: Tensor, frame_step: Tensor, window: Tensor | None, frame_length: Tensor | None
) -> Tensor:
    check_rank(x, "the signal", 2, 3)
    signal = real(x if x.rank == 3 else x[..., None])
    if frame_length is not None:
        length = _count(node, frame_length, "frame_length")
    else:
        length = int(signal.shape[1] if window is None else window.size)
    _check_length(length)
    bins, parts = length // 2 + 1 if node.flag("onesided", True) else length, _parts(signal)
    basis = _basis(length, length, parts, bins, False).transpose(2, 3, 0, 1)
    filters = node.builder.constant(basis.reshape(2 * bins, length, parts), signal.dtype)
    if window is not None:
        check_shape(window, (length,), "the window")
        filters = filters * real(window)[:, None]
    y = g.conv(signal, filters, strides=[_count(node, frame_step, "frame_step")])
    return y.reshape([*y.shape[:2], bins, 2]).cast(x.dtype)
