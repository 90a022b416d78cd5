"""Reads types, constants and attributes of the qnn dialect back as Python values."""

from collections.abc import Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from qnn._ir.native import constant_bytes, ir, make_constant
from qnn._ir.ops import enum_of
from qnn._support.errors import QnnError, TensorSpec

DTYPES: dict[str, np.dtype[Any]] = {
    "i1": np.dtype(np.bool_),
    "i2": np.dtype(ml_dtypes.int2),
    "i4": np.dtype(ml_dtypes.int4),
    "i8": np.dtype(np.int8),
    "i16": np.dtype(np.int16),
    "i32": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
    "ui2": np.dtype(ml_dtypes.uint2),
    "ui4": np.dtype(ml_dtypes.uint4),
    "ui8": np.dtype(np.uint8),
    "ui16": np.dtype(np.uint16),
    "ui32": np.dtype(np.uint32),
    "ui64": np.dtype(np.uint64),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "f8E4M3FN": np.dtype(ml_dtypes.float8_e4m3fn),
    "f8E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "f8E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "f8E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "f8E8M0FNU": np.dtype(ml_dtypes.float8_e8m0fnu),
    "f4E2M1FN": np.dtype(ml_dtypes.float4_e2m1fn),
}
TYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

# The value of each symbol, by its position. `Dim`s in place of numbers give `Dim`s.
Sizes = Sequence[int] | Mapping[int, int]


def element_type(dtype: npt.DTypeLike, context: ir.Context | None = None) -> ir.Type:
    """The MLIR element type of a numpy dtype."""
    if np.dtype(dtype) not in TYPE_NAMES:
        raise QnnError(f"tensors of type {np.dtype(dtype)} are not supported")
    return ir.Type.parse(TYPE_NAMES[np.dtype(dtype)], context)


def dtype_of(type_: ir.Type) -> np.dtype[Any]:
    """The numpy dtype of an element type, or of a tensor type's elements."""
    name = str(type_.element_type if isinstance(type_, ir.ShapedType) else type_)
    if name not in DTYPES:
        raise QnnError(f"tensors of type {name} are not supported")
    return DTYPES[name]


def array_to_constant(array: npt.NDArray[Any]) -> ir.Attribute:
    """A copy of `array` as the value of a `qnn.constant`, in the current context."""
    type_ = ir.RankedTensorType.get(list(array.shape), element_type(array.dtype))
    return make_constant(np.asarray(array, order="C"), type_)


def constant_to_array(value: ir.Attribute) -> npt.NDArray[Any]:
    """The elements of a constant. The array is valid only while the context lives."""
    try:
        data = constant_bytes(value)
    except ValueError:
        raise QnnError(
            "the module's weights were elided; print it with its weights to run it"
        ) from None
    return np.frombuffer(data, dtype_of(value.type)).reshape(value.type.shape)


def evaluate_expression(expression: ir.AffineExpr, sizes: Sizes) -> int:
    """The value of a symbolic size, where symbol `i` is `sizes[i]`."""
    if isinstance(expression, ir.AffineConstantExpr):
        return int(expression.value)
    if isinstance(expression, ir.AffineSymbolExpr):
        return sizes[int(expression.position)]
    lhs = evaluate_expression(expression.lhs, sizes)
    rhs = evaluate_expression(expression.rhs, sizes)
    if isinstance(expression, ir.AffineAddExpr):
        return lhs + rhs
    if isinstance(expression, ir.AffineMulExpr):
        return lhs * rhs
    if isinstance(expression, ir.AffineModExpr):
        return lhs % rhs
    return lhs // rhs if isinstance(expression, ir.AffineFloorDivExpr) else -(-lhs // rhs)


def dimensions(type_: ir.RankedTensorType) -> list[ir.AffineExpr]:
    """Each dimension of a tensor type, as an expression in the model's symbols."""
    if type_.has_static_shape:
        return [ir.AffineConstantExpr.get(size, context=type_.context) for size in type_.shape]
    return list(type_.encoding.value.results)


def shape_of(type_: ir.RankedTensorType, sizes: Sizes = ()) -> tuple[int, ...]:
    return tuple(evaluate_expression(dimension, sizes) for dimension in dimensions(type_))


def attributes_of(op: ir.OpView, sizes: Sizes = ()) -> dict[str, Any]:
    """An op's attributes as plain values: enums by name, affine maps as lists of numbers."""
    values: dict[str, Any] = {}
    kind = op.operation.name.removeprefix("qnn.")
    for name in op.attributes:
        attribute = op.attributes[name]
        if enum := enum_of(kind, name):
            values[name] = str(enum(attribute.value))
        elif kind == "constant" and name == "value":
            values[name] = constant_to_array(attribute)
        elif isinstance(attribute, ir.AffineMapAttr):
            values[name] = [evaluate_expression(e, sizes) for e in attribute.value.results]
        elif isinstance(attribute, ir.DenseI64ArrayAttr | ir.DenseF32ArrayAttr):
            values[name] = list(attribute)
        elif isinstance(attribute, ir.UnitAttr):
            values[name] = True
        elif isinstance(attribute, ir.BoolAttr | ir.IntegerAttr | ir.FloatAttr | ir.StringAttr):
            values[name] = attribute.value
    # A name with a dot belongs to some other tool, not to the op.
    return {name: value for name, value in values.items() if "." not in name}


def values_used_by(op: ir.OpView) -> list[ir.Value]:
    """Its operands, and the values that its regions take from outside."""
    used = list(op.operands)
    for block in (block for region in op.regions for block in region):
        ops = list(block.operations)
        own = {*block.arguments, *(result for inner in ops for result in inner.results)}
        used += [value for inner in ops for value in values_used_by(inner) if value not in own]
    return used


def node_names(location: ir.Location) -> list[str]:
    """The source nodes that a location names."""
    if location.is_a_name():
        return [location.name_str]
    if location.is_a_fused():
        return [name for part in location.locations for name in node_names(part)]
    return []


def node_name(op: ir.OpView) -> str:
    """What to call an op in a message: its source node, or else its place in the IR."""
    names = node_names(op.location)
    if names:
        return names[0]
    line = f" at line {op.location.start_line}" if op.location.is_a_file() else ""
    return f"{op.operation.name}{line}"


def main_function(module: ir.Module) -> ir.OpView:
    """The module's one public function."""
    functions = [
        op
        for op in module.body.operations
        if op.operation.name == "func.func"
        and (
            "sym_visibility" not in op.attributes
            or op.attributes["sym_visibility"].value == "public"
        )
    ]
    if len(functions) != 1:
        raise QnnError(f"a model is one public func.func, but the module has {len(functions)}")
    return functions[0]


def body_of(function: ir.OpView) -> ir.Block:
    return function.regions[0].blocks[0]


def _named(function: ir.OpView, key: str, values: Sequence[ir.Value], stem: str) -> dict[str, Any]:
    listed = list(function.attributes[key]) if key in function.attributes else [{}] * len(values)
    return {
        attributes["qnn.name"].value if "qnn.name" in attributes else f"{stem}{index}": value
        for index, (attributes, value) in enumerate(zip(listed, values, strict=True))
    }


def inputs_of(function: ir.OpView) -> dict[str, ir.Value]:
    return _named(function, "arg_attrs", list(body_of(function).arguments), "input")


def outputs_of(function: ir.OpView) -> dict[str, ir.Value]:
    operations = body_of(function).operations
    return _named(function, "res_attrs", list(operations[len(operations) - 1].operands), "output")


def symbols_of(function: ir.OpView) -> list[str]:
    """The names of the symbols s0, s1, ..."""
    if "qnn.symbols" not in function.attributes:
        return []
    return [name.value for name in function.attributes["qnn.symbols"]]


def spec_of(name: str, type_: ir.RankedTensorType, symbols: Sequence[str]) -> TensorSpec:
    """Describes a tensor. A dimension that is computed from symbols is None."""

    def describe(dimension: ir.AffineExpr) -> int | str | None:
        if isinstance(dimension, ir.AffineSymbolExpr):
            position = int(dimension.position)
            return symbols[position] if position < len(symbols) else f"s{position}"
        return int(dimension.value) if isinstance(dimension, ir.AffineConstantExpr) else None

    return TensorSpec(name, dtype_of(type_), tuple(describe(d) for d in dimensions(type_)))


def target_of(module: ir.Module) -> str | None:
    """The name of the target that a module past the fused stage is packed for."""
    attributes = module.operation.attributes
    if "qnn_exec.target" not in attributes:
        return None
    return str(attributes["qnn_exec.target"]).partition('"')[2].rpartition('"')[0]
