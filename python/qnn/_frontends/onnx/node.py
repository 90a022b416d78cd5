"""One ONNX node, as an operator's converter sees it."""

import builtins
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import onnx
from onnx import AttributeProto

from qnn._frontends.graph import (
    Array,
    Builder,
    DType,
    Size,
    Tensor,
    check_scale,
    check_shape,
    is_integer,
)
from qnn._frontends.onnx.computed import as_size, numbers
from qnn._frontends.onnx.tensors import TensorReader, dtype_of, text
from qnn._frontends.onnx.values import Value
from qnn._support.errors import QnnError

_T = TypeVar("_T")
_REQUIRED: Any = object()


@dataclass(frozen=True)
class Origin:
    """The node that computed a tensor, for converters that treat a chain of nodes as one."""

    node: "Node"
    inputs: Sequence[Any]


@dataclass
class Node:
    """Attribute getters check the type. Without a default, the attribute is required."""

    builder: Builder
    op_type: str
    opset: builtins.int
    input_names: Sequence[str]
    output_names: Sequence[str]
    attributes: Mapping[str, AttributeProto]
    reader: TensorReader
    import_subgraph: Callable[[onnx.GraphProto, Sequence[Value]], list[Value]]
    origins: Mapping[Value, Origin]
    reads_signal: bool  # whether an input will be stored with channels last

    def origin(self, tensor: Tensor, op_type: str) -> Origin | None:
        origin = self.origins.get(tensor)
        return origin if origin and origin.node.op_type == op_type else None

    @property
    def output_count(self) -> builtins.int:
        return len(self.output_names)

    def wants(self, output: builtins.int) -> bool:
        """Whether the node has that optional output."""
        return output < self.output_count and bool(self.output_names[output])

    def has(self, name: str) -> bool:
        return name in self.attributes

    def _get(self, name: str, kind: builtins.int, read: Callable[[Any], Any], default: Any) -> Any:
        if name not in self.attributes:
            if default is _REQUIRED:
                raise QnnError(f"the attribute {name!r} is missing")
            return default
        attribute = self.attributes[name]
        if attribute.type != kind:
            expected = AttributeProto.AttributeType.Name(kind)
            raise QnnError(f"the attribute {name!r} must have type {expected}")
        return read(attribute)

    def int(self, name: str, default: _T = _REQUIRED) -> builtins.int | _T:
        value: builtins.int | _T = self._get(name, AttributeProto.INT, lambda a: a.i, default)
        return value

    def float(self, name: str, default: _T = _REQUIRED) -> builtins.float | _T:
        value: builtins.float | _T = self._get(name, AttributeProto.FLOAT, lambda a: a.f, default)
        return value

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.int(name, default))

    def string(self, name: str, default: _T = _REQUIRED) -> str | _T:
        value: str | _T = self._get(name, AttributeProto.STRING, lambda a: text(a.s), default)
        return value

    def choice(self, name: str, options: Sequence[str]) -> str:
        """A string attribute that is one of `options`. The first is the default."""
        value = self.string(name, options[0]) or options[0]
        if value not in options:
            raise QnnError(f"{name} must be one of {', '.join(options)}; got {value!r}")
        return value

    def ints(self, name: str, default: _T = _REQUIRED) -> list[builtins.int] | _T:
        value: list[builtins.int] | _T
        value = self._get(name, AttributeProto.INTS, lambda a: list(a.ints), default)
        return value

    def floats(self, name: str, default: _T = _REQUIRED) -> list[builtins.float] | _T:
        value: list[builtins.float] | _T
        value = self._get(name, AttributeProto.FLOATS, lambda a: list(a.floats), default)
        return value

    def strings(self, name: str, default: _T = _REQUIRED) -> list[str] | _T:
        value: list[str] | _T
        value = self._get(name, AttributeProto.STRINGS, lambda a: [*map(text, a.strings)], default)
        return value

    def dtype(self, name: str, default: _T = _REQUIRED) -> DType | _T:
        """An attribute that names an element type. Zero stands for the default."""
        code: builtins.int = self.int(name) if default is _REQUIRED else self.int(name, 0)
        return dtype_of(code) if code or default is _REQUIRED else default

    def array(self, name: str, default: _T = _REQUIRED) -> Array | _T:
        value: Array | _T
        value = self._get(name, AttributeProto.TENSOR, lambda a: self.reader.read(a.t), default)
        return value

    def graph(self, name: str) -> onnx.GraphProto:
        value: onnx.GraphProto = self._get(name, AttributeProto.GRAPH, lambda a: a.g, _REQUIRED)
        return value

    def value_of(self, tensor: Tensor, what: str) -> Array:
        """For an input that must be known now. If it is not, the driver specializes."""
        return self.builder.evaluate(tensor, what)

    def sizes_of(self, tensor: Tensor, what: str) -> list[Size]:
        """The elements of an integer input. A negative one fails the call, if it is computed."""
        return [as_size(number, what) for number in numbers(tensor, what)]

    def ints_of(self, tensor: Tensor, what: str) -> list[builtins.int]:
        """Like `value_of`."""
        if not is_integer(tensor.dtype):
            raise QnnError(f"{what} must be integers, got {tensor.dtype}")
        return [builtins.int(size) for size in self.builder.evaluate_sizes(tensor, what)]

    def axes(self, tensor: Tensor | None) -> list[builtins.int] | None:
        """Axes from the input of newer opsets or the attribute of older ones, if there are any."""
        return self.ints("axes", None) if tensor is None else self.ints_of(tensor, "the axes")

    def shape_of(self, tensor: Tensor) -> list[Size]:
        """The elements of an input that is the shape of a result."""
        shape = self.sizes_of(tensor, "the shape")
        check_shape(shape)
        for size in shape:
            self.builder.sizes.require_at_most(0, size, "a size is not negative")
        return shape

    def scale(self, scale: Tensor, position: builtins.int, divides: bool = False) -> Tensor:
        """Checks the scale at that input position, naming it if it is a constant unfit for use."""
        if scale.is_constant and scale.value is None:
            scale = self.builder.constant(self.builder.evaluate(scale))
        check_scale(scale, divides, self.input_names[position])
        return scale
