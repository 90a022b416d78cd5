"""Waits for the compiler's native work in a way that Ctrl-C ends."""

import atexit
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from qnn._runtime.pages import libc

T = TypeVar("T")

_NAME = "qnn-compiler"
_GRACE_SECONDS = 0.5


def interruptibly(function: Callable[..., T], *arguments: object) -> T:
    """Calls a function that releases the GIL. If it is abandoned, it finishes unobserved."""
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=work, name=_NAME, daemon=True)
    try:
        thread.start()
    except RuntimeError:  # no more threads, or Python is shutting down
        return function(*arguments)
    # An interrupted join would take the thread for finished.
    outcome.exception()
    thread.join()
    return outcome.result()


@atexit.register
def _leave_abandoned_work() -> None:
    for thread in threading.enumerate():
        if thread.name == _NAME:
            thread.join(_GRACE_SECONDS)
            if thread.is_alive():
                # LLVM's destructors would pull its tables from under that thread. This handler runs
                # before them, once Python has finished, and gets the exit status as its argument.
                libc.on_exit(libc._exit, None)
                return
