"""The geometry of convolutions and pools."""

from collections.abc import Sequence

from qnn._frontends import graph as g
from qnn._frontends.tflite.node import Node
from qnn._support.errors import QnnError

_SAME, _VALID = 0, 1


def strides_of(node: Node, rank: int = 2) -> list[int]:
    strides = [node.option(f"Stride{axis}") for axis in "DHW"[-rank:]]
    if min(strides) < 1:
        raise QnnError(f"strides must be positive, got {strides}")
    return strides


def pads_of(
    node: Node, sizes: Sequence[g.Size], window: Sequence[int], dilations: Sequence[int] = (1, 1)
) -> list[g.Size]:
    """The low pads, then the high ones. SAME puts an odd cell at the high side."""
    padding = node.option("Padding")
    if padding not in (_SAME, _VALID):
        raise QnnError(f"padding must be SAME or VALID, got the code {padding}")
    if padding == _VALID:
        return [0 for _ in range(2 * len(window))]
    axes = zip(sizes, window, strides_of(node, len(window)), dilations, strict=True)
    pairs = [
        g.same_pads(node.builder.sizes, size, (length - 1) * dilation + 1, stride)
        for size, length, stride, dilation in axes
    ]
    return [low for low, _ in pairs] + [high for _, high in pairs]


def dilate(x: g.Tensor, steps: Sequence[int], fill: g.Operand) -> g.Tensor:
    """Puts neighbours `steps` apart, with `fill` between them."""
    if min(steps, default=1) < 1:
        raise QnnError(f"dilations must be positive, got {list(steps)}")
    for axis, step in enumerate(steps):
        if step > 1 and x.shape[axis] != 0:
            shape, high = list(x.shape), [0] * (x.rank + 1)
            shape[axis], high[axis + 1] = shape[axis] * step, step - 1
            x = g.pad(x.unsqueeze([axis + 1]), [0] * len(high), high, fill).reshape(shape)
            x = g.narrow(x, axis, 0, shape[axis] - step + 1)
    return x
