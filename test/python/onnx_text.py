"""Small ONNX models from their text form, and a second opinion on them."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper


def model(graph, opset=21, **initializers):
    """`graph` is ONNX text from the signature on. It may be followed by functions."""
    imports = f'["" : {opset}, "com.microsoft" : 1, "local" : 1]'
    proto = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {imports}> main {graph}")
    for name, value in initializers.items():
        is_float = not hasattr(value, "dtype") and np.asarray(value).dtype.kind == "f"
        array = np.asarray(value, np.float32 if is_float else None)
        proto.graph.initializer.append(numpy_helper.from_array(array, name))
    return proto


def peer(proto, feeds):
    """ONNX Runtime's outputs, with its optimizations off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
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
