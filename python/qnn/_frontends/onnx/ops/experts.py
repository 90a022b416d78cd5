"""Mixtures of experts. The tokens are sorted by expert, so only the chosen weights are read."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.graph.positions import gather_elements
from qnn._frontends.onnx.checks import check_rank, check_shape, real
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.ops.packed_weights import unpack
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._support.errors import QnnError

_MOST_EXPERTS = 1024
_FOR_THE_CPU = "export the model for the CPU"


@dataclass(frozen=True)
class _Layer:
    """One of the two dense layers, of all experts."""

    shape: tuple[int, int, int]  # experts, results, inputs
    product: Callable[[int, Tensor], Tensor]
    bias: Tensor | None

    def __call__(self, expert: int, x: Tensor) -> Tensor:
        x.builder.sizes.same(x.shape[1], self.shape[2], f"{x} must fit the experts' weights")
        y = self.product(expert, x)
        if self.bias is None:
            return y
        check_shape(self.bias, self.shape[:2], "the experts' bias")
        return y + _single(self.bias[expert])


def _single(x: Tensor) -> Tensor:
    return real(x).cast(g.F32)


def _float_layer(weights: Tensor, bias: Tensor | None) -> _Layer:
    check_rank(weights, "the experts' weights", 3, 3)
    experts, columns, depth = weights.static_shape
    return _Layer(
        (experts, columns, depth), lambda e, x: x @ _single(weights[e]).transpose([1, 0]), bias
    )


def _packed_layer(
    node: Node, name: str, codes: Tensor, scales: Tensor, bias: Tensor | None, zeros: Tensor | None
) -> _Layer:
    bits = node.int(f"{name}_expert_weight_bits", node.int("expert_weight_bits", 4))
    if bits not in (2, 4, 8) or codes.dtype != g.U8:
        raise QnnError(f"needs uint8 weights with codes of 2, 4 or 8 bits; {_FOR_THE_CPU}")
    check_rank(codes, f"the weights of {name}", 3, 3)
    check_rank(scales, f"the scales of {name}", 2, 3)
    (experts, columns, length), in_blocks = codes.static_shape, scales.rank == 3
    blocks, depth = int(scales.shape[2]) if in_blocks else 1, length * 8 // bits
    check_shape(scales, (experts, columns, blocks)[: scales.rank], f"the scales of {name}")
    if not 0 < blocks <= length or length % blocks:
        raise QnnError(f"the rows of {name}, of {depth} codes, do not divide into {blocks} blocks")
    if zeros is not None:
        packed = (columns, -(-blocks * bits // 8)) if in_blocks else (-(-columns * bits // 8),)
        check_shape(zeros, (experts, *packed), f"the zero points of {name}")
    # These are the cases in which ONNX Runtime quantizes the activations.
    in_int8 = bits == 8 or (bits == 4 and node.int("accuracy_level", 0) == 4)
    in_int8 &= in_blocks and depth // blocks <= g.LARGEST_INT8_BLOCK

    def product(expert: int, x: Tensor) -> Tensor:
        zero = node.builder.constant(2 ** (bits - 1), g.U8)
        if zeros is not None:
            zero = unpack(zeros[expert], bits, blocks if in_blocks else columns)
            zero = zero.cast(g.U8).reshape([columns, blocks])
        weights = codes[expert].reshape([columns, blocks, length // blocks])
        scale = _single(scales[expert]).reshape([columns, blocks])
        return g.block_matmul(x, weights, scale, zero, bits, int8_activations=in_int8)

    return _Layer((experts, columns, depth), product, bias)


def _activate(node: Node, x: Tensor) -> Tensor:
    kind = node.choice("activation_type", ("relu", "gelu", "silu", "swiglu", "identity"))
    if kind != "swiglu":
        return {
            "relu": g.relu,
            "gelu": lambda x: g.gelu(x, approximate=True),
            "silu": lambda x: x * g.sigmoid(x),
            "identity": lambda x: x,
        }[kind](x)
    if node.int("swiglu_fusion", 0) != 1 or node.flag("swiglu_limit_after_activation"):
        raise QnnError(f"swiglu needs swiglu_fusion=1, and limits its inputs; {_FOR_THE_CPU}")
    pairs, limit = x.reshape([x.shape[0], x.shape[1] // 2, 2]), node.float("swiglu_limit", math.inf)
    gate, linear = pairs[..., 0], pairs[..., 1]
    if limit < math.inf:
        gate, linear = g.clip(gate, None, limit), g.clip(linear, -limit, limit)
    gate = gate * g.sigmoid(gate * node.float("activation_alpha", 1.0))
    return gate * (linear + node.float("activation_beta", 0.0))


def _choose(node: Node, x: Tensor, scores: Tensor, experts: int) -> Tensor:
    """The best experts of each token. Of two that tie, ONNX Runtime takes the later."""
    check_rank(x, "the input", 2, 3)
    check_shape(scores, (g.product(x.shape[:-1]), experts), "router_probs")
    count = node.int("k", 1)
    if not 0 < count <= experts <= _MOST_EXPERTS:
        raise QnnError(f"needs k <= experts <= {_MOST_EXPERTS}, got {count} of {experts}")
    return g.narrow(g.flip(g.argsort(real(scores)), 1), 1, 0, count)


def _mix(node: Node, x: Tensor, chosen: Tensor, shares: Tensor, up: _Layer, down: _Layer) -> Tensor:
    (tokens, count), experts, hidden = chosen.shape, up.shape[0], x.shape[-1]
    node.builder.sizes.same_shape(down.shape[:2], (experts, hidden), "fc2 must fit fc1 and x")
    routes = chosen.reshape([tokens * count])
    order = g.argsort(routes)
    rows = g.gather(_single(x).reshape([tokens, hidden]), order / count)
    earlier = g.reduce("sum", (routes < node.builder.iota(experts)[:, None]).cast(g.I64), [1])
    starts = [g.measure(earlier[e], "the tokens before an expert") for e in range(1, experts)]
    results = [
        down(expert, _activate(node, up(expert, g.narrow(rows, 0, start, end - start))))
        for expert, (start, end) in enumerate(itertools.pairwise([0, *starts, tokens * count]))
    ]
    places = g.argsort(order).reshape([tokens, count])
    terms = g.gather(g.concat(results, 0), places) * shares[..., None]
    return g.reduce("sum", terms, [1]).cast(x.dtype).reshape(x.shape)


def _normalized(node: Node, shares: Tensor) -> Tensor:
    if not node.flag("normalize_routing_weights"):
        return shares
    total = g.reduce("sum", shares, [1])
    return g.where(g.equal(total, 0), 0, shares / total)


def _refuse(*inputs: Tensor | None) -> None:
    if any(x is not None for x in inputs):
        raise QnnError(f"a third layer and further scales are not supported; {_FOR_THE_CPU}")


@onnx_op("MoE", domain=MICROSOFT, note="two layers, with `swiglu` interleaved")
def mixture(
    node: Node,
    x: Tensor,
    scores: Tensor,
    up_weights: Tensor,
    up_bias: Tensor | None,
    down_weights: Tensor,
    down_bias: Tensor | None,
    *third: Tensor | None,
) -> Tensor:
    _refuse(*third)
    up, down = _float_layer(up_weights, up_bias), _float_layer(down_weights, down_bias)
    chosen = _choose(node, x, scores, up.shape[0])
    shares = _normalized(node, gather_elements(g.softmax(_single(scores)), chosen, 1))
    return _mix(node, x, chosen, shares, up, down)


@onnx_op("QMoE", domain=MICROSOFT, note="as MoE, with integer codes of 2, 4 or 8 bits")
def quantized_mixture(
    node: Node,
    x: Tensor,
    scores: Tensor,
    up_codes: Tensor,
    up_scales: Tensor,
    up_bias: Tensor | None,
    down_codes: Tensor,
    down_scales: Tensor,
    down_bias: Tensor | None,
    third_codes: Tensor | None,
    third_scales: Tensor | None,
    third_bias: Tensor | None,
    up_zeros: Tensor | None,
    down_zeros: Tensor | None,
    third_zeros: Tensor | None,
    given_shares: Tensor | None,
    *further_scales: Tensor | None,
) -> Tensor:
    _refuse(third_codes, third_scales, third_bias, third_zeros, *further_scales)
    if node.string("quant_type", "int") != "int" or node.int("weights_prepacked", 0) > 0:
        raise QnnError(f"the weights are in a format for GPUs; {_FOR_THE_CPU}")
    up = _packed_layer(node, "fc1", up_codes, up_scales, up_bias, up_zeros)
    down = _packed_layer(node, "fc2", down_codes, down_scales, down_bias, down_zeros)
    chosen = _choose(node, x, scores, up.shape[0])
    if given_shares is None:
        shares = g.softmax(gather_elements(_single(scores), chosen, 1))
    else:
        check_shape(given_shares, scores.shape, "router_weights")
        shares = _normalized(node, gather_elements(_single(given_shares), chosen, 1))
    return _mix(node, x, chosen, shares, up, down)


@onnx_op("GatedAdd", domain=MICROSOFT, note="no `gate_weight`")
def gated_add(node: Node, x: Tensor, y: Tensor, gate: Tensor) -> Tensor:
    """How a shared expert joins the chosen ones."""
    check_rank(x, "X", 1)
    check_shape(y, x.shape, "Y")
    check_shape(gate, (*x.shape[:-1], 1), "the gate")
    return (real(x) + real((real(y) * real(gate)).cast(x.dtype))).cast(x.dtype)
