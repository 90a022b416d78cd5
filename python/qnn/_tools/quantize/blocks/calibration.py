"""Takes the samples through the float model, and rounds each matrix once its inputs are known."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from qnn._support.errors import QnnError
from qnn._support.progress import Progress
from qnn._tools.quantize.blocks.matrices import Matrix
from qnn._tools.quantize.blocks.rounding import Rounded, round_alike
from qnn._tools.quantize.blocks.stages import Activations, Stages
from qnn._tools.quantize.graph import Array
from qnn._tools.quantize.options import Options
from qnn._tools.samples import Feeds


class _Group:
    """Matrices that multiply the same tensors, and the second moments of those."""

    def __init__(self, tensors: Sequence[str], matrices: list[Matrix]) -> None:
        self.unseen = set(tensors)
        self.matrices = matrices
        self.moments: Array | None = None
        self.rows = 0

    def add(self, values: Array) -> bool:
        rows = values.reshape(-1, values.shape[-1])
        if self.moments is None:
            self.moments = np.zeros((rows.shape[1],) * 2)
        with np.errstate(all="ignore"):
            self.moments += rows.T @ rows
        self.rows += len(rows)
        return bool(np.isfinite(np.trace(self.moments)))


def round_without_samples(
    matrices: Iterable[Matrix], options: Options, progress: Progress
) -> dict[Matrix, Rounded]:
    rounded = {}
    for matrix in matrices:
        (rounded[matrix],) = round_alike([matrix], None, 0, options)
        progress.advance(matrix.weights.size)
    return rounded


def round_with_samples(
    stages: Stages, samples: Iterable[Feeds], options: Options, progress: Progress
) -> tuple[dict[Matrix, Rounded], Activations]:
    """Also returns the float model's activations before its last stage; the caller closes them."""
    groups = _groups(stages)
    rounded: dict[Matrix, Rounded] = {}
    current = Activations(samples)
    try:
        for stage, following in zip(stages.stages, stages.stages[1:], strict=False):
            tensors = {n.input[0] for n, matrix in following.uses if n.name in matrix.products}
            watched = [(t, group) for group in groups for t in sorted(group.unseen & tensors)]
            before, current = (
                current,
                Activations(_watching(stages.advance(stage, current), watched)),
            )
            before.close()
            for group in groups:
                group.unseen -= tensors
            for group in [group for group in groups if not group.unseen]:
                groups.remove(group)
                results = round_alike(group.matrices, group.moments, group.rows, options)
                rounded |= zip(group.matrices, results, strict=True)
                progress.advance(sum(matrix.weights.size for matrix in group.matrices))
    except BaseException:
        current.close()
        raise
    return rounded, current


def _groups(stages: Stages) -> list[_Group]:
    operands: dict[Matrix, set[str]] = defaultdict(set)
    for stage in stages.stages:
        for node, matrix in stage.uses:
            if node.name in matrix.products:
                operands[matrix].add(node.input[0])
    alike = defaultdict(list)
    for matrix, tensors in operands.items():
        alike[tuple(sorted(tensors))].append(matrix)
    return [_Group(tensors, matrices) for tensors, matrices in alike.items()]


def _watching(samples: Iterable[Feeds], watched: Sequence[tuple[str, _Group]]) -> Iterator[Feeds]:
    for index, values in enumerate(samples):
        for tensor, group in watched:
            if not group.add(values[tensor]):
                raise QnnError(
                    f"tensor {tensor!r} is NaN or far too large on sample {index}; "
                    "remove that sample, or exclude the nodes that read the tensor"
                )
        yield values
