"""SSD's tail: anchors, the decoding of boxes, and non-maximum suppression."""

from collections.abc import Sequence

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import detection
from qnn._frontends.graph.detection import chosen_first, count, pick, ranked
from qnn._frontends.graph.selection import suppress
from qnn._frontends.mxnet.node import Node
from qnn._frontends.mxnet.registry import mxnet_op
from qnn._support.errors import QnnError

_FORMATS = ("corner", "center")


def _boxes(x: g.Tensor, what: str) -> g.Tensor:
    if x.dtype != g.F32 or x.rank != 3 or x.shape[2] != 4:
        raise QnnError(f"{what} must be float32 of shape [batch, count, 4], got {x}")
    return x


def _to_corners(boxes: g.Tensor) -> g.Tensor:
    centers, halves = boxes[..., :2], boxes[..., 2:] / 2
    return g.concat([centers - halves, centers + halves], -1)


def _to_centers(boxes: g.Tensor) -> g.Tensor:
    low, high = boxes[..., :2], boxes[..., 2:]
    return g.concat([(low + high) / 2, high - low], -1)


def _decode(
    offsets: g.Tensor, anchors: g.Tensor, factors: Sequence[float], most: float = 0
) -> g.Tensor:
    """`anchors` are centers and sizes. A positive `most` limits the logarithm of the growth."""
    offsets, sizes = offsets * np.array(factors, np.float32), anchors[..., 2:]
    growth = g.minimum(offsets[..., 2:], most) if most > 0 else offsets[..., 2:]
    centers = offsets[..., :2] * sizes + anchors[..., :2]
    return _to_corners(g.concat([centers, g.exp(growth) * sizes], -1))


def _suppress(
    node: Node, boxes: g.Tensor, ids: g.Tensor | None, is_valid: g.Tensor, overlap: np.float32
) -> g.Tensor:
    if ids is None or node.flag("force_suppress"):
        return suppress(boxes, count(is_valid), overlap, boxes.shape[1])
    return detection.suppress_within_classes(boxes, ids, is_valid, overlap)


@mxnet_op("_contrib_MultiBoxPrior")
def anchors_of(node: Node) -> g.Tensor:
    """Each cell has every size at the first ratio, and then the first size at the other ratios."""
    x, iota = node.input(0), node.builder.iota
    if x.rank != 4 or 0 in x.shape[2:]:
        raise QnnError(f"the input must be a batch of images, got {x}")
    height, width = (np.float32(int(size)) for size in x.shape[2:])
    sizes, ratios = node.numbers("sizes", [1]), node.numbers("ratios", [1])
    steps, offsets = node.numbers("steps", [-1, -1], 2), node.numbers("offsets", [0.5, 0.5], 2)
    if min(ratios) <= 0:
        raise QnnError(f"the ratios must be positive, got {ratios}")
    steps = [1 / height, 1 / width] if min(steps) <= 0 else steps
    extents = np.array(sizes + sizes[:1] * (len(ratios) - 1), np.float32)
    roots = np.sqrt(np.array(ratios[:1] * len(sizes) + ratios[1:], np.float32))
    halves = np.stack([extents * height / width * roots / 2, extents / roots / 2], -1)
    rows, columns = ((iota(x.shape[2 + i]).cast(g.F32) + offsets[i]) * steps[i] for i in (0, 1))
    centers = g.where(g.equal(iota(2), 0), columns[:, None, None], rows[:, None, None, None])
    boxes = g.concat([centers - halves, centers + halves], -1).reshape([1, -1, 4])
    return g.clip(boxes, 0, 1) if node.flag("clip") else boxes


@mxnet_op("_contrib_box_decode")
def decode(node: Node) -> g.Tensor:
    offsets, anchors = _boxes(node.input(0), "the offsets"), _boxes(node.input(1), "the anchors")
    if node.choice("format", _FORMATS, "center") == "corner":
        sizes = anchors[..., 2:] - anchors[..., :2]
        anchors = g.concat([anchors[..., :2] + sizes * 0.5, sizes], -1)
    factors = [node.number(f"std{index}", 1) for index in range(4)]
    return _decode(offsets, anchors, factors, node.number("clip", -1))


@mxnet_op("_contrib_box_nms")
def box_nms(node: Node) -> g.Tensor:
    """The surviving rows come first, from the best down, and the rest hold -1."""
    x, top, start = node.input(0), node.integer("topk", -1), node.integer("coord_start", 2)
    if x.dtype != g.F32 or x.rank < 2:
        raise QnnError(f"the input must be float32 rows, got {x}")
    if top == 0 or x.size == 0:
        return x
    *outer, length, width = x.shape
    rows = x.reshape([g.product(outer), length, width])

    def column(table: g.Tensor, key: str, default: int) -> g.Tensor:
        return g.narrow(table, 2, node.integer(key, default), 1).squeeze([2])

    scores, has_ids = column(rows, "score_index", 1), node.integer("id_index", -1) >= 0
    is_valid = scores > node.number("valid_thresh", 0)
    if has_ids:
        is_valid &= ~g.equal(column(rows, "id_index", -1), node.integer("background_id", -1))
    order = ranked(scores, is_valid)
    order = order if top < 0 else g.narrow(order, 1, 0, min(top, int(length)))
    rows, is_valid = pick(rows, order), pick(is_valid, order)

    given, wanted = (node.choice(key, _FORMATS, "corner") for key in ("in_format", "out_format"))
    boxes, ids = g.narrow(rows, 2, start, 4), column(rows, "id_index", -1) if has_ids else None
    corners = boxes if given == "corner" else _to_corners(boxes)
    is_kept = _suppress(
        node, corners, ids, is_valid, np.float32(node.number("overlap_thresh", 0.5))
    )
    if given != wanted:  # MXNet takes a box that starts with a negative number for a spare row
        boxes = g.where(
            boxes[..., :1] < 0, boxes, corners if given == "center" else _to_centers(boxes)
        )
        rows = g.concat([rows[..., :start], boxes, rows[..., start + 4 :]], -1)
    rows = pick(g.where(is_kept[..., None], rows, -1), chosen_first(is_kept))
    return g.pad(rows, [0, 0, 0], [0, length - rows.shape[1], 0], -1).reshape(x.shape)


@mxnet_op("_contrib_MultiBoxDetection")
def detect(node: Node) -> g.Tensor:
    """Rows of a class, a score and a box. A suppressed row keeps its place, with the class -1."""
    probabilities, anchors = node.input(0), _boxes(node.input(2), "the anchors")
    if probabilities.dtype != g.F32 or probabilities.rank != 3 or int(probabilities.shape[1]) < 2:
        raise QnnError(f"the scores must be float32 [batch, classes, anchors], got {probabilities}")
    (batch, classes, length), iota = probabilities.shape, node.builder.iota
    offsets = _boxes(node.input(1).reshape([batch, length, 4]), "the offsets")
    boxes = _decode(
        offsets, _to_centers(anchors), node.numbers("variances", [0.1, 0.1, 0.2, 0.2], 4)
    )
    boxes = g.clip(boxes, 0, 1) if node.flag("clip", True) else boxes
    foreground = probabilities.move_axis(1, 2)[..., 1:]
    scores = g.reduce("max", foreground, [2])
    ids = g.reduce("min", g.where(g.equal(foreground, scores), iota(classes - 1), classes), [2])
    is_valid = (scores[..., 0] >= node.number("threshold", 0.01)) & (scores[..., 0] > -1)
    rows = g.where(is_valid[..., None], g.concat([ids.cast(g.F32), scores, boxes], 2), -1)
    packed, overlap = pick(rows, chosen_first(is_valid)), node.number("nms_threshold", 0.5)
    if not 0 < overlap <= 1:
        return packed
    top, order = node.integer("nms_topk", -1), ranked(scores[..., 0], is_valid)
    order = order if top <= 0 else g.narrow(order, 1, 0, min(top, int(length)))
    rows, is_valid = pick(rows, order), pick(is_valid, order)
    is_kept = _suppress(node, rows[..., 2:], rows[..., 0], is_valid, detection.below(overlap))
    spare = length - order.shape[1]
    rows = g.concat([rows, g.narrow(packed, 1, order.shape[1], spare)], 1)
    is_kept = g.pad(is_kept, [0, 0], [0, spare])
    return g.where(is_kept[..., None] | (iota(6) > 0), rows, -1)
