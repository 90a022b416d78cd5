"""The five failures that qnn exists to end, each from a model to its outputs."""

import numpy as np
import onnx
import pytest

import qnn
from qnn import _reference
from qnn._compiler.targets import runnable
from qnn._tools.verify import import_for_feeds, verify
from support.onnx_text import assert_close, codes, floats, model, peer
from support.programs import steps_of

U8, I8 = np.uint8, np.int8


def test_zero_range_never_divides_by_zero():
    quantize = "(float[4] x) => (uint8[4] y) { y = QuantizeLinear(x, relu_scale) }"
    with pytest.raises(qnn.QnnError, match=r"'relu_scale' is zero.*calibrate again"):
        qnn.compile(model(quantize, relu_scale=0.0))

    dynamic = model(
        """(float[2, 8] x) => (float[2, 3] y, float scale, uint8 zero) {
            q, scale, zero = DynamicQuantizeLinear(x)
            sums = MatMulInteger(q, w, zero)
            real = Cast<to=1>(sums)
            scaled = Mul(real, scale)
            y = Add(scaled, bias) }""",
        w=codes(I8, 8, 3),
        bias=[1.0, -2.0, 3.0],
    )
    outputs = qnn.compile(dynamic).run({"x": np.zeros((2, 8), np.float32)})
    assert (outputs["y"].tolist(), outputs["scale"], outputs["zero"]) == ([[1, -2, 3]] * 2, 1, 0)

    pruned = model(
        """(uint8[1, 2, 5, 5] x) => (uint8[1, 3, 3, 3] y) {
            real = DequantizeLinear(x, x_scale, zero)
            weights = DequantizeLinear<axis=0>(w, w_scale)
            sums = Conv(real, weights, bias)
            y = QuantizeLinear(sums, y_scale, zero) }""",
        w=codes(I8, 3, 2, 3, 3),
        w_scale=[0.01, 0.0, 0.02],
        bias=[0.5, 4.0, -1.0],
        x_scale=0.02,
        y_scale=0.125,
        zero=U8(128),
    )
    feeds = {"x": codes(U8, 1, 2, 5, 5)}
    outputs = qnn.compile(pruned).run(feeds)
    assert (outputs["y"][0, 1] == 128 + 4 / 0.125).all()
    assert_close(outputs, peer(pruned, feeds), atol=1)


def test_concat_and_batch_norm_never_mix_int8_with_int32():
    block = model(
        """(int8[1, 4, 6, 6] x) => (int8[1, 7, 6, 6] y, int8[1, 7, 6, 6] joined) {
            real = DequantizeLinear(x, x_scale, zero)
            weights = DequantizeLinear(w, w_scale)
            sums = Conv<pads=[1, 1, 1, 1]>(real, weights)
            grown = QuantizeLinear(sums, grown_scale, zero)
            grown_real = DequantizeLinear(grown, grown_scale, zero)
            both = Concat<axis=1>(real, grown_real)
            joined = QuantizeLinear(both, y_scale, zero)
            joined_real = DequantizeLinear(joined, y_scale, zero)
            shift = DequantizeLinear(shift_codes, w_scale)
            normal = BatchNormalization(joined_real, gain, shift, mean, variance)
            y = QuantizeLinear(normal, y_scale, zero) }""",
        w=codes(I8, 3, 4, 3, 3),
        shift_codes=np.arange(-300, 400, 100, np.int32),
        gain=floats(7),
        mean=floats(7, seed=1),
        variance=1 + abs(floats(7, seed=2)),
        x_scale=1 / 32,
        w_scale=1 / 256,
        grown_scale=1 / 8,
        y_scale=1 / 16,
        zero=I8(-3),
    )
    feeds = {"x": codes(I8, 1, 4, 6, 6)}
    assert_close(qnn.compile(block).run(feeds), peer(block, feeds), atol=1)

    mixed = b"""func.func @main(%a: tensor<4xi8>, %b: tensor<4xi32>) -> tensor<8xi8> {
      %y = qnn.concat %a, %b {axis = 0} : (tensor<4xi8>, tensor<4xi32>) -> tensor<8xi8>
      return %y : tensor<8xi8>
    }"""
    with pytest.raises(qnn.QnnError, match=r"qnn\.concat(?=.*\bi8\b)(?=.*\bi32\b)"):
        qnn.compile(mixed)


def test_densenet_runs_with_each_concat_input_requantized(zoo):
    path = zoo("densenet121_qdq")
    first_block = [
        node.output[0] for node in onnx.load(path).graph.node if node.op_type == "Concat"
    ][5]
    feeds = dict(np.load(path.with_suffix(".npz")))
    report = verify(*import_for_feeds(path, feeds, outputs=[first_block]))
    assert report.passed, report.first_off


def integer_products(source, shapes=None):
    """For each matrix product of the compiled program, its nodes and whether it is on integers."""
    steps = steps_of(qnn.import_model(source, shapes))
    return [(set(step.nodes), step.integer) for step in steps if step.kind == "matmul"]


def test_batched_matmul_with_run_time_zero_points_is_integer():
    attention = model(
        """(float[n, 3, m, 16] a, float[n, 3, 16, m] b) => (int32[n, 3, m, m] y) {
            qa, sa, za = DynamicQuantizeLinear(a)
            qb, sb, zb = DynamicQuantizeLinear(b)
            y = MatMulInteger(qa, qb, za, zb) }"""
    )
    assert [is_integer for _, is_integer in integer_products(attention)] == [True]
    feeds = {"a": floats(2, 3, 19, 16) + 1, "b": floats(2, 3, 16, 19) - 1}
    assert_close(qnn.compile(attention).run(feeds), peer(attention, feeds))


@pytest.mark.parametrize("op", ["QLinearConv", "QLinearMatMul"])
def test_qlinear_parameters_may_be_graph_inputs(op):
    is_conv = op == "QLinearConv"
    values = {
        "x": codes(U8, 1, 3, 6, 6),
        "x_scale": np.float32(0.02),
        "x_zero": U8(121),
        "w": codes(I8, 4, 3, 3, 3) if is_conv else codes(I8, 6, 4),
        "w_scale": np.float32([0.01, 0.02, 0.005, 0.013]),
        "w_zero": I8(0),
        "y_scale": np.float32(0.11),
        "y_zero": U8(131),
    } | ({"bias": np.int32([100, -2000, 0, 3000])} if is_conv else {})
    types = {"float32": "float"}

    def fed(*names):
        shapes = {name: str(list(values[name].shape)).replace("[]", "") for name in names}
        dtypes = {name: str(values[name].dtype) for name in names}
        inputs = ", ".join(f"{types.get(dtypes[n], dtypes[n])}{shapes[n]} {n}" for n in names)
        graph = f"({inputs}) => (uint8[?, ?, ?, ?] y) {{ y = {op}({', '.join(values)}) }}"
        proto = model(graph, **{n: value for n, value in values.items() if n not in names})
        feeds = {name: np.asarray(values[name]) for name in names}
        assert_close(qnn.compile(proto).run(feeds), peer(proto, feeds), atol=1)
        return str(qnn.import_model(proto))

    constant_scales = fed(*(name for name in values if name in ("x", "w", "bias", "x_zero")))
    assert "qnn.requantize" in constant_scales
    assert "qnn.dequantize" not in constant_scales
    all_fed = fed(*values)
    assert "qnn.requantize" not in all_fed
    assert all_fed.index("qnn.dequantize") < all_fed.index("qnn.quantize")


def test_quantize_does_what_its_documentation_says():
    # saturate(round_half_even(x / 2) + 3), worked out by hand. NaN gives the zero point.
    table = [
        *[(-5, 1), (-3, 1), (-1, 3), (-0.0, 3), (1, 3), (3, 5), (5, 5), (7, 7)],
        *[(247, 127), (245, 125), (251, 127), (-261, -127), (-263, -128)],
        *[(5e9, 127), (-5e9, -128), (3e38, 127), (np.inf, 127), (-np.inf, -128), (np.nan, 3)],
    ]
    x, expected = np.float32([row[0] for row in table]), [row[1] for row in table]
    body = "=> (int8[19] y) { y = QuantizeLinear(x, scale, zero) }"
    fed = model(f"(float[19] x) {body}", scale=2.0, zero=I8(3))

    assert _reference.run(qnn.import_model(fed), {"x": x})["y"].tolist() == expected
    for target in runnable():
        assert qnn.compile(fed, target=target).run({"x": x})["y"].tolist() == expected, target
    folded_at_import = model(f"() {body}", x=x, scale=2.0, zero=I8(3))
    assert qnn.compile(folded_at_import).run({})["y"].tolist() == expected

    text = f"""func.func @main() -> tensor<19xi8> {{
      %x = qnn.constant dense<"0x{x.tobytes().hex()}"> : tensor<19xf32>
      %s = qnn.constant dense<2.0> : tensor<f32>
      %z = qnn.constant dense<3> : tensor<i8>
      %y = qnn.quantize %x, %s, %z : (tensor<19xf32>, tensor<f32>, tensor<i8>) -> tensor<19xi8>
      return %y : tensor<19xi8>
    }}"""
    folded_by_the_dialect = qnn.lower(qnn.import_model(text.encode()), to="fused")
    assert "qnn.quantize" not in str(folded_by_the_dialect)
    assert _reference.run(folded_by_the_dialect, {})["output0"].tolist() == expected
