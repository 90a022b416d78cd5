"""Quantizes weights to 4 bits in blocks, and to 8 where a budget allows or demands it."""

import contextlib
import functools
from collections.abc import Collection, Sequence

from qnn._support.errors import QnnError, TensorSpec
from qnn._support.progress import Progress, track
from qnn._tools.quantize import distances
from qnn._tools.quantize.blocks import calibration, sensitivity, widths
from qnn._tools.quantize.blocks.decoders import with_every_position
from qnn._tools.quantize.blocks.matrices import Matrix, find_matrices, split_gemms
from qnn._tools.quantize.blocks.rounding import Rounded, widened
from qnn._tools.quantize.blocks.stages import Activations, Stages
from qnn._tools.quantize.blocks.writing import blocked_graph
from qnn._tools.quantize.graph import Graph
from qnn._tools.quantize.options import Options
from qnn._tools.quantize.running import compile_graph, run_sample
from qnn._tools.samples import TOKENS, Samples, is_decoder

_NOTES_BYTES = 256  # room for the metadata that is added after the size is settled


def quantize_in_blocks(
    graph: Graph,
    inputs: Sequence[TensorSpec],
    excluded: Collection[str],
    samples: Samples | None,
    options: Options,
) -> Graph:
    split_gemms(graph, excluded)
    graph.nodes = graph.live_nodes()
    matrices = find_matrices(graph, excluded)
    if not matrices:
        raise QnnError(
            "there is nothing to quantize to 4 bits: the model has no embedding table, and no "
            f"MatMul or Gemm with constant float32 weights"
            f"{' that is not excluded' * bool(excluded)}"
        )
    graph.metadata["qnn.method"] = "blocks"
    working = with_every_position(graph) if is_decoder(inputs) else graph
    stages = Stages(working, matrices)
    rounded: dict[Matrix, Rounded] = {}
    with contextlib.ExitStack() as stack:
        with Progress("quantizing", sum(matrix.weights.size for matrix in matrices)) as progress:
            if samples is not None:
                feeds = (sample.feeds for sample in samples)
                rounded, ending = calibration.round_with_samples(stages, feeds, options, progress)
                stack.callback(ending.close)
            others = [matrix for matrix in matrices if matrix not in rounded]
            rounded |= calibration.round_without_samples(others, options, progress)
        if samples is None or not options.has_budget:
            return blocked_graph(graph, rounded)
        return _Budget(graph, working, inputs, stages, rounded, samples, ending, options).meet()


class _Budget:
    def __init__(
        self,
        graph: Graph,
        working: Graph,
        inputs: Sequence[TensorSpec],
        stages: Stages,
        rounded: dict[Matrix, Rounded],
        samples: Samples,
        ending: Activations,
        options: Options,
    ) -> None:
        self._graph = graph
        self._working = working
        self._inputs = inputs
        self._stages = stages
        self._rounded = rounded
        self._samples = samples
        self._ending = ending
        self._options = options
        self._widen = functools.cache(lambda matrix: widened(matrix, rounded[matrix], options))
        self._distance = distances.divergence if is_decoder(inputs) else distances.relative_error
        self._exponent = 1 if is_decoder(inputs) else 2

    def meet(self) -> Graph:
        limit, room = self._options.max_error, self._room()
        error = None if limit is None else self._measure([])
        wide: list[Matrix] = []
        if limit is None or error is None or error > limit:
            harms = self._harms()
            wide = widths.ranked(harms, self._rounded)
            if room is not None:
                wide = widths.within_size(wide, self._rounded, self._widen, room)
            if limit is not None and error is not None:
                wide, error = widths.within_error(
                    wide, harms, self._measure, error, limit, self._exponent
                )
        result = self._build(self._graph, wide)
        if error is not None:
            result.metadata["qnn.error"] = repr(error)
        return result

    def _room(self) -> int | None:
        if self._options.max_size is None:
            return None
        least = self._build(self._graph, []).file_size() + _NOTES_BYTES
        if least > self._options.max_size:
            raise QnnError(
                f"max_size={self._options.max_size:,.0f} bytes cannot be met: in 4 bits the model "
                f"takes {least:,}; raise max_size, or use a larger block_size"
            )
        return int(self._options.max_size - least)

    def _harms(self) -> dict[Matrix, float]:
        has_open_length = is_decoder(self._inputs) and not any(
            spec.name == TOKENS and spec.shape and isinstance(spec.shape[-1], int)
            for spec in self._inputs
        )
        probes = sensitivity.choose_probes((s.feeds for s in self._samples), has_open_length)
        return sensitivity.measure_harms(
            self._stages,
            self._rounded,
            probes,
            lambda pairs: self._distance(pairs) ** self._exponent,
        )

    def _build(self, graph: Graph, wide: list[Matrix]) -> Graph:
        return blocked_graph(
            graph, self._rounded | {matrix: self._widen(matrix) for matrix in wide}
        )

    def _measure(self, wide: list[Matrix]) -> float:
        """The error of the model as it will be written, compiled by qnn, on all samples."""
        model = compile_graph(self._build(self._working, wide))
        samples = track(self._samples, "measuring the error", self._samples.count)
        expected = self._stages.advance(self._stages.stages[-1], self._ending)
        return self._distance(zip(expected, (run_sample(model, s) for s in samples), strict=True))
