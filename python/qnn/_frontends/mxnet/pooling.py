"""The window of a `Pooling` node, quantized or not."""

from dataclasses import dataclass

from qnn._frontends import graph as g
from qnn._frontends.mxnet.node import Node
from qnn._frontends.mxnet.products import window_geometry
from qnn._support.errors import QnnError


@dataclass(frozen=True)
class Window:
    sizes: list[int]
    strides: list[int]
    pads: list[int]  # with what the `full` convention adds at the high sides
    declared_pads: list[int]

    def combine(self, combiner: str, image: g.Tensor) -> g.Tensor:
        return g.pool(combiner, image, self.sizes, strides=self.strides, pads=self.pads)


def window_of(node: Node, image: g.Tensor) -> Window:
    """`image` has its channels last."""
    rank = image.rank - 2
    geometry = window_geometry(node, rank)
    sizes, strides, pads = node.integers("kernel"), geometry["strides"], geometry["pads"]
    if [len(sizes), len(strides), len(pads) // 2] != [rank] * 3 or min(strides, default=0) < 1:
        raise QnnError(f"kernel {sizes}, stride {strides} and pad must each fit {rank} axes")
    extended = list(pads)
    if node.choice("pooling_convention", ("valid", "full"), "valid") == "full":
        for axis, stride in enumerate(strides):
            reach = image.shape[axis + 1] + 2 * pads[axis] - sizes[axis]
            needed = -reach % stride
            extended[rank + axis] += stride - 1 if isinstance(needed, g.Dim) else needed
    return Window(sizes, strides, extended, pads)
