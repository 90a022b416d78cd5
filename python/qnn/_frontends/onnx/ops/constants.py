"""Operators that make tensors from attributes and sizes, or only pass them on."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from onnx import AttributeProto

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.onnx import computed
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._frontends.onnx.values import Value
from qnn._support.errors import NeedsShapes, QnnError


@onnx_op("Constant", note="no strings")
def constant(node: Node) -> Tensor:
    if len(node.attributes) != 1:
        raise QnnError(f"needs exactly one value attribute, got {list(node.attributes)}")
    ((name, attribute),) = node.attributes.items()
    match name:
        case "value":
            return node.builder.constant(node.array(name))
        case "sparse_value" if attribute.type == AttributeProto.SPARSE_TENSOR:
            return node.builder.constant(node.reader.read_sparse(attribute.sparse_tensor))
        case "value_float":
            return node.builder.constant(node.float(name), g.F32)
        case "value_floats":
            return node.builder.constant(node.floats(name), g.F32)
        case "value_int":
            return node.builder.constant(node.int(name), g.I64)
        case "value_ints":
            return node.builder.constant(node.ints(name), g.I64)
    raise QnnError(f"constants given by {name} are not supported")


@onnx_op("ConstantOfShape", since=9)
def constant_of_shape(node: Node, shape: Tensor) -> Tensor:
    value = node.array("value", np.zeros((), g.F32))
    if value.size != 1:
        raise QnnError(f"value must have one element, got {value.size}")
    return node.builder.full(node.shape_of(shape), value.reshape(()), value.dtype)


@onnx_op("Identity")
def identity(node: Node, x: Value) -> Value:
    return x


@onnx_op("Shape")
def shape(node: Node, x: Tensor) -> Tensor:
    return node.builder.of_sizes(x.shape[node.int("start", 0) : node.int("end", None)])


@onnx_op("Size")
def size(node: Node, x: Tensor) -> Tensor:
    return node.builder.of_sizes(x.size)


@onnx_op("Range", since=11)
def range_(node: Node, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    dtype = g.same_dtype([start, limit, delta])
    start, limit, delta = (x.reshape([]) for x in (start, limit, delta))
    positions = node.builder.iota(_range_length(node, start, limit, delta))
    work = g.widen(start).dtype if g.is_float(dtype) else g.I64
    values = positions.cast(work)
    if delta.value is None or delta.value != 1:
        values = values * delta.cast(work)
    if start.value is None or start.value != 0:
        values = values + start.cast(work)
    return values.cast(dtype)


@onnx_op("Range", domain=MICROSOFT)
def range_with_optional_step(
    node: Node, start: Tensor, limit: Tensor, delta: Tensor | None
) -> Tensor:
    return range_(
        node, start, limit, node.builder.constant(1, start.dtype) if delta is None else delta
    )


def _range_length(node: Node, *scalars: Tensor) -> g.Size:
    what = "the length of the range"
    if not any(x.is_data for x in scalars):
        with suppress(NeedsShapes):
            return _known_length(node, scalars, what)
    return g.measure(_computed_length(*scalars), what)


def _known_length(node: Node, scalars: Sequence[Tensor], what: str) -> g.Size:
    if g.is_float(scalars[0].dtype):
        known = [float(node.value_of(x, what)) for x in scalars if x.is_constant]
        if not all(map(math.isfinite, known)):
            raise QnnError(f"start, limit and delta must be finite, got {known}")
        if not all(number.is_integer() for number in known):
            first, last, step = (float(node.value_of(x, what)) for x in scalars)
            return max(math.ceil(min((last - first) / _non_zero(step), 2**62)), 0)
    start, limit, delta = (node.builder.evaluate_sizes(x, what)[0] for x in scalars)
    stride = int(_non_zero(int(delta)))
    span = limit - start if stride > 0 else start - limit
    return g.ceil_div(node.builder.sizes.maximum(span, 0, what), abs(stride))


def _computed_length(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    computed.require(~g.equal(delta, 0), "delta is zero, so the range never ends")
    if g.is_float(start.dtype):
        span = limit.cast(g.F64) - start.cast(g.F64)
        return g.maximum(g.elementwise("ceil", span / delta.cast(g.F64)), 0).cast(g.I64)
    return computed.steps_between(*(x.cast(g.I64) for x in (start, limit, delta)))


def _non_zero(delta: float) -> float:
    if delta == 0:
        raise QnnError("delta is zero, so the range never ends")
    return delta
