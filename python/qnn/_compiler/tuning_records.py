"""The tiles that `qnn tune` chose: one JSON file for each target and kind of CPU.

Every compilation reads them, so this module imports nothing heavy.
"""

import fcntl
import json
import platform
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qnn._compiler import cache
from qnn._support import host
from qnn._support.errors import QnnError
from qnn._support.files import write_atomically

# Raise this when signatures or tiles change their meaning.
VERSION = 1
LARGEST_ENTRY = 1 << 20

# Vectors and rows of the register tile, and rows of the cache block.
Tile = tuple[int, int, int]
# Asks for the plain product where the compiler would use Winograd's form or a schedule.
PLAIN: Tile = (0, 0, 0)

# On one CPU, the same instructions take the same tiles.
_SHARES_WITH = {"avx512-zen": "avx512-vnni"}


def path(target: str) -> Path:
    # Machines that share a home folder keep their records apart.
    name = f"{_SHARES_WITH.get(target, target)}-{zlib.crc32(_cpu().encode()):08x}.json"
    return cache.directory() / "tuning" / name


def load(target: str) -> dict[str, Tile]:
    """Tiles by signature. Records that are damaged or of another version count as absent."""
    try:
        document = json.loads(path(target).read_bytes())
        if document["version"] != VERSION or document["cpu"] != _cpu():
            return {}
        return {
            name: tuple(tile) for name, tile in document["tiles"].items() if _is_record(name, tile)
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError):
        return {}


def store(target: str, tiles: Mapping[str, Tile]) -> None:
    """Adds to the records, keeping those that another process has stored meanwhile."""
    file = path(target)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(file.with_suffix(".lock"), "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            document = {"version": VERSION, "cpu": _cpu(), "tiles": load(target) | dict(tiles)}
            write_atomically(file, [json.dumps(document, sort_keys=True).encode()])
    except OSError as error:
        raise QnnError(
            f"cannot store tuning records in {file.parent}: {error.strerror or error}; "
            "set QNN_CACHE_DIR to a writable folder"
        ) from None


def _is_record(signature: str, tile: Any) -> bool:
    return (
        signature.isprintable()
        and bool(signature)
        and isinstance(tile, list)
        and len(tile) == 3
        and all(type(entry) is int and 0 <= entry <= LARGEST_ENTRY for entry in tile)
    )


def _cpu() -> str:
    return " ".join([platform.machine(), *host.identity().values()])
