"""Turns one signature of a TFLite model into a module."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qnn._frontends import graph as g
from qnn._frontends.graph.variables import mark_variables
from qnn._frontends.tflite import ops, state  # noqa: F401
from qnn._frontends.tflite.dependencies import check_supported, needed_for
from qnn._frontends.tflite.node import Resource
from qnn._frontends.tflite.reader import Graph, Model, Signature, read_model
from qnn._frontends.tflite.registry import OPERATORS
from qnn._frontends.tflite.walker import Program, Walker
from qnn._support.errors import NeedsSpecialization, QnnError, TensorSpec
from qnn._support.metadata import Metadata, if_repeating

if TYPE_CHECKING:
    from qnn._ir.native import ir


def supported_ops() -> dict[str, str]:
    """Each operator's name, and a note on its types and limits."""
    return {
        kind: "; ".join(filter(None, [entry.types.description, entry.note]))
        for kind, entry in sorted(OPERATORS.items(), key=lambda item: (item[1].is_custom, item[0]))
    }


def import_tflite(
    data: bytes,
    name: str,
    shapes: g.Shapes | None = None,
    outputs: Iterable[str] | None = None,
    values: Mapping[str, ArrayLike] | None = None,
    signature: str | None = None,
) -> ir.Module:
    """`values` turns inputs into constants, for graphs whose shapes depend on them."""
    # Multipliers are computed in float32 where TFLite does so, and checked where they are used.
    with np.errstate(all="ignore"):
        model = read_model(data, name)
        entry = model.signature(signature)
        wanted = _choose_outputs(model.graphs[entry.graph], entry, outputs)
        if not wanted:
            raise QnnError(f"{name} has no outputs; name some tensors with outputs=[...]")
        return _import(model, entry, wanted, shapes, values or {})


def _import(
    model: Model,
    entry: Signature,
    wanted: dict[str, int],
    shapes: g.Shapes | None,
    values: Mapping[str, ArrayLike],
) -> ir.Module:
    graph, builder = model.graphs[entry.graph], g.Builder()
    operators, carried = needed_for(model, graph, wanted.values())
    check_supported(model, graph, operators)
    resources = state.initial_values(model, graph)
    specs = _input_specs(graph, entry, shapes)
    changing = {resource: initial for resource, initial in resources.items() if resource in carried}
    variables = state.find_variables(
        graph, operators, changing, [*wanted, *(s.name for s in specs)]
    )

    listed = [*_listed_outputs(graph, entry), *(variable.output for variable in variables)]
    metadata = Metadata(output_order=if_repeating(listed))

    first = {resource: builder.constant(initial) for resource, initial in resources.items()}
    program = Program(model, builder, first, list(changing))
    walker = Walker(program, entry.graph)
    sources = [*graph.inputs, *(variable.source for variable in variables)]
    specs = g.pin_shapes([*specs, *(variable.spec for variable in variables)], shapes)
    for source, spec in zip(sources, specs, strict=True):
        if spec.name in values:
            x = builder.constant(np.array(values[spec.name], spec.dtype))
        else:
            x = builder.input(spec.name, spec.dtype, spec.shape or ())
        if isinstance(source, Resource):
            program.variables[source] = x
        else:
            walker.define(source, x)
    try:
        for operator in operators:
            walker.add(operator)
    except NeedsSpecialization as need:
        need.outputs = (
            *(TensorSpec(y, graph.tensors[index].dtype, None) for y, index in wanted.items()),
            *(TensorSpec(v.output, v.spec.dtype, v.spec.shape) for v in variables),
        )
        need.metadata = metadata
        raise
    results = {output: walker.value(index).tensor for output, index in wanted.items()}
    results |= {variable.output: state.final_value(walker, variable) for variable in variables}
    module = builder.finish(results, metadata=metadata)
    mark_variables(
        module, [(v.spec.name, v.output, v.initial) for v in variables if v.spec.name not in values]
    )
    return module


def _choose_outputs(
    graph: Graph, entry: Signature, outputs: Iterable[str] | None
) -> dict[str, int]:
    """A cut may name any tensor too."""
    index_of = {tensor.name: index for index, tensor in enumerate(graph.tensors)} | entry.outputs
    chosen = g.choose_outputs(outputs, _listed_outputs(graph, entry), index_of)
    return {name: index_of[name] for name in chosen}


def _listed_outputs(graph: Graph, entry: Signature) -> list[str]:
    """The signature's outputs come in the subgraph's order."""
    place = {index: position for position, index in enumerate(graph.outputs)}
    names = sorted(entry.outputs, key=lambda name: place.get(entry.outputs[name], len(place)))
    return names or [graph.tensors[index].name for index in graph.outputs]


def _input_specs(graph: Graph, entry: Signature, shapes: g.Shapes | None) -> list[TensorSpec]:
    names = {index: name for name, index in entry.inputs.items()}

    def spec(index: int) -> TensorSpec:
        tensor = graph.tensors[index]
        name, signature = names.get(index, tensor.name), tensor.signature or tensor.shape
        sizes: list[int | str | None] = [
            None if declared < 0 else size
            for size, declared in zip(tensor.shape, signature, strict=True)
        ]
        if sizes and sizes[0] is None and len(graph.inputs) == 1:
            sizes[0] = "batch"
        # Old converters wrote no signature, and their users resize the batch all the same.
        is_pinned = isinstance(shapes, Mapping) and name in shapes
        if tensor.signature is None and is_pinned and len(sizes) > 1 and sizes[0] == 1:
            sizes[0] = None
        return TensorSpec(name, tensor.dtype, tuple(sizes))

    return [spec(index) for index in graph.inputs]
