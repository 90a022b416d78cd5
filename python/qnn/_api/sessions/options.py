"""`qnn.SessionOptions` and `qnn.RunOptions`.

Options for ONNX Runtime's allocators, optimizers and logs are kept and have no effect: none of
them changes what a model means.
"""

import enum
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from qnn._frontends.overrides import Overrides
from qnn._runtime.feeds import as_array
from qnn._support.errors import QnnError


class GraphOptimizationLevel(enum.IntEnum):
    __module__ = "qnn"

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    __module__ = "qnn"

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    __module__ = "qnn"

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class MissingEntry(QnnError, RuntimeError):
    """Callers of ONNX Runtime catch RuntimeError to learn that an entry is not set."""


@dataclass(slots=True, kw_only=True, eq=False)
class _Options:
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise MissingEntry(f"the options have no entry {key!r}")
        return self._entries[key]


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions(_Options):
    __module__ = "qnn"

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _overrides: Overrides = field(default_factory=Overrides, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_initializer(self, name: str, value: Any) -> None:
        """Replaces the initializer of that name, in any model that has one."""
        _add_once(self._overrides.shared_initializers, name, value)

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        if len(names) != len(values):
            raise QnnError(f"got {len(values)} values for {len(names)} names; give one for each")
        for name, value in zip(names, values, strict=True):
            _add_once(self._overrides.initializers, name, value)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._overrides.sizes_by_name[name] = _size(name, size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._overrides.sizes_by_denotation[denotation] = _size(denotation, size)

    def add_external_initializers_from_files_in_memory(self, *arguments: object) -> NoReturn:
        raise QnnError(
            "qnn reads external data only from files beside the model; "
            "put it there, or use add_external_initializers"
        )

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise QnnError(
            f"qnn cannot call the operators in {path}; export the model without them, or cut the "
            "graph before them with qnn.compile(..., outputs=)"
        )

    def has_providers(self) -> bool:
        return False


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions(_Options):
    __module__ = "qnn"

    terminate: bool = False
    only_execute_path_to_fetches: bool = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        raise QnnError("qnn has no LoRA adapters; pass the adapter's parameters among the feeds")


def _add_once(arrays: dict[str, Any], name: str, value: object) -> None:
    if name in arrays:
        raise QnnError(f"the options already have a value for the initializer {name!r}")
    arrays[name] = as_array(name, value)


def _size(name: str, size: int) -> int:
    if not hasattr(size, "__index__") or size < 0:
        raise QnnError(f"the size of {name!r} must be a whole number of at least 0, not {size!r}")
    return operator.index(size)
