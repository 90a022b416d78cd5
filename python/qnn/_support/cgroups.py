"""The limits of this process's container, in either version of Linux's control groups."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_QUOTA_FILES = {"cgroup2": ["cpu.max"], "cgroup": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}
_MEMORY_FILES = {"cgroup2": "memory.max", "cgroup": "memory.limit_in_bytes"}


def cpu_quota(process: Path = Path("/proc/self")) -> float:
    """The tightest limit on the way from the process's group to the root, in cores."""
    limits = (
        [word for name in _QUOTA_FILES[version] for word in _read(folder / name).split()]
        for version, folder in _groups(process, "cpu")
    )
    return min((int(x[0]) / int(x[1]) for x in limits if _is_quota(x)), default=math.inf)


def memory_limit(process: Path = Path("/proc/self")) -> float:
    """Likewise for memory, in bytes."""
    groups = _groups(process, "memory")
    limits = (_read(folder / _MEMORY_FILES[version]).strip() for version, folder in groups)
    return min((int(limit) for limit in limits if limit.isdecimal()), default=math.inf)


def _groups(process: Path, controller: str) -> Iterator[tuple[str, Path]]:
    """The folders of the groups that hold the process, each with its type of file system."""
    paths = {}
    for line in _read(process / "cgroup").split("\n"):
        number, _, rest = line.partition(":")
        controllers, _, name = rest.partition(":")
        if number == "0" or controller in controllers.split(","):
            paths["cgroup2" if number == "0" else "cgroup"] = PurePosixPath(name)
    for version, root, mount_point in _mounts(process, controller):
        # A container has only its own part of the tree mounted.
        path = paths.get(version, root)
        is_inside = path.is_relative_to(root) and ".." not in path.parts
        group = path.relative_to(root) if is_inside else PurePosixPath()
        yield from ((version, mount_point / folder) for folder in (group, *group.parents))


def _mounts(process: Path, controller: str) -> Iterator[tuple[str, PurePosixPath, Path]]:
    for line in _read(process / "mountinfo").split("\n"):
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        if system[0] == "cgroup2" or (
            system[0] == "cgroup" and controller in system[-1].split(",")
        ):
            yield system[0], PurePosixPath(_unescaped(mount[3])), Path(_unescaped(mount[4]))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _is_quota(words: list[str]) -> bool:
    return len(words) == 2 and all(word.isdecimal() and int(word) > 0 for word in words)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
