"""Writing files so that a reader sees the old content or the new, never a part."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from qnn._support.errors import QnnError

PARTIAL_SUFFIX = ".partial"
MLIR_BYTECODE = b"ML\xefR"
LFS_POINTER = b"version https://git-lfs.github.com/spec/"

StrPath = str | os.PathLike[str]
Chunk = bytes | bytearray | memoryview


@contextlib.contextmanager
def replacing(path: StrPath, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` if the block succeeds."""
    destination = Path(os.path.realpath(path))
    partial = destination.parent / f".{destination.name[:48]}.{os.urandom(6).hex()}{PARTIAL_SUFFIX}"
    try:
        if destination.exists() and not destination.is_file():
            raise QnnError(f"cannot write {os.fspath(path)}: it is not a regular file")
        yield partial
        if durable:
            with open(partial, "rb") as file:
                os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            partial.chmod(stat.S_IMODE(destination.stat().st_mode))
        os.replace(partial, destination)
    except OSError as error:
        raise QnnError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_atomically(path: StrPath, chunks: Iterable[Chunk], durable: bool = True) -> None:
    """Write `chunks` to `path`. Without `durable`, the data may not survive a power failure."""
    with replacing(path, durable) as partial, open(partial, "xb") as file:
        file.writelines(chunks)


def check_path(path: object, role: str) -> str:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise QnnError(f"expected the path of {role}, not {path!r:.80}")
    return os.fsdecode(path)


def check_writable(path: StrPath) -> None:
    """Says before the work what would keep its result from being written."""
    real = Path(os.path.realpath(path))
    if os.path.exists(path) and not os.path.isfile(path):
        problem = "it is not a regular file; name a file"
    elif not os.path.isdir(real.parent):
        problem = f"{os.strerror(errno.ENOENT)}; name a file in a folder that exists"
    elif not os.access(real.parent, os.W_OK | os.X_OK):
        problem = f"the folder {real.parent} is read-only; choose another"
    elif os.path.exists(real) and not os.access(real, os.W_OK):  # which renaming would not heed
        problem = "it is read-only; remove it, or choose another name"
    else:
        return
    raise QnnError(f"cannot write {os.fspath(path)}: {problem}")


def refuse_overwrite(output: StrPath, *inputs: StrPath) -> None:
    """Raise if `output` is one of the files that are being read."""
    for path in inputs:
        with contextlib.suppress(OSError):
            if os.path.samefile(output, path):
                raise QnnError(f"{os.fspath(output)} is also an input; choose another output file")
