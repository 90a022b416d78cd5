"""Activation functions."""

from collections.abc import Callable

import ml_dtypes
import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor, special
from qnn._frontends.graph.positions import arg_extreme, positions
from qnn._frontends.onnx.checks import numeric, real, scalar
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._support.errors import QnnError


@onnx_op("Relu")
def relu(node: Node, x: Tensor) -> Tensor:
    return g.relu(numeric(x)).cast(x.dtype)


@onnx_op("LeakyRelu")
def leaky_relu(node: Node, x: Tensor) -> Tensor:
    return g.leaky_relu(real(x), node.float("alpha", 0.01)).cast(x.dtype)


@onnx_op("PRelu", since=7)
def prelu(node: Node, x: Tensor, slope: Tensor) -> Tensor:
    g.check_broadcasts_to(slope, x.shape, "a slope")
    return g.leaky_relu(numeric(x), slope).cast(g.same_dtype([x, slope]))


@onnx_op("Clip")
def clip_to_attributes(node: Node, x: Tensor) -> Tensor:
    largest = float(np.finfo(np.float32).max)
    return g.clip(real(x), node.float("min", -largest), node.float("max", largest)).cast(x.dtype)


@onnx_op("Clip", since=11)
def clip(node: Node, x: Tensor, low: Tensor | None, high: Tensor | None) -> Tensor:
    low, high = (None if bound is None else scalar(bound, "a bound") for bound in (low, high))
    if not g.is_float(x.dtype) or (x.elements is not None and not x.is_constant):  # all finite
        return g.clip(x, low, high)
    largest = float(ml_dtypes.finfo(x.dtype).max)
    return g.clip(x, -largest if low is None else low, largest if high is None else high)


@onnx_op("ThresholdedRelu")
def thresholded_relu(node: Node, x: Tensor) -> Tensor:
    return g.where(real(x) > node.float("alpha", 1.0), x, 0)


@onnx_op("Shrink")
def shrink(node: Node, x: Tensor) -> Tensor:
    wide = real(x) if g.is_float(x.dtype) else numeric(x).cast(g.F64)
    limit, bias = node.float("lambd", 0.5), node.float("bias", 0.0)
    return g.where(wide < -limit, wide + bias, g.where(wide > limit, wide - bias, 0)).cast(x.dtype)


def _elu(x: Tensor, alpha: float) -> Tensor:
    return g.where(x < 0, special.expm1(x) * alpha, x)


@onnx_op("Elu")
def elu(node: Node, x: Tensor) -> Tensor:
    return _elu(real(x), node.float("alpha", 1.0)).cast(x.dtype)


@onnx_op("Selu")
def selu(node: Node, x: Tensor) -> Tensor:
    alpha, gamma = node.float("alpha", 1.6732631921768188), node.float("gamma", 1.0507010221481323)
    return (_elu(real(x), alpha) * gamma).cast(x.dtype)


@onnx_op("Celu")
def celu(node: Node, x: Tensor) -> Tensor:
    wide, alpha = real(x), node.float("alpha", 1.0)
    if alpha == 0:
        raise QnnError("alpha must not be 0, because the input is divided by it")
    return g.where(wide < 0, special.expm1(wide / alpha) * alpha, wide).cast(x.dtype)


@onnx_op("Sigmoid")
def sigmoid(node: Node, x: Tensor) -> Tensor:
    return g.sigmoid(real(x)).cast(x.dtype)


@onnx_op("HardSigmoid")
def hard_sigmoid(node: Node, x: Tensor) -> Tensor:
    line = real(x) * node.float("alpha", 0.2) + node.float("beta", 0.5)
    return g.clip(line, 0, 1).cast(x.dtype)


@onnx_op("HardSwish")
def hard_swish(node: Node, x: Tensor) -> Tensor:
    wide = real(x)
    return (wide * g.clip(wide * (1 / 6) + 0.5, 0, 1)).cast(x.dtype)


@onnx_op("Swish")
@onnx_op("QuickGelu", domain=MICROSOFT)
def swish(node: Node, x: Tensor) -> Tensor:
    wide, alpha = real(x), node.float("alpha", 1.702 if node.op_type == "QuickGelu" else 1.0)
    return (wide * g.sigmoid(wide if alpha == 1 else wide * alpha)).cast(x.dtype)


@onnx_op("Softplus")
def softplus(node: Node, x: Tensor) -> Tensor:
    return special.softplus(real(x)).cast(x.dtype)


@onnx_op("Softsign")
def softsign(node: Node, x: Tensor) -> Tensor:
    wide = real(x)
    return (wide / (abs(wide) + 1)).cast(x.dtype)


@onnx_op("Mish")
def mish(node: Node, x: Tensor) -> Tensor:
    # tanh(log(1 + e)) is n / (n + 2) with n = e * (e + 2), and rounds to 1 from x = 20 on.
    wide = real(x)
    e = g.exp(g.minimum(wide, 20))
    n = e * (e + 2)
    return (wide * (n / (n + 2))).cast(x.dtype)


@onnx_op("Gelu", since=20)
@onnx_op("Gelu", domain=MICROSOFT)
def gelu(node: Node, x: Tensor) -> Tensor:
    return g.gelu(real(x), node.choice("approximate", ["none", "tanh"]) == "tanh").cast(x.dtype)


@onnx_op("BiasGelu", "FastGelu", domain=MICROSOFT)
def gelu_with_bias(node: Node, x: Tensor, bias: Tensor | None) -> Tensor:
    wide = real(x)
    if bias is not None:
        g.check_broadcasts_to(bias, x.shape, "a bias")
        wide = wide + real(bias)
    return g.gelu(wide, approximate=node.op_type == "FastGelu").cast(x.dtype)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    if x.size == 0:
        return x
    return g.equal(positions(x, axis), arg_extreme("max", x, axis)).cast(x.dtype)


_ALONG_AXIS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "Softmax": g.softmax,
    "LogSoftmax": g.log_softmax,
    "Hardmax": _hardmax,
}


@onnx_op(*_ALONG_AXIS)
def softmax_of_trailing_axes(node: Node, x: Tensor) -> Tensor:
    axis = x.axis(node.int("axis", 1))
    rows = real(x).reshape([*x.shape[:axis], g.product(x.shape[axis:])])
    return _ALONG_AXIS[node.op_type](rows, axis).cast(x.dtype).reshape(x.shape)


@onnx_op(*_ALONG_AXIS, since=13)
def softmax(node: Node, x: Tensor) -> Tensor:
    function, axis = _ALONG_AXIS[node.op_type], x.axis(node.int("axis", -1))
    if node.reads_signal and axis == x.rank - 1:  # behind another axis it is no row
        return function(real(x)[..., None], axis).squeeze([-1]).cast(x.dtype)
    return function(real(x), axis).cast(x.dtype)
