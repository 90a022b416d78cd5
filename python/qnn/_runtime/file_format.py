"""The .qnn file, which docs/file-format.md specifies."""

import io
import json
import os
import stat
import struct
from typing import Any

import xxhash

from qnn._runtime import version_1
from qnn._runtime.artifact import Artifact, Description
from qnn._runtime.pages import Pages, round_up
from qnn._support.errors import QnnError
from qnn._support.files import LFS_POINTER, Chunk
from qnn._support.suffixes import suffix_of

MAGIC = b"\x89QNN\r\n\x1a\n"
VERSION = 2

# The magic, the version, the bytes of metadata and of the file. The checksum follows.
_HEADER = struct.Struct("<8sIIQ")
_METADATA_START = _HEADER.size + 16
_WEIGHT_ALIGNMENT = 64
# Little enough to be hashed while it is still in the cache.
_PIECE_BYTES = 256 << 10


def is_compiled_file(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a .qnn file by its name or by its content."""
    if suffix_of(path) == ".qnn":
        return True
    try:
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    except OSError:
        return False


def encode(artifact: Artifact, notes: Any = None) -> list[Chunk]:
    """The pieces of the file. `notes` is JSON data that `read` hands back."""
    metadata = {
        "model": artifact.description.to_json(),
        "table_bytes": len(artifact.table),
        "object_bytes": [len(data) for data in artifact.objects],
        "weight_bytes": artifact.weights.size,
        "notes": notes,
    }
    text = json.dumps(metadata, separators=(",", ":")).encode()
    body: list[Chunk] = [text, artifact.table, *artifact.objects]
    code_end = _METADATA_START + sum(map(len, body))
    body += [bytes(-code_end % _WEIGHT_ALIGNMENT), artifact.weights.view()]
    header = _HEADER.pack(MAGIC, VERSION, len(text), _METADATA_START + sum(map(len, body)))
    return [header, _checksum([header, *body]), *body]


def read(path: str | os.PathLike[str]) -> tuple[Artifact, Any]:
    """The artifact and the notes. Nothing that happens to the file later affects them."""
    name = os.fspath(path)
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise QnnError(f"cannot read {name}: it is not a regular file")
            return _decode(io.FileIO(descriptor, closefd=False), status.st_size, name)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise QnnError(f"cannot read {name}: {error.strerror}") from None


def from_bytes(data: bytes, name: str) -> Artifact:
    return _decode(io.BytesIO(data), len(data), name)[0]


def _decode(file: io.FileIO | io.BytesIO, size: int, name: str) -> tuple[Artifact, Any]:
    start = file.read(_METADATA_START)
    version, metadata_bytes = _check_header(start, size, name)
    pages = _read_rest(file, start, size, name)
    try:
        metadata = json.loads(bytes(pages.part(_METADATA_START, metadata_bytes).view()))
        position = _METADATA_START + metadata_bytes
        parts = []
        first = "runtime_bytes" if version == 1 else "table_bytes"
        for length in [metadata[first], *metadata["object_bytes"]]:
            parts.append(bytes(pages.part(position, length).view()))
            position += length
        weights = pages.part(round_up(position, _WEIGHT_ALIGNMENT), metadata["weight_bytes"])
        if version == 1:
            artifact = version_1.migrate(metadata["model"], parts[1:], weights)
        else:
            description = Description.from_json(metadata["model"])
            artifact = Artifact(description, parts[0], parts[1:], weights)
        return artifact, metadata["notes"]
    except (ValueError, LookupError, TypeError, struct.error) as error:
        raise _damaged(name, f"its metadata is invalid ({error})") from None


def _read_rest(file: io.FileIO | io.BytesIO, start: bytes, size: int, name: str) -> Pages:
    """Reads into the pages where the weights then stay, and checks the bytes that arrived there."""
    try:
        pages = Pages.allocate(size)
    except MemoryError:
        raise QnnError(f"not enough memory to load {name}, which has {size} bytes") from None
    view, position = pages.view(), len(start)
    state = xxhash.xxh3_128(start[: _HEADER.size])
    while count := file.readinto(view[position : position + _PIECE_BYTES]):
        state.update(view[position : position + count])
        position += count
    if state.digest() != start[_HEADER.size :]:
        raise _damaged(name, "its checksum does not match")
    return pages


def _check_header(start: bytes, size: int, name: str) -> tuple[int, int]:
    """Returns the format's version and the size of the metadata."""
    if start.startswith(LFS_POINTER):
        raise QnnError(f"{name} is a Git LFS pointer, not the model; run `git lfs pull`")
    if not MAGIC.startswith(start[: len(MAGIC)]):
        raise QnnError(
            f"{name} is not a compiled qnn model; make one with `qnn compile` or Model.save"
        )
    if len(start) < _METADATA_START:
        raise _damaged(name, f"it has only {len(start)} bytes")
    _, version, metadata_bytes, file_bytes = _HEADER.unpack_from(start)
    if version > VERSION:
        raise QnnError(
            f"{name} has format version {version}, which is newer than this qnn's {VERSION}; "
            "upgrade qnn, or compile the model again"
        )
    if file_bytes != size:
        raise _damaged(name, f"it has {size} bytes instead of {file_bytes}")
    return version, metadata_bytes


def _checksum(chunks: list[Chunk]) -> bytes:
    state = xxhash.xxh3_128()
    for chunk in chunks:
        state.update(chunk)
    return state.digest()


def _damaged(name: str, reason: str) -> QnnError:
    return QnnError(f"{name} is damaged: {reason}; copy or compile it again")
