"""The `qnn-opt` command, which is a native program inside the package."""

import os
import signal
import sys
from typing import NoReturn

from qnn._ir import native


def main() -> NoReturn:
    path = os.fspath(native.opt_path())
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    try:
        os.execv(path, ["qnn-opt", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"qnn-opt: error: cannot start {path}: {error.strerror}")
