"""Resampling one axis: which elements each output reads, their weights, and the ops for that."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import Array, Size, Tensor
from qnn._frontends.onnx.checks import check_table
from qnn._frontends.onnx.positions import along
from qnn._support.errors import QnnError

# Up to this many, a sum of taps is one chain of elementwise ops.
_UNROLLED_TAPS = 4
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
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
    scale: float | None = None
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
        return _enlarge(x, axis, factor, method)
    return _look_up(x, axis, stretch, method)


def _whole_factor(size: Size, stretch: Stretch) -> int | None:
    if stretch.scale is not None:
        return int(stretch.scale) if stretch.scale.is_integer() else None
    if stretch.length == size:
        return 1
    factor = None if size == 0 else stretch.length // size
    return factor if isinstance(factor, int) and factor * size == stretch.length else None


def _coordinates(size: int, stretch: Stretch, method: Method) -> Array:
    """Where each output lies in the input."""
    length, transform = int(stretch.length), method.transform
    check_table(length, "resizing")
    steps = np.arange(length, dtype=np.float64)
    if transform in ("align_corners", "tf_crop_and_resize"):
        start, end = stretch.region if transform == "tf_crop_and_resize" else (0, 1)
        if length == 1:
            return np.array([0 if transform == "align_corners" else (start + end) * (size - 1) / 2])
        return start * (size - 1) + steps * (end - start) * (size - 1) / (length - 1)
    if transform == "pytorch_half_pixel" and length == 1:
        return np.zeros(1)
    steps = steps if transform == "asymmetric" else steps + 0.5
    if stretch.scale is None:
        places = steps * size / length
    else:
        places = steps / stretch.scale
        if transform == "half_pixel_symmetric":
            places += size / 2 * (1 - length / (size * stretch.scale))
        if method.mode == "nearest":
            # A scale is only a float32, so what is that close to a tie was meant as one.
            places = places.astype(np.float32).astype(np.float64)
    return places if transform in ("asymmetric", "tf_half_pixel_for_nn") else places - 0.5


def _cubic_weight(distance: Array, a: float) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((distance - 5) * distance + 8) * distance * a - 4 * a
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _taps(places: Array, scale: float, method: Method) -> tuple[Array, Array]:
    """The indices, not yet clamped, and the weights, both as `[outputs, taps]`."""
    if method.mode == "nearest":
        indices = _ROUNDINGS[method.rounding](places).astype(np.int64)[:, None]
        return indices, np.ones(indices.shape)
    squeeze = min(scale, 1.0) if method.antialias else 1.0
    reach = math.ceil((1 if method.mode == "linear" else 2) / squeeze)
    check_table(places.size * 2 * reach, "resizing")
    indices = np.floor(places).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    distance = np.abs(indices - places[:, None]) * squeeze
    if method.mode == "linear":
        return indices, np.maximum(1 - distance, 0)
    return indices, _cubic_weight(distance, method.cubic_a)


def _enlarge(x: Tensor, axis: int, factor: int, method: Method) -> Tensor:
    """By a whole factor, where each input gives the same pattern of outputs: views, no gather."""
    size, builder = x.shape[axis], x.builder
    indices, weights = _taps(_coordinates(1, Stretch(factor), method), factor, method)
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


def _take(x: Tensor, axis: int, indices: Array) -> Tensor:
    steps = np.unique(np.diff(indices))
    if steps.size == 1 and steps[0] > 0:
        return g.slice_axis(x, axis, int(indices[0]), int(indices[-1]) + 1, int(steps[0]))
    return g.gather(x, x.builder.constant(indices), axis)


def _look_up(x: Tensor, axis: int, stretch: Stretch, method: Method) -> Tensor:
    size, builder = int(x.shape[axis]), x.builder
    places = _coordinates(size, stretch, method)
    if not (np.abs(places) < 2**53).all():
        raise QnnError(f"the region {list(stretch.region)} is not finite, or is too large")
    indices, weights = _taps(places, stretch.scale or int(stretch.length) / size, method)
    if method.exclude_outside:
        weights = weights * ((indices >= 0) & (indices < size))
    sums = weights.sum(1, keepdims=True)
    indices, weights = indices.clip(0, size - 1), weights / np.where(sums == 0, 1, sums)
    if method.mode == "nearest":
        y = _take(x, axis, indices[:, 0])
    elif indices.shape[1] <= _UNROLLED_TAPS:
        first, *rest = (
            _take(x, axis, column) * along(builder.constant(weight, x.dtype), axis, x.rank)
            for column, weight in zip(indices.T, weights.T, strict=True)
        )
        y = sum(rest, first)
    else:
        factors = weights.reshape(weights.shape + (1,) * (x.rank - axis - 1))
        terms = g.gather(x, builder.constant(indices), axis) * factors
        y = g.reduce("sum", terms, [axis + 1], keepdims=False)
    is_outside = (places < 0) | (places > size - 1)
    if method.transform == "tf_crop_and_resize" and is_outside.any():
        fill = builder.constant(method.extrapolation, g.F32).cast(x.dtype)
        y = g.where(along(builder.constant(is_outside), axis, x.rank), fill, y)
    return y
