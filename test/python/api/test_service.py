"""Living in a long-running Python process: threads, memory, pickles, neighbours and signals."""

import os
import pickle
import pty
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import qnn
from support import models
from support.onnx_text import model
from support.processes import TESTS, in_fork, python_command, run, run_python


def test_eight_threads_make_ten_thousand_right_calls_with_flat_memory(tmp_path):
    qnn.compile(models.dense(256)).save(tmp_path / "m.qnn")
    np.save(tmp_path / "w.npy", models.weights(256))
    code = """
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, qnn
        from support.processes import resident_bytes

        model = qnn.load(sys.argv[1], threads=2)
        x = np.random.default_rng(0).integers(0, 256, (200, 256), np.uint8)
        y = x.astype(np.int32) @ np.load(sys.argv[2]).astype(np.int32)

        def call(index):
            rows = slice(index % 97, 200 - index % 89)
            return np.array_equal(model.run({"x": x[rows]})["y"], y[rows])

        def calls(count):
            return sum(pool.map(lambda first: sum(map(call, range(first, count, 8))), range(8)))

        with ThreadPoolExecutor(8) as pool:
            calls(2000)
            before = resident_bytes()
            print(calls(10_000), resident_bytes() - before)
    """
    right, growth = map(int, run_python(code, tmp_path / "m.qnn", tmp_path / "w.npy").split())
    assert right == 10_000 and growth < 2 << 20


@pytest.mark.parametrize(("apart", "count"), [(False, 200), (True, 6)])
def test_compiling_and_dropping_a_model_leaks_nothing(apart, count):
    code = f"""
        import ctypes, os

        # malloc_trim leaves the free end of a thread's own heap resident, so all share one heap.
        M_ARENA_MAX = -8
        assert ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)

        import numpy as np
        from support.onnx_text import model
        from qnn._api.compile import compile_model
        from support.processes import resident_bytes, thread_ids

        os.environ["QNN_CACHE_LIMIT_MB"] = "0"
        x = np.ones(1 << 18, np.int32)
        w = x.cumsum(dtype=np.int32)
        proto = model("(int32[262144] x) => (int32[262144] y) {{ y = Add(x, w) }}", w=w)

        def cycles(count):
            for _ in range(count):
                compiled = compile_model(proto, threads=2, apart={apart})
                assert compiled.run({{"x": x}})["y"][-1] == x.size + 1
                del compiled
            resident = resident_bytes()
            with open("/proc/self/maps") as maps:
                regions = len(maps.readlines())
            files = len(os.listdir("/proc/self/fd"))
            return np.array([resident, regions, len(thread_ids()), files])

        before = cycles({count // 20 + 1})
        print(*cycles({count}) - before)
    """
    resident, regions, threads, files = map(int, run_python(code).split())
    # One copy has 1 MB of weights and a worker. A joined thread may be listed for a moment.
    assert resident < 1 << 20 and regions < 20 and threads < 5 and files <= 0


def test_threads_compile_at_once(cache_dir):
    def compile_and_check(seed):
        models.check_dense(qnn.compile(models.dense(seed=seed)), seed=seed)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(compile_and_check, range(3)))


def test_a_forked_child_runs_and_compiles(cache_dir):
    compiled = qnn.compile(models.dense(256), threads=2)
    models.check_dense(compiled, 300, width=256)

    def child():
        models.check_dense(compiled, 300, width=256)
        models.check_dense(qnn.compile(models.dense()))

    assert in_fork(child) == 0


def test_models_and_sessions_pickle():
    session = qnn.InferenceSession(models.dense(), threads=3)
    copy = pickle.loads(pickle.dumps(session))
    assert (copy.model.threads, copy.get_inputs()) == (3, session.get_inputs())
    models.check_dense(copy.model)


def test_the_documented_dask_job(require_module, tmp_path):
    require_module("distributed")
    (tmp_path / "m.onnx").write_bytes(models.dense().SerializeToString())
    x = models.dense_feeds(50)["x"]
    np.savez(tmp_path / "in.npz", x=x)
    script = TESTS.parents[1] / "docs/examples/dask_batches.py"
    run([python_command("")[0], script, "m.onnx", "in.npz", "out.npz", "16"], cwd=tmp_path)
    expected = x.astype(np.int32) @ models.weights().astype(np.int32)
    assert np.array_equal(np.load(tmp_path / "out.npz")["y"], expected)


@pytest.mark.parametrize("qnn_first", [True, False])
def test_qnn_works_beside_torch_and_onnx_runtime(require_module, tmp_path, cache_dir, qnn_first):
    """Also when torch has told this thread to flush subnormals to zero."""
    require_module("torch")
    require_module("onnxruntime")
    half = model("(float[n] x) => (float[n] y) { y = Mul(x, half) }", half=0.5)
    (tmp_path / "m.onnx").write_bytes(half.SerializeToString())
    ours = "import qnn; model = qnn.compile(sys.argv[1], threads=2)"
    theirs = "import torch, onnxruntime"
    code = f"""
        {ours if qnn_first else theirs}
        {theirs if qnn_first else ours}
        x = torch.full([1 << 18], 6, dtype=torch.int32).view(torch.float32)
        onnxruntime.InferenceSession(sys.argv[1]).run(None, {{"x": x.numpy()}})
        torch.set_flush_denormal(True)
        print(set(model.run({{"x": x}})["y"].view("i").tolist()), (x[:1] * 0.5).view(torch.int32))
    """
    assert run_python(code, tmp_path / "m.onnx") == "{3} tensor([0], dtype=torch.int32)\n"


def test_ctrl_c_ends_a_pass_and_the_process_does_not_wait_for_it():
    code = """
        import os, signal, threading
        import qnn
        from qnn._compiler import codegen
        from support import models

        # One run of passes that takes minutes.
        def endless(pipeline, module):
            threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
            return run_passes(f"builtin.module({','.join(['canonicalize'] * 50_000)})", module)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        chain = "".join(f"h{i + 1} = Sin(h{i}) " for i in range(2000))
        slow = models.model(f"(float[n] h0) => (float[n] h2000) {{ {chain} }}")
        run_passes, codegen.run_passes = codegen.run_passes, endless
        try:
            qnn.compile(slow)
        except KeyboardInterrupt:
            codegen.run_passes = run_passes
            models.check_dense(qnn.compile(models.dense()))
            print(any(thread.name == "qnn-compiler" for thread in threading.enumerate()))
            sys.exit(7)
    """
    result = subprocess.run(python_command(code), capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (7, "True\n", "")


def test_a_long_compilation_shows_progress_on_a_terminal_and_stops_on_ctrl_c(tmp_path, cache_dir):
    layers = "".join(f"h{i + 1} = MatMul(h{i}, w{i})\n" for i in range(160))
    weights = {f"w{i}": np.ones((i + 1, i + 2), np.float32) for i in range(160)}
    slow = model(f"(float[n, 1] h0) => (float[n, 161] h160) {{ {layers} }}", **weights)
    (tmp_path / "slow.onnx").write_bytes(slow.SerializeToString())
    terminal, their_end = pty.openpty()
    process = subprocess.Popen(
        [python_command("")[0], "-m", "qnn", "compile", "slow.onnx", "-o", "slow.qnn"],
        cwd=tmp_path,
        stderr=their_end,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(their_end)
    with open(terminal, "rb", buffering=0) as screen:
        shown = b""
        while not re.search(rb"compiling slow.onnx \[[#-]+\] +\d+% .* generating code", shown):
            shown += screen.read(1000)
        process.send_signal(signal.SIGINT)
        while b"qnn: interrupted" not in shown:
            shown += screen.read(1000)
        status = process.wait(300)  # before the terminal closes under its last words
    assert status == 130 and b"Traceback" not in shown
    assert [path.name for path in tmp_path.iterdir()] == ["slow.onnx"]
