"""The CPUs that some compiled code is for."""

from dataclasses import dataclass

from qnn import _call
from qnn._support import host


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    features: tuple[str, ...]

    def obstacle(self) -> str | None:
        """Why this machine cannot run the target's code, if it cannot."""
        if self.architecture != host.architecture():
            return f"this CPU is {host.architecture()}, not {self.architecture}"
        missing = [feature for feature in self.features if feature not in host.features()]
        if missing:
            return f"this CPU lacks {', '.join(missing)}"
        if "amx-tile" in self.features and not _call.request_tiles():
            return "this system denies the use of AMX"
        return None
