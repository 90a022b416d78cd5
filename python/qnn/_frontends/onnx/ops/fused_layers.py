"""Products with their activation, and layers with channels last, as ONNX Runtime saves them."""

from collections.abc import Mapping
from dataclasses import replace

from onnx import helper

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor, special
from qnn._frontends.onnx.checks import check_rank, check_shape, real
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.ops import activations, pools, products
from qnn._frontends.onnx.registry import CHANNELS_LAST, MICROSOFT, find_converter, onnx_op
from qnn._frontends.onnx.windows import read_runtime_window
from qnn._support.errors import QnnError

# The attributes of each activation, in the order that `activation_params` lists them.
_PARAMETERS = {
    "Celu": ("alpha",),
    "Clip": ("min", "max"),
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "HardSwish": ("alpha", "beta"),
    "LeakyRelu": ("alpha",),
    "ParametricSoftplus": ("alpha", "beta"),
    "Relu": (),
    "ScaledTanh": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
    "Sigmoid": (),
    "Softplus": (),
    "Softsign": (),
    "Tanh": (),
    "ThresholdedRelu": ("alpha",),
}
_OPSET_OF_ATTRIBUTES = 10  # the last in which Clip has them


def _activate(node: Node, x: Tensor, parameters: Mapping[str, float]) -> Tensor:
    kind = node.choice("activation", ["", *_PARAMETERS])
    if not kind:
        return x
    attributes = {name: helper.make_attribute(name, value) for name, value in parameters.items()}
    converter = find_converter("", kind, _OPSET_OF_ATTRIBUTES)
    assert converter is not None
    (y,) = converter(replace(node, op_type=kind, attributes=attributes), [x])
    assert isinstance(y, Tensor)
    return y


def _activate_by_list(node: Node, x: Tensor) -> Tensor:
    kind, values = node.string("activation", ""), node.floats("activation_params", None) or []
    names = _PARAMETERS.get(kind, ())
    if names and kind != "HardSwish" and len(values) != len(names):
        raise QnnError(f"{kind} needs {len(names)} activation_params, got {values}")
    return _activate(node, x, dict(zip(names, values, strict=False)))


def _activate_by_names(node: Node, x: Tensor) -> Tensor:
    given = [name for name in ("alpha", "beta", "gamma") if node.has(f"activation_{name}")]
    return _activate(node, x, {name: node.float(f"activation_{name}") for name in given})


@onnx_op("ScaledTanh", note="ONNX Runtime's own")
def scaled_tanh(node: Node, x: Tensor) -> Tensor:
    return (g.tanh(real(x) * node.float("beta")) * node.float("alpha")).cast(x.dtype)


@onnx_op("ParametricSoftplus", note="ONNX Runtime's own")
def parametric_softplus(node: Node, x: Tensor) -> Tensor:
    return (special.softplus(real(x) * node.float("beta")) * node.float("alpha")).cast(x.dtype)


@onnx_op("Affine", note="ONNX Runtime's own")
def affine(node: Node, x: Tensor) -> Tensor:
    return (real(x) * node.float("alpha", 1.0) + node.float("beta", 0.0)).cast(x.dtype)


@onnx_op("ImageScaler", note="ONNX Runtime's own")
def image_scaler(node: Node, x: Tensor) -> Tensor:
    check_rank(x, "the input", 4, 4)
    bias = node.builder.constant(node.floats("bias"), real(x).dtype)
    check_shape(bias, (x.shape[1],), "the bias")
    return (real(x) * node.float("scale", 1.0) + bias[:, None, None]).cast(x.dtype)


@onnx_op("FusedConv", "NhwcFusedConv", domain=MICROSOFT)
def fused_conv(
    node: Node, x: Tensor, w: Tensor, bias: Tensor | None, addend: Tensor | None
) -> Tensor:
    check_rank(x, "the input", 3)
    is_last = node.op_type == "NhwcFusedConv"
    y = products.conv(node, real(g.channels_first(x) if is_last else x), w, bias)
    y = g.channels_last(y) if is_last else y
    if addend is not None:
        check_shape(addend, y.shape, "Z")
        y = y + real(addend)
    return _activate_by_list(node, y).cast(x.dtype)


@onnx_op("FusedGemm", domain=MICROSOFT)
def fused_gemm(node: Node, a: Tensor, b: Tensor, c: Tensor | None) -> Tensor:
    return _activate_by_names(node, products.gemm(node, real(a), b, c)).cast(a.dtype)


@onnx_op("FusedMatMulActivation", domain=MICROSOFT)
def fused_matmul_activation(node: Node, a: Tensor, b: Tensor) -> Tensor:
    y = products.fused_matmul(node, real(a), b)
    if node.string("activation") == "Softmax":
        return g.softmax(y, node.int("activation_axis", -1)).cast(a.dtype)
    return _activate_by_names(node, y).cast(a.dtype)


@onnx_op("GemmFastGelu", domain=MICROSOFT)
def gemm_fast_gelu(node: Node, x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
    gelu = replace(node, op_type="FastGelu")
    return activations.gelu_with_bias(gelu, real(x) @ real(w), bias).cast(x.dtype)


@onnx_op("NhwcMaxPool", domain=MICROSOFT)
@onnx_op("MaxPool", domain=CHANNELS_LAST)
def max_pool_with_channels_last(node: Node, x: Tensor) -> Tensor:
    check_rank(x, "the input", 3)
    x, window = read_runtime_window(node, x)
    return window.pool("max", x)


@onnx_op("AveragePool", "GlobalAveragePool", domain=CHANNELS_LAST)
def average_pool_with_channels_last(node: Node, x: Tensor) -> Tensor:
    check_rank(x, "the input", 3)
    average = pools.average_pool if node.op_type == "AveragePool" else pools.global_average_pool
    return g.channels_last(average(node, g.channels_first(x)))
