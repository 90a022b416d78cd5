"""Takes the items out of a data reader, a loader, a data set or a generator."""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from qnn._support.errors import QnnError
from qnn._tools.samples.text import COLUMN


def is_string(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_stack(data: object) -> bool:
    """An array of paths or texts, as in a table's column, is a list of items instead."""
    holds_objects = getattr(getattr(data, "dtype", None), "kind", None) in ("O", "U", "T")
    return isinstance(data, Mapping) or (hasattr(data, "__array__") and not holds_objects)


def has_items(data: object) -> bool:
    return any(hasattr(data, name) for name in ("get_next", "__iter__", "__getitem__", "__call__"))


def items_of(data: Any, inputs: Collection[str]) -> Iterator[Any]:
    is_batched = getattr(data, "batch_sampler", None) is not None  # as a DataLoader's items are
    for item in _items(data):
        # Two strings may be a sample and its label, unless longer lists came before.
        is_batched |= isinstance(item, list) and len(item) > 2 and _are_strings(item)
        yield from _strings_in_batch(item, is_batched, inputs) or [item]


def _items(data: Any) -> Iterable[Any]:
    if hasattr(data, "get_next"):
        return itertools.takewhile(
            lambda x: x is not None, (data.get_next() for _ in itertools.count())
        )
    if hasattr(data, "__len__") and not hasattr(data, "__iter__"):  # one of PyTorch's data sets
        return (data[index] for index in range(len(data)))
    items = data() if callable(data) and not hasattr(data, "__iter__") else data
    try:
        return iter(items)
    except TypeError:
        raise QnnError(
            "the samples must be an iterable, or come from a function that returns one; "
            f"got {type(items).__name__}"
        ) from None


def _strings_in_batch(item: Any, is_batched: bool, inputs: Collection[str]) -> list[Any]:
    """Loaders stack arrays, but leave paths and texts in lists."""
    if _are_strings(item) and is_batched:
        return list(item)
    if isinstance(item, Mapping):
        column = None if item.keys() & inputs else item.get(COLUMN)
    else:
        column = item[0] if isinstance(item, list | tuple) and item else None
    return list(column or ()) if _are_strings(column) else []


def _are_strings(value: object) -> bool:
    return isinstance(value, list | tuple) and all(map(is_string, value))
