"""The pads of windows that cover an image of any size."""

from qnn._frontends.graph.constraints import Constraints
from qnn._ir.dims import Dim, Size


def same_pads(
    sizes: Constraints, size: Size, span: int, stride: int, odd_first: bool = False
) -> tuple[Size, Size]:
    """The pads that give `ceil(size / stride)` windows. An odd cell goes last, or first."""
    needed = span - 1 - (size - 1) % stride
    if not isinstance(needed, Dim):
        total = max(needed, 0)
        low = (total + odd_first) // 2
        return low, total - low
    fewest, most = ((max(span - cells, 0) + odd_first) // 2 for cells in (stride, 1))
    before = most if fewest == most else (needed + odd_first) // 2
    if span < stride:
        before = sizes.larger(before, 0)
    # No window reaches the cells beyond those needed, and they keep the padded size simple.
    return before, span - 1 - before


def ceil_mode_overhang(size: Size, span: int, stride: int, low: int, high: int) -> int:
    """How many more cells at the end let in a last, partial window that starts before `high`."""
    spare = max(span - 1 - high, 0)
    needed = (span - size - low - high) % stride
    if isinstance(needed, Dim):
        return min(stride - 1, spare)
    return needed if needed <= spare else 0
