"""Matrix products, convolutions and pools. Images have their channels last."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeVar

from qnn._frontends.graph.dtypes import BOOL, I8, I32, I64, U8, DType, arithmetic_type, is_float
from qnn._frontends.graph.movement import check_broadcasts_to
from qnn._frontends.graph.tensor import Tensor, same_dtype
from qnn._ir.dims import Dim, Size
from qnn._support.errors import QnnError

_MAX_WINDOW_NUMBER = 2**24
_Item = TypeVar("_Item")


def _operands(
    a: Tensor, b: Tensor, zero_points: Sequence[Tensor] | None
) -> tuple[list[Tensor], DType, DType]:
    """The operands of the op, its type, and the type of the caller's result."""
    if zero_points is None:
        dtype = same_dtype([a, b])
        if dtype == BOOL:
            raise QnnError("cannot multiply bool matrices")
        work = arithmetic_type(dtype) if is_float(dtype) or dtype.itemsize >= 4 else I64
        return [a.cast(work), b.cast(work)], work, dtype
    for x, zero_point in zip((a, b), zero_points, strict=True):
        if x.dtype not in (I8, U8):
            raise QnnError(f"quantized operands must be int8 or uint8, got {x.dtype}")
        if zero_point.dtype != x.dtype:
            raise QnnError(f"a zero point is {zero_point.dtype}, but its tensor is {x.dtype}")
    return [a, b, *zero_points], I32, I32


def matmul(a: Tensor, b: Tensor, zero_points: Sequence[Tensor] | None = None) -> Tensor:
    """numpy's matmul. With two zero points, which broadcast to 8-bit operands, it gives int32."""
    if a.rank == 0 or b.rank == 0:
        raise QnnError(f"cannot multiply {a} by {b}: a scalar is no matrix")
    if a.rank == 1:
        return matmul(a[None], b, zero_points).squeeze([-2 if b.rank > 1 else -1])
    if b.rank == 1:
        return matmul(a, b[:, None], zero_points).squeeze([-1])
    sizes = a.builder.sizes
    sizes.same(a.shape[-1], b.shape[-2], f"the inner sizes of {a} and {b} must agree")
    batch = sizes.broadcast(a.shape[:-2], b.shape[:-2])
    operands, work, dtype = _operands(a, b, zero_points)
    if zero_points is not None:
        check_broadcasts_to(zero_points[0], (*a.shape[:-1], 1), "a zero point")
        check_broadcasts_to(zero_points[1], (*b.shape[:-2], 1, b.shape[-1]), "a zero point")
    return a.builder.op("matmul", operands, (*batch, a.shape[-2], b.shape[-1]), work).cast(dtype)


def _geometry(
    x: Tensor,
    window: Sequence[int],
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
    pads: Sequence[Size] | None,
) -> tuple[list[Size], dict[str, Any]]:
    """The spatial sizes of the result, and the attributes that give them."""
    rank = x.rank - 2
    if rank < 1 or len(window) != rank:
        raise QnnError(f"a window of {list(window)} does not fit an input of rank {x.rank}")
    attributes: dict[str, Any] = {
        "strides": [int(n) for n in strides or [1] * rank],
        "dilations": [int(n) for n in dilations or [1] * rank],
        "pads": [n if isinstance(n, Dim) else int(n) for n in pads or [0] * 2 * rank],
    }
    for name, numbers in {"window sizes": window, **attributes}.items():
        count, least = (2 * rank, 0) if name == "pads" else (rank, 1)
        static = [n for n in numbers if name != "pads" or not isinstance(n, Dim)]
        if len(numbers) != count or not all(least <= n <= _MAX_WINDOW_NUMBER for n in static):
            raise QnnError(f"needs {count} {name} from {least} to 2^24, got {list(numbers)}")
    shape = []
    for axis, size in enumerate(x.shape[1:-1]):
        padded = size + attributes["pads"][axis] + attributes["pads"][rank + axis]
        span = (window[axis] - 1) * attributes["dilations"][axis] + 1
        x.builder.sizes.require_at_most(span, padded, "the window must fit in the padded input")
        shape.append((padded - span) // attributes["strides"][axis] + 1)
    return shape, attributes


def conv(
    x: Tensor,
    weights: Tensor,
    zero_points: Sequence[Tensor] | None = None,
    *,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[Size] | None = None,
    groups: int = 1,
) -> Tensor:
    """Convolves `[N, spatial..., C]` with `[O, window..., C / groups]`.

    `pads` lists the low sides, then the high sides. With two zero points, of which the second may
    be per output channel, the operands are 8-bit and the result is int32.
    """
    if weights.rank != x.rank or x.rank < 3:
        raise QnnError(f"the input and weights need one rank of 3 or more, got {x} and {weights}")
    outputs, *window, channels = weights.static_shape
    if groups < 1 or outputs % groups or outputs == 0 or channels == 0:
        raise QnnError(f"cannot split weights of type {weights} into {groups} groups")
    what = "the input must have as many channels as the weights take"
    x.builder.sizes.same(x.shape[-1], channels * groups, what)
    if zero_points is None and not is_float(x.dtype):
        raise QnnError(f"a convolution without zero points takes floats, got {x.dtype}")
    if zero_points is not None:
        zero_points = [z.reshape([]) if z.size == 1 else z for z in zero_points]
        if zero_points[0].rank:
            raise QnnError(f"the input's zero point must be a scalar, got {zero_points[0]}")
        if zero_points[1].rank:
            what = "the weights need one zero point, or one for each output channel"
            x.builder.sizes.same_shape(zero_points[1].shape, [outputs], what)
    operands, work, dtype = _operands(x, weights, zero_points)
    spatial, attributes = _geometry(x, window, strides, dilations, pads)
    shape = [x.shape[0], *spatial, outputs]
    return x.builder.op("conv", operands, shape, work, groups=groups, **attributes).cast(dtype)


def _pays_to_separate(window: Sequence[int], strides: Sequence[int] | None) -> bool:
    """Whether a pass for each axis reads at most half as much, which covers its extra stores."""
    return all(step == 1 for step in strides or ()) and math.prod(window) >= 2 * sum(window) > 0


def _only(axis: int, values: Sequence[_Item], neutral: _Item) -> list[_Item]:
    return [value if i == axis else neutral for i, value in enumerate(values)]


def pool(
    combiner: str,
    x: Tensor,
    window: Sequence[int],
    *,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[Size] | None = None,
) -> Tensor:
    """Combines each window of `[N, spatial..., C]`. Padding holds the combiner's identity."""
    spatial, attributes = _geometry(x, window, strides, dilations, pads)
    if combiner == "max" and _pays_to_separate(window, strides):
        rank = len(window)
        for axis in reversed(range(rank)):
            own = pads and [*_only(axis, pads[:rank], 0), *_only(axis, pads[rank:], 0)]
            x = pool(combiner, x, _only(axis, window, 1), dilations=dilations, pads=own)
        return x
    wide = x.cast(arithmetic_type(x.dtype))
    shape = [x.shape[0], *spatial, x.shape[-1]]
    return x.builder.op(
        "pool", [wide], shape, wide.dtype, combiner=combiner, window=list(window), **attributes
    ).cast(x.dtype)
