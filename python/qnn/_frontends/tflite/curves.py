"""The three ways in which TFLite computes a curve of int16 codes, for the importer's tables."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnn._frontends.tflite.fixed_point import (
    Integers,
    exp_of_negative,
    newton_reciprocal,
    round_away,
    saturate,
)

_ONE = 2**15 - 1
# TFLite's samples of `sigmoid(i / 24)` are one above the nearest integer at these bits' places.
_RAISED_SAMPLES = 0x80_0011_0090_2044_0005_C046_7BAE_FA7B_D110


def interpolated(
    function: Callable[[NDArray[Any]], NDArray[Any]],
    codes: Integers,
    scales: tuple[Any, Any],
    zero_point: int = 0,
) -> Integers:
    """Straight lines between 513 samples, each moved by half the error at its line's middle.

    The arithmetic has the type of `scales`, which are the input's and the output's.
    """
    (scale, output_scale), dtype = scales, type(scales[0])
    low, high = scale * (-(2**15) - zero_point), scale * (_ONE - zero_point)
    step, inverse = (high - low) / 512, 65536 / (output_scale * _ONE - output_scale * -(2**15))
    points = low + np.arange(513, dtype=dtype) * step

    def rounded(values: NDArray[Any]) -> NDArray[Any]:
        return round_away(values).astype(dtype)

    values = function(points) * inverse
    starts = rounded(values[:-1])
    middles = rounded(function(points[:-1] + step / 2) * inverse)
    errors = rounded((values[1:] + starts) / 2) - middles
    samples = np.append(starts - rounded(errors / 2), rounded(function(np.array([high])) * inverse))
    table = np.clip(np.nan_to_num(samples), -(2**15), _ONE).astype(np.int64)
    index = 256 + (codes >> 7)
    slopes = (table[index + 1] - table[index]).astype(np.int16)
    return (table[index] + ((slopes * (codes & 127) + 64) >> 7)).astype(np.int16).astype(np.int64)


def sampled_sigmoid(codes: Integers, scale: float, is_tanh: bool) -> Integers:
    """The LOGISTIC and TANH operators, which share 256 samples. The result is in Q0.15."""
    power = power_of_two(scale)
    if power is not None and 0 <= power + 12 <= is_tanh:
        x = codes * (3 << power + 12)
    else:
        multiplier, shift = scale * 4096 * 3, 0
        while multiplier <= _ONE / 2 and shift <= 30:
            multiplier, shift = multiplier * 2, shift + 1
        x = (codes * int(min(multiplier, 2**31)) + (1 << shift >> 1)) >> shift
    raised = np.array([_RAISED_SAMPLES >> index & 1 for index in range(256)])
    samples = np.rint(65536 / (1 + np.exp(-np.arange(256) / 24))).astype(np.int64) + raised
    samples[-1] = 65535
    bits = 8 if is_tanh else 9
    index, offset = np.minimum(abs(x) >> bits, 254), abs(x) & ((1 << bits) - 1)
    y = (samples[index] << bits) + offset * (samples[index + 1] - samples[index])
    y = np.where(abs(x) >> bits >= 255, 0xFFFF << 8 if is_tanh else _ONE << 10, y)
    if is_tanh:
        return np.where(x >= 0, y - 2**23 + 128, 2**23 - y + 127) >> 8
    return np.where(x >= 0, y + 512, 2**25 - y + 511) >> 10


def power_of_two(scale: float) -> int | None:
    """The exponent of a scale that is as near a power of two as TFLite asks."""
    exponent = float(np.log2(scale))
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def _two_over_one_plus_exp(x: Integers, integer_bits: int) -> Integers:
    return newton_reciprocal((exp_of_negative(-abs(x), integer_bits, 15) + 2**15) >> 1, 15)


def gate_sigmoid(x: Integers) -> Integers:
    """gemmlowp's, which the LSTM uses, from Q3.12 to Q0.15."""
    y = saturate(_two_over_one_plus_exp(x, 3) << 1, 15)
    return np.where(x > 0, y, np.where(x < 0, _ONE - y, 2**14))


def gate_tanh(x: Integers, integer_bits: int) -> Integers:
    return np.sign(x) * saturate((_two_over_one_plus_exp(x, integer_bits + 1) - 2**13) << 2, 15)
