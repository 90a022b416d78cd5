"""Streams checked feeds from an iterable, an .npz or .npy file, or a folder of such files."""

import contextlib
import math
import os
import pickle
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike, NDArray

from qnn._support.errors import QnnError, TensorSpec

Feeds = dict[str, NDArray[Any]]
Data = str | os.PathLike[str] | Mapping[str, ArrayLike] | Iterable[Any]

_SUFFIXES = (".npy", ".npz")
_READ_ERRORS = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Sample:
    label: str  # says where it came from, for messages
    feeds: Feeds


class Spool:
    """A list of feeds on disk, in a file that has no name and so cannot be left behind."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()

    def append(self, feeds: Feeds) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.seek(0, os.SEEK_END)
            pickle.dump(feeds, self._file)
            self._file.flush()
        except OSError as error:
            raise QnnError(
                f"cannot keep samples in the temporary folder: {error.strerror or error}; "
                "set TMPDIR to a folder with more room"
            ) from None

    def __iter__(self) -> Iterator[Feeds]:
        position = 0
        while self._file and position < self._file.seek(0, os.SEEK_END):
            self._file.seek(position)
            feeds = pickle.load(self._file)
            position = self._file.tell()
            yield feeds


class Samples:
    """One sample at a time, each a valid call of a model with the given inputs.

    An array may stack samples along a further axis or along the batch axis. If the model leaves
    the batch size open, each row is a sample, or with `whole_batches` the whole array is.
    """

    def __init__(
        self, data: Data, inputs: Sequence[TensorSpec], whole_batches: bool = False
    ) -> None:
        self._inputs = inputs
        self._whole_batches = whole_batches
        self._data: Any = data
        self._files: list[Path] = []
        self.count: int | None = None
        if isinstance(data, str | os.PathLike):
            self._files = data_files(Path(data))
            self.count = sum(map(self._count_in, self._files))
        elif isinstance(data, Mapping) or hasattr(data, "__array__"):
            self.count = self._layout(self._in_memory(), "the data")[0]
        elif isinstance(data, bytes) or not isinstance(data, Iterable):
            raise QnnError(
                "samples must be an iterable of feeds, an .npz file or a folder of .npy or .npz "
                f"files, got {type(data).__name__}"
            )
        elif isinstance(data, Sized):
            self.count = len(data)

    def make_repeatable(self, spool: Spool) -> None:
        """Let later passes see the same samples, even from a generator or a shuffling loader."""
        if not self._files:
            self.count = 0
            for sample in self:
                spool.append(sample.feeds)
                self.count += 1
            self._data = spool

    def __iter__(self) -> Iterator[Sample]:
        is_empty = True
        for label, feeds in self._unchecked():
            is_empty = False
            yield Sample(label, _checked(feeds, self._inputs, label))
        if is_empty:
            raise QnnError("there are no samples in the data; give at least one")

    def _unchecked(self) -> Iterator[tuple[str, Any]]:
        if self._files:
            for path in self._files:
                with _opened(path, self._inputs) as arrays:
                    yield from self._split(arrays, str(path))
        elif isinstance(self._data, Mapping) or hasattr(self._data, "__array__"):
            yield from self._split(self._in_memory(), "the data")
        else:
            yield from ((f"sample {index}", feeds) for index, feeds in enumerate(self._data))

    def _count_in(self, path: Path) -> int:
        with _opened(path, self._inputs) as arrays:
            return self._layout(arrays, str(path))[0]

    def _in_memory(self) -> dict[str, "_Stream"]:
        named = _by_input(self._data, self._inputs, "the data")
        return {name: _Stream(_as_array(value, name, "the data")) for name, value in named.items()}

    def _layout(
        self, arrays: Mapping[str, "_Stream"], label: str
    ) -> tuple[int, dict[str, tuple[int, ...]]]:
        """How many samples the arrays hold, and the shapes of one."""
        counts, shapes = {}, {}
        for spec in self._inputs:
            shape = arrays[spec.name].shape
            count = 1
            if spec.shape is not None and len(shape) == len(spec.shape) + 1:
                count, shape = shape[0], shape[1:]
            elif spec.shape and len(shape) == len(spec.shape):
                batch = spec.shape[0] if isinstance(spec.shape[0], int) else 1
                if batch and shape[0] % batch == 0:
                    count, shape = shape[0] // batch, (batch, *shape[1:])
            if not fits(shape, spec):
                raise _shape_error(arrays[spec.name].shape, spec, label)
            counts[spec.name], shapes[spec.name] = count, shape
        agree = len(set(counts.values())) <= 1
        is_one_call = all(fits(arrays[spec.name].shape, spec) for spec in self._inputs)
        if is_one_call and (self._whole_batches or not agree):
            return 1, {name: array.shape for name, array in arrays.items()}
        if not agree:
            raise QnnError(f"{label} holds different numbers of samples for the inputs: {counts}")
        return next(iter(counts.values()), 1), shapes

    def _split(self, arrays: Mapping[str, "_Stream"], label: str) -> Iterator[tuple[str, Feeds]]:
        count, shapes = self._layout(arrays, label)
        for index in range(count):
            feeds = {name: array.read(shapes[name]) for name, array in arrays.items()}
            yield label if count == 1 else f"sample {index} of {label}", feeds


def data_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    try:
        files = [p for p in path.iterdir() if p.suffix in _SUFFIXES and not p.name.startswith(".")]
    except OSError as error:
        raise QnnError(f"cannot read {path}: {error.strerror or error}") from None
    if not files:
        raise QnnError(f"there are no samples in {path}: it holds no .npy or .npz files")
    return sorted(files)


class _Stream:
    """An array, or an open .npy file, that is read front to back."""

    def __init__(self, source: NDArray[Any] | IO[bytes]) -> None:
        self._source = source
        self._position = 0
        if isinstance(source, np.ndarray):
            self.shape, self._dtype = source.shape, source.dtype
            return
        is_first_version = npy.read_magic(source) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        try:
            self.shape, is_column_major, self._dtype = read_header(source)
        except (SyntaxError, TypeError, tokenize.TokenError):
            raise ValueError("its header is damaged") from None
        if self._dtype.hasobject:
            raise ValueError("it holds Python objects, not numbers")
        if is_column_major:  # its samples are interleaved, so it cannot be read in parts
            self._source = self.read(self.shape[::-1]).T

    def read(self, shape: tuple[int, ...]) -> NDArray[Any]:
        size = math.prod(shape)
        if isinstance(self._source, np.ndarray):
            if size == self._source.size:
                return self._source.reshape(shape)
            start, self._position = self._position, self._position + size
            return self._source.flat[start : start + size].reshape(shape)
        wanted, data = size * self._dtype.itemsize, bytearray()
        while len(data) < wanted:  # in parts, because the header may promise more than is there
            part = self._source.read(min(wanted - len(data), 1 << 24))
            if not part:
                raise EOFError("it is cut off")
            data += part
        return np.frombuffer(data, self._dtype).reshape(shape)


@contextlib.contextmanager
def _opened(path: Path, inputs: Sequence[TensorSpec]) -> Iterator[dict[str, _Stream]]:
    try:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(open(path, "rb"))
            is_single_array = file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
            file.seek(0)
            if is_single_array:
                yield _by_input(_Stream(file), inputs, str(path))
                return
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not a complete .npz or .npy file")
            archive = stack.enter_context(zipfile.ZipFile(file))
            members = {name.removesuffix(".npy"): name for name in archive.namelist()}
            if len(members) == len(inputs) == 1:
                members = dict(zip([inputs[0].name], members.values(), strict=True))
            yield {
                name: _Stream(stack.enter_context(archive.open(member)))
                for name, member in _by_input(members, inputs, str(path)).items()
            }
    except _READ_ERRORS as error:
        raise QnnError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _by_input(feeds: Any, inputs: Sequence[TensorSpec], label: str) -> dict[str, Any]:
    """The entries that the model reads. Others, such as labels, are ignored."""
    names = [spec.name for spec in inputs]
    if not isinstance(feeds, Mapping):
        if len(names) != 1:
            raise QnnError(f"{label} must name its arrays, because the model has inputs {names}")
        return {names[0]: feeds}
    for name in names:
        if name not in feeds:
            raise QnnError(f"{label} lacks the model's input {name!r}; it has {list(feeds)}")
    return {name: feeds[name] for name in names}


def _checked(feeds: Any, inputs: Sequence[TensorSpec], label: str) -> Feeds:
    named, checked = _by_input(feeds, inputs, label), {}
    for spec in inputs:
        array = _as_array(named[spec.name], spec.name, label)
        if not fits(array.shape, spec):
            raise _shape_error(array.shape, spec, label)
        if array.size and np.isnan(array).any():
            raise QnnError(f"{label} has NaN in input {spec.name!r}; repair or remove it")
        with np.errstate(all="ignore"):
            converted = array.astype(spec.dtype, copy=False)
        if spec.dtype.kind in "iub" and not np.array_equal(converted, array):
            raise QnnError(f"{label} has values in input {spec.name!r} that are not {spec.dtype}")
        checked[spec.name] = converted
    if checked and not any(array.size for array in checked.values()):
        raise QnnError(f"{label} is empty; remove it")
    return checked


def _as_array(value: Any, name: str, label: str) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise QnnError(f"{label} has no array for input {name!r}: {error}") from None
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise QnnError(f"{label} has {array.dtype} values for input {name!r}, not real numbers")
    return array


def fits(shape: tuple[int, ...], spec: TensorSpec) -> bool:
    if spec.shape is None:
        return True
    return len(shape) == len(spec.shape) and all(
        size == dim or not isinstance(dim, int) for size, dim in zip(shape, spec.shape, strict=True)
    )


def _shape_error(shape: tuple[int, ...], spec: TensorSpec, label: str) -> QnnError:
    wanted = ", ".join("?" if dim is None else str(dim) for dim in spec.shape or ())
    advice = "; add the batch axis" if fits((1, *shape), spec) else ""
    return QnnError(
        f"{label} has shape {list(shape)} for input {spec.name!r}, "
        f"but the model takes [{wanted}]{advice}"
    )
