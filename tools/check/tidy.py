#!/usr/bin/env python3
"""Run clang-tidy on qnn's own C++, with the flags of a finished build."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = [ROOT / name for name in ("dialect", "lowering", "runtime", "python", "tools")]
# Whether these are unused is checked only in a main file, so a file with one is also tidied alone.
USING_OR_ALIAS = re.compile(r"\busing\s+[\w:]*::\w+\s*;|\bnamespace\s+\w+\s*=")


def clang_flags(command: str) -> list[str]:
    """Keeps what decides the code's meaning. GCC's warnings and precompiled header are its own."""
    words, flags = iter(shlex.split(command)), []
    for word in words:
        if word == "-isystem":
            flags += [word, next(words)]
        elif word.startswith(("-D", "-U", "-I", "-std=")) or word.endswith(("rtti", "exceptions")):
            flags.append(word)
    return flags


def sources_of(unit: Path) -> list[Path]:
    """CMake compiles a folder's files through one of its own that includes them all."""
    included = re.findall(r'^#include "(.+\.cpp)"', unit.read_text(), re.MULTILINE)
    return [Path(source).resolve() for source in included or [unit]]


def tidy(entry: dict[str, str]) -> bool:
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", entry["file"]]
    command += ["--", *clang_flags(entry["command"])]
    result = subprocess.run(command, cwd=entry["directory"], capture_output=True, text=True)
    if result.returncode:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that holds compile_commands.json")
    parser.add_argument("files", type=Path, nargs="*", help="files or folders (default: all)")
    args = parser.parse_args()
    wanted = [path.resolve() for path in args.files] or FOLDERS
    entries = {}
    for entry in json.loads((args.build / "compile_commands.json").read_text()):
        for source in sources_of(Path(entry["file"])):
            if any(source.is_relative_to(path) for path in wanted):
                entries[entry["file"]] = entry
                if USING_OR_ALIAS.search(source.read_text()):
                    entries[str(source)] = entry | {"file": str(source)}
    if not entries:
        sys.exit(f"{args.build} compiles none of these files")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(tidy, entries.values()))
    print(f"clang-tidy: {clean} of {len(entries)} translation units are clean")
    return clean != len(entries)


if __name__ == "__main__":
    sys.exit(main())
