"""Markdown tables, and the blocks of the manual that hold them."""

import importlib.metadata
import os
import platform
from collections.abc import Iterable, Sequence
from pathlib import Path

import engines

ROOT = Path(__file__).resolve().parents[2]


def cpu_info() -> dict[str, str]:
    first_core = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    pairs = (line.partition(":") for line in first_core.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def cpu_flags() -> list[str]:
    return cpu_info().get("flags", "").split()


def cores() -> int:
    return len(os.sched_getaffinity(0))


def cpu() -> str:
    info, flags = cpu_info(), cpu_flags()
    extensions = {
        "amx_int8": "AMX",
        "avx512_vnni": "AVX-512 VNNI",
        "avx_vnni": "AVX-VNNI",
        "avx512bw": "AVX-512 without VNNI",
        "avx2": "AVX2",
    }
    details = [f"family {info['cpu family']} model {info['model']}"] if "cpu family" in info else []
    details += [title for flag, title in extensions.items() if flag in flags][:1]
    details.append(f"{cores()} cores" + (", virtual" if "hypervisor" in flags else ""))
    return f"{info.get('model name', platform.machine())} ({', '.join(details)})"


def versions(names: Iterable[str]) -> str:
    described = []
    for distribution in dict.fromkeys(engines.DISTRIBUTIONS[name] for name in names):
        try:
            described.append(f"{distribution} {importlib.metadata.version(distribution)}")
        except importlib.metadata.PackageNotFoundError:
            described.append(f"{distribution} from a checkout")
    return ", ".join(described)


def provenance(names: Iterable[str], command: str) -> str:
    return f"{cpu()}; {versions(names)}; `tools/bench/{command}`."


def thread_count(threads: int) -> str:
    return f"{threads} thread{'s' if threads > 1 else ''}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """The first `labels` columns are aligned left, and the others right."""
    rule = ["---"] * labels + ["--:"] * (len(header) - labels)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def figure(value: float) -> str:
    """About three significant digits, and never an exponent."""
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def ratio(value: float) -> str:
    return f"{value:.2f}×"


def with_block(page: str, name: str, text: str) -> str:
    """The page with `text` between the named markers."""
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    before, _, rest = page.partition(begin)
    if end not in rest:
        raise SystemExit(f"the page needs the markers {begin} and {end}")
    return f"{before}{begin}\n{text}\n{end}{rest.partition(end)[2]}"


def replace_block(page: Path, name: str, text: str) -> None:
    page.write_text(with_block(page.read_text("utf-8"), name, text), "utf-8")
