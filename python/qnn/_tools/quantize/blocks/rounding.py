"""Rounds a matrix in blocks along its depth, so that its products change least."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qnn._tools.quantize.blocks.matrices import Matrix
from qnn._tools.quantize.graph import Array
from qnn._tools.quantize.options import Options

_COLUMNS_AT_ONCE = 2048  # keeps a block's temporaries in cache
_RANGE_FACTORS = np.linspace(0.8, 1.1, 11, dtype=np.float32)
_DAMPING = 0.01  # relative to a typical input's power
_MOST_IMBALANCE = 16.0
_LEAST_OFFSET_SHARE = 0.1  # of the weights' power, for their mean column to be taken out


@dataclass(frozen=True)
class Rounded:
    """The matrix is `(codes - zero_points) * scales / balance + offset`, down its depth."""

    bits: int
    packed: Array  # [columns, blocks, bytes]
    scales: Array  # [columns, blocks]
    zero_points: Array | None  # likewise; None stands for the middle code
    balance: Array | None  # [depth]
    offset: Array | None  # [depth]

    def values(self, depth: int) -> Array:
        codes = self.packed
        if self.bits == 4:
            codes = np.stack([codes & 15, codes >> 4], axis=-1).reshape(*codes.shape[:2], -1)
        zero = 1 << self.bits - 1 if self.zero_points is None else self.zero_points[..., None]
        blocks = np.subtract(codes, zero, dtype=np.float32)
        blocks *= self.scales[..., None].astype(np.float32)
        columns: Array = blocks.reshape(len(blocks), -1)[:, :depth]
        if self.balance is not None:
            columns /= self.balance
        if self.offset is not None:
            columns += self.offset
        return columns.T


@dataclass(frozen=True)
class Compensation:
    """The order in which weights are rounded, and how each error is passed to the later ones."""

    order: Array  # whole blocks, in which the strongest inputs come first
    spread: Array  # row i: the share of weight i's error that each later weight gives up
    costs: Array  # of what remains of each error

    @classmethod
    def of(cls, moments: Array, block: int) -> "Compensation":
        """As in GPTQ, row i of the inverse's Cholesky factor is the least-squares way to spread."""
        padding = -len(moments) % block
        power = np.pad(np.diag(moments), (0, padding)).reshape(-1, block)
        blocks = np.argsort(-power.sum(axis=1), kind="stable")
        order = (blocks[:, None] * block + np.argsort(-power[blocks], kind="stable")).reshape(-1)
        padded = np.pad(moments, (0, padding))
        padded[range(len(moments), len(padded)), range(len(moments), len(padded))] = 1e-12
        # Factoring in reverse gives the inverse's factor for the price of a triangular inverse.
        upper = np.linalg.cholesky(padded[np.ix_(order[::-1], order[::-1])])[::-1, ::-1]
        pivots = np.diag(upper)
        spread = _inverse_of_upper((upper / pivots).astype(np.float32))
        return cls(order, spread, (pivots**2).astype(np.float32))


def round_alike(
    matrices: Sequence[Matrix], moments: Array | None, rows: int, options: Options
) -> list[Rounded]:
    """Round matrices that multiply the same input, whose `rows` have these second moments."""
    offsets = [_offset_of(matrix.weights) for matrix in matrices]
    balance = compensation = None
    if moments is not None and np.trace(moments) > 0 and options.rounding == "compensated":
        moments, unexplained = _regularized(moments, rows)
        balance = _balance(matrices, offsets, unexplained)
        compensation = Compensation.of(moments / balance / balance[:, None], options.block_size)
    return [
        _round(
            matrix.weights, 8 if matrix.by_position else 4, balance, offset, compensation, options
        )
        for matrix, offset in zip(matrices, offsets, strict=True)
    ]


def widened(matrix: Matrix, narrow: Rounded, options: Options) -> Rounded:
    """In 8 bits, where errors are too small to be worth compensating."""
    return _round(matrix.weights, 8, narrow.balance, narrow.offset, None, options)


def _offset_of(weights: Array) -> Array | None:
    """Embeddings lie far from the origin together, which would waste the codes' range."""
    mean: Array = weights.mean(axis=1, dtype=np.float64)
    share = mean @ mean * weights.shape[1] / max(_row_powers(weights).sum(), 1e-300)
    is_worth_it = share > _LEAST_OFFSET_SHARE and weights.shape[1] >= 64
    return mean.astype(np.float32) if is_worth_it else None


def _row_powers(weights: Array) -> Array:
    powers: Array = np.einsum("kn,kn->k", weights, weights, dtype=np.float64)
    return powers


def _regularized(moments: Array, rows: int) -> tuple[Array, Array]:
    """The moments, trusted as far as their rows allow, and each input's power given the others."""
    power = np.diag(moments)
    moments = moments / np.median(power[power > 0])
    diagonal = np.diag_indices_from(moments)
    # The second term keeps the factorization clear of the sums' rounding errors.
    moments[diagonal] += _DAMPING + 1e-4 * moments[diagonal]
    unexplained = 1 / np.sum(_inverse_of_upper(np.linalg.cholesky(moments).T) ** 2, axis=1)
    # With few rows for the depth, some inputs only seem to follow from the others.
    doubt = len(moments) / rows
    unexplained += doubt * unexplained.mean()
    moments[diagonal] += doubt * unexplained
    return moments, unexplained


def _balance(matrices: Sequence[Matrix], offsets: Sequence[Array | None], costs: Array) -> Array:
    """Factors for the weights' rows, which the inputs are divided by.

    A block's step grows with its weights, and an error costs what other inputs cannot make up
    for. The product of the two sums is least with these factors, by Cauchy-Schwarz.
    """
    power = np.zeros(len(costs))
    for matrix, offset in zip(matrices, offsets, strict=True):
        own = _row_powers(matrix.weights) / matrix.weights.shape[1]
        own = np.maximum(own - (0 if offset is None else offset**2), 0)
        power += own / (own.mean() or 1)
    factors = (costs / (power + 1e-6)) ** 0.25
    factors = np.clip(factors / np.median(factors), 1 / _MOST_IMBALANCE, _MOST_IMBALANCE)
    return np.asarray(factors, np.float32)


def _inverse_of_upper(upper: Array) -> Array:
    """numpy's own inverse would not use that half of the matrix is zero."""
    half = len(upper) // 2
    if half < 32:
        return np.asarray(np.linalg.inv(upper))
    inverse = np.zeros(upper.shape, upper.dtype)
    first = inverse[:half, :half] = _inverse_of_upper(upper[:half, :half])
    second = inverse[half:, half:] = _inverse_of_upper(upper[half:, half:])
    inverse[:half, half:] = -first @ np.ascontiguousarray(upper[:half, half:]) @ second
    return inverse


def _round(
    weights: Array,
    bits: int,
    balance: Array | None,
    offset: Array | None,
    compensation: Compensation | None,
    options: Options,
) -> Rounded:
    block, has_zero_points = options.block_size, options.zero_points and bits == 4
    grid = _Grid(bits, has_zero_points, _scale_type(weights, bits))
    parts = []
    for start in range(0, weights.shape[1], _COLUMNS_AT_ONCE):
        part = np.array(weights[:, start : start + _COLUMNS_AT_ONCE], order="C")
        part -= 0 if offset is None else offset[:, None]
        part *= 1 if balance is None else balance[:, None]
        part = np.pad(part, [(0, -len(part) % block), (0, 0)])
        codes, scales, zeros = _round_columns(part, block, grid, compensation)
        codes = codes[0::2] | codes[1::2] << 4 if bits == 4 else codes
        parts.append((codes.T.reshape(part.shape[1], len(scales), -1), scales.T, zeros.T))
    packed, scales, zeros = (
        np.ascontiguousarray(np.concatenate(x)) for x in zip(*parts, strict=True)
    )
    return Rounded(bits, packed, scales, zeros if has_zero_points else None, balance, offset)


def _scale_type(weights: Array, bits: int) -> type[np.floating]:
    """Halves, unless a column is too large or too small for them."""
    extents = np.maximum(weights.max(axis=0), -weights.min(axis=0))
    smallest = extents[extents > 0].min(initial=1) / 2**bits
    return np.float16 if smallest >= 2**-21 and extents.max() < 2**11 else np.float32


@dataclass(frozen=True)
class _Grid:
    bits: int
    has_zero_points: bool
    scale_type: type[np.floating]

    def search(self, weights: Array, costs: Array) -> tuple[Array, Array]:
        """For each column of one block, the scale and zero point with the least costly error."""
        top, middle = (1 << self.bits) - 1, 1 << self.bits - 1
        low, high = np.minimum(weights.min(axis=0), 0), np.maximum(weights.max(axis=0), 0)
        if self.has_zero_points:
            widest = high / top - low / top
        elif self.bits == 8:
            widest = np.maximum(high, -low) / (middle - 1)
        else:  # the sign puts the extra code on the side of the largest weight
            widest = np.where(high > -low, high, low) / -middle
        factors = _RANGE_FACTORS if self.bits == 4 else np.ones(1, np.float32)
        scales = self._storable(factors[:, None] * widest)
        zeros = np.full(scales.shape, middle, np.float32)
        if self.has_zero_points:
            zeros = np.clip(np.rint(top / 2 - (high / 2 + low / 2) / scales), 0, top)
        losses = np.zeros(scales.shape)
        for index in range(len(factors) * (len(factors) > 1)):
            exact = weights * (1 / scales[index])
            error = np.rint(exact)
            np.maximum(error, -zeros[index], out=error)
            np.minimum(error, top - zeros[index], out=error)
            error -= exact
            losses[index] = costs @ np.square(error, out=error)
        best = np.argmin(losses * np.square(scales, dtype=np.float64), axis=0)
        columns = np.arange(len(best))
        return scales[best, columns], zeros[best, columns]

    def _storable(self, scales: Array) -> Array:
        """Rounded away from zero, which can neither clip a weight nor divide by zero."""
        wanted = np.maximum(np.abs(scales), np.float32(2**-100))
        stored = wanted.astype(self.scale_type)
        stored = np.where(stored < wanted, np.nextafter(stored, self.scale_type(np.inf)), stored)
        return np.asarray(np.copysign(stored.astype(np.float32), scales))


def _round_columns(
    weights: Array, block: int, grid: _Grid, compensation: Compensation | None
) -> tuple[Array, Array, Array]:
    """Codes as [depth, columns], and scales and zero points as [blocks, columns]."""
    depth, columns = weights.shape
    order = compensation.order if compensation else np.arange(depth)
    costs = compensation.costs if compensation else np.ones(depth, np.float32)
    weights, top = weights[order], (1 << grid.bits) - 1
    codes, errors = np.empty(weights.shape, np.uint8), np.empty_like(weights)
    scales = np.empty((depth // block, columns), grid.scale_type)
    zeros = np.empty(scales.shape, np.uint8)
    for start in range(0, depth, block):
        rows = slice(start, start + block)
        wanted = weights[rows]
        if compensation:
            wanted -= compensation.spread[:start, rows].T @ errors[:start]
        scale, zero = grid.search(wanted, costs[rows])
        place = order[start] // block
        scales[place], zeros[place] = scale * wanted.any(axis=0), zero
        steps = wanted / scale + zero
        if compensation:
            spread, lost = compensation.spread[rows, rows].T.copy(), errors[rows]
            for index, row in enumerate(steps):
                exact = row - spread[index, :index] @ lost[:index]
                np.minimum(np.maximum(np.rint(exact), 0), top, out=row)
                np.subtract(exact, row, out=lost[index])
            lost *= scale
        codes[order[rows]] = np.clip(np.rint(steps), 0, top)
    return codes, scales, zeros
