"""The tiles that `qnn tune` chose: one JSON file for each target and kind of CPU.

Every compilation reads them, so this module imports nothing heavy.
"""

import fcntl
import functools
import json
import platform
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qnn._compiler import cache
from qnn._support.errors import QnnError
from qnn._support.files import write_atomically

# Raise this when signatures or tiles change their meaning.
VERSION = 1
LARGEST_ENTRY = 1 << 20

# Vectors and rows of the register tile, and rows of the cache block.
Tile = tuple[int, int, int]
# Asks for the plain product where the compiler would use Winograd's form or a schedule.
PLAIN: Tile = (0, 0, 0)

_CPU_FIELDS = {"vendor_id", "cpu family", "model", "model name", "CPU implementer", "CPU part"}


def path(target: str) -> Path:
    # Machines that share a home folder keep their records apart.
    return cache.directory() / "tuning" / f"{target}-{zlib.crc32(_cpu().encode()):08x}.json"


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


@functools.cache
def _cpu() -> str:
    try:
        with open("/proc/cpuinfo") as info:
            first_core = [line.partition(":") for line in iter(lambda: info.readline().strip(), "")]
    except OSError:
        first_core = []
    fields = [value.strip() for key, _, value in first_core if key.strip() in _CPU_FIELDS]
    return " ".join([platform.machine(), *fields])
