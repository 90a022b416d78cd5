"""The first positions of a stable sort, without sorting whole rows."""

import numpy as np

from qnn._frontends.graph.arithmetic import argsort, equal, reduce, sort_keys, where
from qnn._frontends.graph.detection import pick
from qnn._frontends.graph.dtypes import is_float
from qnn._frontends.graph.movement import concat, narrow, pad
from qnn._frontends.graph.tensor import Tensor
from qnn._ir.dims import Dim, Size, ceil_div, product

_MOST_ROUNDS = 2
_BLOCK = 8
# How often a row is cut into blocks if its length, or the count, is not known.
_BLIND_LEVELS = 2


def first_sorted(x: Tensor, count: Size, descending: bool) -> Tensor:
    """`argsort(x, descending)[..., :count]`. So NaN is larger than any number."""
    x.builder.sizes.require_at_most(0, count, "k must not be negative")
    x.builder.sizes.require_at_most(count, x.shape[x.axis(-1)], f"k must fit in a row of {x}")
    rows = sort_keys(x).reshape([product(x.shape[:-1]), x.shape[-1]])
    if isinstance(count, int) and 0 < count <= _MOST_ROUNDS:
        found = _one_by_one(rows, count, descending)
    else:
        found = _by_blocks(rows, count, descending, _BLIND_LEVELS)
    return found.reshape([*x.shape[:-1], count])


def _last(keys: Tensor, descending: bool) -> float:
    """The number that sorts last."""
    if is_float(keys.dtype):
        return -np.inf if descending else np.inf
    return -(2**63) if descending else 2**63 - 1


def _best(keys: Tensor, descending: bool) -> Tensor:
    """What sorts first along the last axis, which stays."""
    if descending or not is_float(keys.dtype):
        return reduce("max" if descending else "min", keys, [-1])
    is_number = equal(keys, keys)
    least = reduce("min", where(is_number, keys, np.inf), [-1])
    return where(reduce("max", is_number, [-1]), least, np.nan)


def _one_by_one(keys: Tensor, count: int, descending: bool) -> Tensor:
    """Each round finds the best of what is free, and then its first place."""
    length, filler = keys.shape[1], _last(keys, descending)
    places, found = keys.builder.iota(length), []
    is_free, is_number = keys.builder.constant(True), equal(keys, keys)
    for _ in range(count):
        counted = is_free if descending else is_free & is_number
        best = reduce("max" if descending else "min", where(counted, keys, filler), [1])
        is_best = equal(keys, best) | ~is_number if descending else equal(keys, best)
        # Without a best number, only NaN is left.
        rank = where(is_free, where(is_best, places, places + length), 2 * length)
        first = reduce("min", rank, [1])
        found.append(where(first < length, first, first - length))
        is_free = is_free & ~equal(places, found[-1])
    return concat(found, 1)


def _by_blocks(keys: Tensor, count: Size, descending: bool, levels: int) -> Tensor:
    """The first `count` elements lie in the `count` blocks whose best elements come first."""
    sizes, (rows, length) = keys.builder.sizes, keys.shape
    if isinstance(length, Dim) or isinstance(count, Dim):
        pays = levels > 0 and count not in (0, length)
    else:
        pays = 0 < 2 * _BLOCK * count <= length
    if not pays:
        return narrow(argsort(keys, descending), 1, 0, count)
    total = ceil_div(length, _BLOCK)
    filler = np.nan if is_float(keys.dtype) and not descending else _last(keys, descending)
    padded = pad(keys, [0, 0], [0, sizes.larger(total * _BLOCK - length, 0)], filler)
    blocks = narrow(padded, 1, 0, total * _BLOCK).reshape([rows, total, _BLOCK])
    leaders, kept = _best(blocks, descending).reshape([rows, total]), sizes.smaller(count, total)
    chosen = _by_blocks(leaders, kept, descending, levels - 1)
    chosen = pick(chosen, argsort(chosen))  # in their own order, which settles ties
    candidates = pick(blocks, chosen).reshape([rows, kept * _BLOCK])
    order = narrow(argsort(candidates, descending), 1, 0, count)
    return pick(chosen, order / _BLOCK) * _BLOCK + (order & (_BLOCK - 1))
