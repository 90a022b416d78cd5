"""Replaces initializers and fixes open sizes in an ONNX model."""

from collections.abc import Iterator

import onnx
from onnx import numpy_helper

from qnn._frontends.graph import Array, format_shape
from qnn._frontends.onnx.halves import widen_halves
from qnn._frontends.onnx.structure import subgraphs
from qnn._frontends.onnx.tensors import dtype_of, text
from qnn._frontends.overrides import Overrides
from qnn._support.errors import QnnError


def apply_overrides(model: onnx.ModelProto, overrides: Overrides) -> None:
    """Changes `model` in place."""
    if absent := overrides.initializers.keys() - set(initializer_names(model)):
        raise QnnError(f"there is no initializer {min(absent)!r} to replace; check its name")
    values = overrides.initializers | overrides.shared_initializers
    for tensor in _initializers(model):
        if text(tensor.name) in values:
            _replace(tensor, values[text(tensor.name)])
    if overrides.widen_halves:
        widen_halves(model)

    by_denotation = {key.lower(): size for key, size in overrides.sizes_by_denotation.items()}
    for value in model.graph.input:
        for axis, dimension in enumerate(value.type.tensor_type.shape.dim):
            name = text(dimension.dim_param)
            sizes = {
                overrides.sizes_by_name.get(name) if name else None,
                by_denotation.get(text(dimension.denotation).lower()),
            } - {None}
            if sizes and dimension.HasField("dim_value") and dimension.dim_value >= 0:
                sizes.add(dimension.dim_value)
            if len(sizes) > 1:
                raise QnnError(
                    f"axis {axis} of input {text(value.name)!r} cannot have the sizes "
                    f"{' and '.join(sorted(map(str, sizes)))} at once; drop an override"
                )
            for size in sizes:
                dimension.dim_value = size or 0


def initializer_names(model: onnx.ModelProto) -> list[str]:
    return list(dict.fromkeys(text(tensor.name) for tensor in _initializers(model)))


def _initializers(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    graphs = [model.graph]
    while graphs:
        graph = graphs.pop()
        yield from graph.initializer
        graphs += [inner for node in graph.node for inner in subgraphs(node)]


def _replace(tensor: onnx.TensorProto, value: Array) -> None:
    name, dtype, shape = text(tensor.name), dtype_of(tensor.data_type), tuple(tensor.dims)
    if (value.dtype, value.shape) != (dtype, shape):
        raise QnnError(
            f"initializer {name!r} is {dtype} {format_shape(shape)}, so "
            f"{value.dtype} {format_shape(value.shape)} cannot replace it"
        )
    tensor.CopyFrom(numpy_helper.from_array(value, name))
