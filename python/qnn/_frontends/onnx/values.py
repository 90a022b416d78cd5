"""What flows between ONNX nodes: tensors, sequences and empty optionals."""

from dataclasses import dataclass
from typing import TypeAlias

from qnn._frontends.graph import Size, Tensor


@dataclass(frozen=True, eq=False)
class TensorList:
    """A sequence whose length is known. It exists only while importing."""

    items: tuple[Tensor, ...]

    @property
    def length(self) -> Size:
        return len(self.items)


@dataclass(frozen=True, eq=False)
class PackedList:
    """Any sequence of tensors of one rank: their elements in a row, and their shapes as a matrix.

    `common` has the size of each axis on which all items are known to agree, and otherwise None.
    """

    elements: Tensor
    shapes: Tensor
    common: tuple[Size | None, ...]

    @property
    def length(self) -> Size:
        return self.shapes.shape[0]


@dataclass(frozen=True, eq=False)
class Absent:
    """An optional that holds nothing. One that holds something is just that value."""


AnyList: TypeAlias = TensorList | PackedList
Value: TypeAlias = Tensor | AnyList | Absent
