"""Turns a builder's live ops into an MLIR module."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qnn._frontends.graph.builder import Builder
from qnn._frontends.graph.dims import Dim, Shape, Size, Symbol
from qnn._frontends.graph.dtypes import I64, Array, DType
from qnn._frontends.graph.folding import ancestors
from qnn._frontends.graph.tensor import Op, Tensor
from qnn._ir import reading
from qnn._ir.native import ir

_ENUM_VALUES = {key: {v: k for k, v in cases.items()} for key, cases in reading.ENUMS.items()}
_UNIT_ATTRIBUTES = frozenset({"interleaved", "descending"})
_SHARED_CONSTANT_BYTES = 64


def emit_module(
    builder: Builder, outputs: Mapping[str, Tensor], overridable: Sequence[str]
) -> ir.Module:
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            _Emitter(builder).function(outputs, overridable)
        try:
            module.operation.verify()
        except ir.MLIRError as error:
            raise builder.sizes.mismatch(describe_diagnostics(error)) from None
    return module


def describe_diagnostics(error: ir.MLIRError) -> str:
    """MLIR's errors, each with its source node or line, and without the dump of the op."""
    lines = []
    for diagnostic in error.error_diagnostics:
        location, names = diagnostic.location, reading.node_names(diagnostic.location)
        place = f"node {names[0]!r}: " if names else ""
        if location.is_a_file():
            place = f"line {location.start_line}, column {location.start_col}: "
        try:
            lines.append(place + diagnostic.message[:2000])
        except UnicodeDecodeError:
            lines.append(place + "unexpected bytes")
    return "\n".join(lines) or "the IR is invalid"


def _strings(texts: Sequence[str]) -> ir.Attribute:
    return ir.ArrayAttr.get([ir.StringAttr.get(text) for text in texts])


def _names(names: Sequence[str]) -> ir.Attribute:
    return ir.ArrayAttr.get([ir.DictAttr.get({"qnn.name": ir.StringAttr.get(n)}) for n in names])


class _Emitter:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.values: dict[Tensor, ir.Value] = {}
        self.types: dict[tuple[Shape, DType], ir.Type] = {}
        self.constants: dict[tuple[object, ...], ir.Value] = {}

    def function(self, outputs: Mapping[str, Tensor], overridable: Sequence[str]) -> None:
        builder, sizes = self.builder, self.builder.sizes
        arguments = [self.type(x.declared_shape, x.dtype) for x in builder.inputs.values()]
        results = [self.type(y.shape, y.dtype) for y in outputs.values()]
        attributes = {
            "sym_name": ir.StringAttr.get("main"),
            "function_type": ir.TypeAttr.get(ir.FunctionType.get(arguments, results)),
            "arg_attrs": _names(list(builder.inputs)),
            "res_attrs": _names(list(outputs)),
        }
        lists = {
            "qnn.symbols": [symbol.name for symbol in sizes.symbols],
            "qnn.overridable": list(overridable),
            "qnn.runtime_ranges": list(builder.runtime_ranges),
            "qnn.assumptions": [r.message for r in sizes.requirements.values() if r.is_assumed],
        }
        attributes |= {key: _strings(texts) for key, texts in lists.items() if texts}
        function = ir.Operation.create("func.func", attributes=attributes, regions=1)
        locations = [ir.Location.name(name) for name in builder.inputs]
        block = ir.Block.create_at_start(function.regions[0], arguments, locations)
        self.values.update(zip(builder.inputs.values(), block.arguments, strict=True))
        with ir.InsertionPoint(block):
            for requirement in sizes.requirements.values():
                condition = {
                    "non_negative": self.map(requirement.non_negative),
                    "message": ir.StringAttr.get(requirement.message),
                }
                location = ir.Location.name(requirement.location)
                ir.Operation.create("qnn.require", attributes=condition, loc=location)
            for op in ancestors(outputs.values()):
                with ir.Location.name(op.location or op.attributes.get("name", op.name)):
                    self.values.update(zip(op.results, self.op(op), strict=True))
            ir.Operation.create("func.return", operands=[self.values[y] for y in outputs.values()])

    def op(self, op: Op) -> Sequence[ir.Value]:
        first = op.results[0]
        if op.name == "input":
            if first.shape == first.declared_shape:
                return [self.values[first]]
            # Some of its symbols are required to equal other sizes; this renames them.
            whole = {"starts": [0] * first.rank, "steps": [1] * first.rank}
            return [self.create("slice", [self.values[first]], first.shape, first.dtype, whole)]
        if first.elements is not None:
            return [self.constant(first.elements) if op.name == "constant" else self.sizes(first)]
        attributes = {key: self.attribute(key, value) for key, value in op.attributes.items()}
        if op.name in ("conv", "matmul"):
            zero_points = int(len(op.operands) > 2)
            segments = [1, 1, zero_points, zero_points]
            attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get(segments)
        types = [self.type(result.shape, result.dtype) for result in op.results]
        operands = [self.values[x] for x in op.operands]
        return list(ir.Operation.create(f"qnn.{op.name}", types, operands, attributes).results)

    def create(
        self,
        name: str,
        operands: Sequence[ir.Value],
        shape: Shape,
        dtype: DType,
        attributes: Mapping[str, Any] | None = None,
    ) -> ir.Value:
        converted = {key: self.attribute(key, value) for key, value in (attributes or {}).items()}
        types = [self.type(shape, dtype)]
        return ir.Operation.create(f"qnn.{name}", types, operands, converted).result

    def constant(self, array: Array) -> ir.Value:
        key = None
        if array.nbytes <= _SHARED_CONSTANT_BYTES:
            key = (array.dtype, array.shape, array.tobytes())
            if key in self.constants:
                return self.constants[key]
        attributes = {"value": reading.array_to_constant(array)}
        value = self.create("constant", [], array.shape, array.dtype, attributes)
        if key:
            self.constants[key] = value
        return value

    def sizes(self, tensor: Tensor) -> ir.Value:
        parts = []
        for size in self.builder.evaluate_sizes(tensor):
            if isinstance(size, Dim):
                parts.append(self.create("size", [], (), I64, {"value": self.map([size])}))
            else:
                parts.append(self.constant(np.asarray(size % 2**64, np.uint64).view(I64)))
        value = parts[0]
        if len(parts) > 1:
            vectors = [self.create("reshape", [part], (1,), I64) for part in parts]
            value = self.create("concat", vectors, (len(parts),), I64, {"axis": 0})
        if tensor.rank:
            value = self.create("reshape", [value], tensor.shape, I64)
        if tensor.dtype != I64:
            value = self.create("cast", [value], tensor.shape, tensor.dtype)
        return value

    def attribute(self, name: str, value: Any) -> ir.Attribute:
        if isinstance(value, ir.Attribute):
            return value
        if name in _ENUM_VALUES:
            return ir.IntegerAttr.get(ir.IntegerType.get_signless(32), _ENUM_VALUES[name][value])
        if name in _UNIT_ATTRIBUTES:
            return ir.UnitAttr.get()
        if name == "starts":
            return self.map(self.builder.sizes.resolve_all(tuple(value)))
        if isinstance(value, bool):
            return ir.BoolAttr.get(value)
        if isinstance(value, int | np.integer):
            return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), int(value))
        return ir.DenseI64ArrayAttr.get([int(number) for number in value])

    def type(self, shape: Shape, dtype: DType) -> ir.Type:
        if (shape, dtype) not in self.types:
            dynamic = ir.ShapedType.get_dynamic_size()
            static = [dynamic if isinstance(size, Dim) else size for size in shape]
            encoding = self.map(shape) if dynamic in static else None
            type_ = ir.RankedTensorType.get(static, reading.element_type(dtype), encoding)
            self.types[shape, dtype] = type_
        return self.types[shape, dtype]

    def map(self, sizes: Sequence[Size]) -> ir.Attribute:
        symbols = len(self.builder.sizes.symbols)
        return ir.AffineMapAttr.get(ir.AffineMap.get(0, symbols, list(map(_expression, sizes))))


def _expression(size: Size) -> ir.AffineExpr:
    if not isinstance(size, Dim):
        return ir.AffineConstantExpr.get(int(size))
    total = ir.AffineConstantExpr.get(0)
    for monomial, factor in sorted(size.terms, key=lambda term: not term[0]):
        term = ir.AffineConstantExpr.get(1)
        for atom in monomial:
            if isinstance(atom, Symbol):
                term = term * ir.AffineSymbolExpr.get(atom.position)
            else:
                term = term * ir.AffineExpr.get_floor_div(_expression(atom.dividend), atom.divisor)
        total = total + term * factor
    return total
