"""Non-maximum suppression, and the tail of TensorFlow's SSD detectors. Spare results are zeros."""

from collections.abc import Sequence

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph.detection import below, chosen_first, count, pick, ranked
from qnn._frontends.graph.positions import arg_extreme, positions
from qnn._frontends.graph.selection import suppress
from qnn._frontends.tflite.custom_options import custom_option
from qnn._frontends.tflite.node import Node, Value
from qnn._frontends.tflite.registry import FLOAT, Types, tflite_op
from qnn._support.errors import QnnError

_MAX_RESULTS = 2**20


def _first(x: g.Tensor, length: int) -> g.Tensor:
    """Cuts or pads each row to `length`."""
    return g.pad(x, [0, 0], [0, length - int(x.shape[1])])


def _survivors(
    boxes: g.Tensor, scores: g.Tensor, is_valid: g.Tensor, overlap: g.Operand, limit: int
) -> tuple[g.Tensor, g.Tensor]:
    """For each row of `scores`, `limit` positions in `boxes`, and which of those were kept."""
    order = ranked(scores, is_valid)
    is_kept = suppress(g.gather(boxes, order), count(is_valid), overlap, limit)
    places = _first(chosen_first(is_kept), limit)
    return pick(order, places), boxes.builder.iota(limit) < count(is_kept)[:, None]


def _overlaps(sides: Sequence[g.Tensor], chosen: g.Tensor) -> g.Tensor:
    """Each box's intersection over union with the chosen one."""

    def area(top: g.Tensor, left: g.Tensor, bottom: g.Tensor, right: g.Tensor) -> g.Tensor:
        return g.relu(bottom - top) * g.relu(right - left)

    own = [g.gather(side, chosen) for side in sides]
    shared = area(*map(g.maximum, sides[:2], own[:2]), *map(g.minimum, sides[2:], own[2:]))
    return g.where(shared > 0, shared / (area(*sides) + area(*own) - shared), 0)


def _soft_suppression(
    boxes: g.Tensor, scores: g.Tensor, least: g.Tensor, overlap: g.Operand, limit: int, sigma: float
) -> list[g.Tensor]:
    """Each chosen box lowers the scores of those that it overlaps."""
    builder, sides = boxes.builder, [boxes[:, side] for side in range(4)]

    def step(_: g.Dim, carried: list[g.Tensor]) -> g.Step:
        current, is_left = carried
        # A negative score rises instead, which the oracle notices only when its turn has come.
        keys = g.where(is_left, g.minimum(current, scores), -np.inf)
        best = arg_extreme("max", keys, 0).reshape([])
        shared = _overlaps(sides, best)
        lowered = current * g.exp(shared * (-0.5 / sigma) * shared)
        is_left &= ~(shared > overlap) & (lowered > least) & ~g.equal(positions(scores, 0), best)
        return g.Step([lowered, is_left], [best, g.gather(current, best)], count(is_left) > 0)

    is_valid = scores > least
    looped = g.loop(builder, limit, [scores, is_valid], step, count(is_valid) > 0)
    places, found = (g.pad(x, [0], [limit - looped.iterations]) for x in looped.stacked)
    return [places.cast(g.I32), found, builder.of_sizes(looped.iterations).cast(g.I32)]


@tflite_op("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", types=FLOAT)
def non_max_suppression(node: Node) -> list[g.Tensor]:
    boxes, scores, (limit,) = node.tensor(0, rank=2), node.tensor(1, rank=1), node.integers(2, 1)
    has_scores = node.kind.endswith("5")
    sigma = node.builder.evaluate(node.tensor(5).reshape([]), "sigma").item() if has_scores else 0
    if not sigma >= 0:
        raise QnnError(f"soft_nms_sigma must not be negative, got {sigma}")
    if not 0 <= limit <= _MAX_RESULTS:
        raise QnnError(f"the number of results must be from 0 to 2^20, got {limit}")
    first, second = boxes[:, :2], boxes[:, 2:]
    corners = g.concat([g.minimum(first, second), g.maximum(first, second)], 1)
    overlap = below(node.builder.evaluate(node.tensor(3).reshape([]), "iou_threshold").item())
    least = node.tensor(4).reshape([])
    if sigma > 0:
        return _soft_suppression(corners, scores, least, overlap, limit, sigma)
    places, is_kept = _survivors(corners, scores[None], scores[None] > least, overlap, limit)
    results = [g.where(is_kept, places, 0)[0].cast(g.I32), count(is_kept)[0].cast(g.I32)]
    if has_scores:
        results.insert(1, g.where(is_kept, g.gather(scores, places), 0)[0])
    return results


def _real(x: Value) -> g.Tensor:
    return x.tensor if x.dtype == g.F32 else g.dequantize(x.tensor, x.scale, x.zero_point)


def _decode(node: Node) -> g.Tensor:
    """From offsets to anchors `(y, x, height, width)`, to corners. The reference uses doubles."""
    offsets = _real(node.input(0, rank=3)).squeeze([0]).cast(g.F64)
    anchors = _real(node.input(2, rank=2)).cast(g.F64)
    offsets = g.narrow(offsets, 1, 0, 4) / node.builder.constant(
        [custom_option(node, f"{axis}_scale", float) for axis in "yxhw"], g.F64
    )
    centers = (offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]).cast(g.F32)
    halves = (g.exp(offsets[:, 2:]) * 0.5 * anchors[:, 2:]).cast(g.F32)
    return g.concat([centers - halves, centers + halves], 1)


@tflite_op("TFLite_Detection_PostProcess", types=Types((g.I8, g.U8, g.F32)), is_custom=True)
def detect(node: Node) -> list[g.Tensor]:
    boxes, scores = _decode(node), _real(node.input(1, rank=3)).squeeze([0])
    classes, limit = (
        custom_option(node, "num_classes", int),
        custom_option(node, "max_detections", int),
    )
    labels = custom_option(node, "max_classes_per_detection", int)
    per_class = min(custom_option(node, "detections_per_class", int, 100), limit)
    least, overlap = (
        custom_option(node, "nms_score_threshold", float),
        custom_option(node, "nms_iou_threshold", float),
    )
    if min(classes, labels, per_class) < 1 or limit * labels > _MAX_RESULTS or not 0 < overlap <= 1:
        raise QnnError("its counts or its overlap threshold are out of range; convert it again")
    if int(scores.shape[1]) - classes not in (0, 1):
        raise QnnError(f"the scores {scores} do not fit {classes} classes and a background")
    node.builder.sizes.same(boxes.shape[0], scores.shape[0], "each box needs a row of scores")
    scores = scores[:, -classes:]

    if custom_option(node, "use_regular_nms", int, False):
        by_class = scores.transpose([1, 0])
        places, is_kept = _survivors(boxes, by_class, by_class >= least, overlap, per_class)
        found, is_kept = pick(by_class, places).reshape([1, -1]), is_kept.reshape([1, -1])
        best = _first(ranked(found, is_kept), limit)
        number = g.minimum(count(is_kept), limit)
        places, ids, found = (
            pick(places.reshape([1, -1]), best),
            best / per_class,
            pick(found, best),
        )
        is_filled = node.builder.iota(limit)[None] < number
    else:
        tops = g.reduce("max", scores, [1]).reshape([1, -1])
        places, is_kept = _survivors(boxes, tops, tops >= least, overlap, limit)
        rows, number = g.gather(scores, places[0]), count(is_kept)
        ids = _first(g.argsort(rows, descending=True), labels)
        found, is_filled = (
            pick(rows, ids),
            is_kept[0, :, None] & (node.builder.iota(labels) < classes),
        )
        places = places[0, :, None].broadcast_to(ids.shape)

    places, ids, found, is_filled = (
        _first(x.reshape([1, -1]), limit * labels) for x in (places, ids, found, is_filled)
    )
    return [
        g.where(is_filled[..., None], g.gather(boxes, places), 0),
        g.where(is_filled, ids, 0).cast(g.F32),
        g.where(is_filled, found, 0),
        number.cast(g.F32),
    ]
