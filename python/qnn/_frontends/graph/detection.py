"""What detectors' tails share: ranking candidates, and suppressing them class by class."""

import numpy as np

from qnn._frontends.graph.arithmetic import argsort, cumsum, equal, minimum, reduce, where
from qnn._frontends.graph.dtypes import I64
from qnn._frontends.graph.movement import gather, narrow, pad, scatter
from qnn._frontends.graph.selection import flat_nonzero, suppress
from qnn._frontends.graph.tensor import Tensor

_NO_CLASS = 2**63 - 1


def pick(x: Tensor, order: Tensor) -> Tensor:
    """`x[b, order[b, i]]`, for `x` of shape `[B, N, ...]`."""
    batch, length, *rest = x.shape
    offsets = order + x.builder.iota(batch)[:, None] * length
    return gather(x.reshape([batch * length, *rest]), offsets)


def ranked(scores: Tensor, is_valid: Tensor) -> Tensor:
    """The positions of each row's valid scores from the best down, stably, and then the others."""
    lowest = np.finfo(np.float32).min
    return argsort(
        where(is_valid, where(scores > lowest, scores, lowest), -np.inf), descending=True
    )


def chosen_first(is_chosen: Tensor) -> Tensor:
    """The positions of each row's true elements in their order, and then the others."""
    return argsort(~is_chosen)


def count(is_chosen: Tensor) -> Tensor:
    return reduce("sum", is_chosen.cast(I64), [-1], keepdims=False)


def below(threshold: float) -> np.float32:
    """The threshold with which "greater" means "greater or equal"."""
    return np.nextafter(np.float32(threshold), np.float32(-np.inf))


def suppress_within_classes(
    boxes: Tensor, classes: Tensor, is_valid: Tensor, threshold: float | np.float32
) -> Tensor:
    """Like `suppress`, but a box suppresses only those of its own class.

    Each class of each image becomes a row of its own. Moving the classes apart in the plane would
    be simpler, but would round the coordinates.
    """
    builder, (batch, length) = boxes.builder, classes.shape
    total = batch * length
    keys = where(is_valid, classes.cast(I64), _NO_CLASS)
    order = argsort(keys)
    keys = pick(keys, order)
    is_new = equal(builder.iota(length), 0) | ~equal(keys, pad(keys, [0, 1], [0, -1]))
    starts, rows = flat_nonzero(is_new), cumsum(is_new.cast(I64).reshape([total])) - 1
    members = (keys < _NO_CLASS).cast(I64).reshape([total, 1])
    counts = scatter("sum", builder.full([total, 1], 0, I64), rows, members).reshape([total])
    places = minimum(starts[:, None] + builder.iota(length), total - 1)
    grouped = gather(pick(boxes, order).reshape([total, 4]), places)
    is_kept = suppress(grouped, narrow(counts, 0, 0, starts.size), threshold, length)
    offsets = rows * length + builder.iota(total) - gather(starts, rows)
    is_kept = gather(is_kept.reshape([is_kept.size]), offsets).reshape([batch, length])
    return pick(is_kept, argsort(order))
