"""Imports an ONNX model: its inputs, its outputs and the options that change them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx
from numpy.typing import ArrayLike

from qnn._frontends import graph as g
from qnn._frontends.onnx.loading import not_a_model
from qnn._frontends.onnx.metadata import read_metadata
from qnn._frontends.onnx.structure import needed_nodes
from qnn._frontends.onnx.tensors import TensorReader, dtype_of, text
from qnn._frontends.onnx.walker import Scope, Walker, initializers_of, opsets_of
from qnn._ir.metadata import with_metadata
from qnn._support.errors import NeedsShapes, NeedsSpecialization, QnnError, TensorSpec

if TYPE_CHECKING:
    from qnn._ir.native import ir

# Converters write these for sizes that they know nothing about, not for sizes that are equal.
_ANONYMOUS = frozenset({"", "?", "None", "unk", "-1"})


def import_onnx(
    model: onnx.ModelProto,
    path: Path | None,
    shapes: g.Shapes | None = None,
    outputs: Iterable[str] | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    runtime_initializers: Collection[str] = (),
) -> ir.Module:
    graph, values = model.graph, values or {}
    scope = Scope(_opsets(model), {**initializers_of(graph)})
    declared = {text(value.name): value for value in graph.input}
    if len(declared) != len(graph.input):
        raise QnnError("two inputs of the graph have the same name; rename one")
    fed = {*values, *runtime_initializers}
    overridable = [name for name in declared if name in scope.values and name not in fed]
    specs = [_spec(value) for name, value in declared.items() if name not in overridable]
    specs = g.pin_shapes(specs, shapes)

    tensors = {text(name) for node in graph.node for name in node.output if name}
    tensors.update(declared, scope.values)
    names = g.choose_outputs(outputs, [text(value.name) for value in graph.output], tensors)
    if not names:
        raise QnnError("the graph has no outputs; name some with outputs=")

    metadata = read_metadata(model, overridable)
    builder = g.Builder()
    walker = Walker(builder, TensorReader(path), model.functions)
    try:
        if unranked := [s.name for s in specs if s.shape is None and s.name not in values]:
            walker.check(needed_nodes(graph.node, names, tensors.__contains__), scope)
            raise NeedsShapes(f"the rank of input {unranked[0]!r} is unknown")
        for spec in specs:
            if spec.name in values:
                scope.values[spec.name] = builder.constant(np.array(values[spec.name], spec.dtype))
            else:
                scope.values[spec.name] = builder.input(spec.name, spec.dtype, spec.shape or ())
        results = {}
        for name, result in zip(names, walker.run(graph.node, names, scope), strict=True):
            if not isinstance(result, g.Tensor):
                raise QnnError(f"output {name!r} is not a tensor; only tensors are supported")
            results[name] = result
        _check_output_types(graph, results)
        return with_metadata(builder.finish(results, overridable), metadata)
    except NeedsSpecialization as error:
        error.inputs = tuple(spec for spec in specs if spec.name not in values)
        error.outputs = tuple(_output_specs(graph, names))
        error.overridable = tuple(overridable)
        error.metadata = metadata
        raise
    except QnnError as error:
        if shapes and hasattr(error, "node"):
            given = (f"{s.name!r} {g.format_shape(s.shape)}" for s in specs if s.shape is not None)
            error.args = (f"{error} (with the inputs {', '.join(given)})",)
        raise


def _opsets(model: onnx.ModelProto) -> dict[str, int]:
    if not model.HasField("graph"):
        raise not_a_model()
    opsets, newest = opsets_of(model.opset_import), onnx.defs.onnx_opset_version()
    if "" not in opsets and (not opsets or any(not node.domain for node in model.graph.node)):
        raise QnnError("the model names no ONNX opset, so it may be cut off; export it again")
    if not 1 <= opsets.setdefault("", newest) <= newest:
        raise QnnError(
            f"the model has opset {opsets['']}, and the installed onnx package knows 1 to "
            f"{newest}; upgrade onnx or export for another opset"
        )
    return opsets


def _spec(value: onnx.ValueInfoProto) -> TensorSpec:
    name, kind = text(value.name), value.type.WhichOneof("value")
    if kind != "tensor_type":
        found = f"is a {kind.removesuffix('_type')}" if kind else "has no type"
        raise QnnError(f"input {name!r} {found}; only tensors are supported")
    tensor = value.type.tensor_type
    try:
        dtype = dtype_of(tensor.elem_type)
    except QnnError as error:
        raise QnnError(f"input {name!r}: {error}") from None
    shape = tuple(map(_size, tensor.shape.dim)) if tensor.HasField("shape") else None
    return TensorSpec(name, dtype, shape)


def _size(dimension: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if dimension.HasField("dim_value"):
        return dimension.dim_value if dimension.dim_value >= 0 else None
    return None if dimension.dim_param in _ANONYMOUS else text(dimension.dim_param)


def _output_specs(graph: onnx.GraphProto, names: Iterable[str]) -> Iterable[TensorSpec]:
    """What the file says of the outputs. Where it says nothing, they are described as floats."""
    declared = {text(value.name): value for value in (*graph.value_info, *graph.output)}
    for name in names:
        try:
            yield _spec(declared[name])
        except (KeyError, QnnError):
            yield TensorSpec(name, g.F32, None)


def _check_output_types(graph: onnx.GraphProto, results: Mapping[str, g.Tensor]) -> None:
    for value in graph.output:
        name, code = text(value.name), value.type.tensor_type.elem_type
        if name in results and code and dtype_of(code) != results[name].dtype:
            raise QnnError(
                f"output {name!r} is declared as {dtype_of(code)} but computed as "
                f"{results[name].dtype}; correct its type or add a Cast"
            )
