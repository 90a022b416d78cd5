"""ONNX Runtime's module-level functions, and its execution providers."""

import warnings
from collections.abc import Sequence
from typing import Any

from qnn._support.errors import QnnError

CPU_PROVIDER = "CPUExecutionProvider"

Providers = Sequence[str | tuple[str, dict[Any, Any]]]


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """qnn keeps no log."""


def set_default_logger_verbosity(level: int) -> None:
    """qnn keeps no log."""


def disable_telemetry_events() -> None:
    """qnn sends none."""


def warn_of_other_providers(providers: Providers | None) -> None:
    """As in ONNX Runtime, the CPU stands in for a provider that is not available."""
    if isinstance(providers, str):
        raise QnnError(f"providers must be a list or None; write [{providers!r}]")
    for provider in providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if name != CPU_PROVIDER:
            warnings.warn(f"qnn has no provider {name!r}, and runs on the CPU", stacklevel=3)
