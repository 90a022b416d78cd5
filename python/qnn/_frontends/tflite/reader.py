"""Reads a TFLite flatbuffer into plain, checked Python objects."""

import functools
import inspect
import math
import struct
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
import tflite
from numpy.typing import NDArray

from qnn._support.errors import QnnError

MAX_RANK = 16
MAX_NAME_BYTES = 1 << 16
OMITTED = -1

# Vtable offsets of fields that are newer than the `tflite` package's schema.
_FULLY_CONNECTED_QUANT_SPEC = 14

_DTYPES = {
    "FLOAT32": np.float32,
    "FLOAT16": np.float16,
    "FLOAT64": np.float64,
    "BFLOAT16": ml_dtypes.bfloat16,
    "BOOL": np.bool_,
    "INT4": np.int8,  # unpacked on reading, as the kernels do
    "INT8": np.int8,
    "INT16": np.int16,
    "INT32": np.int32,
    "INT64": np.int64,
    "UINT8": np.uint8,
    "UINT16": np.uint16,
    "UINT32": np.uint32,
    "UINT64": np.uint64,
}


@dataclass(frozen=True)
class TensorInfo:
    """A tensor as the file declares it. `problem` says why it cannot be used, if so."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    signature: tuple[int, ...] | None
    scales: NDArray[np.float32]
    zero_points: NDArray[np.int64]
    axis: int
    data: NDArray[Any] | None
    problem: str | None


@dataclass(frozen=True)
class Operator:
    kind: str
    is_custom: bool
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: dict[str, Any]


@dataclass(frozen=True)
class Graph:
    """The main subgraph. Every tensor index in it is in range, or OMITTED for an op's input."""

    tensors: list[TensorInfo]
    operators: list[Operator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class _Corrupt(Exception):
    pass


class _FileBytes(bytes):
    """Flatbuffers slices strings out of the file, and a plain slice would hide an overrun."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            if key.stop >= len(self):
                raise _Corrupt("a string runs past the end of the file")
            if key.stop - key.start > MAX_NAME_BYTES or super().__getitem__(key.stop) != 0:
                raise _Corrupt("a string does not end where its length says")
        return super().__getitem__(key)


def read_graph(data: bytes, file_name: str) -> Graph:
    if data[4:8] != b"TFL3":
        raise QnnError(
            f"{file_name} is not a TFLite model: it lacks the identifier TFL3. "
            "Check that the file is the converter's output, complete and not compressed."
        )
    try:
        return _read_model(tflite.Model.GetRootAs(_FileBytes(data), 0), data)
    except _Corrupt as error:
        cause = str(error)
    except (struct.error, TypeError, ValueError, IndexError, OverflowError):
        # These are how flatbuffers and numpy refuse to read outside the buffer.
        cause = f"an offset or length points outside its {len(data)} bytes"
    raise QnnError(f"{file_name} is cut off or corrupt: {cause}. Copy or convert it again.")


def _read_model(model: Any, data: bytes) -> Graph:
    if model.Version() != 3:
        raise _Corrupt(f"its schema version is {model.Version()}, not 3")
    if model.SubgraphsLength() == 0:
        raise _Corrupt("it has no graph")
    # Unused parts are read too: the end of a file often holds nothing else.
    model.Description()
    for index in range(model.MetadataLength()):
        model.Metadata(index).Name()
    buffers = [_read_buffer(model.Buffers(i), data) for i in range(model.BuffersLength())]
    kinds = [_read_kind(model.OperatorCodes(i)) for i in range(model.OperatorCodesLength())]

    graph = model.Subgraphs(0)
    budget = _Budget(len(data))
    tensors = []
    names: set[str] = set()
    for index in range(graph.TensorsLength()):
        tensor = graph.Tensors(index)
        name = (tensor.Name() or b"").decode(errors="replace")
        budget.spend(len(name))
        while not name or name in names:
            name = f"{name or 'tensor'}#{index}"
        names.add(name)
        tensors.append(_read_tensor(tensor, name, buffers))

    def indices(table: Any, field: str, lowest: int = 0) -> tuple[int, ...]:
        values = _vector(table, field, np.int32)
        budget.spend(values.size)
        if values.size and (values.min() < lowest or values.max() >= len(tensors)):
            raise _Corrupt(f"it refers to a tensor beyond the {len(tensors)} that it has")
        return tuple(values.tolist())

    operators = []
    for index in range(graph.OperatorsLength()):
        operator = graph.Operators(index)
        if operator.OpcodeIndex() >= len(kinds):
            raise _Corrupt(f"operator {index} has no entry in the table of operator codes")
        kind, is_custom = kinds[operator.OpcodeIndex()]
        inputs, outputs = indices(operator, "Inputs", OMITTED), indices(operator, "Outputs")
        operators.append(Operator(kind, is_custom, inputs, outputs, _read_options(operator)))
    return Graph(tensors, operators, indices(graph, "Inputs"), indices(graph, "Outputs"))


class _Budget:
    """Tables may share a vector, so a small file could otherwise unfold quadratically."""

    def __init__(self, file_size: int) -> None:
        self._left = 16 * file_size

    def spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise _Corrupt("its names and index lists are far longer than the file")


def _vector(table: Any, field: str, dtype: type) -> NDArray[Any]:
    if getattr(table, f"{field}IsNone")():
        return np.zeros(0, dtype)
    return getattr(table, f"{field}AsNumpy")()


@functools.cache
def _enum_names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}


def _read_buffer(buffer: Any, data: bytes) -> NDArray[np.uint8]:
    # Models beyond 2 GB keep their weights after the flatbuffer. An offset of 1 is a placeholder.
    if buffer.Offset() > 1:
        if buffer.Offset() + buffer.Size() > len(data):
            raise _Corrupt("a weight buffer runs past the end of the file")
        return np.frombuffer(data, np.uint8, buffer.Size(), buffer.Offset())
    return _vector(buffer, "Data", np.uint8)


def _read_kind(code: Any) -> tuple[str, bool]:
    code.Version()  # often the last bytes of a file
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    if number == tflite.BuiltinOperator.CUSTOM:
        return (code.CustomCode() or b"").decode(errors="replace"), True
    return _enum_names(tflite.BuiltinOperator).get(number, f"builtin {number}"), False


@functools.cache
def _option_fields(class_name: str) -> list[str]:
    return [
        name
        for name, member in vars(getattr(tflite, class_name)).items()
        if inspect.isfunction(member)
        and member.__code__.co_argcount == 1
        and not name.endswith(("Length", "IsNone"))
    ]


def _read_options(operator: Any) -> dict[str, Any]:
    class_name = _enum_names(tflite.BuiltinOptions).get(operator.BuiltinOptionsType(), "NONE")
    table = operator.BuiltinOptions()
    if table is None or class_name == "NONE":
        return {}
    options = getattr(tflite, class_name)()
    options.Init(table.Bytes, table.Pos)
    fields = {}
    for accessor in _option_fields(class_name):
        name = accessor.removesuffix("AsNumpy")
        if name == accessor:
            fields[name] = getattr(options, name)()
        else:
            fields[name] = _vector(options, name, np.int32)[: MAX_RANK + 1].tolist()
    if class_name == "FullyConnectedOptions":
        fields["HasQuantSpec"] = table.Offset(_FULLY_CONNECTED_QUANT_SPEC) != 0
    return fields


def _read_tensor(tensor: Any, name: str, buffers: list[NDArray[np.uint8]]) -> TensorInfo:
    if max(tensor.ShapeLength(), tensor.ShapeSignatureLength()) > MAX_RANK:
        raise _Corrupt(f"tensor {name!r} has more than {MAX_RANK} dimensions")
    shape = tuple(_vector(tensor, "Shape", np.int32).tolist())
    signature = tuple(_vector(tensor, "ShapeSignature", np.int32).tolist()) or None
    if any(size < 0 for size in shape):
        raise _Corrupt(f"tensor {name!r} has the shape {list(shape)}")
    if signature is not None and len(signature) != len(shape):
        signature = None
    if tensor.Buffer() >= max(len(buffers), 1):
        raise _Corrupt(f"tensor {name!r} refers to buffer {tensor.Buffer()} of {len(buffers)}")
    raw = buffers[tensor.Buffer()] if buffers else np.zeros(0, np.uint8)

    type_name = _enum_names(tflite.TensorType).get(tensor.Type(), f"number {tensor.Type()}")
    dtype = np.dtype(_DTYPES.get(type_name, np.uint8))
    quantization = tensor.Quantization()
    scales, zero_points, axis = np.zeros(0, np.float32), np.zeros(0, np.int64), 0
    if quantization is not None:
        scales = _vector(quantization, "Scale", np.float32)
        zero_points = _vector(quantization, "ZeroPoint", np.int64)
        axis = quantization.QuantizedDimension()

    problem = None
    if type_name not in _DTYPES or (type_name == "INT4" and raw.size == 0):
        problem = f"has the unsupported type {type_name}"
    elif tensor.Sparsity() is not None:
        problem = "is sparse; convert the model without sparsity"
    elif tensor.IsVariable():
        problem = "is a variable, and state between calls is not supported"
    elif quantization is not None and quantization.DetailsType() != 0:
        problem = "has blockwise or custom quantization; use per-tensor or per-channel scales"
    values = None if problem else _read_values(raw, name, type_name, dtype, shape)
    return TensorInfo(name, dtype, shape, signature, scales, zero_points, axis, values, problem)


def _read_values(
    raw: NDArray[np.uint8], name: str, type_name: str, dtype: np.dtype[Any], shape: tuple[int, ...]
) -> NDArray[Any] | None:
    count = math.prod(shape)
    if raw.size == 0:
        return None
    needed = (count + 1) // 2 if type_name == "INT4" else count * dtype.itemsize
    if raw.size != needed:
        raise _Corrupt(
            f"tensor {name!r} of shape {list(shape)} needs {needed} bytes and has {raw.size}"
        )
    if type_name == "INT4":
        low_then_high = np.stack([raw << 4, raw], axis=1).view(np.int8) >> 4
        return low_then_high.reshape(-1)[:count].reshape(shape)
    if type_name == "BOOL":
        return (raw != 0).reshape(shape)
    return raw.view(dtype).reshape(shape)
