"""Saving and loading .qnn files."""

import dataclasses
import json
import os
import resource
import signal
from pathlib import Path

import numpy as np
import pytest

import qnn
from qnn._api.model import Model
from qnn._runtime import file_format, version_1
from qnn._runtime.pages import Pages
from qnn._support import host
from qnn._support.errors import UnmetAssumption
from qnn._tools import timing
from support import handwritten, models, toolchains
from support.guarded import run_guarded
from support.processes import in_fork, run_python

SAMPLES = Path(__file__).parents[1] / "support"


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "a model é.qnn"
    handwritten.model(1).save(path)
    return path


def test_a_loaded_model_keeps_symbols_limits_and_bits(tmp_path):
    compiled = qnn.compile(models.embedding())
    compiled.save(tmp_path / "m.qnn")
    loaded = qnn.load(tmp_path / "m.qnn", threads=3)
    assert (loaded.inputs, loaded.outputs) == (compiled.inputs, compiled.outputs)
    assert (loaded.target, loaded.threads) == (compiled.target, 3)
    for feeds in (models.embedding_feeds(1, 32), models.embedding_feeds(5, 2)):
        assert np.array_equal(loaded.run(feeds)["y"], models.embedded(feeds))
    with pytest.raises(qnn.QnnError, match="length = 33"):
        loaded.run(models.embedding_feeds(1, 33))


def test_loading_imports_no_compiler_and_lets_go_of_the_file(saved):
    code = """
        import json, qnn
        model = qnn.load(sys.argv[1])
        heavy = [name for name in sys.modules if name.startswith(("onnx", "qnn._mlir"))]
        maps = open("/proc/self/maps", encoding="utf-8").read()
        y = model.run({"x": [1, 2]})["y"].tolist()
        print(json.dumps([y, heavy, "LLVM" in maps, sys.argv[1] in maps]))
    """
    assert json.loads(run_python(code, saved)) == [[22, 23], [], False, False]


@pytest.mark.parametrize("version", range(1, file_format.VERSION + 1))
def test_a_file_of_each_format_version_opens(version):
    """Each file is handwritten.model(1, target="x86-64"), saved by that version's release."""
    path = SAMPLES / f"format_{version}.qnn"
    assert path.read_bytes()[8] == version
    if host.architecture() != "x86_64":
        with pytest.raises(qnn.QnnError, match="not x86_64"):
            qnn.load(path)
        return
    x = handwritten.vector(1000)
    assert np.array_equal(qnn.load(path, threads=2).run({"x": x})["y"], x + 21)


def test_a_loaded_model_outlives_its_file_and_saves_over_it(saved):
    original = saved.read_bytes()
    model = qnn.load(saved)
    model.save(saved)
    assert saved.read_bytes() == original
    saved.unlink()
    assert model.run({"x": [1]})["y"] == 22


@pytest.mark.parametrize("damage", ["overwrite", "truncate"])
@pytest.mark.parametrize("kind", ["file", "cache entry"])
def test_a_loaded_model_ignores_what_happens_to_its_file(tmp_path, cache_dir, kind, damage):
    def child():
        qnn.compile(models.dense(256), threads=1).save(tmp_path / "m.qnn")
        if kind == "file":
            model, path = qnn.load(tmp_path / "m.qnn"), tmp_path / "m.qnn"
        else:
            model, (path,) = qnn.compile(models.dense(256)), cache_dir.rglob("*.qnn")
        path.write_bytes(b"\1" * path.stat().st_size if damage == "overwrite" else b"")
        models.check_dense(model, width=256)

    assert in_fork(child) == 0


def test_loading_holds_one_copy_of_the_weights(tmp_path):
    artifact = dataclasses.replace(handwritten.artifact(), weights=Pages.allocate(64 << 20))
    Model(artifact, None, 1).save(tmp_path / "m.qnn")
    code = """
        import qnn._api.model

        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10

        before = peak()
        model = qnn.load(sys.argv[1])
        print(peak() - before)
    """
    assert 60 <= int(run_python(code, tmp_path / "m.qnn")) < 80


@pytest.mark.skipif(host.architecture() != "x86_64", reason="the sample is x86-64 code")
def test_a_version_1_model_keeps_its_errors_and_is_saved_and_exported(require_tool, tmp_path):
    old, x = qnn.load(SAMPLES / "format_1.qnn", threads=2), handwritten.vector(1000)
    old.save(tmp_path / "new.qnn")
    assert (tmp_path / "new.qnn").read_bytes()[8] == file_format.VERSION
    for model in (old, qnn.load(tmp_path / "new.qnn")):
        assert np.array_equal(run_guarded(model, {"x": x})["y"], x + 21)
        assert [step.runs for step in timing.steps(model, {"x": x})] == [1] * 7
        with pytest.raises(qnn.QnnError, match="node 'step 0': a value is negative"):
            model.run({"x": -x})
        with pytest.raises(qnn.QnnError, match="at most 1048576; got 'x' of shape"):
            model.run({"x": handwritten.vector(handwritten.LARGEST + 1)})
    tools = toolchains.native(require_tool)
    assert toolchains.run_example(tools, old, {"x": x}, tmp_path) == [(x + 21).tobytes()]


@pytest.mark.skipif(host.architecture() != "x86_64", reason="the sample is x86-64 code")
@pytest.mark.parametrize(("assumed", "kind"), [("one", UnmetAssumption), ("two", qnn.QnnError)])
def test_version_1_assumptions_get_their_own_status(assumed, kind):
    data = (SAMPLES / "format_1.qnn").read_bytes()
    model = json.loads(data[40 : 40 + int.from_bytes(data[12:16], "little")])["model"]
    model |= {"requirements": ["one", "two"], "assumptions": [assumed]}
    old, _ = file_format.read(SAMPLES / "format_1.qnn")
    program = Model(version_1.migrate(model, old.objects, old.weights), None, 1)._program
    with pytest.raises(qnn.QnnError, match=r"^one; got") as caught:
        program.run({"x": handwritten.vector(handwritten.LARGEST + 1)})
    assert type(caught.value) is kind


def test_any_flipped_bit_or_cut_is_noticed(saved):
    data = saved.read_bytes()
    random = np.random.default_rng(0)
    for position in [*range(48), *random.integers(0, len(data), 100), len(data) - 1]:
        flipped = bytearray(data)
        flipped[position] ^= 1 << random.integers(8)
        for damaged in (flipped, data[:position], data + data[: position + 1]):
            saved.write_bytes(damaged)
            with pytest.raises(qnn.QnnError, match=r"é.qnn (is damaged|is not a|has format)"):
                qnn.load(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    data = bytearray(saved.read_bytes())
    data[8] = file_format.VERSION + 1
    saved.write_bytes(data)
    with pytest.raises(qnn.QnnError, match=r"newer than .* upgrade qnn"):
        qnn.load(saved)


def test_other_files_are_explained(tmp_path):
    (tmp_path / "m.onnx").write_bytes(models.dense().SerializeToString())
    (tmp_path / "pointer.qnn").write_text("version https://git-lfs.github.com/spec/v1\n")
    os.mkfifo(tmp_path / "pipe.qnn")
    for name, message in [
        ("m.onnx", "not a compiled qnn model"),
        ("pointer.qnn", "Git LFS pointer"),
        ("pipe.qnn", "not a regular file"),
        ("", "not a regular file"),
        ("absent.qnn", "absent.qnn: No such file"),
    ]:
        with pytest.raises(qnn.QnnError, match=message):
            qnn.load(tmp_path / name)
    with pytest.raises(qnn.QnnError, match="expected the path"):
        qnn.load(None)


def test_compiling_a_compiled_file_points_to_load(saved):
    with pytest.raises(qnn.QnnError, match=r"open it with qnn\.load"):
        qnn.compile(saved)


def test_code_for_another_architecture_saves_but_does_not_run(tmp_path):
    target = "neon-dot" if host.architecture() == "x86_64" else "avx2"
    model = handwritten.model(1, target=target)
    model.save(tmp_path / "m.qnn")
    with pytest.raises(qnn.QnnError, match=f"target {target}, but this CPU is"):
        model.run({"x": [1]})
    with pytest.raises(qnn.QnnError, match=f"m.qnn was compiled for the target {target}"):
        qnn.load(tmp_path / "m.qnn")


def test_a_cpu_without_the_features_is_told_which(tmp_path, monkeypatch):
    target, feature = (
        ("avx2", "fma") if host.architecture() == "x86_64" else ("neon-dot", "dotprod")
    )
    handwritten.model(1, target=target).save(tmp_path / "m.qnn")
    fewer = frozenset(host.FEATURE_BITS[host.architecture()]) - {feature}
    monkeypatch.setattr(host, "features", lambda: fewer)
    with pytest.raises(qnn.QnnError, match=f"this CPU lacks {feature};"):
        qnn.load(tmp_path / "m.qnn")


def test_a_failed_save_leaves_the_old_file_and_no_litter(saved):
    original, bigger = saved.read_bytes(), handwritten.model(1, rounds=20)

    def save_on_a_full_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        with pytest.raises(qnn.QnnError, match=r"cannot write .*é\.qnn: File too large"):
            bigger.save(saved)

    assert in_fork(save_on_a_full_disk) == 0
    assert saved.read_bytes() == original
    assert list(saved.parent.iterdir()) == [saved]
    with pytest.raises(qnn.QnnError, match=r"cannot write .*No such file"):
        bigger.save(saved.parent / "absent" / "m.qnn")


def test_saving_keeps_a_symbolic_link_and_the_files_mode(saved):
    saved.chmod(0o640)
    link = saved.with_name("link.qnn")
    link.symlink_to(saved)
    handwritten.model(1, rounds=1).save(link)
    assert link.is_symlink() and saved.stat().st_mode & 0o777 == 0o640
    assert qnn.load(saved).run({"x": [1]})["y"] == 8
