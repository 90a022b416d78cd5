"""Variables, each of which becomes an input and an output of the model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.tflite.dependencies import called_graphs, check_supported, handles_of
from qnn._frontends.tflite.node import Resource
from qnn._frontends.tflite.reader import OMITTED, Graph, Model, Operator
from qnn._frontends.tflite.tensors import TensorInfo
from qnn._frontends.tflite.walker import Program, Walker
from qnn._support.errors import QnnError, TensorSpec

_MAX_ELEMENTS = 2**28


@dataclass(frozen=True)
class Variable:
    """`source` is a resource variable, or the index of a recurrent operator's state tensor."""

    source: Resource | int
    spec: TensorSpec
    output: str
    initial: g.Array


def initial_values(model: Model, graph: Graph) -> dict[Resource, g.Array]:
    """What CALL_ONCE assigns, and the code of zero in any other variable that is read."""
    program = Program(model, g.Builder())
    calls = [operator for operator in graph.operators if operator.kind == "CALL_ONCE"]
    check_supported(model, graph, calls)
    for index in dict.fromkeys(index for call in calls for index in call.subgraphs):
        program.call(index, [])
    values = {name: program.builder.evaluate(x) for name, x in program.variables.items()}
    for reader in (graph, *called_graphs(model, graph.operators)):
        handles = handles_of(reader)
        for operator in reader.operators:
            if operator.kind == "READ_VARIABLE" and operator.inputs and operator.outputs:
                name = handles.get(operator.inputs[0])
                if name is not None and name not in values:
                    values[name] = _zeros(reader.tensors[operator.outputs[0]])
    return values


def find_variables(
    graph: Graph,
    operators: Sequence[Operator],
    resources: dict[Resource, g.Array],
    taken: Collection[str],
) -> list[Variable]:
    """The carried `resources` and the state tensors of `operators`, with names not `taken`."""
    used = dict.fromkeys(i for operator in operators for i in operator.inputs if i != OMITTED)
    found: list[tuple[Resource | int, str, g.Array]] = [
        (resource, resource.name or "variable", initial) for resource, initial in resources.items()
    ]
    for index in used:
        if (info := graph.tensors[index]).is_variable and index not in graph.inputs:
            found.append((index, info.name, _zeros(info)))
    names = set(taken)
    variables: list[Variable] = []
    for source, name, initial in found:
        while not names.isdisjoint([name, f"{name}_next"]):
            name += f"#{len(variables)}"
        names |= {name, f"{name}_next"}
        spec = TensorSpec(name, initial.dtype, initial.shape)
        variables.append(Variable(source, spec, f"{name}_next", initial))
    return variables


def final_value(walker: Walker, variable: Variable) -> g.Tensor:
    source, name, initial = variable.source, variable.spec.name, variable.initial
    x = walker.value(source).tensor if isinstance(source, int) else walker.program.variables[source]
    what = f"the variable {name!r} starts as {initial.dtype}{list(initial.shape)}"
    if x.dtype != initial.dtype or x.rank != initial.ndim:
        raise QnnError(f"{what} and is assigned {x}; a variable must keep its type and shape")
    x.builder.sizes.same_shape(x.shape, initial.shape, f"{what} and must keep that shape")
    return x


def _zeros(info: TensorInfo) -> g.Array:
    if info.problem or np.prod(info.shape, dtype=object) > _MAX_ELEMENTS:
        raise QnnError(f"the variable {info.name!r} {info.problem or 'has over 2^28 elements'}")
    has_zero_point = info.dtype == g.I8 and info.zero_points.size > 0
    return np.full(info.shape, info.zero_points[0] if has_zero_point else 0).astype(info.dtype)
