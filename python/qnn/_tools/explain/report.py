"""What `qnn explain` finds, as plain data. The field names are those of its JSON."""

from dataclasses import dataclass, field


@dataclass
class Tensor:
    dtype: str
    granularity: str | None = None  # "tensor", "channel", "block" or "run time"
    scale: list[float] | None = None  # the least and the greatest
    zero_point: list[float] | None = None


@dataclass
class Rounding:
    """What happens to the values at the rounding that ends a layer."""

    saturated: float  # share of the values
    snr: float  # in dB, of this rounding alone
    clipping_share: float  # of that noise
    steps_needed: float  # to span the values at this scale
    steps_available: float


@dataclass
class LayerReport:
    name: str
    op: str
    nodes: list[str]
    inputs: list[Tensor]
    weights: Tensor | None
    output: Tensor
    arithmetic: str  # "integer", "float" or "conversion"
    reason: str | None  # why it is in float
    fused_with: list[str] = field(default_factory=list)
    runtime_range: bool = False
    milliseconds: float = 0.0
    time_share: float = 0.0
    rounding: Rounding | None = None
    snr_alone: float | None = None
    snr_accumulated: float | None = None


@dataclass
class Suggestion:
    layers: list[str]
    text: str


@dataclass
class Report:
    model: str
    float_model: str | None
    samples: int  # 0 if the inputs were random
    target: str
    threads: int
    milliseconds: float
    layers: list[LayerReport]
    output_errors: dict[str, float]  # relative L2 distance from the float model's
    ranking: list[str] = field(default_factory=list)  # the noisiest layer first
    suggestions: list[Suggestion] = field(default_factory=list)
