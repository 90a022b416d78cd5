"""Finds and reads MXNet's `.params` files."""

import math
import re
import struct
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from qnn._support.errors import QnnError

_LIST_MAGIC = 0x112
_ARRAY_V1, _ARRAY_V2, _ARRAY_V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_MAX_RANK = 16

DTYPES = {
    0: np.dtype(np.float32),
    1: np.dtype(np.float64),
    2: np.dtype(np.float16),
    3: np.dtype(np.uint8),
    4: np.dtype(np.int32),
    5: np.dtype(np.int8),
    6: np.dtype(np.int64),
    12: np.dtype(ml_dtypes.bfloat16),
}


def params_path(symbol_path: Path | str) -> Path:
    """`NAME-0000.params` beside `NAME-symbol.json`, or else the only other epoch there."""
    symbol_path = Path(symbol_path)
    prefix = re.sub(r"(?i)(-symbol)?(\.json)?\Z", "", symbol_path.name)
    expected = symbol_path.with_name(f"{prefix}-0000.params")
    if expected.is_file():
        return expected
    epochs = sorted(
        path
        for path in symbol_path.parent.glob("*")
        if re.fullmatch(re.escape(prefix) + r"-\d{4,}\.(?i:params)", path.name)
    )
    epochs = [path for path in epochs if path.stem == expected.stem] or epochs
    if len(epochs) == 1:
        return epochs[0]
    remedy = "Put it beside the symbol file."
    if epochs:
        remedy = f"Rename or link one of {', '.join(path.name for path in epochs)} to that name."
    raise QnnError(f"The params file {expected} of {symbol_path.name} is missing. {remedy}")


def read_params(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays by variable name, without the `arg:` and `aux:` prefixes."""
    try:
        cursor = _Cursor(path.read_bytes(), path)
    except OSError as error:
        raise QnnError(f"Cannot read the params file {path}: {error.strerror}.") from None
    magic, _, count = cursor.unpack("<QQQ")
    if magic != _LIST_MAGIC:
        raise cursor.corrupt("it does not begin like an MXNet params file")
    arrays = [_read_array(cursor) for _ in range(count)]
    if cursor.number("<Q") != count:
        raise cursor.corrupt(f"its {count} arrays do not each have a name")
    names = [bytes(cursor.take(cursor.number("<Q"))).decode(errors="replace") for _ in arrays]
    return {
        re.sub("^(arg|aux):", "", name): array
        for name, array in zip(names, arrays, strict=True)
        if array is not None
    }


class _Cursor:
    def __init__(self, data: bytes, path: Path) -> None:
        self._data = memoryview(data)
        self._position = 0
        self.path = path

    def corrupt(self, cause: str) -> QnnError:
        return QnnError(f"{self.path} is cut off or corrupt: {cause}. Copy or export it again.")

    def take(self, size: int) -> memoryview:
        start, end = self._position, self._position + size
        if end > len(self._data):
            raise self.corrupt(
                f"it has {len(self._data)} bytes, but {size} are needed at offset {start}"
            )
        self._position = end
        return self._data[start:end]

    def unpack(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def number(self, layout: str) -> int:
        return self.unpack(layout)[0]


def _read_array(cursor: _Cursor) -> NDArray[Any] | None:
    magic = cursor.number("<I")
    if magic in (_ARRAY_V2, _ARRAY_V3) and cursor.number("<i") != 0:
        raise QnnError(f"{cursor.path} holds a sparse or corrupt array. Save dense parameters.")
    # The oldest layout has no magic number: it starts with the rank, and has 32-bit sizes.
    versioned = magic in (_ARRAY_V1, _ARRAY_V2, _ARRAY_V3)
    rank = cursor.number("<i") if versioned else magic
    if rank == (-1 if magic == _ARRAY_V3 else 0):
        return None
    if not 0 <= rank <= _MAX_RANK:
        raise cursor.corrupt(f"an array has {rank} dimensions")
    shape = cursor.unpack(f"<{rank}{'q' if versioned else 'I'}")
    if any(not 0 <= size < 2**31 for size in shape) or math.prod(filter(None, shape)) > 2**40:
        raise cursor.corrupt(f"an array has the shape {list(shape)}")
    _device_type, _device, type_number = cursor.unpack("<iii")
    if type_number not in DTYPES:
        raise cursor.corrupt(f"an array has the unknown element type {type_number}")
    dtype = DTYPES[type_number]
    return np.frombuffer(cursor.take(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
