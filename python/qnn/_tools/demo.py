"""A small quantized image classifier with seeded random weights, as an ONNX model in QDQ form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import TensorProto, helper, numpy_helper

INPUT_SHAPE = (1, 3, 64, 64)
CLASSES = 10

# The weights are drawn so as to keep activations near unit variance, which this scale covers.
_SCALE = np.float32(1 / 16)


class _Network:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def node(
        self, op: str, name: str, inputs: Sequence[str | npt.ArrayLike], **attributes: Any
    ) -> str:
        """Adds a node whose output has its name. Inputs that are not names are constants."""
        names = [x if isinstance(x, str) else f"{name}.{i}" for i, x in enumerate(inputs)]
        self.constants += [
            numpy_helper.from_array(np.asarray(x), input_name)
            for x, input_name in zip(inputs, names, strict=True)
            if not isinstance(x, str)
        ]
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        return name

    def quantized(self, x: str, zero_point: int = 0) -> str:
        parameters: list[npt.ArrayLike] = [_SCALE, np.uint8(zero_point)]
        codes = self.node("QuantizeLinear", f"{x}/quantize", [x, *parameters])
        return self.node("DequantizeLinear", f"{x}/dequantize", [codes, *parameters])

    def relu(self, x: str) -> str:
        return self.quantized(self.node("Relu", f"{x}/relu", [x]))

    def weights_and_bias(self, name: str, *shape: int) -> list[str]:
        """Per-channel int8 weights, and an int32 bias in the scale of their products."""
        real = self.random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        scale = np.abs(real).max(axis=tuple(range(1, len(shape))), keepdims=True) / 127
        codes = np.rint(real / scale).astype(np.int8)
        scales = scale.ravel().astype(np.float32)
        bias = self.random.integers(-500, 500, shape[0], np.int32)
        return [
            self.node("DequantizeLinear", f"{name}/weights", [codes, scales], axis=0),
            self.node("DequantizeLinear", f"{name}/bias", [bias, scales * _SCALE], axis=0),
        ]

    def conv(
        self, name: str, x: str, channels: tuple[int, int], size: int, stride: int, groups: int = 1
    ) -> str:
        parameters = self.weights_and_bias(name, channels[1], channels[0] // groups, size, size)
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": groups}
        return self.node("Conv", name, [x, *parameters], **window)


def build_model() -> onnx.ModelProto:
    net = _Network()
    x = net.relu(net.conv("stem", net.quantized("image", 128), (3, 32), 3, 2))
    y = net.relu(net.conv("residual1", x, (32, 32), 3, 1))
    y = net.quantized(net.conv("residual2", y, (32, 32), 3, 1), 128)
    x = net.relu(net.node("Add", "skip", [x, y]))
    x = net.relu(net.conv("depthwise", x, (32, 32), 3, 2, groups=32))
    x = net.relu(net.conv("pointwise", x, (32, 64), 1, 1))
    x = net.quantized(net.node("Flatten", "features", [net.node("GlobalAveragePool", "pool", [x])]))
    head = net.weights_and_bias("classifier", CLASSES, 64)
    x = net.quantized(net.node("Gemm", "classifier", [x, *head], transB=1), 128)
    net.node("Softmax", "probabilities", [x])

    graph = helper.make_graph(
        net.nodes,
        "demo",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, INPUT_SHAPE)],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, (1, CLASSES))],
        net.constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)


def sample_feeds() -> dict[str, npt.NDArray[np.float32]]:
    return {"image": np.random.default_rng(1).standard_normal(INPUT_SHAPE, np.float32)}
