"""A compiled model as plain data: what the compiler produces and a .qnn file holds."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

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
    macs: Size = 0
    integer: bool | None = None
    signature: str | None = None
    tile: list[int] | None = None

    def message(self, index: int) -> str:
        """One of the step's errors, led by its nodes unless it names one itself."""
        error = self.errors[index]
        if not self.nodes or any(f"'{node}'" in error for node in self.nodes):
            return error
        return f"node {' or '.join(map(repr, self.nodes))}: {error}"


@dataclass(frozen=True)
class Description:
    target: Target
    symbols: list[str]
    inputs: list[Port]
    outputs: list[Port]
    overridable: list[str]
    requirements: list[str]
    assumptions: list[str]
    steps: list[StepInfo]
    weight_offsets: list[int]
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
            data["requirements"],
            data["assumptions"],
            [StepInfo(**step) for step in data["steps"]],
            data["weight_offsets"],
            Metadata.from_json(data.get("metadata", {})),
        )


@dataclass(frozen=True)
class Artifact:
    description: Description
    runtime: bytes
    objects: list[bytes]
    weights: Pages


def dtype_named(name: str) -> np.dtype[Any]:
    if hasattr(np, name):
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name))
