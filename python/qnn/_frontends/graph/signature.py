"""Applies the `shapes=` and `outputs=` options, alike for every format."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from qnn._ir.dims import format_shape
from qnn._support.errors import QnnError, TensorSpec
from qnn._support.shapes import check_shapes

Shapes: TypeAlias = Mapping[str, Sequence[int | None]]


def pin_shapes(inputs: Sequence[TensorSpec], shapes: Shapes | None) -> list[TensorSpec]:
    """The inputs with `shapes` applied. Pinning a named size pins it wherever it is left open."""
    if shapes is None:
        return list(inputs)
    declared = {spec.name: spec.shape for spec in inputs}
    pinned: dict[str, set[int]] = {}
    for name, given in check_shapes(shapes).items():
        if name not in declared:
            known = ", ".join(map(repr, declared)) or "none"
            raise QnnError(f"shapes names {name!r}, which is no input; the inputs are {known}")
        declared[name] = _merge(name, declared[name], given, pinned)

    def size_of(size: int | str | None) -> int | str | None:
        given = pinned.get(size, set()) if isinstance(size, str) else set()
        return min(given) if len(given) == 1 else size

    merged = [(spec, declared[spec.name]) for spec in inputs]
    return [
        s if sizes is None else replace(s, shape=tuple(map(size_of, sizes))) for s, sizes in merged
    ]


def _merge(
    name: str,
    declared: Sequence[int | str | None] | None,
    given: Sequence[int | None],
    pinned: dict[str, set[int]],
) -> tuple[int | str | None, ...]:
    if declared is None:
        return tuple(given)
    if len(declared) != len(given) or any(
        isinstance(a, int) and b not in (a, None) for a, b in zip(declared, given, strict=True)
    ):
        raise QnnError(
            f"input {name!r} has shape {format_shape(declared)}, "
            f"which {format_shape(given)} does not fit"
        )
    for symbol, size in zip(declared, given, strict=True):
        if isinstance(symbol, str) and size is not None:
            pinned.setdefault(symbol, set()).add(size)
    return tuple(a if b is None else b for a, b in zip(declared, given, strict=True))


def choose_outputs(
    wanted: Iterable[str] | None, default: Sequence[str], tensors: Collection[str]
) -> list[str]:
    """The names of the results: `wanted` if given, checked against the graph's `tensors`."""
    if wanted is None:
        return list(dict.fromkeys(default))
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    if not names:
        raise QnnError("outputs is empty; name at least one tensor, or pass None")
    for name in names:
        if not isinstance(name, str) or name not in tensors:
            near = difflib.get_close_matches(str(name), [t for t in tensors if isinstance(t, str)])
            hint = f"; the nearest are {', '.join(map(repr, near))}" if near else ""
            raise QnnError(f"outputs names {name!r}, which is no tensor of the model{hint}")
    return list(dict.fromkeys(names))
