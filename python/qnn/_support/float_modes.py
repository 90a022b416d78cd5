"""Keeps the calling thread's floating-point modes from reaching any result."""

import contextlib
import ctypes
from collections.abc import Iterator

import numpy as np

_libm = ctypes.CDLL("libm.so.6")
_FE_DFL_ENV = ctypes.c_void_p(-1)
_Environment = ctypes.c_uint64 * 8  # room for an fenv_t


@contextlib.contextmanager
def default_float_modes() -> Iterator[None]:
    """Rounds to nearest, keeps subnormals and traps nothing, also in threads started inside.

    It serves as a decorator too.
    """
    callers = _Environment()
    _libm.fegetenv(callers)
    try:
        _libm.fesetenv(_FE_DFL_ENV)
        with np.errstate(all="warn", under="ignore"):
            yield
    finally:
        _libm.fesetenv(callers)
