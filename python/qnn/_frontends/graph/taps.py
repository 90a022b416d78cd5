"""Sums of a few looked-up terms, which a reduction would first store all together."""

import functools
from collections.abc import Callable, Sequence

from qnn._frontends.graph.control import Step, loop
from qnn._frontends.graph.tensor import Tensor
from qnn._ir.dims import Size

_MOST_UNROLLED = 16


def accumulate(
    start: Tensor, shape: Sequence[Size], count: Size, add: Callable[[Tensor, Size], Tensor]
) -> Tensor:
    """From the scalar `start`, `total = add(total, i)` for each `i` below `count`.

    A short sum is one chain of elementwise ops. A long or an open one is a loop.
    """
    if isinstance(count, int) and 0 < count <= _MOST_UNROLLED:
        return functools.reduce(add, range(count), start)
    inits = [start.broadcast_to(shape)]
    return loop(start.builder, count, inits, lambda i, total: Step([add(total[0], i)])).carried[0]
