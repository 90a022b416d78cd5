"""Products with weights that are quantized in blocks and stay packed."""

from __future__ import annotations

from collections.abc import Sequence

from qnn._frontends.graph.arithmetic import reduce
from qnn._frontends.graph.dtypes import F32, I8
from qnn._frontends.graph.movement import pad
from qnn._frontends.graph.quantization import quantize
from qnn._frontends.graph.tensor import Tensor

LARGEST_INT8_BLOCK = 256


def block_matmul(
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    bits: int,
    *,
    levels: Sequence[float] | None = None,
    int8_activations: bool = False,
) -> Tensor:
    """`qnn.block_matmul` on float32 rows, which may end before the last block does.

    With `int8_activations`, each block of each row is first quantized by its largest magnitude.
    """
    columns, blocks, block_bytes = codes.static_shape
    block, shape = block_bytes * 8 // bits, [*x.shape[:-1], columns]
    x = x[None] if x.rank == 1 else x
    rows = x.shape[:-1]
    x = pad(x, [0] * x.rank, [*[0] * len(rows), blocks * block - x.shape[-1]])
    operands = [x, codes, scales, zero_points]
    if int8_activations:
        blocked = x.reshape([*rows, blocks, block])
        step = reduce("max", abs(blocked), [-1]) / 127
        steps = quantize(blocked, step, x.builder.constant(0, I8))
        operands = [steps.reshape(x.shape), *operands[1:], step.reshape([*rows, blocks])]
    table = None if levels is None else list(levels)
    y = x.builder.op("block_matmul", operands, [*rows, columns], F32, bits=bits, levels=table)
    return y.reshape(shape)
