"""A progress bar on standard error, drawn only on a terminal and only for work that lasts."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from typing import Self, TypeVar

from qnn._support.text import printable

T = TypeVar("T")

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 20
_ERASE_LINE = "\r\x1b[K"

# Held by the outermost bar, so that nested or concurrent work does not fight over the line.
_terminal = threading.Lock()


class Progress:
    """Use as `with Progress("calibrating", total=100) as progress: progress.advance()`."""

    def __init__(self, title: str, total: float | None = None) -> None:
        self._title = title
        self._total = total
        self._done = 0.0
        self._note = ""
        self._finished = threading.Event()
        self._painter: threading.Thread | None = None

    def __enter__(self) -> Self:
        if _on_terminal() and _terminal.acquire(blocking=False):
            self._painter = threading.Thread(target=self._paint, name="qnn-progress", daemon=True)
            self._painter.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._painter is not None:
            try:
                self._finished.set()
                self._painter.join()
            finally:
                _terminal.release()

    def advance(self, amount: float = 1, note: str | None = None) -> None:
        self.update(self._done + amount, note)

    def update(self, done: float, note: str | None = None) -> None:
        self._done = done
        if note is not None:
            self._note = note

    def _paint(self) -> None:
        start = time.monotonic()
        if self._finished.wait(_QUIET_SECONDS):
            return
        while True:
            _draw(self._line(time.monotonic() - start))
            if self._finished.wait(_REDRAW_SECONDS):
                break
        _draw("")

    def _line(self, seconds: float) -> str:
        if self._total:
            fraction = min(self._done / self._total, 1.0)
            bar = ("#" * round(fraction * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
            amount = f"[{bar}] {fraction:4.0%}"
        else:
            amount = f"{self._done:.0f}"
        line = f"{self._title} {amount} {seconds:.0f} s  {self._note}"
        return printable(line)[: _columns() - 1]


def track(items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    """Yield `items` while showing how many have been consumed."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    with Progress(title, total) as progress:
        for item in items:
            yield item
            progress.advance()


def _on_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # standard error is absent or closed
        return False


def _columns() -> int:
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except (OSError, ValueError):
        return 80


def _draw(line: str) -> None:
    with contextlib.suppress(OSError, ValueError):  # the terminal has gone
        sys.stderr.write(_ERASE_LINE + line)
        sys.stderr.flush()
