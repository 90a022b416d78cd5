"""Exported models, run by stock MLIR tools, against qnn's own code, bit for bit."""

import os
import runpy

import numpy as np
import pytest

import qnn
from qnn import _reference
from qnn._compiler import targets
from qnn._frontends import graph as g
from qnn._tools.verify import import_for_feeds, same_bits
from support import stock_mlir
from support.kernel_cases import (
    chains,
    decoders,
    fast_paths,
    lanewise,
    networks,
    products,
    scalar,
    screens,
)
from support.kernel_cases.case import Program
from support.kernel_cases.checking import assert_same, build, generate, parse

_first, _, _last = os.environ.get("QNN_FUZZ_SEEDS", "0").partition("-")
SEEDS = range(int(_first), int(_last or _first) + 1)
DIALECTS = {"func", "tensor", "linalg", "arith", "math", "scf", "cf"}

PRODUCTS = {
    products.integer_conv: 4,
    products.integer_matmul: 4,
    products.float_conv: 2,
    products.plain_matmul: 2,
}
OTHERS = {
    scalar.elementwise: 8,
    scalar.cast: 6,
    scalar.quantize: 4,
    scalar.dequantize: 3,
    scalar.requantize: 4,
    scalar.dynamic_quantize: 2,
    products.pool: 3,
    fast_paths.tabulated: 1,
    fast_paths.attention: 2,
    networks.exact_network: 1,
    chains.movement: 8,
    chains.chain: 4,
    chains.reduction: 8,
    chains.argsort: 4,
    chains.scatter: 4,
}


def exported(module):
    upstream = qnn.lower(module, to="upstream")
    seen = set()

    def note(op):
        seen.add(op.name.partition(".")[0])
        return qnn.dialect.ir.WalkResult.ADVANCE

    upstream.body.operations[0].operation.walk(note)
    assert seen <= DIALECTS
    return upstream


def program_of(families, seed):
    return Program(
        [
            case
            for family, count in families.items()
            for case in generate(family, seed, range(seed * count, (seed + 1) * count))
        ]
    )


def assert_stock_tools_agree(source, feeds, shapes=None):
    """Returns the results. Random numbers without a seed are not compared."""
    module, remaining = import_for_feeds(source, feeds, shapes)
    got = stock_mlir.run_exported(exported(module), {"seed": np.int64(0)} | remaining)
    expected = qnn.compile(source, threads=1).run(feeds)
    assert list(got) == list(expected)
    if "qnn.draw" not in module.operation.get_asm(large_resource_limit=0):
        assert [name for name in got if not same_bits(got[name], expected[name])] == []
    return list(got.values())


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs(seed):
    program = program_of(PRODUCTS | OTHERS, seed)
    module = parse(program)
    got = stock_mlir.run_exported(exported(module), program.feeds)
    assert_same(program, got, build(module).run(program.feeds))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("target", targets.names())
def test_the_linalg_stage_means_what_the_emitters_do(target, seed):
    program = program_of(
        dict.fromkeys(PRODUCTS, 1)
        | {fast_paths.scheduled: 1, screens.graded: 1, lanewise.shared_registers: 1},
        seed + targets.names().index(target),
    )
    module = parse(program)
    packed = exported(qnn.lower(module, to="linalg", target=target))
    got = stock_mlir.run_exported(packed, program.feeds)
    assert_same(program, got, build(module, target).run(program.feeds))


def test_the_linalg_stage_of_winograds_form():
    """Executed as written, it takes 1,296 products for each channel of each result."""
    b, random = g.Builder(), np.random.default_rng(0)
    x = b.input("x", g.U8, [1, 16, 15, 32])
    weights = b.constant(random.integers(-100, 100, [32, 3, 3, 32], np.int8))
    zero_points = [b.constant(7, g.U8), b.constant(0, g.I8)]
    module = b.finish({"y": g.conv(x, weights, zero_points, pads=[1] * 4)})
    packed = qnn.lower(module, to="linalg", target="x86-64")
    assert "winograd" in str(packed)
    feeds = {"x": random.integers(0, 256, [1, 16, 15, 32], np.uint8)}
    got = stock_mlir.run_exported(exported(packed), feeds)["y"]
    np.testing.assert_array_equal(got, build(module, "x86-64").run(feeds)["y"])


@pytest.mark.parametrize("seed", SEEDS)
def test_decoder_ops(seed):
    families = [decoders.integer_blocks, decoders.float_blocks, decoders.attention]
    program = program_of(dict.fromkeys([*families, decoders.caches], 1), seed)
    module = parse(program)
    got = stock_mlir.run_exported(exported(module), program.feeds)
    assert_same(program, got, build(module).run(program.feeds))


def test_branches_loops_and_sizes_that_depend_on_data():
    b = g.Builder()
    limit, x = b.input("limit", g.I64, []), b.input("x", g.F32, ["n", 4])

    def body(iteration, carried):
        is_even = g.equal(b.of_sizes(iteration % 2), 0)
        rows = g.branch(is_even, lambda: [g.concat([carried[0], x * 2], 0)], lambda: [-carried[0]])
        return g.Step(rows, [g.reduce("sum", rows[0], [0])], b.of_sizes(iteration + 1) < limit)

    grown = g.loop(b, None, [x], body, limit > 0)
    sums = g.scan([x[0]], [x], lambda total, rows: g.Step([new := total[0] + rows[0]], [new]))
    boxes = g.concat([x[:, :2], x[:, :2] + 3], 1)[None]
    outputs = [*grown.carried, *grown.stacked, *sums.stacked, g.nonzero(x > 1)]
    outputs.append(g.suppress(boxes, x.shape[0], 0.3, limit))
    module = b.finish({f"y{number}": y for number, y in enumerate(outputs)})
    for count, rows in [(0, 1), (5, 9)]:
        values = np.random.default_rng(0).integers(0, 5, [rows, 4]).astype(np.float32)
        feeds = {"limit": np.int64(count), "x": values}
        got = stock_mlir.run_exported(exported(module), feeds)
        want = _reference.run(module, feeds, ordered=True)
        assert [name for name in want if not same_bits(got[name], want[name])] == []


def test_random_numbers_follow_an_added_input():
    text = """
    func.func @main() -> (tensor<i64>, tensor<3xi64>) {
      qnn.draw {symbol = 0}
      %first = qnn.size affine_map<()[s0] -> (s0)> : tensor<i64>
      %others = qnn.loop {count = affine_map<() -> (3)>, counter = 1} : () -> tensor<3xi64> {
        qnn.draw {symbol = 2}
        %next = qnn.size affine_map<()[s0, s1, s2] -> (s2)> : tensor<i64>
        qnn.yield %next : tensor<i64>
      }
      return %first, %others : tensor<i64>, tensor<3xi64>
    }
    """
    module = exported(qnn.import_model(text.encode()))
    calls = [stock_mlir.run_exported(module, {"seed": np.int64(seed)}) for seed in (0, 1)]
    drawn = {int(number) for call in calls for y in call.values() for number in y.ravel()}
    assert len(drawn) == 8 and all(0 <= number < 2**47 for number in drawn)


def test_sizes_and_indices_are_still_checked():
    b = g.Builder()
    table, indices = b.input("table", g.F32, ["n"]), b.input("indices", g.I64, ["n"])
    module = exported(b.finish({"y": g.gather(table, indices)}))
    for wrong, message in [([0, 2], "out of range"), ([0], "does not agree")]:
        with pytest.raises(RuntimeError, match="mlir-runner failed"):
            stock_mlir.run(module, [np.float32([1, 2]), np.int64(wrong)])
        assert message in str(module)
    assert stock_mlir.run(module, [np.float32([1, 2]), np.int64([-1, 0])])[0].tolist() == [2, 1]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("file", ["onnx_cases.py", "more_onnx_cases.py", "spec_cases.py"])
def test_shared_cases(shared, file, seed):
    """A twelfth of them for each seed."""
    checker = runpy.run_path(str(shared / "cases/check.py"))
    for build_case in list(checker["load_cases"](shared / "cases" / file).values())[
        seed % 12 :: 12
    ]:
        case = build_case()
        # These break what qnn assumes of open sizes, where an export can only fail its assertion.
        shapes = {name: x.shape for name, x in case.feeds.items()} if "spec" in file else None
        results = assert_stock_tools_agree(case.model, case.feeds, shapes)
        assert checker["mismatch"](case, results) is None


@pytest.mark.parametrize("name", ["resnet18_qdq", "minilm_dynamic"])
def test_real_models(zoo, name):
    path = zoo(name)
    assert_stock_tools_agree(path, dict(np.load(path.with_suffix(".npz"))))


def test_an_export_comes_back_with_its_names_or_is_refused_as_one():
    b = g.Builder()
    x = b.input("x", g.F32, [3])
    text = str(exported(b.finish({"y": x + x})))
    assert qnn.compile(text.encode()).run({"x": [1, 2, 3]})["y"].tolist() == [2, 4, 6]
    b = g.Builder()
    text = str(exported(b.finish({"y": g.exp(b.input("x", g.F32, [3]))})))
    with pytest.raises(qnn.QnnError, match=r"qnn's own export.*give qnn the source model"):
        qnn.compile(text.encode())
