"""Marks the inputs and outputs that carry a model's variables from one call to the next."""

from collections.abc import Sequence

from qnn._frontends.graph.dtypes import Array
from qnn._ir import reading
from qnn._ir.native import ir


def mark_variables(module: ir.Module, variables: Sequence[tuple[str, str, Array]]) -> None:
    """Each variable has the name of an input, that of an output, and its first value."""
    if not variables:
        return
    with module.context, ir.Location.unknown():
        entries = [
            {
                "input": ir.StringAttr.get(input_name),
                "output": ir.StringAttr.get(output_name),
                "initial": reading.array_to_constant(initial),
            }
            for input_name, output_name, initial in variables
        ]
        attribute = ir.ArrayAttr.get([ir.DictAttr.get(entry) for entry in entries])
        reading.main_function(module).attributes["qnn.variables"] = attribute
