"""Small ONNX models from their text form, and a second opinion on them."""

import copy

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

# Where each integer product takes its weights and their zero point.
WEIGHT_OPERANDS = {
    "ConvInteger": (1, 3),
    "DynamicQuantizeMatMul": (1, 3),
    "MatMulInteger": (1, 3),
    "MatMulIntegerToFloat": (1, 5),
    "QAttention": (1, 7),
    "QGemm": (3, 5),
    "QLinearConv": (3, 5),
    "QLinearMatMul": (3, 5),
}


def model(graph, opset=21, **initializers):
    """`graph` is ONNX text from the signature on. It may be followed by functions."""
    imports = f'["" : {opset}, "com.microsoft" : 1, "local" : 1]'
    proto = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {imports}> main {graph}")
    for name, value in initializers.items():
        is_float = not hasattr(value, "dtype") and np.asarray(value).dtype.kind == "f"
        array = np.asarray(value, np.float32 if is_float else None)
        proto.graph.initializer.append(numpy_helper.from_array(array, name))
    return proto


def with_unsigned_weights(original):
    """The same function, with 128 added to int8 weights and to their zero points.

    Without VNNI, ONNX Runtime saturates uint8 × int8 products. Its own remedy is an optimization,
    and reaches only constant weights.
    """
    proto = copy.deepcopy(original)
    graph = proto.graph
    signed = {x.name for x in graph.initializer if x.data_type == TensorProto.INT8}
    signed |= {x.name for x in graph.input if x.type.tensor_type.elem_type == TensorProto.INT8}
    nodes = []

    def add(op, *inputs, **attributes):
        nodes.append(helper.make_node(op, inputs, [f"unsigned/{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    for node in graph.node:
        operands = WEIGHT_OPERANDS.get(node.op_type)
        if operands and node.input[operands[0]] in signed and node.input[0] not in signed:
            node.input.extend([""] * (operands[1] + 1 - len(node.input)))
            for index in operands:
                shifted = add("Constant", value=numpy_helper.from_array(np.array(128, np.int32)))
                if name := node.input[index]:
                    shifted = add("Add", add("Cast", name, to=TensorProto.INT32), shifted)
                node.input[index] = add("Cast", shifted, to=TensorProto.UINT8)
        nodes.append(copy.deepcopy(node))
    del graph.node[:]
    graph.node.extend(nodes)
    return proto


def peer(proto, feeds):
    """ONNX Runtime's outputs, with its optimizations off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(
        with_unsigned_weights(proto).SerializeToString(), options
    )
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def assert_close(got, expected, atol=0.0):
    assert list(got) == list(expected)
    for name, array in expected.items():
        assert (got[name].dtype, got[name].shape) == (array.dtype, array.shape), name
        np.testing.assert_allclose(
            got[name].astype(float), array.astype(float), 0, atol, True, name
        )


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def codes(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng([seed, *shape]).integers(
        limits.min, limits.max, shape, dtype, True
    )
