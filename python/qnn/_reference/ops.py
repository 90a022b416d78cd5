"""Evaluates one op. Needs no native code."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from qnn._reference import decoder, elementwise, products, quantization, reductions, tensors
from qnn._reference.elements import Array, Type
from qnn._support.errors import QnnError

# The ops of ControlOps.td are the interpreter's own.
OPS: dict[str, Callable[..., Any]] = {
    "quantize": quantization.quantize,
    "dequantize": quantization.dequantize,
    "requantize": quantization.requantize,
    "dynamic_quantize": quantization.dynamic_quantize,
    "add": elementwise.add,
    "mul": elementwise.mul,
    "elementwise": elementwise.elementwise,
    "cast": elementwise.cast,
    "conv": products.conv,
    "matmul": products.matmul,
    "block_matmul": decoder.block_matmul,
    "attention": decoder.attention,
    "append": decoder.append,
    "pool": reductions.pool,
    "reduce": reductions.reduce,
    "cumsum": reductions.cumsum,
    "argsort": reductions.argsort,
    "suppress": reductions.suppress,
    "constant": tensors.constant,
    "iota": tensors.iota,
    "size": tensors.size,
    "reshape": tensors.reshape,
    "transpose": tensors.transpose,
    "broadcast": tensors.broadcast,
    "slice": tensors.slice_,
    "concat": tensors.concat,
    "pad": tensors.pad,
    "gather": tensors.gather,
    "scatter": tensors.scatter,
}


def evaluate_op(
    name: str,
    operands: Sequence[Array],
    attributes: Mapping[str, Any],
    result_types: Sequence[tuple[Sequence[int], npt.DTypeLike]],
    *,
    ordered: bool = True,
) -> list[Array]:
    """The results of `qnn.<name>`. They may be read-only views of the operands.

    Attributes are plain values: enums by name, affine maps as lists of numbers. Unless `ordered`,
    float products are summed in `f64` instead of in the dialect's order, which is much faster.
    """
    if name not in OPS:
        raise QnnError(f"the reference cannot evaluate the op '{name}'")
    types = [Type(tuple(shape), np.dtype(dtype)) for shape, dtype in result_types]
    keywords = {key: value for key, value in attributes.items() if value is not None}
    if name in ("conv", "matmul", "block_matmul", "attention"):
        keywords["ordered"] = ordered
    with np.errstate(all="ignore"):  # the descriptions define overflow and NaN
        results = OPS[name](*types[:1], *(np.asarray(x) for x in operands), **keywords)
    if len(types) == 1:
        results = [results]
    return [_filled(result, type_) for result, type_ in zip(results or [], types, strict=True)]


def _filled(result: Array, type_: Type) -> Array:
    """All operands of an op may be smaller than the shape that they broadcast to."""
    result = np.asarray(result)
    assert result.dtype == type_.dtype, (result.dtype, type_)
    return result if result.shape == type_.shape else np.broadcast_to(result, type_.shape)
