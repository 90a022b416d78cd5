"""TfIdfVectorizer on token ids. Each start walks a trie of the pool, one binary search a level."""

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import Array, Tensor
from qnn._frontends.onnx.checks import check_rank, check_table, integers
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError

_MAX_SEARCHES = 256


def _find(table: Array, keys: Tensor) -> Tensor:
    """The position of each key in a sorted table that is not empty, or else the table's length."""
    entries, found = keys.builder.constant(table), keys.builder.constant(0, g.I64)
    for bit in reversed(range((len(table) - 1).bit_length())):
        probe = g.minimum(found + 2**bit, len(table) - 1)
        found = g.where(g.gather(entries, probe) <= keys, probe, found)
    return g.where(g.equal(g.gather(entries, found), keys), found, len(table))


def _columns(ids: Tensor, grams: Array, columns: Array, distance: int, radix: int) -> Tensor:
    """The column of the n-gram that starts at each token. The last of `columns` is for none."""
    states, prefixes = ids.builder.constant(0, g.I64), np.zeros(len(grams), np.int64)
    for place, tokens in enumerate(grams.T):
        table, prefixes = np.unique(prefixes * radix + tokens, return_inverse=True)
        later = g.pad(ids, [0, -place * distance], [0, place * distance], radix - 1)
        states = _find(table, states * radix + later)
    by_state = np.full(prefixes.max() + 2, columns[-1])
    by_state[prefixes] = columns[:-1]
    return g.gather(ids.builder.constant(by_state), states)


@onnx_op("TfIdfVectorizer", since=9, note="no strings")
def vectorize(node: Node, x: Tensor) -> Tensor:
    check_rank(x, "the input", 1, 2)
    builder, mode = node.builder, node.choice("mode", ["TF", "IDF", "TFIDF"])
    vocabulary, pool = np.unique(node.ints("pool_int64s"), return_inverse=True)
    columns, levels = (
        np.array(node.ints("ngram_indexes")),
        np.split(pool, node.ints("ngram_counts")),
    )
    shortest, longest = node.int("min_gram_length"), node.int("max_gram_length")
    skips, width = node.int("max_skip_count"), int(columns.max()) + 1
    if columns.min() < 0 or skips < 0 or not 1 <= shortest <= longest:
        raise QnnError("needs indexes and skips that are not negative, and lengths in order from 1")
    if (skips + 1) * min(longest, len(levels)) ** 2 > _MAX_SEARCHES:
        raise QnnError(
            f"skips times the squared n-gram length is past the limit of {_MAX_SEARCHES}"
        )
    check_table(width, "the result")
    ids = _find(vocabulary, integers(x if x.rank == 2 else x[None], "the tokens"))
    rows, first = ids.shape[0], 0
    counts = builder.full([rows * (width + 1), 1], 0, g.F32)
    for length, level in enumerate(levels[1 : longest + 1], 1):
        grams = level.reshape(-1, length)
        own, first = np.append(columns[first : first + len(grams)], width), first + len(grams)
        if length < shortest or not level.size:
            continue
        for distance in range(1, 2 if length == 1 else skips + 2):
            found = _columns(ids, grams, own, distance, len(vocabulary) + 1)
            offsets = (builder.iota(rows)[:, None] * (width + 1) + found).reshape([ids.size])
            counts = g.scatter("sum", counts, offsets, builder.full([ids.size, 1], 1, g.F32))
    y = counts.reshape([*x.shape[:-1], width + 1])[..., :width]
    weights = np.ones(width)
    weights[columns] = node.floats("weights", None) or 1
    return y if mode == "TF" else (g.minimum(y, 1) if mode == "IDF" else y) * weights
