#!/usr/bin/env python3
"""Estimate the product loops of a quantized model with llvm-mca, and count their spills.

For targets that this machine cannot time. Exits with 1 if a loop spills a vector register.
"""

import argparse
import re
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass, replace
from pathlib import Path

import records


@dataclass(frozen=True)
class Core:
    target: str
    triple: str
    name: str
    instruction: str
    macs: int  # of one instruction


CORES = (
    Core("neon-i8mm", "aarch64", "neoverse-v1", "usmmla", 32),
    Core("neon-dot", "aarch64", "neoverse-v1", "sdot", 16),
    Core("neon-dot", "aarch64", "neoverse-n1", "sdot", 16),
    Core("aarch64", "aarch64", "neoverse-n1", "smlal", 4),
    Core("avx-vnni", "x86_64", "alderlake", "vpdpbusd", 32),
    Core("avx2", "x86_64", "znver3", "vpmaddubsw", 32),
)
ITERATIONS = 200
# A block that ends by branching to its own label.
LOOP = re.compile(r"^(\.LBB\w+):\n((?:\t.*\n)*?\t(?:b\.\w+|j\w+|cbnz\s+\w+,)\s+\1\n)", re.MULTILINE)
SPILL = re.compile(r"\tst\w+\s+q.*\[(?:sp|x29)|\tvmov\w+\s+%ymm\d+, .*\(%r[sb]p\)")


def output_of(command: list[str], text: str | None = None) -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def product_loops(model: Path, core: Core) -> list[str]:
    command = ["ir", str(model), "--stage", "asm", "--target", core.target]
    assembly = output_of([sys.executable, "-m", "qnn", *command])
    return [loop for _, loop in LOOP.findall(assembly) if loop.count(core.instruction) >= 8]


def macs_per_cycle(mca: str, core: Core, loop: str) -> float:
    options = [f"-mtriple={core.triple}", f"-mcpu={core.name}", f"-iterations={ITERATIONS}"]
    cycles = re.findall(r"Total Cycles: +(\d+)", output_of([mca, *options], loop))[0]
    return loop.count(core.instruction) * core.macs * ITERATIONS / int(cycles)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    records.add_arguments(parser)
    args = parser.parse_args()
    in_wheel = Path(sysconfig.get_path("platlib"), "llvm", "bin")
    mca = shutil.which("llvm-mca", path=in_wheel) or shutil.which("llvm-mca")
    if not mca:
        sys.exit("llvm-mca not found; run tools/setup bench")

    rows, spilling = [], 0
    for core in CORES:
        loops = product_loops(args.model, core)
        if not loops:
            sys.exit(f"{args.model} has no loop of {core.instruction}; try a quantized CNN")
        rates = sorted(macs_per_cycle(mca, core, loop) for loop in loops)
        spills = sum(bool(SPILL.search(loop)) for loop in loops)
        spilling += spills
        row = {"target": core.target, "core": core.name, "instruction": core.instruction}
        figures = {"worst": rates[0], "median": rates[len(rates) // 2]}
        rows.append(records.show({**row, "loops": len(loops), "spills": spills, **figures}))
    if args.write:
        record = records.measured("inner-loops", f"inner_loops.py {args.model.name}", rows)
        records.publish(replace(record, machine="llvm-mca", cpu=""))  # the same on any machine
    return int(spilling > 0)


if __name__ == "__main__":
    sys.exit(main())
