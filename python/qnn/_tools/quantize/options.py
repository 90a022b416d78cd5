"""The quantizer's settings."""

import difflib
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from qnn._support.errors import QnnError
from qnn._tools import samples

METHODS = ("minmax", "percentile", "entropy", "mse", "dynamic")
ACTIVATIONS = ("uint8", "int8")
WEIGHTS = ("uint8", "int8", "int7")
ROUNDINGS = ("compensated", "nearest")
BLOCK_SIZES = (16, 32, 64, 128, 256)

_ONLY_FOR_BITS = {
    8: ("method", "activations", "weights", "per_channel", "bias_correction", "percentile", "fuse"),
    4: ("block_size", "zero_points", "max_size"),
}


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `qnn.quantize`, which describes them."""

    bits: int = 8
    method: str = "minmax"
    activations: str = "uint8"
    weights: str = "uint8"
    per_channel: bool = True
    bias_correction: bool = True
    rounding: str = "compensated"
    percentile: float = 99.999
    fuse: bool = True
    exclude: tuple[str, ...] = ()
    exclude_types: tuple[str, ...] = ()
    max_error: float | None = None
    block_size: int = 32
    zero_points: bool = False
    max_size: float | None = None

    @property
    def has_budget(self) -> bool:
        return self.max_error is not None or self.max_size is not None

    @property
    def dynamic(self) -> bool:
        return self.method == "dynamic"


def parse_options(given: dict[str, Any], default_bits: int) -> Options:
    known = [*(field.name for field in fields(Options)), *samples.OPTIONS]
    for name in given:
        if name not in known:
            raise QnnError(f"quantize has no option {name!r}; the options are {', '.join(known)}")
    given = {k: v for k, v in given.items() if v is not None and k not in samples.OPTIONS}
    bits = given.setdefault("bits", 8 if "method" in given else default_bits)
    _require_choice("bits", bits, (4, 8))
    for other_bits, names in _ONLY_FOR_BITS.items():
        if other_bits != bits and (misplaced := [name for name in names if name in given]):
            raise QnnError(f"{misplaced[0]} applies only with bits={other_bits}, not {bits}")
    lists: dict[str, Any] = {
        name: _names(name, given.get(name)) for name in ("exclude", "exclude_types")
    }
    options = Options(**(given | lists))
    _require_choice("method", options.method, METHODS)
    _require_choice("activations", options.activations, ACTIVATIONS)
    _require_choice("weights", options.weights, WEIGHTS)
    _require_choice("block_size", options.block_size, BLOCK_SIZES)
    _require_choice("rounding", options.rounding, ROUNDINGS)
    for name in ("per_channel", "bias_correction", "fuse", "zero_points"):
        _require_choice(name, getattr(options, name), (True, False))
    if not (isinstance(options.percentile, Real) and 50 < options.percentile <= 100):
        raise QnnError(f"percentile must be above 50 and at most 100, got {options.percentile!r}")
    if "percentile" in given and options.method != "percentile":
        raise QnnError(
            f"percentile applies only to the method 'percentile', not to {options.method!r}"
        )
    for name, example in (("max_error", "0.02"), ("max_size", "90e6 bytes")):
        budget = getattr(options, name)
        if budget is not None and not (isinstance(budget, Real) and 0 < budget < math.inf):
            raise QnnError(f"{name} must be a positive number, such as {example}, got {budget!r}")
    if options.dynamic and options.activations != "uint8":
        raise QnnError("ONNX's dynamic quantization has only uint8 activations")
    return options


def suggestion(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def _names(option: str, value: object) -> tuple[str, ...]:
    if value is None:
        return ()
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(name, str) for name in names):
        raise QnnError(f"{option} must be a name or a list of names, got {value!r}")
    return tuple(map(str, names))


def _require_choice(option: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices or isinstance(value, float):
        raise QnnError(f"{option} must be one of {', '.join(map(repr, choices))}, got {value!r}")
