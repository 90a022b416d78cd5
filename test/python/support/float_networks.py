"""Small float ONNX networks for the tests of quantize and explain, and ways to look at results."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

import qnn

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


class Network:
    """A node named `n` writes the tensor `n.out` and reads the constants `n.1`, `n.2`, ..."""

    def __init__(self, shape=(1, 4, 10, 10), opset=17):
        self.random = np.random.default_rng(0)
        self.inputs = {"x": shape}
        self.opset = opset
        self.nodes, self.constants = [], {}

    def normal(self, *shape, deviation=1.0):
        return self.random.normal(0, deviation, shape).astype(np.float32)

    def op(self, op_type, name, *operands, **attributes):
        names = []
        for index, operand in enumerate(operands):
            names.append(operand if isinstance(operand, str) else f"{name}.{index}")
            if not isinstance(operand, str):
                self.constants[names[-1]] = np.asarray(operand)
        self.nodes.append(helper.make_node(op_type, names, [f"{name}.out"], name, **attributes))
        return f"{name}.out"

    def conv(self, name, x, inputs, outputs, size=3, group=1, **attributes):
        deviation = (2 / (inputs // group * size**2)) ** 0.5
        weights = self.normal(outputs, inputs // group, size, size, deviation=deviation)
        bias = self.normal(outputs, deviation=0.2)
        attributes = attributes or {"pads": [size // 2] * 4}
        return self.op("Conv", name, x, weights, bias, group=group, **attributes)

    def norm(self, name, x, channels):
        gain, variance = self.random.uniform(0.5, 1.5, (2, channels)).astype(np.float32)
        shift, mean = self.normal(2, channels, deviation=0.3)
        return self.op("BatchNormalization", name, x, gain, shift, mean, variance)

    def linear(self, name, x, inputs, outputs):
        y = self.op("MatMul", name, x, self.normal(inputs, outputs, deviation=inputs**-0.5))
        return self.op("Add", f"{name}_bias", self.normal(outputs, deviation=0.2), y)

    def model(self, *outputs):
        graph = helper.make_graph(
            self.nodes,
            "network",
            [
                helper.make_tensor_value_info(n, TensorProto.FLOAT, s)
                for n, s in self.inputs.items()
            ],
            [onnx.ValueInfoProto(name=name) for name in outputs or self.nodes[-1].output],
            [numpy_helper.from_array(array, name) for name, array in self.constants.items()],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        return onnx.shape_inference.infer_shapes(model)


def residual_network(batch=1):
    net = Network((batch, 4, 10, 10))
    x = net.op("Relu", "stem_relu", net.norm("stem_norm", net.conv("stem", "x", 4, 8), 8))
    x = net.op("MaxPool", "pool", x, kernel_shape=[2, 2], strides=[2, 2])
    y = net.op("Clip", "first_clip", net.conv("first", x, 8, 8), np.float32(0), np.float32(6))
    x = net.op("Relu", "sum_relu", net.op("Add", "sum", net.conv("second", y, 8, 8), x))
    x = net.op(
        "Flatten", "flat", net.op("GlobalAveragePool", "mean", net.conv("last", x, 8, 16, 1))
    )
    net.op("Gemm", "head", x, net.normal(10, 16, deviation=0.25), net.normal(10), transB=1)
    return net


def attention_network():
    net = Network(("batch", "length", 16))
    query, key, value = (net.linear(name, "x", 16, 16) for name in ("query", "key", "value"))
    scores = net.op("MatMul", "scores", query, net.op("Transpose", "turn", key, perm=[0, 2, 1]))
    weights = net.op("Softmax", "softmax", net.op("Div", "scale", scores, np.float32(4)))
    x = net.op("Add", "sum", "x", net.op("MatMul", "mix", weights, value))
    x = net.op("LayerNormalization", "norm", x, np.ones(16, np.float32))
    net.linear("head", x, 16, 8)
    return net


def samples(count=8, shape=(1, 4, 10, 10), seed=1):
    random = np.random.default_rng(seed)
    return [{"x": random.standard_normal(shape, np.float32)} for _ in range(count)]


def ort_outputs(model, feeds, optimized=False):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimized:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return np.concatenate([session.run(None, each)[0].ravel() for each in feeds])


def distance(actual, expected):
    return np.linalg.norm(np.ravel(actual) - np.ravel(expected)) / np.linalg.norm(expected)


def error(quantized, original, feeds):
    return distance(ort_outputs(quantized, feeds), ort_outputs(original, feeds))


def float_products_in_qnn(model):
    """The lines of the fused IR that multiply in float."""
    lines = str(qnn.lower(qnn.import_model(model), to="fused")).splitlines()
    products = [line for line in lines if "qnn.conv " in line or "qnn.matmul " in line]
    assert products
    return [line for line in products if "zero_points" not in line]


class Inspector:
    def __init__(self, model):
        self.nodes = {node.name: node for node in model.graph.node}
        self.producers = {name: node for node in model.graph.node for name in node.output}
        self.constants = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
        self.types = [node.op_type for node in model.graph.node]

    def is_coded(self, node, index=0):
        producer = self.producers.get(self.nodes[node].input[index])
        return producer is not None and producer.op_type == "DequantizeLinear"

    def coding(self, node, index=0):
        """The codes (if constant), scale and zero point of one of a node's operands."""
        assert self.is_coded(node, index)
        return [self.constants.get(n) for n in self.producers[self.nodes[node].input[index]].input]

    def float_products(self):
        products = [name for name, node in self.nodes.items() if node.op_type in PRODUCTS]
        return [n for n in products if not (self.is_coded(n, 0) and self.is_coded(n, 1))]
