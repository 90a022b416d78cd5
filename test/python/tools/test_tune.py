"""The search runs on real compilations, but against a made-up clock, so that no test is timed."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import qnn
from qnn._api.compile import compile_model
from qnn._api.model import Model
from qnn._cli import main
from qnn._compiler import tuning_records
from qnn._tools import timing, tune
from support.decoders import four_bit_decoder

pytestmark = pytest.mark.usefixtures("cache_dir")

FEEDS = {"x": np.random.default_rng(0).integers(0, 256, (53, 72), np.uint8)}
SHAPES = {"x": (53, 72)}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        g (uint8[n, 72] x) => (int32[n, 136] y) { y = MatMulInteger(x, w) }""")
    weights = np.random.default_rng(1).integers(-128, 128, (72, 136), np.int8)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    path = tmp_path_factory.mktemp("tune") / "model.onnx"
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def untuned(source):
    return compile_model(source, SHAPES, threads=1, tuning={}, cache=False)


def product(model):
    (step,) = (step for step in timing.steps(model, FEEDS) if step.signature)
    return step


@pytest.fixture
def clock(monkeypatch):
    """`clock(cost)` makes each step take `cost(step, the product's tile)` nanoseconds."""

    def install(cost):
        def time_steps(model, feeds):
            tile = tuple(product(model).tile)
            return np.array([cost(step, tile) for step in timing.steps(model, feeds)])

        monkeypatch.setattr(timing, "time_steps", time_steps)
        monkeypatch.setattr(tune, "_RACE_SECONDS", 0)

    return install


def run_tune(source, *arguments):
    return main(["tune", str(source), "--shape", "x=53x72", *arguments])


def tuned(source, untuned):
    tuner = tune.Tuner(source, FEEDS, untuned.target, threads=1)
    assert tuner.run(seconds=600)
    return tuner


def test_a_faster_tile_is_stored_and_used_later(source, untuned, clock, capsys):
    signature, (vectors, rows, block) = product(untuned).signature, product(untuned).tile
    assert product(qnn.compile(source, SHAPES)).tile[1] == rows  # now in the cache of compiled code
    faster = (vectors, rows, block // 2)
    clock(lambda step, tile: 500 if tile == faster else 1000)

    assert run_tune(source, "--seconds", "600") == 0

    output = capsys.readouterr().out
    assert "-50%" in output and signature in output and "improved 1 of 1" in output
    tuned = qnn.compile(source, SHAPES)
    assert tuple(product(tuned).tile) == faster
    np.testing.assert_array_equal(tuned.run(FEEDS)["y"], untuned.run(FEEDS)["y"])


def test_a_symbolic_compilation_is_tuned_apart(source, untuned, clock):
    default = product(qnn.compile(source)).tile
    clock(lambda step, tile: 1000 if tile == default else 500)
    assert run_tune(source, "--symbolic", "--seconds", "600") == 0
    assert product(qnn.compile(source)).tile != default
    assert product(qnn.compile(source, SHAPES)).tile == product(untuned).tile


def test_attention_and_block_products_take_tiles(untuned):
    proto = four_bit_decoder(layers=1)
    feeds = {port.name: np.zeros((1, 2, 0, 16), np.float32) for port in proto.graph.input}
    feeds |= dict.fromkeys(["input_ids", "attention_mask"], np.ones((1, 30), np.int64))
    tuner = tune.Tuner(proto, feeds, untuned.target, threads=1, symbolic=True)
    first = tuner._build({})
    assert {name[:4] for name in first.tiles} == {"atte", "q4b1"}
    narrow = dict.fromkeys(first.tiles, (1, 1, 4))
    other = tuner._build(narrow)
    assert (other.tiles, other.output_bits) == (narrow, first.output_bits)


def test_a_gain_within_the_noise_is_not_kept(source, untuned, clock):
    clock(lambda step, tile: 1000 if tile == tuple(product(untuned).tile) else 990)
    tuner = tuned(source, untuned)
    assert len(tuner.tried[product(untuned).signature]) > 5
    assert tuning_records.load(untuned.target) == {}


def test_a_win_that_does_not_repeat_is_not_kept(source, untuned, clock):
    calls = {}

    def cost(step, tile):
        key = step.kernel, tile
        calls[key] = calls.get(key, 0) + 1
        is_first_race = calls[key] <= tune._LEAST_PAIRS
        return 500 if is_first_race and tile != tuple(product(untuned).tile) else 1000

    clock(cost)
    assert tuned(source, untuned).improvements == {}
    assert tuning_records.load(untuned.target) == {}


def test_an_interruption_keeps_what_was_found(source, untuned, clock, capsys):
    def cost(step, tile):
        if tuning_records.load(untuned.target):
            raise KeyboardInterrupt
        return 1000 if tile == tuple(product(untuned).tile) else 500

    clock(cost)
    assert run_tune(source, "--seconds", "600") == 130
    assert "stored in" in capsys.readouterr().out
    stored = tuning_records.load(untuned.target)[product(untuned).signature]
    assert (
        tuple(product(qnn.compile(source, SHAPES)).tile) == stored != tuple(product(untuned).tile)
    )


def test_a_tile_that_changes_the_output_is_an_error(source, untuned, clock, monkeypatch):
    run, default = Model.run, tuple(product(untuned).tile)
    monkeypatch.setattr(
        Model,
        "run",
        lambda self, feeds: {"y": run(self, feeds)["y"] + (tuple(product(self).tile) != default)},
    )
    clock(lambda step, tile: 1000 if tile == default else 500)
    with pytest.raises(qnn.QnnError, match="changes the model's output"):
        tuned(source, untuned)
    assert tuning_records.load(untuned.target) == {}


def test_stops_when_the_time_is_up(source, capsys):
    assert run_tune(source, "--seconds", "1e-9") == 0
    assert (
        "tried 0 tiles and improved 0 of 1 signatures; the time ran out" in capsys.readouterr().out
    )


def test_a_compiled_file_is_refused(untuned, tmp_path, capsys):
    untuned.save(tmp_path / "model.qnn")
    assert main(["tune", str(tmp_path / "model.qnn")]) == 1
    assert "already compiled" in capsys.readouterr().err


@pytest.mark.parametrize("tile", [(0, 0, 0), (1 << 20,) * 3, (1, 1, 1), (3, 7, 5)])
def test_any_stored_tile_gives_the_same_bits(source, untuned, tile):
    tuning_records.store(untuned.target, {product(untuned).signature: tile})
    np.testing.assert_array_equal(
        qnn.compile(source, SHAPES).run(FEEDS)["y"], untuned.run(FEEDS)["y"]
    )


@pytest.mark.parametrize(
    "change",
    [
        {"version": tuning_records.VERSION + 1},
        {"cpu": "another"},
        {"tiles": []},
        {
            "tiles": {
                "a": [1, 2],
                "b": [1, 2, "3"],
                "c": [1, -2, 3],
                "d": [1, 2, 1 << 70],
                "": [1] * 3,
            }
        },
    ],
)
def test_foreign_or_malformed_records_are_ignored(change):
    tuning_records.store("avx2", {"a": (1, 2, 3)})
    assert tuning_records.load("avx2") == {"a": (1, 2, 3)}
    path = tuning_records.path("avx2")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert tuning_records.load("avx2") == {}


@pytest.mark.parametrize(
    "content", [b"", b'{"version": 1, "ti', b"\xff\xfe\x00", b"[" * 5000], ids=len
)
def test_a_damaged_file_is_ignored_and_then_replaced(content):
    tuning_records.store("avx2", {"a": (1, 2, 3)})
    tuning_records.path("avx2").write_bytes(content)
    assert tuning_records.load("avx2") == {}
    tuning_records.store("avx2", {"b": (4, 5, 6)})
    assert tuning_records.load("avx2") == {"b": (4, 5, 6)}


def test_concurrent_tuners_keep_each_others_records():
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: tuning_records.store("avx2", {f"s{i}": (1, 1, i)}), range(24)))
    assert tuning_records.load("avx2") == {f"s{i}": (1, 1, i) for i in range(24)}
    assert tuning_records.load("x86-64") == {}


def test_records_hold_for_both_targets_with_the_same_instructions():
    tuning_records.store("avx512-vnni", {"a": (1, 2, 3)})
    assert tuning_records.load("avx512-zen") == {"a": (1, 2, 3)}


def test_an_unwritable_cache_names_the_remedy(cache_dir):
    cache_dir.write_text("a file where the folder should be")
    with pytest.raises(qnn.QnnError, match="QNN_CACHE_DIR"):
        tuning_records.store("avx2", {"a": (1, 2, 3)})
