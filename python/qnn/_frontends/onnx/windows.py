"""The window attributes that ONNX's convolutions and pools share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from qnn._frontends.graph import Size, Tensor, ceil_mode_overhang, pool, same_pads, slice_axis
from qnn._frontends.onnx.node import Node
from qnn._support.errors import QnnError


@dataclass(frozen=True)
class Window:
    """`pads` includes the overhang that `ceil_mode` adds; `declared_pads` does not."""

    shape: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[Size]
    declared_pads: list[Size]

    def pool(self, combiner: str, x: Tensor) -> Tensor:
        """`x` has its channels last."""
        return pool(
            combiner, x, self.shape, strides=self.strides, dilations=self.dilations, pads=self.pads
        )


def read_window(node: Node, spatial: Sequence[Size], shape: Sequence[int] | None = None) -> Window:
    """Resolves `auto_pad` and `ceil_mode` to explicit pads. `shape` comes from the weights."""
    rank = len(spatial)
    window = node.ints("kernel_shape") if shape is None else list(shape)
    if (node.ints("kernel_shape", None) or window) != window:
        raise QnnError(
            f"kernel_shape is {node.ints('kernel_shape')}, but the weights have {window}"
        )
    strides = node.ints("strides", None) or [1] * rank
    dilations = node.ints("dilations", None) or [1] * rank
    pads: list[Size] = [*(node.ints("pads", None) or [0] * 2 * rank)]
    for name, numbers in (("kernel_shape", window), ("strides", strides), ("dilations", dilations)):
        if len(numbers) != rank or min(numbers, default=0) < 1:
            raise QnnError(f"{name} needs a positive number for each of {rank} axes, got {numbers}")
    if len(pads) != 2 * rank or min(pads) < 0:
        raise QnnError(f"pads needs {2 * rank} numbers that are not negative, got {pads}")

    mode = node.choice("auto_pad", ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    overhang = [0] * 2 * rank
    for axis, (size, stride) in enumerate(zip(spatial, strides, strict=True)):
        span = (window[axis] - 1) * dilations[axis] + 1
        if mode == "VALID":
            pads[axis] = pads[rank + axis] = 0
        elif mode != "NOTSET":
            sizes, odd_first = node.builder.sizes, mode == "SAME_LOWER"
            pads[axis], pads[rank + axis] = same_pads(sizes, size, span, stride, odd_first)
        elif node.flag("ceil_mode"):
            low, high = int(pads[axis]), int(pads[rank + axis])
            overhang[rank + axis] = ceil_mode_overhang(size, span, stride, low, high)
    padded = [a + b for a, b in zip(pads, overhang, strict=True)]
    return Window(window, strides, dilations, padded, pads)


def read_runtime_window(node: Node, x: Tensor) -> tuple[Tensor, Window]:
    """As ONNX Runtime's own pools read it, for `[N, spatial..., C]`, which they may crop.

    They apply `ceil_mode` with `VALID` too, and share out a negative `SAME` padding.
    """
    mode = node.string("auto_pad", "")
    if mode == "VALID":
        kept = {k: v for k, v in node.attributes.items() if k not in ("auto_pad", "pads")}
        node = replace(node, attributes=kept)
    window = read_window(node, x.shape[1:-1])
    for axis, (size, stride) in enumerate(zip(window.shape, window.strides, strict=True), 1):
        span = (size - 1) * window.dilations[axis - 1] + 1
        if mode.startswith("SAME") and stride > span + 1:
            unread = int((x.shape[axis] - 1) % stride) + 1 - span
            x = slice_axis(x, axis, max(unread - (mode == "SAME_LOWER"), 0) // 2, None)
    return x, window
