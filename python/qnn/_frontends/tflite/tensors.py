"""Reads the tensors of a TFLite file: their types, quantization and data."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import tflite
from flatbuffers.number_types import Int32Flags
from numpy.typing import NDArray

from qnn._frontends.tflite.flatbuffer import Corrupt, enum_names, vector
from qnn._frontends.tflite.sparsity import Sparsity, read_sparsity
from qnn._support.errors import QnnError

MAX_RANK = 16

# These are newer than the `tflite` package's schema.
_NEWER_TYPES = {19: "INT2", 20: "UINT4"}
_BLOCKWISE_DETAILS = 2

_PACKED_BITS = {"INT2": 2, "INT4": 4, "UINT4": 4}  # unpacked to bytes, as the kernels do
_DTYPES = {
    "FLOAT32": np.float32,
    "FLOAT16": np.float16,
    "FLOAT64": np.float64,
    "BFLOAT16": ml_dtypes.bfloat16,
    "COMPLEX64": np.complex64,
    "BOOL": np.bool_,
    "INT2": np.int8,
    "INT4": np.int8,
    "INT8": np.int8,
    "INT16": np.int16,
    "INT32": np.int32,
    "INT64": np.int64,
    "UINT4": np.uint8,
    "UINT8": np.uint8,
    "UINT16": np.uint16,
    "UINT32": np.uint32,
    "UINT64": np.uint64,
}


class Blocks(NamedTuple):
    """Quantization in blocks along the last axis. The parameters are tensors, given by index."""

    scales: int
    zero_points: int
    size: int


@dataclass(frozen=True)
class TensorInfo:
    """A tensor as the file declares it. `problem` says why it cannot be used, if so."""

    name: str
    type_name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    signature: tuple[int, ...] | None
    scales: NDArray[np.float32]
    zero_points: NDArray[np.int64]
    axis: int
    blocks: Blocks | None
    stored: NDArray[np.uint8]
    sparsity: Sparsity | None
    is_variable: bool
    problem: str | None

    @property
    def has_data(self) -> bool:
        return self.stored.size > 0 or self.sparsity is not None

    def data(self) -> NDArray[Any]:
        values: NDArray[Any] = self.stored
        if bits := _PACKED_BITS.get(self.type_name):
            at_top = [self.stored << (8 - bits - low) for low in range(0, 8, bits)]
            values = (np.stack(at_top, axis=1).view(self.dtype) >> (8 - bits)).reshape(-1)
        values = values != 0 if self.type_name == "BOOL" else values.view(self.dtype)
        if self.sparsity is None:
            return values[: math.prod(self.shape)].reshape(self.shape)
        try:
            return self.sparsity.densify(values, self.shape)
        except QnnError as error:
            raise QnnError(f"tensor {self.name!r} {error}") from None


def read_tensor(tensor: Any, name: str, buffers: list[NDArray[np.uint8]]) -> TensorInfo:
    if max(tensor.ShapeLength(), tensor.ShapeSignatureLength()) > MAX_RANK:
        raise Corrupt(f"tensor {name!r} has more than {MAX_RANK} dimensions")
    shape = tuple(vector(tensor, "Shape", np.int32).tolist())
    signature = tuple(vector(tensor, "ShapeSignature", np.int32).tolist()) or None
    if any(size < 0 for size in shape):
        raise Corrupt(f"tensor {name!r} has the shape {list(shape)}")
    if signature is not None and len(signature) != len(shape):
        signature = None
    if tensor.Buffer() >= max(len(buffers), 1):
        raise Corrupt(f"tensor {name!r} refers to buffer {tensor.Buffer()} of {len(buffers)}")
    stored = buffers[tensor.Buffer()] if buffers else np.zeros(0, np.uint8)

    names = enum_names(tflite.TensorType) | _NEWER_TYPES
    type_name = names.get(tensor.Type(), f"number {tensor.Type()}")
    dtype = np.dtype(_DTYPES.get(type_name, np.uint8))
    sparsity = None if tensor.Sparsity() is None else read_sparsity(tensor.Sparsity())
    scales, zero_points, axis = np.zeros(0, np.float32), np.zeros(0, np.int64), 0
    blocks = problem = None
    if (quantization := tensor.Quantization()) is not None:
        scales = vector(quantization, "Scale", np.float32)
        zero_points = vector(quantization, "ZeroPoint", np.int64)
        axis = quantization.QuantizedDimension()
        if quantization.DetailsType() == _BLOCKWISE_DETAILS and quantization.Details():
            blocks = Blocks(
                *(quantization.Details().GetSlot(at, 0, Int32Flags) for at in (4, 6, 8))
            )
        elif quantization.DetailsType() != 0:
            problem = "has custom quantization; use scales per tensor, channel or block"

    if type_name not in _DTYPES or (type_name in _PACKED_BITS and stored.size == 0):
        problem = f"has the unsupported type {type_name}"
    elif stored.size:
        bits = _PACKED_BITS.get(type_name, 8 * dtype.itemsize)
        count = math.prod(shape) if sparsity is None else 8 * stored.size // bits
        if stored.size != (needed := -(-count * bits // 8)):
            raise Corrupt(
                f"tensor {name!r} of shape {list(shape)} needs {needed} bytes and has {stored.size}"
            )
    quantized = scales, zero_points, axis, blocks
    storage = stored, sparsity, bool(tensor.IsVariable())
    return TensorInfo(name, type_name, dtype, shape, signature, *quantized, *storage, problem)
