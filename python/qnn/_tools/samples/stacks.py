"""Finds the samples in arrays that stack several, and stacks rows for a fixed batch size."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from qnn._support.errors import QnnError, TensorSpec
from qnn._tools.samples.arrays import Stream
from qnn._tools.samples.feeds import Feeds, fits, raw_pixels_error, shape_error

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    count: int
    shapes: dict[str, Shape]  # of one sample

    @classmethod
    def whole(cls, arrays: Mapping[str, Stream]) -> "Layout":
        return cls(1, {name: array.shape for name, array in arrays.items()})


def is_one_call(arrays: Mapping[str, Stream], specs: Mapping[str, TensorSpec]) -> bool:
    return all(fits(array.shape, specs[name]) for name, array in arrays.items() if name in specs)


def find_layout(
    arrays: Mapping[str, Stream], specs: Mapping[str, TensorSpec], label: str
) -> Layout:
    """Samples may lie along a further axis or along the batch axis, or lack that axis."""
    counts, shapes = {}, {}
    for name, array in arrays.items():
        if name in specs:
            counts[name], shapes[name] = _divided(array, specs[name], label)
    if len(set(counts.values())) <= 1:
        return Layout(next(iter(counts.values()), 1), Layout.whole(arrays).shapes | shapes)
    if is_one_call(arrays, specs):
        return Layout.whole(arrays)
    raise QnnError(f"{label} holds different numbers of samples for the inputs: {counts}")


def _divided(array: Stream, spec: TensorSpec, label: str) -> tuple[int, Shape]:
    shape = array.shape
    if spec.shape is None or shape == spec.shape:
        return 1, shape
    if shape and fits(shape[1:], spec):
        return shape[0], shape[1:]
    if batch := _batch_size(spec):
        if fits((batch, *shape), spec):
            return 1, (1, *shape)
        if shape and fits((batch, *shape[1:]), spec):
            rows = 1 if shape[0] % batch else batch
            return shape[0] // rows, (rows, *shape[1:])
    if fits(shape, spec):
        return 1, shape
    if array.dtype == np.uint8 and spec.dtype.kind == "f" and len(shape) > 2:
        raise raw_pixels_error(spec, label)
    raise shape_error(shape, spec, label)


def _batch_size(spec: TensorSpec) -> int:
    if not spec.shape:
        return 0
    return spec.shape[0] if isinstance(spec.shape[0], int) else 1


def in_full_batches(
    samples: Iterable[tuple[str, Feeds]], specs: Mapping[str, TensorSpec], may_repeat: bool
) -> Iterator[tuple[str, Feeds]]:
    """Gathers single rows for a model whose batch size is fixed. The last batch may repeat some."""
    rows: list[Feeds] = []
    has_full_batch, label, batch = False, "", 0
    for label, feeds in samples:
        short = [specs[n] for n in feeds if n in specs and not fits(feeds[n].shape, specs[n])]
        if short:
            batch = _batch_size(short[0])
            if len(short) < len(feeds) or any(_batch_size(spec) != batch for spec in short):
                raise shape_error(feeds[short[0].name].shape, short[0], label)
            rows.append(feeds)
            if len(rows) < batch:
                continue
            feeds, rows = _joined(rows, label), []
        has_full_batch = True
        yield label, feeds
    if rows and not (has_full_batch and may_repeat):
        name, array = next(iter(_joined(rows, label).items()))
        raise shape_error(array.shape, specs[name], f"the batch that ends with {label}")
    if rows:
        yield label, _joined([rows[index % len(rows)] for index in range(batch)], label)


def _joined(rows: list[Feeds], label: str) -> Feeds:
    try:
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    except (KeyError, ValueError):
        raise QnnError(
            f"the samples up to {label} differ in shape, so they cannot fill the model's batch"
        ) from None
