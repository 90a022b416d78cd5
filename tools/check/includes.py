#!/usr/bin/env python3
"""Check that each C and C++ file includes only its own folder and those below it."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Lowest first. A file belongs to the longest of these that its path starts with.
STACKS = [
    [
        "dialect/qnn/",
        "dialect/exec/",
        "lowering/Passes.h",
        "lowering/target/",
        "lowering/graph/",
        "lowering/linalg/",
        "lowering/packing/",
        "lowering/interop/",
        "lowering/kernels/",
        "lowering/vector/",
        "lowering/llvm/",
        "lowering/",
        "python/bindings/",
        "tools/qnn-opt/",
    ],
    # The run-time shares nothing with the compiler, so that loading a model needs no MLIR.
    ["runtime/", "python/runtime/"],
]
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)


def place_of(path: str) -> tuple[int, int] | None:
    places = [
        (len(layer), stack, height)
        for stack, layers in enumerate(STACKS)
        for height, layer in enumerate(layers)
        if path.startswith(layer)
    ]
    return max(places)[1:] if places else None


def main() -> int:
    faults = []
    folders = {ROOT / layer for layers in STACKS for layer in layers}
    for file in sorted({file for folder in folders for file in folder.rglob("*")}):
        name = file.relative_to(ROOT).as_posix()
        if file.suffix not in (".c", ".cpp", ".h") or not (own := place_of(name)):
            continue
        for included in INCLUDE.findall(file.read_text("utf-8")):
            other = place_of(included)
            if other and (other[0] != own[0] or other[1] > own[1]):
                faults.append(f"{name} includes {included}, which is not below it")
    print(*faults, sep="\n", end="\n" * bool(faults))
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
