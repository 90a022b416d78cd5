"""Routes for calls by names, since a small model takes less time than a few lines of Python."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from qnn._support.errors import TensorSpec

Route: TypeAlias = tuple[tuple[int | tuple[str, np.dtype[Any]], ...], tuple[int | str, ...], type]


def route_of(
    inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], pairs: Mapping[str, str]
) -> Route:
    """For `_call.step`, with the state in the order of `pairs`."""
    taken = {name: position for position, name in enumerate(pairs)}
    given = {name: position for position, name in enumerate(pairs.values())}
    sources = tuple(taken.get(spec.name, (spec.name, spec.dtype)) for spec in inputs)
    return sources, tuple(given.get(spec.name, spec.name) for spec in outputs), np.ndarray


def unpacked(value: Any, dtype: np.dtype[Any]) -> Any:
    """A value of the state as an array, if `_call.step` left it as a shape and bytes."""
    if isinstance(value, tuple) and value and isinstance(value[-1], bytes):
        return np.frombuffer(value[1], dtype).reshape(value[0])
    return value
