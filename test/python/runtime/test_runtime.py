"""The step executor, arena and thread pool, on a program whose tasks the tests control."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np
import pytest

import qnn
from qnn._support import host
from qnn._tools import timing
from support import handwritten
from support.guarded import run_guarded
from support.handwritten import expected, vector
from support.processes import in_fork, resident_bytes, run_python, thread_ids


def check(model, n, seed=0, rounds=3):
    x = vector(n, seed)
    assert np.array_equal(model.run({"x": x})["y"], expected(x, rounds))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def start_workers(model):
    before = thread_ids()
    check(model, 1000)
    return thread_ids() - before


@pytest.mark.parametrize("threads", [1, 2, 3, 7, 32])
def test_every_task_runs_once_and_steps_do_not_overlap(threads):
    model = handwritten.model(threads, rounds=20)
    for n in [*range(40), 1000, 4097, 300_000, 5]:
        check(model, n, seed=n, rounds=20)


def test_workers_start_on_first_need_sleep_when_idle_and_end_with_the_model():
    model = handwritten.model(4)
    before = thread_ids()
    check(model, 1)
    assert thread_ids() <= before
    workers = start_workers(model)
    assert len(workers) == 3

    def state(worker):
        return Path(f"/proc/self/task/{worker}/stat").read_text().rpartition(")")[2].split()[0]

    eventually(lambda: all(state(worker) == "S" for worker in workers))
    del model
    eventually(lambda: not workers & thread_ids())


def test_a_call_wakes_sleeping_workers():
    model = handwritten.model(2)
    (worker,) = start_workers(model)

    def naps():
        time.sleep(0.02)
        check(model, 100_000)
        status = Path(f"/proc/self/task/{worker}/status").read_text()
        return int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])

    first = naps()
    eventually(lambda: naps() > first + 3)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("position", [0, 100_000, 199_999])
def test_a_kernel_error_on_any_thread_names_its_node_and_is_forgotten(threads, position):
    model = handwritten.model(threads)
    x = vector(200_000)
    x[position] = -1
    with pytest.raises(qnn.QnnError, match="node 'step 0': a value is negative"):
        model.run({"x": x})
    check(model, 200_000)


def test_an_unmet_requirement_names_the_input_and_its_size():
    model = handwritten.model(1)
    check(model, handwritten.LARGEST)
    with pytest.raises(qnn.QnnError, match=r"at most 1048576; got 'x' of shape \(1048577,\)"):
        model.run({"x": vector(handwritten.LARGEST + 1)})


@pytest.mark.parametrize("slot_bytes", [1 << 40, 1 << 47])
def test_an_impossible_arena_is_an_error(slot_bytes):
    model = handwritten.model(2, slot_bytes=slot_bytes)
    with pytest.raises(qnn.QnnError, match=r"'step 0': .* more memory .* shape \(3,\)"):
        model.run({"x": vector(3)})
    check(model, 0)


def test_a_forked_child_gets_workers_of_its_own_even_if_calls_were_in_flight():
    models = [handwritten.model(3)]
    stop = Event()

    def keep_calling():
        while not stop.is_set():
            check(models[0], 50_000)

    def child():
        assert len(start_workers(models[0])) == 2
        assert in_fork(lambda: check(models[0], 50_000)) == 0

    with ThreadPoolExecutor(1) as pool:
        caller = pool.submit(keep_calling)
        try:
            assert [in_fork(child) for _ in range(3)] == [0, 0, 0]
        finally:
            stop.set()
        caller.result()
    assert in_fork(models.clear) == 0


def test_a_model_in_a_cycle_works_in_a_finalizer_and_at_exit():
    code = """
        import gc
        from support import handwritten

        class Holder:
            def __init__(self, model):
                self.model, self.cycle = model, self

            def __del__(self):
                print(self.model.run(feeds)["y"][0])

        feeds = {"x": handwritten.vector(1000) * 0}
        Holder(handwritten.model(2))
        handwritten.artifact.cache_clear()
        gc.collect()
        kept = Holder(handwritten.model(2))
        kept.model.run(feeds)
    """
    assert run_python(code).split() == ["21", "21"]


def test_the_arena_is_reused_as_sizes_vary():
    model = handwritten.model(2)
    check(model, 1_000_000)
    before = resident_bytes()
    for n in np.random.default_rng(0).integers(1, 1_000_000, 40):
        check(model, n)
    assert resident_bytes() - before < 4 << 20


def test_the_steps_durations_add_up_to_no_more_than_the_call():
    model, feeds = handwritten.model(2), {"x": vector(100_000)}
    start = time.monotonic_ns()
    durations = timing.time_steps(model, feeds)
    assert durations.min() > 0 and durations.sum() <= time.monotonic_ns() - start
    steps = timing.steps(model, feeds)
    assert [step.kernel for step in steps] == ["mirror", "add"] * 3 + ["mirror"]
    assert len(durations) == len(steps)


def test_guard_regions_pass_a_sound_program_and_catch_stray_writes():
    x = vector(100)
    assert np.array_equal(run_guarded(handwritten.model(1), {"x": x})["y"], expected(x))
    with pytest.raises(AssertionError, match="wrote outside output 'y'"):
        run_guarded(handwritten.model(1, rounds=0, shift=-1), {"x": x})
    with pytest.raises(AssertionError, match="wrote outside slot 0"):
        run_guarded(handwritten.model(1, slot_bytes=3), {"x": x})


@pytest.mark.parametrize("threads", [0, -1, 1025, 1.5, "2"])
def test_a_bad_thread_count_is_refused(threads):
    with pytest.raises(qnn.QnnError, match="threads must be"):
        handwritten.model(threads)


def test_detected_features_agree_with_the_kernel():
    spelling = {
        "sse4.1": "sse4_1",
        "sse4.2": "sse4_2",
        "bmi": "bmi1",
        "avxvnni": "avx_vnni",
        "avx512vbmi2": "avx512_vbmi2",
        "avx512vnni": "avx512_vnni",
        "amx-tile": "amx_tile",
        "amx-int8": "amx_int8",
        "neon": "asimd",
        "dotprod": "asimddp",
    }
    flags = set(Path("/proc/cpuinfo").read_text().split())
    known = host.FEATURE_BITS[host.architecture()]
    assert host.features() == {name for name in known if spelling.get(name, name) in flags}
