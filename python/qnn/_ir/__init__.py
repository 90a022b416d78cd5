"""MLIR's bindings, and the qnn dialect as Python values."""
