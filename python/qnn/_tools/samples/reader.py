"""Streams checked feeds from files, folders, arrays and loaders."""

import functools
import itertools
import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from qnn._support.errors import QnnError, TensorSpec
from qnn._tools.samples import images, stacks, text, tokens
from qnn._tools.samples.arrays import Stream, opened
from qnn._tools.samples.feeds import Feeds, Interface, Sample, as_array, check_measurable, converted
from qnn._tools.samples.folders import IMAGE_SUFFIXES, TEXT_SUFFIXES, data_files, is_path
from qnn._tools.samples.image_recipe import Recipe, find_recipe
from qnn._tools.samples.items import has_items, is_stack, is_string, items_of
from qnn._tools.samples.preparation import Preparation
from qnn._tools.samples.spool import Spool


class DataReader(Protocol):
    """As ONNX Runtime's `CalibrationDataReader`."""

    def get_next(self) -> Any: ...


Data = (
    str
    | os.PathLike[str]
    | Mapping[str, ArrayLike]
    | Iterable[Any]
    | Callable[[], Iterable[Any]]
    | DataReader
)
Labelled = Iterator[tuple[str, Feeds]]


class Samples:
    """One sample at a time, each a valid call of a model with the given inputs.

    Each row of a stack is a sample, so that every form of the same data gives the same calls. An
    iterable's item is one call already, and is divided only if `is_batch` says of its first two
    rows that the model keeps them apart.

    With `as_calls` the samples are run and not measured: arrays that fit the model stay whole, any
    values will do, and initializers among `overridable` may be given too.
    """

    def __init__(
        self,
        data: Data,
        inputs: Sequence[TensorSpec],
        preparation: Preparation | None = None,
        *,
        is_batch: Callable[[Feeds], bool] | None = None,
        as_calls: bool = False,
        overridable: Collection[str] = (),
    ) -> None:
        self._is_decoder = tokens.is_decoder(inputs)
        implied = tokens.implied_inputs(inputs) if self._is_decoder else []
        self._interface = Interface(inputs, [*implied, *overridable])
        self._specs = self._interface.specs
        self._preparation = (preparation or Preparation()).also_in(data)
        self._is_batch = is_batch
        self._rows_are_samples: bool | None = None
        self._as_calls = as_calls
        self._data: Any = data
        self._files: list[Path] = []
        self.count: int | None = None  # an estimate, for progress bars
        if isinstance(data, str | os.PathLike):
            self._files = data_files(Path(data))
            self.count = sum(map(self._count_in, self._files)) or None
        elif is_stack(data):
            self.count = self._layout(self._streams(data, "the data"), "the data").count
        elif isinstance(data, list | tuple):
            self.count = len(data)
        elif isinstance(data, bytes) or not has_items(data):
            raise QnnError(
                "samples must be an iterable of feeds, a data reader, or the path of a file or "
                f"folder, got {type(data).__name__}"
            )

    def make_repeatable(self, spool: Spool) -> None:
        """Let later passes see the same samples, even from a generator or a shuffling loader."""
        if not self._files:
            self.count = 0
            for sample in self:
                spool.append(sample.feeds)
                self.count += 1
            self._data = spool

    def __iter__(self) -> Iterator[Sample]:
        if isinstance(self._data, Spool):
            yield from (Sample(f"sample {i}", feeds) for i, feeds in enumerate(self._data))
            return
        is_empty, specs = True, self._specs
        for label, feeds in stacks.in_full_batches(self._unchecked(), specs, not self._as_calls):
            is_empty = False
            yield Sample(label, self._checked(feeds, label))
        if is_empty:
            raise QnnError("there are no samples in the data; give at least one")

    def _checked(self, feeds: Feeds, label: str) -> Feeds:
        specs = self._specs
        if not self._as_calls:
            check_measurable(feeds, specs, label)
        if len(specs) == 1 and self._preparation.options.keys() >= {"mean", "std"}:
            images.refuse_unprepared(feeds[next(iter(specs))], self._recipe, label)
        if self._is_decoder:
            feeds = tokens.completed(feeds, specs, self._head_size)
        return feeds | {name: converted(feeds[name], specs[name], label) for name in specs}

    @functools.cached_property
    def _head_size(self) -> int | None:
        return tokens.configured_head_size(self._preparation)

    @functools.cached_property
    def _recipe(self) -> Recipe:
        return find_recipe(self._preparation)

    def _unchecked(self) -> Labelled:
        if self._files:
            yield from self._from_files(self._files)
        elif is_stack(self._data):
            yield from self._from_stack(self._streams(self._data, "the data"), "the data")
        else:
            items = enumerate(map(self._without_label, items_of(self._data, self._interface.names)))
            for are_strings, run in itertools.groupby(items, lambda pair: is_string(pair[1])):
                if are_strings:
                    yield from self._from_strings(item for _, item in run)
                    continue
                for index, item in run:
                    yield from self._from_item(item, f"sample {index}")

    def _from_strings(self, strings: Iterator[Any]) -> Labelled:
        """The first shows whether they are paths or text."""
        first = next(strings)
        strings = itertools.chain([first], strings)
        if tokens.TOKENS in self._specs and not is_path(first):
            return text.TextReader(self._specs, self._preparation, "the data").from_strings(strings)
        return self._from_files(file for path in strings for file in data_files(Path(path)))

    def _from_files(self, paths: Iterable[Path]) -> Labelled:
        for is_text, run in itertools.groupby(paths, lambda p: p.suffix.lower() in TEXT_SUFFIXES):
            if is_text:
                texts = list(run)
                reader = text.TextReader(self._specs, self._preparation, str(texts[0]))
                yield from reader.from_files(texts)
                continue
            for path in run:
                if path.suffix.lower() in IMAGE_SUFFIXES:
                    yield from self._from_picture(path, str(path))
                    continue
                with opened(path, self._interface) as arrays:
                    yield from self._from_stack(arrays, str(path))

    def _count_in(self, path: Path) -> int:
        if path.suffix.lower() in IMAGE_SUFFIXES + TEXT_SUFFIXES:
            return path.suffix.lower() in IMAGE_SUFFIXES
        with opened(path, self._interface) as arrays:
            return self._layout(arrays, str(path)).count

    def _without_label(self, item: Any) -> Any:
        """The first of a pair, or a record's text or picture, if that is a whole sample."""
        if isinstance(item, Mapping) and self._interface.names.isdisjoint(item):
            if isinstance(item.get(text.COLUMN), str):
                return item[text.COLUMN]
            pictures = list(filter(images.is_picture, item.values()))
            return pictures[0] if len(pictures) == 1 else item
        if isinstance(item, Mapping) and len(self._specs) == 1:
            picture = item.get(next(iter(self._specs)))
            return picture if images.is_picture(picture) else item
        if not isinstance(item, list | tuple) or not item:
            return item
        first = item[0]
        is_group = isinstance(first, list | tuple) and first and hasattr(first[0], "__array__")
        is_whole = isinstance(first, Mapping) or is_string(first) or images.is_picture(first)
        return first if is_whole or (is_group and len(self._specs) > 1) else item

    def _from_item(self, item: Any, label: str) -> Labelled:
        if images.is_picture(item):
            return self._from_picture(item, label)
        arrays = self._streams(item, label)
        is_call = stacks.is_one_call(arrays, self._specs) and not self._holds_pictures(arrays)
        if is_call and self._layout(arrays, label).count > 1:
            feeds = {name: array.read(array.shape) for name, array in arrays.items()}
            if not self._keeps_rows_apart(feeds, label):
                return iter([(label, feeds)])
        return self._from_stack(arrays, label)

    def _keeps_rows_apart(self, feeds: Feeds, label: str) -> bool:
        if self._rows_are_samples is None:
            names = [str((self._specs[name].shape or [""])[0]) for name in feeds]
            self._rows_are_samples = all("batch" in name.lower() for name in names) or (
                self._is_batch is not None
                and self._is_batch(self._checked({n: x[:2] for n, x in feeds.items()}, label))
            )
        return self._rows_are_samples

    def _streams(self, item: Any, label: str) -> dict[str, Stream]:
        if isinstance(item, Mapping):
            named = self._interface.by_name(item, label)
        else:
            named = self._interface.by_position(item if self._is_list(item) else [item], label)
        return {name: Stream(as_array(value, name, label)) for name, value in named.items()}

    def _is_list(self, item: Any) -> bool:
        """Whether it lists the inputs, and is not the rows or the numbers of the only one."""
        if not isinstance(item, list | tuple) or not item:
            return False
        if len(self._interface.required) != 1:
            return True
        if not hasattr(item[0], "__array__") or np.ndim(item[0]) == 0:
            return False
        rank = len(self._specs[self._interface.required[0]].shape or ())
        shapes = {getattr(part, "shape", None) for part in item}
        return isinstance(item, tuple) or len(shapes) > 1 or np.ndim(item[0]) != rank - 1

    def _holds_pictures(self, arrays: Mapping[str, Stream]) -> bool:
        if len(self._specs) != 1 or len(arrays) != 1:
            return False
        (spec,), (array,) = self._specs.values(), arrays.values()
        if array.dtype != np.uint8 or spec.dtype.kind != "f" or len(array.shape) < 2:
            return False
        return self._recipe.normalizes

    def _layout(self, arrays: Mapping[str, Stream], label: str) -> stacks.Layout:
        if self._holds_pictures(arrays):
            ((name, array),) = arrays.items()
            shape = images.picture_shape(array.shape)
            return stacks.Layout(math.prod(array.shape[: -len(shape)]), {name: shape})
        if self._as_calls and stacks.is_one_call(arrays, self._specs):
            return stacks.Layout.whole(arrays)
        return stacks.find_layout(arrays, self._specs, label)

    def _from_stack(self, arrays: Mapping[str, Stream], label: str) -> Labelled:
        layout = self._layout(arrays, label)
        shared = {n: x.read(x.shape) for n, x in arrays.items() if n not in self._specs}
        for index in range(layout.count):
            feeds = {n: x.read(layout.shapes[n]) for n, x in arrays.items() if n not in shared}
            own_label = label if layout.count == 1 else f"sample {index} of {label}"
            if self._holds_pictures(arrays):
                yield from self._from_picture(next(iter(feeds.values())), own_label)
            else:
                feeds = {name: as_array(array, name, label) for name, array in feeds.items()}
                yield own_label, feeds | shared

    def _from_picture(self, picture: Any, label: str) -> Labelled:
        if len(self._specs) != 1:
            raise QnnError(
                f"{label} is an image, but the model has the inputs {list(self._specs)}; "
                "give arrays"
            )
        (spec,) = self._specs.values()
        row = images.prepared(picture, spec, self._recipe, label)
        yield label, {spec.name: row[None] if len(spec.shape or ()) > row.ndim else row}
