"""The numeric operators of `ai.onnx.ml`."""

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import Array, Tensor
from qnn._frontends.graph.positions import gather_elements
from qnn._frontends.onnx.checks import check_rank, check_table, integers, numeric, real
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError

_DOMAIN = "ai.onnx.ml"
_MAX_DEPTH = 128
# For each comparing mode of a tree's node: whether it holds below, at and above the split.
_OUTCOMES = np.array([[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1], [0, 1, 0], [1, 0, 1], [0] * 3])
_MEMBERSHIP = 6
_AGGREGATES = {0: ("sum", 0.0), 1: ("sum", 0.0), 2: ("min", np.inf), 3: ("max", -np.inf)}


@onnx_op("Binarizer", domain=_DOMAIN)
def binarize(node: Node, x: Tensor) -> Tensor:
    wide = real(x) if g.is_float(x.dtype) else numeric(x).cast(g.F64)
    return (wide > node.float("threshold", 0.0)).cast(x.dtype)


@onnx_op("ArrayFeatureExtractor", domain=_DOMAIN)
def extract_features(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    chosen = integers(indices, "the indices").reshape([indices.size])
    return g.gather(x[None] if x.rank == 1 else x, chosen, -1)


def _member_sets(node: Node, modes: Array) -> Array | None:
    """A row for each node, filled up with NaN."""
    owners = np.flatnonzero(modes == _MEMBERSHIP)
    if not owners.size:
        return None
    values = node.array("membership_values").astype(np.float64)
    sets = np.split(values, np.flatnonzero(np.isnan(values)) + 1)[: len(owners)]
    check_table(len(modes) * max(map(len, sets)), "testing membership")
    table = np.full((len(modes), max(map(len, sets))), np.nan)
    for owner, members in zip(owners, sets, strict=True):
        table[owner, : len(members)] = members
    return table


def _leaves(node: Node, x: Tensor) -> Tensor:
    """`[rows, trees]`: all trees descend together, and a leaf is numbered after the nodes."""
    modes, roots = node.array("nodes_modes"), np.array(node.ints("tree_roots"))
    count, constant = len(modes), node.builder.constant
    children = np.array(
        [
            np.add(
                node.ints(f"nodes_{side}nodeids"),
                np.multiply(node.ints(f"nodes_{side}leafs"), count),
            )
            for side in ("false", "true")
        ]
    ).T
    if_missing = node.ints("nodes_missing_value_tracks_true", None) or [0] * count
    outcomes = constant(np.column_stack([_OUTCOMES[modes], if_missing]).ravel())
    features, splits = constant(node.ints("nodes_featureids")), constant(node.array("nodes_splits"))
    sets, reached = _member_sets(node, modes), roots
    places = constant(roots).broadcast_to([x.shape[0], len(roots)])
    for _ in range(_MAX_DEPTH):
        inner = g.minimum(places, count - 1)
        value = gather_elements(x, g.gather(features, inner), 1)
        split = g.gather(splits.cast(x.dtype), inner)
        order = (value >= split).cast(g.I64) + (value > split).cast(g.I64)
        holds = g.gather(outcomes, inner * 4 + g.where(g.equal(value, value), order, 3))
        if sets is not None:
            is_member = g.equal(g.gather(constant(sets, x.dtype), inner), value[..., None])
            holds = holds | g.reduce("max", is_member, [2], keepdims=False).cast(g.I64)
        below = g.gather(constant(children.ravel()), inner * 2 + holds)
        places, reached = g.where(places < count, below, places), np.unique(children[reached])
        if not (reached := reached[reached < count]).size:
            return places - count
    raise QnnError(f"a tree has a cycle, or is past the limit of {_MAX_DEPTH} levels")


@onnx_op("TreeEnsemble", since=5, domain=_DOMAIN, note="no `SOFTMAX_ZERO` or `PROBIT`")
def tree_ensemble(node: Node, x: Tensor) -> Tensor:
    check_rank(x, "the input", 2, 2)
    builder, wide, width = node.builder, real(x), node.int("n_targets")
    aggregate, transform = node.int("aggregate_function", 1), node.int("post_transform", 0)
    targets = np.array(node.ints("leaf_targetids"))
    if aggregate not in _AGGREGATES or transform not in (0, 1, 2):
        raise QnnError("aggregate_function must be from 0 to 3, and post_transform from 0 to 2")
    if targets.min() < 0 or targets.max() >= width:
        raise QnnError(f"each leaf's target must be from 0 to {width - 1}")
    leaves, (combiner, start) = _leaves(node, wide), _AGGREGATES[aggregate]
    rows, trees = leaves.shape
    offsets = builder.iota(rows)[:, None] * width + g.gather(builder.constant(targets), leaves)
    weights = g.gather(builder.constant(node.array("leaf_weights"), wide.dtype), leaves)
    y = builder.full([rows * width, 1], start, wide.dtype)
    y = g.scatter(combiner, y, offsets.reshape([leaves.size]), weights.reshape([leaves.size, 1]))
    y = g.where(g.equal(y, start), 0, y).reshape([rows, width])  # a target that no tree reaches
    y = y / trees if aggregate == 0 else y
    return (g.softmax(y) if transform == 1 else g.sigmoid(y) if transform == 2 else y).cast(x.dtype)
