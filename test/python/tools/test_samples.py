"""The forms that samples come in, for every command."""

import json

import numpy as np
import pytest
from onnxruntime.quantization import CalibrationDataReader

import qnn
from qnn._support.errors import TensorSpec
from qnn._tools.samples import Preparation, Samples
from support import float_decoders as decoders
from support.float_networks import Network

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 6, 6, 3), np.uint8)
LABELS = np.arange(12) % 3
NORMALIZED = {"mean": (0.5, 0.4, 0.3), "std": 0.25}
UNIT = (PIXELS * (1 / 255)).astype(np.float32)
STACK = ((UNIT - np.float32(NORMALIZED["mean"])) / np.float32(0.25)).transpose(0, 3, 1, 2)


class Reader(CalibrationDataReader):
    def __init__(self):
        self.rows = iter(STACK)

    def get_next(self):
        return next(({"x": row[None]} for row in self.rows), None)


def classifier(batch):
    net = Network((batch, 3, 6, 6))
    net.linear("head", net.op("Flatten", "flat", net.conv("conv", "x", 3, 4)), 144, 5)
    return net.model()


def read(data, *shapes, dtype=np.float32, **options):
    specs = [TensorSpec(name, np.dtype(dtype), s) for name, s in zip("xy", shapes, strict=False)]
    return [each.feeds for each in Samples(data, specs, Preparation.of(None, options))]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def pictures(folder, require_module):
    """Twelve files in folders of classes, in the order of `PIXELS`."""
    image = require_module("PIL.Image")
    paths = [folder / f"pictures/class{index // 5}/{index + 7}.PNG" for index in range(12)]
    for path, pixels in zip(paths, PIXELS, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        image.fromarray(pixels).save(path)
    (folder / "pictures/README.txt").touch()
    (folder / "pictures/class0/._7.PNG").touch()
    (folder / "pictures/class1/loop").symlink_to(folder / "pictures")
    return paths


@pytest.fixture
def forms(folder, pictures, require_module):
    torch, image = require_module("torch"), require_module("PIL.Image")
    dataset = torch.utils.data.TensorDataset(torch.tensor(STACK), torch.tensor(LABELS))
    np.savez("positional.npz", STACK, LABELS)
    np.save("pixels.npy", PIXELS)
    files = [folder / f"arrays/{index // 10}/{index}.NPY" for index in range(12)]
    for path, row in zip(files, STACK, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb") as file:
            np.save(file, row)
    return {
        "loader": torch.utils.data.DataLoader(dataset, batch_size=5),
        "reader": Reader(),
        "generator function": lambda: ([row[None]] for row in STACK),
        "data set": dataset,
        "rows": list(STACK),
        "named pairs": [({"x": row}, 1) for row in STACK],
        "positional file": "positional.npz",
        "paths": [str(path) for path in files],
        "folders of arrays": "arrays",
        "folders of pictures": "pictures",
        "labelled paths": list(zip(pictures, LABELS, strict=True)),
        "column of paths": np.array([str(path) for path in pictures]),
        "loader of paths": torch.utils.data.DataLoader(list(map(str, pictures)), batch_size=5),
        "batches of labelled paths": [(pictures[:5], LABELS[:5]), (pictures[5:], LABELS[5:])],
        "batches of paths": (pictures[start : start + 5] for start in (0, 5, 10)),
        "opened pictures": [image.fromarray(pixels) for pixels in PIXELS],
        "records": [{"image": image.fromarray(pixels), "label": 1} for pixels in PIXELS],
        "named pictures": [{"x": image.fromarray(pixels)} for pixels in PIXELS],
        "pixels": "pixels.npy",
        "planar pixels": [PIXELS.transpose(0, 3, 1, 2)],
    }


@pytest.mark.parametrize("batch", [1, 4, "batch"])
def test_every_form_gives_the_same_calls(forms, batch):
    expected = STACK.reshape(-1, 4 if batch == 4 else 1, 3, 6, 6)
    for name, data in forms.items():
        actual = np.stack([feeds["x"] for feeds in read(data, (batch, 3, 6, 6), **NORMALIZED)])
        np.testing.assert_array_equal(actual, expected, name, strict=True)


@pytest.mark.parametrize("bits", [8, 4])
def test_the_same_samples_give_the_same_bytes(forms, bits):
    model = classifier("N")  # whose name does not show that it is a batch
    expected = qnn.quantize(model, STACK, bits=bits).SerializeToString()
    for name in ("loader", "reader", "folders of pictures"):
        actual = qnn.quantize(model, forms[name], bits=bits, **NORMALIZED)
        assert actual.SerializeToString() == expected, name


def test_an_items_first_axis_stays_whole_if_the_model_mixes_along_it():
    net = Network(("N", 8))
    net.linear("head", net.op("CumSum", "sums", "x", np.array(0)), 8, 4)
    steps = np.ones((50, 8), np.float32)
    assert qnn.quantize(net.model(), [steps]) == qnn.quantize(net.model(), steps[None])


def test_several_inputs_by_position():
    x, y = np.arange(6.0).reshape(3, 2), np.arange(3.0).reshape(3, 1)
    np.savez("data.npz", x, y)
    for data in ("data.npz", [[x, y]], [(x, y, LABELS[:3])], [([x, y], 0)], zip(x, y, strict=True)):
        calls = read(data, (1, 2), (1, 1))
        assert [(c["x"].tolist(), c["y"].tolist()) for c in calls[1:2]] == [([[2, 3]], [[1]])]
        assert len(calls) == 3


def test_the_last_of_a_fixed_batch_repeats_its_rows():
    assert [c["x"].tolist() for c in read(np.arange(6.0), (4,))] == [[0, 1, 2, 3], [4, 5, 4, 5]]
    with pytest.raises(qnn.QnnError, match=r"shape \[3\].*takes \[4\]"):
        read(np.arange(3.0), (4,))


@pytest.mark.parametrize(
    "processor, settings",
    [
        ("ViT", {"size": {"height": 16, "width": 20}}),
        ("ViT", {"size": 16, "do_normalize": False, "do_rescale": False}),
        ("CLIP", {"size": {"shortest_edge": 19}, "crop_size": {"height": 16, "width": 16}}),
        ("DeiT", {"size": {"height": 20, "width": 20}, "crop_size": {"height": 15, "width": 15}}),
        ("ConvNext", {"size": {"shortest_edge": 16}, "crop_pct": 0.875}),
    ],
)
def test_a_preprocessor_config_is_applied_as_by_its_library(require_module, processor, settings):
    library = getattr(require_module("transformers"), f"{processor}ImageProcessorPil")(**settings)
    library.save_pretrained(".")
    pixels = np.random.default_rng(0).integers(0, 256, (37, 54, 3), np.uint8)
    picture = require_module("PIL.Image").fromarray(pixels)
    (feeds,) = read([picture], ("batch", "num_channels", "height", "width"), preprocessor=".")
    np.testing.assert_allclose(feeds["x"], np.stack(library(picture)["pixel_values"]), atol=1e-6)


def test_pictures_are_turned_upright_and_take_the_models_layout(require_module):
    picture = require_module("PIL.Image").fromarray(PIXELS[0, :4])
    exif = picture.getexif()
    exif[0x112] = 6  # to be turned clockwise
    picture.save("turned.png", exif=exif)
    (feeds,) = read("turned.png", (1, 6, 4, 3), dtype=np.uint8, bgr=True)
    np.testing.assert_array_equal(feeds["x"][0], np.rot90(PIXELS[0, :4], -1)[..., ::-1])
    (feeds,) = read("turned.png", (1, 1, 2, 2), resize=2, crop=2, mean=0, std=1, rescale=1)
    assert feeds["x"].shape == (1, 1, 2, 2) and feeds["x"].max() > 50


@pytest.mark.parametrize(
    "data, options, message",
    [
        (PIXELS.transpose(0, 3, 1, 2), {}, r"raw uint8 pixels.*--mean.*astype\('float32'\)"),
        (list(PIXELS), {}, "raw uint8 pixels"),
        (1.0 * PIXELS.transpose(0, 3, 1, 2), NORMALIZED, r"float64 values.*astype\('uint8'\)"),
        (lambda: 5, {}, "a function that returns one; got int"),
        ("pictures", {}, "7.PNG is an image, and qnn does not guess"),
        ("pictures", {"mean": 0.5}, "does not guess"),
        ("pictures", {"mean": 127.5, "std": 127.5}, "give rescale=1"),
        ("pictures", {"mean": 0, "std": 0}, "must be positive"),
        ("pictures", NORMALIZED | {"resize": 8}, r"shape \[1, 3, 8, 8\].*give resize and crop"),
        ("pictures", NORMALIZED | {"resize": "big"}, "resize must be 1 or 2 numbers"),
        ("pictures", {"preprocessor": "odd.json"}, "odd.json states its sizes in a form"),
        ("pictures", {"preprocessor": "pictures"}, "cannot read pictures/preprocessor_config.json"),
        ("pictures/class0/._7.PNG", NORMALIZED, "cannot read pictures/class0"),
        ("pictures/README.txt", {}, "is text, which needs a model that takes 'input_ids'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_need_a_guess_is_refused(folder, pictures, data, options, message):
    (folder / "odd.json").write_text('{"size": {"max_height": 6}}')
    with pytest.raises(qnn.QnnError, match=message):
        qnn.quantize(classifier(1), data, **options)


def test_an_encoder_takes_each_line_of_a_text(folder, require_module):
    require_module("tokenizers")
    decoders.write_tokenizer(folder / "tokenizer.json")
    (folder / "lines.txt").write_text("w1 w2\n\nw3 w4 w5 w6\n")

    def lines(length, path="lines.txt", model="model.onnx"):
        names = ("input_ids", "attention_mask")
        specs = [TensorSpec(name, np.dtype(np.int64), ("batch", length)) for name in names]
        data = Samples(path, specs, Preparation.of(model, {}))
        return [[each.feeds[name][0].tolist() for name in names] for each in data]

    assert lines("length") == [[[1, 2], [1, 1]], [[3, 4, 5, 6], [1, 1, 1, 1]]]
    assert lines(3) == [[[1, 2, 0], [1, 1, 0]], [[3, 4, 5], [1, 1, 1]]]
    with pytest.raises(qnn.QnnError, match=r"no tokenizer\.json beside the model"):
        lines(3, model="elsewhere/model.onnx")
    (folder / "wide.txt").write_text("w1 w2", encoding="utf-16")
    with pytest.raises(qnn.QnnError, match=r"wide\.txt: it is not UTF-8"):
        lines(3, "wide.txt")


def test_a_decoder_takes_passages_from_all_over_a_long_text(folder, require_module):
    require_module("tokenizers")
    decoders.write_folder(folder / "model")
    (folder / "book.txt").write_text("".join(f"w{word} " * 1000 for word in range(400)))
    specs = [
        TensorSpec("input_ids", np.dtype(np.int64), ("batch", "length")),
        TensorSpec("past_key_values.0.key", np.dtype(np.float32), ("batch", 2, "past", "head")),
    ]
    calls = [each.feeds for each in Samples("book.txt", specs, Preparation.of("model/m.onnx", {}))]
    assert [[array.shape for array in c.values()] for c in calls] == [
        [(1, 512), (1, 2, 0, 32)]
    ] * 32
    assert calls[0]["input_ids"].max() == 0 and calls[-1]["input_ids"].min() > 380


@pytest.mark.parametrize("past", [False, True], ids=["encoder", "decoder"])
def test_every_form_of_a_text_gives_the_same_calls(folder, require_module, past):
    require_module("tokenizers")
    decoders.write_tokenizer(folder / "tokenizer.json")
    (folder / "config.json").write_text('{"n_positions": 4}')
    specs = [TensorSpec("input_ids", np.dtype(np.int64), ("batch", "length"))]
    specs += [TensorSpec("past.0.conv", np.dtype(np.float32), ("batch", 2, 3))] * past
    specs += [TensorSpec("use_cache_branch", np.dtype(bool), (1,))] * past

    def calls(data):
        samples = Samples(data, specs, Preparation.of("model.onnx", {}))
        return [[array.tolist() for array in each.feeds.values()] for each in samples]

    lines = ["", "w1 w2 w3 w4 w5", "w6", "w7 w8"]
    records = [{"text": line, "label": 1} for line in lines]
    (folder / "a.txt").write_text("\r\n".join(lines), "utf-8-sig")
    (folder / "a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    expected = [[[[1, 2, 3, 4]]], [[[6]]], [[[7, 8]]]]
    if past:
        expected = [[[row], [[[0] * 3] * 2], [False]] for row in ([1, 2, 3, 4], [5, 6, 7, 8])]
    for data in ("a.txt", ["a.txt"], "a.jsonl", lines, records, (f"{x}\n" for x in lines)):
        assert calls(data) == expected, data
    assert calls([{"text": lines[:3], "label": np.ones(3)}, {"text": lines[3:]}]) == expected

    (folder / "b.jsonl").write_text('{"text": "w1"}\n{"prompt": "w2"}')
    (folder / "c.jsonl").write_text(json.dumps({"text": "w1 \ud83d"}))
    for data, message in [
        ("b.jsonl", "line 2 of b.jsonl is no record"),
        ("c.jsonl", "line 1 of c.jsonl has .* half of a character"),
        (["my book.txt"], "cannot read my book.txt"),
        (["misspelt"], "cannot read misspelt"),
    ]:
        with pytest.raises(qnn.QnnError, match=message):
            calls(data)


@pytest.mark.parametrize("past", [False, True], ids=["encoder", "decoder"])
def test_line_ends_in_a_record_and_after_a_text(folder, require_module, past):
    require_module("tokenizers")
    vocabulary = {"type": "BPE", "vocab": {"a": 0, "b": 1, " ": 2, "\n": 3}, "merges": []}
    (folder / "tokenizer.json").write_text(json.dumps({"model": vocabulary}))
    specs = [TensorSpec("input_ids", np.dtype(np.int64), ("batch", "length"))]
    specs += [TensorSpec("past.0.conv", np.dtype(np.float32), ("batch", 2, 3))] * past

    def tokens(data):
        samples = Samples(data, specs, Preparation.of("model.onnx", {}))
        return [each.feeds["input_ids"][0].tolist() for each in samples]

    (folder / "a.jsonl").write_text(json.dumps({"text": "a\nb"}))
    assert tokens("a.jsonl") == tokens(["a\nb"]) == [[0, 3, 1] + [3] * past]
    for ending in ("", "\n", "\n\n \n"):
        (folder / "a.txt").write_text("a b" + ending)
        assert tokens("a.txt") == [[0, 2, 1] + [3] * past]


def test_a_preprocessor_with_numbers_and_switches_as_other_tools_write_them(folder, pictures):
    def first(**settings):
        (folder / "p.json").write_text(json.dumps({"do_normalize": False, "size": 4} | settings))
        return read("pictures", (1, 3, 4, 4), preprocessor="p.json")[0]["x"]

    np.testing.assert_array_equal(first(resample=3.0), first(resample=3))
    np.testing.assert_array_equal(first(do_normalize=None, image_mean=0.5, image_std=0.5), first())
    with pytest.raises(
        qnn.QnnError, match=r"p\.json: do_rescale is 'false'; make it true or false"
    ):
        first(do_rescale="false")
