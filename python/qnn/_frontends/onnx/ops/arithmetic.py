"""The elementwise operators that shape arithmetic is made of."""

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.onnx.computed import broadcastable
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError

_FUNCTIONS = {"Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div"}


@onnx_op(*_FUNCTIONS, since=7)
def binary(node: Node, a: Tensor, b: Tensor) -> Tensor:
    if g.BOOL in (a.dtype, b.dtype):
        raise QnnError("arithmetic is not defined on bool; cast it first")
    return g.elementwise(_FUNCTIONS[node.op_type], *broadcastable(a, b))


@onnx_op("Where", since=9)
def where(node: Node, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return g.where(*broadcastable(condition, a, b))
