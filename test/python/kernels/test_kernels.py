"""Every kernel against the reference, bit for bit, on seeded random programs.

QNN_FUZZ_SEEDS=1-50 runs the same tests on other programs.
"""

import os
from unittest import mock

import numpy as np
import pytest

import qnn
from qnn._api.compile import compile_model
from qnn._compiler import codegen, targets
from qnn._compiler.tuning_records import PLAIN
from qnn._tools import timing
from qnn._tools.verify import verify
from support.guarded import run_guarded
from support.kernel_cases import (
    chains,
    decoders,
    fast_paths,
    lanewise,
    layouts,
    networks,
    pairs,
    products,
    rounding,
    scalar,
    screens,
)
from support.kernel_cases.case import Case, Program
from support.kernel_cases.checking import assert_same, build, check, difference, generate, parse
from support.kernel_cases.data import F32, I32, I64

_first, _, _last = os.environ.get("QNN_FUZZ_SEEDS", "0").partition("-")
SEEDS = range(int(_first), int(_last or _first) + 1)

# How many cases of each family run on the host's best target, and how many more on each other one.
FAMILIES = {
    scalar.elementwise: (len(scalar.FUNCTIONS), 10),
    scalar.cast_with_f32: (len(scalar.CASTS_WITH_F32), 7),
    scalar.cast: (30, 3),
    scalar.quantize: (26, 5),
    scalar.dequantize: (15, 3),
    scalar.requantize: (24, 4),
    scalar.dynamic_quantize: (9, 2),
    products.integer_conv: (16, 8),
    products.integer_matmul: (16, 8),
    products.weights_first: (6, 1),
    products.float_conv: (8, 2),
    products.plain_matmul: (11, 2),
    products.pool: (12, 2),
    fast_paths.scheduled: (4, 4),
    fast_paths.fullest_runs: (13, 13),
    screens.graded: (8, 2),
    screens.fullest_lanes: (4, 1),
    screens.listed: (6, 1),
    screens.lone_row: (8, 1),
    pairs.paired: (12, 1),
    pairs.window_edges: (4, 1),
    pairs.fullest_points: (6, 1),
    fast_paths.narrow_groups: (6, 2),
    lanewise.depthwise: (12, 3),
    lanewise.shared_registers: (8, 3),
    lanewise.few_columns: (9, 3),
    lanewise.pooled_codes: (6, 2),
    rounding.residual_sum: (24, 2),
    rounding.normalized_codes: (16, 1),
    rounding.fixed_point_sum: (12, 1),
    rounding.near_halfway: (16, 1),
    rounding.near_halfway_in_range: (14, 1),
    fast_paths.winograd: (6, 2),
    fast_paths.narrow_winograd: (8, 2),
    fast_paths.short_tiles: (8, 2),
    fast_paths.kept_taps: (2, 1),
    fast_paths.dilated: (6, 1),
    fast_paths.video: (5, 1),
    fast_paths.split_window: (8, 1),
    fast_paths.largest_winograd_sum: (4, 2),
    fast_paths.open_image: (16, 2),
    layouts.block_transpose: (10, 5),
    layouts.image_planes: (6, 1),
    layouts.channel_shuffle: (6, 1),
    layouts.crossing: (10, 3),
    layouts.small_strides: (12, 3),
    layouts.short_rows: (10, 3),
    layouts.trimmed: (6, 1),
    fast_paths.tabulated: (6, 3),
    fast_paths.attention: (12, 2),
    decoders.integer_blocks: (24, 3),
    decoders.float_blocks: (8, 1),
    decoders.dequantized_weights: (6, 1),
    decoders.caches: (6, 1),
    networks.exact_network: (9, 3),
    chains.movement: (23, 2),
    chains.chain: (30, 3),
    chains.short_chain: (30, 3),
    chains.reduction: (24, 4),
    chains.argsort: (6, 1),
    chains.scatter: (10, 1),
}

pytestmark = pytest.mark.parametrize("seed", SEEDS)


@pytest.mark.parametrize("target", targets.names())
@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_kernels_equal_the_reference(family, target, seed):
    on_host, elsewhere = FAMILIES[family]
    if target == targets.resolve("host").name:
        indices = range(on_host)
    else:
        # A prime stride takes in all the options of a family that goes through them in turn.
        start = (seed * len(targets.names()) + targets.names().index(target)) * elsewhere
        indices = [on_host + 31 * (start + i) for i in range(elsewhere)]
    check(family, seed, indices, target)


@pytest.mark.parametrize(
    ("family", "target", "mark"),
    [
        (fast_paths.scheduled, "avx2", "form = scheduled"),
        (fast_paths.scheduled, "avx512-bw", "form = scheduled"),
        (screens.graded, "avx2", "form = screened"),
        (screens.graded, "avx512-bw", "form = screened"),
        (screens.fullest_lanes, "avx2", "form = screened"),
        (screens.listed, "avx2", "skipsZeros"),
        (screens.listed, "avx512-vnni", "skipsZeros"),
        (screens.lone_row, "avx2", "form = lone_row"),
        (screens.lone_row, "avx512-vnni", "form = lone_row"),
        (pairs.paired, "avx512-zen", "pairs = true"),
        (pairs.window_edges, "avx512-zen", "pairs = true"),
        (pairs.fullest_points, "avx512-zen", "pairs = true"),
        (fast_paths.kept_taps, "avx512-zen", "form = winograd"),
        (lanewise.shared_registers, "avx2", "form = narrow_groups"),
        (lanewise.shared_registers, "avx512-vnni", "form = narrow_groups"),
        (lanewise.few_columns, "avx2", "form = dots"),
        (lanewise.few_columns, "avx512-vnni", "form = dots"),
        (fast_paths.kept_taps, "avx512-vnni", "form = winograd"),
        (fast_paths.short_tiles, "avx2", "form = winograd"),
        (fast_paths.short_tiles, "avx512-vnni", "form = winograd"),
        (fast_paths.dilated, "avx2", "form = winograd"),
        (fast_paths.video, "avx2", "form = winograd"),
        (rounding.residual_sum, "avx2", "math.fma"),
        (rounding.fixed_point_sum, "avx2", "math.fma"),
        (rounding.near_halfway, "avx2", "math.fma"),
        (fast_paths.split_window, "avx2", "form = winograd"),
        (fast_paths.winograd, "avx512-vnni", "form = winograd"),
        (fast_paths.narrow_winograd, "avx2", "form = winograd"),
        (fast_paths.open_image, "avx2", "form = scheduled"),
        (fast_paths.open_image, "avx2", "form = winograd"),
        (fast_paths.tabulated, "avx2", "tensor.extract"),
    ],
)
def test_fast_paths_are_taken_and_threads_share_them(family, target, mark, seed):
    program = Program(generate(family, seed, range(4)))
    module = parse(program)
    assert str(qnn.lower(module, to="linalg", target=target)).count(mark) >= 2
    expected = build(module, "generic").run(program.feeds)
    assert_same(program, build(module, target, threads=3).run(program.feeds), expected)


@pytest.mark.parametrize(
    ("family", "target", "way", "is_taken"),
    [
        (screens.fullest_records, "avx2", "multiply_lists", True),
        (screens.vocabulary, "avx2", "multiply_lists", True),
        (screens.vocabulary, "avx512-bw", "multiply_lists", True),
        (screens.misleading_sample, "avx2", "multiply_lists", False),
        (screens.few_codes, "avx-vnni", "multiply_non_zeros", True),
        (screens.few_codes, "avx512-vnni", "multiply_non_zeros", True),
        (screens.few_codes, "avx512-zen", "multiply_non_zeros", True),
        (pairs.window_edges, "avx512-zen", "finish_pairs", True),
        (pairs.misleading_sample, "avx512-zen", "finish_pairs", False),
    ],
)
def test_the_codes_decide_how_a_block_is_multiplied(family, target, way, is_taken, seed):
    def lower_without_the_way(module, to, row, *rest):
        lower(module, "vector", row, *rest)
        assert way in str(module)
        for subroutine in module.body.operations:
            if way in str(subroutine.attributes["sym_name"]):
                for op in reversed(list(subroutine.regions[0].blocks[0].operations)):
                    op.erase()
        lower(module, to, row, *rest)

    program, lower = Program(generate(family, seed, [0])), codegen.lower_in_place
    expected = build(parse(program), target).run(program.feeds)
    with mock.patch.object(codegen, "lower_in_place", lower_without_the_way):
        outputs = build(parse(program), target).run(program.feeds)
    assert any(difference(outputs[name], expected[name]) for name in expected) == is_taken
    check(family, seed, [0], target, calls=1)


def test_short_tiles_cover_each_side(seed):
    program = Program(generate(fast_paths.each_short_side, seed, range(32)))
    assert str(qnn.lower(parse(program), to="linalg", target="avx2")).count("form = winograd") >= 30
    check(fast_paths.each_short_side, seed, range(32), "avx2", calls=1)


def test_tiles_equal_the_reference(seed):
    program = Program(generate(fast_paths.tiled, seed, range(10)))
    assert str(qnn.lower(parse(program), to="vector", target="amx")).count("ldtilecfg") >= 8
    check(fast_paths.tiled, seed, range(10), "amx")


def test_tiles_of_block_products_equal_the_reference(seed):
    program = Program(generate(decoders.tiled_blocks, seed, range(6)))
    assert str(qnn.lower(parse(program), to="vector", target="amx")).count("ldtilecfg") >= 4
    check(decoders.tiled_blocks, seed, range(6), "amx")


def test_threads_share_a_chain(seed):
    program = Program(generate(fast_paths.attention, seed, range(8)))
    model = build(module := parse(program), threads=3)
    assert "chain" in {step.kind for step in timing.steps(model, program.feeds)}
    assert_same(program, model.run(program.feeds), build(module).run(program.feeds))


def test_a_tuning_record_can_ask_for_the_plain_product(seed):
    program = Program(generate(fast_paths.largest_winograd_sum, seed, [0]))

    def product_of(tuning):
        model = compile_model(parse(program), tuning=tuning, cache=False)
        (step,) = [step for step in timing.steps(model, program.feeds) if step.signature]
        return step, model.run(program.feeds)

    chosen, expected = product_of({})
    if not chosen.signature.startswith("b2[36,"):
        pytest.skip("this CPU's target has no Winograd kernel")
    plain, outputs = product_of({chosen.signature: PLAIN})
    assert (plain.signature, plain.tile) == (chosen.signature, PLAIN)
    assert_same(program, outputs, expected)


def test_networks_with_any_scales_are_within_a_step(seed):
    program = Program(generate(networks.network, seed, range(4)))
    report = verify(parse(program), program.feeds)
    assert report.first_off is None
    assert report.fused_differently is None


def _transformer_layer(case):
    """Large enough to be shared among threads, with polynomials between its products."""
    rows, width = case.size(150, 100, symbolic=1), 200

    def dense(x):
        codes, scale, zero_point = case.dynamic_quantize(x)
        weights = case.constant(case.random.integers(-128, 128, (width, width), np.int8))
        operands = [codes, weights, zero_point, case.constant(np.int8(0))]
        sums = case.op("matmul", operands, dtype=I32)
        scale = case.op("mul", [scale, case.constant(np.float32(1e-3))])
        return case.op("dequantize", [sums, scale, case.constant(np.int32(0))], dtype=F32)

    x = dense(case.input([rows, width], F32, lambda random, shape, _: random.normal(size=shape)))
    weights = case.op("elementwise exp", [case.op("elementwise tanh", [x])])
    total = case.op("reduce sum", [weights], [rows, 1], axes=[1], interleaved=True)
    weights = case.op("elementwise div", [weights, total])
    scores = case.op("matmul", [x, case.transpose(weights, [1, 0])], [rows, rows])
    y = case.op("matmul", [case.op("elementwise erf", [scores]), x], x.shape)
    case.output(y, dense(y))


def test_same_bits_on_any_target_thread_count_and_pinning(seed):
    cases = generate(_transformer_layer, seed, [0]) + generate(networks.network, seed, [4])
    program = Program(cases)
    module = parse(program)
    expected = build(module).run(program.feeds)
    assert all(np.ptp(output) > 0 for output in list(expected.values())[:2])
    others = [build(module, target, threads=3) for target in targets.names()]
    for model in [*others, build(parse(Program(cases, pinned=True)), threads=2)]:
        assert_same(program, model.run(program.feeds), expected)


def _with_one_bad(bad):
    return lambda random, shape, _: random.permutation([bad] + [1] * (shape[0] - 1))


@pytest.mark.parametrize("op", ["gather", "scatter", "div", "rem"])
def test_run_time_errors_touch_no_other_memory(op, seed):
    def program(bad, count):
        case = Case(seed)
        length, rows = case.size(37, 37, symbolic=1), case.size(count, count, symbolic=1)
        indices = case.input([length], I64, _with_one_bad(bad))
        table = case.input([rows, 5], F32)
        if op == "gather":
            case.output(case.op("gather", [table, indices], [length, 5], axis=0))
        elif op == "scatter":
            case.output(case.op("scatter sum", [table, indices, case.input([length, 5], F32)]))
        else:
            case.output(case.op(f"elementwise {op}", [case.input([length], I64), indices]))
        return Program([case])

    model = build(parse(program(1, 3)))
    faults = [(3, 3), (-4, 3), (2**32, 3), (-(2**63), 3), (0, 0)]
    for fault in [(0, 3)] if op in ("div", "rem") else faults:
        with pytest.raises(qnn.QnnError, match=r"zero|range|outside"):
            run_guarded(model, program(*fault).feeds)
    run_guarded(model, program(-3, 3).feeds)
