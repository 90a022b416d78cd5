"""MLIR's bindings look here for the dialects to load into every context."""

from ._qnn import register_dialects

# A context's worker threads would not survive a fork.
disable_multithreading = True

__all__ = ["disable_multithreading", "register_dialects"]
