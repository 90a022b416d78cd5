"""Reading and writing at positions that are data. An index out of range is an error."""

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph.positions import along, flat_index, gather_elements, positions
from qnn._frontends.graph.ranking import first_sorted
from qnn._frontends.graph.selection import flat_nonzero, nonzero
from qnn._frontends.tflite.node import Node
from qnn._frontends.tflite.registry import NUMBER, PLAIN, tflite_op
from qnn._support.errors import QnnError

_SEGMENT_COMBINERS = {"SUM": "sum", "PROD": "product", "MAX": "max", "MIN": "min"}


def _indices(node: Node, index: int) -> g.Tensor:
    if not g.is_integer(node.tensor(index).dtype):
        raise QnnError(f"indices must be integers, got {node.tensor(index)}")
    return node.tensor(index).cast(g.I64)


def _rows(x: g.Tensor, indices: g.Tensor) -> tuple[g.Tensor, g.Tensor]:
    """`x` with the axes that the tuples of `indices` address merged, and offsets along that."""
    depth = int(indices.shape[indices.axis(-1)])
    if not 0 < depth <= x.rank:
        raise QnnError(f"the indices {indices} do not fit {x}")
    offsets = flat_index([indices[..., axis] for axis in range(depth)], x.shape[:depth])
    return x.reshape([g.product(x.shape[:depth]), *x.shape[depth:]]), offsets


def _scatter(combiner: str, rows: g.Tensor, offsets: g.Tensor, updates: g.Tensor) -> g.Tensor:
    count, width = offsets.size, g.product(rows.shape[1:])
    updates = updates.broadcast_to([*offsets.shape, *rows.shape[1:]]).reshape([count, width])
    matrix = rows.reshape([rows.shape[0], width])
    return g.scatter(combiner, matrix, offsets.reshape([count]), updates).reshape(rows.shape)


@tflite_op("GATHER", by_parts=True)
def gather(node: Node) -> g.Tensor:
    x, indices, batch = node.tensor(0), node.tensor(1), node.option("BatchDims")
    axis, batch = x.axis(node.option("Axis")), batch + indices.rank if batch < 0 else batch
    if batch == 0:
        return g.gather(x, indices, axis)
    if not 0 < batch <= min(axis, indices.rank):
        raise QnnError(f"{batch} batch axes do not fit axis {axis} of {x}, or {indices}")
    what = "the data and the indices must have the same batch sizes"
    node.builder.sizes.same_shape(x.shape[:batch], indices.shape[:batch], what)
    indices = _indices(node, 1).unsqueeze(range(batch, axis))
    outer = [along(node.builder.iota(x.shape[i]), i, indices.rank) for i in range(axis)]
    offsets = flat_index([*outer, indices], x.shape[: axis + 1], trusted=(1 << axis) - 1)
    return g.gather(x.reshape([g.product(x.shape[: axis + 1]), *x.shape[axis + 1 :]]), offsets)


@tflite_op("GATHER_ND", by_parts=True)
def gather_slices(node: Node) -> g.Tensor:
    return g.gather(*_rows(node.tensor(0), _indices(node, 1)))


@tflite_op("SCATTER_ND", data_input=1)
def scatter_slices(node: Node) -> g.Tensor:
    updates, shape = node.tensor(1), node.sizes(2)
    rows, offsets = _rows(node.builder.full(shape, 0, updates.dtype), _indices(node, 0))
    return _scatter("sum", rows, offsets, updates).reshape(shape)


@tflite_op("SPARSE_TO_DENSE", data_input=2)
def sparse_to_dense(node: Node) -> g.Tensor:
    indices, shape = _indices(node, 0), node.sizes(1)
    indices = indices if indices.rank == 2 else indices.reshape([indices.size, 1])
    rows, offsets = _rows(node.tensor(3).reshape([]).broadcast_to(shape), indices)
    return _scatter("replace", rows, offsets, node.tensor(2)).reshape(shape)


@tflite_op("SEGMENT_SUM", *(f"UNSORTED_SEGMENT_{name}" for name in _SEGMENT_COMBINERS), types=PLAIN)
def reduce_segments(node: Node) -> g.Tensor:
    x, segments = node.tensor(0), _indices(node, 1)
    combiner = _SEGMENT_COMBINERS[node.kind.rpartition("_")[2]]
    if node.kind == "SEGMENT_SUM":
        count: g.Size = int(node.builder.evaluate(segments, "the segments").max(initial=-1)) + 1
    else:
        (count,) = node.sizes(2, count=1)
    limits = np.finfo(x.dtype) if x.dtype == g.F32 else np.iinfo(x.dtype)
    start = {"sum": 0, "product": 1, "max": limits.min, "min": limits.max}[combiner]
    # Negative segments go to a first row that is dropped.
    rows = node.builder.full([count + 1, *x.shape[segments.rank :]], start, x.dtype)
    return g.narrow(_scatter(combiner, rows, g.maximum(segments + 1, 0), x), 0, 1, count)


@tflite_op("DYNAMIC_UPDATE_SLICE")
def update_slice(node: Node) -> g.Tensor:
    """The starts are moved so that the update fits."""
    x, starts = node.tensor(0), _indices(node, 2).reshape([-1])
    update = node.tensor(1, rank=x.rank)
    for size, length in zip(x.shape, update.shape, strict=True):
        node.builder.sizes.require_at_most(length, size, "the update must fit in the operand")
    depth = max((i + 1 for i in range(x.rank) if update.shape[i] != x.shape[i]), default=0)
    if depth == 0:
        return update
    coordinates = [
        along(node.builder.iota(update.shape[axis]), axis, depth)
        + g.clip(starts[axis], 0, x.shape[axis] - update.shape[axis])
        for axis in range(depth)
    ]
    rows = x.reshape([g.product(x.shape[:depth]), *x.shape[depth:]])
    offsets = flat_index(coordinates, x.shape[:depth], trusted=-1)
    return _scatter("replace", rows, offsets, update).reshape(x.shape)


@tflite_op("REVERSE_SEQUENCE")
def reverse_sequence(node: Node) -> g.Tensor:
    x, lengths = node.tensor(0), _indices(node, 1)
    axis, batch = g.normalize_axes([node.option("SeqDim"), node.option("BatchDim")], x.rank)
    steps, lengths = positions(x, axis), along(lengths, batch, x.rank)
    sources = g.where(steps < lengths, lengths - 1 - steps, steps)
    return gather_elements(x, sources.broadcast_to(x.shape), axis)


@tflite_op("TOPK_V2", types=NUMBER)
def top_k(node: Node) -> list[g.Tensor]:
    """The first of equal elements comes first, and NaN comes last."""
    x, (count,) = node.tensor(0), node.sizes(1, count=1)
    order = first_sorted(-x, count, False) if x.dtype == g.F32 else first_sorted(x, count, True)
    return [gather_elements(x, order, -1), order.cast(node.outputs[-1].dtype)]


@tflite_op("WHERE")
def true_positions(node: Node) -> g.Tensor:
    return nonzero(node.tensor(0)).transpose([1, 0])


@tflite_op("UNIQUE", types=NUMBER)
def unique(node: Node) -> list[g.Tensor]:
    """The distinct elements in the order that they first appear, and each element's place there."""
    x = node.tensor(0, rank=1)
    order, places = g.argsort(x), node.builder.iota(x.size)
    ordered, unsort = g.gather(x, order), g.argsort(order)
    is_new = g.equal(places, 0) | ~g.equal(ordered, g.pad(ordered, [1], [-1]))
    leaders = g.gather(g.gather(order, flat_nonzero(is_new)), g.cumsum(is_new.cast(g.I64)) - 1)
    is_first = g.gather(is_new, unsort)
    numbers = g.gather(g.cumsum(is_first.cast(g.I64)) - 1, g.gather(leaders, unsort))
    return [g.gather(x, flat_nonzero(is_first)), numbers.cast(node.outputs[-1].dtype)]


@tflite_op("BUCKETIZE", types=PLAIN)
def bucketize(node: Node) -> g.Tensor:
    boundaries = node.builder.constant(node.option("Boundaries", []), g.F32)
    is_below = node.tensor(0)[..., None].cast(g.F32) < boundaries
    return g.reduce("sum", (~is_below).cast(g.I32), [-1], keepdims=False)
