"""What a model's file says about the model, besides what it computes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

# Leads the keys of `properties` that the model's author chose.
CUSTOM = "custom."


@dataclass(frozen=True)
class Initializer:
    """A constant that a feed may override."""

    name: str
    dtype: str
    shape: list[int]


@dataclass(frozen=True)
class Metadata:
    properties: dict[str, str] = field(default_factory=dict)
    # The outputs as the file lists them, if it lists one twice. A program returns each once.
    output_order: list[str] = field(default_factory=list)
    # For inputs and outputs with open sizes: the file's name for each axis, or "".
    axis_names: dict[str, list[str]] = field(default_factory=dict)
    initializers: list[Initializer] = field(default_factory=list)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        initializers = [Initializer(**entry) for entry in data.get("initializers", ())]
        fields: dict[str, Any] = data | {"initializers": initializers}
        return cls(**fields)

    def in_listed_order(self, outputs: Sequence[str]) -> list[str]:
        """`outputs` by position, which are the file's own unless the graph was cut."""
        is_whole = list(dict.fromkeys(self.output_order)) == list(outputs)
        return list(self.output_order if is_whole else outputs)


def if_repeating(names: Sequence[str]) -> list[str]:
    """The `output_order` of a file that lists `names`."""
    return list(names) if len(set(names)) < len(names) else []
