"""The errors that input can cause."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qnn._support.metadata import Metadata
from qnn._support.text import printable


class QnnError(Exception):
    """A problem with a model, a file, an option or a feed."""

    __module__ = "qnn"

    def __str__(self) -> str:
        return "\n".join(map(printable, super().__str__().split("\n")))


@dataclass(frozen=True)
class TensorSpec:
    """An input or output. A dimension is a number, a symbolic name, or None if unknown."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None
    # Whether the value is a list of such tensors, and whether it may be None.
    is_sequence: bool = field(default=False, repr=False)
    is_optional: bool = field(default=False, repr=False)

    @property
    def is_container(self) -> bool:
        return self.is_sequence or self.is_optional


class UnmetAssumption(QnnError):
    """The sizes are not what the symbolic program was made for, but a pinned one may take them."""


class NeedsSpecialization(QnnError):
    """The model imports only once more is known about its inputs."""

    def __init__(
        self, message: str, inputs: Sequence[TensorSpec] = (), outputs: Sequence[TensorSpec] = ()
    ) -> None:
        super().__init__(message)
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self.overridable: tuple[str, ...] = ()  # initializers that a feed may replace
        self.metadata = Metadata()


class NeedsShapes(NeedsSpecialization):
    """Some dimension cannot stay symbolic."""


class NeedsValues(NeedsSpecialization):
    """The values of the inputs in `names` decide shapes or control flow."""

    def __init__(
        self,
        message: str,
        names: Sequence[str] = (),
        inputs: Sequence[TensorSpec] = (),
        outputs: Sequence[TensorSpec] = (),
    ) -> None:
        super().__init__(message, inputs, outputs)
        self.names = tuple(names)
