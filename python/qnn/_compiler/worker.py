"""Compiles in a child process, so that a service keeps neither the compiler's code nor its heap.

The parent sends one request. The child answers with pickled messages, and ends when the parent
closes the pipe.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from io import BufferedReader
from pathlib import Path
from typing import IO, Any, cast

from qnn._compiler import installation
from qnn._compiler.origin import Origin
from qnn._runtime.artifact import Artifact
from qnn._runtime.pages import Pages
from qnn._support import host
from qnn._support.errors import QnnError
from qnn._support.progress import Progress

Outcome = tuple[Artifact, Any]
Job = Callable[[Origin, Progress], Outcome]

_PIECE_BYTES = 1 << 26
_START = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from qnn._compiler.worker import serve; serve()"
)


def run(job: Job, origin: Origin, progress: Progress) -> Outcome | None:
    """What `job` gives, or None if no child can stand in for this process."""
    # In an application that embeds or freezes Python, sys.executable is that application.
    if getattr(sys, "frozen", False) or not Path(sys.executable or "").name.startswith("python"):
        return None
    source = os.fsdecode(origin.source) if origin.path else origin.serialized
    try:
        # In a group of its own, so that this process decides what Ctrl-C means.
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
    except (OSError, RuntimeError):  # no more processes, or Python is shutting down
        return None
    assert child.stdin and child.stdout
    try:
        pickle.dump(list(map(str, sys.path)), child.stdin)
        pickle.dump((job, source), child.stdin)
        child.stdin.flush()
        if child.stdout.readline() != _identity(origin):
            return None
        return _follow(child, cast(BufferedReader, child.stdout), origin, progress)
    except BrokenPipeError:
        return None
    finally:
        child.kill()
        child.wait()
        child.stdout.close()
        with contextlib.suppress(OSError):
            child.stdin.close()


def _identity(origin: Origin) -> bytes:
    """What both processes must see alike.

    They do not under an emulator, after an upgrade of qnn, or for a path such as /dev/fd/3.
    """
    file = None
    with contextlib.suppress(OSError):
        file = origin.path and (origin.path.stat().st_dev, origin.path.stat().st_ino)
    parts = [installation.fingerprint(), host.architecture(), sorted(host.features()), file]
    return f"{parts}\n".encode()


def _follow(
    child: "subprocess.Popen[bytes]", answers: BufferedReader, origin: Origin, progress: Progress
) -> Outcome | None:
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while isinstance(message := pickle.load(answers), _Update):
            progress.update(*message)
        if isinstance(message, BaseException):
            raise message
        description, table, objects, size, notes = message
        weights = Pages.allocate(size)
        if answers.readinto(weights.view()) == size:
            return Artifact(description, table, objects, weights), notes
    if (status := child.wait()) >= 0:
        return None  # an unforeseen exception, which is best raised here with its traceback
    remedy = "it may need more memory" if status == -signal.SIGKILL else "please report this"
    raise QnnError(
        f"{origin.name}: the compiler was ended by signal {-status} "
        f"({signal.strsignal(-status)}); {remedy}"
    )


class _Update(tuple[float, str | None]):
    """The arguments of `Progress.update`."""


class _ForwardedProgress(Progress):
    def __init__(self, answers: IO[bytes]) -> None:
        super().__init__("")
        self._answers = answers

    def update(self, done: float, note: str | None = None) -> None:
        pickle.dump(_Update((done, note)), self._answers)
        self._answers.flush()


def serve() -> None:
    """The child's side."""
    with open(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # whatever a library prints must not end up among the answers
        job, source = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        origin = Origin(source)
        answers.write(_identity(origin))
        answers.flush()
        try:
            artifact, notes = job(origin, _ForwardedProgress(answers))
        except (QnnError, MemoryError) as error:
            pickle.dump(error, answers)
        else:
            code = artifact.description, artifact.table, artifact.objects
            pickle.dump((*code, artifact.weights.size, notes), answers)
            for start in range(0, artifact.weights.size, _PIECE_BYTES):
                piece = artifact.weights.part(
                    start, min(_PIECE_BYTES, artifact.weights.size - start)
                )
                answers.write(piece.view())
                piece.discard()  # or both processes would hold all the weights at once


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)
