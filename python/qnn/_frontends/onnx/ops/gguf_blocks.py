"""DequantizePacked: GGUF's block formats. Each decoder takes `[blocks, bytes]` to float32 rows."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.onnx.checks import check_shape
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.ops.casts import from_bits
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError

_NON_LINEAR = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]
_DOUBLED_FLOAT4 = [sign * n for sign in (1, -1) for n in (0, 1, 2, 3, 4, 6, 8, 12)]
# Weights up to this size are decoded while importing, and larger ones by each call.
_MAX_FOLDED = 2**25


def _look_up(table: ArrayLike, indices: Tensor) -> Tensor:
    return g.gather(indices.builder.constant(table, g.F32), indices)


def _half(block: Tensor, at: int) -> Tensor:
    low, high = (block[:, i : i + 1].cast(g.I32) for i in (at, at + 1))
    return from_bits(low | high << 8, g.F16).cast(g.F32)


def _single(block: Tensor) -> Tensor:
    """The float32 that the block starts with."""
    a, b, c, d = (block[:, i : i + 1].cast(g.I32) for i in range(4))
    exponent, fraction = (d & 127) << 1 | c >> 7, a | b << 8 | (c & 127) << 16
    unit = _look_up([*np.ldexp(1.0, np.arange(255).clip(1) - 150), np.inf], exponent)
    magnitude = g.where(exponent > 0, fraction + 2**23, fraction).cast(g.F32) * unit
    magnitude = g.where(g.equal(exponent, 255) & (fraction > 0), math.nan, magnitude)
    return g.where(d > 127, -magnitude, magnitude)


def _fields(data: Tensor, bits: int, run: int) -> Tensor:
    """For each run of bytes: the lowest `bits` of every byte, then the next `bits`, and so on."""
    blocks, count = data.static_shape
    shifts = np.arange(0, 8, bits)[:, None]
    fields = data.reshape([blocks, count // run, 1, run]) >> shifts & 2**bits - 1
    return fields.reshape([blocks, count * 8 // bits]).cast(g.I8)


def _scaled(codes: Tensor, scales: Tensor, offsets: Tensor | None = None) -> Tensor:
    """Each scale, and each offset, serves an equal share of its block's codes."""
    blocks, count = scales.static_shape
    y = codes.cast(g.F32).reshape([blocks, count, codes.shape[1] // count]) * scales[..., None]
    return y if offsets is None else y + offsets[..., None]


def _nibbles(block: Tensor, bits: int, has_offset: bool) -> Tensor:
    codes = _fields(block[:, -16:], 4, 16)
    if bits == 5:
        codes = codes | _fields(block[:, -20:-16], 1, 1) << 4
    if has_offset:
        return _scaled(codes, _half(block, 0), _half(block, 2))
    return _scaled(codes - 2 ** (bits - 1), _half(block, 0))


def _q2_k(block: Tensor) -> Tensor:
    pairs = _fields(block[:, :16], 4, 16).cast(g.F32)
    scales, offsets = pairs[:, :16] * _half(block, 80), pairs[:, 16:] * _half(block, 82)
    return _scaled(_fields(block[:, 16:80], 2, 32), scales, -offsets)


def _q3_k(block: Tensor) -> Tensor:
    codes = _fields(block[:, 32:96], 2, 32) | _fields(block[:, :32], 1, 32) << 2
    scales = _fields(block[:, 96:104], 4, 8) | _fields(block[:, 104:108], 2, 4) << 4
    return _scaled(codes - 4, (scales - 32).cast(g.F32) * _half(block, 108))


def _q4_or_q5_k(block: Tensor) -> Tensor:
    codes = _fields(block[:, -128:], 4, 32)
    if block.shape[1] > 144:
        codes = codes | _fields(block[:, 16:48], 1, 32) << 4
    # Four 6-bit numbers fill a byte each, and lend its top bits to the nibbles of the other four.
    nibbles = block[:, 12:16]
    scales, offsets = (
        g.concat([early & 63, late | early >> 6 << 4], 1).cast(g.F32)
        for early, late in ((block[:, 4:8], nibbles & 15), (block[:, 8:12], nibbles >> 4))
    )
    return _scaled(codes, scales * _half(block, 0), -(offsets * _half(block, 2)))


def _q6_k(block: Tensor) -> Tensor:
    codes = _fields(block[:, :128], 4, 64) | _fields(block[:, 128:192], 2, 32) << 4
    return _scaled(codes - 32, block[:, 192:208].cast(g.I8).cast(g.F32) * _half(block, 208))


def _iq4_xs(block: Tensor) -> Tensor:
    scales = _fields(block[:, 4:8], 4, 1) | _fields(block[:, 2:4], 2, 1) << 4
    levels = _look_up(_NON_LINEAR, _fields(block[:, 8:], 4, 16))
    return _scaled(levels, (scales - 32).cast(g.F32) * _half(block, 0))


def _tq1_0(block: Tensor) -> Tensor:
    """A byte is a fraction in base 3, and a product that wraps moves a digit to its front."""
    runs = (block[:, :32], 5), (block[:, 32:48], 5), (block[:, 48:52], 4)
    moved = g.concat([run * 3**place for run, digits in runs for place in range(digits)], 1)
    return _scaled((moved.cast(g.I32) * 3 >> 8) - 1, _half(block, 52))


def _mxfp4(block: Tensor) -> Tensor:
    halves = _look_up(np.ldexp(1.0, np.arange(256) - 128), block[:, :1])
    return _scaled(_look_up(_DOUBLED_FLOAT4, _fields(block[:, 1:], 4, 16)), halves)


def _nvfp4(block: Tensor) -> Tensor:
    exponent, fraction = np.arange(256) >> 3 & 15, np.arange(256) & 7
    halves = np.ldexp(fraction + 8.0 * (exponent > 0), exponent.clip(1) - 11)
    halves[127] = 0
    levels = _look_up(_DOUBLED_FLOAT4, _fields(block[:, 4:], 4, 8))
    return _scaled(levels, _look_up(halves, block[:, :4]))


# The elements and bytes of a block, and its decoder.
_FORMATS: dict[str, tuple[int, int, Callable[[Tensor], Tensor]]] = {
    "q1_0": (128, 18, lambda b: _scaled(_fields(b[:, 2:], 1, 1) * 2 - 1, _half(b, 0))),
    "q2_0": (64, 18, lambda b: _scaled(_fields(b[:, 2:], 2, 1) - 1, _half(b, 0))),
    "q4_0": (32, 18, functools.partial(_nibbles, bits=4, has_offset=False)),
    "q4_1": (32, 20, functools.partial(_nibbles, bits=4, has_offset=True)),
    "q5_0": (32, 22, functools.partial(_nibbles, bits=5, has_offset=False)),
    "q5_1": (32, 24, functools.partial(_nibbles, bits=5, has_offset=True)),
    "q8_0": (32, 34, lambda b: _scaled(b[:, 2:].cast(g.I8), _half(b, 0))),
    "q8_1": (32, 36, lambda b: _scaled(b[:, 4:].cast(g.I8), _half(b, 0))),
    "q2_k": (256, 84, _q2_k),
    "q3_k": (256, 110, _q3_k),
    "q4_k": (256, 144, _q4_or_q5_k),
    "q5_k": (256, 176, _q4_or_q5_k),
    "q6_k": (256, 210, _q6_k),
    "q8_k": (256, 292, lambda b: _scaled(b[:, 4:260].cast(g.I8), _single(b))),
    "iq4_nl": (
        32,
        18,
        lambda b: _scaled(_look_up(_NON_LINEAR, _fields(b[:, 2:], 4, 16)), _half(b, 0)),
    ),
    "iq4_xs": (256, 136, _iq4_xs),
    "tq1_0": (256, 54, _tq1_0),
    "tq2_0": (256, 66, lambda b: _scaled(_fields(b[:, :64], 2, 32) - 1, _half(b, 64))),
    "mxfp4": (32, 17, _mxfp4),
    "nvfp4": (64, 36, _nvfp4),
}


@onnx_op("DequantizePacked", since=29, note="not the `iq1`, `iq2` and `iq3` formats")
def dequantize_packed(node: Node, x: Tensor) -> Tensor:
    name = node.choice("format", [f"gguf:{name}" for name in _FORMATS])
    (elements, size, decode), shape = _FORMATS[name.removeprefix("gguf:")], node.ints("shape")
    g.check_shape(shape)
    if x.dtype != g.U8 or not shape or shape[-1] % elements:
        raise QnnError(f"{name} takes uint8 to rows of blocks of {elements}, got {x} and {shape}")
    blocks = math.prod(shape) // elements
    check_shape(x, (blocks * size,), "the bytes")
    y = decode(x.reshape([blocks, size])).reshape(shape).cast(node.dtype("output_dtype", g.F32))
    is_folded = y.is_constant and y.size <= _MAX_FOLDED
    return node.builder.constant(node.builder.evaluate(y)) if is_folded else y
