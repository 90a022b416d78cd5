"""Sequences and optional values as inputs and outputs, spread over plain tensors.

A program is compiled for one count of each. The port's own name stands for that count, and its
tensors are `name[0]`, `name[1]` and so on.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from qnn._support.errors import QnnError, TensorSpec

ABSENT = -1  # the count of an optional value that is empty


def member_name(name: str, index: int) -> str:
    return f"{name}[{index}]"


def members(spec: TensorSpec, count: int) -> list[TensorSpec]:
    """The tensors of a sequence share no size, whatever it is named."""
    shape = spec.shape and tuple(size if isinstance(size, int) else None for size in spec.shape)
    return [TensorSpec(member_name(spec.name, i), spec.dtype, shape) for i in range(count)]


def spread(spec: TensorSpec, value: object) -> tuple[int, dict[str, Any]]:
    """The count of a feed, and its tensors by name."""
    if value is None and spec.is_optional:
        return ABSENT, {}
    items = value if spec.is_sequence else [value]
    if not isinstance(items, list | tuple):
        raise QnnError(f"input {spec.name!r} is a sequence; feed a list of arrays")
    return len(items), {member_name(spec.name, i): item for i, item in enumerate(items)}


def flattened(outputs: Mapping[str, Any]) -> dict[str, Any]:
    """The tensors alone, with those of a sequence under their own names."""
    tensors: dict[str, Any] = {}
    for name, value in outputs.items():
        if isinstance(value, list):
            tensors |= {member_name(name, i): item for i, item in enumerate(value)}
        elif value is not None:
            tensors[name] = value
    return tensors


def gather(specs: Iterable[TensorSpec], results: Mapping[str, Any]) -> dict[str, Any]:
    """The outputs as the model declares them: a sequence as a list, and an empty value as None."""
    outputs = {}
    for spec in specs:
        outputs[spec.name] = results[spec.name]
        if spec.is_container:
            count = int(results[spec.name])
            items = [results[member_name(spec.name, i)] for i in range(count)]
            outputs[spec.name] = (
                None if count == ABSENT else items if spec.is_sequence else items[0]
            )
    return outputs
