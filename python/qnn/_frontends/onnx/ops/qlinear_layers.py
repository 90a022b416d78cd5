"""ONNX Runtime's QLinear operators: a float operator between a dequantize and a quantize."""

from collections.abc import Sequence

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._frontends.onnx.windows import read_window
from qnn._support.errors import QnnError


class _Inputs:
    """Reads tensors and their parameters by position, as these operators list them in a row."""

    def __init__(self, node: Node, inputs: Sequence[Tensor | None], count: int) -> None:
        if len(inputs) > count:
            raise QnnError(f"takes at most {count} inputs, got {len(inputs)}")
        self.node, self.inputs = node, [*inputs, *[None] * (count - len(inputs))]

    def required(self, position: int) -> Tensor:
        if (tensor := self.inputs[position]) is None:
            raise QnnError(f"input {position} is missing")
        return tensor

    def _parameters(self, position: int, dtype: g.DType, divides: bool) -> tuple[Tensor, Tensor]:
        scale, zero_point = self.required(position), self.inputs[position + 1]
        if zero_point is None:
            zero_point = self.node.builder.constant(0, dtype)
        if scale.size != 1 or zero_point.size != 1:
            raise QnnError(f"scales and zero points must be scalars, got {scale} and {zero_point}")
        return self.node.scale(scale.reshape([]), position, divides), zero_point.reshape([])

    def real(self, position: int) -> Tensor:
        codes = self.required(position)
        return g.dequantize(codes, *self._parameters(position + 1, codes.dtype, divides=False))

    def codes(self, y: Tensor, position: int, like: int = 0) -> Tensor:
        return g.quantize(y, *self._parameters(position, self.required(like).dtype, divides=True))


@onnx_op("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def qlinear_binary(node: Node, *inputs: Tensor | None) -> Tensor:
    given = _Inputs(node, inputs, 8)
    a, b = given.real(0), given.real(3)
    return given.codes(a + b if node.op_type == "QLinearAdd" else a * b, 6)


@onnx_op("QLinearSigmoid", domain=MICROSOFT)
def qlinear_sigmoid(node: Node, *inputs: Tensor | None) -> Tensor:
    given = _Inputs(node, inputs, 5)
    return given.codes(g.sigmoid(given.real(0)), 3)


@onnx_op("QLinearLeakyRelu", domain=MICROSOFT)
def qlinear_leaky_relu(node: Node, *inputs: Tensor | None) -> Tensor:
    given = _Inputs(node, inputs, 5)
    return given.codes(g.leaky_relu(given.real(0), node.float("alpha", 0.01)), 3)


@onnx_op("QLinearSoftmax", domain=MICROSOFT)
def qlinear_softmax(node: Node, *inputs: Tensor | None) -> Tensor:
    given = _Inputs(node, inputs, 5)
    x = given.real(0)
    axis = x.axis(node.int("axis", -1))
    if node.int("opset") >= 13:
        return given.codes(g.softmax(x, axis), 3)
    rows = x.reshape([*x.shape[:axis], g.product(x.shape[axis:])])
    return given.codes(g.softmax(rows), 3).reshape(x.shape)


@onnx_op("QLinearWhere", domain=MICROSOFT)
def qlinear_where(node: Node, *inputs: Tensor | None) -> Tensor:
    given = _Inputs(node, inputs, 9)
    return given.codes(g.where(given.required(0), given.real(1), given.real(4)), 7, like=1)


@onnx_op("QLinearConcat", domain=MICROSOFT)
def qlinear_concat(node: Node, *inputs: Tensor | None) -> Tensor:
    if len(inputs) < 5 or len(inputs) % 3 != 2:
        raise QnnError("needs a scale and a zero point for its result and for each tensor")
    given = _Inputs(node, inputs, len(inputs))
    parts = [given.codes(given.real(i), 0, like=i) for i in range(2, len(inputs), 3)]
    return g.concat(parts, node.int("axis"))


@onnx_op("QLinearAveragePool", domain=MICROSOFT)
def qlinear_average_pool(node: Node, *inputs: Tensor | None) -> Tensor:
    given, is_last = _Inputs(node, inputs, 5), node.flag("channels_last")
    x = given.real(0) if is_last else g.channels_last(given.real(0))
    window = read_window(node, x.shape[1:-1])
    counted = window.declared_pads if node.flag("count_include_pad") else None
    y = g.average_pool(
        x, window.shape, strides=window.strides, pads=window.pads, counted_pads=counted
    )
    return given.codes(y if is_last else g.channels_first(y), 3)


@onnx_op("QLinearGlobalAveragePool", domain=MICROSOFT)
def qlinear_global_average_pool(node: Node, *inputs: Tensor | None) -> Tensor:
    given = _Inputs(node, inputs, 5)
    x = given.real(0)
    axes = range(1, x.rank - 1) if node.flag("channels_last") else range(2, x.rank)
    return given.codes(g.mean(x, axes, spatial=True), 3)


@onnx_op("QLinearReduceMean", domain=MICROSOFT)
def qlinear_reduce_mean(node: Node, *inputs: Tensor | None) -> Tensor:
    given = _Inputs(node, inputs, 5)
    x = given.real(0)
    axes = node.ints("axes", None) or range(x.rank)
    return given.codes(g.mean(x, axes, node.flag("keepdims", True)), 3)
