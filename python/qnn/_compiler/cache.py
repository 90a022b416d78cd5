"""The cache of compiled models on disk.

An entry is a .qnn file or a little JSON, written atomically and checked whenever it is read, so no
process needs a lock. Whatever goes wrong here costs a compilation, never an error.
"""

import contextlib
import json
import os
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from qnn._runtime import file_format
from qnn._runtime.artifact import Artifact
from qnn._support.errors import QnnError
from qnn._support.files import PARTIAL_SUFFIX, Chunk, write_atomically

T = TypeVar("T")

_DEFAULT_LIMIT_MB = 2048
_ABANDONED_AFTER_SECONDS = 600


def directory() -> Path:
    if chosen := os.environ.get("QNN_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "qnn"


def limit_bytes() -> int:
    text = os.environ.get("QNN_CACHE_LIMIT_MB") or str(_DEFAULT_LIMIT_MB)
    with contextlib.suppress(ValueError, OverflowError):
        if float(text) >= 0:
            return int(float(text) * 2**20)
    raise QnnError(f"QNN_CACHE_LIMIT_MB is {text!r}; set it to a number, or to 0 for no cache")


def lookup(key: str) -> tuple[Artifact, Any] | None:
    """The artifact and the notes that were stored with it."""
    return _read(f"{key}.qnn", file_format.read)


def store(key: str, artifact: Artifact, notes: Any) -> None:
    _write(f"{key}.qnn", file_format.encode(artifact, notes))


def lookup_json(key: str) -> Any:
    return _read(f"{key}.json", lambda path: json.loads(path.read_bytes()))


def store_json(key: str, data: object) -> None:
    _write(f"{key}.json", [json.dumps(data).encode()])


def _read(name: str, decode: Callable[[Path], T]) -> T | None:
    path = directory() / "compiled" / name
    try:
        if path.stat().st_uid not in (os.geteuid(), 0):
            return None  # an entry is native code, so another user's is not to be trusted
        found = decode(path)
    except (OSError, ValueError, QnnError):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return found


def _write(name: str, chunks: Sequence[Chunk]) -> None:
    path = directory() / "compiled" / name
    size, limit = sum(map(len, chunks)), limit_bytes()
    if size > limit:
        return
    with contextlib.suppress(OSError, QnnError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if size < shutil.disk_usage(path.parent).free:
            write_atomically(path, chunks, durable=False)
        _evict(path.parent, limit)


def _evict(folder: Path, limit: int) -> None:
    """Remove what killed writers left, and the least recently used entries beyond `limit`."""
    entries = []
    abandoned = time.time() - _ABANDONED_AFTER_SECONDS
    with os.scandir(folder) as listing:
        for file in listing:
            with contextlib.suppress(OSError):  # another process may be evicting too
                status = file.stat()
                if file.name.endswith((".qnn", ".json")):
                    entries.append((status.st_mtime_ns, status.st_size, file.path))
                elif file.name.endswith(PARTIAL_SUFFIX) and status.st_mtime < abandoned:
                    os.unlink(file.path)
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > limit:
            with contextlib.suppress(OSError):
                os.unlink(path)
