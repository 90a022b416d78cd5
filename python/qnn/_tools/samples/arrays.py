"""Reads .npy and .npz files in parts."""

import contextlib
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from qnn._support.errors import QnnError
from qnn._tools.samples.feeds import Interface

_READ_ERRORS = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


class Stream:
    """An array, or an open .npy file, that is read front to back."""

    def __init__(self, source: NDArray[Any] | IO[bytes]) -> None:
        self._source = source
        self._position = 0
        if isinstance(source, np.ndarray):
            self.shape, self.dtype = source.shape, source.dtype
            return
        is_first_version = npy.read_magic(source) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        try:
            self.shape, is_column_major, self.dtype = read_header(source)
        except (SyntaxError, TypeError, tokenize.TokenError):
            raise ValueError("its header is damaged") from None
        if self.dtype.hasobject:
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
        wanted, data = size * self.dtype.itemsize, bytearray()
        while len(data) < wanted:  # in parts, because the header may promise more than is there
            part = self._source.read(min(wanted - len(data), 1 << 24))
            if not part:
                raise EOFError("it is cut off")
            data += part
        return np.frombuffer(data, self.dtype).reshape(shape)


@contextlib.contextmanager
def opened(path: Path, interface: Interface) -> Iterator[dict[str, Stream]]:
    """The file's arrays by input. Errors in reading them name the file."""
    try:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(open(path, "rb"))
            is_single_array = file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
            file.seek(0)
            if is_single_array:
                yield interface.by_position([Stream(file)], str(path))
                return
            if not zipfile.is_zipfile(file):
                raise QnnError(
                    f"{path} is not a complete .npz file, nor an .npy file; "
                    "write it with numpy.savez(path, NAME=array, ...), or end a text in .txt"
                )
            archive = stack.enter_context(zipfile.ZipFile(file))
            if any(name.endswith("/data.pkl") for name in archive.namelist()):
                raise QnnError(f"{path} is a PyTorch file; save its tensors with numpy.savez")
            members = {name.removesuffix(".npy"): name for name in archive.namelist()}
            yield {
                name: Stream(stack.enter_context(archive.open(member)))
                for name, member in _by_input(members, interface, str(path)).items()
            }
    except _READ_ERRORS as error:
        raise QnnError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _by_input(members: Mapping[str, str], interface: Interface, label: str) -> dict[str, str]:
    """A file's only array needs no particular name, unless it has one that the model knows."""
    if len(members) == len(interface.required) == 1 and not members.keys() & interface.names:
        return interface.by_position(list(members.values()), label)
    return interface.by_name(members, label)
