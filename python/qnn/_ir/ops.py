"""The generated builders and enums of the qnn dialect, by the names that its IR uses."""

import functools
import inspect
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

from qnn._ir.native import ir
from qnn._mlir.dialects import func
from qnn._mlir.dialects import qnn as generated

__all__ = ["OPS", "case_of", "create", "enum_of", "func", "generated"]

OPS: dict[str, Any] = {
    view.OPERATION_NAME.removeprefix("qnn."): view
    for view in vars(generated).values()
    if hasattr(view, "OPERATION_NAME") and issubclass(view, ir.OpView)
}


@ir.register_attribute_builder("Qnn_Sizes")
def _sizes_attribute(sizes: Sequence[int] | ir.AffineMap, context: ir.Context) -> ir.Attribute:
    if isinstance(sizes, ir.AffineMap):
        return ir.AffineMapAttr.get(sizes)
    return ir.DenseI64ArrayAttr.get(sizes, context=context)


def enum_of(op: str, attribute: str) -> type[IntEnum] | None:
    """The enum that an attribute holds, if any. A case's `str` is its spelling in the IR."""
    function = generated.SizeFunction if op == "define" else generated.Function
    known = {"rounding": generated.Rounding, "combiner": generated.Combiner, "function": function}
    return known.get(attribute)


@functools.cache
def case_of(op: str, attribute: str, spelling: str) -> IntEnum:
    return {str(case): case for case in enum_of(op, attribute) or ()}[spelling]


@functools.cache
def _parameters(view: Any) -> tuple[list[str], str]:
    """What a builder calls its operands and its result types. Only attributes have setters."""
    names = list(inspect.signature(view.__init__).parameters)[1:]
    results = "results" if "results" in names else names[0]
    readable = [name for name in names if isinstance(vars(view).get(name), property)]
    return [name for name in readable if name != results and not vars(view)[name].fset], results


def create(
    name: str, operands: Sequence[ir.Value], types: Sequence[ir.Type], attributes: Mapping[str, Any]
) -> ir.OpView:
    """Builds an op that has results and no regions. Enums are given by their spelling."""
    names, results = _parameters(OPS[name])
    arguments: dict[str, Any] = {results: types if results == "results" else types[0]}
    arguments |= {"inputs": operands} if names == ["inputs"] else zip(names, operands, strict=False)
    for key, value in attributes.items():
        arguments[key] = case_of(name, key, value) if isinstance(value, str) else value
    return OPS[name](**arguments)
