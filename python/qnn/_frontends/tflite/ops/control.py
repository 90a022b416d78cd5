"""Variables, and operators that call other subgraphs."""

from qnn._frontends import graph as g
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
