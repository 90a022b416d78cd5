from pathlib import Path

import numpy as np

from qnn._runtime import outputs
from qnn._runtime.outputs import SMALLEST_REUSED, OutputMemory

SHAPE, FLOAT = (4, SMALLEST_REUSED), np.dtype(np.float32)


def test_a_dropped_output_is_reused():
    memory = OutputMemory(1)
    memory.empty(SHAPE, FLOAT)[:] = 7
    again = memory.empty(SHAPE, FLOAT)
    assert again.shape == SHAPE
    assert (again == 7).all()


def test_a_view_keeps_its_output_from_reuse():
    memory = OutputMemory(1)
    kept = memory.empty(SHAPE, FLOAT)[1, 5:9]
    kept[:] = 7
    memory.empty(SHAPE, FLOAT)[:] = 3
    assert kept.tolist() == [7] * 4


def test_an_output_outlives_its_model():
    output = OutputMemory(1).empty(SHAPE, FLOAT)
    output[:] = 7
    assert output.sum() == 7 * output.size


def test_a_much_smaller_output_does_not_hold_a_large_block():
    memory = OutputMemory(1)
    memory.empty(SHAPE, FLOAT)[:] = 7
    assert not memory.empty((SMALLEST_REUSED,), FLOAT).any()


def test_the_system_may_take_a_huge_spare_block(monkeypatch):
    def reclaimable_bytes():
        rollup = Path("/proc/self/smaps_rollup").read_text()
        return 1024 * int(rollup.partition("LazyFree:")[2].split()[0])

    monkeypatch.setattr(outputs, "_LARGEST_HELD", SMALLEST_REUSED)
    memory, before = OutputMemory(1), reclaimable_bytes()
    memory.empty(SHAPE, FLOAT)[:] = 7
    assert reclaimable_bytes() - before > 8 * SMALLEST_REUSED
