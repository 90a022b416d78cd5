"""The two linear layers, in the one form that float and quantized operators share."""

from collections.abc import Sequence
from typing import Any, Protocol

from qnn._frontends import graph as g
from qnn._frontends.mxnet.node import Node
from qnn._support.errors import QnnError

_CHANNELS_FIRST = ("NCW", "NCHW", "NCDHW")


class Product(Protocol):
    """Computes with the output channels last, so that vectors of parameters broadcast."""

    def multiply(self, x: g.Tensor, weights: g.Tensor) -> g.Tensor: ...

    def from_source(self, y: g.Tensor) -> g.Tensor:
        """A tensor that is laid out like MXNet's result, in the layout of `multiply`'s."""

    def to_source(self, y: g.Tensor) -> g.Tensor: ...


def _zero_points(x: g.Tensor, weights: g.Tensor) -> Sequence[g.Tensor] | None:
    if g.is_float(x.dtype):
        return None
    return [x.builder.constant(0, x.dtype), x.builder.constant(0, weights.dtype)]


def window_geometry(node: Node, rank: int) -> dict[str, Any]:
    node.choice("layout", _CHANNELS_FIRST, "NCHW")
    return {
        "strides": node.integers("stride", [1] * rank),
        "dilations": node.integers("dilate", [1] * rank),
        "pads": node.integers("pad", [0] * rank) * 2,
    }


def channel_vector(values: g.Tensor, channels: g.Size, what: str) -> g.Tensor:
    if values.shape != (channels,):
        raise QnnError(f"{what} needs a value for each of {channels} channels, got {values}")
    return values


class Convolution:
    def __init__(self, node: Node) -> None:
        self._node = node

    def multiply(self, x: g.Tensor, weights: g.Tensor) -> g.Tensor:
        declared = [self._node.integer("num_filter"), *self._node.integers("kernel")]
        if declared != [*weights.shape[:1], *weights.shape[2:]] or weights.rank < 3:
            raise QnnError(f"num_filter and kernel are {declared}, but the weights are {weights}")
        if x.rank != weights.rank:
            raise QnnError(f"the input must have rank {weights.rank}, got {x}")
        return g.conv(
            g.channels_last(x),
            g.channels_last(weights),
            _zero_points(x, weights),
            groups=self._node.integer("num_group", 1),
            **window_geometry(self._node, x.rank - 2),
        )

    def from_source(self, y: g.Tensor) -> g.Tensor:
        return g.channels_last(y)

    def to_source(self, y: g.Tensor) -> g.Tensor:
        return g.channels_first(y)


class FullyConnected:
    def __init__(self, node: Node) -> None:
        self._node = node

    def multiply(self, x: g.Tensor, weights: g.Tensor) -> g.Tensor:
        outputs = self._node.integer("num_hidden")
        if weights.rank != 2 or weights.shape[0] != outputs:
            raise QnnError(f"num_hidden is {outputs}, but the weights are {weights}")
        rows = flatten(x) if self._node.flag("flatten", True) else x
        return g.matmul(rows, weights.transpose([1, 0]), _zero_points(x, weights))

    def from_source(self, y: g.Tensor) -> g.Tensor:
        return y

    def to_source(self, y: g.Tensor) -> g.Tensor:
        return y


def flatten(x: g.Tensor) -> g.Tensor:
    return x.reshape([x.shape[x.axis(0)], g.product(x.shape[1:])])
