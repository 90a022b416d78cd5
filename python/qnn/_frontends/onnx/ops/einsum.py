"""Einsum, as transposes and matrix products taken from left to right."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from qnn._frontends import graph as g
from qnn._frontends.graph import Size, Tensor
from qnn._frontends.onnx.checks import numeric
from qnn._frontends.onnx.node import Node
from qnn._frontends.onnx.registry import onnx_op
from qnn._support.errors import QnnError

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


@dataclass(frozen=True)
class _Term:
    """A tensor with a label for each axis. Those under an ellipsis are -1, -2, ... from its end."""

    tensor: Tensor
    labels: list[str]

    def sizes(self, labels: Sequence[str]) -> list[Size]:
        """An absent label has size 1."""
        shape = dict(zip(self.labels, self.tensor.shape, strict=True))
        return [shape.get(label, 1) for label in labels]

    def arranged(self, labels: Sequence[str]) -> Tensor:
        order = [self.labels.index(label) for label in labels if label in self.labels]
        return self.tensor.transpose(order).reshape(self.sizes(labels))

    def keeping(self, wanted: Collection[str]) -> "_Term":
        """Sums over the other labels."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        total = g.reduce("sum", self.tensor, axes, keepdims=False)
        return _Term(total, [label for label in self.labels if label in wanted])


def _labels(text: str, rank: int | None, broadcast_rank: int = 0) -> list[str]:
    match = _TERM.fullmatch(text)
    if match is None:
        raise QnnError(f"the equation's term {text!r} is not letters with at most one ellipsis")
    before, ellipsis, after = match.groups()
    if rank is not None:
        broadcast_rank = rank - len(before) - len(after)
        if broadcast_rank < 0 or (broadcast_rank and not ellipsis):
            raise QnnError(f"the equation's term {text!r} does not fit an input of rank {rank}")
    return [*before, *map(str, range(-broadcast_rank if ellipsis else 0, 0)), *after]


def _parse(equation: str, inputs: Sequence[Tensor]) -> tuple[list[_Term], list[str]]:
    left, arrow, right = "".join(equation.split()).partition("->")
    texts = left.split(",")
    if len(texts) != len(inputs):
        raise QnnError(f"the equation {equation!r} does not fit {len(inputs)} inputs")
    terms = [_Term(x, _labels(text, x.rank)) for x, text in zip(inputs, texts, strict=True)]
    used = [label for term in terms for label in term.labels]
    if not arrow:
        right = "..." + "".join(sorted(c for c in used if c.isalpha() and used.count(c) == 1))
    result = _labels(right, None, len({label for label in used if not label.isalpha()}))
    if len(set(result)) != len(result) or not set(result) <= set(used):
        raise QnnError(f"the output of {equation!r} repeats a label, or has one that no input has")
    return terms, result


def _diagonals(term: _Term) -> _Term:
    """Leaves each label once."""
    while (label := next((c for c in term.labels if term.labels.count(c) > 1), None)) is not None:
        x, pair = term.tensor, [axis for axis, c in enumerate(term.labels) if c == label][:2]
        rest = [axis for axis in range(x.rank) if axis not in pair]
        what = f"the axes labelled {label!r} must have one size"
        size = int(x.builder.sizes.same(x.shape[pair[0]], x.shape[pair[1]], what))
        square = x.transpose(rest + pair).reshape([*(x.shape[axis] for axis in rest), size * size])
        term = _Term(square[..., :: size + 1], [*(term.labels[axis] for axis in rest), label])
    return term


def _multiply(a: _Term, b: _Term, wanted: Collection[str]) -> _Term:
    # An axis that broadcasts is a common factor of the sum, so it drops out first.
    pairs = zip(a.labels, a.tensor.shape, b.sizes(a.labels), strict=True)
    shared = {c for c, m, n in pairs if c in b.labels and (m == 1) == (n == 1)}
    a, b = a.keeping({*wanted, *shared}), b.keeping({*wanted, *shared})
    inner = [c for c in a.labels if c not in wanted]
    batch = [c for c in a.labels if c in b.labels and c in wanted]
    rows = [c for c in a.labels if c not in b.labels]
    columns = [c for c in b.labels if c not in a.labels]
    labels = batch + rows + columns
    if not inner:
        return _Term(a.arranged(labels) * b.arranged(labels), labels)
    what = "the axes that are summed over must agree"
    a.tensor.builder.sizes.same_shape(a.sizes(inner), b.sizes(inner), what)

    def matrix(term: _Term, first: list[str], second: list[str]) -> Tensor:
        shape = [*term.sizes(batch), g.product(term.sizes(first)), g.product(term.sizes(second))]
        return term.arranged(batch + first + second).reshape(shape)

    y = matrix(a, rows, inner) @ matrix(b, inner, columns)
    return _Term(y.reshape([*y.shape[:-2], *a.sizes(rows), *b.sizes(columns)]), labels)


@onnx_op("Einsum", since=12)
def einsum(node: Node, first: Tensor, *rest: Tensor) -> Tensor:
    dtype = g.same_dtype([first, *rest])
    terms, result = _parse(node.string("equation"), [numeric(x) for x in (first, *rest)])
    total, *pending = map(_diagonals, terms)
    while pending:
        factor = pending.pop(0)
        total = _multiply(total, factor, {*result, *(c for term in pending for c in term.labels)})
    return total.keeping(result).arranged(result).cast(dtype)
