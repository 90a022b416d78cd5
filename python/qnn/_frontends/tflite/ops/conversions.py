"""Changes of element type and of quantization."""

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.tflite.fixed_point import round_away
from qnn._frontends.tflite.node import COMPLEX64, Complex, Encoding, Node, Result
from qnn._frontends.tflite.registry import FLOAT, INTEGER, Types, tflite_op
from qnn._frontends.tflite.rescaling import to_codes
from qnn._frontends.tflite.weights import dequantize_blocks
from qnn._support.errors import QnnError

_CODES = (g.I8, g.U8, g.I16)


def _parameters(encoding: Encoding, x: g.Tensor) -> tuple[g.Tensor, g.Tensor, int | None]:
    axis = x.axis(encoding.info.axis) if encoding.scales.size > 1 else None
    scales, zero_points = encoding.scales, encoding.zero_points
    if axis is None:
        scales, zero_points = scales.reshape(()), zero_points.reshape(())
    return x.builder.constant(scales), x.builder.constant(zero_points), axis


@tflite_op("QUANTIZE", types=Types((g.F32, *_CODES, g.I32)))
def quantize(node: Node) -> g.Tensor:
    x, output = node.input(0), node.output
    if output.dtype not in _CODES and (x.dtype, output.dtype) != (g.I16, g.I32):
        raise QnnError(f"cannot quantize to {output.dtype}; use int8, uint8 or int16")
    if x.dtype != g.F32:
        multiplier = float(x.scale) / float(output.scale)
        return to_codes(x.tensor, multiplier, output, zero_point=x.zero_point)
    scale, zero_point, axis = _parameters(output, x.tensor)
    g.check_scale(scale, divides=True, name=output.info.name)
    if axis is not None:
        scale = scale.unsqueeze(range(1, x.tensor.rank - axis))
        g.check_broadcasts_to(scale, x.tensor.shape, "a scale")
    # TFLite rounds ties away from zero, and `qnn.quantize` to even.
    return g.quantize(g.elementwise("round_away", x.tensor / scale), 1, zero_point, axis)


@tflite_op("DEQUANTIZE", types=Types((*_CODES, g.F16, g.BF16)))
def dequantize(node: Node) -> g.Tensor:
    x = node.input(0)
    if g.is_float(x.dtype):
        return x.tensor.cast(g.F32)
    if x.block_scales is not None:
        return dequantize_blocks(x)
    return g.dequantize(x.tensor, *_parameters(x, x.tensor))


@tflite_op("EMBEDDING_LOOKUP", data_input=1, note="also int8 rows read as float32")
def embedding_lookup(node: Node) -> g.Tensor:
    indices, table = node.tensor(0, rank=1), node.input(1)
    rows = g.gather(table.tensor, indices)
    if not (table.holds_bytes and node.output.dtype == g.F32):
        return rows
    if table.block_scales is not None:
        return dequantize_blocks(table, indices)
    scale = node.builder.constant(table.channel_scales(0))
    if scale.size != 1:
        scale = g.gather(scale, indices).unsqueeze(range(1, rows.rank))
    return g.dequantize(rows.cast(g.I8), scale)


@tflite_op("DENSIFY")
def densify(node: Node) -> g.Tensor:
    """Sparse constants are expanded as they are read."""
    return node.tensor(0)


@tflite_op("CAST")
def cast(node: Node) -> Result:
    x, dtype = node.input(0).content, node.output.dtype
    real = x.real if isinstance(x, Complex) else node.tensor(0)
    if dtype != COMPLEX64:
        return real.cast(dtype)
    zeros = node.builder.full(real.shape, 0, g.F32)
    return x if isinstance(x, Complex) else Complex(real.cast(g.F32), zeros)


@tflite_op("BITCAST", types=INTEGER, note="to another integer type")
def reinterpret(node: Node) -> g.Tensor:
    x, dtype = node.tensor(0), node.output.dtype
    if not g.is_integer(dtype):
        raise QnnError(f"it is not supported to {dtype}; use an integer type")
    narrow, wide = sorted([x.dtype.itemsize, dtype.itemsize])
    if narrow == wide:
        return x.cast(dtype)
    shifts = np.arange(0, wide, narrow) * 8
    if x.dtype.itemsize == wide:
        return (x[..., None].cast(g.I64) >> shifts).cast(dtype)
    node.builder.sizes.same(x.shape[x.axis(-1)], shifts.size, "the last axis must fill a result")
    parts = (x.cast(g.I64) & (1 << 8 * narrow) - 1) << shifts
    return g.reduce("sum", parts, [-1], keepdims=False).cast(dtype)


@tflite_op("FAKE_QUANT", types=FLOAT)
def fake_quantize(node: Node) -> g.Tensor:
    low, high, bits = np.float32(node.option("Min")), node.option("Max"), node.option("NumBits")
    if not (1 <= bits <= 16 and low < high):
        raise QnnError(f"it needs 1 to 16 bits and a range, got {bits} bits for {low} to {high}")
    first, last = int(node.option("NarrowRange")), 2**bits - 1
    step = (high - low) / np.float32(last - first)
    zero_point = np.float32(np.clip(round_away(first - low / step), first, last))
    low, high = (first - zero_point) * step, (last - zero_point) * step
    x = node.tensor(0)
    steps = (g.minimum(g.where(x > low, x, low), high) - low) * (1 / step)
    return g.elementwise("round_away", steps) * step + low
