"""The table of operators that have a converter."""

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from qnn._frontends.graph import Tensor
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.values import AnyList, Value
from qnn._support.errors import QnnError

MICROSOFT = "com.microsoft"
CHANNELS_LAST = "com.ms.internal.nhwc"
BLOCKED = "com.microsoft.nchwc"

Results: TypeAlias = Value | Sequence[Value | None]
_Function = TypeVar("_Function", bound=Callable[..., Results])


def _check_kind(index: int, parameter: inspect.Parameter, value: Value | None) -> None:
    annotation = str(parameter.annotation)
    if value is None or "Absent" in annotation:
        return
    takes_list = "TensorList" in annotation
    if not isinstance(value, AnyList if takes_list else Tensor):
        kind = "a sequence" if takes_list else "a tensor"
        raise QnnError(f"input {index} ({parameter.name}) must be {kind}")


class UseFunctionBody(Exception):
    """A converter raises this to leave a node to the body that ONNX defines for it."""


@dataclass(frozen=True)
class Converter:
    since: int
    function: Callable[..., Results]
    note: str

    @functools.cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[1:]

    def __call__(self, node: Node, inputs: Sequence[Value | None]) -> list[Value | None]:
        """Checks the inputs against the function's signature, then calls it."""
        given = list(inputs)
        while given and given[-1] is None:
            given.pop()
        fixed = [p for p in self._parameters if p.kind is not p.VAR_POSITIONAL]
        rest = self._parameters[len(fixed) :]
        if len(given) > len(fixed) and not rest:
            raise QnnError(f"takes at most {len(fixed)} inputs, got {len(given)}")
        given += [None] * (len(fixed) - len(given))
        for index, tensor in enumerate(given):
            parameter = fixed[index] if index < len(fixed) else rest[0]
            if tensor is None and "None" not in str(parameter.annotation):
                raise QnnError(f"input {index} ({parameter.name}) is missing")
            _check_kind(index, parameter, tensor)
        results = self.function(node, *given)
        return [results] if isinstance(results, Value) else list(results)


_CONVERTERS: dict[tuple[str, str], list[Converter]] = {}


def onnx_op(
    *op_types: str, since: int = 1, domain: str = "", note: str = ""
) -> Callable[[_Function], _Function]:
    """Registers `function(node, *inputs)`. An input annotated `Tensor | None` is optional.

    The function returns a tensor, or a sequence in which unwanted outputs may be None or left off.
    `note` states its limits, for the manual.
    """

    def register(function: _Function) -> _Function:
        for op_type in op_types:
            entries = _CONVERTERS.setdefault((domain, op_type), [])
            assert all(entry.since != since for entry in entries), f"{op_type} is registered twice"
            entries.append(Converter(since, function, note))
            entries.sort(key=lambda entry: entry.since)
        return function

    return register


@functools.cache
def converters() -> Mapping[tuple[str, str], Sequence[Converter]]:
    """Every converter by domain and operator, oldest first."""
    package = importlib.import_module("qnn._frontends.onnx.ops")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return _CONVERTERS


def find_converter(domain: str, op_type: str, opset: int) -> Converter | None:
    """The newest converter that is no later than `opset`."""
    entries = converters().get((domain, op_type), ())
    return next((entry for entry in reversed(entries) if entry.since <= opset), None)
