"""Shows where a model's accuracy and time go, whatever its format and quantizer."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

from qnn._api.compile import compile_model
from qnn._api.lower import lower
from qnn._frontends.formats import input_specs, read_declared
from qnn._support.errors import QnnError
from qnn._support.progress import Progress, track
from qnn._tools.explain import advice
from qnn._tools.explain.codings import Codings
from qnn._tools.explain.describe import Describer, float_products
from qnn._tools.explain.matching import paired
from qnn._tools.explain.noise import Meter
from qnn._tools.explain.program import Array, Layer, Program, find_layers
from qnn._tools.explain.report import LayerReport, Report
from qnn._tools.explain.timing import add_timing
from qnn._tools.samples import Samples, fits
from qnn._tools.verify import import_for_feeds


def explain(
    path: Path,
    inputs: Samples | Mapping[str, Array],
    float_path: Path | None = None,
    target: str = "host",
    threads: int | None = None,
) -> Report:
    """`inputs` are the user's samples, or else made-up feeds that serve mainly for timing."""
    first = next(iter(inputs)).feeds if isinstance(inputs, Samples) else inputs
    module, feeds = import_for_feeds(path, first)
    declared = read_declared(path)
    if extra := declared.extra_outputs:
        outputs = [*(declared.outputs or ()), *extra]
        program = Program(*import_for_feeds(path, first, None, outputs), extra)
    else:
        program = Program(module, feeds)
    layers = find_layers(program)
    codings = Codings(program, declared)
    original = _float_program(float_path, first) if float_path else None

    with Progress("compiling and timing"):
        in_float = float_products(lower(module, to="fused", target=target))
        describer = Describer(program, codings, in_float, program.sizes(feeds))
        rows = [describer.describe(layer) for layer in layers]
        shapes = {name: feed.shape for name, feed in feeds.items()}
        model = compile_model(module, shapes, target, threads)
        milliseconds = add_timing(model, feeds, layers, rows)

    meter = Meter(program, layers, codings, original)
    count = 0
    if isinstance(inputs, Samples):
        for sample in track(inputs, "measuring", inputs.count):
            meter.add({name: sample.feeds[name] for name in program.inputs})
            count += 1
    elif original:
        meter.add(feeds)
    _add_noise(meter, layers, rows)
    if original and layers and not any(row.snr_alone is not None for row in rows):
        raise QnnError(
            f"no layer of {path} has a counterpart in {float_path}; "
            "give the model that it was quantized from"
        )
    return Report(
        model=path.name,
        float_model=float_path.name if float_path else None,
        samples=count,
        target=model.target,
        threads=model.threads,
        milliseconds=milliseconds,
        layers=rows,
        output_errors={n: math.pow(10, -p.decibels / 20) for n, p in meter.outputs.items()},
        ranking=[row.name for _, row in advice.rank(rows)],
        suggestions=advice.suggest(rows),
    )


def _float_program(path: Path, feeds: Mapping[str, Array]) -> Program:
    specs = {spec.name: spec for spec in input_specs(path)}
    renamed = paired(specs, feeds)
    if renamed.keys() != specs.keys() or not all(fits(renamed[n].shape, specs[n]) for n in specs):
        theirs = {name: spec.shape for name, spec in specs.items()}
        ours = {name: feed.shape for name, feed in feeds.items()}
        raise QnnError(
            f"the inputs of {path} are {theirs}, which do not take {ours}; "
            "give the float model that this one was quantized from"
        )
    return Program(*import_for_feeds(path, renamed))


def _add_noise(meter: Meter, layers: Iterable[Layer], rows: Iterable[LayerReport]) -> None:
    for layer, row in zip(layers, rows, strict=True):
        tally = meter.tallies[layer]
        row.rounding = tally.summary()
        if tally.alone.count:
            row.snr_alone, row.snr_accumulated = tally.alone.decibels, tally.accumulated.decibels
