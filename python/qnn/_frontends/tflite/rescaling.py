"""Graph ops that bring integers to an output's codes exactly as the reference kernels do."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnn._frontends import graph as g
from qnn._frontends.tflite.fixed_point import (
    Integers,
    check_multiplier,
    round_away,
    split_multiplier,
)
from qnn._frontends.tflite.node import NO_LIMITS, Encoding, Limits, Value
from qnn._support.errors import QnnError

_CHANNELS_AT_ONCE = 1024


def to_codes(
    x: g.Tensor,
    multiplier: Any,
    output: Encoding,
    limits: Limits = NO_LIMITS,
    *,
    zero_point: int = 0,
    bias: g.Tensor | None = None,
    rounding: str = "fixed_double",
) -> g.Tensor:
    """`multiplier` and `bias` have one value, or one for each index of the last axis."""
    check_multiplier(multiplier)
    return g.requantize(
        x,
        np.asarray(multiplier, np.float64),
        zero_point,
        x.builder.constant(output.zero_point, output.dtype),
        bias=bias,
        rounding=rounding,
        axis=-1,
        bounds=NO_LIMITS if limits == NO_LIMITS else output.bounds(limits),
    )


def to_int32(
    x: g.Tensor, multiplier: Any, zero_point: int = 0, rounding: str = "fixed_double"
) -> g.Tensor:
    check_multiplier(multiplier)
    zero = x.builder.constant(0, g.I32)
    multiplier = np.asarray(multiplier, np.float64)
    return g.requantize(x, multiplier, zero_point, zero, rounding=rounding, axis=-1)


def to_int32_ties_up(x: g.Tensor, multiplier: Any, ties_away: Any = False) -> g.Tensor:
    """The second rounding of the oracle's vector code, in the channels not in `ties_away`."""
    check_multiplier(multiplier)
    significand, exponent = split_multiplier(multiplier)
    if exponent >= 0:
        return to_int32(x, multiplier)
    high = to_int32(x, significand / 2**31)
    return (high + ((high >> 31) & np.where(ties_away, -1, 0)) + (1 << -exponent - 1)) >> -exponent


def wide_to_codes(sums: g.Tensor, multiplier: Any, output: Encoding, limits: Limits) -> g.Tensor:
    """int64 sums take a multiplier of 15 bits, and round once, half up."""
    check_multiplier(multiplier)
    significands, exponents = np.array([split_multiplier(m) for m in np.ravel(multiplier)]).T
    if exponents.max() > 14:
        raise QnnError("its scales are a factor of 2^14 or more apart; calibrate the model again")
    factors, counts = np.minimum((significands + (1 << 15)) >> 16, 2**15 - 1), 15 - exponents
    return _clamped((sums * factors + (1 << (counts - 1))) >> counts, output, limits)


def _clamped(steps: g.Tensor, output: Encoding, limits: Limits) -> g.Tensor:
    return g.clip(steps + output.zero_point, *output.bounds(limits)).cast(output.dtype)


def shift_right_away(x: g.Tensor, count: int) -> g.Tensor:
    """Divides values that leave room for a half by `2^count`, rounding half away from zero."""
    sign = 8 * x.dtype.itemsize - 1
    return x if count == 0 else (x + (x >> sign) + (1 << (count - 1))) >> count


def to_codes_in_double(
    sums: g.Tensor,
    multiplier: NDArray[np.float64],
    output: Encoding,
    limits: Limits,
    bias: g.Tensor | None,
) -> g.Tensor:
    """`round(double(sums + bias) * multiplier)`, as the reference FULLY_CONNECTED computes."""
    check_multiplier(multiplier)
    if sums.dtype == g.I32 and output.holds_bytes:
        stand_ins = _stand_ins_for(multiplier, output, limits)
        if not np.isnan(stand_ins).any():
            return to_codes(sums, stand_ins, output, limits, bias=bias, rounding="fixed_single")
    total = sums if bias is None else sums + bias.cast(sums.dtype)
    return _clamped(g.elementwise("round_away", total.cast(g.F64) * multiplier), output, limits)


def _stand_ins_for(multiplier: NDArray[Any], output: Encoding, limits: Limits) -> NDArray[Any]:
    low, high = output.bounds(limits)
    levels = np.arange(low + 1, high + 1) - output.zero_point
    return np.concatenate(
        [
            _fixed_point_stand_ins(multiplier[start : start + _CHANNELS_AT_ONCE], levels)
            for start in range(0, multiplier.size, _CHANNELS_AT_ONCE)
        ]
    )


def _fixed_point_stand_ins(multipliers: NDArray[np.float64], levels: Integers) -> NDArray[Any]:
    """For each multiplier, a 31-bit one with which `fixed_single` gives the same codes, or NaN.

    Cutting a multiplier to 31 bits can move a near tie, and negative ties round the other way.
    Both functions are monotone, so they are equal if they reach each of `levels` at the same sum.
    """
    fractions, exponents = np.frexp(multipliers[:, None])
    shifts = np.clip(31 - exponents.astype(np.int64), 1, 62)
    nearest = round_away(fractions * 2**31).astype(np.int64)
    # Above 1, `fixed_single` can leave 32 bits. Far below, the thresholds leave 64.
    eligible = (multipliers < 1) & (shifts[:, 0] <= 53)
    shifts = np.minimum(shifts, 53)
    # No int32 sum reaches half a step, so every result is the zero point.
    found = np.where(multipliers * 2**31 < 0.5, 0.0, np.nan)
    for nudge in (0, 1, -1):
        rows = np.flatnonzero(eligible & np.isnan(found))
        significands, shift = np.clip(nearest[rows] + nudge, 2**30, 2**31), shifts[rows]
        first_sums = -((-(2 * levels - 1) << (shift - 1)) // significands)
        exact = multipliers[rows, None]
        agrees = (round_away(first_sums * exact) >= levels) & (
            round_away((first_sums - 1) * exact) < levels
        )
        stand_ins = np.ldexp(significands[:, 0], -shift[:, 0])
        found[rows] = np.where(agrees.all(axis=1), stand_ins, np.nan)
    return found


def look_up(x: Value, output: Encoding, steps: Callable[[Integers], Any]) -> g.Tensor:
    """A function of codes as a table. `steps` maps them with both zero points taken out."""
    results = np.nan_to_num(steps(every_code(x.dtype) - x.zero_point)) + output.zero_point
    table = np.clip(results, *output.bounds()).astype(output.dtype)
    return entry_of(x.tensor.builder.constant(table), x.tensor)


def every_code(dtype: g.DType) -> Integers:
    """In the order of a table that `entry_of` reads."""
    return np.arange(1 << 8 * dtype.itemsize).astype(dtype).astype(np.int64)


def entry_of(table: g.Tensor, codes: g.Tensor) -> g.Tensor:
    return g.gather(table, codes.cast(g.U8) if table.size == 256 else codes.cast(g.I32) & 0xFFFF)
