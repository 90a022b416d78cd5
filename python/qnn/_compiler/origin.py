"""Where a model comes from, and how to recognize it later."""

import contextlib
import functools
import io
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import xxhash
from google.protobuf.message import EncodeError

from qnn._frontends.formats import is_module, source_files

CHUNK_BYTES = 1 << 18

# By the names of files, relative to the model's folder. None for one that cannot be read.
Digests = dict[str, str | None]


class Origin:
    """A source, which is a path, bytes, an `onnx.ModelProto` or a module, with its files."""

    def __init__(self, source: Any) -> None:
        self.source = source
        is_path = isinstance(source, str | os.PathLike)
        self.path = Path(os.fsdecode(source)).absolute() if is_path else None
        self.name = self.path.name if self.path else "model"

    def digest(self) -> str | None:
        """Of the main content. None if it cannot be read, which the frontends then explain."""
        if self.path:
            return _file_digest(self.path)
        return None if self.serialized is None else xxhash.xxh3_128_hexdigest(self.serialized)

    @functools.cached_property
    def serialized(self) -> bytes | None:
        """The content of a source that is not a file."""
        if isinstance(self.source, bytes | bytearray | memoryview):
            return bytes(self.source)
        if hasattr(self.source, "SerializeToString"):
            with contextlib.suppress(EncodeError, ValueError):  # above protobuf's 2 GB
                return bytes(self.source.SerializeToString())
        elif is_module(self.source):
            with contextlib.suppress(sys.modules["qnn._mlir.ir"].MLIRError):
                self.source.operation.verify()
                stream = io.BytesIO()
                self.source.operation.write_bytecode(stream)
                return stream.getvalue()
        return None

    def companions(self) -> list[str]:
        """The other files that importing reads. Finding them may mean parsing the model."""
        if self.path is None:
            return []
        paths = {os.path.relpath(file, self.path.parent) for file in source_files(self.path)}
        return sorted(paths - {self.name})

    def files(self, names: Iterable[str]) -> dict[str, Path]:
        return {name: self.path.parent / name for name in names} if self.path else {}

    def digests_of(self, names: Iterable[str]) -> Digests:
        return {name: _file_digest(path) for name, path in self.files(names).items()}


def _file_digest(path: Path) -> str | None:
    state = xxhash.xxh3_128()
    buffer = memoryview(bytearray(CHUNK_BYTES))
    try:
        if not path.is_file():
            return None
        with open(path, "rb", buffering=0) as file:
            while count := file.readinto(buffer):
                state.update(buffer[:count])
    except (OSError, ValueError):
        return None
    return state.hexdigest()
