"""ONNX Runtime's ops on weights that are quantized in blocks and packed several to a byte."""

import math

import numpy as np

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor
from qnn._frontends.graph.dtypes import U2, U4
from qnn._frontends.onnx.checks import check_rank, check_shape, integers, real
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._support.errors import QnnError

_CODES = {2: U2, 4: U4, 8: g.U8}
# What the 16 codes of bitsandbytes' two formats stand for.
_FP4 = [sign * x / 192 for sign in (1.0, -1.0) for x in (0, 1, 128, 192, 64, 96, 32, 48)]
_NF4 = [
    *(-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0.0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
]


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


def unpack(packed: Tensor, bits: int, count: Size) -> Tensor:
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


def _sizes(node: Node, a: Tensor) -> tuple[int, int]:
    depth, columns = node.int("K"), node.int("N")
    if depth < 1 or columns < 1:
        raise QnnError(f"K and N must be positive, got {depth} and {columns}")
    check_rank(a, "A", 1)
    node.builder.sizes.same(a.shape[-1], depth, f"the last size of {a} must be K")
    return depth, columns


def _as_blocks(b: Tensor, columns: int, blocks: int, block_bytes: int) -> Tensor:
    if b.dtype != g.U8:
        raise QnnError(f"packed codes must be uint8, got {b.dtype}")
    rows = _as_rows(b, columns, blocks * block_bytes, "B")
    return rows.reshape([columns, blocks, block_bytes])


def _block_order(block_of_row: Tensor, block: int) -> g.Array | None:
    """The rows sorted by their blocks, if that leaves every block but the last full."""
    if block_of_row.value is None:
        return None
    order = np.argsort(block_of_row.value, kind="stable")
    is_even = np.array_equal(block_of_row.value[order], np.arange(len(order)) // block)
    return order if is_even else None


def _reordered(codes: g.Array, bits: int, order: g.Array) -> g.Array:
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    rows = (codes[..., None] >> shifts & 2**bits - 1).reshape(len(codes), -1)
    rows[:, : len(order)] = rows[:, order]
    return np.asarray((rows.reshape(*codes.shape, -1) << shifts).sum(-1, np.uint8))


@onnx_op("MatMulNBits", domain=MICROSOFT, note="int8 activations at `accuracy_level` 4")
def matmul_n_bits(
    node: Node,
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    block_of_row: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    (depth, columns), bits, block = _sizes(node, a), _bits(node), _block_size(node)
    if node.flag("weight_prepacked"):
        raise QnnError("the weights are laid out for a GPU; export them without weight_prepacked")
    blocks, x = -(-depth // block), real(a).cast(g.F32)
    codes = _as_blocks(b, columns, blocks, block * bits // 8)
    scale = real(_as_rows(scales, columns, blocks, "the scales")).cast(g.F32)
    g.check_scale(scale, divides=False, name=node.input_names[2])
    if zero_points is None:
        zero = node.builder.constant(2 ** (bits - 1), g.U8)
    elif g.is_float(zero_points.dtype):
        zero = _as_rows(zero_points, columns, blocks, "the zero points").cast(g.F32)
    else:
        packed = _as_rows(zero_points, columns, -(-blocks * bits // 8), "the zero points")
        zero = unpack(packed, bits, blocks).cast(g.U8)
    # These are the cases in which ONNX Runtime takes the model's permission too.
    in_int8 = node.int("accuracy_level", 0) == 4 and block <= g.LARGEST_INT8_BLOCK
    in_int8 &= zero.dtype == g.U8 and block_of_row is None

    if block_of_row is not None:
        check_rank(block_of_row, "g_idx", 1, 1)
        block_of_row = g.narrow(integers(block_of_row, "g_idx"), 0, 0, depth)
        order = _block_order(block_of_row, block)
        if order is not None and codes.value is not None:
            block_of_row = None
            if (np.diff(order) < 0).any():
                x = g.gather(x, node.builder.constant(order), -1)
                codes = node.builder.constant(_reordered(codes.value, bits, order))
    if block_of_row is None:
        y = g.block_matmul(x, codes, scale, zero, bits, int8_activations=in_int8)
    else:
        steps = unpack(codes.reshape([columns, -1]), bits, depth).cast(g.F32)
        steps -= (g.gather(zero, block_of_row, 1) if zero.rank else zero).cast(g.F32)
        y = x @ (steps * g.gather(scale, block_of_row, 1)).transpose([1, 0])
    if bias is not None:
        check_shape(bias, (columns,), "the bias")
        y = y + real(bias).cast(g.F32)
    return y.cast(a.dtype)


@onnx_op("MatMulBnb4", domain=MICROSOFT, note="only with `transB`")
def matmul_bnb4(node: Node, a: Tensor, b: Tensor, largest: Tensor) -> Tensor:
    """Blocks run over the flattened matrix, and the high half of a byte comes first."""
    (depth, columns), block, kind = _sizes(node, a), _block_size(node), node.int("quant_type")
    if kind not in (0, 1):
        raise QnnError(f"quant_type must be 0 (FP4) or 1 (NF4), got {kind}")
    if not node.flag("transB", True):
        raise QnnError("transB=0 is the form of a backward pass; export the model for inference")
    levels, count, x = (_FP4, _NF4)[kind], depth * columns, real(a).cast(g.F32)
    stored = _as_blocks(b, 1, 1, -(-count // 2))
    stored = stored << 4 | stored >> 4
    largest = real(_as_rows(largest, 1, -(-count // block), "absmax")).cast(g.F32).reshape([-1, 1])

    def for_every(size: int) -> Tensor:
        repeated = largest.broadcast_to([largest.shape[0], block // size])
        if largest.value is not None:  # folding would refuse a constant that grows
            repeated = node.builder.constant(largest.value.repeat(block // size, 1))
        return g.narrow(repeated.reshape([-1]), 0, 0, count // size).reshape([columns, -1])

    if (shared := math.gcd(block, depth)) % 16 == 0:
        codes, zero = stored.reshape([columns, -1, shared // 2]), node.builder.constant(0, g.U8)
        y = g.block_matmul(x, codes, for_every(shared), zero, 4, levels=levels)
    else:
        codes = unpack(stored, 4, count).cast(g.U8).reshape([columns, depth])
        weights = g.gather(node.builder.constant(levels, g.F32), codes) * for_every(1)
        y = x @ weights.transpose([1, 0])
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
        codes = unpack(codes, bits, codes.shape[-1] * (8 // bits))
        zero = unpack(zero, bits, scale.shape[-1]) if isinstance(zero, Tensor) else 2 ** (bits - 1)
    blocked += indices.rank - 1 if blocked > axis else 0
    return g.dequantize(codes, scale, zero, axis=blocked, block_size=_block_size(node, 128))
