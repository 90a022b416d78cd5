"""ONNX Runtime's QLinear operators, which round as its kernels do."""

from collections.abc import Sequence

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.onnx.checks import check_rank
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.ops.products import zero_point_of
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._frontends.onnx.windows import Window, read_runtime_window, read_window
from qnn._support.errors import QnnError

_MAX_SUMMED = 2**31 // 255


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

    def parameters(self, position: int, dtype: g.DType, divides: bool) -> tuple[Tensor, Tensor]:
        scale, zero_point = self.required(position), self.inputs[position + 1]
        if zero_point is None:
            zero_point = self.node.builder.constant(0, dtype)
        if scale.size != 1 or zero_point.size != 1:
            raise QnnError(f"scales and zero points must be scalars, got {scale} and {zero_point}")
        return self.node.scale(scale.reshape([]), position, divides), zero_point.reshape([])

    def real(self, position: int) -> Tensor:
        codes = self.required(position)
        return g.dequantize(codes, *self.parameters(position + 1, codes.dtype, divides=False))

    def codes(self, y: Tensor, position: int, like: int = 0) -> Tensor:
        return g.quantize(y, *self.parameters(position, self.required(like).dtype, divides=True))

    def output(self, position: int) -> tuple[Tensor, Tensor]:
        """The scale and zero point of the result."""
        return self.parameters(position, self.required(0).dtype, divides=True)


@onnx_op("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def qlinear_binary(node: Node, *inputs: Tensor | None) -> Tensor:
    given = _Inputs(node, inputs, 8)
    a, b = given.real(0), given.real(3)
    y, (scale, zero_point) = a + b if node.op_type == "QLinearAdd" else a * b, given.output(6)
    # These round after adding the zero point, so its odd part decides which way ties go.
    odd = zero_point & 1
    if odd.value is None or odd.value.any():
        y, zero_point = y + scale * odd.cast(scale.dtype), zero_point - odd
    return g.quantize(y, scale, zero_point)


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
    scale, zero_point = given.output(3)
    # The kernel multiplies by a whole number of steps. If that is none, all are the zero point.
    scale = 1 / g.maximum(g.floor(1 / scale), 2.0**-30)
    if node.int("opset") >= 13:
        return g.quantize(g.softmax(x, axis), scale, zero_point)
    rows = x.reshape([*x.shape[:axis], g.product(x.shape[axis:])])
    return g.quantize(g.softmax(rows), scale, zero_point).reshape(x.shape)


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


def _global_average(given: _Inputs, codes: Tensor) -> Tensor:
    """Sums `[N, spatial..., C]` in integers, and rescales once."""
    x_scale, x_zero_point = given.parameters(1, codes.dtype, divides=False)
    y_scale, y_zero_point = given.output(3)
    count = g.product(codes.shape[1:-1])
    given.node.builder.sizes.require_at_most(count, _MAX_SUMMED, "the sum must fit in 32 bits")
    total = g.reduce("sum", codes.cast(g.I32), range(1, codes.rank - 1), spatial=True)
    total = total - x_zero_point.cast(g.I32) * count
    return g.quantize(total.cast(g.F32) * (x_scale / (y_scale * count)), 1, y_zero_point)


def _window_average(given: _Inputs, codes: Tensor, window: Window) -> Tensor:
    x = g.dequantize(codes, *given.parameters(1, codes.dtype, divides=False))
    # Unlike AveragePool, it counts what `ceil_mode` overhangs as padding.
    counted = window.pads if given.node.flag("count_include_pad") else None
    mean = g.average_pool(
        x, window.shape, strides=window.strides, pads=window.pads, counted_pads=counted
    )
    scale, zero_point = given.output(3)
    return g.quantize(mean / scale + zero_point.cast(g.F32), 1, zero_point_of(zero_point, None))


@onnx_op("QLinearAveragePool", domain=MICROSOFT)
def qlinear_average_pool(node: Node, *inputs: Tensor | None) -> Tensor:
    given, is_last = _Inputs(node, inputs, 5), node.flag("channels_last")
    check_rank(given.required(0), "the input", 3)
    codes = given.required(0) if is_last else g.channels_last(given.required(0))
    codes, window = read_runtime_window(node, codes)
    y = _window_average(given, codes, window)
    # A window that is the whole image is rounded as a global pool. Sizes may decide that late.
    excess = sum((a - b) * (a - b) for a, b in zip(codes.shape[1:-1], window.shape, strict=True))
    is_unpadded = not any(read_window(node, window.shape).pads)
    if is_unpadded and excess == 0:
        y = _global_average(given, codes)
    elif is_unpadded and isinstance(excess, g.Dim):
        corner = codes
        for axis, size in enumerate(window.shape, 1):
            what = "the window fits in the image"
            corner = g.narrow(
                corner, axis, 0, node.builder.sizes.minimum(size, codes.shape[axis], what)
            )
        y = g.where(g.equal(node.builder.of_sizes(excess), 0), _global_average(given, corner), y)
    return y if is_last else g.channels_first(y)


@onnx_op("QLinearGlobalAveragePool", domain=MICROSOFT)
def qlinear_global_average_pool(node: Node, *inputs: Tensor | None) -> Tensor:
    given, is_last = _Inputs(node, inputs, 5), node.flag("channels_last")
    codes = given.required(0)
    check_rank(codes, "the input", 3)
    y = _global_average(given, codes if is_last else g.channels_last(codes))
    return y if is_last else g.channels_first(y)


@onnx_op("QLinearReduceMean", domain=MICROSOFT)
def qlinear_reduce_mean(node: Node, *inputs: Tensor | None) -> Tensor:
    given = _Inputs(node, inputs, 5)
    x = given.real(0)
    axes = node.ints("axes", None) or range(x.rank)
    return given.codes(g.mean(x, axes, node.flag("keepdims", True)), 3)
