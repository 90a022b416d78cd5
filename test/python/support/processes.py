"""Looking at this process, and running code in others."""

import ctypes
import gc
import os
import signal
import subprocess
import sys
import textwrap
import traceback
import warnings
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]


def resident_bytes():
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def peak_bytes():
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def thread_ids():
    return set(os.listdir("/proc/self/task"))


def python_command(code, *arguments):
    prologue = f"import sys; sys.path.insert(0, {str(TESTS)!r})\n"
    return [sys.executable, "-c", prologue + textwrap.dedent(code), *map(str, arguments)]


def run(command, **options):
    """The standard output of a command that must succeed."""
    result = subprocess.run(list(map(str, command)), capture_output=True, timeout=900, **options)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout


def run_python(code, *arguments):
    return run(python_command(code, *arguments)).decode()


def in_fork(function):
    """Calls `function` in a forked child and returns the child's exit code."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        try:
            signal.alarm(120)
            function()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
