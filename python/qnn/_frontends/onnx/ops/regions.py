"""RoiAlign, MaxRoiPool and DeformConv, which read an image at places that are data."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor
from qnn._frontends.graph.positions import along, flat_index
from qnn._frontends.onnx.checks import check_rank, check_shape, integers, real
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.ops.products import check_bias
from qnn._frontends.onnx.registry import onnx_op
from qnn._frontends.onnx.windows import read_window
from qnn._support.errors import QnnError


def _corners(
    image: Tensor, planes: Tensor, places: Sequence[Tensor], is_valid: Tensor
) -> Iterator[Tensor]:
    """The terms of a linear interpolation of `[planes, spatial..., C]`, which is 0 outside."""
    pixels = image.reshape([g.product(image.shape[:-1]), image.shape[-1]])
    axes = []
    for place, size in zip(places, image.shape[1:-1], strict=True):
        image.builder.sizes.require_at_most(1, size, "the image must not be empty")
        base = g.floor(place)
        taps = (base, 1 - (place - base)), (base + 1, place - base)
        axes.append(
            [(g.clip(at.cast(g.I64), 0, size - 1), (at >= 0) & (at < size), w) for at, w in taps]
        )
    # All that is not per channel comes first, so that the look-ups share one kernel.
    corners = []
    for corner in itertools.product(*axes):
        indices, insides, weights = zip(*corner, strict=True)
        offsets = flat_index([planes, *indices], image.shape[:-1], trusted=-1)
        is_read = functools.reduce(Tensor.__and__, insides, is_valid)
        corners.append((offsets, is_read, functools.reduce(Tensor.__mul__, weights)))
    for offsets, is_read, weight in corners:
        yield g.where(is_read[..., None], g.gather(pixels, offsets) * weight[..., None], 0)


@dataclass(frozen=True)
class _Bins:
    """One axis of the boxes. The tensors are `[boxes, bins or 1, 1]`."""

    starts: Tensor
    width: Tensor
    pixels: Size

    def sample(self, number: Tensor, count: g.Operand) -> tuple[Tensor, Tensor]:
        """Where that sample of `count` lies, and whether it is near enough to the image."""
        place = self.starts + (number + 0.5) * self.width / count
        is_near = (place >= -1) & (place <= self.pixels)
        return g.clip(place, 0, self.pixels - 1), is_near

    def of_box(self, box: Size) -> "_Bins":
        starts, width = (g.narrow(x, 0, box, 1) for x in (self.starts, self.width))
        return _Bins(starts, width, self.pixels)

    def adaptive_count(self) -> Size:
        """A sample for each pixel of a single box's bins."""
        count = g.where(self.width > 0, g.elementwise("ceil", self.width), 0)
        return g.measure(count.cast(g.I64), "the number of samples in a bin")


def _read_bins(node: Node, image: Tensor, boxes: Tensor) -> list[_Bins]:
    transforms = ["half_pixel", "output_half_pixel"][:: 1 if node.opset >= 16 else -1]
    is_shifted = node.choice("coordinate_transformation_mode", transforms) == "half_pixel"
    corners = boxes * node.float("spatial_scale", 1.0) - (0.5 if is_shifted else 0)
    axes = []
    for axis, name in enumerate(("output_height", "output_width")):
        count = node.int(name, 1)
        if count < 1:
            raise QnnError(f"{name} must be positive, got {count}")
        low, high = (corners[:, at - axis, None, None] for at in (1, 3))
        width = (high - low if is_shifted else g.maximum(high - low, 1)) / count
        starts = low + node.builder.iota(count).cast(boxes.dtype)[:, None] * width
        axes.append(_Bins(starts, width, image.shape[1 + axis]))
    return axes


def _pool(
    image: Tensor, images: Tensor, bins: Sequence[_Bins], counts: Sequence[Size], is_average: bool
) -> Tensor:
    """`[boxes, height, width, C]`, from `counts` samples down and across each bin."""
    builder = image.builder
    down, across = (
        axis.sample(builder.iota(count).cast(image.dtype), count)
        for axis, count in zip(bins, counts, strict=True)
    )
    rows, near_rows = (t[..., None, None] for t in down)
    columns, near_columns = (t[:, None, None] for t in across)
    terms = _corners(image, along(images, 0, 5), [rows, columns], near_rows & near_columns)
    samples = builder.of_sizes(g.product(counts))
    if is_average:
        total = g.reduce("sum", functools.reduce(Tensor.__add__, terms), [2, 4], keepdims=False)
        return total / g.maximum(samples, 1).cast(image.dtype)
    # ONNX takes the largest weighted corner, and not the largest interpolated sample.
    y = g.reduce("max", functools.reduce(g.maximum, terms), [2, 4], keepdims=False)
    return g.where(samples > 0, y, 0)


def _checked(indices: Tensor, size: Size) -> Tensor:
    """The look-up makes an index that is out of range an error."""
    return g.gather(indices.builder.iota(size), g.where(indices < 0, size, indices))


@onnx_op("RoiAlign", since=10)
def roi_align(node: Node, x: Tensor, boxes: Tensor, batch_indices: Tensor) -> Tensor:
    check_rank(x, "the input", 4, 4)
    check_rank(batch_indices, "batch_indices", 1, 1)
    check_shape(boxes, (batch_indices.shape[0], 4), "the boxes")
    image, builder = g.channels_last(real(x)), node.builder
    bins = _read_bins(node, image, real(boxes))
    images = _checked(integers(batch_indices, "batch_indices"), x.shape[0])
    is_average, count = node.choice("mode", ["avg", "max"]) == "avg", node.int("sampling_ratio", 0)
    if count > 0:
        return g.channels_first(_pool(image, images, bins, [count] * 2, is_average)).cast(x.dtype)

    def one(box: g.Dim, _: list[Tensor]) -> g.Step:
        own = [axis.of_box(box) for axis in bins]
        counts = [axis.adaptive_count() for axis in own]
        return g.Step([], [_pool(image, g.narrow(images, 0, box, 1), own, counts, is_average)[0]])

    return g.channels_first(g.loop(builder, images.size, [], one).stacked[0]).cast(x.dtype)


def _pixels_of_bins(low: Tensor, high: Tensor, bins: int, size: Size) -> tuple[Tensor, Tensor]:
    """Along one axis of a box, `[bins, pixels]` with repeats, and which bins hold any."""
    builder = low.builder
    builder.sizes.require_at_most(1, size, "the image must not be empty")
    edges = builder.iota(bins + 1).cast(low.dtype) * (g.maximum(high - low + 1, 1) / bins)
    starts, ends = (
        g.clip((x + low).cast(g.I64), 0, size)[:, None]
        for x in (g.floor(edges[:-1]), g.elementwise("ceil", edges[1:]))
    )
    longest = g.measure(g.maximum(g.reduce("max", ends - starts, [0]), 1), "the length of a bin")
    return g.maximum(g.minimum(starts + builder.iota(longest), ends - 1), 0), starts < ends


@onnx_op("MaxRoiPool")
def max_roi_pool(node: Node, x: Tensor, boxes: Tensor) -> Tensor:
    check_rank(x, "the input", 4, 4)
    check_rank(boxes, "the boxes", 2, 2)
    check_shape(boxes, (boxes.shape[0], 5), "the boxes")
    bins = node.ints("pooled_shape")
    if len(bins) != 2 or min(bins) < 1:
        raise QnnError(f"pooled_shape must be two positive sizes, got {bins}")
    image = g.channels_last(real(x))
    pixels = image.reshape([g.product(image.shape[:-1]), image.shape[-1]])
    scaled = real(boxes)[:, 1:] * node.float("spatial_scale", 1.0)
    whole = g.floor(abs(scaled))
    whole = g.where(abs(scaled) - whole < 0.5, whole, whole + 1)  # ties go away from zero

    def one(_: list[Tensor], items: list[Tensor]) -> g.Step:
        plane, box = items
        rows, has_rows = _pixels_of_bins(box[1], box[3], bins[0], x.shape[2])
        columns, has_columns = _pixels_of_bins(box[0], box[2], bins[1], x.shape[3])
        offsets = flat_index([plane, rows[..., None, None], columns], image.shape[:-1], trusted=-1)
        y = g.reduce("max", g.gather(pixels, offsets), [1, 3], keepdims=False)
        return g.Step([], [g.where(has_rows[:, None] & has_columns, y, 0)])

    sequences = [_checked(boxes[:, 0].cast(g.I64), x.shape[0]), g.where(scaled < 0, -whole, whole)]
    return g.channels_first(g.scan([], sequences, one).stacked[0]).cast(x.dtype)


@onnx_op("DeformConv", since=19, note="1 to 3 spatial axes")
def deform_conv(
    node: Node, x: Tensor, w: Tensor, offsets: Tensor, bias: Tensor | None, mask: Tensor | None
) -> Tensor:
    check_rank(x, "the input", 3, 5)
    check_rank(w, "the weights", x.rank, x.rank)
    builder, rank, batch, channels = node.builder, x.rank - 2, x.shape[0], int(x.shape[1])
    groups, fields = node.int("group", 1), node.int("offset_group", 1)
    if min(groups, fields) < 1 or channels % fields or w.shape[1] * groups != channels:
        raise QnnError(f"cannot split {x} into {groups} groups for {w} and {fields} of offsets")
    window = read_window(node, x.shape[2:], w.static_shape[2:])
    taps, spatial = math.prod(window.shape), []
    for axis, size in enumerate(x.shape[2:]):
        span = (window.shape[axis] - 1) * window.dilations[axis] + 1
        padded = size + window.pads[axis] + window.pads[rank + axis]
        builder.sizes.require_at_most(span, padded, "the window must fit in the padded input")
        spatial.append((padded - span) // window.strides[axis] + 1)
    check_shape(offsets, (batch, fields * taps * rank, *spatial), "the offsets")

    # Each place is `[batch, outputs..., fields, taps...]`.
    shape = [batch, *spatial, fields, *window.shape]
    shifts, places = g.channels_last(real(offsets)).reshape([*shape, rank]), []
    for axis in range(rank):
        starts = along(builder.iota(spatial[axis]) * window.strides[axis], 1 + axis, len(shape))
        steps = builder.iota(window.shape[axis]) * window.dilations[axis] - window.pads[axis]
        grid = starts + along(steps, rank + 2 + axis, len(shape))
        places.append(grid.cast(shifts.dtype) + shifts[..., axis])
    image = g.channels_last(real(x).reshape([batch * fields, channels // fields, *x.shape[2:]]))
    planes = builder.iota(batch * fields).reshape([batch, *[1] * rank, fields, *[1] * rank])
    cells = functools.reduce(
        Tensor.__add__, _corners(image, planes, places, builder.constant(True))
    )
    if mask is not None:
        check_shape(mask, (batch, fields * taps, *spatial), "the mask")
        cells = cells * g.channels_last(real(mask)).reshape([*shape, 1])

    # With each channel's taps side by side, what remains is a pointwise convolution.
    cells = cells.move_axis(-1, rank + 2).reshape([batch, *spatial, channels * taps])
    y = g.conv(cells, real(w).reshape([w.shape[0], *[1] * rank, w.shape[1] * taps]), groups=groups)
    if bias is not None:
        check_bias(bias, y.shape[-1])
        y = y + real(bias)
    return g.channels_first(y).cast(x.dtype)
