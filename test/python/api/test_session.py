"""`import qnn as ort`. Most tests run on ONNX Runtime too, to show that they expect its ways."""

import inspect
import json
import pickle
import queue
import types
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import qnn
import qnn.backend
from qnn._ir.reading import DTYPES
from support import models
from support.onnx_text import model
from support.processes import TESTS, run_python
from support.tflite_cases import model as tflite

X = np.float32([[1, 2], [3, 4]])
W = np.float32([10, 20])
SHIFT = model("(float[n, 2] x) => (float[n, 2] y, float[n, 2] z) { y = Add(x, w) z = Neg(x) }", w=W)
REPEATS = model(
    "(float[n, 2] x) => (float[n, 2] y, float[n, 2] y, float[n, 2] z) { y = Neg(x) z = Add(x, x) }"
)


@pytest.fixture(params=[qnn, onnxruntime], ids=["qnn", "onnxruntime"])
def ort(request):
    return request.param


def opened(ort, proto, options=None, **keywords):
    return ort.InferenceSession(proto.SerializeToString(), options, **keywords)


def described(session):
    meta = session.get_modelmeta()
    lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return (
        [[(x.name, x.type, x.shape) for x in arguments] for arguments in lists],
        {name: getattr(meta, name) for name in dir(onnxruntime.ModelMetadata) if name[0] != "_"},
        session.get_providers(),
        session.get_provider_options(),
    )


def annotated(proto):
    proto.producer_name, proto.domain, proto.model_version = "maker", "org.example", 7
    proto.doc_string, proto.graph.doc_string = "about the model", "about the graph"
    onnx.helper.set_model_props(proto, {"character": 'a\n猫\n"\\', "version": "", "a b": "c"})
    return proto


@pytest.mark.parametrize(
    "proto",
    [
        models.embedding(),
        annotated(models.biased()),
        annotated(models.reshaped()),
        REPEATS,
        model("(float[?, n, ?] x) => (float[?, ?, ?] y) { y = Neg(x) }"),
        model('(float["?", 3] x) => (float[rows, 3] y) { y = Neg(x) }'),
        model("(float[a] x, float[b] z) => (float[?] y) { y = Concat<axis = 0>(x, z) }"),
        model("(float[a] x, float[b] z) => (float[total] y) { y = Concat<axis = 0>(x, z) }"),
    ],
)
def test_a_model_is_described_as_by_onnx_runtime(proto):
    ours, expected = opened(qnn, proto), described(opened(onnxruntime, proto))
    assert described(ours) == described(pickle.loads(pickle.dumps(ours))) == expected


def test_the_description_survives_files_and_the_cache(tmp_path):
    proto = annotated(models.biased())
    proto.graph.output.append(proto.graph.output[0])
    opened(qnn, proto).model.save(tmp_path / "m.qnn")
    qnn.load(tmp_path / "m.qnn").save(tmp_path / "again.qnn")
    (tmp_path / "m.mlir").write_text(str(qnn.import_model(proto)))
    expected = described(opened(onnxruntime, proto))
    for source in (proto, tmp_path / "again.qnn", tmp_path / "m.mlir"):
        assert described(qnn.InferenceSession(source, types.SimpleNamespace())) == expected
    pinned = qnn.InferenceSession(tmp_path / "m.mlir", shapes={"x": (1, 2)})
    assert described(pinned)[1] == expected[1]


def test_outputs_come_in_the_order_asked_for(ort):
    session = opened(ort, SHIFT, providers=["CPUExecutionProvider"], disabled_optimizers=[])
    y, z = X + W, -X
    for names, expected in [(None, [y, z]), ([], [y, z]), (["z"], [z]), (["z", "y"], [z, y])]:
        np.testing.assert_equal(session.run(names, input_feed={"x": X}), expected)
    with pytest.raises(Exception, match="nowhere"):
        session.run(["nowhere"], {"x": X})


def test_an_output_that_is_listed_twice_keeps_both_positions(ort):
    np.testing.assert_equal(opened(ort, REPEATS).run(None, {"x": X}), [-X, -X, 2 * X])


def test_repeated_outputs_in_the_backend_in_variants_and_in_a_cut():
    np.testing.assert_equal(list(qnn.backend.run_model(REPEATS, [X])), [-X, -X, 2 * X])
    assert len(qnn.backend.prepare(REPEATS, outputs=["z"]).run([X])) == 1
    unranked = models.dense(shape="")
    unranked.graph.output.append(unranked.graph.output[0])
    first, second = opened(qnn, unranked).run(None, models.dense_feeds(3))
    assert np.array_equal(first, second) and not np.shares_memory(first, second)


def test_repeated_outputs_of_a_tflite_model(require_module):
    require_module("ai_edge_litert")
    lite = tflite.Model()
    x = lite.input(np.float32, X.shape)
    y, z = (lite.op(kind, [x], lite.like(x)) for kind in ("NEG", "SQUARE"))
    lite.graph.outputs = [y.index, y.index, z.index]
    session = qnn.InferenceSession(lite.to_bytes())
    np.testing.assert_equal(session.run(None, {session.get_inputs()[0].name: X}), [-X, -X, X * X])


@pytest.mark.parametrize("pinned", [False, True])
def test_repeated_outputs_of_an_mxnet_model(tmp_path, pinned):
    samples = TESTS / "support/mxnet_models"
    symbol = json.loads((samples / "clipped-symbol.json").read_text())
    symbol["heads"] *= 2
    (tmp_path / "m-symbol.json").write_text(json.dumps(symbol))
    (tmp_path / "m-0000.params").symlink_to(samples / "clipped-0000.params")
    data = np.load(samples / "clipped.npz")["in:data"]
    shapes = {"data": data.shape} if pinned else None
    session = qnn.InferenceSession(tmp_path / "m-symbol.json", shapes=shapes)
    first, second = session.run(None, {"data": data})
    assert np.array_equal(first, second)


def test_options_have_onnx_runtimes_attributes_and_defaults():
    for name in ("SessionOptions", "RunOptions"):
        ours, theirs = getattr(qnn, name)(), getattr(onnxruntime, name)()
        for key, value in inspect.getmembers(theirs, lambda value: not callable(value)):
            if key[0] != "_":
                assert getattr(ours, key) == getattr(value, "value", value), key
        with pytest.raises(AttributeError):
            ours.intra_op_threads = 1
    for name in ("GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"):
        members = getattr(onnxruntime, name).__members__
        assert getattr(qnn, name).__members__ == {key: int(x) for key, x in members.items()}


def test_threads_and_entries(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    with pytest.raises(RuntimeError, match="absent"):
        options.get_session_config_entry("absent")
    session = opened(qnn, SHIFT, options)
    assert session.get_session_options().intra_op_num_threads == 3
    assert pickle.loads(pickle.dumps(session)).model.threads == 3


def test_the_cpu_stands_in_for_other_providers(ort):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = opened(ort, SHIFT, providers=[("CUDAExecutionProvider", {"device_id": 0})])
    session.set_providers(["CPUExecutionProvider"], [{}])
    assert session.get_providers() == ["CPUExecutionProvider"] == ort.get_available_providers()[-1:]
    assert ort.get_device() == "CPU"


def test_added_initializers_replace_the_models_and_enter_the_cache_key(ort):
    for w in ([1, 2], [3, 4]):
        options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.float32(w))
        options.add_initializer("w", value)
        options.add_initializer("of another model", value)
        assert np.array_equal(opened(ort, SHIFT, options).run(["y"], {"x": X})[0], X + w)
    assert np.array_equal(opened(ort, SHIFT).run(["y"], {"x": X})[0], X + W)


def test_external_initializers_stand_in_for_a_missing_file(ort, tmp_path):
    path, options = tmp_path / "m.onnx", ort.SessionOptions()
    onnx.save(models.dense(), path, save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    value = ort.OrtValue.ortvalue_from_numpy(np.eye(64, dtype=np.int8))
    options.add_external_initializers(["w"], [value])
    feeds = models.dense_feeds(2)
    assert np.array_equal(ort.InferenceSession(path, options).run(None, feeds)[0], feeds["x"])


def test_added_initializers_reach_variants_and_leave_the_callers_model_alone():
    proto, options, w = models.dense(shape=""), qnn.SessionOptions(), models.weights(seed=1)
    options.add_initializer("w", qnn.OrtValue.ortvalue_from_numpy(w))
    session = qnn.InferenceSession(proto, options)
    w[...] = 0
    models.check_dense(session.model, seed=1)
    assert proto == models.dense(shape="")


def test_free_dimensions_are_overridden(ort):
    proto = model("(float[n, m] x) => (float[n, m] y) { y = Neg(x) }")
    proto.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_FEATURE"
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("n", 5)
    options.add_free_dimension_override_by_denotation("data_feature", 3)
    assert opened(ort, proto, options).get_inputs()[0].shape == [5, 3]


def value_of(ort, *numbers):
    return ort.OrtValue.ortvalue_from_numpy(np.float32(numbers))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda o: o.add_initializer("w", value_of(qnn, 1)), r"'w' is float32 \[2\], so .*\[1\]"),
        (lambda o: o.add_external_initializers(["v"], [X]), "no initializer 'v'"),
        (lambda o: o.register_custom_ops_library("ops.so"), "ops.so"),
        (lambda o: o.add_external_initializers_from_files_in_memory([], [], []), "beside"),
        (lambda o: o.add_free_dimension_override_by_name("n", -1), "at least 0"),
    ],
)
def test_what_cannot_be_honoured_is_refused(change, message):
    with pytest.raises(qnn.QnnError, match=message):
        change(options := qnn.SessionOptions())
        opened(qnn, SHIFT, options)


def test_options_of_either_library_are_never_ignored(ort, tmp_path):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    with pytest.raises(qnn.QnnError, match="set_denormal_as_zero=1"):
        opened(qnn, SHIFT, options)
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    with pytest.raises(qnn.QnnError, match="optimized_model_filepath"):
        opened(qnn, SHIFT, options)


@pytest.mark.parametrize("external", [False, True])
def test_initializers_inside_onnx_runtimes_options_are_noticed(external):
    options, value = onnxruntime.SessionOptions(), value_of(onnxruntime, 1, 2)
    opened(qnn, SHIFT, options)
    if external:
        options.add_external_initializers(["w"], [value])
    else:
        options.add_initializer("w", value)
    with pytest.raises(qnn.QnnError, match=r"initializer 'w'.* use qnn\.SessionOptions"):
        opened(qnn, SHIFT, options)


def test_only_onnx_models_take_overrides(tmp_path):
    qnn.compile(SHIFT).save(tmp_path / "m.qnn")
    options = qnn.SessionOptions()
    options.add_initializer("w", value_of(qnn, 1, 2))
    for source in (tmp_path / "m.qnn", qnn.import_model(SHIFT)):
        with pytest.raises(qnn.QnnError, match="be replaced"):
            qnn.InferenceSession(source, options)


def test_terminate(ort):
    session, options = opened(ort, SHIFT), ort.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    options.terminate = True
    with pytest.raises(Exception, match="terminate"):
        session.run(None, {"x": X}, options)
    options.terminate = False
    assert np.array_equal(session.run(["z"], {"x": X}, options)[0], -X)


def test_run_async(ort):
    options, answers = ort.SessionOptions(), queue.SimpleQueue()
    options.intra_op_num_threads = 2
    session, wrong = opened(ort, SHIFT, options), {"x": np.zeros((1, 3), np.float32)}
    session.run_async(["z"], {"x": X}, lambda *answer: answers.put(answer), "mine")
    np.testing.assert_equal(answers.get(timeout=300), ([-X], "mine", ""))
    session.run_async(None, wrong, lambda *answer: answers.put(answer), None)
    outputs, _, message = answers.get(timeout=300)
    assert outputs == [] and "x" in message
    with pytest.raises(Exception, match="missing"):
        session.run_async(None, {}, print, None)


def test_values(ort):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 2], "tensor(float)", 1)
    assert (value.device_name(), value.tensor_size_in_bytes()) == ("cpu", 16)
    assert value.is_tensor() and value.has_value() and value.data_ptr() == array.ctypes.data
    value.update_inplace(X + 1)
    assert np.array_equal(array, X + 1) and np.array_equal(np.asarray(value), X + 1)
    assert np.array_equal(ort.OrtValue.from_dlpack(array).numpy(), X + 1)
    assert ort.OrtValue.ortvalue_from_shape_and_type([3], 7).numpy().dtype == np.int64
    bits = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([0x3F80]), 16)
    assert bits.data_type() == "tensor(bfloat16)"

    session = opened(ort, SHIFT)
    assert np.array_equal(session.run(["z"], {"x": value})[0], -X - 1)
    assert np.array_equal(session.run_with_ort_values(["z"], {"x": value})[0].numpy(), -X - 1)
    assert np.array_equal(opened(qnn, SHIFT).run(["z"], {"x": value})[0], -X - 1)


def test_every_element_type_has_onnxs_name_and_number():
    for dtype in DTYPES.values():
        value = qnn.OrtValue.ortvalue_from_numpy(np.zeros(1, dtype))
        code = onnx.helper.np_dtype_to_tensor_dtype(dtype)
        assert value.element_type() == code
        assert value.data_type() == f"tensor({onnx.TensorProto.DataType.Name(code).lower()})"


def test_binding_arrays_and_values(ort):
    session, x = opened(ort, SHIFT), X.copy()
    binding, y = session.io_binding(), ort.OrtValue.ortvalue_from_shape_and_type([2, 2], np.float32)
    binding.bind_cpu_input("x", x)
    binding.bind_output("z")
    binding.bind_ortvalue_output("y", y)
    for _ in range(2):
        x += 1
        session.run_with_iobinding(binding)
        np.testing.assert_equal(binding.copy_outputs_to_cpu(), [-x, x + W])
    assert binding.get_outputs()[1].data_ptr() == y.data_ptr()
    binding.clear_binding_inputs()
    with pytest.raises(Exception, match=r"[Mm]issing"):
        session.run_with_iobinding(binding)


def test_binding_pointers_even_in_place(ort):
    session, x = opened(ort, SHIFT), X.copy()
    binding = ort.IOBinding(session)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, 1, x.shape, x.ctypes.data)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    assert np.array_equal(x, X + W)


@pytest.mark.parametrize(
    ("bind", "message"),
    [
        (lambda b: None, "no output is bound"),
        (lambda b: b.bind_output("v"), "unknown output 'v'"),
        (lambda b: b.bind_cpu_input("v", X), "unknown input 'v'"),
        (lambda b: b.bind_output("y", "cuda"), "no device 'cuda'"),
        (lambda b: b.bind_output("y", buffer_ptr=X.ctypes.data), "needs an element_type"),
        (lambda b: b.bind_input("x", "cpu", 0, np.float32, [2, 2], 0), "null pointer"),
        (lambda b: b.bind_input("x", "cpu", 0, np.float32, [-1], 8), "list of sizes"),
        (lambda b: b.bind_input("x", "cpu", 0, ml_dtypes.int4, [2], 8), "cannot hold int4"),
        (lambda b: b.bind_ortvalue_output("y", value_of(qnn, 1, 2)), r"buffer is float32 \(2,\)"),
    ],
)
def test_a_bad_binding_is_named(bind, message):
    session = opened(qnn, SHIFT)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    with pytest.raises(qnn.QnnError, match=message):
        bind(binding)
        session.run_with_iobinding(binding)


def test_profiling(ort, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = opened(ort, SHIFT, options)
    for _ in range(3):
        session.run(None, {"x": X})
    path = Path(session.end_profiling())
    assert list(tmp_path.iterdir()) == [path]
    assert [event["name"] for event in json.loads(path.read_text())].count("model_run") == 3
    assert opened(ort, SHIFT).end_profiling() == ""


def test_a_session_on_a_compiled_file_loads_neither_onnx_nor_the_compiler(tmp_path):
    qnn.compile(SHIFT).save(tmp_path / "m.qnn")
    code = """
        import qnn as ort
        session = ort.InferenceSession(sys.argv[1], ort.SessionOptions())
        print(session.run(["z"], {"x": [[1, 2]]})[0], session.get_modelmeta().graph_name)
        print([name for name in ("onnx", "qnn._mlir") if name in sys.modules])
    """
    assert run_python(code, tmp_path / "m.qnn") == "[[-1. -2.]] main\n[]\n"


def test_replacing_onnxruntime_for_other_libraries():
    code = """
        import qnn
        qnn.replace_onnxruntime()
        from onnxruntime import InferenceSession, IOBinding, SessionOptions
        print({x.__module__ for x in (InferenceSession, IOBinding, SessionOptions)})
    """
    assert run_python(code) == "{'qnn'}\n"
