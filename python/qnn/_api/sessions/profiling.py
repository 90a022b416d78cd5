"""The file that `enable_profiling` asks for: a Chrome trace with an event for each call."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

from qnn._support.files import write_atomically

_MOST_EVENTS = 1_000_000


class CallLog:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.start_ns % 10**9}.json"
        self._events: list[dict[str, Any]] = []

    @contextlib.contextmanager
    def event(self, name: str) -> Iterator[None]:
        start, counter = time.time_ns(), time.perf_counter_ns()
        yield
        microseconds = (time.perf_counter_ns() - counter) // 1000
        if len(self._events) < _MOST_EVENTS:
            where = {"pid": os.getpid(), "tid": threading.get_native_id()}
            when = {"ts": (start - self.start_ns) // 1000, "dur": microseconds}
            self._events.append(
                {"cat": "Session", "name": name, "ph": "X", "args": {}} | where | when
            )

    def write(self) -> str:
        write_atomically(self._path, [json.dumps(self._events).encode()])
        return self._path
