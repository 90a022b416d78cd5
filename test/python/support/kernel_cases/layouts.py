"""Cases for the kernels that choose their lanes by how the tensors lie in memory."""

import numpy as np

from support.kernel_cases import data
from support.kernel_cases.case import Sizes
from support.kernel_cases.data import F32, F64, I8, I32, U8, types
from support.kernel_cases.scalar import apply


def block_transpose(case):
    dtype = case.in_turn([F32, U8, *types("i16 i64 i8")])
    shape = [case.size(3), *(case.pick(2, 4, 7, 8, 12, 16, 29, 48) for _ in range(2))]
    together = [4] * (dtype.itemsize == 1 and case.chance(0.5))
    order = [0, 2, 1, 3][: 3 + len(together)]
    case.output(case.transpose(case.input([*shape, *together], dtype), order))


def image_planes(case):
    """Three planes become pixels, in one stretch or several."""
    dtype = case.in_turn([U8, np.int16, F32])
    x = case.input([case.size(2), 3, case.between(1, 70), case.between(4, 90)], dtype)
    case.output(case.transpose(x, [0, 2, 3, 1]))


def channel_shuffle(case):
    batch, height, width = case.size(3), case.size(9), case.size(9)
    groups, channels = case.between(2, 4), case.size(40, symbolic=0)
    x = case.input([batch, height, width, groups * channels], case.pick(U8, F32))
    x = case.op(
        "reshape", [case.transpose(x, [0, 3, 1, 2])], [batch, groups, channels, height, width]
    )
    shape = [batch, groups * channels, height, width]
    x = case.op("reshape", [case.transpose(x, [0, 2, 1, 3, 4])], shape)
    case.output(case.transpose(x, case.pick([0, 2, 3, 1], [0, 1, 2, 3])))


def crossing(case):
    """An op whose operands lie transposed to each other, in several blocks with ragged edges."""
    dtype = case.in_turn([F32, U8, *types("i16 i64 i8")])
    batch, rows, columns = case.size(2), case.size(140, 8), case.size(140, 16)
    turned = case.transpose(case.input([batch, columns, rows], dtype, data.tame), [0, 2, 1])
    other = case.input([batch, rows, columns], dtype, data.tame)
    # The other operand may then be overwritten in place.
    other = apply(case, "neg", [other]) if case.chance(0.5) else other
    case.output(apply(case, "sub", case.pick([other, turned], [turned, other])))


def small_strides(case):
    """Neighbours in the lanes lie a few elements apart, when read or when written."""
    dtype, step = case.in_turn([U8, F32, *types("i16 f64")]), case.between(2, 8)
    rows, length = case.size(3), case.size(100, 16, symbolic=0.3 * (case.index % 3 > 0))
    if case.index % 3:
        parts = [case.input(shape, dtype, data.tame) for shape in ([rows, length, 1], [step])]
        return case.output(apply(case, "add", parts, [rows, length, step]))
    x = case.input([rows, length * step], dtype, data.tame)
    first = case.pick(0, step - 1)
    x = case.op("slice", [x], [rows, length], starts=Sizes([0, first]), steps=[1, step])
    return case.output(apply(case, "neg", [x]))


def short_rows(case):
    dtype = case.in_turn([F32, F32, I32, F64, I8])
    *outer, length = shape = [case.size(3), case.size(300, 16), case.between(2, 12)]
    draw = case.pick(data.tame, data.tame, data.sample)
    x = case.input(shape, dtype, draw)
    if case.chance(0.3):
        x = case.transpose(case.input([outer[0], length, outer[1]], dtype, draw), [0, 2, 1])
    for combiner in (case.pick("max", "min", "sum"), case.pick("sum", "sum", "product")):
        summary = case.op(f"reduce {combiner}", [x], [*outer, 1], axes=[2], interleaved=True)
        x = apply(case, "sub", [x, summary], shape)
    case.output(*case.pick([x], [summary], [x, summary]))


def trimmed(case):
    """An op on most of a computed tensor, which may move in front of the slice."""
    rows, columns = case.between(8, 30), case.between(8, 40)
    x = apply(case, "neg", [case.input([rows + 2, columns], I32, data.tame)])
    x = case.op("slice", [x], [rows, columns], starts=Sizes([case.between(0, 2), 0]), steps=[1, 1])
    other = case.operand(case.pick([], [columns], [rows, 1]), I32, data.uniform(1, 9))
    case.output(apply(case, case.pick("mul", "div", "max"), [x, other], x.shape))
