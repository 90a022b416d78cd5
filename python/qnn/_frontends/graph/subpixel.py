"""A transposed convolution as one plain convolution, which multiplies no inserted zeros."""

from collections.abc import Callable, Sequence

from qnn._frontends.graph.movement import narrow, pad
from qnn._frontends.graph.tensor import Tensor
from qnn._ir.dims import Size
from qnn._support.errors import QnnError


def subpixel_conv(
    x: Tensor,
    weights: Tensor,
    strides: Sequence[int],
    crops: Sequence[int],
    sizes: Sequence[Size],
    convolve: Callable[[Tensor, list[int]], Tensor],
    zero_weight: int = 0,
) -> Tensor:
    """Adds `x[:, i, j] * weights[:, u, v]` at `(i, j) * strides + (u, v) - crops`, within `sizes`.

    `x` is `[N, H, W, C]` and `weights` is `[O, KH, KW, C]`. Each position modulo the strides takes
    its own taps, and becomes a block of `O` channels. `convolve(weights, pads)` applies them to `x`
    with stride 1, and may go on elementwise.
    """
    outputs, *window, channels = weights.static_shape
    if min(strides) < 1 or min(crops) < 0:
        raise QnnError(f"the strides {list(strides)} or the pads {list(crops)} are out of range")
    taps = [-(-length // stride) for length, stride in zip(window, strides, strict=True)]
    spare = [n * stride - length for n, stride, length in zip(taps, strides, window, strict=True)]
    weights = pad(weights, [0] * 4, [0, *spare, 0], zero_weight)
    weights = weights.reshape([outputs, taps[0], strides[0], taps[1], strides[1], channels])
    weights = weights[:, ::-1, :, ::-1].transpose([2, 4, 0, 1, 3, 5])
    weights = weights.reshape([strides[0] * strides[1] * outputs, *taps, channels])

    low, high, starts = [], [], []
    for axis, (stride, crop) in enumerate(zip(strides, crops, strict=True)):
        skipped = min(crop // stride, taps[axis] - 1)
        low.append(taps[axis] - 1 - skipped)
        high.append(max(int((crop + sizes[axis] - 1) // stride + 1 - x.shape[axis + 1]), 0))
        starts.append(crop - skipped * stride)
    blocks = convolve(weights, low + high)

    batch, height, width, _ = blocks.shape
    image = blocks.reshape([batch, height, width, *strides, outputs]).transpose([0, 1, 3, 2, 4, 5])
    image = image.reshape([batch, height * strides[0], width * strides[1], outputs])
    return narrow(narrow(image, 1, starts[0], sizes[0]), 2, starts[1], sizes[1])
