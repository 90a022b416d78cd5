"""Memory for the arrays that calls return.

The C library hands large freed blocks back to the system, and faulting them in again can take
longer than the call that fills them. So the memory of a large output is reused once it is dropped.
"""

import math
from collections import deque
from typing import Any

import numpy as np

from qnn._runtime.feeds import Array
from qnn._runtime.pages import HUGE_PAGE, Pages, round_up

SMALLEST_REUSED = 256 << 10
_LARGEST_HELD = 256 << 20


def _capacity_for(size: int) -> int:
    # Room to grow lets a key/value cache keep its blocks from one token to the next.
    roomy = round_up(size, 1 << (size.bit_length() - 3))
    # A huge page is one fault in place of hundreds.
    huge = round_up(roomy, HUGE_PAGE)
    return huge if huge <= 1.5 * size else roomy


class _Loan:
    """Lives as long as any array that views the block."""

    def __init__(self, block: Pages, spares: deque[Pages]) -> None:
        self._block, self._spares = block, spares

    def __del__(self) -> None:
        if self._block.size > _LARGEST_HELD:
            self._block.offer_back()
        self._spares.append(self._block)


class OutputMemory:
    """Keeps at most one spare block for each output. Safe to use from several threads."""

    def __init__(self, outputs: int) -> None:
        self._spares: deque[Pages] = deque(maxlen=outputs)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        size = math.prod(shape) * dtype.itemsize
        if size < SMALLEST_REUSED:
            return np.empty(shape, dtype)
        block = self._take(size) or Pages.allocate(_capacity_for(size))
        lent = Pages(_Loan(block, self._spares), block.address, size)
        return np.frombuffer(lent.view(), np.uint8).view(dtype).reshape(shape)

    def _take(self, size: int) -> Pages | None:
        for _ in range(len(self._spares)):
            try:
                block = self._spares.popleft()
            except IndexError:  # another thread took the last
                return None
            if size <= block.size <= 2 * size:
                return block
            self._spares.append(block)
        return None
