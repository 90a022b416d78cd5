"""`qnn.lower`."""

from qnn._compiler import codegen, targets, tuning_records
from qnn._frontends.formats import is_module
from qnn._frontends.mlir import copy_module
from qnn._ir.native import ir
from qnn._support.errors import QnnError
from qnn._support.float_modes import default_float_modes


@default_float_modes()
def lower(module: ir.Module, to: str = "linalg", target: str = "host") -> ir.Module:
    """Return a copy of `module`, lowered to the stage "fused", "linalg", "vector" or "llvm".

    "upstream" gives a module of MLIR's own dialects, for other tools.
    """
    if not is_module(module):
        raise QnnError(
            f"qnn.lower takes a module, not {type(module).__name__}; get one from qnn.import_model"
        )
    row = codegen.target_for(module, targets.check_name(target))
    lowered = copy_module(module)
    codegen.lower_in_place(lowered, to, row, tuning_records.load(row.name))
    return lowered
