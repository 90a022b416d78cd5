"""No damaged model or IR reaches an assertion, a crash or an exception other than QnnError."""

import subprocess
import sys

import pytest

from support.processes import TESTS


@pytest.mark.parametrize(("kind", "count"), [("bytes", 60), ("graph", 120), ("ir", 300)])
def test_seeded_mutations(kind, count):
    command = [sys.executable, "-m", "support.mutations", kind, "0", str(count)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900, cwd=TESTS)
    lines = result.stdout.splitlines()
    assert result.returncode == 0, f"at seed {lines[-1:]}:\n{result.stderr[-3000:]}"
    assert len(lines) == count
    # Mutations that are all refused, or all harmless, would show nothing.
    assert {line.split()[1] for line in lines} >= {"refused", "ran"}
