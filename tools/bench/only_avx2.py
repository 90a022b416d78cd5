"""Holds every engine to AVX2 on a newer CPU. ONNX Runtime has no setting for that."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import measure


def _host_target() -> str:
    from qnn._compiler import targets

    return targets.resolve("host").name


@contextlib.contextmanager
def in_new_processes() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="qnn-bench-") as folder:
        source, library = Path(__file__).with_suffix(".c"), f"{folder}/only_avx2.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        with mock.patch.dict(os.environ, LD_PRELOAD=library):
            if measure.isolated(_host_target) != "avx2":
                raise SystemExit(
                    "this machine cannot hide its features (no cpuid_fault in /proc/cpuinfo); "
                    "use --target avx2, which leaves ONNX Runtime out"
                )
            yield
