"""The geometry of convolutions and pools."""

from collections.abc import Sequence

from qnn._frontends import graph as g
from qnn._frontends.tflite.node import Node
from qnn._support.errors import QnnError

_SAME, _VALID = 0, 1


def strides_of(node: Node) -> list[int]:
    strides = [node.option("StrideH"), node.option("StrideW")]
    if min(strides) < 1:
        raise QnnError(f"strides must be positive, got {strides}")
    return strides


def pads_of(
    node: Node, sizes: Sequence[g.Size], window: Sequence[int], dilations: Sequence[int] = (1, 1)
) -> list[int]:
    """The low pads, then the high ones. SAME puts an odd cell at the high side."""
    padding = node.option("Padding")
    if padding not in (_SAME, _VALID):
        raise QnnError(f"padding must be SAME or VALID, got the code {padding}")
    if padding == _VALID:
        return [0] * 4
    totals = []
    for size, length, stride, dilation in zip(
        sizes, window, strides_of(node), dilations, strict=True
    ):
        span = (length - 1) * dilation + 1
        unused = 0 if stride == 1 or span == 1 else (int(size) - 1) % stride
        totals.append(max(span - 1 - unused, 0))
    return [total // 2 for total in totals] + [total - total // 2 for total in totals]
