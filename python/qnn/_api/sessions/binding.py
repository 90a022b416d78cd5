"""`qnn.IOBinding`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

from qnn._api.sessions.descriptions import NodeArg
from qnn._api.sessions.values import ElementType, OrtValue, array_at, require_cpu, store
from qnn._runtime.feeds import Array, as_array
from qnn._support.errors import QnnError


class _Session(Protocol):
    def get_inputs(self) -> list[NodeArg]: ...
    def get_outputs(self) -> list[NodeArg]: ...
    def get_overridable_initializers(self) -> list[NodeArg]: ...


class IOBinding:
    """Inputs and outputs that stay bound from call to call. Each call reads the inputs anew."""

    __module__ = "qnn"

    def __init__(self, session: _Session) -> None:
        self._session = session
        feedable = session.get_inputs() + session.get_overridable_initializers()
        self._input_names = [argument.name for argument in feedable]
        self._output_names = [argument.name for argument in session.get_outputs()]
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, Array | None] = {}  # None where each call makes a new array
        self._results: dict[str, Array] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        _check_name(name, self._input_names, "input")
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, as_array(name, ortvalue))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, shape, element_type))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_cpu(device_type)
        if buffer_ptr is None:
            self._bind_buffer(name, None)
        elif element_type is None or shape is None:
            raise QnnError(f"the buffer for output {name!r} needs an element_type and a shape")
        else:
            self._bind_buffer(name, array_at(buffer_ptr, shape, element_type))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_buffer(name, as_array(name, ortvalue))

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        arrays = {name: self._results.get(name, buffer) for name, buffer in self._buffers.items()}
        if waiting := [name for name, array in arrays.items() if array is None]:
            raise QnnError(f"output {waiting[0]!r} has no value yet; call run_with_iobinding")
        return [OrtValue(array) for array in arrays.values() if array is not None]

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """A CPU has nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """A CPU has nothing to wait for."""

    def _bind_buffer(self, name: str, buffer: Array | None) -> None:
        _check_name(name, self._output_names, "output")
        self._buffers[name] = buffer
        self._results.pop(name, None)

    def _run(self, run: Callable[[list[str], Mapping[str, Any]], list[Array]]) -> None:
        if not self._buffers:
            raise QnnError("no output is bound; call bind_output for each one that you need")
        results = run(list(self._buffers), self._inputs)
        for (name, buffer), result in zip(self._buffers.items(), results, strict=True):
            if buffer is None:
                self._results[name] = result
            else:
                store(name, result, buffer)


def _check_name(name: str, known: Collection[str], role: str) -> None:
    if name not in known:
        listing = ", ".join(map(repr, dict.fromkeys(known)))
        raise QnnError(f"unknown {role} {name!r}. The model's {role}s are: {listing}")
