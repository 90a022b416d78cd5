"""What a model is compiled from: how to recognize it later, and how to keep it for later."""

import contextlib
import copy
import functools
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xxhash

from qnn._support.errors import QnnError

_CHUNK_BYTES = 1 << 18


@dataclass
class Source:
    """A path, bytes, an `onnx.ModelProto` or a module."""

    value: Any
    path: Path | None = field(init=False)

    def __post_init__(self) -> None:
        is_path = isinstance(self.value, str | os.PathLike)
        self.path = Path(os.fsdecode(self.value)).absolute() if is_path else None

    @property
    def name(self) -> str:
        return self.path.name if self.path else "model"

    def digest(self) -> str | None:
        """Of the main content. None if it cannot be read, which the frontends then explain."""
        if self.path:
            return file_digest(self.path)
        return None if self.serialized is None else xxhash.xxh3_128_hexdigest(self.serialized)

    @functools.cached_property
    def serialized(self) -> bytes | None:
        """The content of a source that is not a file."""
        if isinstance(self.value, bytes | bytearray | memoryview):
            return bytes(self.value)
        if hasattr(self.value, "SerializeToString"):
            from google.protobuf.message import EncodeError

            with contextlib.suppress(EncodeError, ValueError):  # above protobuf's 2 GB
                return bytes(self.value.SerializeToString())
        elif is_module(self.value):
            from qnn._compiler import codegen

            return codegen.to_bytecode(self.value)
        return None

    def companions(self) -> list[str]:
        """The other files that importing reads. Finding them may mean parsing the model."""
        if self.path is None:
            return []
        from qnn._frontends.formats import source_files

        paths = {os.path.relpath(file, self.path.parent) for file in source_files(self.path)}
        return sorted(paths - {self.path.name})

    def digests_of(self, companions: list[str]) -> dict[str, str | None]:
        folder = self.path.parent if self.path else Path()
        return {name: file_digest(folder / name) for name in companions}


class KeptSource:
    """A source that can be imported again, as it was when the model was compiled."""

    def __init__(
        self, source: Source, digest: str | None, companions: dict[str, str | None]
    ) -> None:
        self._path = source.path
        self._value: Any = None
        self._files: dict[str, bytes] | None = None
        self._digests: dict[str, str | None] = {}
        if source.path is None:
            self._value = source.serialized or source.value
        else:
            self._digests = {source.name: digest or source.digest(), **companions}

    def with_content(self) -> "KeptSource":
        """A copy that no longer depends on any file."""
        if self._path is None or self._files is not None:
            return self
        if not self._is_unchanged():
            raise self._changed()
        kept = copy.copy(self)
        try:
            kept._files = {name: (self._path.parent / name).read_bytes() for name in self._digests}
        except OSError as error:
            raise QnnError(f"cannot read {error.filename}: {error.strerror}") from None
        return kept

    @contextlib.contextmanager
    def opened(self) -> Iterator[Source]:
        if self._path is None:
            yield Source(self._value)
        elif self._is_unchanged():
            yield Source(self._path)
        elif self._files is None:
            raise self._changed()
        else:
            with tempfile.TemporaryDirectory(prefix="qnn-") as folder:
                for name, data in self._files.items():
                    Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                    Path(folder, name).write_bytes(data)
                yield Source(Path(folder, self._path.name))

    def _is_unchanged(self) -> bool:
        return Source(self._path).digests_of(list(self._digests)) == self._digests

    def _changed(self) -> QnnError:
        return QnnError(
            f"{self._path} is needed again, but it has changed or gone since it was compiled; "
            "restore it, or compile the model again"
        )


def is_module(value: object) -> bool:
    bindings = sys.modules.get("qnn._mlir.ir")
    return bindings is not None and isinstance(value, bindings.Module)


def file_digest(path: Path) -> str | None:
    state = xxhash.xxh3_128()
    buffer = memoryview(bytearray(_CHUNK_BYTES))
    try:
        if not path.is_file():
            return None
        with open(path, "rb", buffering=0) as file:
            while count := file.readinto(buffer):
                state.update(buffer[:count])
    except (OSError, ValueError):
        return None
    return state.hexdigest()
