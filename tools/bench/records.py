"""Stored results: one JSON file for each benchmark and kind of CPU, from which the manual's figures
are generated."""

import argparse
import dataclasses
import importlib.metadata
import json
import platform
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import report

FOLDER = Path(__file__).with_name("results")
# By family and model. Virtual machines hide the product's name.
CORE_NAMES = {(6, 85): "Skylake", (25, 1): "Zen 3", (25, 17): "Zen 4", (26, 2): "Zen 5"}

Row = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Record:
    benchmark: str
    machine: str
    held_to: str = ""  # an older instruction set than the CPU's
    cpu: str = ""
    qnn: str
    peers: dict[str, str] = dataclasses.field(default_factory=dict)
    command: str
    time: str = ""
    # What holds for the whole run.
    facts: Row = dataclasses.field(default_factory=dict)
    rows: list[Row] = dataclasses.field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.machine} as {self.held_to}" if self.held_to else self.machine

    def save(self, folder: Path = FOLDER) -> None:
        fields = {key: value for key, value in dataclasses.asdict(self).items() if value}
        lines = [f'"{key}": {json.dumps(value)}' for key, value in fields.items() if key != "rows"]
        if self.rows:
            lines.append('"rows": [\n  ' + ",\n  ".join(map(json.dumps, self.rows)) + "\n ]")
        name = re.sub(r"\W+", "-", self.label.lower())
        folder.mkdir(exist_ok=True)
        (folder / f"{self.benchmark}.{name}.json").write_text("{\n " + ",\n ".join(lines) + "\n}\n")


def load(folder: Path = FOLDER) -> list[Record]:
    """The latest run comes first. Runs without a time are the oldest."""
    found = [Record(**json.loads(path.read_text())) for path in folder.glob("*.json")]
    return sorted(found, key=lambda r: (r.time, not r.held_to, r.label, r.benchmark), reverse=True)


def machine() -> str:
    info = report.cpu_info()
    if "cpu family" not in info:
        return f"{platform.machine()} {info.get('CPU part', '')}".strip()
    family, model = int(info["cpu family"]), int(info["model"])
    return CORE_NAMES.get((family, model), f"Family {family} model {model}")


def qnn_version() -> str:
    """This checkout's. Between releases, that is the last one with the commit appended."""
    version: str = tomllib.loads((report.ROOT / "pyproject.toml").read_text())["project"]["version"]
    if "## Unreleased" not in (report.ROOT / "CHANGELOG.md").read_text():
        return version
    command = ["git", "rev-parse", "--short=7", "HEAD"]
    return f"{version}+{subprocess.check_output(command, cwd=report.ROOT, text=True).strip()}"


def measured(
    benchmark: str, command: str, rows: list[Row], peers: Iterable[str] = (), **facts: Any
) -> Record:
    """A run on this machine, to four digits. `peers` are names of distributions."""
    return Record(
        benchmark=benchmark,
        machine=machine(),
        cpu=report.cpu(),
        qnn=qnn_version(),
        peers={name: importlib.metadata.version(name) for name in peers},
        command=command,
        time=datetime.now(UTC).isoformat(timespec="seconds"),
        facts=_rounded(facts),
        rows=_rounded(rows),
    )


def _rounded(data: Any) -> Any:
    return json.loads(json.dumps(data), parse_float=lambda text: float(f"{float(text):.4g}"))


def show(row: Row) -> Row:
    """Prints a row as soon as it is measured."""
    print(*(f"{key}={value}" for key, value in _rounded(row).items()), flush=True)
    return row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--write", action="store_true", help="store the results and regenerate the manual's figures"
    )


def publish(record: Record) -> None:
    record.save()
    generator = report.ROOT / "tools" / "generate" / "performance_docs.py"
    subprocess.run([sys.executable, generator], check=True)
