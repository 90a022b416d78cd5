"""GridSample: each output is a weighted sum of the pixels around a point that is data."""

import itertools

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor, special
from qnn._frontends.graph.positions import flat_index, positions
from qnn._frontends.onnx.checks import check_rank, check_shape, real
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import MICROSOFT, onnx_op
from qnn._support.errors import QnnError

_MODES = ["linear", "nearest", "cubic", "bilinear", "bicubic"]
# The cubic kernel with a = -0.75, within one pixel of the point and beyond that.
_NEAR, _FAR = [1, 0, -2.25, 1.25], [3, -6, 3.75, -0.75]


def _reflect(x: Tensor, size: Size, aligned: bool) -> Tensor:
    """Folds coordinates into the image, at the centers of its edge pixels or at their borders."""
    low = 0 if aligned else -0.5
    span = x.builder.operand(size - 1 if aligned else size, x.dtype)
    phase = g.elementwise("rem", abs(x - low), span * 2)
    return g.where(span > 0, g.minimum(phase, span * 2 - phase) + low, 0)


def _taps(place: Tensor, mode: str) -> list[tuple[Tensor, Tensor | None]]:
    """The coordinates of the pixels to read along one axis, and their weights."""
    if mode == "nearest":
        return [(g.elementwise("round_even", place), None)]
    base = g.floor(place)
    t = place - base
    if mode == "linear":
        return [(base, 1 - t), (base + 1, t)]
    pieces = (t + 1, _FAR), (t, _NEAR), (1 - t, _NEAR), (2 - t, _FAR)
    return [(base + (i - 1), special.polynomial(*piece)) for i, piece in enumerate(pieces)]


@onnx_op("GridSample", since=16, note="1 to 3 spatial axes")
@onnx_op("GridSample", domain=MICROSOFT)
def grid_sample(node: Node, x: Tensor, grid: Tensor) -> Tensor:
    check_rank(x, "the input", 3, 5)
    check_rank(grid, "the grid", x.rank, x.rank)
    check_shape(grid, (x.shape[0], *grid.shape[1:-1], x.rank - 2), "the grid")
    mode, aligned = node.choice("mode", _MODES).removeprefix("bi"), node.flag("align_corners")
    padding = node.choice("padding_mode", ["zeros", "border", "reflection"])
    if mode != "nearest" and not g.is_float(x.dtype):
        raise QnnError(f"interpolates floats, got {x.dtype}; cast the input first")
    image, points = g.channels_last(g.widen(x)), real(grid)
    pixels = image.reshape([g.product(image.shape[:-1]), image.shape[-1]])

    axes = []
    for axis, size in enumerate(x.shape[2:]):
        node.builder.sizes.require_at_most(1, size, "the image must not be empty")
        unit = points[..., -1 - axis] + 1
        place = unit * 0.5 * (size - 1) if aligned else (unit * size - 1) * 0.5
        if mode != "cubic" and padding != "zeros":
            place = _reflect(place, size, aligned) if padding == "reflection" else place
            place = g.clip(place, 0, size - 1)
        taps = []
        for at, weight in _taps(place, mode):
            at = _reflect(at, size, aligned) if padding == "reflection" else at
            is_inside = (at >= 0) & (at < size)
            taps.append((g.clip(at.cast(g.I64), 0, size - 1), is_inside, weight))
        axes.append(taps)

    terms = []
    for corner in itertools.product(*axes):
        indices = [index for index, _, _ in corner]
        offsets = flat_index([positions(indices[0], 0), *indices], image.shape[:-1], trusted=-1)
        term = g.gather(pixels, offsets)
        for _, is_inside, weight in corner:
            term = g.where(is_inside[..., None], term, 0) if padding == "zeros" else term
            term = term if weight is None else term * weight.cast(term.dtype)[..., None]
        terms.append(term)
    return g.channels_first(sum(terms[1:], terms[0])).cast(x.dtype)
