"""Random numbers: hashes of the seed, the node, the iteration and the element's position."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor
from qnn._frontends.onnx.checks import check_rank, real, scalar
from qnn._frontends.onnx.computed import require
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError

# The increment and the two rounds of SplitMix64.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = ((30, np.uint64(0xBF58476D1CE4E5B9)), (27, np.uint64(0x94D049BB133111EB)))


def _mixed(x: Tensor) -> Tensor:
    for shift, factor in _ROUNDS:
        x = (x ^ (x >> shift)) * factor
    return x ^ (x >> 31)


def _bits(node: Node, shape: Sequence[Size]) -> Tensor:
    builder = node.builder
    seed = (node.int if node.op_type == "Dropout" else node.float)("seed", None)
    identity = repr((seed, builder.sizes.location, node.output_names[0])).encode()
    digest = hashlib.blake2b(identity, digest_size=8).digest()
    key = builder.constant(int.from_bytes(digest, "little"), g.U64)
    varying = [g.draw(builder)] if seed is None else map(builder.of_sizes, builder.iterations)
    for number in varying:
        key = _mixed(key + (number + 1).cast(g.U64) * _GOLDEN)
    return _mixed(builder.iota(g.product(shape)).cast(g.U64) * _GOLDEN + key).reshape(shape)


def _fraction(bits: Tensor, dtype: g.DType = g.F32) -> Tensor:
    """From 0 up to but not including 1, out of the highest bits."""
    if dtype == g.F64:
        return (bits >> 11).cast(g.I64).cast(g.F64) * 2.0**-53
    return (bits >> 40).cast(g.I32).cast(g.F32) * 2.0**-24


def _target(node: Node, like: Tensor | None) -> tuple[Sequence[Size], g.DType]:
    if (like is None) == node.op_type.endswith("Like"):
        raise QnnError(f"takes {'one input' if like is None else 'no inputs'}")
    shape = node.ints("shape") if like is None else like.shape
    g.check_shape(shape)
    dtype = node.dtype("dtype", g.F32 if like is None else like.dtype)
    if not g.is_float(dtype):
        raise QnnError(f"draws floats, not {dtype}; set dtype")
    return shape, dtype


@onnx_op("RandomUniform", "RandomUniformLike")
def uniform(node: Node, like: Tensor | None) -> Tensor:
    shape, dtype = _target(node, like)
    low, high = node.float("low", 0.0), node.float("high", 1.0)
    y = (_fraction(_bits(node, shape), dtype) * (high - low) + low).cast(dtype)
    # Rounding must not reach the upper end.
    return g.where(y < high, y, low) if low < high else y


@onnx_op("RandomNormal", "RandomNormalLike")
def normal(node: Node, like: Tensor | None) -> Tensor:
    """Box and Muller's transform."""
    shape, dtype = _target(node, like)
    bits = _bits(node, shape)
    radius = g.sqrt(g.log(1 - _fraction(bits, dtype)) * -2)
    turn = _fraction(_mixed(bits) if dtype == g.F64 else bits << 24, dtype)
    y = radius * g.elementwise("cos", turn * (2 * math.pi))
    return (y * node.float("scale", 1.0) + node.float("mean", 0.0)).cast(dtype)


@onnx_op("Bernoulli", since=15)
def bernoulli(node: Node, x: Tensor) -> Tensor:
    chance = real(x)
    return (_fraction(_bits(node, x.shape), chance.dtype) < chance).cast(
        node.dtype("dtype", x.dtype)
    )


@onnx_op("Multinomial", since=7)
def multinomial(node: Node, x: Tensor) -> Tensor:
    check_rank(x, "the input", 2, 2)
    samples, logits = node.int("sample_size", 1), real(x)
    if samples < 1:
        raise QnnError(f"sample_size must be positive, got {samples}")
    node.builder.sizes.require_at_most(1, x.shape[1], "there must be a class to draw")
    totals = g.cumsum(g.exp(logits - g.reduce("max", logits, [1])).cast(g.F64))
    marks = _fraction(_bits(node, [x.shape[0], samples]), g.F64) * totals[:, -1:]
    passed = (totals[:, None] <= marks[..., None]).cast(g.I32)
    return g.reduce("sum", passed, [2], keepdims=False).cast(node.dtype("dtype", g.I32))


@onnx_op("Dropout", since=7)
def dropout(node: Node, x: Tensor, ratio: Tensor | None, training: Tensor | None) -> list[Tensor]:
    builder = node.builder
    if training is None or (training.is_constant and not builder.evaluate(training).any()):
        return [x, builder.full(x.shape, 1, g.BOOL if node.opset >= 10 else x.dtype)]
    wide = real(x)
    share = builder.constant(0.5, g.F32) if ratio is None else real(scalar(ratio, "the ratio"))

    def drop() -> list[Tensor]:
        require((share >= 0) & (share < 1), "the ratio must be at least 0 and below 1")
        is_kept = _fraction(_bits(node, x.shape), share.dtype) >= share
        scaled = wide * is_kept.cast(wide.dtype) * (1 / (1 - share.cast(wide.dtype)))
        return [scaled.cast(x.dtype), is_kept]

    return g.branch(training, drop, lambda: [x, builder.full(x.shape, 1, g.BOOL)])
