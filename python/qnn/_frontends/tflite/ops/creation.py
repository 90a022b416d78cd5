"""Operators that make tensors from shapes, counts and positions."""

import math

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.tflite.node import Complex, Node
from qnn._frontends.tflite.registry import PLAIN, tflite_op
from qnn._frontends.tflite.windows import dilate
from qnn._support.errors import QnnError


def _shape(node: Node) -> g.Shape:
    x = node.input(0).content
    return (x.real if isinstance(x, Complex) else node.tensor(0)).shape


@tflite_op("SHAPE")
def shape(node: Node) -> g.Tensor:
    if node.output.dtype not in (g.I32, g.I64):
        raise QnnError(f"a shape must be int32 or int64, got {node.output.dtype}")
    return node.builder.of_sizes(_shape(node), node.output.dtype)


@tflite_op("RANK")
def rank(node: Node) -> g.Tensor:
    return node.builder.constant(len(_shape(node)), g.I32)


@tflite_op("BROADCAST_ARGS")
def broadcast_shapes(node: Node) -> g.Tensor:
    sizes = node.builder.sizes.broadcast(tuple(node.sizes(0)), tuple(node.sizes(1)))
    return node.builder.of_sizes(sizes, node.tensor(0).dtype)


@tflite_op("FILL", data_input=1, by_parts=True)
def fill(node: Node) -> g.Tensor:
    return node.tensor(1, rank=0).broadcast_to(node.sizes(0))


@tflite_op("ZEROS_LIKE", by_parts=True)
def zeros_like(node: Node) -> g.Tensor:
    return node.builder.full(node.tensor(0).shape, 0, node.tensor(0).dtype)


@tflite_op("RANGE", types=PLAIN)
def range_(node: Node) -> g.Tensor:
    builder, dtype = node.builder, g.same_dtype([node.tensor(index) for index in range(3)])
    if dtype == g.F32:
        return _float_range(node)
    (start,), (stop,), (step,) = node.sizes(0, 1), node.sizes(1, 1), node.integers(2, 1)
    if step == 0:
        raise QnnError("the step must not be 0")
    span = stop - start if step > 0 else start - stop
    builder.sizes.require_at_most(0, span, "the step must lead from the start to the limit")
    return (builder.iota(g.ceil_div(span, abs(step))) * step + start).cast(dtype)


def _float_range(node: Node) -> g.Tensor:
    """Each element is the one before plus the step, so the roundings add up."""
    ends = [node.tensor(index).reshape([1]) for index in range(3)]
    node.builder.require_known(ends, "the range")
    start, stop, step = (node.builder.evaluate(x, "the range")[0] for x in ends)
    if not 0 <= (steps := (stop - start) / step) < np.inf:
        raise QnnError(f"a step of {step} does not lead from {start} to {stop}")
    count = math.ceil(steps)
    return g.cumsum(g.concat([ends[0], ends[2].broadcast_to([count])], 0))[:count]


@tflite_op("ONE_HOT", data_input=2)
def one_hot(node: Node) -> g.Tensor:
    indices, (depth,) = node.tensor(0), node.sizes(1, count=1)
    matches = g.equal(indices[..., None].cast(g.I64), node.builder.iota(depth))
    on, off = (node.tensor(index).reshape([]) for index in (2, 3))
    return g.where(matches, on, off).move_axis(-1, node.option("Axis"))


@tflite_op("MATRIX_DIAG", "MATRIX_SET_DIAG")
def diagonal(node: Node) -> g.Tensor:
    x, iota = node.tensor(0), node.builder.iota
    if node.kind == "MATRIX_DIAG":
        values, x = x, node.builder.full([*x.shape, x.shape[x.axis(-1)]], 0, x.dtype)
    else:
        values = node.tensor(1)
    rows, columns = x.shape[x.axis(-2) :]
    spare = [0] * values.axis(-1) + [columns - values.shape[-1]]
    values = g.pad(values, [0] * values.rank, spare)[..., None, :]
    return g.where(g.equal(iota(rows)[:, None], iota(columns)), values, x)


@tflite_op("DILATE")
def spread(node: Node) -> g.Tensor:
    x = node.tensor(0)
    return dilate(x, node.integers(1, count=x.rank), node.tensor(2))
