"""Cuts a decoder's logits down to the last token's, so that the passes compute no others."""

from qnn._ir import reading
from qnn._ir.native import ir


def keep_last_position(module: ir.Module, output: str) -> None:
    """Of that output, if there is one, along the second to last axis."""
    function = reading.main_function(module)
    whole = reading.outputs_of(function).get(output)
    if whole is None or whole.type.rank < 2 or whole.type.shape[-2] == 1:
        return
    body, number = reading.body_of(function), list(reading.outputs_of(function)).index(output)
    end = body.operations[len(body.operations) - 1]
    with module.context, ir.Location.name(output), ir.InsertionPoint(end):

        def as_map(sizes: list[ir.AffineExpr]) -> ir.Attribute:
            symbols = len(reading.symbols_of(function))
            return ir.AffineMapAttr.get(ir.AffineMap.get(0, symbols, sizes))

        sizes, shape = reading.dimensions(whole.type), list(whole.type.shape)
        starts = [ir.AffineConstantExpr.get(0)] * len(sizes)
        starts[-2], sizes[-2], shape[-2] = sizes[-2] - 1, ir.AffineConstantExpr.get(1), 1
        encoding = as_map(sizes) if ir.ShapedType.get_dynamic_size() in shape else None
        type_ = ir.RankedTensorType.get(shape, whole.type.element_type, encoding)
        attributes = {"starts": as_map(starts), "steps": ir.DenseI64ArrayAttr.get([1] * len(sizes))}
        end.operands[number] = ir.Operation.create("qnn.slice", [type_], [whole], attributes).result
        signature = ir.FunctionType.get(
            [argument.type for argument in body.arguments], [y.type for y in end.operands]
        )
        function.attributes["function_type"] = ir.TypeAttr.get(signature)
