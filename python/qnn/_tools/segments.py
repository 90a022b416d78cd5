"""Cuts a module open at its quantizations. `qnn verify` reports each segment as a layer."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from qnn._ir import reading
from qnn._ir.native import ir

_PRODUCTS = ("qnn.matmul", "qnn.block_matmul", "qnn.conv", "qnn.attention")
# What stands between a product and its rounding: a bias, a factor or a change of layout.
_BESIDE = ("qnn.add", "qnn.mul", "qnn.reshape", "qnn.transpose")


@dataclass(frozen=True)
class Segment:
    """The ops up to a quantization, a product that is rounded to 16 bits, or a model's output."""

    name: str  # of the source node that ends it
    values: tuple[ir.Value, ...]  # the codes (then a run-time scale and zero point), or the output
    ops: tuple[ir.OpView, ...]  # in order; without constants, or what an earlier one also needs
    quantized: bool = False
    restarts: bool = False  # whether later segments start from given values in place of its own

    @property
    def nodes(self) -> list[str]:
        return list(
            dict.fromkeys(name for op in self.ops for name in reading.node_names(op.location))
        )


def find_segments(module: ir.Module) -> list[Segment]:
    """The segments, each after those it reads from. Quantizing a constant makes no segment."""
    function = reading.main_function(module)
    outputs = set(reading.outputs_of(function).values())
    ops = list(reading.body_of(function).operations)[:-1]
    variable = set(reading.inputs_of(function).values())
    unclaimed: dict[ir.Value, int] = {}  # the position of the op that makes each value

    def claim(value: ir.Value) -> tuple[ir.OpView, ...]:
        positions, pending = set(), [value]
        while pending:
            if (position := unclaimed.pop(pending.pop(), None)) is not None:
                positions.add(position)
                pending.extend(reading.values_used_by(ops[position]))
        return tuple(ops[position] for position in sorted(positions))

    segments = []
    products: set[ir.Value] = set()
    for position, op in enumerate(ops):
        results = tuple(op.results)
        is_source = op.operation.name in ("qnn.iota", "qnn.size", "qnn.if", "qnn.loop")
        if is_source or not variable.isdisjoint(op.operands):
            variable.update(results)
            unclaimed.update(dict.fromkeys(results if is_source else results[:1], position))
        if not results:
            continue
        quantized = results[0] in variable and _quantizes(op)
        restarts = quantized or _rounds_product(op, products)
        is_product = op.operation.name in _PRODUCTS and results[0] in variable
        if is_product or (op.operation.name in _BESIDE and not products.isdisjoint(op.operands)):
            products.add(results[0])
        if len(op.regions):
            name = reading.node_name(op)
            segments += [Segment(name, (y,), claim(y)) for y in results if y in outputs]
        elif restarts or results[0] in outputs:
            name = reading.node_name(op)
            segments.append(Segment(name, results, claim(results[0]), quantized, restarts))
    return segments


def _rounds_product(op: ir.OpView, products: set[ir.Value]) -> bool:
    """Sums differ in their last bits, so this rounding may differ by a step, as a code may."""
    if op.operation.name != "qnn.cast" or op.operands[0] not in products:
        return False
    return reading.dtype_of(op.results[0].type).name in ("float16", "bfloat16")


def _quantizes(op: ir.OpView) -> bool:
    if op.operation.name == "qnn.requantize":  # to i32, it only rescales inside a segment
        return reading.dtype_of(op.results[0].type).itemsize < 4
    return op.operation.name in ("qnn.quantize", "qnn.dynamic_quantize")


def name_values(module: ir.Module, values: Iterable[ir.Value]) -> dict[str, ir.Value]:
    """Names for `values` that clash with none of the module's inputs."""
    taken = reading.inputs_of(reading.main_function(module))
    stem = "value"
    while any(name.startswith(stem) for name in taken):
        stem += "_"
    return {f"{stem}{index}": value for index, value in enumerate(dict.fromkeys(values))}


def rewire(
    module: ir.Module,
    outputs: Mapping[str, ir.Value],
    restarts: Mapping[str, ir.Value] | None = None,
) -> ir.Module:
    """A copy of `module`, sharing its weights, that returns any of its values.

    Each of `restarts` becomes a further input, which its users read instead. If it is among
    `outputs` too, it is still computed and returned.
    """
    original = reading.main_function(module)
    with module.context, original.location:
        copy = ir.Module.create()
        function = original.operation.clone(ip=ir.InsertionPoint(copy.body)).opview
        twin = dict(zip(_values(original), _values(function), strict=True))
        body = reading.body_of(function)
        body.operations[len(body.operations) - 1].erase()

        given = {d for argument in body.arguments for d in reading.dimensions(argument.type)}
        symbols = _Symbols(reading.symbols_of(original), given)
        for value in (restarts or {}).values():
            twin[value].replace_all_uses_with(_add_argument(body, twin[value], symbols))
        results = [twin[value] for value in outputs.values()]
        ir.Operation.create("func.return", operands=results, ip=ir.InsertionPoint(body))

        signature = ir.FunctionType.get([a.type for a in body.arguments], [r.type for r in results])
        function.attributes["function_type"] = ir.TypeAttr.get(signature)
        function.attributes["arg_attrs"] = _names([*reading.inputs_of(original), *(restarts or {})])
        function.attributes["res_attrs"] = _names(outputs)
        function.attributes["qnn.symbols"] = ir.ArrayAttr.get(
            [ir.StringAttr.get(name) for name in symbols.names]
        )
    return copy


def _values(function: ir.OpView) -> list[ir.Value]:
    body = reading.body_of(function)
    return [*body.arguments, *(result for op in body.operations for result in op.results)]


def _names(names: Iterable[str]) -> ir.ArrayAttr:
    return ir.ArrayAttr.get([ir.DictAttr.get({"qnn.name": ir.StringAttr.get(n)}) for n in names])


class _Symbols:
    """An argument's dimension cannot be a computed size, so each gets a symbol of its own."""

    def __init__(self, names: list[str], given: set[ir.AffineExpr]) -> None:
        self.names, self._given = names, given
        self._positions: dict[ir.AffineExpr, int] = {}

    def for_argument(self, dimension: ir.AffineExpr) -> ir.AffineExpr:
        if isinstance(dimension, ir.AffineConstantExpr) or dimension in self._given:
            return dimension
        if dimension not in self._positions:
            self._positions[dimension] = len(self.names)
            name = str(dimension)
            while name in self.names:
                name += "'"
            self.names.append(name)
        return ir.AffineSymbolExpr.get(self._positions[dimension])


def _add_argument(body: ir.Block, like: ir.Value, symbols: _Symbols) -> ir.Value:
    """A value with the type of `like` that comes from a new argument."""
    type_, location = like.type, like.owner.location
    dimensions = reading.dimensions(type_)
    declared = [symbols.for_argument(dimension) for dimension in dimensions]
    if declared == dimensions:
        return body.add_argument(type_, location)

    def sizes(expressions: list[ir.AffineExpr]) -> ir.AffineMapAttr:
        return ir.AffineMapAttr.get(ir.AffineMap.get(0, len(symbols.names), expressions))

    shape = [
        d.value if isinstance(d, ir.AffineConstantExpr) else ir.ShapedType.get_dynamic_size()
        for d in declared
    ]
    argument_type = ir.RankedTensorType.get(shape, type_.element_type, sizes(declared))
    whole = {
        "starts": sizes([ir.AffineConstantExpr.get(0)] * type_.rank),
        "steps": ir.DenseI64ArrayAttr.get([1] * type_.rank),
    }
    return ir.Operation.create(
        "qnn.slice",
        [type_],
        [body.add_argument(argument_type, location)],
        whole,
        loc=location,
        ip=ir.InsertionPoint.after(like.owner),
    ).result
