"""The graph under construction: its inputs, its ops and its constants."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qnn._frontends.graph import arithmetic, doubles, folding, movement, products
from qnn._frontends.graph.constraints import Constraints, SizeMismatch
from qnn._frontends.graph.dtypes import I64, SUPPORTED, Array, DType
from qnn._frontends.graph.elements import size_at
from qnn._frontends.graph.tensor import Body, Op, Operand, Tensor
from qnn._ir.dims import Dim, Shape, Size, Symbol, format_shape
from qnn._support.errors import NeedsShapes, NeedsSpecialization, NeedsValues, QnnError, TensorSpec
from qnn._support.metadata import Metadata

if TYPE_CHECKING:
    from qnn._ir.native import ir

MAX_RANK = 16
MAX_ELEMENTS = 2**36
MAX_OPS = 2_000_000


def check_shape(shape: Sequence[Size]) -> None:
    """Refuses a shape past the limits, before anything of that size is allocated."""
    if len(shape) > MAX_RANK:
        raise QnnError(f"a tensor has {len(shape)} dimensions, and the limit is {MAX_RANK}")
    static = [size for size in shape if not isinstance(size, Dim)]
    if min(static, default=0) < 0:
        raise SizeMismatch(f"the shape {format_shape(shape)} has a negative size")
    if math.prod(filter(None, static)) > MAX_ELEMENTS:
        raise QnnError(
            f"a tensor of shape {format_shape(shape)} is past the limit of 2^36 elements; "
            "use smaller sizes"
        )


class Builder:
    """Records ops, folding those on constants. `finish` emits the ones that the outputs need."""

    # These modules are built from tensors, whose own operators therefore reach them through here.
    arithmetic, movement, products, doubles = arithmetic, movement, products, doubles

    def __init__(self) -> None:
        self.sizes = Constraints()
        self.inputs: dict[str, Tensor] = {}
        self.input_specs: list[TensorSpec] = []
        # Set while the operands come from input sizes, which may or may not be pinned. Ops whose
        # last bits are open are then left to the kernels, so that both give the same bits.
        self.folds_only_exactly = False
        self.runtime_ranges: dict[str, None] = {}
        self.binders: dict[Symbol, Op] = {}
        self.measured: dict[tuple[Tensor, int, bool], Size] = {}
        # The iteration of each loop that is being built, for frontends that key random numbers.
        self.iterations: list[Size] = []
        self._positions = count()

    @contextmanager
    def at(self, name: str, kind: str = "") -> Iterator[None]:
        """Names the source node of the ops built inside, and of the errors raised inside."""
        outer, self.sizes.location = self.sizes.location, name
        try:
            yield
        except QnnError as error:
            if hasattr(error, "node"):
                raise
            if isinstance(error, NeedsSpecialization):
                error.inputs = tuple(self.input_specs)
            error.args = (f"node {name!r}{f' ({kind})' if kind else ''}: {error}",)
            error.node = name  # type: ignore[attr-defined]
            raise
        finally:
            self.sizes.location = outer

    def note_runtime_range(self) -> None:
        """Records, for `qnn explain`, that the current node takes a range from the data."""
        self.runtime_ranges[self.sizes.location] = None

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str | None]) -> Tensor:
        """Adds an argument. A size is a number, a symbol's name, or None for a new symbol."""
        if name in self.inputs:
            raise QnnError(f"two inputs are named {name!r}; rename one")
        named = tuple(f"{name}_dim{i}" if size is None else size for i, size in enumerate(shape))
        sizes = [
            self.sizes.symbol(size, f"axis {axis} of input {name!r}")
            if isinstance(size, str)
            else size
            for axis, size in enumerate(named)
        ]
        try:
            (tensor,) = self.binding("input", (), [(sizes, np.dtype(dtype))], name=name)
        except QnnError as error:
            raise QnnError(f"input {name!r}: {error}") from None
        tensor.op.region = self.sizes.top
        self.inputs[name] = tensor
        self.input_specs.append(TensorSpec(name, tensor.dtype, named))
        return tensor

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """A constant, which shares the memory of `value`."""
        with np.errstate(over="ignore"):
            array = np.asarray(value, dtype)
        (tensor,) = self._op("constant", (), {}, [(array.shape, array.dtype)]).results
        tensor.elements, tensor.is_constant, tensor.op.region = array, True, self.sizes.top
        return tensor

    def of_sizes(self, sizes: Size | Sequence[Size] | Array, dtype: DTypeLike = I64) -> Tensor:
        """A small tensor whose elements are sizes, which shape arithmetic can see through."""
        elements = np.array(sizes, object)
        flat = [self.sizes.shorten(s) if isinstance(s, Dim) else int(s) for s in elements.flat]
        if not any(isinstance(size, Dim) for size in flat):
            wrapped = np.array([int(size) % 2**64 for size in flat], np.uint64).view(I64)
            return self.constant(wrapped.reshape(elements.shape).astype(dtype))
        (tensor,) = self._op("sizes", (), {}, [(elements.shape, np.dtype(dtype))]).results
        tensor.elements = np.array(flat, object).reshape(elements.shape)
        return tensor

    def operand(self, value: Operand, dtype: DTypeLike) -> Tensor:
        """`value` if it is a tensor, else a tensor of `dtype` that holds it."""
        if isinstance(value, Tensor):
            return value
        if isinstance(value, Dim):
            return self.of_sizes(value, dtype)
        return self.constant(value, dtype)

    def settled(self, x: Tensor) -> Tensor:
        """`x` as a stored constant if it is one, however large it has grown."""
        return self.constant(folding.evaluate(x)) if x.is_constant else x

    def full(self, shape: Sequence[Size], value: Operand, dtype: DTypeLike) -> Tensor:
        return self.operand(value, dtype).broadcast_to(shape)

    def iota(self, length: Size) -> Tensor:
        """The int64 vector 0, 1, ..., length - 1."""
        return self.op("iota", [], [length], I64)

    def op(
        self,
        name: str,
        operands: Sequence[Tensor],
        shape: Sequence[Size],
        dtype: DType,
        **attributes: Any,
    ) -> Tensor:
        """Adds an op of the dialect, unchecked. Attributes that are None are left out."""
        return self.op_with_results(name, operands, [(shape, dtype)], **attributes)[0]

    def op_with_results(
        self,
        name: str,
        operands: Sequence[Tensor],
        types: Sequence[tuple[Sequence[Size], DType]],
        fold: bool = True,
        **attributes: Any,
    ) -> tuple[Tensor, ...]:
        attributes = {key: value for key, value in attributes.items() if value is not None}
        results = self._op(name, tuple(operands), attributes, types).results
        if not fold:
            return results
        for size in results[0].declared_shape:
            self.sizes.shorten(size, is_size=True)
        return folding.fold(self, results[0].op) or results

    def binding(
        self,
        name: str,
        operands: Sequence[Tensor],
        types: Sequence[tuple[Sequence[Size], DType]],
        /,
        binds: Iterable[Symbol] = (),
        bodies: Sequence[Body] = (),
        **attributes: Any,
    ) -> tuple[Tensor, ...]:
        """Adds an op that never folds, and may bind symbols or have regions."""
        op = self._op(name, tuple(operands), attributes, types)
        op.binds, op.bodies = tuple(binds), tuple(bodies)
        self.binders |= dict.fromkeys(op.binds, op)
        self.sizes.depend_on_data |= bool(op.binds) and any(x.is_data for x in operands)
        for result in op.results:
            result.is_data = True
        return op.results

    def check_in_scope(self, tensors: Iterable[Tensor]) -> None:
        assert all(x.op.region.is_open for x in tensors), "a tensor has left its branch or loop"

    def _op(
        self,
        name: str,
        operands: tuple[Tensor, ...],
        attributes: dict[str, Any],
        types: Sequence[tuple[Sequence[Size], DType]],
    ) -> Op:
        self.check_in_scope(operands)
        location, region = self.sizes.location, self.sizes.region
        shapes = tuple(x.shape for x in operands)
        op = Op(name, operands, attributes, location, next(self._positions), region, shapes)
        if op.position > MAX_OPS:
            raise QnnError(f"the model is past the limit of {MAX_OPS:,} ops; split it")
        for sizes, dtype in types:
            if dtype not in SUPPORTED:
                raise QnnError(f"tensors of type {dtype} are not supported")
            shape: Shape = tuple(size if isinstance(size, Dim) else int(size) for size in sizes)
            check_shape(shape)
            op.results += (Tensor(self, op, shape, dtype),)
            op.results[-1].is_data = any(x.is_data for x in operands)
        return op

    def require_known(self, tensors: Sequence[Tensor | None], what: str) -> None:
        """Raises `NeedsValues` with every input whose data any of `tensors` depends on."""
        needed = folding.inputs_of(x for x in tensors if x is not None and x.is_data)
        if needed:
            names = ", ".join(map(repr, needed))
            raise NeedsValues(f"{what} depends on the values of {names}", needed)

    def evaluate(self, tensor: Tensor, what: str = "an operand") -> Array:
        """The elements of a tensor that must be known now. Raises `NeedsSpecialization`."""
        if tensor.is_constant:
            return folding.evaluate(tensor)
        sizes = self.evaluate_sizes(tensor, what, guess=True)
        return np.array([int(s) for s in sizes], object).reshape(tensor.shape).astype(tensor.dtype)

    def evaluate_sizes(
        self, tensor: Tensor, what: str = "a shape", guess: bool = False
    ) -> list[Size]:
        """The elements of an integer tensor, which may depend on symbols but not on data.

        With `guess`, even comparisons that could go either way are assumed to go one way.
        """
        if tensor.elements is None and not tensor.is_constant:
            self.require_known([tensor], what)
            try:
                tensor = folding.refold_with_assumptions(tensor, what, guess)
            except NeedsShapes:
                length = min(int(tensor.size), folding.MAX_SIZES)
                exact = [size for i in range(length) if (size := size_at(tensor, i)) is not None]
                if len(exact) != tensor.size:
                    raise
                return list(self.sizes.resolve_all(tuple(exact)))
        if tensor.size > folding.MAX_SIZES:
            raise QnnError(f"{what} has {tensor.size} elements, which is too many")
        elements = folding.evaluate(tensor) if tensor.elements is None else tensor.elements
        return [self.sizes.resolve(s) if isinstance(s, Dim) else int(s) for s in elements.flat]

    def finish(
        self,
        outputs: Mapping[str, Tensor],
        overridable: Sequence[str] = (),
        metadata: Metadata | None = None,
    ) -> ir.Module:
        """The verified module, in a fresh context."""
        from qnn._frontends.graph.emit import emit_module  # only here, as it loads MLIR

        return emit_module(self, outputs, overridable, metadata or Metadata())
