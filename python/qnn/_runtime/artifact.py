"""A compiled model as plain data: what the compiler produces and a .qnn file holds."""

import base64
import dataclasses
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from qnn._runtime import sizes
from qnn._runtime.pages import Pages
from qnn._runtime.sizes import Size
from qnn._runtime.target import Target
from qnn._support.errors import TensorSpec
from qnn._support.metadata import Metadata


@dataclass(frozen=True)
class Port:
    """An input or an output. Each dimension of an input is a number or a bare symbol."""

    name: str
    dtype: str
    shape: list[Size]

    def spec(self, symbols: list[str]) -> TensorSpec:
        shape = tuple(sizes.describe(size, symbols) for size in self.shape)
        return TensorSpec(self.name, dtype_named(self.dtype), shape)


@dataclass(frozen=True)
class StepInfo:
    kernel: str
    kind: str
    nodes: list[str]
    errors: list[str]
    integer: bool | None = None
    signature: str | None = None
    tile: list[int] | None = None

    def message(self, index: int) -> str:
        """One of the step's errors."""
        return led_by(self.nodes, self.errors[index])


@dataclass(frozen=True)
class Variable:
    """State that the model itself declares: an input of static shape, and its next value."""

    input: str
    output: str
    # In base 64, or None for zeros.
    initial: str | None

    def initial_value(self, spec: TensorSpec) -> NDArray[Any]:
        shape = cast(tuple[int, ...], spec.shape)
        if self.initial is None:
            return np.zeros(shape, spec.dtype)
        return np.frombuffer(base64.b64decode(self.initial), spec.dtype).reshape(shape)


@dataclass(frozen=True)
class Description:
    target: Target
    symbols: list[str]
    inputs: list[Port]
    outputs: list[Port]
    overridable: list[str]
    # What the table's instructions fail with.
    messages: list[str]
    has_assumptions: bool
    steps: list[StepInfo]
    weight_offsets: list[int]
    variables: list[Variable] = dataclasses.field(default_factory=list)
    # The symbols that get their values only while the model runs.
    measured_symbols: list[str] = dataclasses.field(default_factory=list)
    metadata: Metadata = dataclasses.field(default_factory=Metadata)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        target = data["target"]
        return cls(
            Target(target["name"], target["architecture"], tuple(target["features"])),
            data["symbols"],
            [Port(**port) for port in data["inputs"]],
            [Port(**port) for port in data["outputs"]],
            data["overridable"],
            data["messages"],
            data["has_assumptions"],
            [StepInfo(**step) for step in data["steps"]],
            data["weight_offsets"],
            [Variable(**variable) for variable in data["variables"]],
            data["measured_symbols"],
            Metadata.from_json(data.get("metadata", {})),
        )


@dataclass(frozen=True)
class Artifact:
    description: Description
    table: bytes
    objects: list[bytes]
    weights: Pages


def led_by(nodes: list[str], message: str) -> str:
    """The message after the names of its nodes, unless it names one itself."""
    if not nodes or any(f"'{node}'" in message or repr(node) in message for node in nodes):
        return message
    return f"node {' or '.join(map(repr, nodes))}: {message}"


def dtype_named(name: str) -> np.dtype[Any]:
    if hasattr(np, name):
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name))
