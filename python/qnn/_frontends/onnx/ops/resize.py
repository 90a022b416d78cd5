"""Resize, and Upsample before it."""

import dataclasses
import functools
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor
from qnn._frontends.onnx import computed
from qnn._frontends.onnx.checks import numeric
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._frontends.onnx.resampling import ROUNDINGS, TRANSFORMS, Method, Stretch, resample
from qnn._support.errors import NeedsShapes, QnnError


def _floats(node: Node, x: Tensor, what: str) -> list[float]:
    return [float(value) for value in node.value_of(x, what).astype(np.float64).flat]


def _check_count(values: Sequence[object], count: int, what: str) -> None:
    if len(values) != count:
        raise QnnError(f"needs {count} {what}, got {g.format_shape(values)}")


def _scales(node: Node, scales: Tensor) -> list[float | Tensor]:
    """Known scales give much better code, so small inputs that decide them are specialized on."""
    computed.specialize_if_steered(scales, "the scales")
    if not computed.is_late(scales):
        with suppress(NeedsShapes):
            return [*_floats(node, scales, "the scales")]
    each = (x.cast(g.F64) for x in computed.elements(scales, "the scales"))
    return [float(node.builder.evaluate(x)) if x.is_constant else x for x in each]


def _scaled(node: Node, sizes: Sequence[Size], scales: Sequence[float | Tensor]) -> list[Stretch]:
    _check_count(scales, len(sizes), "scales")
    what = "the scales must be positive and below 2^36"
    for scale in scales:
        if isinstance(scale, Tensor):
            computed.require((scale > 0) & (scale < 2**36), what)
        elif not 0 < scale < 2**36:
            raise QnnError(f"{what}, got {list(scales)}")
    return [
        Stretch(_length(node, size, scale), scale)
        for size, scale in zip(sizes, scales, strict=True)
    ]


def _length(node: Node, size: Size, scale: float | Tensor) -> Size:
    if not isinstance(scale, Tensor) and scale.is_integer():
        return size * int(scale)
    # The product is a float32, so that 10 * 0.7 gives the 7 that was meant.
    product = (node.builder.operand(size, g.F64) * scale).cast(g.F32)
    return g.measure(product.cast(g.I64), "the resized length")


def _sized(node: Node, sizes: Sequence[Size], lengths: Sequence[Size]) -> list[Stretch]:
    _check_count(lengths, len(sizes), "sizes")
    g.check_shape(lengths)
    policy = node.choice("keep_aspect_ratio_policy", ["stretch", "not_larger", "not_smaller"])
    if policy == "stretch" or not sizes:
        return [Stretch(length) for length in lengths]
    if 0 in sizes:
        raise QnnError("an empty input has no aspect ratio to keep")
    sources = [node.builder.operand(size, g.F64) for size in sizes]
    ratios = [length / source for length, source in zip(lengths, sources, strict=True)]
    scale = functools.reduce(g.minimum if policy == "not_larger" else g.maximum, ratios)
    return [
        Stretch(
            g.measure(g.floor(scale * source + 0.5).cast(g.I64), "the resized length"),
            float(node.builder.evaluate(scale)) if scale.is_constant else scale,
        )
        for source in sources
    ]


def _resize(x: Tensor, plans: dict[int, tuple[Stretch, Method]], interpolates: bool) -> Tensor:
    g.check_shape([plans[i][0].length if i in plans else n for i, n in enumerate(x.shape)])
    y = x
    if interpolates:
        y = numeric(x) if g.is_float(x.dtype) else numeric(x).cast(np.promote_types(x.dtype, g.F32))
    # An image is resized with its channels last, as the convolutions around it store it.
    is_image = x.rank > 2 and (1 not in plans or plans[1][0].length == x.shape[1])
    # Antialiasing is for shrinking photos, whose few channels would not fill a vector.
    shrinks = any(method.antialias for _, method in plans.values())
    is_image &= not (shrinks and x.rank > 2 and x.shape[1] in (1, 2, 3, 4))
    order = [0, *range(2, x.rank), 1] if is_image else list(range(x.rank))
    y = y.transpose(order)
    # The last axis costs most for each result, so it goes where the image is likely to be smaller.
    for axis in sorted(plans, reverse=not shrinks):
        y = resample(y, order.index(axis), *plans[axis])
    y = g.channels_first(y) if is_image else y
    if interpolates and not g.is_float(x.dtype):
        y = g.elementwise("round_even", y)
    return y.cast(x.dtype)


@onnx_op("Upsample", since=7)
@onnx_op("Resize", since=10)
def upsample(node: Node, x: Tensor, scales: Tensor | None) -> Tensor:
    factors = node.floats("scales") if scales is None else _scales(node, scales)
    mode = node.choice("mode", ["nearest", "linear", "bilinear"]).removeprefix("bi")
    shrinks = [not isinstance(factor, Tensor) and factor < 1 for factor in factors]
    if mode == "nearest" and node.op_type == "Resize" and scales is not None:
        shrinks = [factor < 1 for factor in _floats(node, scales, "the scales")]
    plans = {
        axis: (stretch, Method(mode, "asymmetric", "ceil" if shrinks[axis] else "floor"))
        for axis, stretch in enumerate(_scaled(node, x.shape, factors))
    }
    return _resize(x, plans, mode != "nearest")


@onnx_op("Resize", since=11)
def resize(
    node: Node, x: Tensor, roi: Tensor | None, scales: Tensor | None, sizes: Tensor | None
) -> Tensor:
    roi, scales, sizes = (None if t is None or t.size == 0 else t for t in (roi, scales, sizes))
    method = Method(
        node.choice("mode", ["nearest", "linear", "cubic"]),
        node.choice("coordinate_transformation_mode", TRANSFORMS),
        node.choice("nearest_mode", ROUNDINGS),
        node.float("cubic_coeff_a", -0.75),
        node.flag("antialias"),
        node.flag("exclude_outside"),
        node.float("extrapolation_value", 0.0),
    )
    axes = g.normalize_axes(node.axes(None) or range(x.rank), x.rank)
    before = [x.shape[axis] for axis in axes]
    if scales is not None and sizes is None:
        stretches = _scaled(node, before, _scales(node, scales))
    elif sizes is not None and scales is None:
        if (
            sizes.is_data
            and len(axes) > 2
            and isinstance(computed.numbers(sizes, "the sizes")[1], Tensor)
        ):
            computed.specialize_if_steered(sizes, "the number of channels")
        read = node.sizes_of if sizes.is_data else g.measure_all
        stretches = _sized(node, before, read(sizes, "the sizes"))
    else:
        raise QnnError("takes either scales or sizes; give exactly one of them")
    if method.transform == "tf_crop_and_resize" and roi is not None:
        ends = _floats(node, roi, "the region")
        _check_count(ends, 2 * len(axes), "numbers in roi")
        stretches = [
            dataclasses.replace(stretch, region=(ends[i], ends[len(axes) + i]))
            for i, stretch in enumerate(stretches)
        ]
    plans = {axis: (stretch, method) for axis, stretch in zip(axes, stretches, strict=True)}
    return _resize(x, plans, method.mode != "nearest")
