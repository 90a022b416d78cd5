"""Bad ONNX input gets an error that names the file or the node, and the cause."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import qnn
from support.onnx_text import codes, floats, model

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 22972370\n"
U8 = np.uint8


def affine():
    return model("(float[2, 300] x) => (float[2, 300] y) { y = Add(x, w) }", w=floats(300))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (LFS, "Git LFS pointer.*git lfs pull"),
        (b"Not Found\n", "not an ONNX model"),
        (bytes(100), "not an ONNX model"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"PK\x03\x04archive/data.pkl", "zip archive"),
        (affine().SerializeToString()[:700], "cut off"),
        (helper.make_tensor("t", TensorProto.FLOAT, [1], [1]).SerializeToString(), "ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_no_model(tmp_path, content, message):
    path = tmp_path / "my model.onnx"
    path.write_bytes(content)
    with pytest.raises(qnn.QnnError, match=rf"my model\.onnx.*{message}"):
        qnn.compile(path)
    with pytest.raises(qnn.QnnError, match=message):
        qnn.import_model(content)


def test_paths_that_are_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe.onnx")
    for name, message in [("absent", "no such file"), (".", "folder"), ("pipe.onnx", "regular")]:
        with pytest.raises(qnn.QnnError, match=message):
            qnn.compile(tmp_path / name)
    with pytest.raises(qnn.QnnError, match="not dict"):
        qnn.import_model({})


@pytest.fixture
def external(tmp_path):
    """`external(location=...)` saves a model whose weights are in `model/weights.bin`."""
    (tmp_path / "model").mkdir()
    for folder in (tmp_path, tmp_path / "model"):
        floats(300).tofile(folder / "weights.bin")

    def save(**entries):
        proto = affine()
        tensor = proto.graph.initializer[0]
        tensor.ClearField("raw_data")
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in ({"location": "weights.bin"} | entries).items():
            tensor.external_data.add(key=key, value=value)
        path = tmp_path / "model/model.onnx"
        path.write_bytes(proto.SerializeToString())
        return path

    return save


def test_bad_external_data(external, tmp_path):
    (tmp_path / "model/link.bin").symlink_to(tmp_path / "weights.bin")
    (tmp_path / "model/pointer.bin").write_bytes(LFS)
    for entries, message in [
        ({"location": "absent.bin"}, r"absent\.bin' is missing"),
        ({"location": "../weights.bin"}, "outside the model's folder"),
        ({"location": str(tmp_path / "weights.bin")}, "outside the model's folder"),
        ({"location": "link.bin"}, "outside the model's folder"),
        ({"location": "pointer.bin"}, "Git LFS pointer"),
        ({"offset": "4"}, "too short: it has 1200 bytes and needs 1204"),
        ({"offset": "-4"}, "offset -4"),
        ({"length": "many"}, "not a number"),
        ({"length": "8"}, "takes 1200 bytes"),
    ]:
        with pytest.raises(qnn.QnnError, match=rf"model\.onnx.*'w'.*{message}"):
            qnn.compile(external(**entries))
    with pytest.raises(qnn.QnnError, match="pass the model's path"):
        qnn.compile(external().read_bytes())
    x = floats(2, 300)
    assert (qnn.compile(external()).run({"x": x})["y"] == x + floats(300)).all()


def test_links_of_a_download_cache_are_followed(external, tmp_path):
    blob, snapshot = external(), tmp_path / "snapshot"
    snapshot.mkdir()
    for name in (blob.name, "weights.bin"):
        (snapshot / name).symlink_to(blob.with_name(name))
    x = floats(2, 300)
    assert (qnn.compile(snapshot / blob.name).run({"x": x})["y"] == x + floats(300)).all()


X_TO_Y = "(float[2, 3] x) => (float[?, ?] y)"
BAD_GRAPHS = {
    r"cycle through the nodes 'a', 'y'": (f"{X_TO_Y} {{ a = Add(x, y) y = Add(a, x) }}", {}),
    r"node 'y' reads the tensor 'lost'": (f"{X_TO_Y} {{ y = Add(x, lost) }}", {}),
    r"both write the tensor 'y'": (f"{X_TO_Y} {{ y = Add(x, x) y = Mul(x, x) }}", {}),
    r"node 'y' \(Add\).*float32 and int64": (f"{X_TO_Y} {{ y = Add(x, w) }}", {"w": 1}),
    r"node 'y'.*\[2, 3\] and \[4\] must broadcast": (
        f"{X_TO_Y} {{ y = Add(x, w) }}",
        {"w": floats(4)},
    ),
    r"node 'y'.*inner sizes": (f"{X_TO_Y} {{ y = MatMul(x, x) }}", {}),
    r"node 'y'.*cannot reshape \[2, 3\] to \[4, -1\]": (
        f"{X_TO_Y} {{ y = Reshape(x, s) }}",
        {"s": [4, -1]},
    ),
    r"node 'y'.*axis 2 is out of range": (f"{X_TO_Y} {{ y = Concat<axis=2>(x, x) }}", {}),
    r"node 'y'.*'axis' is missing": (f"{X_TO_Y} {{ y = Concat(x, x) }}", {}),
    r"node 'y'.*no attribute 'axes'": (f"{X_TO_Y} {{ y = Squeeze<axes=[0]>(x) }}", {}),
    r"node 'y'.*'axis' must have type INT": (f"{X_TO_Y} {{ y = Flatten<axis=1.0>(x) }}", {}),
    r"node 'y'.*at least 2 inputs": (f"{X_TO_Y} {{ y = Add(x) }}", {}),
    r"node 'y'.*out of range.*: 2": (f"{X_TO_Y} {{ y = Gather(x, i) }}", {"i": [0, 2]}),
    r"node 'y'.*scale needs one value, or one for each index of axis 1.*\[2\] and \[3\]": (
        f"{X_TO_Y} {{ y = DequantizeLinear(w, s) }}",
        {"w": codes(U8, 2, 3), "s": [1.0, 2.0]},
    ),
    r"node 'y'.*uint8 and int8": (
        f"{X_TO_Y} {{ y = DequantizeLinear(w, s, z) }}",
        {"w": codes(U8, 2, 3), "s": 1.0, "z": np.int8(0)},
    ),
    r"node 'y'.*'s' is not finite": (
        f"{X_TO_Y} {{ y = DequantizeLinear(w, s) }}",
        {"w": codes(U8, 2, 3), "s": np.nan},
    ),
    r"node 'y'.*each block of 2": (
        f"{X_TO_Y} {{ y = DequantizeLinear<block_size=2>(w, s) }}",
        {"w": codes(U8, 2, 3), "s": floats(2, 3)},
    ),
    r"output 'y' is declared as float32 but computed as int64": (
        f"{X_TO_Y} {{ y = Shape(x) }}",
        {},
    ),
    r"input 'x'.*STRING": ("(string[2] x) => (string[2] y) { y = Identity(x) }", {}),
    r"input 'x' holds a map": ("(map(int64, float[2]) x) => (float[2] y) { y = Identity(x) }", {}),
    r"Foo \(node 'a' and 1 more\); local.Odd \(node 'c'\); StringConcat \(node 'y'\).*outputs=": (
        f"{X_TO_Y} {{ a = Foo(x) b = Foo(a) c = local.Odd(b) y = StringConcat(c, c) }}",
        {},
    ),
    r"node 'y'.*limit of 2\^36 elements": (
        f"{X_TO_Y} {{ y = ConstantOfShape(s) }}",
        {"s": [2**20, 2**20]},
    ),
    r"node 'y'.*17 dimensions.*limit is 16": (
        f"{X_TO_Y} {{ y = Reshape(x, s) }}",
        {"s": [1] * 16 + [6]},
    ),
    r"node 'y'.*limit of 2\^36": (f"{X_TO_Y} {{ y = Range(a, b, a) }}", {"a": 1.0, "b": 1e30}),
    r"node 'y'.*delta is zero": (f"{X_TO_Y} {{ y = Range(a, a, a) }}", {"a": 0.0}),
    r"a function calls itself": (
        f"""{X_TO_Y} {{ y = local.Again(x) }}
        <domain: "local", opset_import: ["local" : 1]> Again (a) => (b) {{ b = local.Again(a) }}""",
        {},
    ),
}


@pytest.mark.parametrize("message", BAD_GRAPHS)
def test_bad_graphs(message):
    graph, initializers = BAD_GRAPHS[message]
    with pytest.raises(qnn.QnnError, match=message):
        qnn.compile(model(graph, **initializers))


def test_functions_that_double_at_each_level_are_refused_before_they_expand():
    header = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
    functions = [f"{header} F0 (a) => (c) {{ c = Add(a, a) }}"]
    for n in range(30):
        functions += [f"{header} F{n + 1} (a) => (c) {{ b = local.F{n}(a) c = local.F{n}(b) }}"]
    with pytest.raises(qnn.QnnError, match="limit of 500,000 nodes"):
        qnn.import_model(model(f"{X_TO_Y} {{ y = local.F30(x) }} {' '.join(functions)}"))


def test_tensors_that_claim_more_than_they_hold():
    for field in ("raw_data", "float_data"):
        proto = affine()
        tensor = proto.graph.initializer[0]
        tensor.dims[0] = 2**35
        if field == "float_data":
            tensor.ClearField("raw_data")
            tensor.float_data.append(1)
        with pytest.raises(qnn.QnnError, match=r"tensor 'w'.*stored"):
            qnn.import_model(proto)


def test_an_opset_from_the_future():
    with pytest.raises(qnn.QnnError, match="upgrade onnx"):
        qnn.import_model(model(f"{X_TO_Y} {{ y = Add(x, x) }}", onnx.defs.onnx_opset_version() + 1))


def test_deeply_nested_ir():
    nested = b"module attributes {a = " + b"[" * 100_000 + b"]" * 100_000 + b"} {}"
    long_map = b"#m = affine_map<()[s] -> (" + b"-" * 200_000 + b"s)>"
    for text, message in ((nested, "nested more than"), (long_map, "affine map of more than")):
        with pytest.raises(qnn.QnnError, match=message):
            qnn.import_model(text)


def test_ir_on_which_the_upstream_parser_asserts():
    with pytest.raises(qnn.QnnError):
        qnn.import_model(b"module attributes {a = array<index: 1>} {}")


def test_bad_options():
    proto = model("(float[n, 3] x, float[n, 3] z) => (float[n, 3] total) { total = Add(x, z) }")
    for options, message in [
        ({"shapes": {"w": (1, 3)}}, "'w', which is no input; the inputs are 'x', 'z'"),
        ({"shapes": {"x": (1, 4)}}, r"'x' has shape \[n, 3\], which \[1, 4\] does not fit"),
        ({"shapes": {"x": (1.5, 3)}}, "tuple of sizes"),
        ({"outputs": ["totals"]}, "no tensor of the model; the nearest are 'total'"),
    ]:
        with pytest.raises(qnn.QnnError, match=message):
            qnn.import_model(proto, **options)


def test_run_time_errors_name_the_node_and_leave_the_model_usable():
    compiled = qnn.compile(
        model(
            """(int64[n] ids, int64[n] divisors) => (float[n, 4] vectors, int64[n] ratios) {
                [embed] vectors = Gather(table, ids)
                [ratio] ratios = Div(ids, divisors) }""",
            table=floats(10, 4),
        )
    )
    for ids, divisors, message in [
        ([1, 10], [1, 1], r"embed.*out of range"),
        ([-11, 0], [1, 1], r"embed.*out of range"),
        ([1, 2], [1, 0], r"ratio.*zero"),
    ]:
        with pytest.raises(qnn.QnnError, match=message):
            compiled.run({"ids": ids, "divisors": divisors})
        outputs = compiled.run({"ids": [9, -7], "divisors": [2, 2]})
        assert (outputs["vectors"] == floats(10, 4)[[9, 3]]).all()
        assert outputs["ratios"].tolist() == [4, -3]
