"""Which operators a graph's results depend on, through tensors and through variables."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from qnn._frontends.tflite.node import Resource
from qnn._frontends.tflite.reader import OMITTED, Graph, Model, Operator
from qnn._frontends.tflite.registry import OPERATORS
from qnn._support.errors import QnnError


class Uses(NamedTuple):
    """The resource variables that operators may read, and those that they may assign."""

    read: set[Resource]
    assigned: set[Resource]


def node_name(graph: Graph, operator: Operator) -> str:
    """Operators have no names, so each goes by that of its first result, or else its operand."""
    ports = [index for index in (*operator.outputs, *operator.inputs) if index != OMITTED]
    return graph.tensors[ports[0]].name if ports else operator.kind


def handles_of(graph: Graph) -> dict[int, Resource]:
    """The variable that each handle stands for. Control flow passes handles on in their places."""
    handles = {}
    for operator in graph.operators:
        if operator.kind == "VAR_HANDLE" and operator.outputs:
            handles[operator.outputs[0]] = Resource.of(operator.options)
        elif operator.kind == "WHILE":
            ports = zip(operator.inputs, operator.outputs, strict=False)
            handles |= {result: handles[given] for given, result in ports if given in handles}
    return handles


def called_graphs(model: Model, operators: Iterable[Operator]) -> Iterator[Graph]:
    """Every subgraph that `operators` can reach, once."""
    pending, seen = [index for operator in operators for index in operator.subgraphs], set()
    while pending:
        if (index := pending.pop()) not in seen:
            seen.add(index)
            pending += [i for operator in model.graphs[index].operators for i in operator.subgraphs]
            yield model.graphs[index]


def uses_of(model: Model, operator: Operator, handles: dict[int, Resource]) -> Uses:
    """CALL_ONCE counts for nothing: it only gives the variables their first values."""
    given = {handles[index] for index in operator.inputs if index in handles}
    if operator.kind == "READ_VARIABLE":
        return Uses(given, set())
    if operator.kind == "ASSIGN_VARIABLE":
        return Uses(set(), given)
    if operator.kind == "CALL_ONCE":
        return Uses(set(), set())
    graphs = list(called_graphs(model, [operator]))
    reached = given.union(*(handles_of(graph).values() for graph in graphs))
    assigns = any(op.kind == "ASSIGN_VARIABLE" for graph in graphs for op in graph.operators)
    return Uses(reached, reached if assigns else set())


def needed_for(
    model: Model, graph: Graph, wanted: Iterable[int]
) -> tuple[list[Operator], set[Resource]]:
    """The operators that `wanted` depends on in this call or a later one, in the file's order.

    Also gives the resource variables that they carry from call to call.
    """
    handles = handles_of(graph)
    uses = [uses_of(model, operator, handles) for operator in graph.operators]
    writers: dict[int | Resource, list[int]] = {}
    for position, operator in enumerate(graph.operators):
        states = [i for i in operator.inputs if i != OMITTED and graph.tensors[i].is_variable]
        ports: list[int | Resource] = [*operator.outputs, *states, *uses[position].assigned]
        for port in ports:
            writers.setdefault(port, []).append(position)
    pending: list[int | Resource] = list(wanted)
    needed: set[int] = set()
    while pending:
        for position in set(writers.pop(pending.pop(), ())) - needed:
            needed.add(position)
            pending += [*graph.operators[position].inputs, *uses[position].read]
    carried = {variable for position in needed for variable in uses[position].assigned}
    return [graph.operators[position] for position in sorted(needed)], carried


def check_supported(model: Model, graph: Graph, operators: Sequence[Operator]) -> None:
    def is_refused(operator: Operator) -> bool:
        entry = OPERATORS.get(operator.kind)
        return entry is None or entry.is_custom != operator.is_custom

    inner = [op for called in called_graphs(model, operators) for op in called.operators]
    refused = list(filter(is_refused, [*operators, *inner]))
    if not refused:
        return
    first = refused[0]
    what = f"the custom operator {first.kind!r}" if first.is_custom else first.kind
    others = sorted({op.kind for op in refused} - {first.kind})
    also = f" (nor {', '.join(others)})" if others else ""
    node = next(
        op
        for op in operators
        if op is first or any(first in called.operators for called in called_graphs(model, [op]))
    )
    before = [
        graph.tensors[index].name
        for index in node.inputs
        if index != OMITTED and not graph.tensors[index].has_data
    ]
    remedy = f"To run the model up to that node, pass outputs={before!r}"
    raise QnnError(
        f"node {node_name(graph, node)!r}: {what} is not supported{also}. "
        + (remedy if before else "Convert the model without it")
    )
