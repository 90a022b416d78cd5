"""One compiled program in memory, and the path of a call through it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnn import _call
from qnn._runtime import feeds as feeding
from qnn._runtime import loader
from qnn._runtime.artifact import Artifact
from qnn._runtime.feeds import Array, format_shape
from qnn._runtime.outputs import SMALLEST_REUSED, OutputMemory
from qnn._runtime.pages import Pages
from qnn._runtime.table import Status, Table
from qnn._runtime.wiring import route_of
from qnn._support import host
from qnn._support.errors import QnnError, TensorSpec, UnmetAssumption

Shape = tuple[int, ...]
# A status other than OK, the step, and the index of the message or of the step's error.
Failure = tuple[int, int, int]


class Program:
    """Calls take a `cache` from `new_cache`, or None.

    With one, the inputs and outputs in `kept` stay inside it, and only their shapes come and go.
    """

    def __init__(self, artifact: Artifact, executor: object) -> None:
        self.description = description = artifact.description
        self.inputs = tuple(port.spec(description.symbols) for port in description.inputs)
        self.outputs = tuple(port.spec(description.symbols) for port in description.outputs)
        self._input_types = {spec.name: spec.dtype for spec in self.inputs}
        self._output_names = [spec.name for spec in self.outputs]
        self._route = route_of(self.inputs, self.outputs, {})

        self.table = Table(artifact.table)
        self.kept = {
            spec.name: self._output_names[port.kept - len(self.inputs)]
            for spec, port in zip(self.inputs, self.table.ports(), strict=False)
            if port.kept >= 0
        }
        image = loader.load(artifact.objects)
        self.kernels_address = image.symbols["qnn_kernels"]
        self.plan_address = image.symbols.get("qnn_plan", 0)
        self.weights_address = artifact.weights.address
        self._weights = [artifact.weights]
        table_address = self.table.words.ctypes.data
        try:
            self.native = _call.program(
                executor,
                (table_address, self.kernels_address, self.plan_address, self.weights_address),
                (self.table, image, self._weights),
                host.memory_bytes(),
                tuple(spec.dtype for spec in self.outputs),
                (np.empty, OutputMemory(len(self.outputs)).empty, SMALLEST_REUSED),
            )
        except ValueError as error:
            raise QnnError(f"cannot load the model: {error}") from None

    def run(
        self,
        feeds: Mapping[str, object],
        cache: object = None,
        profile: NDArray[np.int64] | None = None,
    ) -> dict[str, Array]:
        """Each step adds its nanoseconds, runs and multiply-accumulates to a row of `profile`."""
        quick = _call.step(self.native, self._route, feeds, [], cache, profile)
        if type(quick) is dict:
            return quick
        inputs = self._gather(feeds, cache)
        outcome = quick if type(quick) is tuple else _call.run(self.native, inputs, cache, profile)
        if isinstance(outcome, tuple):
            raise self.explain(outcome, inputs)
        return dict(zip(self._output_names, outcome))  # noqa: B905 (a keyword is slow here)

    def prepare(self, feeds: Mapping[str, object], cache: object = None) -> list[Array]:
        """The inputs in order, once they have passed all checks that precede the first step."""
        inputs = self._gather(feeds, cache)
        if failure := _call.check(self.native, inputs, cache):
            raise self.explain(failure, inputs)
        return inputs

    def new_cache(self) -> object:
        return _call.cache(self.native)

    def move_weights(self, pieces: list[Pages]) -> None:
        """Read each constant from the matching piece instead of the artifact. Before any call."""
        if pieces:
            starts = np.array(self.description.weight_offsets, np.int64)
            moves = np.array([piece.address - self.weights_address for piece in pieces]) - starts
            bindings = self.table.bindings()
            is_weight = bindings[:, 0] == 0
            piece_of = np.searchsorted(starts, bindings[is_weight, 1], "right") - 1
            bindings[is_weight, 1] += moves[piece_of]
        self._weights[:] = pieces

    def explain(self, failure: Failure, inputs: list[Any]) -> QnnError:
        status, step, message = failure
        if status == Status.STEP_FAILED:
            return QnnError(self.description.steps[step].message(message))
        shapes = [value if isinstance(value, tuple) else value.shape for value in inputs]
        try:
            listing = _list_inputs(self.inputs, shapes)
        except QnnError as wrong_shape:
            return wrong_shape
        if status == Status.OUT_OF_MEMORY:
            return QnnError(f"not enough memory to run with {listing}")
        kind = UnmetAssumption if status == Status.UNMET_ASSUMPTION else QnnError
        return kind(f"{self.description.messages[message]}; got {listing}")

    def _gather(self, feeds: Mapping[str, object], cache: object) -> list[Any]:
        types = self._input_types
        if type(feeds) is not dict or feeds.keys() != types.keys():
            self._check_names(feeds)
        inputs = []
        for name, dtype in types.items():
            array = feeds[name]
            if not (
                type(array) is np.ndarray
                and array.dtype == dtype
                and (flags := array.flags).c_contiguous
                and flags.aligned
            ) and (cache is None or name not in self.kept):
                array = feeding.convert(name, array, dtype)
            inputs.append(array)
        return inputs

    def _check_names(self, feeds: Mapping[str, object]) -> None:
        for variable in self.description.variables if isinstance(feeds, Mapping) else ():
            if variable.input not in feeds:
                raise QnnError(
                    f"the model keeps state from call to call in the variable {variable.input!r}; "
                    "run it through model.stream(), or feed each variable as an input"
                )
        feeding.check_names(feeds, self._input_types)


def _list_inputs(specs: tuple[TensorSpec, ...], shapes: list[Shape]) -> str:
    """The inputs whose shapes vary, and the sizes that they give to the symbols."""
    symbols = feeding.bind_symbols(specs, shapes)
    varying = [
        f"{spec.name!r} of shape {format_shape(shape)}"
        for spec, shape in zip(specs, shapes, strict=True)
        if spec.shape != shape
    ]
    if not varying:
        return "the shapes that the model was compiled for"
    values = ", ".join(f"{symbol} = {size}" for symbol, size in symbols.items())
    return f"{', '.join(varying)}, so {values}"
