"""Finds the float model's counterpart of a quantized value, without relying on names."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from qnn._ir import reading
from qnn._ir.native import ir
from qnn._tools.explain.program import Array, Program, is_real, kind_of

HUGE = 1e30  # attention masks add such numbers; they are no signal
# Magnitude only breaks ties, such as between a value and half of it: a bad scale distorts it.
_MAGNITUDE_WEIGHT = 1e-3

T = TypeVar("T")


@dataclass(frozen=True)
class Match:
    value: ir.Value
    permutation: tuple[int, ...]  # the importer may leave either side with its channels last

    def arrange(self, array: Array, sizes: list[int]) -> Array:
        """The quantized model's array in the shape of `value`."""
        return array.transpose(self.permutation).reshape(reading.shape_of(self.value.type, sizes))


def find_match(
    original: Program,
    depth: int,
    evidence: Sequence[Array],
    known: dict[ir.Value, Array],
    sizes: list[int],
) -> Match | None:
    """The value that `evidence[0]` approximates. Further evidence is proportional to it.

    Quantizers rename, merge and drop nodes, but keep the products. So of the values that have
    the same size and lie behind as many products, this is the one that points the same way.
    """
    values = [node.result for node in original.nodes if node.depth == depth]
    if depth == 0:
        values = [*original.inputs.values(), *values]
    candidates = [
        Match(value, permutation)
        for value in filter(is_real, values)
        for permutation in _permutations(evidence[0].shape, reading.shape_of(value.type, sizes))
    ]

    def likeness(match: Match) -> float:
        theirs = tamed(original.evaluate(match.value, known, sizes))
        ours = [tamed(match.arrange(array, sizes)) for array in evidence]
        their_norm, *norms = (float(np.linalg.norm(array)) or 1 / HUGE for array in (theirs, *ours))
        cosines = sum(theirs @ a / their_norm / norm for a, norm in zip(ours, norms, strict=True))
        return float(cosines - _MAGNITUDE_WEIGHT * abs(math.log(norms[0] / their_norm)))

    return max(candidates, key=likeness, default=None)


def _permutations(ours: tuple[int, ...], theirs: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    axes = tuple(range(len(ours)))
    if math.prod(ours) == math.prod(theirs):
        yield axes
    if len(ours) > 2:
        for moved in dict.fromkeys([(0, *axes[2:], 1), (0, axes[-1], *axes[1:-1])]):
            if tuple(ours[axis] for axis in moved) == theirs:
                yield moved


def aliases(
    program: Program, value: ir.Value, array: Array, sizes: list[int]
) -> dict[ir.Value, Array]:
    """`array` as `value`, and in its node's other layouts, which some readers take directly."""
    found = {value: array.astype(reading.dtype_of(value.type), copy=False)}
    while (op := program.definition(value)) and kind_of(op) in ("transpose", "reshape"):
        array, source = found[value], op.operands[0]
        if program.node_of.get(source) is not program.node_of[value]:
            break
        if kind_of(op) == "transpose":
            array = array.transpose(np.argsort(reading.attributes_of(op)["permutation"]))
        found[source], value = array.reshape(reading.shape_of(source.type, sizes)), source
    return found


def paired(ours: Collection[str], theirs: Mapping[str, T]) -> dict[str, T]:
    """For our names, their values: by name, or by position if a converter renamed them."""
    if len(ours) == len(theirs) and set(ours) != theirs.keys():
        return dict(zip(ours, theirs.values(), strict=True))
    return {name: theirs[name] for name in ours if name in theirs}


def tamed(array: Array) -> Array:
    flat = array.astype(np.float64).reshape(-1)
    return np.where(np.abs(flat) < HUGE, flat, 0)
