"""The LSTM's basic kernel: one product of the input and the last output, in floats or uint8."""

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.tflite import curves
from qnn._frontends.tflite.fixed_point import high_product, saturate
from qnn._frontends.tflite.node import Node
from qnn._frontends.tflite.rescaling import entry_of, every_code, shift_right_away, to_int32_ties_up
from qnn._support.errors import QnnError

_INT16 = -(2**15), 2**15 - 1
_CELL_INTEGER_BITS = 4


def basic_cell(node: Node) -> list[g.Tensor]:
    """The output, the cell, and the two scratch tensors that the operator lists as results."""
    x, hidden, weights, cell = (node.tensor(index, rank=2) for index in (0, 1, 2, 4))
    bias = node.tensor(3, rank=1)
    types = [tensor.dtype for tensor in (x, hidden, weights, bias, cell)]
    if types not in ([g.F32] * 5, [g.U8, g.U8, g.U8, g.I32, g.I16]):
        raise QnnError(
            "the basic kernel takes float32, or uint8 with an int32 bias and an int16 cell; "
            "convert the model again"
        )
    joined, step = g.concat([x, hidden], 1), _float_step if x.dtype == g.F32 else _integer_step
    hidden, cell, sums = step(node, joined, weights.transpose([1, 0]), bias, cell)
    for index, state in ((1, hidden), (4, cell)):
        if node.input(index).info.is_variable:
            node.new_states[index] = state
    return [hidden, cell, joined, sums]


def _float_step(
    node: Node, joined: g.Tensor, columns: g.Tensor, bias: g.Tensor, cell: g.Tensor
) -> list[g.Tensor]:
    sums = joined @ columns + bias
    admitted, fresh, kept, shown = g.split(sums, 1, [cell.shape[1]] * 4)
    cell = g.sigmoid(admitted) * g.tanh(fresh) + g.sigmoid(kept) * cell
    return [g.sigmoid(shown) * g.tanh(cell), cell, sums]


def _integer_step(
    node: Node, joined: g.Tensor, columns: g.Tensor, bias: g.Tensor, cell: g.Tensor
) -> list[g.Tensor]:
    """The kernel fixes the encodings: activations in Q0.7, gates in Q3.12, the cell in Q4.11."""
    if curves.power_of_two(float(node.input(4).scale)) != _CELL_INTEGER_BITS - 15:
        raise QnnError(f"the cell's scale must be 2^-11, got {node.input(4).scale:g}")
    codes, constant = every_code(g.I16), node.builder.constant
    zero_points = [constant(n, g.U8) for n in (128, node.input(2).zero_point)]
    sums = g.matmul(joined, columns, zero_points) + bias
    sums = g.clip(to_int32_ties_up(sums, np.float64(node.input(3).scale) * 2**12), *_INT16)
    admitted, fresh, kept, shown = g.split(sums, 1, [cell.shape[1]] * 4)
    sigmoid, tanh, tanh_of_cell = (
        constant(table, g.I16)
        for table in (
            curves.gate_sigmoid(codes),
            curves.gate_tanh(codes, 3),
            curves.gate_tanh(saturate(codes << 1, 15), 3),
        )
    )

    def gated(gate: g.Tensor, x: g.Tensor) -> g.Tensor:
        product: g.Tensor = high_product(entry_of(sigmoid, gate).cast(g.I32), x.cast(g.I32), 15)
        return product

    added = shift_right_away(gated(admitted, entry_of(tanh, fresh)), _CELL_INTEGER_BITS)
    cell = g.clip(added + gated(kept, cell), *_INT16)
    steps = shift_right_away(gated(shown, entry_of(tanh_of_cell, cell)), 8)
    return [g.clip(steps + 128, 0, 255).cast(g.U8), cell.cast(g.I16), sums.cast(g.I16)]
