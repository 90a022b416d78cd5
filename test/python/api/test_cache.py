"""The cache of compiled models on disk."""

import os
import resource
import signal
import subprocess

import numpy as np
import onnx
import pytest

import qnn
from qnn._cli import main
from qnn._compiler import cache, codegen, installation, tuning_records
from support import models
from support.processes import in_fork, python_command, run_python


@pytest.fixture
def compiles(monkeypatch, cache_dir):
    """`compiles(source, ...)` checks the dense model, and says whether the compiler had to run."""
    calls, build = [], codegen.build
    monkeypatch.setattr(codegen, "build", lambda *args: calls.append(1) or build(*args))

    def compile_and_check(source, seed=0, **options):
        calls.clear()
        models.check_dense(qnn.compile(source, **options), seed=seed)
        return bool(calls)

    return compile_and_check


def entries(cache_dir):
    return sorted((cache_dir / "compiled").iterdir())


def test_a_hit_needs_neither_onnx_nor_the_compiler(compiles, tmp_path):
    onnx.save(models.dense(), tmp_path / "m.onnx", save_as_external_data=True)
    assert compiles(tmp_path / "m.onnx")
    code = """
        import qnn
        y = qnn.compile(sys.argv[1]).run({"x": [[1] + [0] * 63]})["y"]
        print(y[0].tolist(), [m for m in sys.modules if m.startswith(("onnx", "qnn._mlir"))])
    """
    assert run_python(code, tmp_path / "m.onnx") == f"{models.weights()[0].tolist()} []\n"


def test_a_command_that_hits_needs_neither_onnx_nor_the_compiler(cache_dir, tmp_path, capsys):
    path, samples = tmp_path / "m.onnx", tmp_path / "x.npy"
    line = ["run", str(path), "--inputs", str(samples)]
    code = """
        from qnn._cli import main
        main(sys.argv[1:])
        print([m for m in sys.modules if m.startswith(("onnx", "qnn._mlir"))])
    """
    for width in (64, 32):
        onnx.save(models.dense(width), path)
        np.save(samples, models.dense_feeds(3, width=width)["x"])
        assert main(line) == 0
        printed = capsys.readouterr().out
        assert f"(3, {width})" in printed and run_python(code, *line) == f"{printed}[]\n"
    for damage in (b"", b"[1, 2]", b'[[{"dtype": "none"}], []]'):
        for entry in cache_dir.glob("compiled/*.json"):
            entry.write_bytes(damage)
        assert main(line) == 0 and capsys.readouterr().out == printed


def test_the_key_covers_content_options_tuning_and_build(compiles, monkeypatch):
    dense = models.dense()
    assert compiles(dense)
    assert not compiles(dense.SerializeToString(), threads=3)
    assert compiles(models.dense(seed=1), seed=1)
    for options in [{"shapes": {"x": (3, 64)}}, {"target": "generic"}, {"outputs": ["y"]}]:
        assert compiles(dense, **options)
        assert not compiles(dense, **options)
    tuning_records.store(qnn.compile(dense).target, {"some matmul": (1, 1, 1)})
    assert compiles(dense)
    monkeypatch.setattr(installation, "fingerprint", lambda: "another build")
    assert compiles(dense)


def test_the_key_covers_a_modules_weights(compiles):
    assert compiles(qnn.import_model(models.dense()))
    assert not compiles(qnn.import_model(models.dense()))
    assert compiles(qnn.import_model(models.dense(seed=1)), seed=1)


def test_the_key_covers_external_data_even_with_the_same_size_and_time(compiles, tmp_path):
    path, data = tmp_path / "m.onnx", tmp_path / "weights"
    onnx.save(models.dense(), path, save_as_external_data=True, location=data.name)
    assert compiles(path) and not compiles(path)
    status = data.stat()
    data.write_bytes(models.weights(seed=1).tobytes())
    os.utime(data, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert compiles(path, seed=1)
    data.unlink()
    with pytest.raises(qnn.QnnError, match="weights"):
        qnn.compile(path)


@pytest.mark.parametrize("file", ["_frontends/onnx/ops.py", "_mlir/libQnn.so"])
def test_the_build_fingerprint_covers_sources_and_libraries(tmp_path, monkeypatch, file):
    monkeypatch.setattr(installation, "_PACKAGE", tmp_path)
    (tmp_path / file).parent.mkdir(parents=True)
    fingerprints = set()
    for text in "aab":
        (tmp_path / file).write_text(text)
        os.utime(tmp_path / file, (0, 0))
        fingerprints.add(installation.fingerprint.__wrapped__())
    assert len(fingerprints) == 2


def test_a_damaged_entry_is_replaced(compiles, cache_dir):
    compiles(models.dense())
    (entry,) = entries(cache_dir)
    good = entry.read_bytes()
    for bad in (b"", good[:-1], good[:-100] + bytes([good[-100] ^ 1]) + good[-99:]):
        entry.write_bytes(bad)
        assert compiles(models.dense()) and not compiles(models.dense())


def test_the_least_recently_used_entries_go_beyond_the_limit(compiles, cache_dir, monkeypatch):
    for seed in (0, 1):
        compiles(models.dense(seed=seed), seed=seed)
    for entry in entries(cache_dir):
        os.utime(entry, (0, 0))
    monkeypatch.setenv("QNN_CACHE_LIMIT_MB", str(2.5 * entry.stat().st_size / 2**20))
    assert not compiles(models.dense())
    assert compiles(models.dense(seed=2), seed=2)
    assert len(entries(cache_dir)) == 2
    assert not compiles(models.dense()) and compiles(models.dense(seed=1), seed=1)


def test_a_limit_of_zero_turns_the_cache_off(compiles, cache_dir, monkeypatch):
    monkeypatch.setenv("QNN_CACHE_LIMIT_MB", "0")
    assert compiles(models.dense()) and not cache_dir.exists()
    monkeypatch.setenv("QNN_CACHE_LIMIT_MB", "lots")
    with pytest.raises(qnn.QnnError, match="QNN_CACHE_LIMIT_MB is 'lots'"):
        qnn.compile(models.dense())


def test_a_kill_in_mid_write_leaves_litter_that_is_ignored_and_then_removed(compiles, cache_dir):
    def die_while_writing():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        compiles(models.dense())

    assert in_fork(die_while_writing) == -signal.SIGXFSZ
    (litter,) = entries(cache_dir)
    assert litter.stat().st_size == 1000
    os.utime(litter, (0, 0))
    assert compiles(models.dense())
    assert [entry.suffix for entry in entries(cache_dir)] == [".qnn"]


def test_a_full_disk_costs_only_time(compiles, cache_dir):
    def compile_on_a_full_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        assert compiles(models.dense())

    assert in_fork(compile_on_a_full_disk) == 0
    assert entries(cache_dir) == []


def test_an_unwritable_cache_costs_only_time(compiles, cache_dir):
    cache_dir.write_text("a file, which not even root can use as a folder")
    assert compiles(models.dense()) and compiles(models.dense())


def test_a_read_only_cache_still_hits(compiles, monkeypatch):
    def refuse(*args, **options):
        raise PermissionError("read-only file system")

    compiles(models.dense())
    monkeypatch.setattr(cache.os, "utime", refuse)
    assert not compiles(models.dense())


def test_another_users_entry_is_not_trusted(compiles, cache_dir, monkeypatch):
    compiles(models.dense())
    if os.geteuid() == 0:
        os.chown(entries(cache_dir)[0], 12345, -1)
    else:
        monkeypatch.setattr(cache.os, "geteuid", lambda: 12345)
    assert compiles(models.dense())


def test_concurrent_writers_and_readers_of_one_entry(compiles, cache_dir):
    compiles(models.dense())
    (entry,) = entries(cache_dir)
    code = """
        from qnn._compiler import cache
        for _ in range(100):
            cache.store(sys.argv[1], *cache.lookup(sys.argv[1]))
    """
    writers = [subprocess.Popen(python_command(code, entry.stem)) for _ in range(3)]
    assert [writer.wait(300) for writer in writers] == [0, 0, 0]
    assert entries(cache_dir) == [entry] and not compiles(models.dense())
