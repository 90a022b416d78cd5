"""Changes that a caller asks for in a model, before it is imported."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Overrides:
    # New values for initializers. One set may serve many models, so other names are no error.
    shared_initializers: dict[str, NDArray[Any]] = field(default_factory=dict)
    # Likewise, but the model must have each.
    initializers: dict[str, NDArray[Any]] = field(default_factory=dict)
    sizes_by_name: dict[str, int] = field(default_factory=dict)
    sizes_by_denotation: dict[str, int] = field(default_factory=dict)
    # Whether float16 inside a model with float32 inputs and outputs is computed in float32.
    widen_halves: bool = False

    def __bool__(self) -> bool:
        return any(vars(self).values())
