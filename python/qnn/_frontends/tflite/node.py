"""What an operator's handler sees: its operands, their quantization and its options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qnn._frontends import graph as g
from qnn._frontends.graph.measuring import measure_all
from qnn._frontends.tflite.fixed_point import round_away
from qnn._frontends.tflite.reader import Model
from qnn._frontends.tflite.tensors import TensorInfo
from qnn._support.errors import NeedsValues, QnnError

NO_LIMITS = (None, None)
RELU, RELU_N1_TO_1, RELU6 = (0.0, None), (-1.0, 1.0), (0.0, 6.0)
_FUSED_ACTIVATIONS = {0: NO_LIMITS, 1: RELU, 2: RELU_N1_TO_1, 3: RELU6}

_FLOAT_MAX = float(np.finfo(np.float32).max)
COMPLEX64 = np.dtype(np.complex64)

Limits = tuple[float | None, float | None]


@dataclass(frozen=True)
class Complex:
    real: g.Tensor
    imaginary: g.Tensor

    @property
    def dtype(self) -> g.DType:
        return COMPLEX64


@dataclass(frozen=True)
class Resource:
    """The handle of a variable."""

    container: str
    name: str

    @staticmethod
    def of(options: Mapping[str, Any]) -> Resource:
        return Resource(options.get("Container") or "", options.get("SharedName") or "")


Result: TypeAlias = g.Tensor | Complex | Resource


class Program(Protocol):
    """What a handler may ask of the model around its operator."""

    model: Model
    builder: g.Builder
    variables: dict[Resource, g.Tensor]
    changing: Sequence[Resource]
    depth: int  # how many subgraphs are being called

    def call(self, index: int, arguments: Sequence[Result]) -> list[Result]: ...


@dataclass(frozen=True)
class Encoding:
    """A tensor's type and quantization. Parameters are checked when an operator asks for them."""

    info: TensorInfo

    @property
    def dtype(self) -> g.DType:
        return self.info.dtype

    @property
    def holds_bytes(self) -> bool:
        return self.dtype in (g.I8, g.U8)

    @property
    def is_quantized(self) -> bool:
        """int16 without a scale is a plain integer."""
        return self.holds_bytes or (self.dtype == g.I16 and self.info.scales.size > 0)

    @property
    def scales(self) -> NDArray[np.float32]:
        """One scale, or one for each channel. A channel of zero weights may have a zero scale."""
        scales = self.info.scales
        if self.info.blocks is not None:
            raise self._invalid("has scales per block, which only float layers take")
        if scales.size == 0:
            raise self._invalid(f"is {self.dtype} but has no scale")
        if not (np.isfinite(scales) & (scales >= 0)).all():
            raise self._invalid("has a scale that is negative or not finite")
        return scales

    @property
    def zero_points(self) -> NDArray[Any]:
        if not g.is_integer(self.dtype):
            raise self._invalid(f"is {self.dtype} where codes are needed")
        zero_points, limits = self.info.zero_points, np.iinfo(self.dtype)
        if zero_points.size not in (1, self.scales.size):
            raise self._invalid(f"has {self.scales.size} scales but {zero_points.size} zero points")
        if zero_points.min() < limits.min or zero_points.max() > limits.max:
            raise self._invalid(f"has a zero point outside the range of {self.dtype}")
        return zero_points.astype(self.dtype)

    @property
    def scale(self) -> np.float32:
        if self.scales.size != 1:
            raise self._invalid(f"has {self.scales.size} scales where one is needed")
        if self.scales[0] == 0:
            raise self._invalid("has a scale of zero")
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        if (self.zero_points != self.zero_points[0]).any():
            raise self._invalid("has several zero points where one is needed")
        return int(self.zero_points[0])

    def channel_scales(self, axis: int) -> NDArray[np.float32]:
        """`scales`, for weights whose output channels lie along `axis`."""
        channels = self.info.shape[axis] if axis < len(self.info.shape) else 1
        if self.scales.size > 1 and (self.info.axis, self.scales.size) != (axis, channels):
            raise self._invalid(
                f"has {self.scales.size} scales along axis {self.info.axis}, "
                f"but {channels} output channels along axis {axis}"
            )
        return self.scales

    def bounds(self, limits: Limits = NO_LIMITS) -> tuple[int, int]:
        """The codes that stand for real `limits`, within the range of the type."""
        lowest, highest = int(np.iinfo(self.dtype).min), int(np.iinfo(self.dtype).max)

        def code(limit: float) -> int:
            steps = round_away(np.float32(limit) / self.scale)
            return int(np.clip(steps + self.zero_point, lowest, highest))

        low, high = limits
        return lowest if low is None else code(low), highest if high is None else code(high)

    def _invalid(self, fault: str) -> QnnError:
        return QnnError(f"tensor {self.info.name!r} {fault}; quantize or convert the model again")


@dataclass(frozen=True)
class Value(Encoding):
    content: Result
    block_scales: g.Tensor | None = None

    @property
    def tensor(self) -> g.Tensor:
        if not isinstance(self.content, g.Tensor):
            raise QnnError(
                f"tensor {self.info.name!r} has the type {self.info.type_name}, which is not "
                "supported here; use one that holds real numbers"
            )
        return self.content

    @property
    def centered(self) -> g.Tensor:
        """The codes less their zero point, as int32."""
        wide = self.tensor.cast(g.I32)
        return wide - self.zero_point if self.zero_point else wide


@dataclass(frozen=True)
class Node:
    program: Program
    kind: str
    operands: Sequence[Value | None]
    outputs: Sequence[Encoding]
    intermediates: Sequence[Encoding]
    options: dict[str, Any]
    # What a recurrent operator leaves in its state tensors, by their places among its inputs.
    new_states: dict[int, g.Tensor] = field(default_factory=dict)

    @property
    def builder(self) -> g.Builder:
        return self.program.builder

    @property
    def output(self) -> Encoding:
        if not self.outputs:
            raise QnnError("it has no output; the file is probably corrupt")
        return self.outputs[0]

    @property
    def inputs(self) -> list[Value]:
        return [self.input(index) for index in range(len(self.operands))]

    def optional(self, index: int) -> Value | None:
        return self.operands[index] if index < len(self.operands) else None

    def input(self, index: int, rank: int | None = None) -> Value:
        value = self.optional(index)
        if value is None:
            raise QnnError(f"input {index} is missing; the file is probably corrupt")
        if rank is not None and value.tensor.rank != rank:
            raise QnnError(f"input {index} must have rank {rank}, got {value.tensor}")
        return value

    def tensor(self, index: int, rank: int | None = None) -> g.Tensor:
        return self.input(index, rank).tensor

    def sizes(self, index: int, count: int | None = None) -> list[g.Size]:
        """The elements of an input that decides a shape. They may depend on symbolic sizes."""
        tensor, what = self._integers(index, count), f"input {index}"
        if self.program.depth and tensor.is_data:
            return measure_all(tensor, what)
        try:
            return self.builder.evaluate_sizes(tensor, what)
        except NeedsValues as need:
            # A model is specialized for inputs that are sizes, but not for each image or state.
            inputs = [self.builder.inputs[name] for name in need.names]
            if not self.program.changing and all(x.dtype in (g.I32, g.I64) for x in inputs):
                raise
        return measure_all(tensor, what)

    def integers(self, index: int, count: int | None = None) -> list[int]:
        sizes = self.builder.evaluate_sizes(self._integers(index, count), f"input {index}")
        return [int(size) for size in sizes]

    def _integers(self, index: int, count: int | None) -> g.Tensor:
        tensor = self.tensor(index)
        if not g.is_integer(tensor.dtype) or count not in (None, tensor.size):
            raise QnnError(f"input {index} must hold {count or 'only'} integers, got {tensor}")
        return tensor

    def option(self, name: str, default: Any = 0) -> Any:
        return self.options.get(name, default)

    def subgraph(self, role: str) -> int:
        if f"{role}SubgraphIndex" not in self.options:
            raise QnnError("its options are missing; the file is probably corrupt")
        return self.options[f"{role}SubgraphIndex"]

    @property
    def activation(self) -> Limits:
        code = self.option("FusedActivationFunction")
        if code not in _FUSED_ACTIVATIONS:
            raise QnnError(f"fused activation {code} is not supported; only the ReLUs are")
        return _FUSED_ACTIVATIONS[code]

    def activate(self, result: g.Tensor) -> g.Tensor:
        """Applies the fused activation to a result that already has the output's encoding."""
        low, high = self.activation
        if result.dtype == g.F32:  # without a limit, TFLite still clamps to the finite numbers
            low, high = -_FLOAT_MAX if low is None else low, high or _FLOAT_MAX
            # Each of these is one x86 instruction, where `max` and `min` take several.
            result = g.where(result < low, low, result)
            return g.where(result > high, high, result)
        if self.activation == NO_LIMITS:
            return result
        if not self.output.is_quantized:
            return g.clip(result, low, high)
        self.require_same_type(self.input(0))
        return g.clip(result, *self.output.bounds(self.activation))

    def require_same_type(self, *values: Value) -> None:
        for value in values:
            if value.dtype != self.output.dtype:
                raise QnnError(
                    f"it is not supported from {value.dtype} ({value.info.name!r}) "
                    f"to {self.output.dtype}; convert the model to int8 or float32"
                )
