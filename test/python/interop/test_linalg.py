"""linalg, tensor and arith ops against stock MLIR's own execution of them."""

import io

import numpy as np
import pytest

import qnn
from support import stock_mlir
from support.upstream_text import Function, parse, tensor

I8, I32, F32 = np.int8, np.int32, np.float32
SIZES = {
    "n": 2,
    "c": 5,
    "f": 3,
    "g": 2,
    "m": 2,
    "k": 19,
    "b": 2,
    "D": 2,
    "H": 3,
    "W": 4,
    "d": 2,
    "h": 2,
    "w": 3,
}

# The axes of the input, the weights and the output. Capitals are positions, and `dhw` the window.
QUANTIZED = {
    "conv_2d_nhwc_hwcf_q": ("nHWc", "hwcf", "nHWf"),
    "conv_2d_nhwc_fhwc_q": ("nHWc", "fhwc", "nHWf"),
    "conv_2d_nchw_fchw_q": ("ncHW", "fchw", "nfHW"),
    "conv_2d_ngchw_gfchw_q": ("ngcHW", "gfchw", "ngfHW"),
    "conv_2d_nhwgc_gfhwc_q": ("nHWgc", "gfhwc", "nHWgf"),
    "conv_3d_ndhwc_dhwcf_q": ("nDHWc", "dhwcf", "nDHWf"),
    "depthwise_conv_2d_nhwc_hwc_q": ("nHWc", "hwc", "nHWc"),
    "depthwise_conv_2d_nhwc_hwcm_q": ("nHWc", "hwcm", "nHWcm"),
    "quantized_matmul": ("fk", "kc", "fc"),
    "quantized_batch_matmul": ("bfk", "bkc", "bfc"),
}
PLAIN = {
    "conv_1d_ncw_fcw": ("ncW", "fcw", "nfW"),
    "conv_2d": ("HW", "hw", "HW"),
    "depthwise_conv_2d_nchw_chw": ("ncHW", "chw", "ncHW"),
    "matmul": ("fk", "kc", "fc"),
    "matvec": ("fk", "k", "f"),
    "dot": ("k", "k", ""),
    "batch_reduce_matmul": ("bfk", "bkc", "fc"),
    "pooling_nhwc_max": ("nHWc", "hw", "nHWc"),
    "pooling_nchw_sum": ("ncHW", "hw", "ncHW"),
}


def layer(f, name, axes, zero_points=(), dtype=I8):
    positions = [axis for axis in axes[0] if axis.isupper()]
    stride, dilation = ([1, 1], [1, 1]) if name == "conv_2d" else ([1, 1, 2], [2, 2, 1])
    stride, dilation = stride[-len(positions) :], dilation[-len(positions) :]
    shapes = [[SIZES[axis] for axis in operand] for operand in axes]
    for axis, step, gap in zip(positions, stride, dilation, strict=False):
        # linalg lets the input be larger than the output needs.
        shapes[0][axes[0].index(axis)] = SIZES[axis] * step + SIZES[axis.lower()] * gap
    operands = [f.input(f.integers(shapes[0]).astype(dtype))]
    operands += [f.constant(f.integers(shapes[1]), dtype), *zero_points]
    init = f.constant(f.integers(shapes[2]), I32 if dtype == I8 else dtype)
    steps = ", ".join(
        f"{key} = dense<{values}> : tensor<{len(values)}xi64>"
        for key, values in [("strides", stride), ("dilations", dilation)]
        if positions and name != "conv_2d"
    )
    ins = f"{', '.join(map(str, operands))} : {', '.join(x.type for x in operands)}"
    attributes = f"{{{steps}}}" if steps else ""
    text = f"linalg.{name} {attributes} ins({ins}) outs({init} : {init.type}) -> {init.type}"
    f.output(f.line(text, init.type))


def test_every_quantized_product_is_one_integer_op():
    f = Function()
    for name, axes in QUANTIZED.items():
        layer(f, name, axes, [f.scalar(-128, "i32"), f.scalar(7, "i32")])
    f.check_against(f.text)
    assert f.fused().count("zero_points") == len(QUANTIZED)


def test_zero_points_beyond_a_byte_or_known_only_at_run_time():
    f = Function()
    given = f.line(f"tensor.extract {f.input(I32(-1000))}[] : tensor<i32>", "i32")
    for name in ("conv_2d_nchw_fchw_q", "depthwise_conv_2d_nhwc_hwcm_q", "quantized_batch_matmul"):
        layer(f, name, QUANTIZED[name], [given, f.scalar(200, "i32")])
    f.check_against(f.text)


def test_plain_products_and_pooling():
    f = Function()
    for name, axes in PLAIN.items():
        layer(f, name, axes, dtype=F32)
        layer(f, name, axes)
    layer(f, "matmul", PLAIN["matmul"], dtype=I32)
    f.check_against(f.text)
    f.check_against(stock_mlir.optimize(f.text, "--linalg-generalize-named-ops"))


def test_scalar_ops():
    f = Function()
    a, b = (f.input(f.integers([200], I8, -4, 4) * I8(31)) for _ in range(2))
    counts = f.input(f.integers([200], I8, 1, 7))
    x, y = (f.input(f.random.choice(F32([np.nan, -2.5, 0.5, 3, 7]), 200)) for _ in range(2))
    flags = tensor([200], bool)
    for name in ["addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"]:
        f.output(f.op(f"arith.{name}", [a, b], a.type))
    for name in ["divsi", "divui", "remsi", "remui", "shli", "shrsi", "shrui"]:
        f.output(f.op(f"arith.{name}", [a, counts], a.type))
    for name in ["addf", "subf", "mulf", "divf", "maximumf", "minimumf", "maxnumf", "minnumf"]:
        f.output(f.op(f"arith.{name}", [x, y], x.type))
    # Each tensor of flags has one use, so that it fuses away: mlir-opt may be unable to store one.
    for name, operands, count in [("cmpi", [a, b], 10), ("cmpf", [x, y], 16)]:
        for number in range(count):
            holds = f.op(f"arith.{name}", operands, flags, predicate=number)
            f.output(f.op("arith.extui", [holds], a.type))
    for name, type_ in [("extsi", I32), ("extui", I32), ("sitofp", F32), ("uitofp", F32)]:
        for source in (a, f.op("arith.trunci", [a], flags)):
            f.output(f.op(f"arith.{name}", [source], tensor([200], type_)))
    f.output(f.op("arith.select", [f.op("arith.trunci", [a], flags), x, y], x.type))
    f.output(f.op("math.ctlz", [a], a.type))
    f.output(*(f.op(f"math.{name}", [x], x.type) for name in ("round", "roundeven", "rsqrt")))
    passes = ["--convert-elementwise-to-linalg", "--linalg-fuse-elementwise-ops"]
    f.check_against(stock_mlir.optimize(f.text, *passes))


def test_generics_and_views_with_open_sizes():
    text = """
    #all = affine_map<(i, j, k) -> (i, j, k)>
    func.func @main(%x: tensor<?x4x6xi32>) -> (tensor<4x?xi32>, tensor<?x3x2xi32>) {
      %c0 = arith.constant 0 : index
      %five = arith.constant 5 : i32
      %n = tensor.dim %x, %c0 : tensor<?x4x6xi32>
      %table = arith.constant dense<[3, -1, 4, 1, -5, 9]> : tensor<6xi32>
      %empty = tensor.empty(%n) : tensor<4x?xi32>
      %init = linalg.fill ins(%five : i32) outs(%empty : tensor<4x?xi32>) -> tensor<4x?xi32>
      %largest = linalg.generic {
          indexing_maps = [#all, affine_map<(i, j, k) -> (j, i)>],
          iterator_types = ["parallel", "parallel", "reduction"]}
          ins(%x : tensor<?x4x6xi32>) outs(%init : tensor<4x?xi32>) {
        ^bb0(%value: i32, %best: i32):
          %k = linalg.index 2 : index
          %weight = tensor.extract %table[%k] : tensor<6xi32>
          %term = arith.muli %value, %weight : i32
          %next = arith.maxsi %term, %best : i32
          linalg.yield %next : i32
      } -> tensor<4x?xi32>
      %padded = tensor.pad %x low[1, 0, 0] high[%n, 0, 0] {
        ^bb0(%i: index, %j: index, %k: index):
          tensor.yield %five : i32
      } : tensor<?x4x6xi32> to tensor<?x4x6xi32>
      %flat = tensor.collapse_shape %padded [[0], [1, 2]] : tensor<?x4x6xi32> into tensor<?x24xi32>
      %m = tensor.dim %flat, %c0 : tensor<?x24xi32>
      %part = tensor.extract_slice %flat[0, 1] [%m, 6] [1, 4] : tensor<?x24xi32> to tensor<?x6xi32>
      %split = tensor.expand_shape %part [[0], [1, 2]] output_shape [%m, 3, 2]
          : tensor<?x6xi32> into tensor<?x3x2xi32>
      return %largest, %split : tensor<4x?xi32>, tensor<?x3x2xi32>
    }
    """
    x = Function().integers([3, 4, 6], I32, -3, 3)
    largest, split = qnn.compile(text.encode()).run({"input0": x}).values()
    assert largest.tolist() == (x * [3, -1, 4, 1, -5, 9]).max(-1, initial=5).T.tolist()
    padded = np.pad(x, [(1, 3), (0, 0), (0, 0)], constant_values=5)
    assert split.tolist() == padded.reshape(7, 24)[:, 1::4].reshape(7, 3, 2).tolist()


def test_calls_insertions_and_softmax_from_text_and_bytecode():
    text = """
    func.func private @unused(tensor<*xf32>)
    func.func private @soft(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
      %y = linalg.softmax dimension(1) ins(%x : tensor<?x2xf32>) outs(%x : tensor<?x2xf32>)
          -> tensor<?x2xf32>
      return %y : tensor<?x2xf32>
    }
    func.func @main(%x: tensor<?x2xf32>, %z: tensor<3x4x5xf32>, %p: tensor<2x2xf32>)
        -> (tensor<?x2xf32>, tensor<3x4x5xf32>) {
      %once = call @soft(%x) : (tensor<?x2xf32>) -> tensor<?x2xf32>
      %twice = call @soft(%once) : (tensor<?x2xf32>) -> tensor<?x2xf32>
      %y = tensor.insert_slice %p into %z[1, 0, 2] [1, 2, 2] [1, 1, 1]
          : tensor<2x2xf32> into tensor<3x4x5xf32>
      return %twice, %y : tensor<?x2xf32>, tensor<3x4x5xf32>
    }
    """
    x, z = F32([[0, 1], [100, 98]]), np.arange(60, dtype=F32).reshape(3, 4, 5)
    soft, placed, bytecode = x, z.copy(), io.BytesIO()
    for _ in range(2):
        soft = 1 / (1 + np.exp(soft[:, ::-1] - soft))
    placed[1, :2, 2:4] = x
    parse(text).operation.write_bytecode(bytecode)
    for source in (text.encode("utf-8-sig"), bytecode.getvalue()):
        results = qnn.compile(source).run({"input0": x, "input1": z, "input2": x})
        np.testing.assert_allclose(results["output0"], soft, 1e-6)
        np.testing.assert_array_equal(results["output1"], placed)
    with pytest.raises(qnn.QnnError, match="bytecode is damaged"):
        qnn.compile(bytecode.getvalue()[:-9])
    with pytest.raises(qnn.QnnError, match="'main' is called"):
        qnn.compile(b"func.func @main() { call @main() : () -> () return }")


def test_an_unsupported_op_is_named():
    f = Function()
    f.output(f.op("math.atan", [f.input(F32([1]))], tensor([1], F32)))
    with pytest.raises(qnn.QnnError, match=r"line 2.*'math.atan'.*not supported"):
        f.run()
