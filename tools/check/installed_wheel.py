#!/usr/bin/env python3
"""Check that a wheel fits PyPI and works alone, in a new environment outside the checkout."""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIMIT_MB = 100
# Runs the demo, then lists every file that the process has mapped.
LIST_LIBRARIES = "import qnn._cli; qnn._cli.main(['demo']); print(open('/proc/self/maps').read())"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    wheel = parser.parse_args().wheel.resolve()
    megabytes = wheel.stat().st_size / 1e6
    print(f"{wheel.name}: {megabytes:.1f} MB")
    if megabytes >= LIMIT_MB:
        sys.exit(f"the wheel must stay under {LIMIT_MB} MB")

    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        environment = os.environ | {"QNN_CACHE_DIR": f"{folder}/cache", "PYTHONPATH": ""}

        def run(program: str, *arguments: str, text: str = "") -> str:
            return subprocess.check_output(
                [f"{folder}/bin/{program}", *arguments],
                input=text,
                text=True,
                cwd=folder,
                env=environment,
            )

        run("pip", "install", "--quiet", "--disable-pip-version-check", str(wheel))
        print(run("qnn", "demo"), end="")
        if "qnn.constant" not in run("qnn-opt", text="%0 = qnn.constant dense<1> : tensor<i8>"):
            sys.exit("qnn-opt did not print its input")
        # The build's own copy of LLVM is still on this machine, and a stray run path could find it.
        borrowed = [s for s in run("python", "-c", LIST_LIBRARIES).split() if f"{ROOT}/" in s]
        if borrowed:
            sys.exit(f"the installed wheel loads {borrowed[0]}")


if __name__ == "__main__":
    main()
