"""Test data. Each way to draw takes a generator, a shape and a dtype."""

import ml_dtypes
import numpy as np

from qnn._ir.reading import DTYPES
from qnn._reference.elements import integer_range, is_integer


def types(names):
    return [DTYPES[name] for name in names.split()]


BOOL, I8, U8, I32, I64, F32, F64 = types("i1 i8 ui8 i32 i64 f32 f64")
INTEGERS = [dtype for dtype in DTYPES.values() if is_integer(dtype)]
INTEGER_CODES = types("i8 ui8 i16 ui16 i4 ui4 i2 ui2")
FLOAT_CODES = types("f8E4M3FN f8E4M3FNUZ f8E5M2 f8E5M2FNUZ f4E2M1FN")
PAIRINGS = [(U8, I8), (I8, I8), (U8, U8), (I8, U8)]


def edges(dtype):
    """The values at which arithmetic tends to go wrong."""
    if is_integer(dtype):
        low, high = integer_range(dtype)
        values = [low, low + 1, high - 1, high, high // 2, high // 2 + 1, -7, -2, -1, 0, 1, 2, 3]
        values += [n + d for n in (8, 16, 32, 64) for d in (-1, 0)] + [2**24 + 1, 2**53 + 1]
        values += [2**60 + 2**36 + 1]  # rounds to f32 wrongly by way of f64
        return np.array(sorted({v for v in values if low <= v <= high}), object).astype(dtype)
    limits = ml_dtypes.finfo(dtype)
    if dtype.itemsize == 1:
        return np.arange(1 << limits.bits, dtype=np.uint8).view(dtype)
    values = [0, 0.5, 0.49999997, 0.5 - 2**-54, 1, 1.5, 2.5, 3, 127.5, 255.5, 2**23 + 1, 2**31]
    values += [2**32, 2**52 + 1, 2**63, 2**64, np.inf, np.nan]
    values += [float(limits.max), float(limits.tiny), float(limits.smallest_subnormal)]
    with np.errstate(over="ignore"):
        return np.array([*values, *(-float(v) for v in values)]).astype(dtype)


def tame(random, shape, dtype):
    """Integers from the whole range, or floats of moderate size."""
    if not is_integer(dtype):
        if dtype.itemsize == 1:
            values = edges(dtype)
            return random.choice(values[np.isfinite(values)], shape)
        return np.asarray(random.normal(0, 3, shape)).astype(dtype)
    low, high = integer_range(dtype)
    wide = np.int64 if low else np.uint64
    return np.asarray(random.integers(low, high, shape, wide, endpoint=True)).astype(dtype)


def sample(random, shape, dtype):
    """Tame values with some edges among them, from rarely to often."""
    share = random.choice([0.002, 0.02, 0.3])
    special = random.choice(edges(dtype), shape)
    return np.where(random.random(shape) < share, special, tame(random, shape, dtype))


def whole_range(random, shape, dtype):
    return random.integers(*integer_range(dtype), shape, dtype, endpoint=True)


def extreme(random, shape, dtype):
    """Codes that make 16-bit intermediate sums overflow: everywhere, in places, or nowhere."""
    low, high = integer_range(dtype)
    ends = random.choice([[low, high], [high, high], [low, low]][random.integers(3)], shape)
    small = np.clip(random.normal((low + high) / 2, 25, shape), low, high)
    share = random.choice([0, 0.02, 0.3, 1])
    usual = small if random.random() < 0.6 else tame(random, shape, dtype)
    return np.where(random.random(shape) < share, ends, usual).astype(dtype)


def zero_points(random, shape, dtype):
    if random.random() < 0.3:
        return np.full(shape, 128 if dtype == U8 and random.random() < 0.5 else 0, dtype)
    return (sample if is_integer(dtype) else tame)(random, shape, dtype)


def uniform(low, high):
    return lambda random, shape, dtype: np.asarray(random.uniform(low, high, shape)).astype(dtype)


def scales(low, high, powers_of_two=0.3, negative=0.15):
    """Magnitudes from 2^low to 2^high. Powers of two make ties common."""

    def draw(random, shape, dtype):
        exponents = random.uniform(low, high, shape)
        if random.random() < powers_of_two:
            exponents = np.rint(exponents)
        signs = random.choice([-1, 1], shape) if random.random() < negative else 1
        return np.asarray(signs * 2.0**exponents).astype(dtype)

    return draw
