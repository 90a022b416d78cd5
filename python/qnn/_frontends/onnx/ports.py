"""The types that a graph declares for its inputs and outputs, and the tensors that carry them."""

from collections.abc import Iterable, Iterator, Mapping

import onnx

from qnn._frontends import graph as g
from qnn._frontends.onnx import lists
from qnn._frontends.onnx.tensors import dtype_of, text
from qnn._frontends.onnx.values import Absent, PackedList, TensorList, Value
from qnn._support import containers
from qnn._support.errors import QnnError, TensorSpec

# Converters write these for sizes that they know nothing about, not for sizes that are equal.
_ANONYMOUS = frozenset({"", "?", "None", "unk", "-1"})


def read_spec(value: onnx.ValueInfoProto) -> TensorSpec:
    name, held = text(value.name), value.type
    if is_optional := held.HasField("optional_type"):
        held = held.optional_type.elem_type
    if is_sequence := held.HasField("sequence_type"):
        held = held.sequence_type.elem_type
    if (kind := held.WhichOneof("value")) != "tensor_type":
        found = f"holds a {kind.removesuffix('_type')}" if kind else "has no type"
        raise QnnError(f"input {name!r} {found}; only tensors and sequences of them are supported")
    tensor = held.tensor_type
    try:
        dtype = dtype_of(tensor.elem_type)
    except QnnError as error:
        raise QnnError(f"input {name!r}: {error}") from None
    shape = tuple(map(_size, tensor.shape.dim)) if tensor.HasField("shape") else None
    return TensorSpec(name, dtype, shape, is_sequence, is_optional)


def _size(dimension: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if dimension.HasField("dim_value"):
        return dimension.dim_value if dimension.dim_value >= 0 else None
    return None if dimension.dim_param in _ANONYMOUS else text(dimension.dim_param)


def output_specs(graph: onnx.GraphProto, names: Iterable[str]) -> Iterator[TensorSpec]:
    """What the file says of the outputs. Where it says nothing, they are described as floats."""
    declared = {text(value.name): value for value in (*graph.value_info, *graph.output)}
    for name in names:
        try:
            yield read_spec(declared[name])
        except (KeyError, QnnError):
            yield TensorSpec(name, g.F32, None)


def join(spec: TensorSpec, count: int, inputs: Mapping[str, g.Tensor]) -> Value:
    """A sequence or an optional input, from the arguments that carry it."""
    if count == containers.ABSENT:
        return Absent()
    items = tuple(inputs[member.name] for member in containers.members(spec, count))
    return TensorList(items) if spec.is_sequence else items[0]


def split(builder: g.Builder, spec: TensorSpec, value: Value) -> dict[str, g.Tensor]:
    """The results that carry an output."""
    if isinstance(value, PackedList):
        try:
            value = lists.unpack(value)
        except QnnError as error:
            error.args = (f"output {spec.name!r}: {error}",)
            raise
    if isinstance(value, Absent) and spec.is_optional:
        return {spec.name: builder.constant(containers.ABSENT, g.I64)}
    if isinstance(value, Absent) or isinstance(value, TensorList) != spec.is_sequence:
        kind = "a sequence" if spec.is_sequence else "a tensor"
        raise QnnError(f"output {spec.name!r} is not computed as {kind}; declare its real type")
    if isinstance(value, g.Tensor) and not spec.is_optional:
        return {spec.name: value}
    items = value.items if isinstance(value, TensorList) else (value,)
    named = {containers.member_name(spec.name, i): item for i, item in enumerate(items)}
    return {spec.name: builder.constant(len(items), g.I64), **named}


def check_output_types(graph: onnx.GraphProto, results: Mapping[str, g.Tensor]) -> None:
    for value in graph.output:
        name, code = text(value.name), value.type.tensor_type.elem_type
        if name in results and code and dtype_of(code) != results[name].dtype:
            raise QnnError(
                f"output {name!r} is declared as {dtype_of(code)} but computed as "
                f"{results[name].dtype}; correct its type or add a Cast"
            )
