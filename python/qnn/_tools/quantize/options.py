"""The quantizer's settings."""

import difflib
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from qnn._support.errors import QnnError

METHODS = ("minmax", "percentile", "entropy", "mse", "dynamic")
ACTIVATIONS = ("uint8", "int8")
ROUNDINGS = ("compensated", "nearest")


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `qnn.quantize`, which describes them."""

    method: str = "minmax"
    activations: str = "uint8"
    per_channel: bool = True
    bias_correction: bool = True
    rounding: str = "compensated"
    percentile: float = 99.999
    fuse: bool = True
    exclude: tuple[str, ...] = ()
    exclude_types: tuple[str, ...] = ()
    max_error: float | None = None

    @property
    def dynamic(self) -> bool:
        return self.method == "dynamic"


def parse_options(method: str, given: dict[str, Any]) -> Options:
    known = [field.name for field in fields(Options)]
    for name in given:
        if name not in known:
            raise QnnError(f"quantize has no option {name!r}; the options are {', '.join(known)}")
    lists: dict[str, Any] = {
        name: _names(name, given.get(name)) for name in ("exclude", "exclude_types")
    }
    options = Options(method=method, **(given | lists))
    _require_choice("method", options.method, METHODS)
    _require_choice("activations", options.activations, ACTIVATIONS)
    _require_choice("rounding", options.rounding, ROUNDINGS)
    for name in ("per_channel", "bias_correction", "fuse"):
        _require_choice(name, getattr(options, name), (True, False))
    if not (isinstance(options.percentile, Real) and 50 < options.percentile <= 100):
        raise QnnError(f"percentile must be above 50 and at most 100, got {options.percentile!r}")
    if "percentile" in given and method != "percentile":
        raise QnnError(f"percentile applies only to the method 'percentile', not to {method!r}")
    budget = options.max_error
    if budget is not None and not (isinstance(budget, Real) and 0 < budget < math.inf):
        raise QnnError(f"max_error must be a positive number, such as 0.02, got {budget!r}")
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
    if value not in choices:
        raise QnnError(f"{option} must be one of {', '.join(map(repr, choices))}, got {value!r}")
