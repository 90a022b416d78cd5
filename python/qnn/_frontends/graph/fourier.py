"""The discrete Fourier transform in n log n time, as a few stages of small matrix products.

A signal is `[rows, parts, length]`, where `parts` is 1 if it is real, and 2 for its real and then
its imaginary part. The tables are computed with basic arithmetic alone, so that every host agrees.
"""

import math

import numpy as np
from numpy.polynomial.polynomial import polyval

from qnn._frontends.graph.dtypes import Array
from qnn._frontends.graph.movement import narrow, pad
from qnn._frontends.graph.tensor import Tensor
from qnn._support.errors import QnnError

MAX_LENGTH = 2**22
# Up to this length, one product is faster than two with the transposes between them.
MAX_DIRECT = 128
_RADIX = 64


def check_length(length: int) -> None:
    if not 1 <= length <= MAX_LENGTH:
        raise QnnError(f"the transform's length must be from 1 to 2^22, got {length}")


def fourier(x: Tensor, length: int, bins: int, inverse: bool = False) -> Tensor:
    """The first `bins` of the transform of `x`, cut or padded to `length`, as `[rows, 2, bins]`.

    The inverse is not divided by `length`.
    """
    check_length(length)
    x = narrow(x, 2, 0, min(int(x.shape[2]), length))
    return _transform(x, length, bins, 1 if inverse else -1)


def _transform(x: Tensor, length: int, bins: int, sign: int) -> Tensor:
    if length <= MAX_DIRECT:
        return _direct(x, length, bins, sign)
    radix = _radix(length)
    if radix is None:
        return _chirp(x, length, bins, sign)
    return narrow(_split(_padded(x, length), radix, sign), 2, 0, bins)


def basis(length: int, parts: int, inputs: int, bins: int, sign: int = -1) -> Array:
    """`[parts, inputs, 2, bins]`: what each part of each input adds to each part of each bin."""
    cosine, sine = _turns(sign * np.outer(np.arange(inputs), np.arange(bins)), length)
    return np.stack([np.stack([cosine, sine], 1), np.stack([-sine, cosine], 1)][:parts])


def _turns(steps: Array, whole: int) -> tuple[Array, Array]:
    """The cosines and sines of `steps / whole` of a circle."""
    quarters = (8 * steps + whole) // (2 * whole)
    angle = (4 * steps - quarters * whole) * (math.pi / 2 / whole)
    terms = [(-1) ** (n // 2) / math.factorial(n) for n in range(20)]
    cosine, sine = polyval(angle * angle, terms[::2]), polyval(angle * angle, terms[1::2]) * angle
    waves = [cosine, -sine, -cosine, sine]
    return np.choose(quarters % 4, waves), np.choose((quarters - 1) % 4, waves)


def _padded(x: Tensor, length: int) -> Tensor:
    return pad(x, [0, 0, 0], [0, 0, length - x.shape[2]])


def _direct(x: Tensor, length: int, bins: int, sign: int) -> Tensor:
    rows, parts, inputs = x.shape[0], int(x.shape[1]), int(x.shape[2])
    matrix = basis(length, parts, inputs, bins, sign).reshape(parts * inputs, 2 * bins)
    y = x.reshape([rows, parts * inputs]) @ x.builder.constant(matrix, x.dtype)
    return y.reshape([rows, 2, bins])


def _radix(length: int) -> int | None:
    """The small factor that evens out the stages, or None if a prime factor is not small."""
    factors = [n for n in range(2, MAX_DIRECT + 1) if length % n == 0]
    rest = length
    for factor in factors:
        while rest % factor == 0:
            rest //= factor
    if rest > 1:
        return None
    stages = next(n for n in range(2, 8) if _RADIX**n >= length)
    return min(factors, key=lambda n: (max(n**stages / length, length / n**stages), -n))


def _rotated(x: Tensor, cosine: Array, sine: Array) -> Tensor:
    """Multiplies `[..., parts, n]` by complex factors that broadcast to `[..., n]`."""
    if x.shape[-2] == 1:
        return x * np.stack([cosine, sine], -2)
    return x * cosine[..., None, :] + x[..., ::-1, :] * np.stack([-sine, sine], -2)


def _split(x: Tensor, radix: int, sign: int) -> Tensor:
    """Cooley and Tukey's step: transforms of length `radix`, twiddles, then those of the rest."""
    rows, parts, length = x.shape[0], x.shape[1], int(x.shape[2])
    rest = length // radix
    columns = x.reshape([rows, parts, radix, rest]).transpose([0, 3, 1, 2])
    y = _direct(columns.reshape([rows * rest, parts, radix]), radix, radix, sign)
    twiddles = _turns(sign * np.outer(np.arange(rest), np.arange(radix)), length)
    y = _rotated(y.reshape([rows, rest, 2, radix]), *twiddles).transpose([0, 3, 2, 1])
    y = _transform(y.reshape([rows * radix, 2, rest]), rest, rest, sign)
    return y.reshape([rows, radix, 2, rest]).transpose([0, 2, 3, 1]).reshape([rows, 2, length])


def _chirp(x: Tensor, length: int, bins: int, sign: int) -> Tensor:
    """Bluestein's method: a convolution with a chirp, by transforms of a power of two."""
    inputs = int(x.shape[2])
    size = 1 << (max(inputs, 1) + bins - 2).bit_length()
    cosine, sine = _turns(sign * (np.arange(length) ** 2 % (2 * length)), 2 * length)
    lags = np.arange(1 - inputs, bins)
    kernel = np.zeros((2, size))
    kernel[:, lags] = cosine[abs(lags)] / size, -sine[abs(lags)] / size
    y = _transform(_rotated(x, cosine[:inputs], sine[:inputs]), size, size, -1)
    y = _transform(_rotated(y, *_spectrum(*kernel)), size, bins, 1)
    return _rotated(y, cosine[:bins], sine[:bins])


def _spectrum(real: Array, imaginary: Array) -> tuple[Array, Array]:
    """The transform of a table whose length is a power of two."""
    real, imaginary = real[None], imaginary[None]
    while (half := real.shape[1] // 2) > 0:
        cosine, sine = _turns(-np.arange(len(real))[:, None], 2 * len(real))
        a, b = real[:, half:], imaginary[:, half:]
        a, b = a * cosine - b * sine, a * sine + b * cosine
        real = np.concatenate([real[:, :half] + a, real[:, :half] - a])
        imaginary = np.concatenate([imaginary[:, :half] + b, imaginary[:, :half] - b])
    return real[:, 0], imaginary[:, 0]
