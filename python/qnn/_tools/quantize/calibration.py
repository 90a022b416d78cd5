"""Runs the float model on the samples and records what quantization needs to know."""

from dataclasses import dataclass, field

from qnn._support.errors import QnnError
from qnn._support.progress import track
from qnn._tools.quantize.graph import Graph
from qnn._tools.quantize.histogram import Histogram
from qnn._tools.quantize.moments import Moments
from qnn._tools.quantize.options import Options
from qnn._tools.quantize.placement import Placement
from qnn._tools.quantize.ranges import Range, choose_range
from qnn._tools.quantize.running import compile_graph, run_sample
from qnn._tools.samples import Samples


@dataclass(frozen=True)
class Calibration:
    ranges: dict[str, Range] = field(default_factory=dict)  # by tensor
    moments: dict[str, Moments] = field(default_factory=dict)  # by layer


def calibrate(
    graph: Graph, placement: Placement, samples: Samples, options: Options
) -> Calibration:
    histograms = {name: Histogram(binned=options.method != "minmax") for name in placement.coded}
    weighted = [(layer.node, layer.weights) for layer in placement.layers if layer.weights]
    if not options.bias_correction and options.rounding == "nearest":
        weighted = []
    moments = {node.name: Moments(node, weights) for node, weights in weighted}
    producers = graph.producers()
    computed = [name for name in histograms if name in producers]
    model = None
    for sample in track(samples, "calibrating", samples.count):
        values = graph.constants | sample.feeds
        if computed:
            # Only now, so that a bad first sample is reported at once.
            model = model or compile_graph(graph, computed)
            values |= run_sample(model, sample)
        for name, histogram in histograms.items():
            if not histogram.add(values[name]):
                raise QnnError(
                    f"tensor {name!r} is NaN or infinite on {sample.label}, so it has no range; "
                    "remove that sample, or exclude the nodes that read the tensor"
                )
        for node, _ in weighted:
            moments[node.name].add(values[node.input[0]])
    ranges = {
        name: choose_range(histogram, options)
        for name, histogram in track(histograms.items(), "choosing ranges")
    }
    return Calibration(ranges, moments)
