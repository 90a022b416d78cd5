"""Turns sizes into MLIR's expressions, maps and types, in the current context."""

from collections.abc import Mapping, Sequence

import numpy.typing as npt

from qnn._ir.dims import Dim, Size, Symbol, symbols_in
from qnn._ir.native import ir
from qnn._ir.reading import element_type

# The position that each symbol has in the function's list.
Positions = Mapping[Symbol, int]


def _expression(size: Size, positions: Positions) -> ir.AffineExpr:
    if not isinstance(size, Dim):
        return ir.AffineConstantExpr.get(int(size))
    total = ir.AffineConstantExpr.get(0)
    for monomial, factor in sorted(size.terms, key=lambda term: not term[0]):
        term = ir.AffineConstantExpr.get(1)
        for atom in monomial:
            if isinstance(atom, Symbol):
                term = term * ir.AffineSymbolExpr.get(positions[atom])
            else:
                dividend = _expression(atom.dividend, positions)
                term = term * ir.AffineExpr.get_floor_div(dividend, atom.divisor)
        total = total + term * factor
    return total


def size_map(sizes: Sequence[Size], positions: Positions) -> ir.AffineMapAttr:
    count = max((positions[symbol] + 1 for symbol in symbols_in(sizes)), default=0)
    expressions = [_expression(size, positions) for size in sizes]
    return ir.AffineMapAttr.get(ir.AffineMap.get(0, count, expressions))


def tensor_type(shape: Sequence[Size], dtype: npt.DTypeLike, positions: Positions) -> ir.Type:
    dynamic = ir.ShapedType.get_dynamic_size()
    static = [dynamic if isinstance(size, Dim) else size for size in shape]
    encoding = size_map(shape, positions) if dynamic in static else None
    return ir.RankedTensorType.get(static, element_type(dtype), encoding)


def strings(texts: Sequence[str]) -> ir.ArrayAttr:
    return ir.ArrayAttr.get([ir.StringAttr.get(text) for text in texts])


def port_names(names: Sequence[str]) -> ir.ArrayAttr:
    """The `arg_attrs` or `res_attrs` of a function."""
    return ir.ArrayAttr.get([ir.DictAttr.get({"qnn.name": ir.StringAttr.get(n)}) for n in names])
