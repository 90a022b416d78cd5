"""Normalizations. Statistics are kept in float32 at least, whatever `stash_type` asks for."""

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._frontends.graph.positions import along
from qnn._frontends.onnx.checks import check_rank, check_shape, real
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._support.errors import QnnError

_EPSILON = 1e-5
_MAX_LRN_SIZE = 255


def _scale_and_shift(x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    g.check_broadcasts_to(scale, x.shape, "a scale")
    y = x * real(scale).cast(x.dtype)
    if bias is None:
        return y
    g.check_broadcasts_to(bias, x.shape, "a bias")
    return y + real(bias).cast(x.dtype)


def _per_channel(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    check_shape(scale, (x.shape[1],), "the scale")
    check_shape(bias, (x.shape[1],), "the bias")
    return _scale_and_shift(x, along(scale, 1, x.rank), along(bias, 1, x.rank))


@onnx_op("BatchNormalization", since=7, note="training mode from opset 14 on")
def batch_normalization(
    node: Node, x: Tensor, scale: Tensor, bias: Tensor, center: Tensor, variance: Tensor
) -> list[Tensor]:
    check_rank(x, "the input", 1)
    wide, epsilon = real(x[:, None] if x.rank == 1 else x), node.float("epsilon", _EPSILON)
    updated = []
    if node.flag("training_mode"):
        axes, momentum = [0, *range(2, wide.rank)], node.float("momentum", 0.9)
        running = center, variance
        deviation = wide - g.mean(wide, axes)
        center, variance = (g.mean(t, axes, keepdims=False) for t in (wide, deviation * deviation))
        for old, new in zip(running, (center, variance), strict=True):
            check_shape(old, new.shape, "a running statistic")
            blend = real(old).cast(new.dtype) * momentum + new * (1 - momentum)
            updated.append(blend.cast(old.dtype))
    elif any(map(node.wants, range(1, node.output_count))):
        raise QnnError("its statistics are outputs, as in training; export the model for inference")
    y = g.batch_norm(wide, scale, bias, center, variance, epsilon)
    return [y.cast(x.dtype).reshape(x.shape), *updated]


@onnx_op("InstanceNormalization")
def instance_normalization(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    check_rank(x, "the input", 3)
    # PyTorch writes a group norm as an instance norm of rank 3, whose rows are contiguous.
    epsilon, is_image = node.float("epsilon", _EPSILON), x.rank > 3 or node.reads_signal
    y = g.standardize(real(x), range(2, x.rank), epsilon, spatial=is_image)[0]
    return _per_channel(y, scale, bias).cast(x.dtype)


@onnx_op("GroupNormalization", since=18)
def group_normalization(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    check_rank(x, "the input", 2)
    groups, channels = node.int("num_groups"), int(x.shape[1])
    if groups < 1 or channels % groups:
        raise QnnError(f"cannot split {channels} channels into {groups} groups")
    rows = real(x).reshape([x.shape[0], groups, channels // groups * g.product(x.shape[2:])])
    y = g.standardize(rows, [2], node.float("epsilon", _EPSILON))[0]
    # Opset 18 has a scale and a bias for each group, though PyTorch wrote them for each channel.
    is_per_group = node.opset < 21 and scale.shape == (groups,)
    y = _per_channel(y if is_per_group else y.reshape(x.shape), scale, bias)
    return y.cast(x.dtype).reshape(x.shape)


# ONNX Runtime's optimizer writes this into older opsets too.
@onnx_op("LayerNormalization")
def layer_normalization(node: Node, x: Tensor, scale: Tensor, bias: Tensor | None) -> list[Tensor]:
    axes = range(x.axis(node.int("axis", -1)), x.rank)
    y, center, inverse = g.standardize(real(x), axes, node.float("epsilon", _EPSILON))
    stash = node.dtype("stash_type", g.F32)
    return [_scale_and_shift(y, scale, bias).cast(x.dtype), center.cast(stash), inverse.cast(stash)]


def _inverse_root_mean_square(x: Tensor, axis: int, epsilon: float) -> Tensor:
    return 1 / g.sqrt(g.mean(x * x, range(x.axis(axis), x.rank)) + epsilon)


@onnx_op("RMSNormalization", since=23)
@onnx_op("SimplifiedLayerNormalization", note="ONNX Runtime's name for RMSNormalization")
def rms_normalization(node: Node, x: Tensor, scale: Tensor) -> list[Tensor]:
    wide = real(x)
    inverse = _inverse_root_mean_square(wide, node.int("axis", -1), node.float("epsilon", _EPSILON))
    y = _scale_and_shift(wide * inverse, scale, None)
    return [y.cast(scale.dtype), inverse.cast(node.dtype("stash_type", g.F32))]


def _residual(x: Tensor, skip: Tensor, bias: Tensor | None) -> Tensor:
    check_rank(x, "the input", 1)
    total = real(x)
    for term in (skip, bias):
        if term is not None:
            g.check_broadcasts_to(term, x.shape, "a skip or bias")
            total = total + real(term)
    return total


@onnx_op("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_normalization(
    node: Node, x: Tensor, skip: Tensor, gamma: Tensor, beta: Tensor | None, bias: Tensor | None
) -> list[Tensor]:
    total = _residual(x, skip, bias)
    y, center, inverse = g.standardize(total, [x.rank - 1], node.float("epsilon", 1e-12))
    y = _scale_and_shift(y, gamma, beta)
    return [y.cast(x.dtype), center.cast(g.F32), inverse.cast(g.F32), total.cast(x.dtype)]


@onnx_op("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_rms_normalization(
    node: Node, x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None
) -> list[Tensor]:
    total = _residual(x, skip, bias)
    inverse = _inverse_root_mean_square(total, -1, node.float("epsilon", 1e-12))
    y = _scale_and_shift(total * inverse, gamma, None)
    center = node.builder.full(inverse.shape, 0, g.F32)
    return [y.cast(x.dtype), center, inverse.cast(g.F32), total.cast(x.dtype)]


@onnx_op("MeanVarianceNormalization")
def mean_variance_normalization(node: Node, x: Tensor) -> Tensor:
    axes = g.normalize_axes(node.ints("axes", [0, 2, 3]) or range(x.rank), x.rank)
    wide = real(x)
    centered = wide - g.mean(wide, axes)
    deviation = g.sqrt(g.mean(centered * centered, axes))
    return (centered / (deviation + node.float("epsilon", 1e-9))).cast(x.dtype)


@onnx_op("LpNormalization")
def lp_normalization(node: Node, x: Tensor) -> Tensor:
    wide, axes, p = real(x), [node.int("axis", -1)], node.int("p", 2)
    if p not in (1, 2):
        raise QnnError(f"p must be 1 or 2, got {p}")
    total = g.reduce("sum", abs(wide) if p == 1 else wide * wide, axes)
    return g.where(g.equal(total, 0), 0, wide / (total if p == 1 else g.sqrt(total))).cast(x.dtype)


@onnx_op("LRN")
def local_response_normalization(node: Node, x: Tensor) -> Tensor:
    check_rank(x, "the input", 2)
    size = node.int("size")
    if not 1 <= size <= _MAX_LRN_SIZE:
        raise QnnError(f"size must be from 1 to {_MAX_LRN_SIZE}, got {size}")
    wide, zeros = g.channels_last(real(x)), [0] * (x.rank - 1)
    squares = g.pad(wide * wide, [*zeros, (size - 1) // 2], [*zeros, size // 2])
    first, *rest = (g.narrow(squares, -1, start, x.shape[1]) for start in range(size))
    base = sum(rest, first) * (node.float("alpha", 1e-4) / size) + node.float("bias", 1.0)
    y = wide * g.elementwise("pow", base, -node.float("beta", 0.75))
    return g.channels_first(y).cast(x.dtype)
