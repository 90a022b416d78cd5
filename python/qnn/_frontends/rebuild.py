"""Builds a module of the qnn dialect again, with some sizes pinned or with other outputs."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from qnn._frontends import graph as g
from qnn._ir import reading
from qnn._ir.metadata import metadata_of
from qnn._ir.native import ir
from qnn._support.errors import QnnError


def specialize(
    module: ir.Module, shapes: g.Shapes | None, outputs: Iterable[str] | None
) -> ir.Module:
    """The module with `shapes` pinned, and cut at the nodes named in `outputs`."""
    function, copier = reading.main_function(module), _Copier()
    symbols, arguments = reading.symbols_of(function), reading.inputs_of(function)
    specs = [reading.spec_of(name, value.type, symbols) for name, value in arguments.items()]
    for spec in g.pin_shapes(specs, shapes):
        if spec.shape is None or None in spec.shape:
            raise QnnError(f"each size of input {spec.name!r} must be a number or one symbol")
        copier.bind(
            [arguments[spec.name]], [copier.builder.input(spec.name, spec.dtype, spec.shape)]
        )

    body = reading.body_of(function)
    copier.block(body)
    values = {reading.node_name(op): op.results[0] for op in body.operations if len(op.results)}
    returned = reading.outputs_of(function)
    values = arguments | values | returned
    names = g.choose_outputs(outputs, list(returned), values)
    chosen = {name: copier.tensors[values[name]] for name in names}
    return copier.builder.finish(chosen, metadata=metadata_of(function))


class _Sizes(dict[int, Any]):
    def __missing__(self, position: int) -> Any:
        raise QnnError(f"the symbol s{position} is no size of any input, and no op binds it")


class _Copier:
    def __init__(self) -> None:
        self.builder = g.Builder()
        self.tensors: dict[ir.Value, g.Tensor] = {}
        self.sizes = _Sizes()

    def bind(
        self,
        values: Sequence[ir.Value],
        tensors: Sequence[g.Tensor],
        symbols: Sequence[int] | None = None,
    ) -> None:
        """Pairs values with their copies, whose shapes give `symbols`, or any, their sizes."""
        self.tensors.update(zip(values, tensors, strict=True))
        for value, tensor in zip(values, tensors, strict=True) if symbols != () else ():
            for axis, position in _symbols_of(value):
                if symbols is None or position in symbols:
                    self.sizes[position] = tensor.shape[axis]

    def block(self, block: ir.Block) -> list[g.Tensor]:
        """What the block yields."""
        *ops, terminator = block.operations
        for op in ops:
            with self.builder.at(reading.node_name(op)):
                self.op(op)
        return [self.tensors[value] for value in terminator.operands]

    def op(self, op: ir.OpView) -> None:
        dialect, _, name = op.operation.name.partition(".")
        if dialect != "qnn":
            raise QnnError(
                f"shapes= and outputs= apply only to the qnn stage, not to {dialect}.{name}"
            )
        builder, operands = self.builder, [self.tensors[x] for x in op.operands]
        attributes = reading.attributes_of(op, self.sizes)
        attributes.pop("operandSegmentSizes", None)
        results: Sequence[g.Tensor] = ()
        match name:
            case "constant":
                results = [builder.constant(attributes["value"])]
            case "size" if not isinstance(attributes["value"][0], g.Dim):
                results = [builder.of_sizes(attributes["value"][0])]
            case "require":
                self.require(**attributes)
            case "define":
                self.sizes[attributes["symbol"]] = self.define(**attributes)
            case "measure":
                self.sizes[attributes["symbol"]] = g.measure(operands[0], "a computed size")
            case "draw":
                self.sizes[attributes["symbol"]] = g.draw(builder).op.attributes["value"][0]
            case "if":
                then, otherwise = (partial(self.block, region.blocks[0]) for region in op.regions)
                results = g.branch(operands[0], then, otherwise)
            case "loop":
                results = self.loop(op, operands, **attributes)
            case _:
                types = [
                    (reading.shape_of(y.type, self.sizes), reading.dtype_of(y.type))
                    for y in op.results
                ]
                results = builder.op_with_results(name, operands, types, fold=False, **attributes)
        self.bind(list(op.results), results, attributes.get("binds", ()))

    def require(self, non_negative: list[g.Size], message: str, assumed: bool = False) -> None:
        sizes = self.builder.sizes
        if any(not isinstance(size, g.Dim) and size < 0 for size in non_negative):
            raise sizes.mismatch(message)
        if symbolic := tuple(size for size in non_negative if isinstance(size, g.Dim)):
            sizes.state(symbolic, message, assumed)

    def define(self, function: str, arguments: list[g.Size], symbol: int) -> g.Size:
        sizes, a, b = self.builder.sizes, arguments[0], arguments[-1]
        if function == "floordiv":
            size = sizes.quotient(a, b, "a divisor")
        else:
            size = sizes.smaller(a, b) if function == "min" else sizes.larger(a, b)
        sizes.require_at_most(0, size, f"the size s{symbol} must not be negative")
        return size

    def loop(
        self,
        op: ir.OpView,
        operands: list[g.Tensor],
        count: list[g.Size],
        counter: int,
        binds: Sequence[int] = (),
    ) -> list[g.Tensor]:
        block = op.regions[0].blocks[0]
        conditions = len(operands) - len(block.arguments)

        def body(iteration: g.Dim, carried: list[g.Tensor]) -> g.Step:
            self.sizes[counter] = iteration
            self.bind(list(block.arguments), carried, binds)
            values = self.block(block)
            state, stacked = values[: len(operands)], values[len(operands) :]
            return g.Step(state[conditions:], stacked, state[0] if conditions else None)

        varying = [
            (number, axis)
            for number, argument in enumerate(block.arguments)
            for axis, position in _symbols_of(argument)
            if position in binds
        ]
        self.builder.sizes.require_at_most(0, count[0], "the count must not be negative")
        condition, inits = operands[0] if conditions else None, operands[conditions:]
        result = g.loop(self.builder, count[0], inits, body, condition, varying)
        self.sizes[counter] = result.iterations
        return [*result.carried, *result.stacked]


def _symbols_of(value: ir.Value) -> list[tuple[int, int]]:
    """The axes that are one symbol, each with that symbol's position."""
    return [
        (axis, dimension.position)
        for axis, dimension in enumerate(reading.dimensions(value.type))
        if isinstance(dimension, ir.AffineSymbolExpr)
    ]
