"""`qnn verify`."""

import argparse
import sys
from collections.abc import Sequence

from qnn._cli import options
from qnn._frontends.formats import read_inputs
from qnn._support.errors import TensorSpec
from qnn._support.progress import Progress
from qnn._support.text import printable
from qnn._tools.samples import made_up_call
from qnn._tools.verify import LayerCheck, Report, import_for_feeds, verify

HELP = "check the compiled model against the reference, layer by layer"

_OPEN_SIZE = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_and_feeds(parser)
    parser.add_argument("--layers", action="store_true", help="list every layer")


def main(args: argparse.Namespace) -> int:
    options.require_source(args.model, "verify the model that it came from")
    feeds = next(options.read_calls(args)) if args.inputs else _random_feeds(args)
    module, remaining = import_for_feeds(
        args.model, feeds, options.shapes(args) or None, args.cut, args.signature
    )
    with Progress("verifying", 4) as progress:
        report = verify(
            module, remaining, args.target, args.threads, lambda step: progress.advance(1, step)
        )
    if args.layers:
        for layer in report.layers:
            print(
                f"{'ok ' if layer.passed else 'OFF'}  {_error(layer):<44}  {printable(layer.name)}"
            )
    print(summary(report), file=sys.stdout if report.passed else sys.stderr)
    return 0 if report.passed else 1


def _random_feeds(args: argparse.Namespace) -> options.Feeds:
    shapes = options.shapes(args)
    inputs = read_inputs(args.model, shapes, args.cut, args.signature)[0]
    return made_up_call(inputs, shapes, args.model) or _noise(inputs, shapes)


def _noise(inputs: Sequence[TensorSpec], shapes: options.Shapes) -> options.Feeds:
    """Any size serves for checking, so open dimensions need no --shape."""
    given = {
        dim
        for spec in inputs
        for dim, size in zip(spec.shape or (), shapes.get(spec.name, ()), strict=False)
        if dim is not None and size is not None
    }
    batches = {spec.shape[0] for spec in inputs if spec.shape and spec.shape[0] is not None}
    filled = {
        spec.name: tuple(
            None if axis == 0 or isinstance(dim, int) or dim in given | batches else _OPEN_SIZE
            for axis, dim in enumerate(spec.shape)
        )
        for spec in inputs
        if spec.shape is not None
    }
    return options.random_feeds(inputs, filled | shapes)


def summary(report: Report) -> str:
    lines = []
    if off := report.first_off:
        failed = sum(not layer.passed for layer in report.layers)
        lines += [
            f"FAILED on {report.target}: {failed} of {len(report.layers)} layers are off.",
            f"The first ends at '{off.name}': {off.worst} ({_error(off)}).",
        ]
        if len(off.nodes) > 1:
            lines.append(f"Its nodes: {', '.join(off.nodes)}")
    else:
        count = len(report.layers)
        subject = "The one layer matches" if count == 1 else f"All {count} layers match"
        lines.append(f"{subject} the reference on {report.target}.")
        if quantized := [layer for layer in report.layers if layer.quantized]:
            differing = sum(layer.differing for layer in quantized)
            elements = sum(layer.elements for layer in quantized)
            lines.append(f"Codes that are one step away: {differing:,} of {elements:,}.")
        if outputs := [layer.error for layer in report.layers if not layer.quantized]:
            lines.append(f"Largest relative error of an output: {max(outputs):.2g}.")
    if report.fused_differently is None:
        lines.append("The whole model gives the same bits as its layers run apart.")
    else:
        lines.append(
            f"FAILED on {report.target}: the layer that ends at '{report.fused_differently}' "
            "gives other bits in the whole model than when run apart."
        )
    return "\n".join(map(printable, lines))


def _error(layer: LayerCheck) -> str:
    if layer.differing == 0 and layer.passed:
        return "exact"
    unit = "steps" if layer.quantized else "error"
    return f"{layer.differing:,} of {layer.elements:,} differ, {unit} up to {layer.error:.3g}"
