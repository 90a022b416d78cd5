"""qnn.compile, qnn.lower, Model and InferenceSession."""

import numpy as np
import pytest

import qnn
from qnn._compiler import codegen, targets
from qnn._support import host
from support import models
from support.onnx_text import model
from support.processes import run_python


@pytest.fixture(scope="module")
def embedding():
    return qnn.compile(models.embedding())


def test_importing_qnn_is_light_and_every_public_name_exists():
    code = "import qnn; print([m for m in sys.modules if m.startswith(('onnx', 'numpy', 'qnn.'))])"
    assert run_python(code) == "[]\n"
    assert all(hasattr(qnn, name) for name in dir(qnn))
    assert not hasattr(qnn, "compiled")


def test_inputs_and_outputs_show_symbolic_names(embedding):
    assert [(spec.name, spec.dtype, spec.shape) for spec in embedding.inputs] == [
        ("ids", np.int64, ("batch", "length")),
        ("mask", np.float32, ("batch", "length", 1)),
    ]
    assert [spec.shape for spec in embedding.outputs] == [("batch", "length", 4), (2,)]
    assert repr(embedding).startswith("<qnn.Model (ids, mask) -> (y, size)")


def test_one_compilation_serves_every_size(embedding, monkeypatch):
    monkeypatch.delattr(codegen, "build")
    for batch, length in [(1, 1), (32, 32), (3, 5), (0, 2), (2, 0), (1, 1)]:
        feeds = models.embedding_feeds(batch, length)
        outputs = embedding.run(feeds)
        assert list(outputs) == ["y", "size"]
        np.testing.assert_array_equal(outputs["y"], models.embedded(feeds), strict=True)
        assert outputs["size"].tolist() == [batch, length]


def test_a_computed_output_size_shows_its_formula():
    joined = model("(float[past] a, float[new] b) => (float[?] y) { y = Concat<axis = 0>(a, b) }")
    compiled = qnn.compile(joined)
    assert compiled.outputs[0].shape == ("past + new",)
    assert compiled.run({"a": [], "b": [1, 2]})["y"].tolist() == [1, 2]


def test_shapes_may_pin_some_dimensions():
    compiled = qnn.compile(models.embedding(), {"ids": (None, 3)})
    assert [spec.shape for spec in compiled.inputs] == [("batch", 3), ("batch", 3, 1)]
    with pytest.raises(qnn.QnnError, match=r"'ids' has shape \(2, 4\), .* takes \(batch, 3\)"):
        compiled.run(models.embedding_feeds(2, 4))


def test_bad_sizes_and_values_are_named_and_later_calls_work(embedding):
    feeds = models.embedding_feeds(2, 3)
    with pytest.raises(qnn.QnnError, match=r"'length' is 3 in input 'ids' .* 4 in input 'mask'"):
        embedding.run(feeds | {"mask": np.ones((2, 4, 1), np.float32)})
    with pytest.raises(qnn.QnnError, match=r"'ids' of shape \(1, 33\).* length = 33"):
        embedding.run(models.embedding_feeds(1, models.POSITIONS + 1))
    with pytest.raises(qnn.QnnError, match=r"'lookup'.* range"):
        embedding.run(feeds | {"ids": feeds["ids"] + models.VOCABULARY})
    assert np.array_equal(embedding.run(feeds)["y"], models.embedded(feeds))


def test_scalars_and_repeated_outputs():
    compiled = qnn.compile(model("(float x) => (float y, float y, float x) { y = Neg(x) }"))
    assert compiled.run({"x": 2}) == {"y": -2, "x": 2}


def test_every_kind_of_source(tmp_path):
    proto = models.dense()
    path = tmp_path / 'a "model" 猫.onnx'
    path.write_bytes(proto.SerializeToString())
    module = qnn.import_model(proto)
    text = str(module)
    (tmp_path / "m.mlir").write_text(text)
    for source in (proto, path, str(path), path.read_bytes(), module, tmp_path / "m.mlir"):
        models.check_dense(qnn.compile(source))
    assert str(module) == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "gpu"}, "unknown target 'gpu'; choose host, generic, .*avx2"),
        ({"target": None}, "target must be a name"),
        ({"shapes": [(1, 64)]}, "shapes must be a dict"),
        ({"shapes": {"x": (-1, 64)}}, "shape of input 'x' must be"),
        ({"shapes": {"x": 5}}, "shape of input 'x' must be"),
        ({"shapes": {"z": (1, 64)}}, "'z'"),
        ({"outputs": []}, "outputs must be a list"),
        ({"threads": 0}, "threads must be"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(qnn.QnnError, match=message):
        qnn.compile(models.dense(), **options)


def identity(type_="tensor<2xf32>", argument="", attributes=""):
    signature = f"(%x: {type_} {{{argument}}}) -> {type_} attributes {{{attributes}}}"
    return f"func.func @main{signature} {{ return %x : {type_} }}".encode()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (identity(argument="qnn.name = 3"), "qnn.name"),
        (identity(attributes="qnn.overridable = 3"), "qnn.overridable"),
        (identity(attributes="qnn.symbols = [[]]"), "qnn.symbols"),
        (identity("tensor<?xf32>"), "encoding"),
        (identity("f32"), "tensor"),
    ],
)
def test_a_malformed_signature_in_ir_is_named(text, message):
    with pytest.raises(qnn.QnnError, match=message):
        qnn.compile(text)


def test_symbols_in_ir_stay_apart_whatever_their_names():
    type_ = "tensor<?x?xf32, affine_map<()[s0, s1] -> (s0, s1)>>"
    compiled = qnn.compile(identity(type_, attributes='qnn.symbols = ["n", "n"]'))
    assert compiled.run({"input0": [[1, 2]]})["output0"].tolist() == [[1, 2]]


@pytest.mark.parametrize("vendor", ["AuthenticAMD", "GenuineIntel"])
def test_host_is_the_best_target_and_generic_the_plainest(vendor, monkeypatch):
    monkeypatch.setattr(host, "identity", lambda: {"vendor_id": vendor})
    suited = [name for name in targets.runnable() if vendor == "AuthenticAMD" or "zen" not in name]
    assert targets.resolve("host").name == suited[0]
    assert targets.resolve("generic").features == ()


def test_lower_returns_a_new_module():
    module = qnn.import_model(models.dense())
    before = str(module)
    assert "linalg." in str(qnn.lower(module))
    assert "llvm.func hidden @kernel_0" in str(qnn.lower(module, "llvm", "aarch64"))
    assert str(module) == before
    with pytest.raises(qnn.QnnError, match="unknown stage 'asm'"):
        qnn.lower(module, "asm")
    with pytest.raises(qnn.QnnError, match="takes a module"):
        qnn.lower("model.onnx")
