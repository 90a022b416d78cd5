"""Reading and writing at positions that are data. An index out of range is an error."""

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.graph.positions import along, element_offsets, flat_index, gather_elements
from qnn._frontends.onnx.checks import check_rank, check_shape, integers, numeric, scalar
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._support.errors import QnnError

_COMBINERS = {"none": "replace", "add": "sum", "mul": "product"}


@onnx_op("GatherElements", since=11)
def gather_along_axis(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    return gather_elements(x, indices, node.int("axis", 0))


def _rows(x: Tensor, indices: Tensor, batch: int = 0) -> tuple[Tensor, Tensor]:
    """`x` with the axes that the index tuples address merged, and the offsets along that axis."""
    check_rank(indices, "the indices", 1)
    depth = int(indices.shape[-1])
    if not 0 <= batch < indices.rank or batch + depth > x.rank:
        raise QnnError(f"the indices {indices} with {batch} batch axes do not fit the data {x}")
    what = "the data and the indices must have the same batch sizes"
    x.builder.sizes.same_shape(x.shape[:batch], indices.shape[:batch], what)
    outer, count = indices.rank - 1, batch + depth
    coordinates = [along(x.builder.iota(x.shape[axis]), axis, outer) for axis in range(batch)]
    coordinates += [indices[..., i] for i in range(depth)]
    offsets = x.builder.constant(0, g.I64)
    if coordinates:
        offsets = flat_index(coordinates, x.shape[:count], trusted=(1 << batch) - 1)
    merged = x.reshape([g.product(x.shape[:count]), *x.shape[count:]])
    return merged, offsets.broadcast_to(indices.shape[:-1])


@onnx_op("GatherND", since=11)
@onnx_op("GatherND", domain=MICROSOFT)
def gather_nd(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    return g.gather(*_rows(x, indices, node.int("batch_dims", 0)))


def _scatter(combiner: str, rows: Tensor, offsets: Tensor, updates: Tensor) -> Tensor:
    """Updates slices of `rows` along its first axis, and returns them as a matrix."""
    check_shape(updates, (*offsets.shape, *rows.shape[1:]), "the updates")
    count, width = offsets.size, g.product(rows.shape[1:])
    matrix = rows.reshape([rows.shape[0], width])
    offsets, updates = offsets.reshape([count]), updates.reshape([count, width])
    if combiner == "mean":
        return _scatter_mean(matrix, offsets, updates)
    return g.scatter(combiner, matrix, offsets, updates)


def _scatter_mean(matrix: Tensor, offsets: Tensor, updates: Tensor) -> Tensor:
    """The old value counts as one of the terms, and integers round down."""
    builder, work = matrix.builder, g.F64 if g.is_float(matrix.dtype) else g.I64
    total = g.scatter("sum", numeric(matrix).cast(work), offsets, numeric(updates).cast(work))
    old, new = (builder.full([x.shape[0], 1], 1, work) for x in (matrix, updates))
    terms = g.scatter("sum", old, offsets, new)
    mean = total / terms
    if work == g.I64:
        mean = g.where(mean * terms > total, mean - 1, mean)
    return mean.cast(matrix.dtype)


def _combiner(node: Node) -> str:
    reduction = node.choice("reduction", [*_COMBINERS, "max", "min", "mean"])
    return _COMBINERS.get(reduction, reduction)


@onnx_op("ScatterND", since=11)
def scatter_nd(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return _scatter(_combiner(node), *_rows(x, indices), updates).reshape(x.shape)


@onnx_op("Scatter", since=9)
@onnx_op("ScatterElements", since=11)
def scatter_elements(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    offsets = element_offsets(x, indices, node.int("axis", 0))
    return _scatter(_combiner(node), x.reshape([x.size]), offsets, updates).reshape(x.shape)


@onnx_op("TensorScatter", since=24)
def tensor_scatter(node: Node, cache: Tensor, update: Tensor, starts: Tensor | None) -> Tensor:
    axis = cache.axis(node.int("axis", -2))
    if axis == 0:
        raise QnnError("axis must not be 0, which is the batch")
    check_rank(update, "the update", cache.rank, cache.rank)
    capacity, outer = cache.shape[axis], cache.shape[:axis]
    node.builder.sizes.require_at_most(update.shape[axis], capacity, "the update must fit")
    steps = node.builder.iota(update.shape[axis])
    if starts is not None:
        check_shape(starts, cache.shape[:1], "write_indices")
        steps = steps + along(integers(starts, "write_indices"), 0, axis + 1)
    if node.choice("mode", ["linear", "circular"]) == "circular":
        steps = g.elementwise("rem", steps, capacity)
    rows = node.builder.iota(g.product(outer)).reshape([*outer, 1])
    offsets = flat_index([rows, steps], [rows.size, capacity], trusted=1)
    merged = cache.reshape([rows.size * capacity, *cache.shape[axis + 1 :]])
    return _scatter("replace", merged, offsets, update).reshape(cache.shape)


@onnx_op("OneHot", since=9)
def one_hot(node: Node, indices: Tensor, depth: Tensor, values: Tensor) -> Tensor:
    (count,) = node.sizes_of(scalar(depth, "the depth").cast(g.I64), "the depth")
    node.builder.sizes.require_at_most(0, count, "the depth must not be negative")
    if values.size != 2:
        raise QnnError(f"values must hold an off value and an on value, got {values}")
    axis = g.normalize_axis(node.int("axis", -1), indices.rank + 1)
    chosen = numeric(indices).cast(g.I64).unsqueeze([axis])
    if node.opset >= 11:
        chosen = g.where(chosen < 0, chosen + count, chosen)
    is_on, pair = (
        g.equal(chosen, along(node.builder.iota(count), axis, chosen.rank)),
        values.reshape([2]),
    )
    return g.where(is_on, pair[1], pair[0])


@onnx_op("ReverseSequence", since=10)
def reverse_sequence(node: Node, x: Tensor, lengths: Tensor) -> Tensor:
    check_rank(x, "the input", 2)
    batch_axis, time_axis = node.int("batch_axis", 1), node.int("time_axis", 0)
    if {batch_axis, time_axis} != {0, 1}:
        raise QnnError(f"batch_axis and time_axis must be 0 and 1, got {batch_axis}, {time_axis}")
    check_shape(lengths, (x.shape[batch_axis],), "sequence_lens")
    length = along(integers(lengths, "sequence_lens"), batch_axis, 2)
    batch, time = (along(node.builder.iota(x.shape[i]), i, 2) for i in (batch_axis, time_axis))
    source = g.where(time < length, length - 1 - time, time)
    coordinates = [source, batch] if time_axis == 0 else [batch, source]
    offsets = flat_index(coordinates, x.shape[:2], trusted=1 << batch_axis)
    return g.gather(x.reshape([x.shape[0] * x.shape[1], *x.shape[2:]]), offsets)
