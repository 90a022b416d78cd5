"""Reads ONNX tensors, inline or external, checking each claim before it allocates."""

import math
import os
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from qnn._frontends.graph import Array, DType, check_shape, format_shape
from qnn._frontends.graph.dtypes import BOOL, SUPPORTED
from qnn._support.errors import QnnError
from qnn._support.files import LFS_POINTER
from qnn._support.mappings import Ranges

MAX_SPARSE_ELEMENTS = 2**28

_PACKED_BITS: dict[int, int] = {
    TensorProto.INT4: 4,
    TensorProto.UINT4: 4,
    TensorProto.FLOAT4E2M1: 4,
    TensorProto.INT2: 2,
    TensorProto.UINT2: 2,
}


def text(value: str | bytes) -> str:
    """Protobuf hands back bytes for a string that is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


def dtype_of(code: int) -> DType:
    if code not in TensorProto.DataType.values():
        raise QnnError(f"{code} is not an ONNX element type")
    if code == TensorProto.UNDEFINED or helper.tensor_dtype_to_np_dtype(code) not in SUPPORTED:
        raise QnnError(f"tensors of type {TensorProto.DataType.Name(code)} are not supported")
    return helper.tensor_dtype_to_np_dtype(code)


class TensorReader:
    def __init__(self, model_path: Path | None) -> None:
        self.model_path = model_path
        self._ranges = Ranges()

    def read(self, tensor: TensorProto) -> Array:
        try:
            return self._read(tensor)
        except QnnError as error:
            raise QnnError(f"tensor {text(tensor.name)!r}: {error}") from None

    def _read(self, tensor: TensorProto) -> Array:
        dtype, shape = dtype_of(tensor.data_type), tuple(tensor.dims)
        check_shape(shape)
        count, bits = math.prod(shape), _PACKED_BITS.get(tensor.data_type, 8 * dtype.itemsize)
        size = -(-count * bits // 8)
        if tensor.data_location == TensorProto.EXTERNAL:
            data = self._read_external(tensor, size)
        elif tensor.HasField("raw_data"):
            data = np.frombuffer(tensor.raw_data, np.uint8)
        else:
            return _read_fields(tensor, size if bits < 8 else count)
        if data.size != size:
            raise QnnError(
                f"{dtype}{format_shape(shape)} takes {size} bytes, but {data.size} are stored; "
                "the file is damaged, so export or download it again"
            )
        if bits < 8:
            shifts = np.arange(0, 8, bits, dtype=np.uint8)
            data = (data[:, None] >> shifts & (2**bits - 1)).reshape(-1)[:count]
        elements: Array = data != 0 if dtype == BOOL else data.view(dtype)
        return elements.reshape(shape)

    def read_sparse(self, tensor: onnx.SparseTensorProto) -> Array:
        values, indices = self.read(tensor.values), self.read(tensor.indices)
        shape, name = tuple(tensor.dims), text(tensor.values.name)
        check_shape(shape)
        if math.prod(shape) > MAX_SPARSE_ELEMENTS:
            raise QnnError(f"sparse tensor {name!r} is past the limit of 2^28 elements")
        dense = np.zeros(shape, values.dtype)
        try:
            flat = indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)
            dense.reshape(-1)[flat] = values
        except (IndexError, TypeError, ValueError):
            raise QnnError(f"the indices of sparse tensor {name!r} do not fit its shape") from None
        return dense

    def external_path(self, tensor: TensorProto) -> Path:
        entries = {text(entry.key): text(entry.value) for entry in tensor.external_data}
        location = entries.get("location", "")
        if self.model_path is None:
            raise QnnError(
                f"its data is in the external file {location!r}; pass the model's path, "
                "or a model loaded with its external data"
            )
        folder = self.model_path.parent
        if not location or "\0" in location:
            raise QnnError("it is marked as external but names no file; export the model again")
        # Hugging Face's cache links the model and its data into one other folder.
        homes = (os.path.realpath(folder), os.path.dirname(os.path.realpath(self.model_path)))
        path = Path(os.path.realpath(folder / location))
        is_written_inside = not os.path.isabs(location) and ".." not in Path(location).parts
        if not is_written_inside or not any(map(path.is_relative_to, homes)):
            raise QnnError(
                f"its external data {location!r} lies outside the model's folder; "
                "copy the data beside the model and name it by a relative path"
            )
        if not os.path.isfile(path):
            raise QnnError(
                f"its external data file {str(folder / location)!r} is missing; "
                "put that file beside the model"
            )
        return path

    def _read_external(self, tensor: TensorProto, size: int) -> Array:
        path = self.external_path(tensor)
        entries = {text(entry.key): text(entry.value) for entry in tensor.external_data}
        try:
            offset, length = int(entries.get("offset", 0)), int(entries.get("length", size))
        except ValueError:
            raise QnnError("its external offset or length is not a number") from None
        if offset < 0 or length not in (size, 0):
            raise QnnError(
                f"it takes {size} bytes, but its external data claims {length} at offset {offset}"
            )
        try:
            with path.open("rb") as file:
                if file.read(len(LFS_POINTER)) == LFS_POINTER:
                    raise QnnError(
                        f"its external data file {path.name!r} is a Git LFS pointer; "
                        "run `git lfs pull`"
                    )
                stored = os.fstat(file.fileno()).st_size
                if stored < offset + size:
                    raise QnnError(
                        f"its external data file {path.name!r} is too short: it has {stored} bytes "
                        f"and needs {offset + size}; download it again"
                    )
                return self._ranges.read(file, stored, offset, size)
        except OSError as error:
            raise QnnError(f"cannot read {str(path)!r}: {error.strerror}") from None


def _read_fields(tensor: TensorProto, expected: int) -> Array:
    stored = len(getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type)))
    if stored != expected or tensor.HasField("segment"):
        raise QnnError(
            f"the shape {format_shape(tensor.dims)} takes {expected} values, but {stored} are "
            "stored; the file is damaged, so export or download it again"
        )
    array: Array = numpy_helper.to_array(tensor)
    return array.view(np.uint8) != 0 if array.dtype == BOOL else array
