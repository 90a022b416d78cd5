"""Finds few layers to leave in float so that the model meets an accuracy budget."""

import bisect
import copy
import functools
import itertools
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from qnn._api.model import Model
from qnn._support.errors import QnnError
from qnn._support.progress import Progress, track
from qnn._tools.quantize.calibration import Calibration
from qnn._tools.quantize.distances import relative_error
from qnn._tools.quantize.graph import Array, Graph, op_of
from qnn._tools.quantize.layers import PRODUCTS
from qnn._tools.quantize.options import Options
from qnn._tools.quantize.placement import Placement, place
from qnn._tools.quantize.rewriting import Writer, quantized_graph
from qnn._tools.quantize.running import compile_graph, run_sample
from qnn._tools.samples import Sample, Samples, Spool

# Ranking runs the model once per layer and sample, and a few samples settle the order.
_RANKING_SAMPLES = 8
_MOST_TRIMS = 4  # each costs a compilation


@dataclass(frozen=True)
class Outcome:
    graph: Graph
    error: float
    float_layers: list[str]  # most sensitive first


class Yardstick:
    """Measures models against the float one, whose outputs it keeps in `spool`."""

    def __init__(self, original: Graph, samples: Samples, spool: Spool) -> None:
        self._samples = samples
        self._expected = spool
        model = compile_graph(original)
        for sample in track(samples, "running the float model", samples.count):
            outputs = run_sample(model, sample)
            for name, value in outputs.items():
                if not np.isfinite(value).all():
                    raise QnnError(
                        f"the float model's output {name!r} is NaN or infinite on {sample.label}, "
                        "so its error cannot be measured; remove that sample"
                    )
            spool.append(outputs)

    def error(self, model: Model, count: int | None = None, **extra_feeds: Array) -> float:
        """Over the first `count` samples."""
        pairs = itertools.islice(zip(self._expected, self._samples, strict=True), count)
        return relative_error(
            (expected, run_sample(model, Sample(sample.label, sample.feeds | extra_feeds)))
            for expected, sample in pairs
        )


class Budget:
    def __init__(
        self,
        graph: Graph,
        excluded: Collection[str],
        calibration: Calibration,
        yardstick: Yardstick,
        options: Options,
    ) -> None:
        assert options.max_error is not None
        self._limit = options.max_error
        self._graph = graph
        self._excluded = excluded
        self._calibration = calibration
        self._yardstick = yardstick
        self._options = options

    def meet(self, placement: Placement) -> Outcome:
        outcome = self._build([])
        return outcome if outcome.error <= self._limit else self._search(placement, outcome)

    def _search(self, placement: Placement, closest: Outcome) -> Outcome:
        names = [layer.name for layer in placement.layers]
        switchboard, switches = _switchboard(
            self._graph, placement, self._calibration, self._options
        )
        model = compile_graph(switchboard)

        def estimate(quantized: Collection[str], count: int | None = None) -> float:
            setting = {switches: np.array([name in quantized for name in names])}
            return self._yardstick.error(model, count, **setting)

        alone = {n: estimate([n], _RANKING_SAMPLES) for n in track(names, "ranking layers")}
        ranking = sorted(names, key=lambda name: -alone[name])
        # A model with no integer product would meet any budget, and be of no use.
        products = {layer.name for layer in placement.layers if op_of(layer.node) in PRODUCTS}
        ranking.remove([name for name in ranking if name in products][-1])
        with Progress("choosing layers to leave in float") as progress:

            @functools.cache
            def fits(in_float: frozenset[str]) -> bool:
                progress.advance()
                return estimate(set(names) - in_float) <= self._limit

            chosen = _fewest(ranking, fits)
            # The switchboard only approximates the real graph, which has the last word.
            rest = [name for name in ranking if name not in chosen]
            for count in _doubling(len(rest)):
                progress.advance()
                outcome = self._build([n for n in ranking if n in chosen or n in rest[:count]])
                if outcome.error <= self._limit:
                    return self._trimmed(outcome, progress)
                closest = min(closest, outcome, key=lambda candidate: candidate.error)
        raise QnnError(
            f"max_error={self._limit:g} cannot be met with any product in integers: the closest "
            f"model tried is {closest.error:.3g} from the float one, with "
            f"{len(closest.float_layers)} of {len(names)} layers in float; "
            "raise max_error, or keep the float model"
        )

    def _trimmed(self, outcome: Outcome, progress: Progress) -> Outcome:
        """A float layer also frees the tensors that shared its range, which estimates miss."""
        for name in outcome.float_layers[::-1][:_MOST_TRIMS]:
            if fewer := [other for other in outcome.float_layers if other != name]:
                progress.advance()
                trial = self._build(fewer)
                outcome = trial if trial.error <= self._limit else outcome
        return outcome

    def _build(self, in_float: list[str]) -> Outcome:
        placement = place(self._graph, self._options, {*self._excluded, *in_float})
        graph = quantized_graph(self._graph, placement, self._calibration, self._options)
        return Outcome(graph, self._yardstick.error(compile_graph(graph)), in_float)


def _fewest(ranking: list[str], fits: Callable[[frozenset[str]], bool]) -> frozenset[str]:
    """The shortest prefix of the ranking that fits, less the layers that it can do without."""
    counts = range(1, len(ranking))
    count = 1 + bisect.bisect_left(counts, True, key=lambda n: fits(frozenset(ranking[:n])))
    chosen = frozenset(ranking[:count])
    for name in reversed(ranking[:count] if fits(chosen) else []):
        if len(chosen) > 1 and fits(chosen - {name}):
            chosen -= {name}
    return chosen


def _doubling(limit: int) -> Iterable[int]:
    """0, 1, 2, 4, ... and last `limit`, since each step costs a compilation."""
    powers = (1 << bit for bit in range(limit.bit_length()))
    return sorted({count for count in (0, *powers, limit) if count <= limit})


def _switchboard(
    graph: Graph, placement: Placement, calibration: Calibration, options: Options
) -> tuple[Graph, str]:
    """A graph that computes each layer both ways, and the input that picks between the two.

    One compilation then serves every choice of layers. Movers stay in float, which changes
    nothing: rounding before or after them is the same.
    """
    writer = Writer(graph, placement, calibration, options)
    board = writer.graph
    switches = board.fresh_name("quantized_layers")
    shape = [len(placement.layers)]
    board.inputs.append(helper.make_tensor_value_info(switches, onnx.TensorProto.BOOL, shape))
    ends = {layer.nodes[-1].name: index for index, layer in enumerate(placement.layers)}
    for node in graph.nodes:
        if node.name not in ends:
            board.nodes.append(node)
            continue
        index = ends[node.name]
        quantized = _add_renamed(board, writer.quantized(placement.layers[index]))
        unquantized = _add_renamed(board, [node])
        switch = board.fresh_name("switch")
        board.add_node("Gather", [switches, board.add_constant("layer", np.int64(index))], [switch])
        for name in filter(None, node.output):
            board.add_node("Where", [switch, quantized[name], unquantized[name]], [name])
    return board, switches


def _add_renamed(graph: Graph, nodes: list[onnx.NodeProto]) -> dict[str, str]:
    """Add copies of `nodes` with new names for their results, and return those names."""
    renamed = {name: graph.fresh_name(name) for node in nodes for name in node.output if name}
    for node in nodes:
        twin = copy.deepcopy(node)
        twin.name = graph.fresh_name(node.name)
        twin.input[:] = [renamed.get(name, name) for name in node.input]
        twin.output[:] = [renamed.get(name, name) for name in node.output]
        graph.nodes.append(twin)
    return renamed
