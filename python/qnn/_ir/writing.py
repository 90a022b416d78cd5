"""Turns sizes and arrays into MLIR's maps, types and attributes, in the current context."""

import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from qnn._ir.dims import Dim, Size, Symbol, format_shape, symbols_in
from qnn._ir.native import ir, make_constant
from qnn._ir.reading import DTYPES, dtype_of, element_type, evaluate_expression
from qnn._support.errors import QnnError
from qnn._support.float_modes import default_float_modes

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


def type_of_expressions(shape: Sequence[int | ir.AffineExpr], dtype: npt.DTypeLike) -> ir.Type:
    positions = {int(n) for size in shape for n in re.findall(r"s(\d+)", str(size))}
    symbols = {Symbol(position, f"s{position}"): position for position in positions}
    dims: dict[int, Any] = {position: Dim.of(symbol) for symbol, position in symbols.items()}
    sizes = [
        evaluate_expression(size, dims) if isinstance(size, ir.AffineExpr) else operator.index(size)
        for size in shape
    ]
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise QnnError(f"the shape {format_shape(sizes)} has a negative size; use a symbol")
    return tensor_type(sizes, dtype, symbols)


class _UnfitArray(QnnError, ValueError):
    """MLIR's own builders raise ValueError."""


@default_float_modes()
def constant_by_value(values: npt.ArrayLike, type_: ir.Type | None) -> ir.Attribute:
    array = np.asarray(values)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype not in DTYPES.values():
        raise _UnfitArray(f"arrays of type {array.dtype} are not supported")
    if type_ is None:
        type_ = tensor_type(array.shape, array.dtype, {})
    if not isinstance(type_, ir.RankedTensorType) or tuple(type_.shape) != array.shape:
        raise _UnfitArray(f"an array of shape {list(array.shape)} is no {type_}; reshape it")
    dtype = dtype_of(type_)
    if array.dtype == dtype:
        return make_constant(array, type_)
    # Narrow types do not all convert to each other, but each converts to and from a wide one.
    wide = array if array.dtype.kind in "biu" else array.astype(np.float64)
    with np.errstate(all="ignore"):
        converted = wide.astype(dtype)
        if isinstance(type_.element_type, ir.IntegerType):
            back = converted if dtype.kind in "biu" else converted.astype(np.int8)
            is_lost = back.astype(object) != wide.astype(object)
        else:
            real, back = wide.astype(np.float64), converted.astype(np.float64)
            is_kept = (back == real) | (np.isnan(back) & np.isnan(real))
            is_lost = ~(is_kept | (np.abs(real) <= float(ml_dtypes.finfo(dtype).max)))
    if np.any(is_lost):
        raise _UnfitArray(f"{type_} cannot hold {wide[is_lost].flat[0]}; round or clip the array")
    return make_constant(converted, type_)


@ir.register_attribute_builder("ElementsAttr")
def _elements_attribute(values: npt.ArrayLike, context: ir.Context | None) -> ir.Attribute:
    with context or ir.Context.current, ir.Location.unknown():
        return constant_by_value(values, None)


def strings(texts: Sequence[str]) -> ir.ArrayAttr:
    return ir.ArrayAttr.get([ir.StringAttr.get(text) for text in texts])


def port_names(names: Sequence[str]) -> ir.ArrayAttr:
    """The `arg_attrs` or `res_attrs` of a function."""
    return ir.ArrayAttr.get([ir.DictAttr.get({"qnn.name": ir.StringAttr.get(n)}) for n in names])
