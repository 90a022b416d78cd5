"""The .qnn file, which docs/file-format.md specifies."""

import json
import os
import stat
import struct
from typing import Any

import xxhash

from qnn._runtime.artifact import Artifact, Description
from qnn._runtime.pages import Pages, round_up
from qnn._support.errors import QnnError
from qnn._support.files import Chunk
from qnn._support.suffixes import suffix_of

MAGIC = b"\x89QNN\r\n\x1a\n"
VERSION = 1

# The magic, the version, the bytes of metadata and of the file. The checksum follows.
_HEADER = struct.Struct("<8sIIQ")
_METADATA_START = _HEADER.size + 16
_WEIGHT_ALIGNMENT = 64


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
    """The pieces of the file. `notes` is JSON data that `decode` hands back."""
    metadata = {
        "model": artifact.description.to_json(),
        "runtime_bytes": len(artifact.runtime),
        "object_bytes": [len(data) for data in artifact.objects],
        "weight_bytes": artifact.weights.size,
        "notes": notes,
    }
    text = json.dumps(metadata, separators=(",", ":")).encode()
    body: list[Chunk] = [text, artifact.runtime, *artifact.objects]
    code_end = _METADATA_START + sum(map(len, body))
    body += [bytes(-code_end % _WEIGHT_ALIGNMENT), artifact.weights.view()]
    header = _HEADER.pack(MAGIC, VERSION, len(text), _METADATA_START + sum(map(len, body)))
    return [header, _checksum([header, *body]), *body]


def map_file(path: str | os.PathLike[str]) -> Pages:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise QnnError(f"cannot read {os.fspath(path)}: it is not a regular file")
            return Pages.map_file(descriptor, status.st_size)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise QnnError(f"cannot read {os.fspath(path)}: {error.strerror}") from None


def decode(file: Pages, name: str) -> tuple[Artifact, Any]:
    """The artifact, whose weights stay in `file`, and the notes."""
    data = file.view()
    metadata_bytes = _check(data, name)
    try:
        position = _METADATA_START + metadata_bytes
        metadata = json.loads(bytes(data[_METADATA_START:position]))
        code = []
        for size in [metadata["runtime_bytes"], *metadata["object_bytes"]]:
            code.append(bytes(file.part(position, size).view()))
            position += size
        weights = file.part(round_up(position, _WEIGHT_ALIGNMENT), metadata["weight_bytes"])
        description = Description.from_json(metadata["model"])
        return Artifact(description, code[0], code[1:], weights), metadata["notes"]
    except (ValueError, LookupError, TypeError) as error:
        raise _damaged(name, f"its metadata is invalid ({error})") from None


def _check(data: memoryview, name: str) -> int:
    """Verify the header and the checksum, and return the size of the metadata."""
    start = bytes(data[:_METADATA_START])
    if start.startswith(b"version https://git-lfs"):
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
    if file_bytes != len(data):
        raise _damaged(name, f"it has {len(data)} bytes instead of {file_bytes}")
    if _checksum([start[: _HEADER.size], data[_METADATA_START:]]) != start[_HEADER.size :]:
        raise _damaged(name, "its checksum does not match")
    return int(metadata_bytes)


def _checksum(chunks: list[Chunk]) -> bytes:
    state = xxhash.xxh3_128()
    for chunk in chunks:
        state.update(chunk)
    return state.digest()


def _damaged(name: str, reason: str) -> QnnError:
    return QnnError(f"{name} is damaged: {reason}; copy or compile it again")
