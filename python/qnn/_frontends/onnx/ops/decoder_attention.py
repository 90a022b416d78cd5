"""The attention of decoders, with its cache and its rotary positions."""

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor
from qnn._frontends.onnx.checks import check_rank, check_shape, integers, real, scalar
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import MICROSOFT, UseFunctionBody, onnx_op
from qnn._support.errors import QnnError

_SWAPPED = [0, 2, 1, 3]


def _in_heads(x: Tensor, heads: int) -> Tensor:
    """From `[batch, sequence, hidden]` to `[batch, sequence, heads, hidden / heads]`."""
    check_rank(x, "a query, key or value", 3, 3)
    hidden = int(x.shape[2])
    if heads < 1 or hidden < 1 or hidden % heads:
        raise QnnError(f"cannot split a hidden size of {hidden} into {heads} heads")
    return x.reshape([*x.shape[:2], heads, hidden // heads])


def _joined(y: Tensor) -> Tensor:
    return y.reshape([*y.shape[:2], y.shape[2] * y.shape[3]])


def _angles(cos: Tensor, sin: Tensor, positions: Tensor) -> list[Tensor]:
    check_rank(cos, "cos_cache", 2, 2)
    check_shape(sin, cos.shape, "sin_cache")
    return [_rows(table, positions) for table in (cos, sin)]


def _rows(table: Tensor, positions: Tensor) -> Tensor:
    """Of a table that an If chooses, both choices are read in place, since a branch would copy."""
    op = table.op
    if op.name == "if":
        number = next(n for n, result in enumerate(op.results) if result is table)
        (condition,), (then, otherwise) = op.operands, (b.yields[number][0] for b in op.bodies)
        if then.value is not None and otherwise.value is not None and then.size and otherwise.size:
            return g.where(
                condition,
                _rows(then, g.where(condition, positions, 0)),
                _rows(otherwise, g.where(condition, 0, positions)),
            )
    # Unlike Gather's, these indices do not count from the end.
    return g.gather(table, g.where(positions < 0, table.shape[0], positions))


def _both_or_neither(past_key: Tensor | None, past_value: Tensor | None) -> None:
    if (past_key is None) != (past_value is None):
        raise QnnError("past_key and past_value go together; give both or neither")


def _rotary_embedding(node: Node, x: Tensor, heads: int, cos: Tensor, sin: Tensor) -> Tensor:
    check_rank(x, "the input", 3, 4)
    split = _in_heads(x, heads) if x.rank == 3 else x.transpose(_SWAPPED)
    rotated = node.int("rotary_embedding_dim", 0) or split.shape[3]
    node.builder.sizes.same(2 * cos.shape[-1], rotated, "the tables need an angle for each pair")
    y = g.rotate(real(split), cos, sin, node.flag("interleaved")).cast(x.dtype)
    return _joined(y) if x.rank == 3 else y.transpose(_SWAPPED)


@onnx_op("RotaryEmbedding", since=23)
def rotary_embedding(
    node: Node, x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None
) -> Tensor:
    if positions is not None:
        cos, sin = _angles(cos, sin, integers(positions, "position_ids"))
    check_rank(cos, "the angles", 3, 3)
    return _rotary_embedding(node, x, node.int("num_heads", 0), cos, sin)


@onnx_op("RotaryEmbedding", domain=MICROSOFT)
def contrib_rotary_embedding(
    node: Node, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor
) -> Tensor:
    check_rank(x, "the input", 3, 4)
    positions = integers(positions, "position_ids")
    if positions.rank < 2:
        positions = (scalar(positions, "the first position") + node.builder.iota(x.shape[-2]))[None]
    return _contrib_rotation(node, x, *_angles(cos, sin, positions))


def _contrib_rotation(node: Node, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    heads = node.int("num_heads", 0)
    if x.rank == 3 and not node.int("rotary_embedding_dim", 0):
        heads = int(x.shape[2]) // max(2 * int(cos.shape[-1]), 1)
    return _rotary_embedding(node, x, heads, cos, sin)


@onnx_op("MRotaryEmbedding", domain=MICROSOFT)
def multimodal_rotary_embedding(
    node: Node, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor
) -> Tensor:
    """A token has a time, a row and a column, and each angle follows one of them."""
    check_rank(x, "the input", 3, 4)
    check_shape(positions, (3, x.shape[0], x.shape[-2]), "position_ids")
    cos, sin = _angles(cos, sin, integers(positions, "position_ids"))
    sections, layout = node.ints("mrope_section"), node.int("mrope_layout", 0)
    if len(sections) != 3 or min(sections) < 0 or sum(sections) != cos.shape[-1]:
        raise QnnError(f"mrope_section must divide {cos.shape[-1]} angles in three, got {sections}")
    if layout not in (0, 1) or node.flag("is_packed_batching"):
        raise QnnError("needs an mrope_layout of 0 or 1, and no packed batches")
    follows = np.repeat(range(3), sections)
    if layout == 1:
        follows[:] = 0
        for stream in (1, 2):
            follows[stream : 3 * sections[stream] : 3] = stream
    in_time, in_rows = (node.builder.constant(follows == stream) for stream in (0, 1))
    scale = node.float("scale", 1.0)
    cos, sin = (g.where(in_time, t[0], g.where(in_rows, t[1], t[2])) * scale for t in (cos, sin))
    return _contrib_rotation(node, x, cos, sin)


def _cache_length(node: Node, past: Size, total: Tensor) -> Size:
    """A past that is longer than the sequence has room to spare, and keeps its length."""
    return node.builder.sizes.larger(g.measure(total, "total_sequence_length"), past)


def _normalized(node: Node, x: Tensor, role: str, gain: Tensor) -> Tensor:
    """Each head by its root mean square."""
    check_shape(gain, x.shape[3:], f"{role}_norm_weight")
    epsilon = node.float(f"{role}_norm_epsilon", node.float("qk_norm_epsilon", 1e-6))
    wide = real(x)
    inverse = 1 / g.sqrt(g.mean(wide * wide, [3]) + epsilon)
    return (wide * inverse * gain.cast(wide.dtype)).cast(x.dtype)


@onnx_op("GroupQueryAttention", domain=MICROSOFT, note="caches of floats, which keep all positions")
def group_query_attention(
    node: Node,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_positions: Tensor,
    total: Tensor,
    cos: Tensor | None,
    sin: Tensor | None,
    position_ids: Tensor | None,
    bias: Tensor | None,
    sinks: Tensor | None,
    key_scale: Tensor | None,
    value_scale: Tensor | None,
    query_gain: Tensor | None,
    key_gain: Tensor | None,
    query_lengths: Tensor | None,
) -> list[Tensor]:
    if any(x is not None for x in (key_scale, value_scale, query_lengths)):
        raise QnnError(
            "cache scales and query_seqlens are not supported; "
            "export the model for the CPU, with a plain cache of floats"
        )
    _both_or_neither(past_key, past_value)
    heads, groups, builder = node.int("num_heads"), node.int("kv_num_heads"), node.builder
    if heads < 1 or groups < 1:
        raise QnnError(f"the numbers of heads must be positive, got {heads} and {groups}")
    if key is None and value is None:
        packed = _in_heads(query, heads + 2 * groups)
        *turning, v = g.split(packed, 2, [heads + groups, groups])
    elif key is not None and value is not None:
        turning, v = [_in_heads(query, heads), _in_heads(key, groups)], _in_heads(value, groups)
    else:
        raise QnnError("key and value go together; give both, or pack them into the query")

    if query_gain is not None and key_gain is not None:
        parts = turning if len(turning) == 2 else g.split(turning[0], 2, [heads, groups])
        turning = list(map(_normalized, [node] * 2, parts, "qk", (query_gain, key_gain)))
    elif query_gain is not None or key_gain is not None:
        raise QnnError("q_norm_weight and k_norm_weight go together; give both or neither")

    batch, rows = query.shape[:2]
    total = integers(scalar(total, "total_sequence_length"), "total_sequence_length")
    lengths = integers(last_positions, "seqlens_k").reshape([batch, 1]) + 1
    # A prompt's shorter sequences are padded at the right, and so start at 0 too.
    first = g.maximum(lengths - rows, 0)
    positions = first + builder.iota(rows)
    # A layer without keys of its own reads those of another.
    is_reader = v.shape[1] == 0
    if not is_reader:
        builder.sizes.same(v.shape[1], rows, "there must be a new key and value for each query")
    if node.flag("do_rotary"):
        if cos is None or sin is None:
            raise QnnError("do_rotary needs cos_cache and sin_cache")
        turns = positions
        if position_ids is not None:
            ids = integers(position_ids, "position_ids")
            check_rank(ids, "position_ids", 2, 2)
            turns = g.where(g.equal(total, rows), ids[0, 0] + builder.iota(rows), ids)
        cos, sin = _angles(cos, sin, turns)
        interleaved = node.flag("rotary_interleaved")
        turning = [x if x.shape[1] == 0 else g.rotate(x, cos, sin, interleaved) for x in turning]
    q, k = turning if len(turning) == 2 else g.split(turning[0], 2, [heads, groups])
    k, v = k.transpose(_SWAPPED), v.transpose(_SWAPPED)

    if past_key is not None and past_value is not None:
        check_rank(past_key, "past_key", 4, 4)
        if node.flag("sliding_window_cache"):
            # Evicting would move the cache, and the window hides the old positions anyway.
            builder.sizes.require_at_most(
                g.measure(total, "total_sequence_length") - v.shape[2],
                past_key.shape[2],
                "qnn evicts nothing from a sliding_window_cache, so it must hold every earlier "
                "position; start from an empty past, and feed each present back",
            )
        if is_reader:
            k, v = past_key, past_value
        else:
            length, at = _cache_length(node, past_key.shape[2], total), first.reshape([batch])
            k, v = g.append(past_key, k, at, length), g.append(past_value, v, at, length)
    end = g.minimum(positions + 1, lengths) if node.flag("causal", True) else lengths
    window = node.int("local_window_size", -1)
    if bias is not None:
        check_rank(bias, "attention_bias", 4, 4)
        spare = k.shape[2] - bias.shape[3]
        bias = g.pad(real(bias), [0] * 4, [0, 0, 0, spare]) if spare != 0 else real(bias)
    if sinks is None and node.int("smooth_softmax", 0) == 1:
        sinks = builder.constant(np.zeros(heads, g.F32))
    y = g.attention(
        q,
        k,
        v,
        end - window if window >= 0 else 0,
        end,
        scale=node.float("scale", 0.0) or None,
        soft_cap=node.float("softcap", 0.0),
        bias=bias,
        sinks=sinks,
    )
    return [_joined(y).cast(query.dtype), k, v]


def _mask_as_bias(mask: Tensor, length: Size) -> Tensor:
    """Positions beyond the end of a mask are hidden."""
    check_rank(mask, "attn_mask", 1, 4)
    if mask.dtype == g.BOOL:
        mask = g.where(mask, mask.builder.constant(0, g.F32), -np.inf)
    spare = length - mask.shape[-1]
    if spare == 0:
        return mask
    if isinstance(spare, g.Dim):
        what = "the mask covers every position"
        mask.builder.sizes.same(mask.shape[-1], length, what, assume=True)
        return mask
    return g.pad(mask.cast(g.F32), [0] * mask.rank, [*[0] * (mask.rank - 1), spare], -np.inf)


@onnx_op("Attention", since=23)
def attention(
    node: Node,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    lengths: Tensor | None,
) -> list[Tensor]:
    in_doubles = g.F64 in (query.dtype, value.dtype, node.dtype("softmax_precision", g.F32))
    if node.wants(3) or in_doubles:
        raise UseFunctionBody
    _both_or_neither(past_key, past_value)
    check_rank(query, "Q", 3, 4)
    if query.rank == 3:
        q = _in_heads(query, node.int("q_num_heads"))
        k, v = (_in_heads(x, node.int("kv_num_heads")).transpose(_SWAPPED) for x in (key, value))
    else:
        check_rank(key, "K", 4, 4)
        q, k, v = query.transpose(_SWAPPED), key, value
    positions = node.builder.iota(q.shape[1])
    if past_key is not None and past_value is not None:
        if lengths is not None:
            raise QnnError("nonpad_kv_seqlen cannot be combined with past_key and past_value")
        k, v = g.append(past_key, k), g.append(past_value, v)
        positions += past_key.shape[2]
    end = node.builder.operand(k.shape[2], g.I64)
    if lengths is not None:
        check_shape(lengths, q.shape[:1], "nonpad_kv_seqlen")
        end = integers(lengths, "nonpad_kv_seqlen")[:, None]
        positions += end - q.shape[1]
    left, right = (node.int(f"{side}_window_size", -1) for side in ("left", "right"))
    if min(left, right) < -1:
        raise QnnError(f"a window's size must be -1 or more, got {left} and {right}")
    right = 0 if node.flag("is_causal") else min(right, 2**40)
    y = g.attention(
        q,
        k,
        v,
        positions - min(left, 2**40) if left >= 0 else 0,
        g.minimum(end, positions + (right + 1)) if right >= 0 else end,
        scale=node.float("scale", None),
        soft_cap=node.float("softcap", 0.0),
        bias=None if mask is None else _mask_as_bias(mask, k.shape[2]),
    ).cast(query.dtype)
    return [_joined(y) if query.rank == 3 else y.transpose(_SWAPPED), k, v]
