"""Chooses the matrices that get 8 bits, under a budget of size or of error."""

from collections.abc import Callable, Mapping

from qnn._support.errors import QnnError
from qnn._tools.quantize.blocks.matrices import Matrix
from qnn._tools.quantize.blocks.rounding import Rounded
from qnn._tools.quantize.blocks.writing import stored_bytes


def ranked(harms: Mapping[Matrix, float], rounded: Mapping[Matrix, Rounded]) -> list[Matrix]:
    """The 4-bit matrices, from the most harm removed per byte down."""
    narrow = [matrix for matrix in harms if rounded[matrix].bits == 4]
    return sorted(narrow, key=lambda matrix: -harms[matrix] / rounded[matrix].packed.nbytes)


def within_size(
    ranking: list[Matrix],
    rounded: Mapping[Matrix, Rounded],
    widen: Callable[[Matrix], Rounded],
    room: int,
) -> list[Matrix]:
    """Go down the ranking, and take each matrix that still fits."""
    chosen = []
    for matrix in ranking:
        narrow = rounded[matrix]
        if 2 * narrow.packed.nbytes + narrow.scales.nbytes - stored_bytes(narrow) > room:
            continue
        growth = stored_bytes(widen(matrix)) - stored_bytes(narrow) + 16  # for longer lengths
        if growth <= room:
            chosen.append(matrix)
            room -= growth
    return chosen


def within_error(
    ranking: list[Matrix],
    harms: Mapping[Matrix, float],
    measure: Callable[[list[Matrix]], float],
    error: float,
    limit: float,
    exponent: int,
) -> tuple[list[Matrix], float]:
    """A short run from the top of the ranking that meets `limit`, and its error.

    With none, the model has `error`. Errors to the `exponent` add up about as the harms do, so
    each measurement, which costs a compilation, predicts the next length to try.
    """
    count = 0
    while error > limit:
        if count == len(ranking):
            raise QnnError(
                f"max_error={limit:g} cannot be met: with {count} matrices in 8 bits, which is all "
                f"that can be, the error is {error:.3g}; raise max_error, or any max_size"
            )
        remaining = sum(harms.values()) - sum(harms[matrix] for matrix in ranking[:count])
        allowed = remaining * (0.97 * limit / error) ** exponent
        while True:
            remaining -= harms[ranking[count]]
            count += 1
            if remaining <= allowed or count == len(ranking):
                break
        error = measure(ranking[:count])
    return ranking[:count], error
