"""Keeps feeds for a later pass without keeping them all in memory."""

import contextlib
import os
import pickle
import tempfile
from collections.abc import Iterator
from typing import IO, Self

from qnn._support.errors import QnnError
from qnn._tools.samples.feeds import Feeds


class Spool:
    """A list of feeds on disk, in a file that has no name and so cannot be left behind.

    The first `in_memory` bytes stay in memory.
    """

    def __init__(self, in_memory: int = 0) -> None:
        self._room = in_memory
        self._kept: list[Feeds] = []
        self._file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._kept = []
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()

    def append(self, feeds: Feeds) -> None:
        self._room -= sum(array.nbytes for array in feeds.values())
        if self._room > 0:
            self._kept.append(feeds)
            return
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.seek(0, os.SEEK_END)
            pickle.dump(feeds, self._file)
            self._file.flush()
        except OSError as error:
            raise QnnError(
                f"cannot keep samples in the temporary folder: {error.strerror or error}; "
                "set TMPDIR to a folder with more room"
            ) from None

    def __iter__(self) -> Iterator[Feeds]:
        yield from self._kept
        position = 0
        while self._file and position < self._file.seek(0, os.SEEK_END):
            self._file.seek(position)
            feeds = pickle.load(self._file)
            position = self._file.tell()
            yield feeds
