"""Resampling one axis: which elements each output reads, their weights, and the ops for that.

The tables are tensors of float64. They fold at known sizes, and are computed with the same bits in
each call at open ones.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import Builder, Size, Tensor
from qnn._frontends.graph.positions import along
from qnn._frontends.graph.taps import accumulate
from qnn._frontends.onnx.checks import check_table
from qnn._ir.dims import divide_exactly
from qnn._support.errors import QnnError

_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda x: g.elementwise("ceil", x - 0.5),
    "round_prefer_ceil": lambda x: g.floor(x + 0.5),
    "floor": g.floor,
    "ceil": lambda x: g.elementwise("ceil", x),
}
ROUNDINGS = list(_ROUNDINGS)
TRANSFORMS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]


@dataclass(frozen=True)
class Method:
    """The attributes of ONNX's Resize."""

    mode: str
    transform: str
    rounding: str
    cubic_a: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False
    extrapolation: float = 0.0


@dataclass(frozen=True)
class Stretch:
    """`scale` is None if it is the ratio of the sizes. `region` is for `tf_crop_and_resize`."""

    length: Size
    scale: float | Tensor | None = None
    region: tuple[float, float] = (0.0, 1.0)


def resample(x: Tensor, axis: int, stretch: Stretch, method: Method) -> Tensor:
    size = x.shape[axis]
    factor = _whole_factor(size, stretch)
    is_cropped = method.transform == "tf_crop_and_resize" and stretch.region != (0, 1)
    if factor == 1 and not is_cropped:
        return x
    if stretch.length == 0:
        return g.narrow(x, axis, 0, 0)
    what = f"axis {axis} is resized, so it must not be empty"
    x.builder.sizes.require_at_most(1, size, what, assume=isinstance(stretch.length, g.Dim))
    is_periodic = method.transform not in ("align_corners", "tf_crop_and_resize")
    if factor and is_periodic and not (method.exclude_outside and method.mode != "nearest"):
        return _from_zero(_enlarge(x, axis, factor, method), method)
    return _look_up(x, axis, stretch, method)


def _from_zero(y: Tensor, method: Method) -> Tensor:
    """A sum over an open number of taps is never -0, so with `antialias` no sum is."""
    return y + 0 if method.antialias and method.mode != "nearest" else y


def _whole_factor(size: Size, stretch: Stretch) -> int | None:
    if isinstance(stretch.scale, Tensor):
        return None
    if stretch.scale is not None:
        return int(stretch.scale) if stretch.scale.is_integer() else None
    if stretch.length == size:
        return 1
    factor = divide_exactly(stretch.length, size)
    return factor if isinstance(factor, int) else None


def _coordinates(builder: Builder, size: Size, stretch: Stretch, method: Method) -> Tensor:
    """Where each output lies in the input."""
    check_table(stretch.length, "resizing")
    steps, transform = builder.iota(stretch.length).cast(g.F64), method.transform
    source, target = builder.operand(size, g.F64), builder.operand(stretch.length, g.F64)
    if transform in ("align_corners", "tf_crop_and_resize"):
        start, end = stretch.region if transform == "tf_crop_and_resize" else (0, 1)
        alone = 0 if transform == "align_corners" else (start + end) * (source - 1) / 2
        spread = start * (source - 1) + steps * (end - start) * (source - 1) / (target - 1)
        return g.where(g.equal(target, 1), alone, spread)
    steps = steps if transform == "asymmetric" else steps + 0.5
    if stretch.scale is None:
        places = steps * source / target
    else:
        places = steps / stretch.scale
        if transform == "half_pixel_symmetric":
            places += source / 2 * (1 - target / (source * stretch.scale))
        if method.mode == "nearest":
            # A scale is only a float32, so what is that close to a tie was meant as one.
            places = places.cast(g.F32).cast(g.F64)
    places = places if transform in ("asymmetric", "tf_half_pixel_for_nn") else places - 0.5
    return g.where(g.equal(target, 1), 0, places) if transform == "pytorch_half_pixel" else places


def _cubic_weight(distance: Tensor, a: float) -> Tensor:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((distance - 5) * distance + 8) * distance * a - 4 * a
    return g.where(distance <= 1, near, g.where(distance < 2, far, 0))


def _taps(places: Tensor, scale: Tensor, method: Method) -> tuple[Tensor, Tensor]:
    """The indices, not yet clamped, and the weights, both as `[outputs, taps]`."""
    builder, places = places.builder, places.unsqueeze([1])
    if method.mode == "nearest":
        indices = _ROUNDINGS[method.rounding](places).cast(g.I64)
        return indices, builder.full(indices.shape, 1, g.F64)
    squeeze = g.minimum(scale, 1) if method.antialias else builder.constant(1, g.F64)
    radius = g.elementwise("ceil", (1 if method.mode == "linear" else 2) / squeeze)
    reach = g.measure(g.where(squeeze > 0, radius, 1).cast(g.I64), "the radius of the filter")
    check_table(places.size * 2 * reach, "resizing")
    indices = g.floor(places).cast(g.I64) + (builder.iota(2 * reach) + (1 - reach))
    distance = abs(indices.cast(g.F64) - places) * squeeze
    if method.mode == "linear":
        return indices, g.maximum(1 - distance, 0)
    return indices, _cubic_weight(distance, method.cubic_a)


def _enlarge(x: Tensor, axis: int, factor: int, method: Method) -> Tensor:
    """By a whole factor, where each input gives the same pattern of outputs: views, no gather."""
    size, builder = x.shape[axis], x.builder
    places = _coordinates(builder, 1, Stretch(factor), method)
    indices, weights = map(builder.evaluate, _taps(places, builder.constant(factor, g.F64), method))
    before, after = max(-int(indices.min()), 0), max(int(indices.max()), 0)
    edges = g.narrow(x, axis, 0, 1), g.narrow(x, axis, size - 1, 1)
    padded = g.concat([*[edges[0]] * before, x, *[edges[1]] * after], axis)
    total = None
    for offsets, weight in zip(indices.T, weights.T, strict=True):
        # Over one period a tap moves by at most one element.
        first, last = (
            g.narrow(padded, axis, before + int(offset), size).unsqueeze([axis + 1])
            for offset in offsets[[0, -1]]
        )
        term = first
        if offsets[0] != offsets[-1]:
            is_early = along(builder.constant(offsets == offsets[0]), axis + 1, first.rank)
            term = g.where(is_early, first, last)
        if method.mode != "nearest":
            term = term * along(builder.constant(weight, x.dtype), axis + 1, first.rank)
        total = term if total is None else total + term
    assert total is not None
    outer, inner = x.shape[:axis], x.shape[axis + 1 :]
    total = total.broadcast_to([*outer, size, factor, *inner])
    return total.reshape([*outer, size * factor, *inner])


def _take(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    indices = x.builder.settled(indices)
    if (known := indices.value) is not None and known.ndim == 1:
        steps = np.unique(np.diff(known))
        if steps.size == 1 and steps[0] > 0:
            return g.slice_axis(x, axis, int(known[0]), int(known[-1]) + 1, int(steps[0]))
    return g.gather(x, indices, axis)


def _look_up(x: Tensor, axis: int, stretch: Stretch, method: Method) -> Tensor:
    size, builder = x.shape[axis], x.builder
    if not all(abs(end) < 2**22 for end in stretch.region):
        raise QnnError(f"the region {list(stretch.region)} is not finite, or is too large")
    places = builder.settled(_coordinates(builder, size, stretch, method))
    ratio = builder.operand(stretch.length, g.F64) / size
    scale = ratio if stretch.scale is None else builder.operand(stretch.scale, g.F64)
    indices, weights = map(builder.settled, _taps(places, scale, method))
    if method.exclude_outside:
        weights = weights * ((indices >= 0) & (indices < size)).cast(g.F64)
    sums = g.reduce("sum", weights, [1], spatial=True)
    weights = (weights / g.where(g.equal(sums, 0), 1, sums)).cast(x.dtype)
    y = _blend(x, axis, g.clip(indices, 0, size - 1), None if method.mode == "nearest" else weights)
    y = _from_zero(y, method)
    if method.transform == "tf_crop_and_resize":
        is_outside = builder.settled((places < 0) | (places > size - 1))
        if is_outside.value is None or is_outside.value.any():
            fill = builder.constant(method.extrapolation, g.F32).cast(x.dtype)
            y = g.where(along(is_outside, axis, x.rank), fill, y)
    is_cropped = method.transform == "tf_crop_and_resize" and stretch.region != (0, 1)
    is_copy = method.mode == "nearest" and method.transform != "tf_half_pixel_for_nn"
    if scale.is_constant or is_cropped or is_copy:
        return y
    # An axis that keeps its size is left alone, even next to an infinity.
    unchanged = _take(x, axis, g.minimum(builder.iota(stretch.length), size - 1))
    return g.where(g.equal(scale, 1), unchanged, y)


def _blend(x: Tensor, axis: int, indices: Tensor, weights: Tensor | None) -> Tensor:
    if weights is None:
        return _take(x, axis, g.take(indices, 1, 0))
    builder, (length, taps) = x.builder, indices.shape
    places, factors = (builder.settled(table.transpose([1, 0])) for table in (indices, weights))

    def add_pair(total: Tensor, pair: Size) -> Tensor:
        for tap in (2 * pair, 2 * pair + 1):
            factor = along(builder.settled(g.take(factors, 0, tap)), axis, x.rank)
            total += _take(x, axis, g.take(places, 0, tap)) * factor
        return total

    shape = [*x.shape[:axis], length, *x.shape[axis + 1 :]]
    return accumulate(builder.constant(-0.0, x.dtype), shape, taps // 2, add_pair)
