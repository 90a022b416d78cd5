"""Checks nodes against ONNX's schemas, and finds the bodies of operators that are functions."""

import functools
from collections.abc import Mapping, Sequence

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto, helper
from onnx.defs import OpSchema

from qnn._frontends.graph import Dim, Tensor
from qnn._support.errors import QnnError


@functools.lru_cache(maxsize=4096)
def find_schema(domain: str, op_type: str, opset: int) -> OpSchema | None:
    if not 0 < opset < 2**31 or not onnx.defs.has(op_type, opset, domain):
        return None
    return onnx.defs.get_schema(op_type, opset, domain)


@functools.lru_cache(maxsize=4096)
def _signature(schema: OpSchema) -> tuple[dict[str, int], list[str], list[str]]:
    """Each attribute's type, the required attributes, and each input's type variable."""
    attributes = schema.attributes
    types = {name: int(attribute.type) for name, attribute in attributes.items()}  # type: ignore[call-overload]
    required = [name for name, attribute in attributes.items() if attribute.required]
    return types, required, [p.type_str if p.is_homogeneous else "" for p in schema.inputs]


def check_node(
    schema: OpSchema, attributes: Mapping[str, AttributeProto], inputs: Sequence[Tensor | None]
) -> None:
    types, required, variables = _signature(schema)
    for name, attribute in attributes.items():
        if name not in types and not name.startswith("_"):
            raise QnnError(
                f"version {schema.since_version} of this operator has no attribute {name!r}; "
                "check the model's opset"
            )
        if attribute.type != types.get(name, attribute.type):
            expected = AttributeProto.AttributeType.Name(types[name])
            raise QnnError(f"the attribute {name!r} must have type {expected}")
    for name in required:
        if name not in attributes:
            raise QnnError(f"the attribute {name!r} is missing")
    if len(inputs) < schema.min_input or any(x is not None for x in inputs[schema.max_input :]):
        bound = f"at least {schema.min_input}"
        bound = bound if len(inputs) < schema.min_input else f"at most {schema.max_input}"
        raise QnnError(f"takes {bound} inputs, got {len(inputs)}; check the model's opset")
    first: dict[str, tuple[int, Tensor]] = {}
    for position, tensor in enumerate(inputs):
        variable = variables[min(position, len(variables) - 1)] if tensor is not None else ""
        if tensor is not None and variable and "(" not in variable:
            earlier, other = first.setdefault(variable, (position, tensor))
            if other.dtype != tensor.dtype:
                raise QnnError(
                    f"inputs {earlier} and {position} must have one element type, "
                    f"got {other.dtype} and {tensor.dtype}; cast one of them"
                )


def has_body(schema: OpSchema | None) -> bool:
    return schema is not None and (schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def _version(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def fixed_body(schema: OpSchema, opset: int) -> FunctionProto | None:
    """The body, if it is the same for every node."""
    if not schema.has_function:  # type: ignore[attr-defined]
        return None
    version = _version(schema.function_opset_versions, opset)  # type: ignore[attr-defined]
    body = FunctionProto.FromString(schema.get_function_with_opset_version(version))  # type: ignore[attr-defined]
    return _with_defaults(body, schema)


def body_for(
    schema: OpSchema, opset: int, node: NodeProto, inputs: Sequence[Tensor | None]
) -> FunctionProto:
    if (body := fixed_body(schema, opset)) is not None:
        return body
    version = _version(schema.context_dependent_function_opset_versions, opset)  # type: ignore[attr-defined]
    types = [_type_of(tensor).SerializeToString() for tensor in inputs]
    try:
        serialized = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            version, node.SerializeToString(), types
        )
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError) as e:
        raise QnnError(f"ONNX cannot expand this node: {e}") from None
    body = FunctionProto.FromString(serialized)
    if not body.node or not body.output:
        raise QnnError("ONNX defines no function body for these attributes and input types")
    return _with_defaults(body, schema)


def _with_defaults(body: FunctionProto, schema: OpSchema) -> FunctionProto:
    defaults = [attribute.default_value for attribute in schema.attributes.values()]
    body.attribute_proto.extend(default for default in defaults if default.name)
    return body


def _type_of(tensor: Tensor | None) -> onnx.TypeProto:
    if tensor is None:
        return onnx.TypeProto()
    shape = [None if isinstance(size, Dim) else size for size in tensor.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(tensor.dtype), shape)
