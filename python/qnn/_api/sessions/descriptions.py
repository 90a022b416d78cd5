"""Describes a model as ONNX Runtime does."""

from dataclasses import dataclass

from qnn._api.model import Model
from qnn._api.sessions.values import tensor_type
from qnn._runtime.artifact import dtype_named
from qnn._support.errors import TensorSpec
from qnn._support.metadata import CUSTOM

_NO_VERSION = 2**63 - 1


@dataclass(frozen=True)
class NodeArg:
    """An input or output, with a `type` such as "tensor(float)". An unnamed size is None."""

    __module__ = "qnn"

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    __module__ = "qnn"

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def model_metadata(model: Model) -> ModelMetadata:
    properties = model._metadata.properties
    texts = ("producer_name", "graph_name", "domain", "description", "graph_description")
    version = properties.get("version", "")
    return ModelMetadata(
        **{key: properties.get(key, "") for key in texts},
        version=int(version) if version.removeprefix("-").isdecimal() else _NO_VERSION,
        custom_metadata_map={
            key.removeprefix(CUSTOM): text
            for key, text in properties.items()
            if key.startswith(CUSTOM)
        },
    )


def inputs(model: Model) -> list[NodeArg]:
    named = _named_sizes(model)
    return [_describe(model, spec, named) for spec in model.inputs]


def outputs(model: Model) -> list[NodeArg]:
    specs, named = {spec.name: spec for spec in model.outputs}, _named_sizes(model)
    listed = model._metadata.in_listed_order([spec.name for spec in model.outputs])
    return [_describe(model, specs[name], named) for name in listed]


def overridable_initializers(model: Model) -> list[NodeArg]:
    return [
        NodeArg(x.name, tensor_type(dtype_named(x.dtype)), list(x.shape))
        for x in model._metadata.initializers
    ]


def _named_sizes(model: Model) -> set[str]:
    """The inputs' sizes, but not those whose names qnn made up."""
    return {
        size
        for spec in model.inputs
        for axis, size in enumerate(spec.shape or ())
        if isinstance(size, str)
    } - {f"{spec.name}_dim{axis}" for spec in model.inputs for axis in range(len(spec.shape or ()))}


def _describe(model: Model, spec: TensorSpec, named: set[str]) -> NodeArg:
    sizes = spec.shape or ()
    declared = model._metadata.axis_names.get(spec.name, [])
    if len(declared) != len(sizes):
        declared = [""] * len(sizes)
    shape = [
        size if isinstance(size, int) else name or (size if size in named else None)
        for size, name in zip(sizes, declared, strict=True)
    ]
    kind = f"seq({tensor_type(spec.dtype)})" if spec.is_sequence else tensor_type(spec.dtype)
    kind = f"optional({kind})" if spec.is_optional else kind
    return NodeArg(spec.name, kind, [] if spec.is_sequence else shape)
