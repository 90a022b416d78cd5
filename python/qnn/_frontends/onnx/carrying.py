"""How sequences and optionals pass out of branches and around loops, which take only tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from qnn._frontends import graph as g
from qnn._frontends.graph import Builder, Size, Tensor
from qnn._frontends.onnx import lists
from qnn._frontends.onnx.values import Absent, AnyList, PackedList, TensorList, Value
from qnn._support.errors import QnnError


class Rebuild(Exception):
    """What was taken for granted about a body is wrong, and has been corrected."""


@dataclass(frozen=True)
class _Form:
    """`items` has the type and the known sizes of each item of a list, or of all packed ones."""

    kind: type
    items: tuple[tuple[g.DType, lists.Pattern], ...] = ()


class Forms:
    """The forms of some values, each general enough for all that have been passed in its place."""

    def __init__(self, builder: Builder) -> None:
        self._builder, self._depth = builder, builder.sizes.region.depth
        self._forms: list[_Form] | None = None

    def is_outer(self, size: Size) -> bool:
        """Whether the size has a meaning where these forms were made."""
        symbols = size.symbols if isinstance(size, g.Dim) else ()
        return all(self._builder.sizes.homes[s].depth <= self._depth for s in symbols)

    def _form(self, value: Value) -> _Form:
        def outer(pattern: lists.Pattern) -> lists.Pattern:
            return tuple(s if s is not None and self.is_outer(s) else None for s in pattern)

        if isinstance(value, TensorList):
            return _Form(TensorList, tuple((x.dtype, outer(x.shape)) for x in value.items))
        if isinstance(value, PackedList):
            return _Form(PackedList, ((value.elements.dtype, outer(value.common)),))
        return _Form(type(value))

    def flatten(self, values: Sequence[Value]) -> list[Tensor]:
        """Raises `Rebuild` if earlier values were flattened to forms that do not hold these."""
        seen, before = [self._form(value) for value in values], self._forms
        if before is not None and len(before) != len(seen):
            raise QnnError(f"its subgraphs must give {len(before)} values, got {len(seen)}")
        self._forms = seen if before is None else list(map(_merged, before, seen))
        if before not in (None, self._forms):
            raise Rebuild
        return [x for pair in zip(self._forms, values, strict=True) for x in self._tensors(*pair)]

    def _tensors(self, form: _Form, value: Value) -> Sequence[Tensor]:
        if not isinstance(value, AnyList):
            return [value] if isinstance(value, Tensor) else []
        if form.kind is TensorList:
            return lists.unpack(value).items
        ((dtype, pattern),) = form.items
        if value.length == 0:
            value = lists.of_stack(self._builder.full([0] * (len(pattern) + 1), 0, dtype))
        packed = lists.pack(value)
        return [packed.elements, packed.shapes]

    def restore(self, tensors: Sequence[Tensor]) -> list[Value]:
        rest = iter(tensors)
        return [_value(form, rest) for form in self._forms or ()]


def _merged(a: _Form, b: _Form) -> _Form:
    if a.kind is b.kind is TensorList and _types(a) == _types(b):
        pairs = zip(a.items, b.items, strict=True)
        return _Form(TensorList, tuple((x[0], lists.common_sizes([x[1], y[1]])) for x, y in pairs))
    if {a.kind, b.kind} <= {TensorList, PackedList}:
        dtypes, patterns = zip(*a.items, *b.items, strict=True)
        if len(set(dtypes)) > 1:
            raise QnnError("the items of a sequence must have one element type")
        return _Form(PackedList, ((dtypes[0], lists.common_sizes(patterns)),))
    if a.kind is not b.kind:
        raise QnnError("whether a value is a tensor, a sequence or empty must not depend on data")
    return a


def _types(form: _Form) -> list[tuple[g.DType, int]]:
    return [(dtype, len(pattern)) for dtype, pattern in form.items]


def _value(form: _Form, tensors: Iterator[Tensor]) -> Value:
    if form.kind is TensorList:
        return TensorList(tuple(next(tensors) for _ in form.items))
    if form.kind is PackedList:
        return PackedList(next(tensors), next(tensors), form.items[0][1])
    return Absent() if form.kind is Absent else next(tensors)
