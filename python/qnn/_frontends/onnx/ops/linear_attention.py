"""The recurrent attention of hybrid decoders, whose state is one matrix for each head."""

import math

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor, special
from qnn._frontends.onnx.checks import check_rank, check_shape, real
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._support.errors import QnnError


def _share(total: g.Size, parts: int, what: str) -> int:
    if parts < 1 or int(total) < 1 or int(total) % parts:
        raise QnnError(f"cannot divide {what} of {total} by {parts}; check the numbers of heads")
    return int(total) // parts


def _by_time(x: Tensor, size: int, heads: int) -> Tensor:
    """As `[time, batch, heads, rows, size]`. Neighbouring heads share a row if there are few."""
    batch, length, hidden = x.shape
    rows = _share(hidden, size, "a hidden size")
    x = real(x).reshape([batch, length, rows, 1, size])
    if rows < heads:
        x = x.broadcast_to([batch, length, rows, _share(heads, rows, "a count of heads"), size])
    rows = _share(max(rows, heads), heads, "a count of heads")
    return x.reshape([batch, length, heads, rows, size]).move_axis(1, 0)


@onnx_op("LinearAttention", domain=MICROSOFT, note="with one state")
def linear_attention(
    node: Node,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past: Tensor | None,
    decay: Tensor | None,
    rate: Tensor | None,
) -> list[Tensor]:
    if node.int("state_window", 0):
        raise QnnError("a state_window is not supported; export the model for the CPU")
    rule = node.choice("update_rule", ("gated_delta", "gated", "delta", "linear"))
    for x in (x for x in (query, key, value, decay, rate) if x is not None):
        check_rank(x, "each input other than the state", 3, 3)
        check_shape(x, (*query.shape[:2], x.shape[2]), "each input other than the state")
    heads, query_heads = node.int("kv_num_heads"), node.int("q_num_heads")
    depth = _share(query.shape[2], query_heads, "the query's size")
    width = _share(value.shape[2], heads, "the value's size")
    _share(heads * depth, int(key.shape[2]), "the size of the states' keys")
    inputs = {
        "query": _by_time(query, depth, heads),
        "key": _by_time(key, depth, heads),
        "value": _by_time(value, width, heads),
    }
    if "gated" in rule:
        if decay is None or decay.shape[2] not in (heads, heads * depth):
            raise QnnError(f"the rule {rule} needs a decay for each head, or each element of a key")
        inputs["decay"] = g.exp(_by_time(decay, 1, heads))
    if "delta" in rule:
        if rate is None or rate.shape[2] not in (1, heads):
            raise QnnError(f"the rule {rule} needs a beta for each head, or one for all")
        inputs["rate"] = _by_time(rate, 1, heads)
    shape = (query.shape[0], heads, depth, width)
    if past is None:
        past = node.builder.full(shape, 0, query.dtype)
    check_shape(past, shape, "past_state")

    def step(carried: list[Tensor], items: list[Tensor]) -> g.Step:
        (state,), now = carried, dict(zip(inputs, items, strict=True))
        column, change = now["key"].move_axis(3, 2), now["value"]
        if "decay" in now:
            state = state * now["decay"]
        if "rate" in now:
            change = now["rate"] * (change - now["key"] @ state)
        state = state + column * change
        return g.Step([state], [now["query"] @ state])

    looped = g.scan([real(past)], list(inputs.values()), step)
    y = looped.stacked[0].move_axis(0, 1) * (node.float("scale", 0.0) or 1 / math.sqrt(depth))
    y = y.reshape([*query.shape[:2], max(heads, query_heads) * width])
    return [y.cast(query.dtype), looped.carried[0].cast(past.dtype)]


@onnx_op("LinearAttentionGate", domain=MICROSOFT)
def linear_attention_gate(
    node: Node, a: Tensor, bias: Tensor, factor: Tensor, b: Tensor | None
) -> list[Tensor | None]:
    check_rank(a, "a", 1)
    check_shape(bias, a.shape[-1:], "dt_bias")
    check_shape(factor, a.shape[-1:], "decay_scale")
    decay = real(factor) * special.softplus(real(a) + real(bias))
    return [decay.cast(a.dtype), None if b is None else g.sigmoid(real(b)).cast(b.dtype)]


@onnx_op("GatedRMSNorm", domain=MICROSOFT)
def gated_rms_norm(node: Node, x: Tensor, gain: Tensor, gate: Tensor) -> Tensor:
    check_rank(x, "X", 1)
    check_rank(gain, "the scale", 1, 1)
    check_shape(gate, x.shape, "the gate")
    size = int(gain.shape[0])
    shape = [*x.shape[:-1], _share(x.shape[-1], size, "the last size"), size]
    wide, gate = real(x).reshape(shape), real(gate).reshape(shape)
    factor = g.sigmoid(gate)
    if node.choice("activation", ("silu", "swish", "sigmoid")) != "sigmoid":
        factor = factor * gate
    inverse = 1 / g.sqrt(g.mean(wide * wide, [-1]) + node.float("epsilon", 1e-5))
    return (wide * inverse * real(gain) * factor).cast(x.dtype).reshape(x.shape)
