"""Operators that move elements, and resizing."""

import itertools

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.mxnet.node import Node
from qnn._frontends.mxnet.products import flatten
from qnn._frontends.mxnet.registry import mxnet_op
from qnn._support.errors import QnnError

_MAX_RESIZED = 2**20
_KEEP, _INFER, _KEEP_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4


@mxnet_op("Flatten")
def flatten_all(node: Node) -> g.Tensor:
    return flatten(node.input(0))


@mxnet_op("Reshape")
def reshape(node: Node) -> g.Tensor:
    x, codes = node.input(0), node.integers("shape")
    order = -1 if node.flag("reverse") else 1
    try:
        return x.reshape(_decode_shape(list(x.shape[::order]), codes[::order])[::order])
    except IndexError:
        raise QnnError(f"the shape {codes} does not fit {x}") from None


def _decode_shape(source: list[g.Size], codes: list[int]) -> list[g.Size]:
    """Consumes both lists."""
    shape: list[g.Size] = []
    while codes:
        code = codes.pop(0)
        if code == _KEEP:
            shape.append(source.pop(0))
        elif code == _KEEP_REST:
            shape, source = shape + source, []
        elif code == _MERGE:
            shape.append(source.pop(0) * source.pop(0))
        elif code == _SPLIT:
            size, first, second = source.pop(0), codes.pop(0), codes.pop(0)
            shape.append(size // second if first == _INFER and second > 0 else first)
            shape.append(size // first if second == _INFER and first > 0 else second)
        else:
            shape.append(code)
            del source[:1]
    return shape


@mxnet_op("reshape_like")
def reshape_like(node: Node) -> g.Tensor:
    def part(side: str) -> slice:
        ends = [f"{side}_begin", f"{side}_end"]
        return slice(*(node.integer(key) if node.has(key) else None for key in ends))

    shape = list(node.input(0).shape)
    shape[part("lhs")] = node.input(1).shape[part("rhs")]
    return node.input(0).reshape(shape)


@mxnet_op("transpose")
def transpose(node: Node) -> g.Tensor:
    x = node.input(0)
    return x.transpose(node.integers("axes", range(x.rank)[::-1]))


@mxnet_op("SwapAxis")
def swap_axes(node: Node) -> g.Tensor:
    x = node.input(0)
    order, a, b = (
        list(range(x.rank)),
        x.axis(node.integer("dim1", 0)),
        x.axis(node.integer("dim2", 0)),
    )
    order[a], order[b] = b, a
    return x.transpose(order)


@mxnet_op("expand_dims")
def expand_dims(node: Node) -> g.Tensor:
    return node.input(0).unsqueeze([node.integer("axis")])


@mxnet_op("squeeze")
def squeeze(node: Node) -> g.Tensor:
    x = node.input(0)
    y = x.squeeze(node.integers("axis") or [i for i, n in enumerate(x.static_shape) if n == 1])
    return y if y.rank else y.reshape([1])


@mxnet_op("Concat")
def concat(node: Node) -> g.Tensor:
    return g.concat(node.inputs, node.integer("dim", 1))


@mxnet_op("SliceChannel")
def split(node: Node) -> list[g.Tensor]:
    x, count = node.input(0), node.integer("num_outputs")
    axis = x.axis(node.integer("axis", 1))
    if not 0 < count <= 2**16:
        raise QnnError(f"cannot split {x} into {count} parts")
    parts = g.split(x, axis, [x.shape[axis] // count] * count)
    return [part.squeeze([axis]) for part in parts] if node.flag("squeeze_axis") else parts


@mxnet_op("slice")
def slice_(node: Node) -> g.Tensor:
    x, ranges = node.input(0), (node.bounds(key) for key in ("begin", "end", "step"))
    for axis, (start, stop, step) in enumerate(itertools.zip_longest(*ranges)):
        x = g.slice_axis(x, axis, start, stop, 1 if step is None else step)
    return x


@mxnet_op("slice_axis")
def slice_axis(node: Node) -> g.Tensor:
    stop = node.integer("end") if node.has("end") else None
    return g.slice_axis(node.input(0), node.integer("axis"), node.integer("begin"), stop)


@mxnet_op("slice_like")
def slice_like(node: Node) -> g.Tensor:
    x, like = node.input(0), node.input(1)
    for axis in g.normalize_axes(node.integers("axes", range(x.rank)), x.rank):
        x = g.narrow(x, axis, 0, like.shape[like.axis(axis)])
    return x


def _repeat(x: g.Tensor, axis: int, count: int, whole: bool = False) -> g.Tensor:
    """Repeats each element along the axis, or the `whole` of it."""
    shape, position = list(x.shape), axis if whole else axis + 1
    repeated = x.unsqueeze([position]).broadcast_to([*shape[:position], count, *shape[position:]])
    shape[axis] *= count
    return repeated.reshape(shape)


@mxnet_op("repeat")
def repeat(node: Node) -> g.Tensor:
    x = node.input(0) if node.has("axis") else node.input(0).reshape([-1])
    return _repeat(x, x.axis(node.integer("axis", 0)), node.integer("repeats"))


@mxnet_op("tile")
def tile(node: Node) -> g.Tensor:
    x, counts = node.input(0), node.integers("reps")
    x = x.unsqueeze(range(len(counts) - x.rank))
    for axis, count in enumerate(counts, x.rank - len(counts)):
        x = _repeat(x, axis, count, whole=True)
    return x


@mxnet_op("Pad")
def pad(node: Node) -> g.Tensor:
    x, amounts = node.input(0), node.integers("pad_width")
    mode = node.choice("mode", ("constant", "edge", "reflect"))
    if len(amounts) != 2 * x.rank or not all(0 <= n <= _MAX_RESIZED for n in amounts):
        raise QnnError(f"pad_width {amounts} does not fit {x}")
    if mode == "constant":
        value = node.builder.constant(node.number("constant_value", 0), g.F64).cast(x.dtype)
        return g.pad(x, amounts[::2], amounts[1::2], value)
    for axis, (low, high) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        if low or high:
            last = int(x.shape[axis]) - 1
            cells = np.arange(-low, last + 1 + high)
            cells = np.clip(cells, 0, last) if mode == "edge" else last - abs(last - abs(cells))
            x = g.gather(x, node.builder.constant(cells), axis)
    return x


@mxnet_op("UpSampling", note="nearest, of one input")
def upsampling(node: Node) -> g.Tensor:
    node.choice("sample_type", ("nearest",))
    x, scale = node.input(0), node.integer("scale")
    if len(node.inputs) != 1 or x.rank != 4:
        raise QnnError("only a single input of rank 4 is supported")
    return _repeat(_repeat(x, 2, scale), 3, scale)


@mxnet_op("_contrib_BilinearResize2D", note="modes `size` and `like`")
def resize_bilinear(node: Node) -> g.Tensor:
    x, mode = node.input(0), node.choice("mode", ("size", "like"), "size")
    for axis, key in ((2, "height"), (3, "width")):
        source = x.shape[x.axis(axis)]
        target: g.Size = node.integer(key, 1)
        if mode == "like":
            target = node.input(1).shape[node.input(1).axis(axis)]
        elif node.has("scale_height"):
            scale = float(np.float32(node.number(f"scale_{key}", node.number("scale_height"))))
            product = (x.builder.operand(source, g.F64) * scale).cast(g.F32)
            target = g.measure(product.cast(g.I64), f"the new {key}")
        what = f"cannot resize {x} to a {key} of {target}"
        if x.rank != 4:
            raise QnnError(what)
        for small, large in ((1, source), (1, target), (target, _MAX_RESIZED)):
            x.builder.sizes.require_at_most(small, large, what)
        x = _interpolate(x, axis, target, node.flag("align_corners", True))
    return x


def _interpolate(x: g.Tensor, axis: int, length: g.Size, align_corners: bool) -> g.Tensor:
    builder, size = x.builder, x.shape[axis]
    source, target = builder.operand(size, g.F64), builder.operand(length, g.F64)
    cells = builder.iota(length).cast(g.F64)
    if align_corners:
        positions = cells * ((source - 1) / g.maximum(target - 1, 1))
    else:
        centers = g.maximum((cells + 0.5) * (source / target) - 0.5, 0)
        positions = g.where(g.equal(target, 1), 0, centers)
    before = positions.cast(g.I64)
    weight = (positions - before.cast(g.F64)).reshape([length, *[1] * (3 - axis)])
    low, high = (
        g.gather(x, builder.settled(g.minimum(before + step, size - 1)), axis) for step in (0, 1)
    )
    return low * (1 - weight).cast(x.dtype) + high * weight.cast(x.dtype)
