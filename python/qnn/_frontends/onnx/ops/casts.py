"""Conversions between element types, by value and by bits."""

import ml_dtypes
import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import DType, Tensor
from qnn._frontends.graph.dtypes import E8M0
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError

_E8M0_BIAS, _E8M0_LARGEST, _E8M0_NAN = 127, 254, 255


@onnx_op("Cast", since=6, note="not to or from strings")
def cast(node: Node, x: Tensor) -> Tensor:
    return _cast(node, x, node.dtype("to"))


@onnx_op("CastLike", since=15, note="as Cast")
def cast_like(node: Node, x: Tensor, like: Tensor) -> Tensor:
    return _cast(node, x, like.dtype)


def _cast(node: Node, x: Tensor, dtype: DType) -> Tensor:
    if dtype == E8M0 and x.dtype != E8M0:
        return _power_of_two(node, x)
    return x.cast(dtype, node.flag("saturate", True))


def _power_of_two(node: Node, x: Tensor) -> Tensor:
    # Float64 holds the smallest power as a normal number.
    magnitude, mode = abs(x.cast(g.F64)), node.choice("round_mode", ["up", "down", "nearest"])
    powers = np.ldexp(1.0, np.arange(_E8M0_NAN + 1) - _E8M0_BIAS)
    # The least magnitude that gives each code.
    floors = {"down": powers, "nearest": powers * 0.75, "up": np.nextafter(powers / 2, np.inf)}
    table, code = node.builder.constant(floors[mode]), node.builder.constant(0, g.I32)
    for bit in reversed(range(8)):
        code = g.where(magnitude >= g.gather(table, code + 2**bit), code + 2**bit, code)
    if node.flag("saturate", True):
        code, is_number = g.minimum(code, _E8M0_LARGEST), g.equal(magnitude, magnitude)
    else:
        is_number = (magnitude >= powers[0]) & (magnitude <= powers[_E8M0_LARGEST])
    return from_bits(g.where(is_number, code, _E8M0_NAN), E8M0)


def _width(dtype: DType) -> int:
    if dtype == g.BOOL:
        return 8
    return int((ml_dtypes.finfo(dtype) if g.is_float(dtype) else ml_dtypes.iinfo(dtype)).bits)


def from_bits(bits: Tensor, dtype: DType) -> Tensor:
    """The floats of at most 16 bits that these integers spell."""
    count = 2 ** _width(dtype)
    table = np.arange(count, dtype=f"u{dtype.itemsize}").view(dtype)
    return g.gather(bits.builder.constant(table), bits.cast(g.I32) & count - 1)


@onnx_op("BitCast", since=26, note="unless constant, not from floats, nor to float32 or float64")
def bit_cast(node: Node, x: Tensor) -> Tensor:
    dtype = node.dtype("to")
    if _width(dtype) != _width(x.dtype):
        raise QnnError(f"{x.dtype} and {dtype} must be equally wide; use Cast to convert values")
    if dtype == x.dtype or not (g.is_float(dtype) or g.is_float(x.dtype)):
        return x.cast(dtype)
    if x.is_constant:
        bits = np.array(node.builder.evaluate(x)).view(f"u{dtype.itemsize}")
        return node.builder.constant(bits != 0 if dtype == g.BOOL else bits.view(dtype))
    if g.is_float(x.dtype) or dtype.itemsize > 2:
        raise QnnError(
            f"cannot reinterpret a computed {x.dtype} as {dtype}; do it outside the model"
        )
    return from_bits(x, dtype)
