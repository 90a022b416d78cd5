"""Choosing a row of the compiler's target table."""

import functools

from qnn._runtime.target import Target
from qnn._support import host
from qnn._support.errors import QnnError


@functools.cache
def table() -> tuple[Target, ...]:
    """Every target, best first within each architecture."""
    from qnn._ir import native

    return tuple(
        Target(
            row["name"],
            row["triple"].partition("-")[0],
            tuple(flag[1:] for flag in row["features"].split(",") if flag.startswith("+")),
        )
        for row in native.targets()
    )


def names() -> list[str]:
    return [target.name for target in table()]


def runnable() -> list[str]:
    """The targets that this machine runs, best first."""
    return [target.name for target in table() if target.obstacle() is None]


def check_name(name: object) -> str:
    if not isinstance(name, str):
        raise QnnError(f"target must be a name such as 'host' or 'avx2', not {name!r}")
    return name


@functools.cache
def _vendors() -> dict[str, str]:
    from qnn._ir import native

    return {row["name"]: row["vendor"] for row in native.targets()}


def _suits_host(target: Target) -> bool:
    vendor = _vendors()[target.name]
    return vendor in ("", host.identity().get("vendor_id")) and target.obstacle() is None


def resolve(name: str) -> Target:
    if name in ("host", "generic"):
        # Only as far as needed, since trying AMX's row asks the system for its tiles.
        rows = table() if name == "host" else reversed(table())
        if found := next(filter(_suits_host, rows), None):
            return found
        raise QnnError(f"qnn has no target for this {host.architecture()} CPU")
    for target in table():
        if target.name == name:
            return target
    choices = ", ".join(names())
    raise QnnError(f"unknown target {name!r}; choose host, generic, {choices}")
