"""What can be said of a layer without running it: its types, and how it is computed."""

from collections.abc import Collection

import numpy as np

from qnn._ir import reading
from qnn._ir.native import ir
from qnn._tools.explain.codings import Coding, Codings
from qnn._tools.explain.program import (
    PRODUCTS,
    ROUNDINGS,
    VIEWS,
    Array,
    Layer,
    Program,
    is_codes,
    is_real,
    kind_of,
)
from qnn._tools.explain.report import LayerReport, Tensor


def float_products(fused: ir.Module) -> set[str]:
    """The nodes whose products are still in float after the graph passes."""
    return {
        reading.node_name(op)
        for op in reading.body_of(reading.main_function(fused)).operations
        if kind_of(op) in PRODUCTS and is_real(op.operands[0])
    }


class Describer:
    def __init__(
        self, program: Program, codings: Codings, in_float: Collection[str], sizes: list[int]
    ) -> None:
        self._program = program
        self._codings = codings
        self._in_float = in_float
        self._sizes = sizes
        attributes = program.function.attributes
        self._runtime_ranges: set[str] = set()
        if "qnn.runtime_ranges" in attributes:
            self._runtime_ranges = {name.value for name in attributes["qnn.runtime_ranges"]}

    def describe(self, layer: Layer) -> LayerReport:
        made = {value for node in layer.nodes for op in node.ops for value in op.results}
        read = [value for node in layer.nodes for value in node.operands if value not in made]
        # What has fewer dimensions than a matrix is a scale or a range, not an activation.
        read = [value for value in dict.fromkeys(read) if value.type.rank > 1] or read[:1]
        inputs = [self._tensor(value) for value in read]
        reason = None
        if product := layer.main.product:
            if layer.main.name in self._in_float:
                reason = self._why_float(product)
        elif any(is_real(self._stored(value)[0]) for value in read):
            reason = "its input is not quantized"
        elif is_real(layer.result):
            reason = "its result is not quantized"
        arithmetic = "float" if reason else "integer"
        if layer.main.is_conversion:
            arithmetic, reason = "conversion", None
        return LayerReport(
            name=layer.main.name,
            op=_op_name(layer, self._sizes),
            nodes=layer.node_names,
            inputs=inputs,
            weights=self._weights(layer, inputs),
            output=self._tensor(layer.result, follow=False),
            arithmetic=arithmetic,
            reason=reason,
            runtime_range=not self._runtime_ranges.isdisjoint(layer.node_names),
        )

    def _stored(self, value: ir.Value) -> tuple[ir.Value, Coding | None]:
        """The codes behind a dequantized value, and their coding; else the value itself."""
        current = value
        while (op := self._program.definition(current)) is not None:
            if kind_of(op) == "dequantize" and is_codes(op.operands[0]):
                return op.operands[0], Coding.of(op)
            if kind_of(op) not in (*VIEWS, "pad", "cast"):
                break
            current = op.operands[0]
        return value, self._codings.find(value)

    def _tensor(self, value: ir.Value, follow: bool = True) -> Tensor:
        value, coding = self._stored(value) if follow else (value, self._codings.find(value))
        dtype = reading.dtype_of(value.type).name
        if coding is None:
            return Tensor(dtype)
        if not self._program.variables.isdisjoint(coding.values):
            return Tensor(dtype, "run time")
        granularity = "block" if coding.block_size else "channel"
        scale, zero_point = coding.resolve({v: self._constant(v) for v in coding.values})
        granularity = "tensor" if coding.is_per_tensor else granularity
        return Tensor(dtype, granularity, _extremes(scale), _extremes(zero_point))

    def _constant(self, value: ir.Value) -> Array:
        return self._program.evaluate(value, {}, self._sizes)

    def _weights(self, layer: Layer, inputs: list[Tensor]) -> Tensor | None:
        product = layer.main.product
        if product is None:
            return self._table(layer)
        if product.operands[1] in self._program.variables:
            return None
        if kind_of(product) == "block_matmul":
            ranges = (
                None if value in self._program.variables else _extremes(self._constant(value))
                for value in list(product.operands)[2:4]
            )
            return Tensor(f"uint{product.attributes['bits'].value}", "block", *ranges)
        weights = self._tensor(product.operands[1])
        if weights.scale is None and len(product.operands) == 4:
            weights.zero_point = _extremes(self._constant(product.operands[3]))
            if (scale := self._implied_scale(layer, product, inputs)) is not None:
                weights.scale = _extremes(scale)
                weights.granularity = "channel" if np.ptp(scale) else "tensor"
        return weights

    def _table(self, layer: Layer) -> Tensor | None:
        """The codes of an embedding table in blocks, whose rows one node looks up and widens."""
        ops = {kind_of(op): op for op in layer.main.ops}
        if {"gather", "dequantize"} <= ops.keys() and Coding.of(ops["dequantize"]).block_size:
            return Tensor(reading.dtype_of(ops["dequantize"].operands[0].type).name, "block")
        return None

    def _implied_scale(
        self, layer: Layer, product: ir.OpView, inputs: list[Tensor]
    ) -> Array | None:
        """An integer product's weight scale, out of the factor that its sums are multiplied by."""
        sums = set(product.results)
        input_scale = inputs[0].scale if inputs else None
        for op in (op for node in layer.nodes for op in node.ops):
            if sums.isdisjoint(op.operands):
                continue
            if kind_of(op) not in ("requantize", "dequantize", "mul"):
                sums.update(op.results)
                continue
            factor = op.operands[0] if op.operands[1] in sums else op.operands[1]
            if factor in self._program.variables:
                return self._constant_factor(factor)
            output_scale = self._tensor(layer.result).scale if kind_of(op) == "requantize" else [1]
            if input_scale and input_scale[0] and output_scale:
                return self._constant(factor) * output_scale[0] / input_scale[0]
            break
        return None

    def _constant_factor(self, value: ir.Value) -> Array | None:
        """For a run-time scale times a constant, the constant."""
        op = self._program.definition(value)
        while op is not None and kind_of(op) in VIEWS:
            op = self._program.definition(op.operands[0])
        if op is None or kind_of(op) != "mul":
            return None
        constants = [v for v in op.operands if v not in self._program.variables]
        return self._constant(constants[0]) if constants else None

    def _why_float(self, product: ir.OpView) -> str:
        if kind_of(product) == "attention":
            return "attention has no quantized operands"
        if kind_of(product) == "block_matmul":
            return "int8 activations need accuracy_level=4, integer zero points and no g_idx"
        has_weights = product.operands[1] not in self._program.variables
        roles = ("its input", "its weight tensor" if has_weights else "its second input")
        stored = [self._stored(operand) for operand in list(product.operands)[:2]]
        if all(coding is None for _, coding in stored):
            return "neither operand is quantized"
        for role, (value, coding) in zip(roles, stored, strict=True):
            dtype = reading.dtype_of(value.type).name
            if coding is None:
                return f"{role} is not quantized"
            if dtype not in ("int8", "uint8"):
                return f"{role} is {dtype}, and integer kernels take 8 bits"
            if coding.block_size and not coding.is_per_tensor:
                return f"{role} has a scale per block"
            if not isinstance(coding.scale, np.ndarray) and "f32" not in str(coding.scale.type):
                return f"{role} has a {reading.dtype_of(coding.scale.type).name} scale"
        for side, role in enumerate(roles):
            if self._scales_vary_in_sum(product, side):
                return f"{role} has scales that vary along the values being summed"
        return "the compiler has no integer kernel for this form, or its sums could overflow"

    def _scales_vary_in_sum(self, product: ir.OpView, side: int) -> bool:
        """Sends each element's scale, in place of the element, on its way to the product."""
        operand = product.operands[side]
        codes, coding = self._stored(operand)
        if coding is None or coding.is_per_tensor:
            return False
        if not self._program.variables.isdisjoint(coding.values):
            return False
        ones = np.ones(reading.shape_of(codes.type, self._sizes), np.float32)
        scales = ones * coding.parameters(ones, {v: self._constant(v) for v in coding.values})[0]
        value, op = operand, self._program.definition(operand)
        while op is not None and kind_of(op) != "dequantize":
            value = op.operands[0]
            op = self._program.definition(value)
        known = {value: scales.astype(reading.dtype_of(value.type))}
        scales = self._program.evaluate(operand, known, self._sizes)
        summed: tuple[int, ...] = (-1 - side,)
        if kind_of(product) == "conv":
            summed = tuple(range(1, scales.ndim))
        return bool(scales.size and np.ptp(scales, axis=summed).any())


def _extremes(array: Array) -> list[float] | None:
    values = array.astype(np.float64)
    return [float(values.min()), float(values.max())] if values.size else None


def _op_name(layer: Layer, sizes: list[int]) -> str:
    node = layer.main
    if product := node.product:
        return kind_of(product).removeprefix("block_")
    if node.is_conversion:
        return "quantize" if is_codes(layer.result) else "convert"
    attributes = [(kind_of(op), reading.attributes_of(op, sizes)) for op in node.ops]
    kinds = {found.get("function", kind): found for kind, found in attributes}
    if "pool" in kinds:
        return "max pool" if kinds["pool"]["combiner"] == "max" else "avg pool"
    if "reduce" in kinds:
        return "softmax" if "exp" in kinds else "norm" if "sqrt" in kinds else "reduce"
    notable = ("concat", "gather", "scatter", "argsort", "cumsum", "pad")
    computed = kinds.keys() - {*VIEWS, *ROUNDINGS, "dequantize", "cast"}
    return next((kind for kind in notable if kind in kinds), None) or (
        computed.pop() if len(computed) == 1 else "elementwise"
    )
