"""`qnn verify` and `qnn demo`. Faults are planted in the IR on its way into the compiler."""

import numpy as np
import onnx
import pytest

import qnn
from qnn import _reference
from qnn._api.compile import compile_model
from qnn._cli import main
from qnn._ir import reading
from qnn._ir.native import ir
from qnn._tools import demo, segments, verify
from support import onnx_text

# Four layers. The second is all integers, and reads a size that no argument could have.
MODEL = """
!rows = tensor<?x8xf32, affine_map<()[s0] -> (s0, 8)>>
!flat = tensor<?xf32, affine_map<()[s0] -> (s0 * 8)>>
!codes = tensor<?xi8, affine_map<()[s0] -> (s0 * 8)>>
!dynamic = tensor<?xui8, affine_map<()[s0] -> (s0 * 8)>>
func.func @main(%x: !rows {qnn.name = "value0"}) -> (!flat {qnn.name = "y"})
    attributes {qnn.symbols = ["rows"]} {
  %zero = qnn.constant dense<0> : tensor<i8>
  %step = qnn.constant dense<3.125e-2> : tensor<f32>
  %half = qnn.constant dense<0.5> : tensor<f32>
  %shift = qnn.constant dense<11> : tensor<i8>
  %gain = qnn.constant dense<3.0> : tensor<f32>
  %offset = qnn.constant dense<7.0> : tensor<f32>
  %0 = qnn.reshape %x : (!rows) -> !flat loc("flatten")
  %1 = qnn.quantize %0, %step, %zero : (!flat, tensor<f32>, tensor<i8>) -> !codes loc("first")
  %2 = qnn.requantize float_even %1, %half, %zero, %shift
      : (!codes, tensor<f32>, tensor<i8>, tensor<i8>) -> !codes loc("second")
  %3 = qnn.dequantize %2, %step, %zero : (!codes, tensor<f32>, tensor<i8>) -> !flat loc("real")
  %4 = qnn.mul %3, %gain : (!flat, tensor<f32>) -> !flat loc("amplify")
  %5:3 = qnn.dynamic_quantize %4 : (!flat) -> (!dynamic, tensor<f32>, tensor<ui8>) loc("third")
  %6 = qnn.dequantize %5#0, %5#1, %5#2 : (!dynamic, tensor<f32>, tensor<ui8>) -> !flat loc("back")
  %7 = qnn.add %6, %offset : (!flat, tensor<f32>) -> !flat loc("last")
  return %7 : !flat
}
"""
FEEDS = {"value0": np.random.default_rng(0).standard_normal((5, 8), np.float32)}


@pytest.fixture
def module():
    return ir.Module.parse(MODEL, ir.Context())


@pytest.fixture
def plant(monkeypatch):
    """Makes the compiler miscompile a constant, in the modules that `when` accepts."""

    def plant(old, new, when=lambda function: True):
        def miscompile(module, **options):
            text = module.operation.get_asm(enable_debug_info=True)
            assert old in text
            if when(reading.main_function(module)):
                text = text.replace(old, new)
            return compile_model(ir.Module.parse(text, ir.Context()), **options)

        monkeypatch.setattr(verify, "compile_model", miscompile)

    return plant


def test_layers_end_at_quantizations_and_outputs(module):
    assert [layer.nodes for layer in segments.find_segments(module)] == [
        ["flatten", "first"],
        ["second"],
        ["real", "amplify", "third"],
        ["back", "last"],
    ]


def test_a_product_that_is_rounded_to_16_bits_ends_a_layer():
    """Else each rounding that falls the other way would grow through all later layers."""
    text = (
        "(float16[3, 8] x) => (float16[3, 8] y) { a = Gemm(x, w, b) r = Relu(a) y = MatMul(r, w) }"
    )
    w, b, x = (onnx_text.floats(*shape).astype(np.float16) for shape in [(8, 8), (8,), (3, 8)])
    halves = qnn.import_model(onnx_text.model(text, w=w, b=b))
    layers = segments.find_segments(halves)
    assert [(layer.nodes, layer.restarts) for layer in layers] == [
        (["a"], True),
        (["r", "y"], True),
    ]
    assert verify.verify(halves, {"x": x}, threads=1).passed


def test_a_restarted_value_is_read_from_its_input(module):
    first, second = (layer.values[0] for layer in segments.find_segments(module)[:2])
    before = str(module)
    cut = segments.rewire(module, {"first": first, "second": second}, {"codes": first})
    assert cut.operation.verify()
    assert str(module) == before
    feeds = {"value0": np.ones((1, 8), np.float32), "codes": np.full(8, 10, np.int8)}
    results = _reference.run(cut, feeds)
    assert results["first"].tolist() == [32] * 8
    assert results["second"].tolist() == [16] * 8


def test_a_sound_model_passes(module):
    report = verify.verify(module, FEEDS)
    assert report.passed
    assert [layer.elements for layer in report.layers] == [40] * 4


@pytest.mark.parametrize(
    ("old", "new", "layer", "complaint"),
    [
        ("dense<11>", "dense<12>", "second", "element [0] is 30, but the reference has 29"),
        ("dense<3.000000e+00>", "dense<3.01>", "third", "the scale is"),
        ("dense<7.000000e+00>", "dense<7.01>", "last", "but the reference has"),
        ("dense<7.000000e+00>", "dense<0x7FC00000>", "last", "is nan"),
    ],
)
def test_a_planted_fault_is_blamed_on_its_layer_alone(module, plant, old, new, layer, complaint):
    plant(old, new)
    report = verify.verify(module, FEEDS)
    assert [check.name for check in report.layers if not check.passed] == [layer]
    assert complaint in report.first_off.worst
    assert not report.passed


@pytest.mark.parametrize("most_outputs", [3, 100])
def test_a_fault_that_needs_fused_layers_is_found(module, plant, most_outputs):
    def fused(function):
        return (
            len(reading.inputs_of(function)) == 1
            and len(reading.outputs_of(function)) <= most_outputs
        )

    plant("dense<11>", "dense<12>", when=fused)
    report = verify.verify(module, FEEDS)
    assert report.first_off is None
    assert report.fused_differently == "second"
    assert not report.passed


def test_steps_between_float_codes():
    got, want = (np.array(x, reading.DTYPES["f4E2M1FN"]) for x in ([6, 0.5, -0.0], [3, -0.5, 0]))
    assert verify._steps(got, want).tolist() == [2, 2, 0]


def test_the_command_names_the_layer_that_is_off(tmp_path, capsys, plant):
    path = tmp_path / "demo.onnx"
    onnx.save(demo.build_model(), path)
    # Every ReLU keeps the wrong side of zero.
    plant("elementwise max", "elementwise min")
    assert main(["verify", str(path), "--layers"]) == 1
    printed = capsys.readouterr()
    assert "The first ends at 'stem/relu/quantize'" in printed.err
    assert printed.out.startswith("ok ")


def test_the_command_takes_inputs(tmp_path, capsys):
    (tmp_path / "model.mlir").write_text(MODEL)
    np.savez(tmp_path / "in.npz", **FEEDS)
    assert main(["verify", str(tmp_path / "model.mlir"), "--inputs", str(tmp_path / "in.npz")]) == 0
    assert "All 4 layers match" in capsys.readouterr().out

    np.savez(tmp_path / "in.npz", one=FEEDS["value0"], other=FEEDS["value0"])
    assert main(["verify", str(tmp_path / "model.mlir"), "--inputs", str(tmp_path / "in.npz")]) == 1
    assert "value0" in capsys.readouterr().err


@pytest.mark.parametrize(("flags", "codes"), [([], "32"), (["--shape", "a=?x5"], "5")])
def test_the_command_chooses_open_sizes(tmp_path, capsys, flags, codes):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13]>
        g (float[n, t] a, float[n, t] b) => (uint8[n, t] y) <float scale = {0.1}> {
            sum = Add(a, b)
            y = QuantizeLinear(sum, scale)
        }""")
    onnx.save(model, tmp_path / "open.onnx")
    assert main(["verify", str(tmp_path / "open.onnx"), *flags]) == 0
    assert f"0 of {codes}." in capsys.readouterr().out


def test_demo(tmp_path, capsys):
    assert main(["demo", "--save", str(tmp_path / "demo.onnx")]) == 0
    printed = capsys.readouterr().out
    assert "All 10 layers match" in printed
    assert "One call takes" in printed
    onnx.checker.check_model(tmp_path / "demo.onnx", full_check=True)
