"""Makes a model without seeds repeat its random numbers, so that two runs can be compared."""

import numpy as np

from qnn._ir import reading
from qnn._ir.native import ir
from qnn._support.errors import QnnError


def fix_draws(module: ir.Module) -> None:
    draws: list[ir.Operation] = []

    def note(op: ir.Operation) -> ir.WalkResult:
        if op.name == "qnn.draw":
            draws.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(note)
    for seed, draw in enumerate(draws):
        if _is_in_loop(draw):  # which may end only once the numbers change
            raise QnnError(
                f"node {reading.node_name(draw.opview)!r} draws new random numbers in each turn of "
                "a loop, so no two runs can be compared; give it a seed"
            )
        with module.context, draw.location, ir.InsertionPoint(draw):
            value = reading.array_to_constant(np.array(seed, np.int64))
            constant = ir.Operation.create("qnn.constant", [value.type], [], {"value": value})
            attributes = {"symbol": draw.attributes["symbol"], "message": ir.StringAttr.get("")}
            ir.Operation.create("qnn.measure", [], [constant.result], attributes)
        draw.erase()


def _is_in_loop(op: ir.Operation | None) -> bool:
    return op is not None and (op.name == "qnn.loop" or _is_in_loop(op.parent))
