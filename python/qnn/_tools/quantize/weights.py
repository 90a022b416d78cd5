"""Rounds a layer's weights to 8 bits and its bias to int32."""

from dataclasses import dataclass

import numpy as np

from qnn._tools.quantize.graph import Array
from qnn._tools.quantize.layers import Weights, require_finite
from qnn._tools.quantize.moments import Moments
from qnn._tools.quantize.options import Options
from qnn._tools.quantize.scales import SMALLEST_SCALE

# Leaves most of an int32 accumulator to the sum of products.
_LARGEST_BIAS = 2.0**28
# Added to the covariance's diagonal, relative to its mean, so that odd data cannot be overfitted.
_DAMPING = 0.02


@dataclass(frozen=True)
class Coded:
    """A constant as codes. `scale` is a scalar or lies along `axis`."""

    codes: Array
    scale: Array
    axis: int
    zero_point: int = 0


def quantize_weights(
    name: str,
    weights: Weights,
    input_scale: np.float32 | None,
    moments: Moments | None,
    options: Options,
) -> tuple[Coded, Coded | None]:
    """The weights and the bias. Without an `input_scale`, the bias stays as it is."""
    filters = weights.filters.astype(np.float64)
    bias = None if weights.bias is None or input_scale is None else weights.bias.astype(np.float64)
    require_finite(name, filters, np.zeros(0) if bias is None else bias)
    # Two products of 255 and 64 still fit the 16 bits in which x86 adds them before VNNI.
    largest = 64 if options.weights == "int7" else 127
    least = np.maximum(np.abs(filters).max(axis=(1, 2)) / largest, SMALLEST_SCALE)
    if bias is not None:
        least = np.maximum(least, np.abs(bias) / input_scale / _LARGEST_BIAS)
    least = np.minimum(least, np.finfo(np.float32).max).astype(np.float32)
    # The groups of a transposed convolution share the axis that holds the scales.
    stored_scale = least.reshape(-1, weights.stored.shape[weights.axis]).max(axis=0)
    if not options.per_channel:
        stored_scale = np.asarray(stored_scale.max())
    scale = np.resize(stored_scale, len(filters))

    exact = filters / scale[:, None, None]
    covariance = moments.covariance if moments and options.rounding == "compensated" else None
    if covariance is None:
        codes = _round(exact, largest)
    else:
        codes = _round_compensated(exact, covariance, largest)
    zero_point = np.uint8(128) if options.weights == "uint8" else np.int8(0)
    stored = weights.to_stored(codes + zero_point).astype(zero_point.dtype)
    coded = Coded(stored, stored_scale, weights.axis, int(zero_point))
    if bias is None or input_scale is None:
        return coded, None

    if moments and options.bias_correction:
        means = moments.means.reshape(weights.groups, -1, 1)
        lost = (exact - codes).reshape(weights.groups, -1, means.shape[1])
        bias = bias + (lost @ means).reshape(-1) * scale
    bias_scale = input_scale * scale  # rounded to float32, as integer kernels require
    bias_codes = np.clip(np.rint(bias / bias_scale), -(2**31), 2**31 - 1).astype(np.int32)
    return coded, Coded(bias_codes, bias_scale if options.per_channel else bias_scale[0], 0)


def _round(exact: Array, largest: int) -> Array:
    return np.clip(np.rint(exact), -largest, largest)


def _round_compensated(exact: Array, covariance: Array, largest: int) -> Array:
    """Round a window's weights in turn, letting the later ones make up for each error.

    Neighbouring pixels are alike, so errors of opposite sign cancel in the output. Row `tap` of
    the inverse covariance's Cholesky factor is the least-squares way to spread that tap's error.
    """
    variance = np.trace(covariance) / len(covariance)
    damped = covariance / variance + _DAMPING * np.eye(len(covariance))
    spread = np.linalg.cholesky(np.linalg.inv(damped), upper=True)
    taps = np.moveaxis(exact, 2, 0).copy()
    for tap, row in enumerate(spread):
        is_pruned = exact[:, :, tap] == 0
        codes = np.where(is_pruned, 0, _round(taps[tap], largest))
        taps[tap + 1 :] += np.multiply.outer(row[tap + 1 :] / row[tap], codes - taps[tap])
        taps[tap] = codes
    return np.moveaxis(taps, 0, 2)
