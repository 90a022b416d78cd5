"""Recurrent layers. Their state tensors are variables, which keep what the last step leaves."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from qnn._frontends import graph as g
from qnn._frontends.graph import control
from qnn._frontends.tflite import lstm_cells
from qnn._frontends.tflite.basic_lstm import basic_cell
from qnn._frontends.tflite.fixed_point import ratio
from qnn._frontends.tflite.lstm_cells import CELL, FORGET, INPUT, OUTPUT, activate, linear
from qnn._frontends.tflite.node import Node, Value
from qnn._frontends.tflite.registry import FLOAT, Types, tflite_op
from qnn._frontends.tflite.rescaling import to_codes, to_int32
from qnn._support.errors import QnnError

# From the inputs' terms and the state to the next state, whose first tensor is the output.
Step: TypeAlias = Callable[[g.Tensor, Sequence[g.Tensor]], list[g.Tensor]]

_FLOAT_OR_INT8 = Types((g.I8, g.F32))
_NOTE = "also float32 with int8 weights"
_GATES = (INPUT, FORGET, CELL, OUTPUT)


def _scan(
    step: Step, sequence: g.Tensor, state: list[g.Tensor], backward: bool
) -> tuple[g.Tensor, list[g.Tensor]]:
    """Every step's output, and the last state."""
    if sequence.shape[0] == 1:
        state = step(sequence[0], state)
        return state[0][None], state

    def body(carried: list[g.Tensor], items: list[g.Tensor]) -> control.Step:
        following = step(items[0], carried)
        return control.Step(following, following[:1])

    looped = control.scan(state, [sequence], body, reverse=backward)
    return looped.stacked[0], looped.carried


def _run(
    node: Node, step: Step, terms: g.Tensor, states: Sequence[int], backward: bool = False
) -> g.Tensor:
    """Takes one step for a matrix, and one for each time of a sequence."""
    axis = 0 if terms.rank == 2 or node.option("TimeMajor", True) else 1
    sequence = terms[None] if terms.rank == 2 else terms.move_axis(axis, 0)
    if sequence.rank != 3:
        raise QnnError(f"the input must have rank 2 or 3, got rank {terms.rank}")
    given = [node.tensor(index) for index in states]
    state = [x.reshape([sequence.shape[1], -1]) for x in given]
    joined, state = _scan(step, sequence, state, backward)
    for index, before, after in zip(states, given, state, strict=True):
        if node.input(index).info.is_variable:
            node.new_states[index] = after.reshape(before.shape)
    return joined[0] if terms.rank == 2 else joined.move_axis(0, axis)


def _lstm_weights(node: Node, first: int, norms: int | None = None) -> lstm_cells.Weights:
    gates = _GATES if node.optional(first) else _GATES[1:]

    def table(start: int, rank: int | None) -> dict[int, Value]:
        return {gate: node.input(start + gate, rank) for gate in gates}

    peepholes = zip(
        (INPUT, FORGET, OUTPUT), map(node.optional, range(first + 8, first + 11)), strict=True
    )
    return lstm_cells.Weights(
        table(first, 2),
        table(first + 4, 1 if node.option("DiagonalRecurrentTensors") else 2),
        {gate: weights for gate, weights in peepholes if weights is not None},
        table(first + 11, 1),
        table(norms, 1) if norms is not None and node.optional(norms + FORGET) else {},
        node.optional(first + 15) and node.input(first + 15, rank=2),
        node.optional(first + 16),
    )


@tflite_op("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", types=Types((g.I8, g.U8, g.F32)), note=_NOTE)
def lstm(node: Node) -> g.Tensor | list[g.Tensor]:
    if node.option("KernelType"):
        return basic_cell(node)
    x, weights = node.input(0), _lstm_weights(node, 1, norms=20)
    if x.dtype == g.U8:
        raise QnnError("only the basic kernel takes uint8; convert the model to int8 or float32")
    cell: lstm_cells.FloatCell | lstm_cells.IntegerCell = lstm_cells.FloatCell(node, weights)
    if x.dtype == g.I8:
        cell = lstm_cells.IntegerCell(node, weights, node.input(18), node.input(19))
    return _run(node, cell.step, cell.from_inputs(x), [18, 19])


def _both_ways(
    node: Node, auxiliary: int, run: Callable[[bool, Value, Value | None], g.Tensor]
) -> list[g.Tensor]:
    """Without weights of its own, the auxiliary input is what the backward layer reads."""
    x, extra = node.input(0, rank=3), node.optional(auxiliary)
    if node.optional(auxiliary + 2) is None:
        outputs = [run(False, x, None), run(True, extra or x, None)]
    else:
        outputs = [run(False, x, extra), run(True, x, extra)]
    return [g.concat(outputs, -1)] if node.option("MergeOutputs") else outputs


@tflite_op("BIDIRECTIONAL_SEQUENCE_LSTM", types=FLOAT, note=_NOTE)
def bidirectional_lstm(node: Node) -> list[g.Tensor]:
    def run(backward: bool, x: Value, extra: Value | None) -> g.Tensor:
        weights = _lstm_weights(node, 1 + 17 * backward)
        cell = lstm_cells.FloatCell(node, weights)
        terms = cell.from_inputs(x)
        if extra is not None:
            matrices = [node.input(40 + 4 * backward + gate, rank=2) for gate in weights.input]
            terms += linear(node, extra.tensor, matrices)
        return _run(node, cell.step, terms, [35 + 2 * backward, 36 + 2 * backward], backward)

    return _both_ways(node, 39, run)


def _simple_layer(node: Node, backward: bool, x: Value, extra: Value | None) -> g.Tensor:
    first = 1 + 4 * backward
    terms = linear(node, x.tensor, [node.input(first, rank=2)]) + node.tensor(first + 2)
    if extra is not None:
        terms += linear(node, extra.tensor, [node.input(10 + backward, rank=2)])

    def step(terms: g.Tensor, state: Sequence[g.Tensor]) -> list[g.Tensor]:
        return [activate(node, terms + linear(node, state[0], [node.input(first + 1, rank=2)]))]

    return _run(node, step, terms, [first + 3], backward)


@tflite_op("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", types=FLOAT, note=_NOTE)
def rnn(node: Node) -> g.Tensor:
    return _simple_layer(node, False, node.input(0), None)


@tflite_op("BIDIRECTIONAL_SEQUENCE_RNN", types=FLOAT, note=_NOTE)
def bidirectional_rnn(node: Node) -> list[g.Tensor]:
    return _both_ways(node, 9, lambda backward, x, extra: _simple_layer(node, backward, x, extra))


@tflite_op("SVDF", types=_FLOAT_OR_INT8, note=_NOTE)
def svdf(node: Node) -> g.Tensor:
    """Each filter remembers its last products, and a unit sums `rank` filters over that time."""
    x, features, times = (node.input(index, rank=2) for index in range(3))
    bias, state, rank = node.optional(3), node.input(4), node.option("Rank")
    batch, (filters, memory) = x.tensor.shape[0], times.tensor.static_shape
    if rank < 1 or filters % rank or memory == 0:
        raise QnnError(f"a rank of {rank} does not fit time weights of type {times.tensor}")
    if x.dtype == g.F32:
        newest, weights = linear(node, x.tensor, [features]), lstm_cells.real_weights(times)
    else:
        zero_points = [node.builder.constant(n, g.I8) for n in (x.zero_point, 0)]
        sums = g.matmul(x.tensor, features.tensor.transpose([1, 0]), zero_points)
        steps = to_int32(sums, ratio(x.scale, features.scale, over=state.scale))
        newest, weights = g.clip(steps, *state.bounds()).cast(state.dtype), times.tensor.cast(g.I32)
    history = g.concat(
        [state.tensor.reshape([batch, filters, memory])[..., 1:], newest[..., None]], -1
    )
    if state.info.is_variable:
        node.new_states[4] = history.reshape(state.tensor.shape)
    terms = (history.cast(weights.dtype) * weights).reshape([batch, filters // rank, rank * memory])
    sums = g.reduce("sum", terms, [-1], keepdims=False)
    sums = sums if bias is None else sums + bias.tensor
    if x.dtype == g.F32:
        return activate(node, sums)
    # The reference asks for a ReLU here and applies none, leaving that to the output's range.
    return to_codes(sums, ratio(state.scale, times.scale, over=node.output.scale), node.output)
