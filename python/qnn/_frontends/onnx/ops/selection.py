"""Operators that pick elements, so that the size of their result depends on the data."""

import math

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.graph.detection import pick
from qnn._frontends.onnx.checks import check_rank, check_shape, integers, real, scalar
from qnn._frontends.onnx.computed import require
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op


@onnx_op("NonZero", since=9)
def non_zero(node: Node, x: Tensor) -> Tensor:
    source = x
    while source.op.name in ("broadcast", "cast") and source.dtype == source.op.operands[0].dtype:
        source = source.op.operands[0]
    if x.rank == 1 and source.value is not None and source.value.all():
        return node.builder.iota(x.size)[None]  # how old exporters count up to a size
    return g.nonzero(x)


@onnx_op("Compress", since=9)
def compress(node: Node, x: Tensor, condition: Tensor) -> Tensor:
    axis = node.int("axis", None)
    x, axis = (x.reshape([x.size]), 0) if axis is None else (x, x.axis(axis))
    check_rank(condition, "the condition", 1, 1)
    length = node.builder.sizes.smaller(condition.size, x.shape[axis])
    return g.compress(x, g.narrow(condition, 0, 0, length), axis)


def _lexical_order(rows: Tensor) -> Tensor:
    if rows.shape[1] == 1:
        return g.argsort(rows[:, 0])

    def by_column(orders: list[Tensor], columns: list[Tensor]) -> g.Step:
        return g.Step([g.gather(orders[0], g.argsort(g.gather(columns[0], orders[0])))])

    unsorted = rows.builder.iota(rows.shape[0])
    return g.scan([unsorted], [rows.transpose([1, 0])], by_column, reverse=True).carried[0]


@onnx_op("Unique", since=11)
def unique(node: Node, x: Tensor) -> list[Tensor]:
    axis = node.int("axis", None)
    x, axis = (x.reshape([x.size]), 0) if axis is None else (x, x.axis(axis))
    slices, length = x.move_axis(axis, 0), x.shape[axis]
    rows = slices.reshape([length, g.product(slices.shape[1:])])
    order, places = _lexical_order(rows), node.builder.iota(length)
    ordered = g.gather(rows, order)
    differs = ~g.equal(ordered, g.gather(ordered, g.maximum(places - 1, 0)))
    is_new = g.equal(places, 0) | g.reduce("max", differs, [1], keepdims=False)
    starts = g.flat_nonzero(is_new)
    firsts = g.gather(order, starts)
    counts = g.narrow(g.pad(starts, [0], [1], length), 0, 1, starts.size) - starts
    groups = g.gather(g.cumsum(is_new.cast(g.I64)) - 1, g.argsort(order))
    if not node.flag("sorted", True):
        arrival = g.argsort(firsts)
        firsts, counts = g.gather(firsts, arrival), g.gather(counts, arrival)
        groups = g.gather(g.argsort(arrival), groups)
    return [g.gather(x, firsts, axis), firsts, groups, counts]


def _corners(boxes: Tensor, is_centered: bool) -> Tensor:
    a, b = boxes[..., :2], boxes[..., 2:]
    if is_centered:
        return g.concat([a - b / 2, a + b / 2], -1)
    return g.concat([g.minimum(a, b), g.maximum(a, b)], -1)


@onnx_op("NonMaxSuppression", since=10)
def non_max_suppression(
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    limit: Tensor | None,
    overlap: Tensor | None,
    floor: Tensor | None,
) -> Tensor:
    """Only the boxes above the score threshold are sorted, in one row for each image and class."""
    check_rank(scores, "the scores", 3, 3)
    check_shape(boxes, (scores.shape[0], scores.shape[2], 4), "the boxes")
    builder, (batch, classes, length) = node.builder, scores.shape
    if limit is None or scores.size == 0:
        return builder.full([0, 3], 0, g.I64)
    limit = g.maximum(integers(scalar(limit, "the limit"), "the limit"), 0)
    overlap = builder.constant(0, g.F32) if overlap is None else scalar(overlap, "iou_threshold")
    require((overlap >= 0) & (overlap <= 1), "iou_threshold must be from 0 to 1")
    rows = batch * classes
    scores = real(scores).reshape([rows, length])
    if floor is None:
        counts = builder.full([rows], length, g.I64)
        candidates = g.argsort(scores, descending=True)
    else:
        counts, candidates = _ranked_above(scores, real(scalar(floor, "score_threshold")))
    width = candidates.shape[1]
    ranked = pick(real(boxes), candidates.reshape([batch, classes * width]))
    corners = _corners(ranked.reshape([rows, width, 4]), node.flag("center_point_box"))
    kept = g.flat_nonzero(g.suppress(corners, counts, overlap, limit))
    row, divisor = kept / builder.sizes.larger(width, 1), builder.sizes.larger(classes, 1)
    box = g.gather(candidates.reshape([rows * width]), kept)
    columns = [row / divisor, g.elementwise("rem", row, divisor), box]
    return g.concat([column[:, None] for column in columns], 1)


def _ranked_above(scores: Tensor, floor: Tensor) -> tuple[Tensor, Tensor]:
    """How many scores of each row pass, and their positions from the best down, then any."""
    builder, (rows, length) = scores.builder, scores.shape
    found = g.flat_nonzero(scores > floor, is_sparse=True)
    owners, ones = found / builder.sizes.larger(length, 1), builder.full([found.size, 1], 1, g.I64)
    counts = g.scatter("sum", builder.full([rows, 1], 0, g.I64), owners, ones).reshape([rows])
    most = g.maximum(g.reduce("max", counts, [0]), 0)
    slots = builder.iota(g.measure(most, "the number of candidates"))
    is_filled = slots < counts[:, None]
    places = g.gather(found, g.where(is_filled, (g.cumsum(counts) - counts)[:, None] + slots, 0))
    keys = g.where(is_filled, g.gather(scores.reshape([rows * length]), places), -math.inf)
    positions = g.where(is_filled, places - builder.iota(rows)[:, None] * length, 0)
    return counts, pick(positions, g.argsort(keys, descending=True))
