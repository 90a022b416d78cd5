"""Operators that move elements. Like TFLite's, they copy codes whatever the scales say."""

from typing import Any

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.tflite.fixed_point import Integers, round_away
from qnn._frontends.tflite.node import NO_LIMITS, Encoding, Node, Value
from qnn._frontends.tflite.registry import tflite_op
from qnn._frontends.tflite.rescaling import look_up
from qnn._support.errors import QnnError

_REFLECT = 0


@tflite_op("RESHAPE", by_parts=True)
def reshape(node: Node) -> g.Tensor:
    given = node.optional(1)
    if given is not None and given.tensor.rank == 1:
        return node.tensor(0).reshape(node.sizes(1))
    sizes = node.option("NewShape", [])
    return node.tensor(0).reshape([] if sizes == [0] else sizes)  # [0] was once a scalar's shape


@tflite_op("SQUEEZE", by_parts=True)
def squeeze(node: Node) -> g.Tensor:
    x = node.tensor(0)
    axes = {x.axis(axis) for axis in node.option("SqueezeDims", [])}
    return x.squeeze(sorted(axes) or [i for i, size in enumerate(x.static_shape) if size == 1])


@tflite_op("EXPAND_DIMS", by_parts=True)
def expand_dims(node: Node) -> g.Tensor:
    return node.tensor(0).unsqueeze(node.integers(1, count=1))


@tflite_op("TRANSPOSE", by_parts=True)
def transpose(node: Node) -> g.Tensor:
    return node.tensor(0).transpose(node.integers(1))


@tflite_op("BROADCAST_TO", by_parts=True)
def broadcast_to(node: Node) -> g.Tensor:
    return node.tensor(0).broadcast_to(node.sizes(1))


@tflite_op("TILE", by_parts=True)
def tile(node: Node) -> g.Tensor:
    x = node.tensor(0)
    for axis, repeats in enumerate(node.sizes(1, count=x.rank)):
        outer, (size, *inner) = x.shape[:axis], x.shape[axis:]
        x = x.unsqueeze([axis]).broadcast_to([*outer, repeats, size, *inner])
        x = x.reshape([*outer, repeats * size, *inner])
    return x


@tflite_op("SLICE", by_parts=True)
def slice_(node: Node) -> g.Tensor:
    x = node.tensor(0)
    lengths, given = node.sizes(2, count=x.rank), node.tensor(1, rank=1)
    if given.elements is None and not given.is_constant and -1 not in lengths:
        return _slice_from_data(x, given, lengths)
    for axis, (start, length) in enumerate(zip(node.sizes(1, x.rank), lengths, strict=True)):
        x = g.narrow(x, axis, start, x.shape[axis] - start if length == -1 else length)
    return x


def _slice_from_data(x: g.Tensor, starts: g.Tensor, lengths: list[g.Size]) -> g.Tensor:
    """A negative start becomes an index out of range, where a gather would count from the end."""
    for axis, length in enumerate(lengths):
        start, size = starts[axis].cast(g.I64), x.shape[axis]
        if length != size:
            x = g.gather(x, x.builder.iota(length) + g.where(start < 0, size, start), axis)
    return x


def _stop_of_offset(x: g.Tensor, axis: int, start: g.Size, length: g.Size, step: int) -> g.Size:
    """With `offset`, the end counts from the start once that lies inside the axis."""
    sizes, size, what = x.builder.sizes, x.shape[x.axis(axis)], "the start of a slice"
    low, high = (0, size) if step > 0 else (-1, size - 1)
    start = start if sizes.assume_at_most(0, start, what) else start + size
    stop = sizes.minimum(sizes.maximum(start, low, what), high, what) + length
    return stop if sizes.assume_at_most(0, stop, what) else -size - 1


@tflite_op("STRIDED_SLICE", by_parts=True)
def strided_slice(node: Node) -> g.Tensor:
    starts = node.sizes(1)
    stops, steps = node.sizes(2, count=len(starts)), node.integers(3, count=len(starts))
    x = node.tensor(0)
    key: list[Any] = []
    for position, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        is_ellipsis, is_new, is_dropped, from_first, to_last = (
            node.option(f"{mask}Mask") >> position & 1
            for mask in ("Ellipsis", "NewAxis", "ShrinkAxis", "Begin", "End")
        )
        if is_ellipsis or is_new:
            key.append(... if is_ellipsis else None)
        elif is_dropped:
            key.append((0 if step > 0 else -1) if from_first else start)
        else:
            if node.option("Offset"):
                if key.count(...) + key.count(None):
                    raise QnnError("offset is not supported after an ellipsis or a new axis")
                first = (0 if step > 0 else -1) if from_first else start
                stop = _stop_of_offset(x, position, first, stop, step)
            key.append(slice(None if from_first else start, None if to_last else stop, step))
    if key.count(...) > 1 or len(key) - key.count(...) - key.count(None) > x.rank:
        raise QnnError(f"the slice has more than one ellipsis, or more axes than {x}")
    return x[tuple(key)]


@tflite_op("REVERSE_V2", by_parts=True)
def reverse(node: Node) -> g.Tensor:
    x = node.tensor(0)
    for axis in g.normalize_axes(node.integers(1), x.rank):
        x = g.slice_axis(x, axis, None, None, -1)
    return x


@tflite_op("SPLIT", data_input=1, by_parts=True)
def split(node: Node) -> list[g.Tensor]:
    x, parts = node.tensor(1), len(node.outputs)
    axis = x.axis(node.integers(0, count=1)[0])
    return g.split(x, axis, [x.shape[axis] // parts] * parts)


@tflite_op("SPLIT_V", by_parts=True)
def split_unevenly(node: Node) -> list[g.Tensor]:
    x, lengths = node.tensor(0), node.sizes(1, count=len(node.outputs))
    axis = x.axis(node.integers(2, count=1)[0])
    if -1 in lengths:
        lengths[lengths.index(-1)] = x.shape[axis] - (sum(lengths) + 1)
    return g.split(x, axis, lengths)


@tflite_op("UNPACK", by_parts=True)
def unpack(node: Node) -> list[g.Tensor]:
    x, axis = node.tensor(0), node.option("Axis")
    return [part.squeeze([axis]) for part in g.split(x, axis, [1] * len(node.outputs))]


@tflite_op("PACK", by_parts=True)
def pack(node: Node) -> g.Tensor:
    axis = node.option("Axis")
    return g.concat([x.tensor.unsqueeze([axis]) for x in node.inputs], axis)


@tflite_op("CONCATENATION", note="codes are rescaled to the output's parameters", by_parts=True)
def concatenation(node: Node) -> g.Tensor:
    node.require_same_type(*node.inputs)
    parts = [_rescaled_for_concatenation(x, node.output) for x in node.inputs]
    joined = g.concat(parts, node.option("Axis"))
    return joined if node.activation == NO_LIMITS else node.activate(joined)


def _rescaled_for_concatenation(x: Value, output: Encoding) -> g.Tensor:
    if not x.is_quantized or output.info.scales.size == 0:
        return x.tensor
    if (x.scale, x.zero_point) == (output.scale, output.zero_point):
        return x.tensor
    factor = x.scale * (1 / output.scale)

    def steps(centered: Integers) -> g.Array:
        codes = (centered + x.zero_point).astype(np.float32)
        return round_away(codes * factor + -x.zero_point * factor)

    return look_up(x, output, steps)


def _zero(node: Node) -> int:
    """What padding holds: the code of 0."""
    is_quantized = g.is_integer(node.output.dtype) and node.output.info.scales.size > 0
    node.require_same_type(node.input(0))
    return node.output.zero_point if is_quantized else 0


def _pads(node: Node, index: int, axes: int) -> tuple[list[g.Size], list[g.Size]]:
    amounts = node.sizes(index, count=2 * axes)
    for amount in amounts:
        node.builder.sizes.require_at_most(0, amount, "padding is not negative")
    return amounts[::2], amounts[1::2]


@tflite_op("PAD", "PADV2")
def pad(node: Node) -> g.Tensor:
    x, value = node.tensor(0), node.optional(2)
    return g.pad(x, *_pads(node, 1, x.rank), _zero(node) if value is None else value.tensor)


@tflite_op("MIRROR_PAD")
def mirror_pad(node: Node) -> g.Tensor:
    x, edge = node.tensor(0), int(node.option("Mode") == _REFLECT)
    for axis, (low, high) in enumerate(zip(*_pads(node, 1, x.rank), strict=True)):
        if low != 0 or high != 0:
            front = g.narrow(x, axis, edge, low)
            back = g.narrow(x, axis, x.shape[axis] - edge - high, high)
            front, back = (g.slice_axis(part, axis, None, None, -1) for part in (front, back))
            x = g.concat([front, x, back], axis)
    return x


def _block_size(node: Node) -> int:
    if node.option("BlockSize") < 1:
        raise QnnError(f"the block size must be positive, got {node.option('BlockSize')}")
    return node.option("BlockSize")


@tflite_op("SPACE_TO_DEPTH")
def space_to_depth(node: Node) -> g.Tensor:
    x, block = node.tensor(0, rank=4), _block_size(node)
    batch, height, width, depth = x.shape
    x = x.reshape([batch, height // block, block, width // block, block, depth])
    x = x.transpose([0, 1, 3, 2, 4, 5])
    return x.reshape([*x.shape[:3], block * block * depth])


@tflite_op("DEPTH_TO_SPACE")
def depth_to_space(node: Node) -> g.Tensor:
    x, block = node.tensor(0, rank=4), _block_size(node)
    batch, height, width, depth = x.shape
    x = x.reshape([batch, height, width, block, block, depth // (block * block)])
    return x.transpose([0, 1, 3, 2, 4, 5]).reshape(
        [batch, height * block, width * block, x.shape[5]]
    )


def _blocks(node: Node) -> list[int]:
    rank = node.tensor(0).rank
    if rank not in (3, 4):
        raise QnnError(f"the input must have rank 3 or 4, got {node.tensor(0)}")
    blocks = node.integers(1, count=rank - 2)
    if min(blocks) < 1:
        raise QnnError(f"the block sizes must be positive, got {blocks}")
    return blocks


@tflite_op("SPACE_TO_BATCH_ND")
def space_to_batch(node: Node) -> g.Tensor:
    blocks = _blocks(node)
    low, high = _pads(node, 2, len(blocks))
    x = g.pad(node.tensor(0), [0, *low, 0], [0, *high, 0], _zero(node))
    batch, *spatial, depth = x.shape
    coarse = [size // block for size, block in zip(spatial, blocks, strict=True)]
    x = x.reshape([batch, *(n for pair in zip(coarse, blocks, strict=True) for n in pair), depth])
    x = x.transpose([*range(2, x.rank - 1, 2), 0, *range(1, x.rank - 1, 2), x.rank - 1])
    return x.reshape([batch * g.product(blocks), *coarse, depth])


@tflite_op("BATCH_TO_SPACE_ND")
def batch_to_space(node: Node) -> g.Tensor:
    x, blocks = node.tensor(0), _blocks(node)
    (batch, *coarse, depth), axes = x.shape, len(blocks)
    batch //= g.product(blocks)
    x = x.reshape([*blocks, batch, *coarse, depth])
    x = x.transpose([axes, *(n for i in range(axes) for n in (axes + 1 + i, i)), x.rank - 1])
    x = x.reshape([batch, *(size * n for size, n in zip(coarse, blocks, strict=True)), depth])
    for axis, (low, high) in enumerate(zip(*_pads(node, 2, axes), strict=True), 1):
        x = g.narrow(x, axis, low, x.shape[axis] - low - high)
    return x
