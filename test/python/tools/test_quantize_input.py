"""The quantizer's data, its refusals and its command."""

import os
import tracemalloc

import numpy as np
import onnx
import pytest

import qnn
from qnn._cli import main
from qnn._support.errors import TensorSpec
from qnn._tools.samples import Samples
from support.float_networks import Inspector, Network, residual_network, samples

STACK = np.concatenate([feeds["x"] for feeds in samples(4)])


def small_model(shape=(1, 4, 10, 10)):
    net = Network(shape)
    net.conv("last", net.conv("first", "x", 4, 4), 4, 4)
    return net.model()


@pytest.mark.parametrize("batch", [1, "batch"])
def test_every_form_of_data_gives_the_same_samples(tmp_path, batch):
    np.savez(tmp_path / "batch.npz", x=STACK, labels=np.arange(4))
    np.savez_compressed(tmp_path / "stack.npz", STACK[:, None].astype(">f8"))
    np.save(tmp_path / "columns.npy", np.asfortranarray(STACK))
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/notes.txt").touch()
    np.save(tmp_path / "folder/a.npy", STACK[:1])
    np.savez(tmp_path / "folder/b.npz", x=STACK[1:])
    forms = [*tmp_path.iterdir(), samples(4), iter(samples(4)), {"x": STACK}, STACK]
    forms += [list(STACK[:, None]), np.load(tmp_path / "batch.npz")]
    for data in forms:
        read = list(Samples(data, [TensorSpec("x", np.dtype(np.float32), (batch, 4, 10, 10))]))
        actual = np.stack([sample.feeds["x"] for sample in read])
        np.testing.assert_array_equal(actual, STACK[:, None], strict=True)


@pytest.mark.parametrize("form", ["generator", "npz", "budget"])
def test_ten_times_the_samples_takes_no_more_memory(tmp_path, form):
    shape = (1, 4, 64, 64)
    model = small_model(shape)

    def peak(count):
        data = (samples(1, shape, seed)[0] for seed in range(count))
        if form == "npz":
            np.savez(tmp_path / "data.npz", x=np.stack([feeds["x"] for feeds in data]))
            data = tmp_path / "data.npz"
        tracemalloc.start()
        qnn.quantize(model, data, "mse", max_error=0.5 if form == "budget" else None)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    qnn.quantize(model, samples(1, shape), max_error=0.5)  # loads the modules
    sample_bytes = 4 * np.prod(shape)
    assert peak(80) < peak(8) + 4 * sample_bytes


def with_value(value):
    data = samples(3)
    data[2]["x"][0, 1, 2, 3] = value
    return data


@pytest.mark.parametrize(
    "data, options, message",
    [
        (None, {}, "needs calibration samples"),
        (None, {"method": "dynamic", "max_error": 0.1}, "max_error needs calibration"),
        ([], {}, "no samples"),
        (STACK[:0], {"max_error": 0.1}, "no samples"),
        (5, {}, "iterable of feeds"),
        (with_value(np.nan), {}, "sample 2 has NaN in input 'x'"),
        (with_value(np.inf), {}, "'x' is NaN or infinite on sample 2"),
        ([STACK[:1, :3]], {}, r"shape \[1, 3, 10, 10\] for input 'x'.*takes \[1, 4, 10, 10\]"),
        ([{"y": STACK[:1]}], {}, "lacks the model's input 'x'"),
        ([{"x": "photo.jpg"}], {}, "not real numbers"),
        ([[[1, 2], [3]]], {}, "no array for input 'x'"),
        ("missing.npz", {}, "cannot read missing.npz"),
        (STACK, {"method": "kl"}, "method must be one of"),
        (STACK, {"per_chanel": True}, "no option 'per_chanel'"),
        (STACK, {"activations": "int4"}, "activations must be one of"),
        (STACK, {"max_error": float("nan")}, "max_error must be a positive"),
        (STACK, {"method": "percentile", "percentile": 0.99}, "percentile must be above 50"),
        (STACK, {"percentile": 99}, "only to the method 'percentile'"),
        (STACK, {"exclude": ["frist"]}, "did you mean 'first'"),
        (STACK, {"exclude_types": ["conv"]}, "did you mean 'Conv'"),
        (STACK, {"exclude_types": "Conv"}, "nothing to quantize"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_and_options(data, options, message):
    with pytest.raises(qnn.QnnError, match=message):
        qnn.quantize(small_model(), data, **options)


def test_bad_files(tmp_path):
    def refused(path, message):
        with pytest.raises(qnn.QnnError, match=message):
            qnn.quantize(small_model(), path)

    refused(tmp_path, "no samples")
    np.save(tmp_path / "short.npy", STACK)
    os.truncate(tmp_path / "short.npy", 3000)
    refused(tmp_path, "short.npy.*cut off")
    np.savez(tmp_path / "short.npz", x=STACK)
    os.truncate(tmp_path / "short.npz", 3000)
    refused(tmp_path / "short.npz", "not a complete")
    np.savez(tmp_path / "objects.npz", x=np.array([{}, {}]))
    refused(tmp_path / "objects.npz", "Python objects")


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_damaged_files_are_read_or_refused(tmp_path, save):
    path, random, refused = tmp_path / "data", np.random.default_rng(0), 0
    with open(path, "wb") as file:
        save(file, np.ones((3, 2), np.float32))
    content = path.read_bytes()
    for _ in range(400):
        damaged = bytearray(content)
        damaged[random.integers(len(content))] = random.choice(list(b"\0\xff()'-9{, \n\\#"))
        path.write_bytes(damaged)
        try:
            list(Samples(path, [TensorSpec("x", np.dtype(np.float32), (1, 2))]))
        except qnn.QnnError as error:
            assert "data" in str(error)
            refused += 1
    assert refused > 100


def test_bad_models():
    for method in ("minmax", "dynamic"):
        with pytest.raises(qnn.QnnError, match="already quantized: node"):
            qnn.quantize(qnn.quantize(small_model(), STACK, method), STACK)
    with pytest.raises(qnn.QnnError, match="takes a float ONNX model"):
        qnn.quantize(qnn.import_model(small_model()), STACK)
    net = residual_network()
    net.constants["head.1"][3, 3] = np.nan
    with pytest.raises(qnn.QnnError, match="node 'head' has weights"):
        qnn.quantize(net.model(), STACK)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    external = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(residual_network().model(), "float.onnx", **external)
    np.savez("data.npz", x=STACK)
    return tmp_path


COMMAND = ["quantize", "float.onnx", "--calibration", "data.npz", "-o"]


def test_the_command(folder, capsys):
    flags = "--method percentile --percentile 99.9 --activations int8 --per-tensor --no-fuse"
    flags += " --no-bias-correction --rounding nearest --exclude first --exclude-type Gemm"
    assert main([*COMMAND, "out.onnx", *flags.split(), "--max-error", "0.5"]) == 0
    assert "3 of 5 convolutions and matmuls are quantized" in capsys.readouterr().out
    (folder / "weights").unlink()
    graph = Inspector(onnx.load("out.onnx"))
    assert graph.float_products() == ["first", "head"]
    assert graph.coding("last")[2].dtype == np.int8 and graph.coding("last", 1)[1].shape == ()


@pytest.mark.parametrize(
    "output", ["float.onnx", "link.onnx", "weights", "data.npz", "no/out.onnx"]
)
def test_the_command_never_writes_over_what_it_reads(folder, capsys, output):
    os.symlink("float.onnx", "link.onnx")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main([*COMMAND, output]) == 1
    assert output in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_failure_keeps_the_previous_output(folder):
    (folder / "out.onnx").write_text("previous")
    np.savez("data.npz", x=STACK * np.nan)
    assert main([*COMMAND, "out.onnx"]) == 1
    assert (folder / "out.onnx").read_text() == "previous"
