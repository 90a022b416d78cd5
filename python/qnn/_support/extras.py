"""Libraries that only some uses need."""

import importlib
from types import ModuleType

from qnn._support.errors import QnnError


def optional_module(name: str, package: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise QnnError(f"reading {purpose} needs a library: pip install {package}") from None
