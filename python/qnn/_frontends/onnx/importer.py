"""Imports an ONNX model: its inputs, its outputs and the options that change them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx
from numpy.typing import ArrayLike

from qnn._frontends import graph as g
from qnn._frontends.onnx import computed, ports
from qnn._frontends.onnx.loading import not_a_model
from qnn._frontends.onnx.metadata import read_metadata
from qnn._frontends.onnx.structure import needed_nodes
from qnn._frontends.onnx.tensors import TensorReader, text
from qnn._frontends.onnx.walker import Scope, Walker, initializers_of, opsets_of
from qnn._support import containers
from qnn._support.errors import NeedsShapes, NeedsSpecialization, NeedsValues, QnnError, TensorSpec

if TYPE_CHECKING:
    from qnn._ir.native import ir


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
    inputs = [ports.read_spec(value) for name, value in declared.items() if name not in overridable]
    counts = {
        x.name: int(np.asarray(values[x.name]))
        for x in inputs
        if x.is_container and x.name in values
    }
    specs = g.pin_shapes([*_spread(inputs, counts)], shapes)

    tensors = {text(name) for node in graph.node for name in node.output if name}
    tensors.update(declared, scope.values)
    names = g.choose_outputs(outputs, [text(value.name) for value in graph.output], tensors)
    if not names:
        raise QnnError("the graph has no outputs; name some with outputs=")

    metadata = read_metadata(model, overridable)
    builder = g.Builder()
    walker = Walker(builder, TensorReader(path), model.functions)
    declared_outputs = list(ports.output_specs(graph, names))
    try:
        uncounted = [
            x.name for x in (*inputs, *declared_outputs) if x.is_container and x.name not in values
        ]
        if uncounted:
            walker.check(needed_nodes(graph.node, names, tensors.__contains__), scope)
            raise NeedsValues(f"{uncounted[0]!r} is a sequence or an optional value", uncounted)
        if unranked := [s.name for s in specs if s.shape is None and s.name not in values]:
            walker.check(needed_nodes(graph.node, names, tensors.__contains__), scope)
            raise NeedsShapes(f"the rank of input {unranked[0]!r} is unknown")
        for spec in specs:
            if spec.name in values:
                scope.values[spec.name] = builder.constant(np.array(values[spec.name], spec.dtype))
            else:
                scope.values[spec.name] = builder.input(spec.name, spec.dtype, spec.shape or ())
        for spec in (x for x in inputs if x.is_container):
            scope.values[spec.name] = ports.join(spec, counts[spec.name], builder.inputs)
        results: dict[str, g.Tensor] = {}
        try:
            computed_values = walker.run(graph.node, names, scope)
            for spec, result in zip(declared_outputs, computed_values, strict=True):
                results |= ports.split(builder, spec, result)
        except NeedsValues:
            raise
        except QnnError as error:
            computed.retry_with_values(builder, error)
            raise
        computed.check_guesses(builder)
        ports.check_output_types(graph, results)
        return builder.finish(results, overridable, metadata)
    except NeedsSpecialization as error:
        error.inputs = tuple(spec for spec in specs if spec.name not in values)
        error.outputs = tuple(declared_outputs)
        error.overridable = tuple(overridable)
        error.metadata = metadata
        raise
    except QnnError as error:
        if shapes and hasattr(error, "node"):
            given = (f"{s.name!r} {g.format_shape(s.shape)}" for s in specs if s.shape is not None)
            error.args = (f"{error} (with the inputs {', '.join(given)})",)
        raise


def declared_inputs(
    model: onnx.ModelProto, shapes: g.Shapes | None
) -> tuple[tuple[TensorSpec, ...], tuple[str, ...]]:
    """The inputs and the overridable initializers, as the file lists them."""
    _opsets(model)
    initializers = initializers_of(model.graph)
    declared = {text(value.name): value for value in model.graph.input}
    specs = [ports.read_spec(value) for name, value in declared.items() if name not in initializers]
    return tuple(g.pin_shapes(specs, shapes)), tuple(x for x in declared if x in initializers)


def _spread(inputs: Iterable[TensorSpec], counts: Mapping[str, int]) -> Iterator[TensorSpec]:
    for spec in inputs:
        yield from containers.members(spec, counts[spec.name]) if spec.name in counts else [spec]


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
