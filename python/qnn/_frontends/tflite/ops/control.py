"""Variables, and operators that call other subgraphs."""

from collections.abc import Sequence
from functools import partial

from qnn._frontends import graph as g
from qnn._frontends.graph import control
from qnn._frontends.tflite.node import Node, Resource, Result
from qnn._frontends.tflite.registry import tflite_op
from qnn._support.errors import QnnError


def _resource(node: Node) -> Resource:
    handle = node.input(0)
    if not isinstance(handle.content, Resource):
        raise QnnError(f"tensor {handle.info.name!r} is no variable; the file is probably corrupt")
    return handle.content


@tflite_op("VAR_HANDLE", data_input=None)
def handle(node: Node) -> Resource:
    return Resource.of(node.options)


@tflite_op("READ_VARIABLE")
def read_variable(node: Node) -> g.Tensor:
    if (resource := _resource(node)) not in node.program.variables:
        raise QnnError(f"nothing gives the variable {resource.name!r} a value before it is read")
    return node.program.variables[resource]


@tflite_op("ASSIGN_VARIABLE", data_input=1)
def assign_variable(node: Node) -> list[Result]:
    node.program.variables[_resource(node)] = node.tensor(1)
    return []


@tflite_op("CALL_ONCE", data_input=None, note="gives variables their first values")
def call_once(node: Node) -> list[Result]:
    """The importer runs the main graph's before all else."""
    raise QnnError("it is supported only in a signature's own subgraph")


@tflite_op("STABLEHLO_COMPOSITE", data_input=None, note="runs its decomposition")
def composite(node: Node) -> list[Result]:
    return node.program.call(node.subgraph("Decomposition"), [x.content for x in node.inputs])


def _tensors(results: Sequence[Result]) -> list[g.Tensor]:
    tensors = [x for x in results if isinstance(x, g.Tensor)]
    if len(tensors) != len(results):
        raise QnnError("a branch or loop can give only tensors of real numbers")
    return tensors


def _with_variables(node: Node, tensors: Sequence[g.Tensor]) -> list[g.Tensor]:
    """What leaves a region: its results, and then the variables that may change."""
    return [*tensors, *(node.program.variables[name] for name in node.program.changing)]


def _take_variables(node: Node, tensors: Sequence[g.Tensor]) -> list[g.Tensor]:
    """The reverse of `_with_variables`."""
    count = len(tensors) - len(node.program.changing)
    node.program.variables.update(zip(node.program.changing, tensors[count:], strict=True))
    return list(tensors[:count])


@tflite_op("IF")
def branch(node: Node) -> list[g.Tensor]:
    arguments, before = [x.content for x in node.inputs[1:]], _with_variables(node, [])

    def run(role: str) -> list[g.Tensor]:
        _take_variables(node, before)
        return _with_variables(node, _tensors(node.program.call(node.subgraph(role), arguments)))

    results = control.branch(node.tensor(0), partial(run, "Then"), partial(run, "Else"))
    return _take_variables(node, results)


@tflite_op("WHILE", data_input=None)
def loop(node: Node) -> list[Result]:
    """What the body hands on untouched, such as weights and handles, is not carried."""
    program, body, given = node.program, node.subgraph("Body"), [x.content for x in node.inputs]
    graph = program.model.graphs[body]
    if not len(given) == len(graph.inputs) == len(graph.outputs):
        raise QnnError(f"its body must take and give {len(given)} values; the file is corrupt")
    places = [
        place
        for place, x in enumerate(given)
        if graph.inputs[place] != graph.outputs[place] and not isinstance(x, Resource)
    ]

    def unpack(carried: Sequence[g.Tensor]) -> list[Result]:
        changed = dict(zip(places, _take_variables(node, carried), strict=True))
        return [changed.get(place, x) for place, x in enumerate(given)]

    def check(values: Sequence[Result]) -> control.Step:
        conditions = _tensors(program.call(node.subgraph("Cond"), values))
        if len(conditions) != 1:
            raise QnnError(f"its condition gives {len(conditions)} values; the file is corrupt")
        carried = _with_variables(node, _tensors([values[place] for place in places]))
        return control.Step(carried, condition=conditions[0])

    def step(_: g.Size, carried: list[g.Tensor]) -> control.Step:
        return check(program.call(body, unpack(carried)))

    first = check(given)
    return unpack(control.loop(node.builder, None, first.carried, step, first.condition).carried)
