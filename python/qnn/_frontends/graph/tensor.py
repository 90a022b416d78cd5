"""Handles to the values of a graph under construction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from qnn._frontends.graph.dtypes import Array, DType
from qnn._frontends.graph.regions import Region
from qnn._ir.dims import Dim, Shape, Size, Symbol, format_shape, product
from qnn._support.errors import QnnError

if TYPE_CHECKING:
    from qnn._frontends.graph.builder import Builder

# The functions that the compiler approximates in its own way.
POLYNOMIALS = frozenset({"exp", "log", "erf", "tanh", "sin", "cos", "pow"})
# The attributes of ops that hold sizes.
SIZE_ATTRIBUTES = frozenset({"starts", "pads", "low", "count", "value"})


@dataclass(frozen=True, eq=False)
class Body:
    """A region's arguments and symbols, and what it yields, with the shapes seen there."""

    region: Region
    arguments: Sequence[Tensor]
    yields: Sequence[tuple[Tensor, Shape]]
    binds: Sequence[Symbol] = ()


@dataclass(eq=False, slots=True)
class Op:
    """One op of the dialect, or a leaf: `input`, `argument`, `constant` or `sizes`."""

    name: str
    operands: tuple[Tensor, ...]
    attributes: dict[str, Any]
    location: str
    position: int
    region: Region
    operand_shapes: tuple[Shape, ...]  # as they were seen when the op was built
    results: tuple[Tensor, ...] = ()
    binds: tuple[Symbol, ...] = ()
    bodies: tuple[Body, ...] = ()


class Tensor:
    """A value with a type. Operators and methods follow numpy and add ops to its builder.

    `value` holds the elements of a folded constant. `elements` also covers small tensors of
    symbolic sizes, as an object array. `is_constant` is true of anything that `Builder.evaluate`
    can compute, such as dequantized weights, which are left unfolded. `is_data` is true of what
    follows from more than constants and sizes.
    """

    __slots__ = ("builder", "declared_shape", "dtype", "elements", "is_constant", "is_data", "op")
    __array_ufunc__ = None  # numpy defers to the reflected operators

    def __init__(self, builder: Builder, op: Op, shape: Shape, dtype: DType) -> None:
        self.builder, self.op, self.declared_shape, self.dtype = builder, op, shape, dtype
        self.elements: Array | None = None
        self.is_constant = self.is_data = False

    @property
    def shape(self) -> Shape:
        return self.builder.sizes.resolve_all(self.declared_shape)

    @property
    def static_shape(self) -> tuple[int, ...]:
        """The shape as integers. Raises `NeedsShapes` if it is symbolic."""
        return tuple(map(int, self.shape))

    @property
    def rank(self) -> int:
        return len(self.declared_shape)

    @property
    def size(self) -> Size:
        return product(self.shape)

    @property
    def value(self) -> Array | None:
        return self.elements if self.op.name == "constant" else None

    def axis(self, axis: int) -> int:
        """Checks an axis, which may count from the end."""
        return normalize_axis(axis, self.rank)

    def __repr__(self) -> str:
        return f"{self.dtype}{format_shape(self.shape)}"

    def __bool__(self) -> bool:
        raise TypeError("a graph tensor has no truth value")

    def cast(self, dtype: DTypeLike, saturate: bool = True) -> Tensor:
        return self.builder.arithmetic.cast(self, dtype, saturate)

    def reshape(self, shape: Sequence[Size]) -> Tensor:
        return self.builder.movement.reshape(self, shape)

    def transpose(self, permutation: Sequence[int]) -> Tensor:
        return self.builder.movement.transpose(self, permutation)

    def move_axis(self, source: int, destination: int) -> Tensor:
        order = list(range(self.rank))
        order.insert(self.axis(destination), order.pop(self.axis(source)))
        return self.transpose(order)

    def broadcast_to(self, shape: Sequence[Size]) -> Tensor:
        return self.builder.movement.broadcast_to(self, shape)

    def squeeze(self, axes: Sequence[int]) -> Tensor:
        return self.builder.movement.squeeze(self, axes)

    def unsqueeze(self, axes: Sequence[int]) -> Tensor:
        return self.builder.movement.unsqueeze(self, axes)

    def __getitem__(self, key: Any) -> Tensor:
        """Basic indexing: sizes, slices, `None` and `...`."""
        return self.builder.movement.index(self, key if isinstance(key, tuple) else (key,))

    def __neg__(self) -> Tensor:
        return self.builder.arithmetic.elementwise("neg", self)

    def __abs__(self) -> Tensor:
        return self.builder.arithmetic.elementwise("abs", self)

    def __invert__(self) -> Tensor:
        return self.builder.arithmetic.elementwise("not", self)

    def __add__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("add", self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("add", other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("sub", self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("sub", other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("mul", self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("mul", other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        """Integers stay integers, and round toward zero."""
        return self.builder.arithmetic.elementwise("div", self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("div", other, self)

    def __and__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("and", self, other)

    def __or__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("or", self, other)

    def __xor__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("xor", self, other)

    def __lshift__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("shift_left", self, other)

    def __rshift__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("shift_right", self, other)

    def __lt__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("less", self, other)

    def __le__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("less_equal", self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("less", other, self)

    def __ge__(self, other: Operand) -> Tensor:
        return self.builder.arithmetic.elementwise("less_equal", other, self)

    def __matmul__(self, other: Tensor) -> Tensor:
        return self.builder.products.matmul(self, other)


# Anything but a tensor takes the element type of the tensors beside it.
Operand: TypeAlias = Tensor | Dim | float | np.generic | Array


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise QnnError(f"axis {axis} is out of range for a tensor of rank {rank}")
    return axis % rank


def normalize_axes(axes: Sequence[int], rank: int) -> list[int]:
    result = [normalize_axis(axis, rank) for axis in axes]
    if len(set(result)) != len(result):
        raise QnnError(f"the axes {list(axes)} name one axis twice")
    return result


def same_dtype(tensors: Sequence[Tensor]) -> DType:
    if any(tensor.dtype != tensors[0].dtype for tensor in tensors):
        found = " and ".join(dict.fromkeys(str(tensor.dtype) for tensor in tensors))
        raise QnnError(f"the operands must have one element type, got {found}; cast one of them")
    return tensors[0].dtype
