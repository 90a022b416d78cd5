"""One compiled program in memory, and the path of a call through it."""

import ctypes
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnn import _call
from qnn._runtime import feeds as feeding
from qnn._runtime import loader, sizes
from qnn._runtime.artifact import Artifact
from qnn._runtime.executor import REQUIREMENT_FAILED, STEP_FAILED, Executor, Failure
from qnn._runtime.feeds import Array, format_shape
from qnn._runtime.outputs import SMALLEST_REUSED, OutputMemory
from qnn._runtime.pages import Pages
from qnn._support.errors import QnnError, TensorSpec, UnmetAssumption

Shape = tuple[int, ...]

TABLE_HEADER_WORDS = 6
_REMEMBERED_SHAPES = 512


class Geometry(NamedTuple):
    """What follows from the shapes of the inputs."""

    sizes: NDArray[np.int64]
    outputs: list[tuple[Shape, np.dtype[Any]]]
    empty: Callable[[Shape, np.dtype[Any]], Array]


class Program:
    def __init__(self, artifact: Artifact, executor: Executor) -> None:
        self.description = description = artifact.description
        self.inputs = tuple(port.spec(description.symbols) for port in description.inputs)
        self.outputs = tuple(port.spec(description.symbols) for port in description.outputs)
        self._input_types = {spec.name: spec.dtype for spec in self.inputs}
        self._output_names = [spec.name for spec in self.outputs]
        self._geometries: dict[tuple[Shape, ...], Geometry] = {}
        self._output_memory = OutputMemory(len(self.outputs))

        self._executor = executor
        self._image = loader.load(artifact.objects)
        self.kernels_address = self._image.symbols["qnn_kernels"]
        self.plan_address = self._image.symbols["qnn_plan"]
        self.table = _copy_table(self._image.symbols["qnn_program"])
        self._weights: object = artifact.weights
        self.weights_address = artifact.weights.address
        self._struct = (ctypes.c_void_p * 4)(
            self.table.ctypes.data, self.kernels_address, self.plan_address, self.weights_address
        )
        self._addresses = (executor.run_address, executor.address, ctypes.addressof(self._struct))

    def run(
        self, feeds: Mapping[str, object], timestamps: NDArray[np.int64] | None = None
    ) -> dict[str, Array]:
        inputs, geometry = self.prepare(feeds)
        try:
            outputs = [geometry.empty(shape, dtype) for shape, dtype in geometry.outputs]
        except (MemoryError, ValueError):
            raise self._out_of_memory([array.shape for array in inputs]) from None
        failure = _call.run(self._addresses, geometry.sizes, inputs, outputs, timestamps)
        if failure is not None:
            raise self.explain(failure, [array.shape for array in inputs])
        return dict(zip(self._output_names, outputs))  # noqa: B905 (a keyword is slow here)

    def prepare(self, feeds: Mapping[str, object]) -> tuple[list[Array], Geometry]:
        """The checked inputs, in order, and their geometry."""
        types = self._input_types
        if type(feeds) is not dict or feeds.keys() != types.keys():
            feeding.check_names(feeds, types)
        inputs = []
        shapes = []
        for name, dtype in types.items():
            array = feeds[name]
            if not (
                type(array) is np.ndarray
                and array.dtype == dtype
                and (flags := array.flags).c_contiguous
                and flags.aligned
            ):
                array = feeding.convert(name, array, dtype)
            inputs.append(array)
            shapes.append(array.shape)
        return inputs, self._geometries.get(tuple(shapes)) or self._work_out_geometry(shapes)

    def steps(self) -> list[tuple[int, NDArray[np.int64]]]:
        """Each step's kernel, and its (base, offset) bindings as a view of the table."""
        steps = []
        position = TABLE_HEADER_WORDS
        for _ in self.description.steps:
            kernel, count = self.table[position : position + 2].tolist()
            steps.append((kernel, self.table[position + 2 :][: 2 * count].reshape(count, 2)))
            position += 2 + 2 * count
        return steps

    def move_weights(self, pieces: list[Pages]) -> None:
        """Read each constant from the matching piece instead of the artifact. Before any call."""
        starts = np.array(self.description.weight_offsets, np.int64)
        moves = np.array([piece.address - self.weights_address for piece in pieces]) - starts
        for _, bindings in self.steps() if pieces else ():
            is_weight = bindings[:, 0] == 0
            offsets = bindings[is_weight, 1]
            bindings[is_weight, 1] += moves[np.searchsorted(starts, offsets, "right") - 1]
        self._weights = pieces

    def explain(self, failure: Failure, shapes: list[Shape]) -> QnnError:
        status, step_index, detail = failure
        if status == REQUIREMENT_FAILED:
            requirement = self.description.requirements[detail - 1]
            kind = UnmetAssumption if requirement in self.description.assumptions else QnnError
            return kind(f"{requirement}; got {_list_inputs(self.inputs, shapes)}")
        if status == STEP_FAILED:
            return QnnError(self.description.steps[step_index].message(detail - 1))
        return self._out_of_memory(shapes)

    def _out_of_memory(self, shapes: list[Shape]) -> QnnError:
        return QnnError(f"not enough memory to run with {_list_inputs(self.inputs, shapes)}")

    def _work_out_geometry(self, shapes: list[Shape]) -> Geometry:
        bound = feeding.bind_symbols(self.inputs, shapes)
        values = [bound.get(symbol, 0) for symbol in self.description.symbols]
        size_array = np.array(values, np.int64)
        failure = self._executor.check(ctypes.addressof(self._struct), size_array)
        if failure is not None:
            raise self.explain(failure, shapes)
        outputs = [
            (tuple(sizes.evaluate(size, values) for size in port.shape), spec.dtype)
            for port, spec in zip(self.description.outputs, self.outputs, strict=True)
        ]
        if len(self._geometries) >= _REMEMBERED_SHAPES:
            self._geometries.clear()
        large = any(math.prod(shape) * kind.itemsize >= SMALLEST_REUSED for shape, kind in outputs)
        empty = self._output_memory.empty if large else np.empty
        geometry = self._geometries[tuple(shapes)] = Geometry(size_array, outputs, empty)
        return geometry


def _copy_table(address: int) -> NDArray[np.int64]:
    words = ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))
    length = TABLE_HEADER_WORDS
    for _ in range(words[4]):
        length += 2 + 2 * words[length + 1]
    return np.frombuffer(bytearray(ctypes.string_at(address, 8 * length)), np.int64)


def _list_inputs(specs: tuple[TensorSpec, ...], shapes: list[Shape]) -> str:
    """The inputs whose shapes vary, and the sizes that they give to the symbols."""
    varying = [
        f"{spec.name!r} of shape {format_shape(shape)}"
        for spec, shape in zip(specs, shapes, strict=True)
        if spec.shape != shape
    ]
    if not varying:
        return "the shapes that the model was compiled for"
    symbols = feeding.bind_symbols(specs, shapes)
    values = ", ".join(f"{symbol} = {size}" for symbol, size in symbols.items())
    return f"{', '.join(varying)}, so {values}"
