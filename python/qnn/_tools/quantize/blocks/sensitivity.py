"""Measures the harm that each matrix does when it alone is rounded."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import xxhash

from qnn._support.progress import Progress
from qnn._tools.quantize.blocks.matrices import Matrix
from qnn._tools.quantize.blocks.rounding import Rounded
from qnn._tools.quantize.blocks.stages import Activations, Stages
from qnn._tools.quantize.distances import Pairs
from qnn._tools.samples import TOKENS, Feeds

# Each matrix costs a run of the rest of the model. Harms differ severalfold, so little data serves.
_PROBE_SAMPLES = 4
_PROBE_TOKENS = 128


def choose_probes(samples: Iterable[Feeds], has_open_length: bool) -> list[Feeds]:
    """A few samples, whatever their order. A decoder's are cut to a number of tokens in all."""
    chosen: list[tuple[bytes, Feeds]] = []
    for feeds in samples:
        digest = xxhash.xxh64(b"".join(array.tobytes() for array in feeds.values())).digest()
        chosen = sorted([*chosen, (digest, feeds)], key=lambda pair: pair[0])[:_PROBE_SAMPLES]
    if not has_open_length:
        return [feeds for _, feeds in chosen]
    probes, room = [], _PROBE_TOKENS
    for _, feeds in chosen:
        shape = feeds[TOKENS].shape
        is_start = all(array.shape == shape or not array.size for array in feeds.values())
        if room > 0:
            cut = {n: x[..., :room] if x.size and is_start else x for n, x in feeds.items()}
            probes.append(cut)
            room -= cut[TOKENS].size
    return probes


def measure_harms(
    stages: Stages,
    rounded: Mapping[Matrix, Rounded],
    probes: Sequence[Feeds],
    harm_of: Callable[[Pairs], float],
) -> dict[Matrix, float]:
    """The float model runs once. Each matrix's run branches from it at that matrix."""
    harms: dict[Matrix, float] = {}
    starts: dict[Matrix, int] = {}
    for index, stage in enumerate(stages.stages):
        for _, matrix in stage.uses:
            starts.setdefault(matrix, index)
    last = len(stages.stages) - 1
    total = sum(last + 1 - start for start in starts.values())
    with Progress("finding the sensitive layers", total) as progress:
        history = [Activations(probes)]
        for stage in stages.stages[:-1]:
            history.append(Activations(stages.advance(stage, history[-1])))
        expected = list(stages.advance(stages.stages[-1], history[-1]))
        for matrix, start in starts.items():
            swapped = {matrix: rounded[matrix].values(len(matrix.weights))}
            branch = history[start]
            for stage in stages.stages[start:-1]:
                branch = Activations(stages.advance(stage, branch, swapped))
            actual = stages.advance(stages.stages[-1], branch, swapped)
            harms[matrix] = harm_of(zip(expected, actual, strict=True))
            progress.advance(last + 1 - start)
    return harms
