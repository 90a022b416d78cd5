"""Measures saturation, and each layer's distance from the float model."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from qnn._ir import reading
from qnn._ir.native import ir
from qnn._reference import trace
from qnn._reference.elements import integer_range, is_integer
from qnn._reference.quantization import _spread
from qnn._tools.explain.codings import Coding, Codings
from qnn._tools.explain.matching import HUGE, Match, aliases, find_match, paired, tamed
from qnn._tools.explain.program import (
    ROUNDINGS,
    Array,
    Layer,
    Node,
    Program,
    is_codes,
    is_real,
    kind_of,
)
from qnn._tools.explain.report import Rounding

EXACT_DECIBELS = 140.0  # about where float32's own rounding lies

Values = Mapping[ir.Value, Array]


@dataclass
class Power:
    signal: float = 0.0
    noise: float = 0.0
    count: int = 0

    def add(self, wanted: Array, actual: Array) -> None:
        wanted, actual = tamed(wanted), tamed(actual)
        self.count += wanted.size
        self.signal += float(wanted @ wanted)
        self.noise += float((actual - wanted) @ (actual - wanted))

    @property
    def decibels(self) -> float:
        if self.noise == 0 or self.signal == 0:
            return EXACT_DECIBELS if self.noise == 0 else -EXACT_DECIBELS
        return max(-EXACT_DECIBELS, min(10 * math.log10(self.signal / self.noise), EXACT_DECIBELS))


@dataclass
class Tally:
    """One layer's sums over the samples. `rounding` and the extremes are counted in steps."""

    alone: Power = field(default_factory=Power)
    accumulated: Power = field(default_factory=Power)
    rounding: Power = field(default_factory=Power)
    clipping_noise: float = 0.0
    saturated: int = 0
    lowest: float = 0.0
    highest: float = 0.0
    steps: float = 0.0

    def summary(self) -> Rounding | None:
        if not self.rounding.count:
            return None
        return Rounding(
            saturated=self.saturated / self.rounding.count,
            snr=self.rounding.decibels,
            clipping_share=min(self.clipping_noise / (self.rounding.noise or 1), 1.0),
            steps_needed=self.highest - self.lowest,
            steps_available=self.steps,
        )


class Meter:
    """Evaluates the model on samples, and beside it the float model if there is one."""

    def __init__(
        self, program: Program, layers: list[Layer], codings: Codings, original: Program | None
    ) -> None:
        self._program = program
        self._layers = layers
        self._original = original
        self._outputs = program.outputs
        self._roundings = {layer: op for layer in layers if (op := _final_rounding(layer))}
        watched = [node.result for layer in layers for node in (*layer.exports, layer.nodes[-1])]
        watched += [*program.inputs.values(), *self._outputs.values()]
        self._codings = {value: coding for value in watched if (coding := codings.find(value))}
        self._wanted = {*watched}.union(
            *(coding.values for coding in self._codings.values()),
            *((*op.operands, *op.results) for op in self._roundings.values()),
        )
        self._matches: dict[Node, Match | None] = {}
        self.tallies: dict[Layer, Tally] = defaultdict(Tally)
        self.outputs: dict[str, Power] = defaultdict(Power)

    def add(self, feeds: Mapping[str, Array]) -> None:
        values = trace(self._program.module, feeds, self._wanted)
        with np.errstate(all="ignore"):
            for layer, op in self._roundings.items():
                _count_rounding(self.tallies[layer], op, self._codings.get(layer.result), values)
            if self._original is not None:
                self._compare(self._original, values)

    def _real(self, value: ir.Value, values: Values) -> Array | None:
        if value in self._codings:
            return self._codings[value].decode(values[value], values)
        return values[value] if is_real(value) else None

    def _compare(self, original: Program, values: Values) -> None:
        """Each layer's own error is measured against the float layer on the very same inputs.

        So after each layer, its results replace their counterparts in the float model.
        """
        feeds = self._float_feeds(original, values)
        sizes = original.sizes(feeds)
        replaced = {value: feeds[name] for name, value in original.inputs.items()}
        results: dict[Layer, Match] = {}
        for layer in self._layers:
            known = dict(replaced)
            for node in dict.fromkeys((*layer.exports, layer.nodes[-1])):
                actual = self._real(node.result, values)
                if actual is None:
                    continue
                if node not in self._matches:
                    evidence = [actual, *self._before_rounding(layer, node, values)]
                    self._matches[node] = find_match(original, node.depth, evidence, known, sizes)
                match = self._matches[node]
                if (
                    match is None
                    or math.prod(reading.shape_of(match.value.type, sizes)) != actual.size
                ):
                    continue
                actual = match.arrange(actual, sizes)
                if node is layer.nodes[-1]:
                    expected = original.evaluate(match.value, known, sizes)
                    self.tallies[layer].alone.add(expected, actual)
                    results[layer] = match
                replaced |= aliases(original, match.value, actual, sizes)

        outputs = paired(self._outputs, original.outputs)
        clean = trace(
            original.module, feeds, [*(m.value for m in results.values()), *outputs.values()]
        )
        for layer, match in results.items():
            if (actual := self._real(layer.result, values)) is not None:
                self.tallies[layer].accumulated.add(
                    clean[match.value], match.arrange(actual, sizes)
                )
        for name, value in outputs.items():
            actual = self._real(self._outputs[name], values)
            if actual is not None and actual.shape == clean[value].shape:
                self.outputs[name].add(clean[value], actual)

    def _before_rounding(self, layer: Layer, node: Node, values: Values) -> list[Array]:
        """Something proportional to the node's result that a very bad scale cannot erase."""
        op = self._roundings.get(layer)
        if op is None or node is not layer.nodes[-1]:
            return []
        steps, last = _intended(op, None, values)[0], self._program.definition(node.result)
        if last is not None and kind_of(last) == "transpose" and last.operands[0] == op.results[0]:
            return [steps.transpose(reading.attributes_of(last)["permutation"])]
        return [steps] if node.result == op.results[0] else []

    def _float_feeds(self, original: Program, values: Values) -> dict[str, Array]:
        feeds = {}
        for name, ours in paired(original.inputs, self._program.inputs).items():
            theirs = original.inputs[name]
            real = self._real(ours, values) if is_real(theirs) else None
            feeds[name] = (values[ours] if real is None else real).astype(
                reading.dtype_of(theirs.type)
            )
        return feeds


def _final_rounding(layer: Layer) -> ir.OpView | None:
    ops = [op for op in layer.nodes[-1].ops if kind_of(op) in ROUNDINGS]
    ops = [op for op in ops if is_codes(op.results[0])]
    return ops[-1] if ops and is_integer(reading.dtype_of(ops[-1].results[0].type)) else None


def _in_steps(op: ir.OpView, values: Values) -> tuple[Array, Array]:
    """What the op is about to round, in steps from the zero point, and that zero point."""
    operands = [values[operand] for operand in op.operands]
    if kind_of(op) != "requantize":
        scale, zero_point = Coding.of(op).parameters(operands[0], values)
        return operands[0].astype(np.float32) / scale, zero_point
    axis = reading.attributes_of(op).get("axis")
    multiplier, input_zero_point, zero_point, *bias = (
        _spread(parameter, operands[0], axis).astype(np.float64) for parameter in operands[1:]
    )
    return (operands[0].astype(np.float64) - input_zero_point + sum(bias)) * multiplier, zero_point


def _intended(op: ir.OpView, scale: Array | None, values: Values) -> tuple[Array, Array, Array]:
    """`_in_steps`, after the activation that the op's clamp stands for, and the clamp's bounds.

    Quantizers drop a ReLU or ReLU6 and let saturation do its work. That is no loss.
    """
    steps, zero_point = _in_steps(op, values)
    attributes = reading.attributes_of(op)
    least, greatest = integer_range(reading.dtype_of(op.results[0].type))
    low, high = attributes.get("min", least), attributes.get("max", greatest)
    is_floor = (zero_point == low) | (low > least)
    is_ceiling = np.asarray(high < greatest)
    if scale is not None and scale.size == 1:
        is_ceiling = is_ceiling | is_floor & (np.abs((high - zero_point) * scale - 6) <= scale / 2)
    low, high = low - zero_point, high - zero_point
    steps = np.clip(steps, np.where(is_floor, low, -HUGE), np.where(is_ceiling, high, HUGE))
    return np.nan_to_num(steps), low, high


def _count_rounding(tally: Tally, op: ir.OpView, coding: Coding | None, values: Values) -> None:
    codes = values[op.results[0]]
    if codes.size == 0:
        return
    scale = coding.parameters(codes, values)[0] if coding and coding.is_per_tensor else None
    steps, low, high = _intended(op, scale, values)
    clipped = np.clip(steps, low - 0.5, high + 0.5)
    tally.rounding.add(steps, np.clip(np.rint(steps), low, high))
    tally.clipping_noise += float(np.sum(tamed(steps - clipped) ** 2))
    tally.saturated += int(np.count_nonzero(steps != clipped))
    tally.lowest = min(tally.lowest, float(steps.min()))
    tally.highest = max(tally.highest, float(steps.max()))
    tally.steps = float(np.max(high - low))
