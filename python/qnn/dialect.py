"""Builders for the ops of the qnn dialect, generated from their ODS definitions.

`ir` and `func` are MLIR's own modules. Every `ir.Context()` has the dialect loaded, and
`constant_attr(array, tensor_type)` makes the value of a `constant`.
"""

from qnn._ir.native import ir as ir
from qnn._ir.native import make_constant
from qnn._mlir.dialects import func as func
from qnn._mlir.dialects._qnn_enum_gen import *  # noqa: F403
from qnn._mlir.dialects._qnn_ops_gen import *  # noqa: F403
from qnn._mlir.dialects._qnn_ops_gen import _Dialect as _Dialect

constant_attr = make_constant
