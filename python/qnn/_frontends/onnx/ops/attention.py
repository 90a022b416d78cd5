"""The attention and embedding layers that ONNX Runtime's optimizer fuses, as plain ops again."""

import math
from collections.abc import Sequence

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor
from qnn._frontends.onnx.checks import check_rank, check_shape, integers, real, scalar
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.ops.products import per_column, zero_point_of
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._support.errors import QnnError

_LIMITS = "no `do_rotary` or `past_present_share_buffer`"


def _split_heads(node: Node, x: Tensor) -> Tensor:
    """From `[batch, sequence, hidden]` to `[batch, heads, sequence, hidden / heads]`."""
    check_rank(x, "a query, key or value", 3, 3)
    heads, hidden = node.int("num_heads"), int(x.shape[2])
    if heads < 1 or hidden < 1 or hidden % heads:
        raise QnnError(f"cannot split a hidden size of {hidden} into {heads} heads")
    return x.reshape([*x.shape[:2], heads, hidden // heads]).transpose([0, 2, 1, 3])


def _is_visible(mask: Tensor, batch: Size, queries: Size, keys: Size) -> Tensor:
    """Any of the forms of a padding mask, as booleans that broadcast to the scores."""
    mask = integers(mask, "the mask")
    if mask.rank == 1:
        key = mask.builder.iota(keys)
        sizes, extra = mask.builder.sizes, mask.shape[0] - batch
        what = "a mask of rank 1 holds an end for each row, then nothing or a start for each"
        for small, large in ((0, extra), (extra, batch), (extra * (batch - extra), 0)):
            sizes.require_at_most(small, large, what)
        ends, starts = (g.narrow(mask, 0, at, batch)[:, None, None, None] for at in (0, extra))
        if extra == 0:
            return key < ends
        return (key < ends) & (key >= g.where(mask.builder.of_sizes(extra) > 0, starts, 0))
    check_rank(mask, "the mask", 1, 3)
    g.check_broadcasts_to(
        mask, (batch, keys) if mask.rank == 2 else (batch, queries, keys), "a mask"
    )
    return mask.unsqueeze([1, 2] if mask.rank == 2 else [1]) > 0


def _attend(
    node: Node,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    past: Size,
) -> Tensor:
    """Takes split heads, and joins them in the result. The first `past` keys are from a cache."""
    batch, heads, queries, width = query.shape
    keys = key.shape[2]
    check_shape(key, (batch, heads, keys, width), "the keys")
    check_shape(value, (batch, heads, keys, value.shape[3]), "the values")
    scale = node.float("scale", 0.0) or 1 / math.sqrt(int(width))
    terms = []
    if bias is not None:
        g.check_broadcasts_to(bias, (batch, heads, queries, keys), "an attention bias")
        terms.append(real(bias))
    if mask is not None:
        penalty = node.builder.constant(node.float("mask_filter_value", -10000.0), query.dtype)
        terms.append(g.where(_is_visible(mask, batch, queries, keys), 0, penalty))
    if node.flag("unidirectional") or key.op.name == "append":
        ends = node.builder.iota(queries) + (past + 1)
        if keys != past + queries:  # the last query sees every key
            ends = g.where(g.equal(ends, past + queries), keys, ends)
        y = g.attention(
            query.transpose([0, 2, 1, 3]),
            key,
            value,
            0,
            ends if node.flag("unidirectional") else keys,
            scale=scale,
            bias=sum(terms[1:], terms[0]) if terms else None,
        )
    else:
        scores = sum(terms, (query @ real(key).transpose([0, 1, 3, 2])) * scale)
        y = (g.softmax(scores) @ real(value)).transpose([0, 2, 1, 3])
    return y.reshape([batch, queries, heads * value.shape[3]])


def _self_attention(
    node: Node, projected: Tensor, mask: Tensor | None, past: Tensor | None, bias: Tensor | None
) -> list[Tensor]:
    """`projected` holds the queries, keys and values side by side."""
    for option in ("do_rotary", "past_present_share_buffer"):
        if node.flag(option):
            raise QnnError(f"{option} is not supported; import the model as it was before fusion")
    check_rank(projected, "the input", 3, 3)
    widths = node.ints("qkv_hidden_sizes", None) or [int(projected.shape[2]) // 3] * 3
    if len(widths) != 3:
        raise QnnError(f"qkv_hidden_sizes needs 3 numbers, got {widths}")
    query, key, value = (_split_heads(node, part) for part in g.split(projected, 2, widths))
    if past is not None:
        check_rank(past, "the past", 5, 5)
        check_shape(past, (2, *key.shape[:2], past.shape[3], key.shape[3]), "the past")
        key, value = g.concat([real(past[0]), key], 2), g.concat([real(past[1]), value], 2)
    y = _attend(node, query, key, value, mask, bias, 0 if past is None else past.shape[3])
    return [y, g.concat([key[None], value[None]], 0)] if node.wants(1) else [y]


def _biased(x: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return x
    check_shape(bias, x.shape[-1:], "the bias")
    return x + real(bias)


@onnx_op("Attention", domain=MICROSOFT, note=_LIMITS)
def attention(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    past: Tensor | None,
    attention_bias: Tensor | None,
    past_length: Tensor | None,
) -> list[Tensor]:
    check_rank(weights, "the weights", 2, 2)
    projected = _biased(real(x) @ real(weights), bias)
    return [y.cast(x.dtype) for y in _self_attention(node, projected, mask, past, attention_bias)]


@onnx_op("QAttention", domain=MICROSOFT, note=_LIMITS)
def quantized_attention(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None,
    x_zero_point: Tensor | None,
    weight_zero_point: Tensor | None,
    past: Tensor | None,
) -> list[Tensor]:
    check_rank(weights, "the weights", 2, 2)
    g.check_broadcasts_to(weight_scale, weights.shape[1:], "the weights' scale")
    zero_points = [
        scalar(zero_point_of(x, x_zero_point), "the input's zero point"),
        per_column(zero_point_of(weights, weight_zero_point)),
    ]
    scale = real(scalar(x_scale, "the input's scale")) * real(per_column(weight_scale))
    projected = _biased(g.matmul(x, weights, zero_points).cast(g.F32) * scale, bias)
    return [y.cast(bias.dtype) for y in _self_attention(node, projected, mask, past, None)]


@onnx_op("MultiHeadAttention", domain=MICROSOFT, note="no packed inputs or shared buffers")
def multi_head_attention(
    node: Node,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    mask: Tensor | None,
    attention_bias: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
) -> list[Tensor]:
    check_rank(query, "the query", 3, 3)
    check_rank(key, "the key", 3, 4)
    check_rank(value, "the value", key.rank, key.rank)
    parts = [real(x) for x in (query, key, value)]
    biases: Sequence[Tensor | None] = [None] * 3
    if bias is not None:
        check_rank(bias, "the bias", 1, 1)
        hidden = query.shape[2]
        biases = g.split(bias, 0, [hidden, hidden, bias.shape[0] - 2 * hidden])
    # Keys and values of rank 4 are an encoder's, cached with their heads split and bias added.
    q, k, v = (
        x if x.rank == 4 else _split_heads(node, _biased(x, shift))
        for x, shift in zip(parts, biases, strict=True)
    )
    if past_key is not None and past_value is not None:
        k = g.append(past_key, k.cast(past_key.dtype))
        v = g.append(past_value, v.cast(past_value.dtype))
    elif past_key is not None or past_value is not None:
        raise QnnError("past_key and past_value go together; give both or neither")
    y = _attend(node, q, k, v, mask, attention_bias, 0 if past_key is None else past_key.shape[2])
    return [x.cast(query.dtype) for x in (y, k, v)]


def _embed(ids: Tensor, table: Tensor) -> Tensor:
    check_rank(table, "an embedding table", 2, 2)
    # Unlike Gather's, these indices do not count from the end.
    ids = integers(ids, "ids")
    return g.gather(table, g.where(ids < 0, table.shape[0], ids))


def _embeddings(
    ids: Tensor,
    segment_ids: Tensor | None,
    position_ids: Tensor | None,
    tables: Sequence[Tensor | None],
) -> list[Tensor]:
    """The rows of the word, position and, if there is one, segment table."""
    check_rank(ids, "input_ids", 2, 2)
    words, places, segments = tables
    assert words is not None and places is not None
    if (segment_ids is None) != (segments is None):
        raise QnnError("segment_ids and segment_embedding go together; give both or neither")
    for other in (segment_ids, position_ids):
        if other is not None:
            g.check_broadcasts_to(other, ids.shape, "segment or position ids")
    rows = [_embed(ids, words)]
    if position_ids is None:
        check_rank(places, "an embedding table", 2, 2)
        rows.append(g.gather(places, ids.builder.iota(ids.shape[1])))
    else:
        rows.append(_embed(position_ids, places))
    return (
        rows if segment_ids is None or segments is None else [*rows, _embed(segment_ids, segments)]
    )


def _normalized_sum(
    node: Node, rows: Sequence[Tensor], gamma: Tensor, beta: Tensor, mask: Tensor | None
) -> list[Tensor]:
    total = sum(map(real, rows[1:]), real(rows[0]))
    check_shape(gamma, total.shape[-1:], "gamma")
    check_shape(beta, total.shape[-1:], "beta")
    y = g.layer_norm(total, gamma, beta, node.float("epsilon", 1e-12))
    lengths = node.builder.full(total.shape[:1], 0, g.I32)
    if mask is not None:
        check_shape(mask, total.shape[:2], "the mask")
        lengths = g.reduce("sum", g.equal(mask, 1).cast(g.I32), [1], keepdims=False)
    return [y.cast(gamma.dtype), lengths, total.cast(gamma.dtype)]


@onnx_op("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_normalization(
    node: Node,
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    places: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None,
    position_ids: Tensor | None,
) -> list[Tensor]:
    rows = _embeddings(ids, segment_ids, position_ids, [words, places, segments])
    return _normalized_sum(node, rows, gamma, beta, mask)


@onnx_op("QEmbedLayerNormalization", domain=MICROSOFT)
def quantized_embed_layer_normalization(
    node: Node,
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    places: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None,
    *parameters: Tensor | None,
) -> list[Tensor]:
    """`parameters` are the scales of the three tables, gamma and beta, then their zero points."""

    def dequantized(codes: Tensor, index: int) -> Tensor:
        scale, zero_point = parameters[index::5] if len(parameters) == 10 else (None, None)
        if scale is None or zero_point is None:
            raise QnnError("each table, gamma and beta need a scale and a zero point")
        return g.dequantize(codes, scalar(scale, "a scale"), scalar(zero_point, "a zero point"))

    codes = _embeddings(ids, segment_ids, None, [words, places, segments])
    rows = [dequantized(x, index) for index, x in enumerate(codes)]
    return _normalized_sum(node, rows, dequantized(gamma, 3), dequantized(beta, 4), mask)[:2]
