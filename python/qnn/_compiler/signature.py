"""Reads what a model takes and gives from the attributes of its function, or of its program."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from qnn._ir import reading
from qnn._ir.metadata import text_of
from qnn._ir.native import constant_bytes, ir
from qnn._runtime.artifact import Port, Variable
from qnn._runtime.sizes import Size
from qnn._support.errors import QnnError

OPERATIONS = {
    ir.AffineAddExpr: "+",
    ir.AffineMulExpr: "*",
    ir.AffineFloorDivExpr: "floordiv",
    ir.AffineCeilDivExpr: "ceildiv",
    ir.AffineModExpr: "mod",
}


def read_ports(function: ir.OpView) -> tuple[list[Port], list[Port]]:
    signature = function.attributes["function_type"].value
    inputs = _ports(function, "arg_attrs", signature.inputs, "input")
    names = [port.name for port in inputs]
    for name in names:
        if names.count(name) > 1:
            raise QnnError(f"two inputs are named {name!r}; rename one")
    return inputs, _ports(function, "res_attrs", signature.results, "output")


def _ports(function: ir.OpView, key: str, types: Sequence[ir.Type], role: str) -> list[Port]:
    listed = list(function.attributes[key]) if key in function.attributes else [{}] * len(types)
    ports = []
    for index, (attributes, type_) in enumerate(zip(listed, types, strict=True)):
        name = f"{role}{index}"
        if "qnn.name" in attributes:
            name = text_of(attributes["qnn.name"], "qnn.name")
        if not isinstance(type_, ir.RankedTensorType) or not (
            type_.has_static_shape or isinstance(type_.encoding, ir.AffineMapAttr)
        ):
            raise QnnError(
                f"{role} {name!r} has type {type_}; it must be a tensor whose shape is static or "
                "spelled out in its encoding"
            )
        shape = [read_size(dimension) for dimension in reading.dimensions(type_)]
        ports.append(Port(name, reading.dtype_of(type_).name, shape))
    return ports


def read_size(expression: ir.AffineExpr) -> Size:
    if isinstance(expression, ir.AffineConstantExpr):
        return int(expression.value)
    if isinstance(expression, ir.AffineSymbolExpr):
        return ["symbol", int(expression.position)]
    if type(expression) not in OPERATIONS:
        raise QnnError(f"the size {expression} is not an expression in the model's symbols")
    return [OPERATIONS[type(expression)], read_size(expression.lhs), read_size(expression.rhs)]


def items_of(attributes: Any, key: str) -> list[Any]:
    if key not in attributes:
        return []
    if not isinstance(attributes[key], ir.ArrayAttr):
        raise QnnError(f"{key} must be an array, not {attributes[key]}")
    return list(attributes[key])


def strings_of(attributes: Any, key: str) -> list[str]:
    return [text_of(item, key) for item in items_of(attributes, key)]


def name_symbols(listed: list[str], inputs: list[Port]) -> list[str]:
    """A different name for each symbol, because feeds are checked by these names."""
    sizes = [size for port in inputs for size in port.shape if isinstance(size, list)]
    count = max((size[1] + 1 for size in sizes if size[0] == "symbol"), default=0)
    names: list[str] = []
    for name in [*listed, *(f"s{index}" for index in range(len(listed), count))]:
        while name in names:
            name += "'"
        names.append(name)
    return names


def read_variables(attributes: Any, inputs: list[Port], outputs: list[Port]) -> list[Variable]:
    variables = []
    for entry in items_of(attributes, "qnn.variables"):
        try:
            source, result = (text_of(entry[key], "qnn.variables") for key in ("input", "output"))
            (port,) = (port for port in inputs if port.name == source)
            initial, type_ = (
                np.frombuffer(constant_bytes(entry["initial"]), np.uint8),
                entry["initial"].type,
            )
        except (LookupError, TypeError, ValueError):
            port = None
        if (
            port is None
            or all(output.name != result for output in outputs)
            or (reading.dtype_of(type_).name, type_.shape) != (port.dtype, port.shape)
        ):
            raise QnnError(
                f"qnn.variables holds {entry!s:.200}, but each entry needs the names of an input "
                "and an output, and an initial value of the input's type"
            )
        text = base64.b64encode(initial.data).decode() if initial.any() else None
        variables.append(Variable(source, result, text))
    return variables
