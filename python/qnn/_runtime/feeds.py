"""Turning what a caller feeds into the dense arrays that compiled code reads."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnn._support.errors import QnnError, TensorSpec, UnmetAssumption
from qnn._support.float_modes import default_float_modes
from qnn._support.text import printable

Array = NDArray[Any]


def check_names(feeds: object, names: Collection[str], optional: Collection[str] = ()) -> None:
    """Raise unless `feeds` is a mapping with all of `names` and otherwise only `optional` ones."""
    listing = ", ".join(map(repr, names)) or "none"
    if not isinstance(feeds, Mapping):
        raise QnnError(
            f"feeds must be a dict from input names ({listing}) to arrays, "
            f"not {type(feeds).__name__}"
        )
    problems = [
        f"unknown input {name!r}{_suggestion(name, names)}"
        for name in feeds
        if name not in names and name not in optional
    ]
    problems += [f"input {name!r} is missing" for name in names if name not in feeds]
    if problems:
        raise QnnError(f"{'; '.join(problems)}. The model's inputs are: {listing}")


def convert(name: str, value: object, dtype: np.dtype[Any]) -> Array:
    """`value` as a contiguous, aligned array of `dtype`, if that changes none of its numbers.

    Python's floats have no type of their own, so they may be rounded to any float type.
    """
    array = as_array(name, value)
    if array.dtype != dtype:
        literal = isinstance(value, list | tuple | float) and not isinstance(value, np.generic)
        array = _cast(name, array, dtype, may_round=literal and array.dtype == np.float64)
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy("C")


def as_array(name: str, value: Any) -> Array:
    try:
        if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
            return np.asarray(value)
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError, ValueError):
            if not hasattr(value, "__array__") and not hasattr(value, "__array_interface__"):
                raise
            return np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError, OverflowError) as error:
        raise QnnError(f"input {name!r} cannot be read as an array: {error}") from None


def bind_symbols(specs: Sequence[TensorSpec], shapes: Sequence[tuple[int, ...]]) -> dict[str, int]:
    """Check shapes against their declarations and return the size of each symbol."""
    sizes: dict[str, int] = {}
    origins: dict[str, str] = {}
    disagreement = None
    for spec, shape in zip(specs, shapes, strict=True):
        if spec.shape is None:
            continue
        if len(shape) != len(spec.shape) or any(
            isinstance(dim, int) and dim != size
            for dim, size in zip(spec.shape, shape, strict=True)
        ):
            raise QnnError(
                f"input {spec.name!r} has shape {format_shape(shape)}, "
                f"but the model takes {format_shape(spec.shape)}"
            )
        for dim, size in zip(spec.shape, shape, strict=True):
            if isinstance(dim, str):
                here = f"{size} in input {spec.name!r} of shape {format_shape(shape)}"
                origins.setdefault(dim, here)
                if sizes.setdefault(dim, size) != size:
                    disagreement = disagreement or f"{dim!r} is {origins[dim]}, but {here}"
    if disagreement:
        raise UnmetAssumption(f"sizes disagree: {disagreement}")
    return sizes


def format_shape(shape: Sequence[int | str | None]) -> str:
    dims = ["?" if dim is None else printable(str(dim)) for dim in shape]
    return f"({dims[0]},)" if len(dims) == 1 else f"({', '.join(dims)})"


@default_float_modes()
def _cast(name: str, array: Array, dtype: np.dtype[Any], may_round: bool) -> Array:
    mismatch = f"input {name!r} has dtype {array.dtype}, but the model takes {dtype}"
    if not _is_real(array.dtype):
        raise QnnError(f"{mismatch}; feed an array of real numbers")
    with np.errstate(all="ignore"):
        if not _is_narrow(array.dtype) and not _is_narrow(dtype):
            converted = array.astype(dtype, order="C")
            if _always_exact(array.dtype, dtype):
                return converted
        else:
            converted = array.astype(np.float64).astype(dtype, order="C")
        before, after = _widen(array), _widen(converted)
    changed = (before != after) & ~(np.isnan(before) & np.isnan(after))
    if may_round and "float" in dtype.name:
        changed &= ~(np.isfinite(before) & np.isfinite(after))
    if changed.any():
        raise QnnError(
            f"{mismatch}, which cannot hold the value {array[changed].flat[0]}; "
            "convert the array with astype if that loss is acceptable"
        )
    return converted


def _is_real(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" or (_is_narrow(dtype) and "complex" not in dtype.name)


def _is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__module__ == "ml_dtypes"


def _always_exact(source: np.dtype[Any], destination: np.dtype[Any]) -> bool:
    # numpy calls int64 to float64 safe.
    rounds = source.kind in "iu" and destination.kind == "f" and source.itemsize == 8
    return np.can_cast(source, destination) and not rounds


def _widen(array: Array) -> Array:
    """Extended precision holds 64-bit integers exactly, but is slow, so only they get it."""
    is_long = array.dtype.itemsize > 8 or (array.dtype.kind in "iu" and array.dtype.itemsize == 8)
    return array.astype(np.longdouble if is_long else np.float64)


def _suggestion(name: object, names: Collection[str]) -> str:
    close = difflib.get_close_matches(str(name), list(names), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
