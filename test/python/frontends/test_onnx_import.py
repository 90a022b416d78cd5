"""What the ONNX frontend accepts, beyond the operators that ONNX's node tests cover."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import qnn
from qnn import _reference
from qnn._frontends.formats import source_files
from support.onnx_text import assert_close, codes, floats, model, peer

U8, I8 = np.uint8, np.int8


def chain():
    return model(
        "(float[n, 3] x) => (float[n, 3] y) { sum = Add(x, w) y = Mul(sum, sum) }",
        w=[1.0, 2.0, 3.0],
    )


def evaluate(source, feeds, **options):
    return _reference.run(qnn.import_model(source, **options), feeds)


def test_every_kind_of_source(tmp_path):
    proto, x = chain(), floats(2, 3)
    module = qnn.import_model(proto)
    onnx.save(proto, tmp_path / "no suffix")
    (tmp_path / "m.mlir").write_text(module.operation.get_asm(enable_debug_info=True))
    data = proto.SerializeToString()
    paths = [tmp_path / "no suffix", str(tmp_path / "m.mlir")]
    for source in (proto, data, bytearray(data), module, str(module).encode(), *paths):
        assert_close(evaluate(source, {"x": x}), {"y": (x + np.float32([1, 2, 3])) ** 2})
        pinned = qnn.import_model(source, {"x": (2, None)})
        assert "tensor<2x3xf32>" in str(pinned)
        assert "?" not in str(pinned)


def test_a_module_whose_blob_is_aligned():
    text = b"""func.func @main() -> tensor<2xi8> {
      %0 = qnn.constant dense_resource<blob> : tensor<2xi8>
      return %0 : tensor<2xi8>
    }
    {-# dialect_resources: {builtin: {blob: "0x001000000307"}} #-}"""
    assert evaluate(qnn.import_model(text), {})["output0"].tolist() == [3, 7]


def test_outputs_cut_the_graph_before_an_unsupported_node():
    proto, x = chain(), floats(2, 3)
    cut_module = evaluate(qnn.import_model(proto), {"x": x}, outputs=["sum"])
    proto.graph.node[1].op_type = "Unknown"
    outputs = qnn.compile(proto, outputs=["w", "sum", "x"]).run({"x": x})
    assert_close(outputs, {"w": np.float32([1, 2, 3]), "sum": x + np.float32([1, 2, 3]), "x": x})
    assert_close(cut_module, {"sum": outputs["sum"]})


def test_nodes_in_any_order():
    proto, feeds = chain(), {"x": floats(2, 3)}
    proto.graph.node.reverse()
    assert_close(evaluate(proto, feeds), evaluate(chain(), feeds))


def test_names_stay_text():
    names = ['in "put" \\ %0', "выход 输出\n}", 'node */ "{0}"']
    shape = ['batch "size"', 3]
    graph = helper.make_graph(
        [helper.make_node("Add", [names[0]] * 2, [names[1]], names[2])],
        "g",
        [helper.make_tensor_value_info(names[0], TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(names[1], TensorProto.FLOAT, shape)],
    )
    proto, x = helper.make_model(graph), floats(2, 3)
    for source in (proto, qnn.import_model(proto).operation.get_asm(True, enable_debug_info=True)):
        assert_close(qnn.compile(source).run({names[0]: x}), {names[1]: x + x})


def test_functions_of_the_model():
    header = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
    proto = model(
        f"""(float[2, 3] x) => (float[2, 3] y, float[2, 3] z) {{
            y = local.Twice<factor=3.0>(x)
            z = local.Scale(x) }}
        {header} Scale <by: float = 0.5> (a) => (b) {{
            c = Constant<value_float: float = @by>()
            b = Mul(a, c) }}
        {header} Twice <factor> (a) => (c) {{
            b = local.Scale<by: float = @factor>(a)
            c = local.Scale<by: float = @factor>(b) }}"""
    )
    x = floats(2, 3)
    assert_close(evaluate(proto, {"x": x}), {"y": x * 3 * 3, "z": x / 2})


def test_a_branch_that_is_not_taken_may_hold_anything():
    graph = """(float[3] x) => (float[3] y) {
        y = If(flag) <then_branch = a () => (float[3] t) { t = Add(x, x) },
                      else_branch = b () => (float[3] e) { e = local.Unknown(x) }> }"""
    assert_close(evaluate(model(graph, flag=True), {"x": floats(3)}), {"y": 2 * floats(3)})
    with pytest.raises(qnn.QnnError, match=r"local\.Unknown"):
        qnn.import_model(model(graph, flag=False))


def test_an_initializer_that_is_an_input_is_a_default():
    proto = model("(float[3] x, float[3] w) => (float[3] y) { y = Mul(x, w) }", w=[1.0, 2.0, 3.0])
    compiled, x = qnn.compile(proto), np.float32([2, 2, 2])
    assert [spec.name for spec in compiled.inputs] == ["x"]
    assert compiled.run({"x": x, "w": -x})["y"].tolist() == [-4, -4, -4]
    assert compiled.run({"x": x})["y"].tolist() == [2, 4, 6]


def test_sequences_inside_a_graph():
    proto = model(
        """(float[n, 5] x) => (float[?, ?] y, float[?, ?] tail, int64 count) {
            columns = SplitToSequence<axis=1, keepdims=0>(x)
            last = SequenceAt(columns, back)
            longer = SequenceInsert(columns, last, two)
            y = ConcatFromSequence<axis=0, new_axis=1>(longer)
            pairs = SplitToSequence<axis=-1>(x, two)
            tail = SequenceAt(pairs, two)
            count = SequenceLength(pairs) }""",
        back=-1,
        two=2,
    )
    assert_close(evaluate(proto, {"x": floats(3, 5)}), peer(proto, {"x": floats(3, 5)}))


def test_sparse_initializers():
    proto = model("(float[2, 2] x) => (float[2, 2] y) { y = Add(x, w) }")
    values, indices = np.float32([5, 7]), np.int64([[0, 1], [1, 0]])
    parts = numpy_helper.from_array(values, "w"), numpy_helper.from_array(indices)
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 2]))
    assert evaluate(proto, {"x": np.ones((2, 2), np.float32)})["y"].tolist() == [[1, 6], [8, 1]]


def test_external_data_past_two_gigabytes_into_a_file(tmp_path):
    proto, offset = chain(), 2**32 + 1
    tensor = proto.graph.initializer[0]
    with open(tmp_path / "data", "wb") as file:  # sparse, so it takes no space
        file.seek(offset)
        file.write(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, "data", offset, 12)
    tensor.ClearField("raw_data")
    path = tmp_path / "m.onnx"
    path.write_bytes(proto.SerializeToString())
    assert source_files(path) == [path, (tmp_path / "data").resolve()]
    assert_close(evaluate(path, {"x": floats(2, 3)}), evaluate(chain(), {"x": floats(2, 3)}))


PARAMETERS = {
    "s": 0.05,
    "z": U8(120),
    "t": 0.11,
    "w": codes(I8, 6, 5),
    "ws": np.linspace(0.01, 0.02, 5, dtype=np.float32),
    "wz": codes(I8, 5) // 8,
    "k": codes(I8, 4, 3, 2, 2),
    "kz": I8(0),
    "bias": floats(5),
    "sums": np.int32([900, -4000, 0, 77, 12345]),
    "mask": floats(5, 6) > 0,
}
WINDOW = "kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1]"
CONTRIB = [
    ("uint8", "QuantizeLinear<axis=3>(real, six)", 0),
    ("float", "DequantizeLinear(x, s, z)", 0),
    ("uint8", "QLinearAdd(x, s, z, x, t, z, t)", 1),
    ("uint8", "QLinearWhere(mask, x, s, z, x, t, z, t, z)", 1),
    ("uint8", "QLinearSoftmax<axis=2, opset=11>(x, s, z, tiny, none)", 1),
    ("uint8", f"QLinearAveragePool<{WINDOW}, ceil_mode=1>(x, s, z, s, z)", 1),
    (
        "uint8",
        f"QLinearAveragePool<{WINDOW}, channels_last=1, count_include_pad=1>(x, s, z, s, z)",
        1,
    ),
    ("uint8", "QLinearGlobalAveragePool<channels_last=1>(x, s, z, s, z)", 1),
    ("float", "QGemm<alpha=0.5, transA=1>(columns, s, z, w, ws, wz, sums)", 1e-4),
    ("float", "DynamicQuantizeMatMul(real, w, ws, wz, bias)", 1e-4),
    ("float", "MatMulIntegerToFloat(x, w, s, ws, z, wz, bias)", 1e-4),
    ("float", "FusedMatMul<alpha=0.25, transB=1, transBatchA=1, transBatchB=1>(real, real)", 1e-4),
]


@pytest.mark.parametrize(("dtype", "call", "atol"), CONTRIB, ids=[row[1] for row in CONTRIB])
def test_contrib_operators_match_onnx_runtime(dtype, call, atol):
    proto = model(
        f"""(uint8[2, 3, 5, 6] x, float[2, 3, 5, 6] real, uint8[6, 7] columns) => ({dtype}[] y) {{
            y = com.microsoft.{call} }}""",
        six=np.linspace(0.01, 0.06, 6, dtype=np.float32),
        tiny=1 / 256,
        none=U8(0),
        **PARAMETERS,
    )
    feeds = {"x": codes(U8, 2, 3, 5, 6), "real": floats(2, 3, 5, 6), "columns": codes(U8, 6, 7)}
    assert_close(evaluate(proto, feeds), peer(proto, feeds), atol)


def test_slices_follow_onnx_at_every_bound():
    bounds = [-(2**63), -9, -5, -2, -1, 0, 2, 4, 5, 9, 2**63 - 2]
    cases = [(a, b, step) for a in bounds for b in bounds for step in (1, 2, -1, -3, 2**40)]
    nodes = " ".join(f"y{i} = Slice(x, a{i}, b{i}, axis, c{i})" for i in range(len(cases)))
    outputs = ", ".join(f"float[?] y{i}" for i in range(len(cases)))
    values = {
        f"{k}{i}": [v] for i, case in enumerate(cases) for k, v in zip("abc", case, strict=True)
    }
    proto = model(f"(float[5] x) => ({outputs}) {{ {nodes} }}", axis=[0], **values)
    assert_close(evaluate(proto, {"x": floats(5)}), peer(proto, {"x": floats(5)}))


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.filterwarnings("ignore")
def test_both_pytorch_exporters(require_module, tmp_path, exporter):
    torch = require_module("torch")
    require_module("onnxscript")

    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = torch.nn.Conv1d(4, 8, 3, padding=1), torch.nn.LayerNorm(8)
            self.positions = torch.nn.Parameter(torch.randn(64, 8))

        def forward(self, x):
            x = self.norm(self.conv(x).transpose(1, 2) + self.positions[: x.shape[2]])
            heads = x.view(x.shape[0], -1, 2, 4).transpose(1, 2)
            attend = torch.nn.functional.scaled_dot_product_attention
            return attend(heads, heads, heads, is_causal=True).transpose(1, 2).flatten(2)[:, -1]

    torch.manual_seed(0)
    block, path, axes = Block().eval(), tmp_path / "m.onnx", {0: "batch", 2: "length"}
    options = {"dynamo": False, "dynamic_axes": {"x": axes}}
    if exporter == "dynamo":
        options = {"dynamo": True, "dynamic_shapes": (axes,)}
    torch.onnx.export(block, (torch.randn(2, 4, 7),), path, input_names=["x"], **options)
    compiled = qnn.compile(qnn.import_model(path))
    for x in (floats(1, 4, 1), floats(3, 4, 21)):
        (y,) = compiled.run({"x": x}).values()
        np.testing.assert_allclose(y, block(torch.from_numpy(x)).detach().numpy(), atol=1e-5)


def test_sizes_with_one_name_may_differ(tmp_path):
    proto = model("(float[n, n] x, float[n] z) => (float[?, ?] y) { y = Add(x, z) }")
    compiled = qnn.compile(proto, threads=1)
    for shape, length in (((3, 3), 3), ((2, 3), 3), ((2, 3), 1)):
        feeds = {"x": floats(*shape), "z": floats(length)}
        assert_close(compiled.run(feeds), peer(proto, feeds))
    with pytest.raises(qnn.QnnError, match=r"(?s)sizes disagree.*must broadcast"):
        compiled.run({"x": floats(2, 3), "z": floats(2)})
    pinned = qnn.compile(proto, {"x": (2, 3)})
    assert [spec.shape for spec in pinned.inputs] == [(2, 3), ("n",)]


def test_sequences_and_optional_values_as_inputs_and_outputs(tmp_path):
    proto = model(
        """(seq(float[n]) xs, optional(float[1]) step) => (seq(float[n]) ys, optional(float[1]) s) {
            has = OptionalHasElement(step)
            shift = If(has) <then_branch = a () => (float[1] v) { v = OptionalGetElement(step) },
                             else_branch = b () => (float[1] v) { v = Identity(one) }>
            rest = SequenceErase(xs)
            ys = SequenceMap(rest) <body = c (float[n] x) => (float[n] y) { y = Add(x, shift) }>
            s = Identity(step) }""",
        one=[1.0],
    )
    session = qnn.InferenceSession(proto.SerializeToString())
    kinds = ["seq(tensor(float))", "optional(tensor(float))"]
    assert [x.type for x in session.get_inputs()] == kinds
    assert [x.type for x in session.get_outputs()] == kinds
    ys, step = session.run(None, {"xs": [[1, 2], [3], [4]], "step": [10]})
    assert ([y.tolist() for y in ys], step.tolist()) == ([[11, 12], [13]], [10])
    ys, step = session.run(None, {"xs": [[5, 6, 7], []]})
    assert ([y.tolist() for y in ys], step) == ([[6, 7, 8]], None)
    assert session.run(None, {"xs": [[1]], "step": None}) == [[], None]
    with pytest.raises(qnn.QnnError, match="feed a list of arrays"):
        session.run(None, {"xs": floats(2)})
    with pytest.raises(qnn.QnnError, match="plain tensors"):
        session.model.save(tmp_path / "model.qnn")
