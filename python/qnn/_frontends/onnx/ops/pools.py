"""Pooling."""

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.graph.positions import flat_index, positions
from qnn._frontends.onnx.checks import check_rank, check_shape, check_table, integers, real
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._frontends.onnx.windows import Window, read_window
from qnn._support.errors import QnnError


def _window(node: Node, x: Tensor) -> Window:
    check_rank(x, "the input", 3)
    return read_window(node, x.shape[2:])


def _pool(combiner: str, x: Tensor, window: Window) -> Tensor:
    return g.channels_first(window.pool(combiner, g.channels_last(x)))


@onnx_op("MaxPool")
def max_pool(node: Node, x: Tensor) -> list[Tensor]:
    if x.dtype == g.BOOL:
        raise QnnError("cannot pool bool; cast it first")
    window = _window(node, x)
    y = _pool("max", x, window)
    if not node.wants(1):
        return [y]
    return [y, _indices_of_maxima(x, y, window, node.flag("storage_order"))]


def _indices_of_maxima(x: Tensor, y: Tensor, window: Window, column_major: bool) -> Tensor:
    """The offset into `x` of the first element of each window that equals its maximum."""
    builder, spatial = x.builder, x.shape[2:]
    cells, offsets, is_inside = x, builder.constant(0, g.I64), builder.constant(True)
    rank = len(spatial)
    for axis, size in enumerate(spatial):
        check_table(y.shape[2 + axis] * window.shape[axis], "finding the maxima")
        starts = builder.iota(y.shape[2 + axis]) * window.strides[axis] - window.pads[axis]
        table = starts.unsqueeze([1]) + builder.iota(window.shape[axis]) * window.dilations[axis]
        cells = g.gather(cells, builder.settled(g.clip(table, 0, size - 1)), 2 + 2 * axis)
        table = table.reshape(table.shape + (1, 1) * (rank - axis - 1))
        offsets, is_inside = offsets * size + table, is_inside & ((table >= 0) & (table < size))
    taps = list(range(3, cells.rank, 2))
    is_best = g.equal(cells, y.unsqueeze(taps)) | ~g.equal(cells, cells)
    area = g.product(spatial)
    first = g.reduce("min", g.where(is_best & is_inside, offsets, area - 1), taps, keepdims=False)
    if column_major:
        rest, first = first, builder.constant(0, g.I64)
        for size in reversed(spatial):
            first, rest = first * size + g.elementwise("rem", rest, size), rest / size
    return (positions(y, 0) * y.shape[1] + positions(y, 1)) * area + first


@onnx_op("MaxUnpool", since=9)
def max_unpool(node: Node, x: Tensor, indices: Tensor, output_shape: Tensor | None) -> Tensor:
    window, rank = _window(node, x), x.rank - 2
    check_shape(indices, x.shape, "the indices")
    shape = list(x.shape)
    for axis, (size, stride) in enumerate(zip(window.shape, window.strides, strict=True)):
        padding = window.pads[axis] + window.pads[rank + axis]
        shape[2 + axis] = (shape[2 + axis] - 1) * stride + size - padding
    if output_shape is not None:
        shape = node.sizes_of(output_shape, "output_shape")
        if len(shape) != x.rank:
            raise QnnError(f"output_shape must have {x.rank} sizes, got {g.format_shape(shape)}")
    g.check_shape(shape)
    total = g.product(shape)
    offsets = flat_index([integers(indices, "indices").reshape([x.size])], [total])
    zeros = node.builder.full([total, 1], 0, x.dtype)
    return g.scatter("replace", zeros, offsets, x.reshape([x.size, 1])).reshape(shape)


@onnx_op("AveragePool")
def average_pool(node: Node, x: Tensor) -> Tensor:
    window = _window(node, x)
    y = g.average_pool(
        g.channels_last(real(x)),
        window.shape,
        strides=window.strides,
        dilations=window.dilations,
        pads=window.pads,
        counted_pads=window.declared_pads if node.flag("count_include_pad") else None,
    )
    return g.channels_first(y).cast(x.dtype)


def _spatial_axes(x: Tensor) -> range:
    check_rank(x, "the input", 2)
    return range(2, x.rank)


@onnx_op("GlobalAveragePool")
def global_average_pool(node: Node, x: Tensor) -> Tensor:
    return g.mean(real(x), _spatial_axes(x), spatial=True).cast(x.dtype)


@onnx_op("GlobalMaxPool")
def global_max_pool(node: Node, x: Tensor) -> Tensor:
    return g.reduce("max", x, _spatial_axes(x), spatial=True)


@onnx_op("LpPool", "GlobalLpPool", since=2)
def lp_pool(node: Node, x: Tensor) -> Tensor:
    p, y = node.int("p", 2), abs(real(x))
    if p < 1:
        raise QnnError(f"p must be positive, got {p}")
    y = y if p == 1 else y * y if p == 2 else g.elementwise("pow", y, p)
    if node.op_type == "LpPool":
        y = _pool("sum", y, _window(node, x))
    else:
        y = g.reduce("sum", y, _spatial_axes(x), spatial=True)
    return (y if p == 1 else g.sqrt(y) if p == 2 else g.elementwise("pow", y, 1 / p)).cast(x.dtype)
