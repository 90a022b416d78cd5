"""Ops between real numbers and codes. Parameters take the forms that `qnn.quantize` lists."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from qnn._frontends.graph.dtypes import (
    BF16,
    F16,
    F32,
    F64,
    FLOAT_CODES,
    I32,
    I64,
    INTEGERS,
    U8,
    U32,
    U64,
)
from qnn._frontends.graph.movement import check_broadcasts_to
from qnn._frontends.graph.tensor import Operand, Tensor
from qnn._ir.dims import ceil_div
from qnn._support.errors import QnnError

_CODES = (INTEGERS - {I32, U32, I64, U64}) | FLOAT_CODES
_SCALES = (F32, F16, BF16)


def _fit(
    x: Tensor, parameters: dict[str, Tensor | None], axis: int | None, block_size: int | None
) -> tuple[list[Tensor], dict[str, int | None]]:
    """Checks parameters against `x`, makes single values scalars, and drops an unused axis."""
    fitted = {
        what: p.reshape([]) if p.size == 1 and p.rank <= max(x.rank, 1) else p
        for what, p in parameters.items()
        if p is not None
    }
    if not any(p.rank for p in fitted.values()):
        return list(fitted.values()), {}
    if block_size is not None and not 0 < block_size < 2**40:
        raise QnnError(f"block_size must be positive, got {block_size}")
    axis = None if axis is None else x.axis(axis)
    for what, p in fitted.items():
        if axis is None:
            check_broadcasts_to(p, x.shape, f"a {what}")
        elif p.rank and block_size is None:
            need = f"the {what} needs one value, or one for each index of axis {axis} of {x}"
            x.builder.sizes.same_shape(p.shape, [x.shape[axis]], need)
        elif p.rank and block_size is not None:
            blocks = list(x.shape)
            blocks[axis] = ceil_div(blocks[axis], block_size)
            need = f"the {what} needs a value for each block of {block_size} on axis {axis} of {x}"
            x.builder.sizes.same_shape(p.shape, blocks, need)
    return list(fitted.values()), {"axis": axis, "block_size": block_size}


def check_scale(scale: Tensor, divides: bool, name: str = "") -> None:
    """Refuses a constant scale that is not finite, or is zero and `divides`."""
    label = f"the scale {name!r}" if name else "the scale"
    if scale.value is None:
        return
    values = scale.value.astype(F64)
    if not np.isfinite(values).all():
        raise QnnError(f"{label} is not finite; calibrate the model again on finite data")
    if divides and not values.all():
        where = f" at index {int(np.flatnonzero(values == 0)[0])}" if values.size > 1 else ""
        raise QnnError(
            f"{label} is zero{where}, and quantizing divides by it; the tensor's calibrated range "
            "is probably empty, so calibrate again or set that scale to 1"
        )


def quantize(
    x: Tensor,
    scale: Operand,
    zero_point: Tensor,
    axis: int | None = None,
    block_size: int | None = None,
    saturate: bool = True,
) -> Tensor:
    """The codes have the type of `zero_point`, and the division has that of `scale`."""
    scale = x.builder.operand(scale, x.dtype)
    if scale.dtype not in _SCALES:
        raise QnnError(f"a scale must be float32, float16 or bfloat16, got {scale.dtype}")
    if zero_point.dtype not in _CODES:
        raise QnnError(f"cannot quantize to {zero_point.dtype}")
    check_scale(scale, divides=True)
    parameters, form = _fit(x, {"scale": scale, "zero point": zero_point}, axis, block_size)
    operands = [x.cast(scale.dtype), *parameters]
    return x.builder.op(
        "quantize", operands, x.shape, zero_point.dtype, saturate=bool(saturate), **form
    )


def dequantize(
    x: Tensor,
    scale: Operand,
    zero_point: Operand | None = None,
    axis: int | None = None,
    block_size: int | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """The result has the type of `scale`. It is not folded, so that passes can see the codes."""
    scale = x.builder.operand(scale, F32)
    zero_point = x.builder.operand(0 if zero_point is None else zero_point, x.dtype)
    if scale.dtype not in _SCALES:
        raise QnnError(f"a scale must be float32, float16 or bfloat16, got {scale.dtype}")
    if x.dtype not in _CODES and x.dtype != I32:
        raise QnnError(f"cannot dequantize {x.dtype}")
    _check_integers(x, zero_point, bias)
    check_scale(scale, divides=False)
    named = {"scale": scale, "zero point": zero_point, "bias": bias}
    parameters, form = _fit(x, named, axis, block_size)
    return x.builder.op("dequantize", [x, *parameters], x.shape, scale.dtype, **form)


def _check_integers(x: Tensor, zero_point: Tensor, bias: Tensor | None) -> None:
    if zero_point.dtype != x.dtype:
        raise QnnError(f"the zero point is {zero_point.dtype}, but its tensor is {x.dtype}")
    if bias is not None and (bias.dtype, x.dtype) != (I32, I32):
        raise QnnError(f"a bias and its sums must be int32, got {bias.dtype} and {x.dtype}")


def requantize(
    x: Tensor,
    multiplier: Operand,
    input_zero_point: Operand,
    output_zero_point: Tensor,
    *,
    bias: Tensor | None = None,
    rounding: str = "float_even",
    axis: int | None = None,
    bounds: Sequence[int | None] = (None, None),
) -> Tensor:
    """Rescales integers by constants, to the type of `output_zero_point`, clamping to `bounds`."""
    multiplier = x.builder.operand(multiplier, F32 if rounding == "float_even" else F64)
    input_zero_point = x.builder.operand(input_zero_point, x.dtype)
    _check_integers(x, input_zero_point, bias)
    check_scale(multiplier, divides=False)
    named = {
        "multiplier": multiplier,
        "input zero point": input_zero_point,
        "output zero point": output_zero_point,
        "bias": bias,
    }
    parameters, form = _fit(x, named, axis, None)
    attributes = {"rounding": rounding, "min": bounds[0], "max": bounds[1], **form}
    return x.builder.op(
        "requantize", [x, *parameters], x.shape, output_zero_point.dtype, **attributes
    )


def dynamic_quantize(x: Tensor) -> tuple[Tensor, ...]:
    """The uint8 codes of `x`, their scale and their zero point."""
    if x.dtype != F32:
        raise QnnError(f"dynamic quantization takes float32, got {x.dtype}")
    return x.builder.op_with_results("dynamic_quantize", [x], [(x.shape, U8), ((), F32), ((), U8)])
