"""One step of ONNX's optimizers. Each takes its tensors, then their gradients, then its states."""

from collections.abc import Callable, Sequence

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.onnx.checks import real, scalar
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError


def _adagrad(node: Node, rate: Tensor, step: Tensor, *tensors: Tensor) -> list[Tensor]:
    x, gradient, squares = tensors
    squares = squares + gradient * gradient
    rate = rate / (1 + step * node.float("decay_factor", 0.0))
    return [x - rate * gradient / (g.sqrt(squares) + node.float("epsilon", 1e-6)), squares]


def _adam(node: Node, rate: Tensor, step: Tensor, *tensors: Tensor) -> list[Tensor]:
    x, gradient, mean, squares = tensors
    alpha, beta = node.float("alpha", 0.9), node.float("beta", 0.999)
    mean = mean * alpha + gradient * (1 - alpha)
    squares = squares * beta + gradient * gradient * (1 - beta)
    first, second = (1 - g.elementwise("pow", decay, step) for decay in (alpha, beta))
    rate = g.where(step > 0, rate * g.sqrt(second) / first, rate)
    x = x - rate * mean / (g.sqrt(squares) + node.float("epsilon", 1e-6))
    return [x * (1 - node.float("norm_coefficient_post", 0.0)), mean, squares]


def _momentum(node: Node, rate: Tensor, step: Tensor, *tensors: Tensor) -> list[Tensor]:
    x, gradient, velocity = tensors
    alpha = node.float("alpha")
    velocity = velocity * alpha + g.where(step > 0, gradient * node.float("beta"), gradient)
    is_ahead = node.choice("mode", ["standard", "nesterov"]) == "nesterov"
    return [x - rate * (gradient + velocity * alpha if is_ahead else velocity), velocity]


# How many inputs each takes for one tensor, and its rule.
_RULES: dict[str, tuple[int, Callable[..., Sequence[Tensor]]]] = {
    "Adagrad": (3, _adagrad),
    "Adam": (4, _adam),
    "Momentum": (3, _momentum),
}


@onnx_op(*_RULES, domain="ai.onnx.preview.training")
def update(node: Node, rate: Tensor, step: Tensor, *tensors: Tensor) -> list[Tensor]:
    kinds, rule = _RULES[node.op_type]
    count, left_over = divmod(len(tensors), kinds)
    if left_over:
        raise QnnError(f"needs {kinds} inputs for each tensor, got {len(tensors)} in all")
    updated = []
    for position in range(count):
        x, gradient, *states = map(real, tensors[position::count])
        numbers = (scalar(t, "the rate or step").cast(x.dtype) for t in (rate, step))
        gradient = gradient + x * node.float("norm_coefficient", 0.0)
        results = rule(node, *numbers, x, gradient, *states)
        updated.append([y.cast(tensors[position].dtype) for y in results])
    return [y for kind in zip(*updated, strict=True) for y in kind]
