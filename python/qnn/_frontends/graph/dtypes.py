"""The element types of the dialect, as numpy types."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

BOOL = np.dtype(np.bool_)
I8, I16, I32, I64 = map(np.dtype, (np.int8, np.int16, np.int32, np.int64))
U8, U16, U32, U64 = map(np.dtype, (np.uint8, np.uint16, np.uint32, np.uint64))
F16, BF16, F32, F64 = map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.float64))
I2, U2, I4, U4 = map(np.dtype, (ml_dtypes.int2, ml_dtypes.uint2, ml_dtypes.int4, ml_dtypes.uint4))
E8M0 = np.dtype(ml_dtypes.float8_e8m0fnu)

INTEGERS: frozenset[DType] = frozenset({I2, U2, I4, U4, I8, U8, I16, U16, I32, U32, I64, U64})
FLOAT_CODES: frozenset[DType] = frozenset(
    np.dtype(getattr(ml_dtypes, name))
    for name in (
        "float8_e4m3fn",
        "float8_e4m3fnuz",
        "float8_e5m2",
        "float8_e5m2fnuz",
        "float4_e2m1fn",
    )
)
NARROW_FLOATS: frozenset[DType] = FLOAT_CODES | {E8M0, F16, BF16}
FLOATS: frozenset[DType] = NARROW_FLOATS | {F32, F64}
SUPPORTED: frozenset[DType] = INTEGERS | FLOATS | {BOOL}


def is_float(dtype: DType) -> bool:
    return dtype in FLOATS


def is_integer(dtype: DType) -> bool:
    return dtype in INTEGERS


def arithmetic_type(dtype: DType) -> DType:
    """The type in which arithmetic on `dtype` is done."""
    return F32 if dtype in NARROW_FLOATS else dtype
