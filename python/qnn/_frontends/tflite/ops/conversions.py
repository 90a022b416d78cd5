"""Changes of element type and of quantization."""

from qnn._frontends import graph as g
from qnn._frontends.tflite.node import Encoding, Node
from qnn._frontends.tflite.registry import Types, tflite_op
from qnn._frontends.tflite.rescaling import to_codes
from qnn._support.errors import QnnError

_CODES = (g.I8, g.U8, g.I16)


def _parameters(encoding: Encoding, x: g.Tensor) -> tuple[g.Tensor, g.Tensor, int | None]:
    axis = x.axis(encoding.info.axis) if encoding.scales.size > 1 else None
    scales, zero_points = encoding.scales, encoding.zero_points
    if axis is None:
        scales, zero_points = scales.reshape(()), zero_points.reshape(())
    return x.builder.constant(scales), x.builder.constant(zero_points), axis


@tflite_op("QUANTIZE", types=Types((g.F32, *_CODES, g.I32), "float32, int8, uint8, int16, int32"))
def quantize(node: Node) -> g.Tensor:
    x, output = node.input(0), node.output
    if output.dtype not in _CODES:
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


@tflite_op("DEQUANTIZE", types=Types((*_CODES, g.F16, g.BF16), "int8, uint8, int16, 16-bit floats"))
def dequantize(node: Node) -> g.Tensor:
    x = node.input(0)
    if g.is_float(x.dtype):
        return x.tensor.cast(g.F32)
    return g.dequantize(x.tensor, *_parameters(x, x.tensor))


@tflite_op("EMBEDDING_LOOKUP", data_input=1, note="also int8 rows read as float32")
def embedding_lookup(node: Node) -> g.Tensor:
    indices, table = node.tensor(0, rank=1), node.input(1)
    rows = g.gather(table.tensor, indices)
    if not (table.holds_bytes and node.output.dtype == g.F32):
        return rows
    scale = node.builder.constant(table.channel_scales(0))
    if scale.size != 1:
        scale = g.gather(scale, indices).unsqueeze(range(1, rows.rank))
    return g.dequantize(rows.cast(g.I8), scale)


@tflite_op("CAST")
def cast(node: Node) -> g.Tensor:
    return node.tensor(0).cast(node.output.dtype)
