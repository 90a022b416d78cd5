"""Checks a compiled model against the reference, one layer at a time.

A whole network amplifies last-bit differences, so comparing its outputs proves little. Instead,
one module holds all layers apart, each reading its quantized inputs from arguments. Fed the
reference's values, it must reproduce them within a step. Fed the values of the model compiled
whole, it must reproduce them bit for bit.
"""

import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from qnn import _reference
from qnn._api.compile import compile_model
from qnn._api.model import Model
from qnn._compiler.draws import fix_draws
from qnn._frontends.formats import import_source
from qnn._ir import reading
from qnn._ir.native import ir
from qnn._reference.elements import Array, is_integer
from qnn._support.errors import NeedsShapes, NeedsValues, QnnError
from qnn._tools.segments import Segment, find_segments, name_values, rewire

Feeds = Mapping[str, Array]
Values = Mapping[ir.Value, Array]

# For floats, as a fraction of the value or of the tensor's mean magnitude, whichever is larger.
FLOAT_TOLERANCE = 1e-4
# Where a layer rounds to f16 or bf16, it may instead be off by this many of that type's epsilons.
NARROW_FLOAT_EPSILONS = 8


@dataclass(frozen=True)
class LayerCheck:
    """How one layer compares with the reference. Errors are in steps if `quantized`."""

    name: str
    nodes: list[str]
    quantized: bool
    elements: int
    differing: int
    error: float
    allowed: float
    worst: str  # the element with the largest error, and both its values

    @property
    def passed(self) -> bool:
        return self.error <= self.allowed


@dataclass(frozen=True)
class Report:
    target: str
    layers: list[LayerCheck]
    fused_differently: str | None  # the first layer with other bits in the whole model than apart

    @property
    def first_off(self) -> LayerCheck | None:
        return next((layer for layer in self.layers if not layer.passed), None)

    @property
    def passed(self) -> bool:
        return self.first_off is None and self.fused_differently is None


def import_for_feeds(
    source: Any,
    feeds: Feeds,
    shapes: Mapping[str, tuple[int | None, ...]] | None = None,
    outputs: Sequence[str] | None = None,
    signature: str | None = None,
) -> tuple[ir.Module, dict[str, Array]]:
    """The module that a call with `feeds` runs, and the feeds that remain its inputs."""
    values: dict[str, Array] = {}
    overridden: list[str] = []
    pinned = False
    while True:
        try:
            module = import_source(
                source, shapes, outputs, values or None, overridden, signature=signature
            )
        except NeedsShapes as need:
            if pinned:
                raise
            shapes = {s.name: feeds[s.name].shape for s in need.inputs if s.name in feeds}
            pinned = True
            continue
        except NeedsValues as need:
            if any(spec.is_container for spec in (*need.inputs, *need.outputs)):
                raise QnnError(
                    f"{need}; export the model with plain tensors as its inputs and outputs"
                ) from None
            if not set(need.names) <= feeds.keys() or set(need.names) <= values.keys():
                raise
            values |= {name: feeds[name] for name in need.names}
            continue
        attributes = reading.main_function(module).attributes
        fed = []
        if "qnn.overridable" in attributes:
            candidates = feeds.keys() - values.keys() - set(overridden)
            fed = [name.value for name in attributes["qnn.overridable"] if name.value in candidates]
        if not fed:
            return module, {name: feed for name, feed in feeds.items() if name not in values}
        overridden += fed


def verify(
    module: ir.Module,
    feeds: Feeds,
    target: str = "host",
    threads: int | None = None,
    on_step: Callable[[str], None] = lambda step: None,
) -> Report:
    """Compiles `module` three times, and more only to locate a fault. Its seeds become fixed."""

    def build(variant: ir.Module) -> Model:
        return compile_model(variant, target=target, threads=threads, cache=False)

    def run_whole(names: Mapping[str, ir.Value]) -> Values:
        results = build(rewire(module, names)).run(feeds)
        return {value: results[name] for name, value in names.items()}

    on_step("running the model")
    fix_draws(module)
    model = build(module)
    named_outputs = reading.outputs_of(reading.main_function(module))
    outputs = {named_outputs[name]: array for name, array in model.run(feeds).items()}
    layers = find_segments(module)
    if not layers:  # the model returns its inputs
        return Report(model.target, [], None)
    names = name_values(module, (value for layer in layers for value in layer.values))
    codes = {value for layer in layers if layer.quantized for value in layer.values}
    starts = {value for layer in layers if layer.restarts for value in layer.values}
    restarts = {name: value for name, value in names.items() if value in starts}

    on_step("running the reference")
    expected = _reference.trace(module, _typed(module, feeds), names.values())

    on_step("running each layer apart")
    layers_apart = build(rewire(module, names, restarts))

    def run_apart(start: Values) -> Values:
        results = layers_apart.run({**feeds, **{n: start[value] for n, value in restarts.items()}})
        return {value: results[name] for name, value in names.items()}

    actual = run_apart(expected)
    coarseness = _coarseness(module, codes)
    checks = [_check(layer, actual, expected, coarseness[layer.values[0]]) for layer in layers]

    on_step("running the layers together")
    together = run_whole(names)
    apart = run_apart(together)

    def differs(layer: Segment, values: Values) -> bool:
        return any(v in values and not same_bits(values[v], apart[v]) for v in layer.values)

    culprit = next((layer for layer in layers if differs(layer, together)), None)
    if culprit is None and (wrong := [layer for layer in layers if differs(layer, outputs)]):
        # Storing every layer's result hid the fault, so look with one result stored at a time.
        def differs_alone(layer: Segment) -> bool:
            return differs(layer, run_whole(name_values(module, layer.values)))

        culprit = layers[
            bisect.bisect_left(layers, True, hi=layers.index(wrong[0]), key=differs_alone)
        ]
    return Report(model.target, checks, culprit.name if culprit else None)


def _typed(module: ir.Module, feeds: Feeds) -> Feeds:
    """The model has accepted the feeds, so they convert without loss."""
    inputs = reading.inputs_of(reading.main_function(module))
    return {name: np.asarray(feeds[name], reading.dtype_of(v.type)) for name, v in inputs.items()}


def same_bits(a: Array, b: Array) -> bool:
    """Whether two arrays are equal, telling -0 from 0 but not one NaN from another."""
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    bits = f"u{a.dtype.itemsize}"
    return bool(np.all((a.view(bits) == b.view(bits)) | ((a != a) & (b != b))))


def _coarseness(module: ir.Module, codes: set[ir.Value]) -> dict[ir.Value, float]:
    """For each value, the epsilon of the narrowest float computed since the last codes, or 0."""
    epsilons: dict[ir.Value, float] = {}
    for op in reading.body_of(reading.main_function(module)).operations:
        before = max((epsilons.get(v, 0.0) for v in op.operands if v not in codes), default=0.0)
        for result in op.results:
            dtype = reading.dtype_of(result.type)
            given = op.operation.name == "qnn.constant" or result in codes
            own = 0.0 if given or is_integer(dtype) else float(ml_dtypes.finfo(dtype).eps)
            epsilons[result] = max(before, own)
        if op.operation.name == "qnn.dynamic_quantize" or op.operation.name == "qnn.quantize":
            epsilons[op.results[0]] = max(before, float(np.finfo(np.float32).eps))
    return epsilons


def _check(layer: Segment, actual: Values, expected: Values, epsilon: float) -> LayerCheck:
    got, want = actual[layer.values[0]], expected[layer.values[0]]
    float_tolerance = max(FLOAT_TOLERANCE, NARROW_FLOAT_EPSILONS * epsilon)
    worst = None
    if len(layer.values) == 3:
        # A dynamic zero point may itself be a step off, which moves all the codes with it.
        _, scale, zero_point = layer.values
        got = got.astype(np.int16) - actual[zero_point]
        want = want.astype(np.int16) - expected[zero_point]
        if _relative_errors(actual[scale], expected[scale]) > float_tolerance:
            worst = f"the scale is {actual[scale]}, but the reference has {expected[scale]}"
        elif _steps(actual[zero_point], expected[zero_point]) > 1:
            worst = (
                f"the zero point is {actual[zero_point]}, "
                f"but the reference has {expected[zero_point]}"
            )

    if layer.quantized:
        # With no float in it, a layer leaves the compiler no freedom.
        errors, allowed = _steps(got, want), 1.0 if epsilon else 0.0
    elif is_integer(want.dtype):
        errors, allowed = (got != want).astype(np.float64), 0.0
    else:
        errors, allowed = _relative_errors(got, want), float_tolerance

    error = np.inf if worst else float(errors.max(initial=0))
    if error and not worst:
        index = np.unravel_index(errors.argmax(), errors.shape)
        at = [int(i) for i in index]
        have, need = (values[layer.values[0]][index] for values in (actual, expected))
        worst = f"element {at} is {have}, but the reference has {need}"
    differing = int(np.count_nonzero(errors))
    return LayerCheck(
        layer.name, layer.nodes, layer.quantized, want.size, differing, error, allowed, worst or ""
    )


def _steps(got: Array, want: Array) -> Array:
    """How many codes lie between each pair."""
    if is_integer(want.dtype):
        return np.asarray(np.abs(got.astype(np.int32) - want.astype(np.int32)))
    codes = np.arange(1 << ml_dtypes.finfo(want.dtype).bits, dtype=np.uint8).view(want.dtype)
    ladder = np.unique(codes.astype(np.float32))
    got, want = got.astype(np.float32), want.astype(np.float32)
    steps = np.abs(np.searchsorted(ladder, got) - np.searchsorted(ladder, want))
    return np.where(np.isnan(got) != np.isnan(want), np.inf, steps)


def _relative_errors(got: Array, want: Array) -> Array:
    got, want = got.astype(np.float64), want.astype(np.float64)
    finite = np.abs(want[np.isfinite(want)])
    typical = finite.mean() if finite.size else 0.0
    with np.errstate(all="ignore"):
        errors = np.abs(got - want) / np.maximum(np.abs(want), typical)
    equal = (got == want) | (np.isnan(got) & np.isnan(want))
    return np.where(equal, 0.0, np.where(np.isnan(errors), np.inf, errors))
