#!/usr/bin/env python3
"""Check that a wheel fits PyPI, works alone in a new environment, and does what the docs say."""

import argparse
import importlib
import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASED = (
    Path(os.environ.get("QNN_SHARED", ROOT.parent / "shared")).absolute() / "released/check.py"
)
LIMIT_MB = 100
# Runs the demo, then lists every file that the process has mapped.
LIST_LIBRARIES = "import qnn._cli; qnn._cli.main(['demo']); print(open('/proc/self/maps').read())"


def write_language_models(folder: Path) -> None:
    """The tests' tiny decoders stand in for those that the README names."""
    sys.path.append(str(ROOT / "test/python"))
    floats = importlib.import_module("support.float_decoders")
    floats.write_folder(folder / "float-decoder")
    (folder / "book.txt").write_text(floats.as_text(floats.tokens(64, 64)))
    packed = importlib.import_module("support.decoders")
    packed.write_folder(folder / "smollm2-135m", packed.four_bit_decoder())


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

        def check(script: Path) -> None:
            subprocess.run(
                [f"{folder}/bin/python", script], cwd=folder, env=environment, check=True
            )

        if RELEASED.is_file():
            check(RELEASED)
        elif os.environ.get("CI") == "true":
            sys.exit(f"needs {RELEASED}; QNN_SHARED names another folder")
        else:
            print(f"skipped the files of earlier releases, which need {RELEASED}")

        # Unpinned, so that the examples meet the versions that a new user gets.
        wanted = re.findall(r"`pip install (\w[\w -]*)`", (ROOT / "README.md").read_text())
        wanted = [f"{wheel}[text]", *" ".join(wanted).split()]
        run("pip", "install", "--quiet", "--disable-pip-version-check", *wanted)
        write_language_models(Path(folder))
        check(ROOT / "tools/check/examples.py")


if __name__ == "__main__":
    main()
