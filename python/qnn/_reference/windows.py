"""The sliding window that convolution and pooling share."""

from collections.abc import Iterator, Sequence

import numpy as np

from qnn._reference.elements import Array, Type
from qnn._support.errors import QnnError


def window_cells(
    result: Type,
    x: Array,
    padding: Array,
    window: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int],
) -> Iterator[tuple[tuple[int, ...], Array]]:
    """For each cell of the window in row-major order, what it covers at every output position."""
    if min(pads) < 0:
        raise QnnError(f"the pads {list(pads)} must not be negative")
    rank = len(window)
    widths = [(0, 0), *zip(pads[:rank], pads[rank:], strict=True), (0, 0)]
    padded = np.pad(x, widths, constant_values=padding)
    for cell in np.ndindex(*window):
        axes = zip(cell, dilations, strides, result.shape[1:-1], strict=True)
        covered = [slice(i * gap, i * gap + count * step, step) for i, gap, step, count in axes]
        yield cell, padded[:, *covered, :]
