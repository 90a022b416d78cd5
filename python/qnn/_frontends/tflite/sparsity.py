"""TFLite's sparse tensors: a tree with a dense or a compressed level for each axis and block."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from qnn._frontends.tflite.flatbuffer import Corrupt, enum_names, tables, vector
from qnn._support.errors import QnnError

_MAX_LEVELS = 32
_MAX_ELEMENTS = 2**28


@dataclass(frozen=True)
class _Level:
    """With `segments`, parent `p` has the children `indices[segments[p] : segments[p + 1]]`."""

    dense_size: int
    segments: NDArray[Any] | None
    indices: NDArray[Any]


@dataclass(frozen=True)
class Sparsity:
    order: list[int]
    blocked_axes: list[int]
    levels: list[_Level]

    def densify(self, values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        if math.prod(shape) > _MAX_ELEMENTS:
            raise QnnError("is sparse, with more than 2^28 elements; convert without sparsity")
        try:
            dense = np.zeros(shape, values.dtype)
            dense.reshape(-1)[self._offsets(shape, values.size)] = values
        except (Corrupt, ValueError, IndexError):
            raise QnnError(
                "has a sparse layout that does not fit it; the file is corrupt"
            ) from None
        return dense

    def _offsets(self, shape: tuple[int, ...], count: int) -> NDArray[np.int64]:
        rank, blocks = len(shape), [1] * len(shape)
        if sorted(self.order) != list(range(rank + len(self.blocked_axes))):
            raise Corrupt
        for position, axis in enumerate(self.blocked_axes):
            blocks[axis] = self.levels[self.order.index(rank + position)].dense_size
        if min(blocks, default=1) < 1:
            raise Corrupt
        offsets = np.zeros(1, np.int64)
        for dimension, level in zip(self.order, self.levels, strict=True):
            axis = dimension if dimension < rank else self.blocked_axes[dimension - rank]
            size = shape[axis] // blocks[axis] if dimension < rank else blocks[axis]
            step = math.prod(shape[axis + 1 :]) * (blocks[axis] if dimension < rank else 1)
            if level.segments is None:
                if level.dense_size != size or offsets.size * size > math.prod(shape):
                    raise Corrupt
                offsets = (offsets[:, None] + np.arange(size) * step).reshape(-1)
                continue
            indices, children = level.indices.astype(np.int64), np.diff(level.segments.astype(int))
            if (children.size, children.sum()) != (offsets.size, indices.size):
                raise Corrupt
            if not ((indices >= 0) & (indices < size)).all():
                raise Corrupt
            offsets = offsets.repeat(children) + indices * step
        if offsets.size != count:
            raise Corrupt
        return offsets


def read_sparsity(table: Any) -> Sparsity:
    lengths = table.DimMetadataLength(), table.TraversalOrderLength(), table.BlockMapLength()
    if max(lengths) > _MAX_LEVELS:
        raise Corrupt(f"a sparse tensor has more than {_MAX_LEVELS} levels")
    return Sparsity(
        vector(table, "TraversalOrder", np.int32).tolist(),
        vector(table, "BlockMap", np.int32).tolist(),
        [_read_level(level) for level in tables(table, "DimMetadata")],
    )


def _read_level(level: Any) -> _Level:
    def integers(field: str) -> NDArray[Any]:
        kind = enum_names(tflite.SparseIndexVector).get(getattr(level, f"{field}Type")(), "NONE")
        table = getattr(level, field)()
        if kind == "NONE" or table is None:
            return np.zeros(0, np.int32)
        values = getattr(tflite, kind)()
        values.Init(table.Bytes, table.Pos)
        return vector(values, "Values", np.int32)

    is_dense = level.Format() == tflite.DimensionType.DENSE
    segments = None if is_dense else integers("ArraySegments")
    return _Level(level.DenseSize(), segments, integers("ArrayIndices"))
