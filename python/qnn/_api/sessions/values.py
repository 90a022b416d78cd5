"""`qnn.OrtValue`, and the names and numbers that ONNX gives to element types."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from qnn._runtime.artifact import dtype_named
from qnn._runtime.feeds import Array, as_array, format_shape
from qnn._support.errors import QnnError

# By numpy's names. Importing onnx for this would keep it in every process that loads a model.
_ONNX_TYPES = {
    "float32": (1, "float"),
    "uint8": (2, "uint8"),
    "int8": (3, "int8"),
    "uint16": (4, "uint16"),
    "int16": (5, "int16"),
    "int32": (6, "int32"),
    "int64": (7, "int64"),
    "bool": (9, "bool"),
    "float16": (10, "float16"),
    "float64": (11, "double"),
    "uint32": (12, "uint32"),
    "uint64": (13, "uint64"),
    "bfloat16": (16, "bfloat16"),
    "float8_e4m3fn": (17, "float8e4m3fn"),
    "float8_e4m3fnuz": (18, "float8e4m3fnuz"),
    "float8_e5m2": (19, "float8e5m2"),
    "float8_e5m2fnuz": (20, "float8e5m2fnuz"),
    "uint4": (21, "uint4"),
    "int4": (22, "int4"),
    "float4_e2m1fn": (23, "float4e2m1"),
    "float8_e8m0fnu": (24, "float8e8m0"),
    "uint2": (25, "uint2"),
    "int2": (26, "int2"),
}
_PACKED = ("uint4", "int4", "float4_e2m1fn", "uint2", "int2")

ElementType = int | DTypeLike


def tensor_type(dtype: np.dtype[Any]) -> str:
    return f"tensor({_ONNX_TYPES[dtype.name][1]})"


def require_cpu(device_type: str) -> None:
    if str(device_type).lower() != "cpu":
        raise QnnError(f"qnn has no device {device_type!r}; use 'cpu'")


class OrtValue:
    """A tensor in this process's memory. It shares the memory of the array that it is made from."""

    __module__ = "qnn"

    def __init__(self, array: Array) -> None:
        if not isinstance(array, np.ndarray):
            raise QnnError("an OrtValue holds one tensor; get other values from session.run")
        _dtype_of(array.dtype)
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        require_cpu(device_type)
        return cls(np.asarray(as_array("of the OrtValue", numpy_obj), order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """Takes the bits of `data` as elements of another type."""
        dtype = _unpacked(_dtype_of(onnx_element_type))
        if data.itemsize != dtype.itemsize:
            raise QnnError(f"{data.dtype} elements cannot be read as {dtype}, whose size differs")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        require_cpu(device_type)
        return cls(np.zeros(_sizes(shape), _dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        array = as_array("of the OrtValue", data)
        if not array.flags.c_contiguous:
            raise QnnError("an OrtValue shares memory only with a contiguous tensor; make it one")
        return cls(array)

    def numpy(self) -> Array:
        return self._array

    def update_inplace(self, data: Any) -> None:
        array = as_array("of the OrtValue", data)
        if (array.dtype, array.size) != (self._array.dtype, self._array.size):
            raise QnnError(
                f"cannot update an OrtValue of {_typed(self._array)} with {_typed(array)}"
            )
        self._array[...] = array.reshape(self._array.shape)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return tensor_type(self._array.dtype)

    def element_type(self) -> int:
        return _ONNX_TYPES[self._array.dtype.name][0]

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()


def array_at(address: int, shape: Sequence[int], element_type: ElementType) -> Array:
    """A view of memory that the caller owns."""
    dtype, sizes = _unpacked(_dtype_of(element_type)), _sizes(shape)
    if math.prod(sizes) == 0:
        return np.empty(sizes, dtype)
    if not address:
        raise QnnError(f"the buffer for a tensor of shape {format_shape(sizes)} is a null pointer")
    return (
        np.asarray(_Memory(address, math.prod(sizes) * dtype.itemsize)).view(dtype).reshape(sizes)
    )


def store(name: str, result: Array, buffer: Array) -> None:
    if (result.dtype, result.shape) != (buffer.dtype, buffer.shape):
        raise QnnError(
            f"output {name!r} is {_typed(result)}, but its bound buffer is {_typed(buffer)}; "
            "bind one that fits, or none"
        )
    if not buffer.flags.writeable:
        raise QnnError(f"the buffer bound to output {name!r} is read-only; bind a writable one")
    buffer[...] = result


class _Memory:
    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": (size,),
            "typestr": "|u1",
        }


def _dtype_of(element_type: ElementType) -> np.dtype[Any]:
    if isinstance(element_type, int):
        names = [name for name, (code, _) in _ONNX_TYPES.items() if code == element_type]
    else:
        try:
            names = [np.dtype(element_type).name]
        except TypeError:
            names = []
    if not names or names[0] not in _ONNX_TYPES:
        raise QnnError(f"tensors of type {element_type} are not supported")
    return dtype_named(names[0])


def _unpacked(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """ONNX Runtime packs the narrowest types, so their raw memory would mean something else."""
    if dtype.name in _PACKED:
        raise QnnError(f"raw memory cannot hold {dtype}; pass an ml_dtypes array of that type")
    return dtype


def _sizes(shape: Sequence[int]) -> tuple[int, ...]:
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
        raise QnnError(f"a tensor's shape must be a list of sizes, not {shape!r}")
    return tuple(map(int, shape))


def _typed(array: Array) -> str:
    return f"{array.dtype} {format_shape(array.shape)}"
