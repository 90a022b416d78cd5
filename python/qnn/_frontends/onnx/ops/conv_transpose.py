"""ConvTranspose, as an ordinary convolution that computes each phase of the stride as channels.

Along one axis, output `q * stride + p` is the sum over `j` of `x[q - j] * w[j * stride + p]`. So
each phase `p` is a convolution of stride 1, and no zeros are put between the inputs. Quantized
weights are rearranged as codes, which keeps the layer on the integer kernel.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor
from qnn._frontends.onnx.checks import check_rank, check_shape, real
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError

_MAX_NUMBER = 2**16
_MAX_WEIGHTS = 2**28


@dataclass(frozen=True)
class _Axis:
    """The result is `length` elements of the full output, from `start` on."""

    stride: int
    dilation: int
    span: int
    start: int
    length: Size

    @property
    def taps(self) -> int:
        return -(-self.span // self.stride)


def _numbers(node: Node, name: str, count: int, least: int) -> list[int]:
    numbers = node.ints(name, None) or [least] * count
    if len(numbers) != count or not all(least <= n <= _MAX_NUMBER for n in numbers):
        raise QnnError(f"{name} needs {count} numbers from {least} to 2^16, got {numbers}")
    return numbers


def _read_axes(node: Node, spatial: g.Shape, window: list[int]) -> list[_Axis]:
    rank = len(window)
    if (node.ints("kernel_shape", None) or window) != window or 0 in window:
        raise QnnError(f"the weights' window {window} is empty, or differs from kernel_shape")
    strides, dilations = _numbers(node, "strides", rank, 1), _numbers(node, "dilations", rank, 1)
    pads, extra = _numbers(node, "pads", 2 * rank, 0), _numbers(node, "output_padding", rank, 0)
    mode = node.choice("auto_pad", ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    wanted = node.ints("output_shape", None)
    if wanted and len(wanted) not in (rank, rank + 2):
        raise QnnError(f"output_shape needs {rank} sizes, got {wanted}")
    axes = []
    for i, size in enumerate(spatial):
        span = (window[i] - 1) * dilations[i] + 1
        full = (size - 1) * strides[i] + span + extra[i]
        length: Size
        if wanted or mode.startswith("SAME"):
            length = wanted[i - rank] if wanted else size * strides[i]
            total = max(int(full - length), 0)
            start = total // 2 if mode == "SAME_UPPER" else total - total // 2
        elif mode == "VALID":
            start, length = 0, full
        else:
            start, length = pads[i], full - pads[i] - pads[rank + i]
        node.builder.sizes.require_at_most(1, length, "the output must not be empty")
        axes.append(_Axis(strides[i], dilations[i], span, start, length))
    return axes


def _lengthened(x: Tensor, axis: int, length: int, fill: Tensor) -> Tensor:
    shape = list(x.shape)
    shape[axis] = length - shape[axis]
    padding = fill.reshape([*fill.shape, *[1] * (x.rank - fill.rank)]).broadcast_to(shape)
    return g.concat([x, padding], axis)


def _phase_weights(w: Tensor, zero: Tensor, axes: list[_Axis], groups: int) -> Tensor:
    """From `[C, O / groups, window...]` to `[groups * phases * O / groups, taps..., C / groups]`.

    `zero` stands for a weight of zero, and broadcasts to the first two axes.
    """
    inputs, outputs = w.static_shape[:2]
    for i, axis in enumerate(axes):
        at = 2 + 2 * i
        before, after = w.shape[:at], w.shape[at + 1 :]
        if axis.stride == 1:  # the convolution dilates by itself
            w = g.slice_axis(w, at, None, None, -1).unsqueeze([at + 1])
            continue
        w = _lengthened(w.unsqueeze([at + 1]), at + 1, axis.dilation, zero)
        w = g.narrow(w.reshape([*before, -1, *after]), at, 0, axis.span)
        w = _lengthened(w, at, axis.taps * axis.stride, zero)
        w = g.slice_axis(w.reshape([*before, axis.taps, axis.stride, *after]), at, None, None, -1)
    w = w.reshape([groups, inputs // groups, outputs, *w.shape[2:]])
    w = w.transpose([0, *range(4, w.rank, 2), 2, *range(3, w.rank, 2), 1])
    return w.builder.settled(w.reshape([-1, *w.shape[len(axes) + 2 :]]))


def _codes_of(x: Tensor) -> tuple[Tensor, Tensor, Tensor, int | None] | None:
    """The codes, scale, zero point and axis, if `x` is dequantized per tensor or per axis."""
    attributes = x.op.attributes
    if x.op.name != "dequantize" or len(x.op.operands) != 3 or "block_size" in attributes:
        return None
    codes, scale, zero_point = x.op.operands
    if "axis" not in attributes and (scale.rank or zero_point.rank):
        return None
    return codes, scale, zero_point, attributes.get("axis")


def _weights(
    w: Tensor, axes: list[_Axis], groups: int, per_phase: Callable[[Tensor], Tensor]
) -> Tensor:
    if (quantized := _codes_of(w)) is not None:
        codes, scale, zero_point, axis = quantized
        # Otherwise the parameters vary along the sum, and no integer kernel applies.
        if axis in (None, 1) or (axis == 0 and w.shape[0] == groups):
            shape = [-1, 1] if axis == 0 else [1, -1]
            codes = _phase_weights(codes, zero_point.reshape(shape), axes, groups)
            scale, zero_point = (
                per_phase(p.reshape(shape)) if p.rank else p for p in (scale, zero_point)
            )
            return g.dequantize(codes, scale, zero_point, axis=0)
    return _phase_weights(w, w.builder.constant(0, w.dtype), axes, groups)


def _bias(bias: Tensor, groups: int, per_phase: Callable[[Tensor], Tensor]) -> Tensor:
    if (quantized := _codes_of(bias)) is None:
        return per_phase(bias.reshape([groups, -1]))
    codes, scale, zero_point = (
        per_phase(x.reshape([groups, -1])) if x.rank else x for x in quantized[:3]
    )
    return g.dequantize(codes, scale, zero_point, axis=0)


@onnx_op("ConvTranspose")
def conv_transpose(node: Node, x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
    check_rank(x, "the input", 3, 8)
    check_rank(w, "the weights", x.rank, x.rank)
    dtype, groups = g.same_dtype([x, w]), node.int("group", 1)
    inputs, outputs, *window = w.static_shape
    if groups < 1 or inputs % groups or not inputs or not outputs:
        raise QnnError(f"cannot split weights of type {w} into {groups} groups")
    axes = _read_axes(node, x.shape[2:], window)
    strides, rank = [axis.stride for axis in axes], len(axes)

    def per_phase(values: Tensor) -> Tensor:
        """Repeats what broadcasts to `[groups, outputs]` for the channels of each phase."""
        repeated = values[:, None].broadcast_to([groups, math.prod(strides), outputs])
        return x.builder.settled(repeated.reshape([-1]))

    taps = math.prod(
        n if a.stride == 1 else a.taps * a.stride for n, a in zip(window, axes, strict=True)
    )
    if taps * inputs * outputs > _MAX_WEIGHTS:
        raise QnnError("its weights, spread by the strides, are past the limit of 2^28 elements")

    # Steps are values of q. Pads add those that the result needs, and slices drop the others.
    low = [axis.taps - 1 - axis.start // axis.stride for axis in axes]
    high = [
        int(g.ceil_div(axis.start + axis.length, axis.stride) - size)
        for axis, size in zip(axes, x.shape[2:], strict=True)
    ]
    y = g.conv(
        g.channels_last(real(x)),
        real(_weights(w, axes, groups, per_phase)),
        dilations=[axis.dilation if axis.stride == 1 else 1 for axis in axes],
        pads=[max(amount, 0) for amount in low + high],
        groups=groups,
    )
    if bias is not None:
        check_shape(bias, (groups * outputs,), "the bias")
        y = y + real(_bias(bias, groups, per_phase))

    batch, *steps, _ = y.shape
    y = y.cast(dtype).reshape([batch, *steps, groups, *strides, outputs])
    interleaved = [at for i in range(rank) for at in (1 + i, rank + 2 + i)]
    y = y.transpose([0, *interleaved, rank + 1, y.rank - 1])
    y = y.reshape([batch, *(n * s for n, s in zip(steps, strides, strict=True)), groups * outputs])
    for i, axis in enumerate(axes):
        y = g.narrow(y, 1 + i, axis.start % axis.stride - min(low[i], 0) * axis.stride, axis.length)
    return g.channels_first(y)
