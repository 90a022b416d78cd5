"""Keeps a model's source as it was, so that later variants depend on no file of the user's."""

import contextlib
import mmap
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import xxhash

from qnn._compiler import driver
from qnn._compiler.origin import CHUNK_BYTES, Digests, Origin
from qnn._runtime.artifact import Artifact
from qnn._support.errors import QnnError

_MOST_BYTES_IN_MEMORY = 1 << 20

Content = bytes | mmap.mmap


class Snapshot:
    def __init__(self, origin: Origin, digests: Digests | None = None) -> None:
        """`digests` are those of the files that were compiled, if any were."""
        self._path = origin.path
        self._source = None if origin.path else origin.serialized or origin.source
        files = origin.files(digests or [origin.name, *origin.companions()])
        self._contents = {name: _private_copy(path) for name, path in files.items()}
        self._digests: Digests = {name: _digest(data) for name, data in self._contents.items()}
        if digests and digests != self._digests:
            raise driver.rewritten(origin)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_contents": {name: x[:] for name, x in self._contents.items()}}

    def compile(self, options: driver.Options) -> Artifact:
        if self._path is None:
            return driver.obtain(Origin(self._source), options).artifact
        original = Origin(self._path)
        if self._is_like(original):  # which saves writing the files again
            try:
                built = driver.obtain(original, options)
                if built.digests == self._digests:
                    return built.artifact
            except QnnError:
                if self._is_like(original):
                    raise
        with self._restored(self._path) as copy:
            return driver.obtain(copy, options).artifact

    def _is_like(self, origin: Origin) -> bool:
        return origin.digests_of(self._digests) == self._digests

    @contextlib.contextmanager
    def _restored(self, path: Path) -> Iterator[Origin]:
        with contextlib.ExitStack() as cleanup:
            try:
                folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="qnn-"))
                for name, data in self._contents.items():
                    Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                    Path(folder, name).write_bytes(data)
            except OSError as error:
                raise QnnError(
                    f"{path} has changed, and there is no room for the copy that this call "
                    f"compiles: {error.strerror}; set TMPDIR to a writable folder"
                ) from None
            try:
                yield Origin(Path(folder, path.name))
            except QnnError as error:
                error.args = (str(error).replace(folder, str(path.parent)),)
                raise


def _private_copy(path: Path) -> Content:
    try:
        with open(path, "rb") as file:
            if path.stat().st_size > _MOST_BYTES_IN_MEMORY:
                with contextlib.suppress(OSError):  # a container may have no writable folder
                    return _on_disk(file)
                file.seek(0)
            return file.read()
    except OSError as error:
        raise QnnError(f"cannot read {path}: {error.strerror}") from None


def _on_disk(file: IO[bytes]) -> mmap.mmap:
    """A file without a name takes no memory, no one can rewrite it, and it leaves no litter."""
    with tempfile.TemporaryFile(prefix="qnn-") as copy:
        shutil.copyfileobj(file, copy, CHUNK_BYTES)
        copy.flush()
        return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)


def _digest(data: Content) -> str:
    state = xxhash.xxh3_128()
    for start in range(0, len(data), CHUNK_BYTES):
        state.update(data[start : start + CHUNK_BYTES])
        if isinstance(data, mmap.mmap):
            data.madvise(mmap.MADV_DONTNEED)  # else the pages would count as this process's
    return state.hexdigest()
