"""Float functions and arithmetic."""

import functools
import operator
from collections.abc import Callable

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.mxnet.node import Node
from qnn._frontends.mxnet.registry import mxnet_op

_SELU_SLOPE, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805

_ACTIVATIONS: dict[str, Callable[[g.Tensor], g.Tensor]] = {
    "relu": g.relu,
    "sigmoid": g.sigmoid,
    "tanh": g.tanh,
    "softrelu": lambda x: g.relu(x) + g.log(1 + g.exp(-abs(x))),
    "softsign": lambda x: x / (1 + abs(x)),
}
_FUNCTIONS: dict[str, Callable[[g.Tensor], g.Tensor]] = {
    **{name: _ACTIVATIONS[name] for name in ("relu", "sigmoid", "tanh", "softsign")},
    "abs": abs,
    "negative": operator.neg,
    "square": lambda x: x * x,
    "sqrt": g.sqrt,
    "rsqrt": lambda x: 1 / g.sqrt(x),
    "exp": g.exp,
    "log": g.log,
    "erf": g.erf,
    "floor": g.floor,
    "zeros_like": lambda x: x.builder.full(x.shape, 0, x.dtype),
    "ones_like": lambda x: x.builder.full(x.shape, 1, x.dtype),
}
_BINARY = {
    **{
        f"{form}_{name}": name
        for form in ("elemwise", "broadcast")
        for name in ("add", "sub", "mul", "div")
    },
    "broadcast_maximum": "max",
    "broadcast_minimum": "min",
    "_maximum": "max",
    "_minimum": "min",
}
_WITH_SCALAR = {
    "_plus_scalar": "add",
    "_minus_scalar": "sub",
    "_mul_scalar": "mul",
    "_div_scalar": "div",
    "_power_scalar": "pow",
    "_maximum_scalar": "max",
    "_minimum_scalar": "min",
}
_WITH_SCALAR_FIRST = {"_rminus_scalar": "sub", "_rdiv_scalar": "div"}
_COMPARISONS = {"_greater_scalar": operator.gt, "_lesser_scalar": operator.lt}
_CAST_TYPES = ("float32", "float16", "float64", "int8", "uint8", "int32", "int64")


def _scalar(node: Node, key: str, default: float | None = None) -> g.Tensor:
    return node.builder.constant(node.number(key, default), g.F64).cast(node.input(0).dtype)


@mxnet_op("Activation")
def activation(node: Node) -> g.Tensor:
    return _ACTIVATIONS[node.choice("act_type", _ACTIVATIONS)](node.input(0))


@mxnet_op("LeakyReLU", has_parameters=True, note="leaky, prelu, elu, selu and gelu")
def leaky_relu(node: Node) -> g.Tensor:
    x = node.input(0)
    kind = node.choice("act_type", ("leaky", "prelu", "elu", "selu", "gelu"), "leaky")
    if kind == "leaky":
        return g.leaky_relu(x, _scalar(node, "slope", 0.25))
    if kind == "prelu":
        slope = node.input(1)
        return g.leaky_relu(x, slope.unsqueeze(range(1, x.rank - 1)) if slope.rank == 1 else slope)
    if kind == "gelu":
        return g.gelu(x)
    if kind == "elu":
        return g.where(x < 0, (g.exp(x) - 1) * _scalar(node, "slope", 0.25), x)
    return g.where(x < 0, (g.exp(x) - 1) * _SELU_SLOPE, x) * _SELU_SCALE


@mxnet_op("clip")
def clip(node: Node) -> g.Tensor:
    return g.clip(node.input(0), _scalar(node, "a_min"), _scalar(node, "a_max"))


@mxnet_op("hard_sigmoid")
def hard_sigmoid(node: Node) -> g.Tensor:
    return g.clip(node.input(0) * _scalar(node, "alpha", 0.2) + _scalar(node, "beta", 0.5), 0, 1)


@mxnet_op(*_FUNCTIONS)
def function(node: Node) -> g.Tensor:
    return _FUNCTIONS[node.op](node.input(0))


@mxnet_op(*_BINARY)
def binary(node: Node) -> g.Tensor:
    return g.elementwise(_BINARY[node.op], node.input(0), node.input(1))


@mxnet_op(*_WITH_SCALAR, *_WITH_SCALAR_FIRST)
def with_scalar(node: Node) -> g.Tensor:
    x, scalar = node.input(0), _scalar(node, "scalar")
    if node.op in _WITH_SCALAR_FIRST:
        return g.elementwise(_WITH_SCALAR_FIRST[node.op], scalar, x)
    return g.elementwise(_WITH_SCALAR[node.op], x, scalar)


@mxnet_op(*_COMPARISONS)
def compare(node: Node) -> g.Tensor:
    x = node.input(0)
    return _COMPARISONS[node.op](x, _scalar(node, "scalar")).cast(x.dtype)


@mxnet_op("where")
def where(node: Node) -> g.Tensor:
    """A vector of conditions chooses whole rows."""
    condition, chosen = node.input(0).cast(g.BOOL), node.input(1)
    return g.where(condition.unsqueeze(range(condition.rank, chosen.rank)), chosen, node.input(2))


@mxnet_op("add_n")
def add_all(node: Node) -> g.Tensor:
    return functools.reduce(operator.add, node.inputs[1:], node.input(0))


@mxnet_op("Cast", "amp_cast")
def cast(node: Node) -> g.Tensor:
    if node.op == "amp_cast" and not g.is_float(node.input(0).dtype):
        return node.input(0)
    x, dtype = node.input(0), np.dtype(node.choice("dtype", _CAST_TYPES))
    return (x.cast(g.I32) if dtype in (g.I8, g.U8) else x).cast(dtype)  # so that floats wrap


@mxnet_op("Dropout", "_copy", "BlockGrad")
def identity(node: Node) -> g.Tensor:
    node.choice("mode", ("training",), "training")
    return node.input(0)
