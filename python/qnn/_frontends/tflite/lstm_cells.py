"""One step of TFLite's LSTM, in floats (with float or int8 weights) and in integers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.tflite import curves, dynamic_range, row_arithmetic
from qnn._frontends.tflite.node import Node, Value
from qnn._frontends.tflite.rescaling import (
    entry_of,
    every_code,
    shift_right_away,
    to_int32,
    to_int32_ties_up,
)
from qnn._support.errors import QnnError

INPUT, FORGET, CELL, OUTPUT = range(4)

_TANH, _SIGN_BIT = 4, 5
_INT16 = -(2**15), 2**15 - 1


@dataclass(frozen=True)
class Weights:
    """Each table maps a gate to its tensor. Without an input gate, that is 1 - the forget gate."""

    input: dict[int, Value]
    recurrent: dict[int, Value]
    peephole: dict[int, Value]
    bias: dict[int, Value]
    norm: dict[int, Value]
    projection: Value | None
    projection_bias: Value | None


def activate(node: Node, x: g.Tensor) -> g.Tensor:
    """The recurrent layers have two more activations than the others, and no finite limits."""
    code = node.option("FusedActivationFunction")
    if code == _SIGN_BIT:
        return ((x < 0) | (1 / x < 0)).cast(g.F32)
    return g.tanh(x) if code == _TANH else g.clip(x, *node.activation)


def real_weights(weights: Value) -> g.Tensor:
    if not weights.holds_bytes:
        return weights.tensor
    return weights.tensor.cast(g.I8).cast(g.F32) * weights.scale


def _columns(matrices: Sequence[Value]) -> g.Tensor:
    return g.concat([matrix.tensor for matrix in matrices], 0).transpose([1, 0])


def linear(node: Node, x: g.Tensor, matrices: Sequence[Value]) -> g.Tensor:
    """The products of float rows with each matrix, side by side."""
    columns = _columns(matrices)
    if not matrices[0].holds_bytes:
        return x @ columns
    scales = [np.resize(m.channel_scales(0), m.tensor.static_shape[0]) for m in matrices]
    asymmetric = node.option("AsymmetricQuantizeInputs")
    return dynamic_range.matmul(x, columns, np.concatenate(scales), asymmetric)


def _by_gate(weights: Weights, joined: g.Tensor) -> dict[int, g.Tensor]:
    lengths = [matrix.tensor.shape[0] for matrix in weights.input.values()]
    return dict(zip(weights.input, g.split(joined, -1, lengths), strict=True))


def _joined_bias(weights: Weights) -> g.Tensor:
    return g.concat([bias.tensor for bias in weights.bias.values()], 0)


class FloatCell:
    def __init__(self, node: Node, weights: Weights) -> None:
        self._node, self._weights = node, weights

    def from_inputs(self, x: Value) -> g.Tensor:
        """The inputs' share of the gates, for all steps at once."""
        terms = linear(self._node, x.tensor, list(self._weights.input.values()))
        return terms if self._weights.norm else terms + _joined_bias(self._weights)

    def step(self, terms: g.Tensor, state: Sequence[g.Tensor]) -> list[g.Tensor]:
        node, weights, (hidden, cell) = self._node, self._weights, state
        recurrent = list(weights.recurrent.values())
        if node.option("DiagonalRecurrentTensors"):
            terms += g.concat([hidden * real_weights(diagonal) for diagonal in recurrent], -1)
        else:
            terms += linear(node, hidden, recurrent)
        sums = _by_gate(weights, terms)

        def gate(which: int, cell: g.Tensor) -> g.Tensor:
            x = sums[which]
            if which in weights.peephole:
                x += cell * real_weights(weights.peephole[which])
            if weights.norm:
                x = g.layer_norm(x, weights.norm[which].tensor, weights.bias[which].tensor, 1e-8)
            return activate(node, x) if which == CELL else g.sigmoid(x)

        kept = gate(FORGET, cell)
        cell = kept * cell + gate(CELL, cell) * (gate(INPUT, cell) if INPUT in sums else 1 - kept)
        cell = self._clip(cell, "CellClip")
        hidden = gate(OUTPUT, cell) * activate(node, cell)
        if weights.projection is not None:
            hidden, bias = linear(node, hidden, [weights.projection]), weights.projection_bias
            hidden = self._clip(hidden if bias is None else hidden + bias.tensor, "ProjClip")
        return [hidden, cell]

    def _clip(self, x: g.Tensor, option: str) -> g.Tensor:
        limit = self._node.option(option)
        return g.clip(x, -limit, limit) if limit > 0 else x


class IntegerCell:
    """int8 inputs, weights and outputs, with int16 gates in Q3.12 and an int16 cell.

    Unlike other kernels, this one computes its multipliers in float32.
    """

    def __init__(self, node: Node, weights: Weights, hidden: Value, cell: Value) -> None:
        if len(node.intermediates) != 5 or (hidden.dtype, cell.dtype) != (g.I8, g.I16):
            raise QnnError(
                "an integer LSTM needs an int8 output state, an int16 cell state and five "
                "intermediate tensors; convert the model again with a current converter"
            )
        power = curves.power_of_two(float(cell.scale))
        if power is None or not -15 <= power <= -9:
            raise QnnError(f"the cell's scale must be from 2^-15 to 2^-9, got {cell.scale:g}")
        self._node, self._weights, self._power = node, weights, power
        self._hidden, self._cell = hidden, cell
        self._gate_scales = {
            gate: node.intermediates[gate].scale if weights.norm else np.float32(2**-12)
            for gate in weights.input
        }
        codes, constant = every_code(g.I16), node.builder.constant
        self._sigmoid = constant(curves.gate_sigmoid(codes), g.I16)
        self._tanh = {n: constant(curves.gate_tanh(codes, n), g.I16) for n in {3, 15 + power}}

    def from_inputs(self, x: Value) -> g.Tensor:
        bias = None if self._weights.norm else _joined_bias(self._weights)
        return g.clip(self._products(x.tensor, x, self._weights.input, bias), *_INT16)

    def _products(
        self, codes: g.Tensor, encoding: Value, matrices: dict[int, Value], bias: g.Tensor | None
    ) -> g.Tensor:
        multipliers = [
            np.full(m.tensor.static_shape[0], m.scale * encoding.scale / self._gate_scales[gate])
            for gate, m in matrices.items()
        ]
        zero_points = [codes.builder.constant(n, g.I8) for n in (encoding.zero_point, 0)]
        sums = g.matmul(codes, _columns(list(matrices.values())), zero_points)
        return to_int32(sums if bias is None else sums + bias, np.concatenate(multipliers))

    def step(self, terms: g.Tensor, state: Sequence[g.Tensor]) -> list[g.Tensor]:
        weights, hidden, cell = self._weights, state[0], state[1].cast(g.I32)
        terms += self._products(hidden, self._hidden, weights.recurrent, None)
        sums = _by_gate(weights, g.clip(terms, *_INT16))

        def gate(which: int, cell: g.Tensor) -> g.Tensor:
            x = sums[which]
            if peephole := weights.peephole.get(which):
                factor = np.ldexp(peephole.scale, self._power) / self._gate_scales[which]
                x = g.clip(x + _peephole(cell * peephole.tensor.cast(g.I32), factor), *_INT16)
            if weights.norm:
                x = _layer_norm(x, weights.norm[which], weights.bias[which].tensor)
            return entry_of(self._tanh[3] if which == CELL else self._sigmoid, x).cast(g.I32)

        kept = gate(FORGET, cell)
        fresh = gate(CELL, cell) * (gate(INPUT, cell) if INPUT in sums else _INT16[1] - kept)
        cell = shift_right_away(kept * cell, 15) + shift_right_away(fresh, 30 + self._power)
        cell = g.clip(cell, *self._limits("CellClip", self._cell.scale, _INT16))
        curve = entry_of(self._tanh[15 + self._power], cell).cast(g.I32)
        return [self._output(gate(OUTPUT, cell) * curve), cell.cast(g.I16)]

    def _output(self, products: g.Tensor) -> g.Tensor:
        inner, projection = self._node.intermediates[4], self._weights.projection
        steps = to_int32(products, np.float32(2**-30) / inner.scale)
        if projection is None:
            return g.clip(steps + inner.zero_point, -128, 127).cast(g.I8)
        # TFLite negates this zero point, which may then lie outside int8.
        codes, columns = g.clip(steps - inner.zero_point, -128, 127), _columns([projection])
        offsets = g.reduce("sum", columns.cast(g.I32), [0]) * inner.zero_point
        if self._weights.projection_bias is not None:
            offsets += self._weights.projection_bias.tensor
        sums = g.matmul(codes.cast(g.I8), columns, [codes.builder.constant(0, g.I8)] * 2) + offsets
        steps = to_int32(sums, projection.scale * inner.scale / self._hidden.scale)
        limits = self._limits("ProjClip", self._node.output.scale, (-128, 127))
        return g.clip(steps + self._hidden.zero_point, *limits).cast(g.I8)

    def _limits(self, option: str, scale: np.float32, full: tuple[int, int]) -> tuple[int, int]:
        steps = np.float32(self._node.option(option)) / scale
        limit = int(min(float(steps), full[1])) if steps > 0 else 0
        return (-limit, limit) if limit else full


def _peephole(products: g.Tensor, multiplier: np.float32) -> g.Tensor:
    """The oracle's second rounding sends ties up in whole groups of 16 units, and else away."""
    units = int(products.shape[-1])
    return to_int32_ties_up(products, multiplier, np.arange(units) >= units // 16 * 16)


def _layer_norm(x: g.Tensor, factors: Value, bias: g.Tensor) -> g.Tensor:
    """The mean has 10 more fraction bits, and the count is divided into 2^20 first."""
    x, count = x.cast(g.I64), max(int(x.shape[-1]), 1)
    mean = g.reduce("sum", x, [-1]) * 1024 / count
    variance = (g.reduce("sum", x * x, [-1]) * (2**20 // count) - mean * mean) >> 20
    guard = max(int(min(float(10000 * factors.scale), 2**30)), 1)
    inverse = row_arithmetic.inverse_square_root(g.where(variance < 1, guard, variance))
    scaled = row_arithmetic.multiply(x * 1024 - mean, *inverse) * factors.tensor.cast(g.I64)
    steps = shift_right_away(scaled + bias.cast(g.I64), 10).cast(g.I32)
    return g.clip(to_int32(steps, factors.scale * 2**12), *_INT16)
