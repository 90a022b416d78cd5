"""MLIR looks here for the classes of the ops that it hands to Python."""

from ._qnn_enum_gen import *  # noqa: F403
from ._qnn_ops_gen import *  # noqa: F403
