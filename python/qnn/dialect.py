"""Builds and rewrites IR of the qnn dialect from Python.

Each op has a class and a function, generated from its definition: `MatMulOp` and `matmul`. Ops
whose result types follow from their operands take none. `ir`, `func`, `rewrite` and `PassManager`
are MLIR's own, and every `ir.Context()` has qnn's dialects and passes.
"""

from collections.abc import Sequence as _Sequence
from typing import Any as _Any

import numpy as _np
import numpy.typing as _npt

from qnn._ir import reading as _reading
from qnn._ir import writing as _writing
from qnn._mlir import ir as ir
from qnn._mlir import rewrite as rewrite
from qnn._mlir.dialects import func as func
from qnn._mlir.dialects.qnn import *  # noqa: F403
from qnn._mlir.passmanager import PassManager as PassManager


def tensor_type(shape: _Sequence[int | ir.AffineExpr], dtype: _npt.DTypeLike) -> ir.Type:
    """A size is a number, or an expression in symbols such as `ir.AffineSymbolExpr.get(0)`."""
    return _writing.type_of_expressions(shape, dtype)


def constant_attr(array: _npt.ArrayLike, tensor_type: ir.Type | None = None) -> ir.Attribute:
    """The value of a `constant`, with the array's own type or converted to `tensor_type`.

    Floats are rounded to nearest. Another shape, or a value that the type cannot hold, is an error.
    """
    return _writing.constant_by_value(array, tensor_type)


def constant_array(value: ir.Value | ir.Attribute) -> _npt.NDArray[_Any] | None:
    """A copy of the elements of a constant or its attribute. None for a value that is computed."""
    if isinstance(value, ir.Value):
        if not isinstance(value, ir.OpResult) or value.owner.operation.name != "qnn.constant":
            return None
        value = value.owner.attributes["value"]
    return _np.array(_reading.constant_to_array(value))
