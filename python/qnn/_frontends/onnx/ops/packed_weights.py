"""ONNX Runtime's ops on weights that are quantized in blocks and packed several to a byte."""

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor
from qnn._frontends.graph.dtypes import U2, U4
from qnn._frontends.onnx.checks import check_rank, check_shape, integers, real
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._support.errors import QnnError

_CODES = {2: U2, 4: U4, 8: g.U8}


def _bits(node: Node) -> int:
    bits = node.int("bits", 4)
    if bits not in _CODES:
        raise QnnError(f"bits must be 2, 4 or 8, got {bits}")
    return bits


def _block_size(node: Node, default: int | None = None) -> int:
    size = node.int("block_size") if default is None else node.int("block_size", default)
    if size < 16 or size & (size - 1):
        raise QnnError(f"block_size must be a power of two from 16 up, got {size}")
    return size


def _unpack(packed: Tensor, bits: int, count: Size) -> Tensor:
    """The first `count` codes along the last axis. The low bits of a byte come first."""
    if packed.dtype != g.U8:
        raise QnnError(f"packed codes must be uint8, got {packed.dtype}")
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    shape, mask = [*packed.shape[:-1], packed.shape[-1] * len(shifts)], 2**bits - 1
    if packed.value is None:
        codes = ((packed[..., None] >> shifts) & mask).cast(_CODES[bits])
    else:  # folding would refuse a constant that grows
        codes = packed.builder.constant(
            (packed.value[..., None] >> shifts & mask).view(_CODES[bits])
        )
    return g.narrow(codes.reshape(shape), -1, 0, count)


def _as_rows(x: Tensor, rows: int, columns: int, what: str) -> Tensor:
    """Older files store these flat."""
    if x.size != rows * columns:
        raise QnnError(f"{what} must have {rows} rows of {columns} elements, got {x}")
    return x.reshape([rows, columns])


@onnx_op("MatMulNBits", domain=MICROSOFT, note="computed in floats at any `accuracy_level`")
def matmul_n_bits(
    node: Node,
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    block_of_row: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    depth, columns, bits, block = node.int("K"), node.int("N"), _bits(node), _block_size(node)
    if depth < 1 or columns < 1:
        raise QnnError(f"K and N must be positive, got {depth} and {columns}")
    if node.flag("weight_prepacked"):
        raise QnnError("the weights are laid out for a GPU; export them without weight_prepacked")
    blocks = -(-depth // block)
    codes = _unpack(_as_rows(b, columns, blocks * block * bits // 8, "B"), bits, depth)
    scale = real(_as_rows(scales, columns, blocks, "the scales"))
    if zero_points is None:
        zero = node.builder.constant(2 ** (bits - 1), codes.dtype)
    elif g.is_float(zero_points.dtype):
        zero = real(_as_rows(zero_points, columns, blocks, "the zero points"))
    else:
        packed = _as_rows(zero_points, columns, -(-blocks * bits // 8), "the zero points")
        zero = _unpack(packed, bits, blocks)
    codes, scale, zero = (x.transpose([1, 0]) if x.rank else x for x in (codes, scale, zero))

    if block_of_row is None and zero.dtype == codes.dtype:
        weights = g.dequantize(codes, scale, zero, axis=0, block_size=block)
    else:
        if block_of_row is None:
            block_of_row = node.builder.iota(depth) / block
        check_rank(block_of_row, "g_idx", 1, 1)
        index = g.narrow(integers(block_of_row, "g_idx"), 0, 0, depth)
        zero = (g.gather(zero, index) if zero.rank else zero).cast(scale.dtype)
        weights = (codes.cast(scale.dtype) - zero) * g.gather(scale, index)
    y = real(a) @ weights
    if bias is not None:
        check_shape(bias, (columns,), "the bias")
        y = y + real(bias)
    return y.cast(a.dtype)


@onnx_op("GatherBlockQuantized", domain=MICROSOFT, note="integer codes, gathered across blocks")
def gather_block_quantized(
    node: Node, table: Tensor, indices: Tensor, scales: Tensor, zero_points: Tensor | None
) -> Tensor:
    axis, blocked = table.axis(node.int("gather_axis", 0)), table.axis(node.int("quantize_axis", 1))
    if axis == blocked or not g.is_integer(table.dtype):
        raise QnnError("needs integer codes, and a gather_axis other than the quantize_axis")
    check_rank(scales, "the scales", table.rank, table.rank)
    what = "the codes and the scales must have the same rows"
    node.builder.sizes.same(table.shape[axis], scales.shape[axis], what)
    # Only the rows that are looked up are unpacked.
    codes, scale = g.gather(table, indices, axis), g.gather(scales, indices, axis)
    zero: g.Operand | None = None if zero_points is None else g.gather(zero_points, indices, axis)
    if table.dtype == g.U8:
        bits = _bits(node)
        if bits < 8 and axis == table.rank - 1:
            raise QnnError("cannot gather along the last axis, where the codes are packed")
        codes = _unpack(codes, bits, codes.shape[-1] * (8 // bits))
        zero = _unpack(zero, bits, scale.shape[-1]) if isinstance(zero, Tensor) else 2 ** (bits - 1)
    blocked += indices.rank - 1 if blocked > axis else 0
    return g.dequantize(codes, scale, zero, axis=blocked, block_size=_block_size(node, 128))
