"""Scales that only the source file states: an integer op keeps just their ratios."""

from dataclasses import dataclass, field

Parameters = dict[str, tuple[float, int]]


@dataclass(frozen=True)
class Declared:
    """Both tables go by the name of the node or input that gives the codes."""

    parameters: Parameters = field(default_factory=dict)  # the scale and zero point
    ranges: dict[str, list[str]] = field(default_factory=dict)  # tensors with the two ends
    outputs: list[str] | None = None  # the model's own, if there are `ranges` to import as well

    @property
    def extra_outputs(self) -> list[str]:
        return [n for ends in self.ranges.values() for n in ends if n not in (self.outputs or ())]
