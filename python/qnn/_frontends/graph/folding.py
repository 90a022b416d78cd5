"""Computes at import what depends only on constants and on sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from qnn._frontends.graph.constraints import Constraints
from qnn._frontends.graph.dtypes import BOOL, F32, F64, I32, I64, Array, is_float
from qnn._frontends.graph.tensor import POLYNOMIALS, SIZE_ATTRIBUTES, Op, Tensor
from qnn._ir.dims import Size, divide_exactly, is_computed, symbols_in
from qnn._support.errors import NeedsShapes, QnnError

if TYPE_CHECKING:
    from qnn._frontends.graph.builder import Builder

MAX_SIZES = 4096  # elements of a tensor of symbolic sizes
_SMALL = 2**16  # elements of a constant that is cheaper to store than to think about
_MAX_JOINED = 2**26
_MAX_EVALUATED = 2**28
_MAX_FOLDED_PRODUCTS = 2**24

_VIEWS = frozenset({"reshape", "transpose", "slice", "broadcast"})


class Assume(IntEnum):
    """Which comparisons of sizes that cannot be proved are left to a check at each call."""

    NOTHING = 0
    ORDINARY = 1
    ANY = 2


def ancestors(tensors: Iterable[Tensor], stop: Callable[[Tensor], bool] | None = None) -> list[Op]:
    """The ops that compute `tensors`, in order, leaving out the tensors that `stop` accepts."""
    seen: set[Op] = set()
    pending = list(tensors)
    while pending:
        tensor = pending.pop()
        if tensor.op not in seen and not (stop and stop(tensor)):
            seen.add(tensor.op)
            pending += tensor.op.operands
    return sorted(seen, key=lambda op: op.position)


def inputs_of(tensors: Iterable[Tensor]) -> list[str]:
    return [op.attributes["name"] for op in ancestors(tensors) if op.name == "input"]


def fold(builder: Builder, op: Op, assume: Assume = Assume.NOTHING) -> tuple[Tensor, ...] | None:
    """Replacements for the results of `op`, if they are known and worth storing."""
    if not all(x.is_constant or x.elements is not None for x in op.operands):
        return None
    sizes = [size for result in op.results for size in result.shape]
    sizes += [size for key in SIZE_ATTRIBUTES for size in op.attributes.get(key, ())]
    if symbols_in(sizes) or any(symbols_in(x.declared_shape) for x in op.operands):
        return None
    if not all(x.is_constant for x in op.operands):
        return _fold_sizes(builder, op, assume)
    for result in op.results:
        result.is_constant = True
    op.region = builder.sizes.top
    if not _is_worth_folding(builder, op):
        return None
    return tuple(map(builder.constant, _run(op, [evaluate(x) for x in op.operands])))


def _is_worth_folding(builder: Builder, op: Op) -> bool:
    size = int(op.results[0].size)
    stored = [int(x.size) for x in op.operands]
    if size > max(_SMALL, *stored, min(sum(stored), _MAX_JOINED)):
        return False
    # Passes form integer kernels from dequantized constants and the views on top of them.
    if op.name == "dequantize":
        return False
    unfolded = [x for x in op.operands if x.value is None]
    if unfolded and (op.name in _VIEWS or op.name == "cast" or builder.folds_only_exactly):
        return False
    if op.name != "quantize" and any(x.size > _SMALL for x in unfolded):
        return False
    if unfolded and (size > _MAX_EVALUATED or _work(op) > _MAX_EVALUATED):
        return False
    if _products(op) > _MAX_FOLDED_PRODUCTS:
        return False
    if builder.folds_only_exactly and is_float(op.results[0].dtype):
        is_sum = op.name in ("matmul", "conv", "pool", "reduce")
        return not is_sum and op.attributes.get("function") not in POLYNOMIALS
    return True


def _products(op: Op) -> int:
    """How many steps a windowed op or a matrix product takes."""
    size = int(op.results[0].size)
    if op.name == "matmul":
        return size * int(op.operands[0].shape[-1])
    if op.name == "conv":
        return size * int(op.operands[1].size) // int(op.operands[1].shape[0])
    return size * int(np.prod(op.attributes["window"], dtype=object)) if op.name == "pool" else 0


def _work(op: Op) -> int:
    needed = ancestors(op.results, stop=lambda tensor: tensor.value is not None)
    return sum(max(int(step.results[0].size), _products(step)) for step in needed)


def evaluate(tensor: Tensor) -> Array:
    """The elements of a constant tensor, folded or not."""
    if tensor.value is not None:
        return tensor.value
    if _work(tensor.op) > 4 * _MAX_EVALUATED:
        raise QnnError(f"a constant of type {tensor} is too costly to compute while importing")
    values: dict[Tensor, Array] = {}
    for op in ancestors([tensor], stop=lambda x: x.value is not None):
        operands = [values[x] if x.value is None else x.value for x in op.operands]
        values.update(zip(op.results, _run(op, operands), strict=True))
    return values[tensor]


def _run(op: Op, operands: list[Array]) -> list[Array]:
    if (moved := _move(op, operands)) is not None:
        return [moved]
    from qnn._reference import evaluate_op  # only here, as it loads MLIR

    types = [(result.static_shape, result.dtype) for result in op.results]
    return [np.asarray(x) for x in evaluate_op(op.name, operands, op.attributes, types)]


def _move(op: Op, operands: list[Array]) -> Array | None:
    """Ops that only move elements, which need no copy and work on arrays of sizes too."""
    shape = op.results[0].static_shape
    match op.name:
        case "reshape":
            return operands[0].reshape(shape)
        case "transpose":
            return operands[0].transpose(op.attributes["permutation"])
        case "broadcast":
            return np.broadcast_to(operands[0], shape)
        case "concat":
            return np.concatenate(operands, op.attributes["axis"])
        case "slice":
            axes = zip(op.attributes["starts"], op.attributes["steps"], strict=True)
            from_starts: Any = (..., *(slice(start, None, step) for start, step in axes))
            to_lengths: Any = (..., *map(slice, shape))
            return np.asarray(operands[0][from_starts][to_lengths])
    return None


def _fold_sizes(builder: Builder, op: Op, assume: Assume) -> tuple[Tensor, ...] | None:
    result = op.results[0]
    if any(x.size > MAX_SIZES for x in (result, *op.operands)):
        return None
    given = [_as_sizes(x, bool(assume)) for x in op.operands]
    operands = [array for array in given if array is not None]
    if len(operands) < len(given):
        return None
    elements = _move(op, operands)
    if elements is None:
        try:
            elements = _compute_sizes(builder.sizes, op, operands, assume)
        except NeedsShapes:
            return None
    return None if elements is None else (builder.of_sizes(elements, result.dtype),)


def _as_sizes(x: Tensor, with_floats: bool) -> Array | None:
    """The elements as Python integers and Dims, if they are whole numbers."""
    if not x.is_constant:
        return x.elements
    if x.dtype in (I32, I64, BOOL):
        return evaluate(x).astype(object)
    if not with_floats or x.dtype not in (F32, F64):
        return None
    values = evaluate(x)
    is_whole = (values == np.rint(values)) & (abs(values) < 2**24)
    return values.astype(I64).astype(object) if is_whole.all() else None


def _compute_sizes(
    sizes: Constraints, op: Op, operands: list[Array], assume: Assume
) -> Array | None:
    dtype = op.results[0].dtype
    if op.name == "cast" and dtype in (I32, I64, F32, F64):
        return operands[0]
    if op.name == "cast" and dtype != BOOL:
        return None
    if op.name == "gather" and op.operands[1].value is not None:
        return np.asarray(operands[0].take(op.operands[1].value, op.attributes["axis"]), object)
    name = op.attributes.get("function", op.name)
    if is_float(op.operands[-1].dtype):
        # Floats round where polynomials do not, so this is only for results that become shapes.
        if not assume:
            return None
        if name in ("floor", "ceil", "round_even"):
            return operands[0]
        if name == "div" and any(divide_exactly(*pair) is None for pair in np.broadcast(*operands)):
            return None
    if op.name == "reduce" and op.attributes["combiner"] in ("sum", "product"):
        combine = np.add if op.attributes["combiner"] == "sum" else np.multiply
        return np.asarray(combine.reduce(operands[0], tuple(op.attributes["axes"]), keepdims=True))
    function = _size_function(sizes, name, assume)
    if function is None:
        return None
    elements = [function(*row) for row in np.broadcast(*operands)]
    return np.array(elements, object).reshape(op.results[0].static_shape)


def _size_function(sizes: Constraints, name: str, assume: Assume) -> Callable[..., Any] | None:
    """An elementwise function on sizes, which raises `NeedsShapes` where it cannot tell."""
    what = "a size that depends on a comparison"

    def at_most(a: Size, b: Size) -> bool:
        may_guess = assume == Assume.ANY or (assume and not sizes.goes_either_way(a, b))
        known = sizes.assume_at_most(a, b, what) if may_guess else sizes.known_at_most(a, b)
        if known is None:
            raise NeedsShapes(what)
        return known

    def equal(a: Size, b: Size) -> bool:
        if sizes.known_at_most(a, b) is False or sizes.known_at_most(b, a) is False:
            return False
        return at_most(a, b) and at_most(b, a)

    def minimum(a: Size, b: Size) -> Size:
        if assume or is_computed(a, b):
            return sizes.minimum(a, b, what)
        return a if not sizes.known_at_most(b, a) and at_most(a, b) else b

    def maximum(a: Size, b: Size) -> Size:
        if is_computed(a, b) or (assume and sizes.goes_either_way(a, b)):
            return sizes.larger(a, b)
        return b if minimum(a, b) in (a, sizes.resolve(a)) else a

    def divide(a: Size, b: Size) -> Size:
        if b == 0:
            raise QnnError("integer division by zero")
        if (exact := divide_exactly(a, b)) is not None:
            return exact
        sign = 1
        if not at_most(0, a):
            a, sign = -a, -sign
        if not at_most(0, b):
            b, sign = -b, -sign
        return (sizes.quotient(a, b, "a divisor") if assume else a // b) * sign

    functions: dict[str, Callable[..., Any]] = {
        "add": lambda a, b: a + b,
        "sub": lambda a, b: a - b,
        "mul": lambda a, b: a * b,
        "neg": lambda a: -a,
        "abs": lambda a: a if at_most(0, a) else -a,
        "div": divide,
        "rem": lambda a, b: a - divide(a, b) * b,
        "min": minimum,
        "max": maximum,
        "equal": equal,
        "less": lambda a, b: not at_most(b, a),
        "less_equal": at_most,
        "select": lambda condition, a, b: a if condition else b,
        "cast": lambda a: not equal(a, 0),
    }
    return functions.get(name)


def refold_with_assumptions(tensor: Tensor, what: str, guess: bool) -> Tensor:
    """Resolves shape arithmetic that compares symbols, by assuming how the comparisons go."""
    known: dict[Tensor, Tensor] = {}
    assume = Assume.ANY if guess else Assume.ORDINARY
    for op in ancestors([tensor], stop=lambda x: x.is_constant or x.elements is not None):
        operands = tuple(known.get(x, x) for x in op.operands)
        again = replace(op, operands=operands)
        again.results = tuple(Tensor(x.builder, again, x.shape, x.dtype) for x in op.results)
        results = None if op.results[0].is_data else fold(tensor.builder, again, assume)
        if results is None and not again.results[0].is_constant:
            raise NeedsShapes(
                f"{what} depends on symbolic sizes in a way that cannot stay symbolic"
            )
        values = results or [tensor.builder.constant(evaluate(x)) for x in again.results]
        known.update(zip(op.results, values, strict=True))
    return known[tensor]
