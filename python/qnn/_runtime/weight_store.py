"""Lets the specializations of a model share the packed weights that they have in common."""

import itertools
import weakref

import xxhash

from qnn._runtime.artifact import Artifact
from qnn._runtime.pages import Pages, round_up

_ALIGNMENT = 64


class WeightStore:
    """Finds constants by their content. It keeps none alive: the programs that use them do."""

    def __init__(self) -> None:
        self._pieces: weakref.WeakValueDictionary[bytes, Pages] = weakref.WeakValueDictionary()

    def share(self, artifact: Artifact) -> list[Pages]:
        """Memory that holds each of the artifact's constants, with the padding that follows it."""
        weights = artifact.weights
        bounds = [*artifact.description.weight_offsets, weights.size]
        own = [weights.part(start, end - start) for start, end in itertools.pairwise(bounds)]
        digests = [xxhash.xxh3_128_digest(piece.view()) for piece in own]
        shared = {d: piece for d in digests if (piece := self._pieces.get(d)) is not None}
        new = {d: piece for d, piece in zip(digests, own, strict=True) if d not in shared}
        if shared:  # the artifact's buffer can be freed only if nothing stays in it
            new = _compact(new)
        self._pieces.update(new)
        pieces = shared | new
        return [pieces[digest] for digest in digests]


def _compact(pieces: dict[bytes, Pages]) -> dict[bytes, Pages]:
    buffer = Pages.allocate(sum(round_up(piece.size, _ALIGNMENT) for piece in pieces.values()))
    copies = {}
    offset = 0
    for digest, piece in pieces.items():
        copies[digest] = buffer.part(offset, piece.size)
        copies[digest].view()[:] = piece.view()
        offset += round_up(piece.size, _ALIGNMENT)
    return copies
