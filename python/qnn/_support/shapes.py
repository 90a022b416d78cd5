"""The `shapes=` option."""

import operator
from collections.abc import Mapping
from typing import Any

from qnn._support.errors import QnnError

Shapes = dict[str, tuple[int | None, ...]]


def check_shapes(shapes: Any) -> Shapes:
    if shapes is None:
        return {}
    if not isinstance(shapes, Mapping) or not all(isinstance(name, str) for name in shapes):
        raise QnnError(f"shapes must be a dict from input names to tuples, not {shapes!r}")
    return {name: _check_shape(name, shape) for name, shape in shapes.items()}


def _check_shape(name: str, shape: Any) -> tuple[int | None, ...]:
    try:
        dims = tuple(None if dim is None else operator.index(dim) for dim in shape)
        if all(dim is None or dim >= 0 for dim in dims):
            return dims
    except TypeError:
        pass
    raise QnnError(
        f"the shape of input {name!r} must be a tuple of sizes, with None for a size that stays "
        f"open, not {shape!r}"
    )
