"""Checks on operands that many converters share."""

from qnn._frontends import graph as g
from qnn._frontends.graph import Tensor
from qnn._support.errors import QnnError

# Index and coefficient tables are computed while importing.
MAX_TABLE = 2**26


def real(x: Tensor) -> Tensor:
    """A float tensor in the type that its arithmetic is done in."""
    if not g.is_float(x.dtype):
        raise QnnError(f"takes floats, got {x.dtype}; cast the input first")
    return g.widen(x)


def numeric(x: Tensor) -> Tensor:
    """As `real`, but integers pass too."""
    if x.dtype == g.BOOL:
        raise QnnError("arithmetic is not defined on bool; cast it first")
    return g.widen(x)


def integers(x: Tensor, what: str) -> Tensor:
    """An integer tensor as int64."""
    if not g.is_integer(x.dtype):
        raise QnnError(f"{what} must be integers, got {x.dtype}")
    return x.cast(g.I64)


def scalar(x: Tensor, what: str) -> Tensor:
    if x.size != 1:
        raise QnnError(f"{what} must be a single value, got {x}")
    return x.reshape([])


def check_rank(x: Tensor, what: str, low: int, high: int | None = None) -> None:
    """Without `high`, any rank from `low` up passes."""
    if x.rank < low or (high is not None and x.rank > high):
        ranks = f"{low} or more" if high is None else low if low == high else f"{low} to {high}"
        raise QnnError(f"{what} must have rank {ranks}, got {x}")


def check_shape(x: Tensor, shape: g.Shape, what: str) -> None:
    x.builder.sizes.same_shape(x.shape, shape, f"{what} must have shape {g.format_shape(shape)}")


def check_table(entries: g.Size, what: str) -> None:
    if isinstance(entries, int) and entries > MAX_TABLE:
        raise QnnError(f"{what} needs a table of {entries} entries, and the limit is 2^26")
