"""The short convolution of hybrid decoders, which carries its last inputs from call to call."""

import functools
import operator

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.onnx.checks import check_rank, check_shape, real
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._support.errors import QnnError

_FOR_GPUS = (
    *("state_window", "state_length", "state_update_capacity"),
    *("input_channels", "input_channel_offset"),
)
_MOST_TAPS = 64


@onnx_op("CausalConvWithState", domain=MICROSOFT, note="along one axis, with one state")
def causal_conv_with_state(
    node: Node, x: Tensor, weights: Tensor, bias: Tensor | None, past: Tensor | None
) -> list[Tensor]:
    extended = any(node.int(name, 0) for name in _FOR_GPUS)
    if extended or node.int("ndim", 1) != 1 or node.int("state_channels_last", -1) != -1:
        raise QnnError("only ndim=1 with a plain state is supported; export the model for the CPU")
    check_rank(x, "the input", 3, 3)
    check_rank(weights, "the weights", 3, 3)
    order = [0, 1, 2] if node.flag("channels_last") else [0, 2, 1]
    x, taps, dilation = x.transpose(order), int(weights.shape[2]), node.int("dilation", 1)
    if dilation < 1 or not 0 < taps <= _MOST_TAPS:
        raise QnnError(f"needs a positive dilation, and from 1 to {_MOST_TAPS} taps")
    (batch, length, channels), reach = x.shape, (taps - 1) * dilation
    check_shape(weights, (channels, 1, taps), "the weights")
    if past is None:
        joined = g.pad(x, [0, reach, 0], [0, 0, 0])
    else:
        check_shape(past, tuple((batch, reach, channels)[axis] for axis in order), "past_state")
        joined = g.concat([past.transpose(order), x], 1)
    terms = (
        real(g.narrow(joined, 1, tap * dilation, length)) * real(weights[:, 0, tap])
        for tap in range(taps)
    )
    y = functools.reduce(operator.add, terms)
    if bias is not None:
        check_shape(bias, (channels,), "the bias")
        y = y + real(bias)
    if node.choice("activation", ("none", "silu", "swish")) != "none":
        y = y * g.sigmoid(y)
    return [y.cast(x.dtype).transpose(order), g.narrow(joined, 1, length, reach).transpose(order)]
