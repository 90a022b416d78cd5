"""Turns a builder's live ops into an MLIR module."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from qnn._frontends.graph.dtypes import I64, Array, DType
from qnn._frontends.graph.liveness import Live
from qnn._frontends.graph.regions import Definition, Region, Requirement
from qnn._frontends.graph.tensor import SIZE_ATTRIBUTES, Body, Op, Tensor
from qnn._ir import ops, reading, writing
from qnn._ir.dims import Dim, Shape, Size, Symbol, symbols_in
from qnn._ir.metadata import with_metadata
from qnn._ir.native import ir
from qnn._ir.ops import generated as qnn
from qnn._support.errors import NeedsShapes
from qnn._support.mappings import drop_pages
from qnn._support.metadata import Metadata

if TYPE_CHECKING:
    from qnn._frontends.graph.builder import Builder

_SHARED_CONSTANT_BYTES = 64


def emit_module(
    builder: Builder, outputs: Mapping[str, Tensor], overridable: Sequence[str], metadata: Metadata
) -> ir.Module:
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            _Emitter(builder, outputs).function(overridable)
        try:
            module.operation.verify()
        except ir.MLIRError as error:
            message, sizes = describe_diagnostics(error), builder.sizes
            # Sizes that are equal only by a requirement may have met in two spellings.
            raise NeedsShapes(message) if sizes.has_aliases else sizes.mismatch(message) from None
    return with_metadata(module, metadata)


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


class _Emitter:
    def __init__(self, builder: Builder, outputs: Mapping[str, Tensor]) -> None:
        self.builder, self.outputs = builder, outputs
        self.region = builder.sizes.region
        self.body = Body(self.region, (), [(y, y.shape) for y in outputs.values()])
        self.live = Live(builder, self.body)
        self.positions = self.live.positions
        self.values: dict[Tensor, tuple[ir.Value, Shape]] = {}
        self.types: dict[tuple[Shape, DType], ir.Type] = {}
        # Small constants and renamed tensors, as far as the current region can see them.
        self.shared: ChainMap[tuple[object, ...], ir.Value] = ChainMap()

    def function(self, overridable: Sequence[str]) -> None:
        builder, inputs = self.builder, self.builder.inputs
        arguments = [self.type(x.declared_shape, x.dtype) for x in inputs.values()]
        results = [self.type(y.shape, y.dtype) for y in self.outputs.values()]
        function = ops.func.FuncOp("main", (arguments, results))
        function.attributes["arg_attrs"] = writing.port_names(list(inputs))
        function.attributes["res_attrs"] = writing.port_names(list(self.outputs))
        lists = {
            "qnn.symbols": self.live.symbol_names,
            "qnn.overridable": list(overridable),
            "qnn.runtime_ranges": list(builder.runtime_ranges),
        }
        for key, texts in lists.items():
            if texts:
                function.attributes[key] = writing.strings(texts)
        block = function.add_entry_block([ir.Location.name(name) for name in inputs])
        for x, argument in zip(inputs.values(), block.arguments, strict=True):
            self.values[x] = argument, x.declared_shape
        with ir.InsertionPoint(block):
            self.statements()
            ops.func.ReturnOp([self.value(y, shape) for y, shape in self.body.yields])

    def statements(self) -> None:
        """The current region's ops. Conditions and definitions stand as early as they can."""
        following: dict[int, list[Requirement | Definition]] = defaultdict(list)
        places: dict[Symbol, int] = {
            symbol: op.position for op in self.live.ops[self.region] for symbol in op.binds
        }
        for statement in self.region.statements:
            if isinstance(statement, Requirement):
                used = statement.non_negative
            elif statement.symbol in self.positions:
                used = self.final(statement.arguments)
            else:
                continue
            place = max((places.get(symbol, -1) for symbol in symbols_in(used)), default=-1)
            following[place].append(statement)
            if isinstance(statement, Definition):
                places[statement.symbol] = place
        for statement in following[-1]:
            self.statement(statement)
        for op in self.live.ops[self.region]:
            if op.name not in ("input", "argument"):
                with ir.Location.name(op.location or op.name):
                    self.op(op)
            for statement in following.get(op.position, ()):
                self.statement(statement)

    def statement(self, statement: Requirement | Definition) -> None:
        with ir.Location.name(statement.location):
            if isinstance(statement, Requirement):
                condition = self.map(statement.non_negative)
                qnn.RequireOp(condition, statement.message, assumed=statement.is_assumed)
            else:
                function = ops.case_of("define", "function", statement.function)
                arguments = self.map(self.final(statement.arguments))
                qnn.DefineOp(function, self.positions[statement.symbol], arguments)

    def final(self, shape: Sequence[Size]) -> Shape:
        return tuple(map(self.region.finally_is, shape))

    def value(self, tensor: Tensor, shape: Shape) -> ir.Value:
        """`tensor` with the type of `shape`, whose sizes are required to equal its own."""
        value, own = self.values[tensor]
        if own == shape:
            return value
        if (tensor, shape) not in self.shared:
            whole = {"starts": self.map([0] * tensor.rank), "steps": [1] * tensor.rank}
            op = tensor.op
            with ir.Location.name(op.location or op.attributes.get("name", op.name)):
                self.shared[tensor, shape] = self.create(
                    "slice", [value], shape, tensor.dtype, whole
                )
        return self.shared[tensor, shape]

    def op(self, op: Op) -> None:
        operands = [
            self.value(x, self.final(shape))
            for x, shape in zip(op.operands, op.operand_shapes, strict=True)
        ]
        own = set(map(Dim.of, op.binds))
        shapes = [
            tuple(s if s in own else self.region.finally_is(s) for s in result.declared_shape)
            for result in op.results
        ]
        types = [self.type(shape, y.dtype) for shape, y in zip(shapes, op.results, strict=True)]
        binds = [self.positions[symbol] for symbol in op.binds]
        results: Sequence[ir.Value] = ()
        match op.name:
            case "constant" | "sizes":
                (leaf,) = op.results
                results = [self.sizes(leaf) if leaf.value is None else self.constant(leaf.value)]
            case "measure":
                qnn.MeasureOp(operands[0], binds[0], op.attributes["message"])
            case "draw":
                qnn.DrawOp(binds[0])
            case "if":
                branch = qnn.IfOp(types, operands[0], binds=binds or None)
                for region, body in zip(branch.regions, op.bodies, strict=True):
                    self.fill(region, body, shapes, own)
                results = list(branch.results)
            case "loop":
                results = self.loop(op, operands, types, shapes)
            case _:
                attributes = {key: self.attribute(key, x) for key, x in op.attributes.items()}
                results = list(ops.create(op.name, operands, types, attributes).results)
        self.values.update(zip(op.results, zip(results, shapes, strict=True), strict=True))

    def loop(
        self, op: Op, operands: list[ir.Value], types: list[ir.Type], shapes: list[Shape]
    ) -> Sequence[ir.Value]:
        (body,) = op.bodies
        carried, has_condition = len(body.arguments), len(operands) > len(body.arguments)
        counter, *binds = (self.positions[symbol] for symbol in op.binds)
        loop = qnn.LoopOp(
            types,
            self.map(self.final(op.attributes["count"])),
            counter,
            operands[has_condition:],
            condition=operands[0] if has_condition else None,
            binds=binds or None,
        )
        yielded = [()] * has_condition + shapes[:carried] + [s[1:] for s in shapes[carried:]]
        self.fill(loop.body, body, yielded, set(map(Dim.of, op.binds)), types[:carried])
        return list(loop.results)

    def fill(
        self,
        region: ir.Region,
        body: Body,
        shapes: Sequence[Shape],
        bound: set[Dim],
        argument_types: Sequence[ir.Type] = (),
    ) -> None:
        """Emits `body`, which must yield `shapes` except where they have a symbol in `bound`."""
        block = ir.Block.create_at_start(region, argument_types)
        for x, argument in zip(body.arguments, block.arguments, strict=True):
            self.values[x] = argument, self.final(x.declared_shape)
        with ir.InsertionPoint(block), self.inside(body.region):
            self.statements()
            values = []
            for (y, seen), shape in zip(body.yields, shapes, strict=True):
                sizes = zip(self.final(seen), shape, strict=True)
                values.append(self.value(y, tuple(a if b in bound else b for a, b in sizes)))
            qnn.YieldOp(values)

    @contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        outer = self.region, self.shared
        self.region, self.shared = region, self.shared.new_child()
        yield
        self.region, self.shared = outer

    def create(
        self,
        name: str,
        operands: Sequence[ir.Value],
        shape: Shape,
        dtype: DType,
        attributes: Mapping[str, Any] | None = None,
    ) -> ir.Value:
        return ops.create(name, operands, [self.type(shape, dtype)], attributes or {}).result

    def constant(self, array: Array) -> ir.Value:
        if array.nbytes > _SHARED_CONSTANT_BYTES:
            value = qnn.constant(reading.array_to_constant(array))
            drop_pages(array)
            return value
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self.shared:
            self.shared[key] = qnn.constant(reading.array_to_constant(array))
        return self.shared[key]

    def sizes(self, tensor: Tensor) -> ir.Value:
        assert tensor.elements is not None
        parts = [
            qnn.size(self.map([size]))
            if isinstance(size, Dim)
            else self.constant(np.asarray(size % 2**64, np.uint64).view(I64))
            for size in self.final(list(tensor.elements.flat))
        ]
        value = parts[0]
        if len(parts) > 1:
            value = qnn.concat([self.create("reshape", [part], (1,), I64) for part in parts], 0)
        if tensor.rank:
            value = self.create("reshape", [value], tensor.declared_shape, I64)
        if tensor.dtype != I64:
            value = self.create("cast", [value], tensor.declared_shape, tensor.dtype)
        return value

    def attribute(self, name: str, value: Any) -> Any:
        if name not in SIZE_ATTRIBUTES:
            return value
        sizes = self.final(value)
        is_array = name in ("pads", "low") and not symbols_in(sizes)
        return list(sizes) if is_array else self.map(sizes)

    def type(self, shape: Shape, dtype: DType) -> ir.Type:
        if (shape, dtype) not in self.types:
            self.types[shape, dtype] = writing.tensor_type(shape, dtype, self.positions)
        return self.types[shape, dtype]

    def map(self, sizes: Sequence[Size]) -> ir.Attribute:
        return writing.size_map(sizes, self.positions)
