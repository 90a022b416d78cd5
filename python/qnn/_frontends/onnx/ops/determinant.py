"""Det, by Gaussian elimination with partial pivoting."""

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.graph.positions import arg_extreme, gather_elements, positions
from qnn._frontends.onnx.checks import check_rank, real
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError

_MAX_ORDER = 64


@onnx_op("Det", since=11, note=f"up to {_MAX_ORDER} rows")
def determinant(node: Node, x: Tensor) -> Tensor:
    check_rank(x, "the input", 2)
    order = int(node.builder.sizes.same(x.shape[-2], x.shape[-1], "the matrices must be square"))
    if order > _MAX_ORDER:
        raise QnnError(f"a matrix has {order} rows, and the limit is {_MAX_ORDER}")
    count = g.product(x.shape[:-2])
    matrix = real(x).reshape([count, order, order])
    y = node.builder.full([count, 1, 1], 1, matrix.dtype)
    for size in range(order, 0, -1):
        chosen = arg_extreme("max", abs(matrix[..., :1]), 1)
        row = gather_elements(matrix, chosen.broadcast_to([count, 1, size]), 1)
        pivot = row[..., :1]
        y = y * g.where(g.equal(chosen, 0), pivot, -pivot)
        others = g.where(g.equal(positions(matrix, 1), chosen), matrix[:, :1], matrix)[:, 1:]
        factors = others[..., :1] / g.where(g.equal(pivot, 0), 1, pivot)
        matrix = others[..., 1:] - factors * row[..., 1:]
    return y.reshape(x.shape[:-2]).cast(x.dtype)
