"""Models that are compiled again for the shapes, values or initializers of a call."""

import pickle
import re
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import qnn
from qnn._api.compile import compile_model
from qnn._compiler import codegen, driver, specialize
from support import models
from support.onnx_text import model
from support.processes import resident_bytes

X = np.arange(6, dtype=np.float32)


@pytest.fixture
def compilations(monkeypatch):
    """The options of each variant that is compiled or fetched from the cache."""
    seen, obtain = [], driver.obtain

    def record(source, options):
        built = obtain(source, options)
        seen.append(options)
        return built

    monkeypatch.setattr(driver, "obtain", record)
    return seen


def test_shapes_are_pinned_on_first_use_but_the_batch_stays_open(compilations):
    compiled = qnn.compile(models.dense(shape=""))
    assert compiled.inputs[0].shape is None and not compilations
    for batch in [(3,), (5,), (2, 3), (7, 3), (3,)]:
        models.check_dense(compiled, *batch)
    assert [options.shapes for options in compilations] == [{"x": (None, 64)}, {"x": (None, 3, 64)}]
    with pytest.raises(qnn.QnnError, match="65"):
        compiled.run(models.dense_feeds(3, width=65))
    with pytest.raises(qnn.QnnError, match="unknown input 'z'"):
        compiled.run(models.dense_feeds(3) | {"z": 1})
    models.check_dense(compiled, 9)
    assert len(compilations) == 2


def test_a_batch_that_cannot_stay_open_is_pinned_too():
    squeeze = model("(float[n, m] x) => (float[?] y) { y = Squeeze(x) }")
    compiled = qnn.compile(squeeze)
    assert compiled.run({"x": X.reshape(1, 6)})["y"].shape == (6,)
    assert compiled.run({"x": X.reshape(2, 3)})["y"].shape == (2, 3)


def test_sizes_that_break_an_assumption_get_a_variant_or_a_full_error(compilations, tmp_path):
    compiled = qnn.compile(model("(float[n] a, float[m] b) => (float[?] y) { y = Add(a, b) }"))
    for a, b in [(X, X), (X, X[1:2]), (X[:3], X[3:]), (X, X[2:3])]:
        assert np.array_equal(compiled.run({"a": a, "b": b})["y"], a + b)
    assert [options.shapes for options in compilations] == [{}, {"a": (6,), "b": (1,)}]
    with pytest.raises(qnn.QnnError, match=r"(?s)'a' of shape \(6,\), 'b' of shape \(2,\).* too"):
        compiled.run({"a": X, "b": X[:2]})
    compiled.save(tmp_path / "m.qnn")
    with pytest.raises(qnn.QnnError, match=r"n = 6, m = 1.* compile it with shapes="):
        qnn.load(tmp_path / "m.qnn").run({"a": X, "b": X[:1]})


def test_a_branch_is_compiled_once_for_all_sizes(compilations):
    branches = """(float[n] x, bool flag) => (float[n] y) {
      y = If(flag) <then_branch = a () => (float[n] p) { p = Neg(x) },
                    else_branch = b () => (float[n] q) { q = Add(x, x) }>
    }"""
    compiled = qnn.compile(model(branches))
    for n in (1, 6, 3):
        assert np.array_equal(compiled.run({"x": X[:n], "flag": True})["y"], -X[:n])
        assert np.array_equal(compiled.run({"x": X[:n], "flag": False})["y"], 2 * X[:n])
    assert len(compilations) <= 2


def test_values_that_decide_shapes_are_pinned_in_a_bounded_cache(compilations, monkeypatch):
    monkeypatch.setattr(specialize, "MAX_VARIANTS", 2)
    compiled = qnn.compile(models.reshaped())
    for shape in [(2, 3), (3, 2), (2, 3), (6, 1), (2, 3), (3, 2)]:
        assert np.array_equal(compiled.run({"x": X, "shape": shape})["y"], X.reshape(shape))
    pinned = [options.values["shape"].tolist() for options in compilations]
    assert pinned == [[2, 3], [3, 2], [6, 1], [3, 2]]


def test_variants_share_their_packed_weights():
    compiled = qnn.compile(models.dense(256, shape=""))

    def largest_constant(*batch):
        models.check_dense(compiled, *batch, width=256)
        program, _ = compiled._select(models.dense_feeds(*batch, width=256))
        return program, max(program._weights, key=lambda piece: piece.size)

    (first, shared), (second, again) = largest_constant(2, 20), largest_constant(2, 30)
    assert first is not second and shared is again and shared.size >= 256 * 256
    del first, shared, again
    compiled._specializer._variants.popitem(last=False)
    models.check_dense(compiled, 2, 30, width=256)


def test_concurrent_first_calls_compile_once(compilations):
    compiled = qnn.compile(models.dense(shape=""))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda batch: models.check_dense(compiled, batch), range(1, 9)))
    assert len(compilations) == 1


def test_specializing_outlives_the_source_files_and_a_pickle(tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(models.dense(shape=""), path, save_as_external_data=True, location="weights")
    compiled = qnn.compile(path)
    path.unlink()
    (tmp_path / "weights").write_bytes(b"something else")
    models.check_dense(compiled)
    models.check_dense(pickle.loads(pickle.dumps(compiled)), 2, 2)


def test_saving_asks_for_shapes(tmp_path):
    with pytest.raises(qnn.QnnError, match=r"(?s)cannot save .* with shapes="):
        qnn.compile(models.dense(shape="")).save(tmp_path / "m.qnn")
    with pytest.raises(qnn.QnnError, match=r"(?s)cannot save .* make 'shape' constant"):
        qnn.compile(models.reshaped()).save(tmp_path / "m.qnn")
    assert not list(tmp_path.iterdir())
    qnn.compile(models.dense(shape=""), {"x": (None, 64)}).save(tmp_path / "m.qnn")
    models.check_dense(qnn.load(tmp_path / "m.qnn"))


def test_a_feed_overrides_an_initializer_with_one_more_compilation(compilations):
    compiled = qnn.compile(models.biased())
    assert [spec.name for spec in compiled.inputs] == ["x"]
    x = [[1, 2]]
    for bias in ([1, 1], [2, 3]):
        assert np.array_equal(compiled.run({"x": x, "bias": bias})["y"], np.add(x, bias))
    assert compiled.run({"x": x})["y"].tolist() == [[11, 22]]
    assert len(compilations) == 2
    with pytest.raises(qnn.QnnError, match=r"'bias' has shape \(3,\)"):
        compiled.run({"x": x, "bias": [1, 2, 3]})
    unpickled = pickle.loads(pickle.dumps(compiled))
    assert unpickled.run({"x": x, "bias": [5, 5]})["y"].tolist() == [[6, 7]]


def test_an_overridden_initializer_may_decide_a_shape():
    proto = models.reshaped()
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.array([2, 3]), "shape"))
    compiled = qnn.compile(proto)
    assert compiled.run({"x": X, "shape": [3, 2]})["y"].shape == (3, 2)
    assert compiled.run({"x": X})["y"].shape == (2, 3)
    with pytest.raises(qnn.QnnError, match=r"'shape' .* cannot hold the value 3.5"):
        compiled.run({"x": X, "shape": [3.5, 2]})


def test_ir_cannot_override_what_it_holds_as_a_constant():
    module = qnn.import_model(models.biased())
    for source in (module, str(module).encode()):
        with pytest.raises(qnn.QnnError, match="cannot override the initializer 'bias'"):
            qnn.compile(source).run({"x": [[1, 2]], "bias": [0, 0]})


def test_overriding_needs_the_source(tmp_path):
    qnn.compile(models.biased()).save(tmp_path / "m.qnn")
    with pytest.raises(qnn.QnnError, match="cannot override the initializer 'bias'"):
        qnn.load(tmp_path / "m.qnn").run({"x": [[1, 2]], "bias": [0, 0]})


def offset_sum(offset, padding=0):
    """Assumes that n is m, and has a variant for each other pair of sizes."""
    text = "(float[n] a, float[m] b) => (float[?] y) { s = Add(a, b) y = Add(s, offset) }"
    return model(text, offset=[offset], unused=np.zeros(padding, np.uint8))


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("fate", ["removed", "rewritten", "renamed over", "truncated"])
def test_a_variant_does_not_depend_on_the_file(tmp_path, cache_dir, fate, cached):
    path, other = tmp_path / "m.onnx", tmp_path / "other.onnx"
    onnx.save(offset_sum(10.0), path)
    onnx.save(offset_sum(99.0), other)
    if cached:
        qnn.compile(path)
    compiled = qnn.compile(path)
    {
        "removed": path.unlink,
        "rewritten": lambda: path.write_bytes(other.read_bytes()),
        "renamed over": lambda: other.replace(path),
        "truncated": lambda: path.write_bytes(b""),
    }[fate]()
    for copy in (compiled, pickle.loads(pickle.dumps(compiled))):
        assert np.array_equal(copy.run({"a": X, "b": X[1:2]})["y"], X + 11)
    with pytest.raises(qnn.QnnError, match=re.escape(f"fails too: {path}: ")):
        compiled.run({"a": X, "b": X[:2]})


def test_a_variant_outlives_a_download_whose_files_are_links(tmp_path):
    """As in Hugging Face's cache."""
    blobs, snapshot = tmp_path / "hub/blobs", tmp_path / "hub/snapshots/main"
    blobs.mkdir(parents=True)
    snapshot.mkdir(parents=True)
    external = {"save_as_external_data": True, "location": "m.data", "size_threshold": 0}
    onnx.save(offset_sum(10.0), snapshot / "m.onnx", **external)
    for name, blob in (("m.onnx", "aa"), ("m.data", "bb")):
        (snapshot / name).symlink_to((snapshot / name).replace(blobs / blob))
    compiled = qnn.compile(snapshot / "m.onnx")

    (blobs / "cc").write_bytes(np.float32(99).tobytes())
    (snapshot / "m.data").unlink()
    (snapshot / "m.data").symlink_to(blobs / "cc")
    assert qnn.compile(snapshot / "m.onnx").run({"a": [0], "b": [0]})["y"] == 99
    shutil.rmtree(tmp_path / "hub")
    assert np.array_equal(compiled.run({"a": X, "b": X[1:2]})["y"], X + 11)


@pytest.mark.parametrize("has_room", [True, False])
def test_a_large_source_is_kept_on_disk_if_there_is_room(tmp_path, monkeypatch, has_room):
    path, size = tmp_path / "m.onnx", 32 << 20
    onnx.save(offset_sum(10.0, padding=size), path)
    compile_model(path)
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(tmp_path if has_room else tmp_path / "absent"))
        before = resident_bytes()
        compiled = compile_model(path)
        assert (resident_bytes() - before < size / 4) == has_room
    assert list(tmp_path.iterdir()) == [path]
    path.unlink()
    copy = pickle.loads(pickle.dumps(compiled))
    assert np.array_equal(copy.run({"a": X, "b": X[1:2]})["y"], X + 11)


def test_a_file_that_changes_during_its_compilation_is_an_error(tmp_path, cache_dir, monkeypatch):
    path, build = tmp_path / "m.onnx", codegen.build
    onnx.save(offset_sum(10.0), path)
    monkeypatch.setattr(codegen, "build", lambda *x: onnx.save(offset_sum(9.0), path) or build(*x))
    with pytest.raises(qnn.QnnError, match="changed while it was being compiled"):
        qnn.compile(path)
    assert not cache_dir.exists()
