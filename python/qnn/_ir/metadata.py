"""Keeps a model's metadata in attributes of its function, where no pass reads it."""

from collections.abc import Iterable
from typing import Any

from qnn._ir import reading
from qnn._ir.native import ir
from qnn._support.errors import QnnError
from qnn._support.metadata import Initializer, Metadata


def with_metadata(module: ir.Module, metadata: Metadata) -> ir.Module:
    """Records `metadata` in `module`, and returns that module."""
    with module.context, ir.Location.unknown():
        properties = {key: ir.StringAttr.get(text) for key, text in metadata.properties.items()}
        axes = {name: _array(names) for name, names in metadata.axis_names.items() if name}
        types = {
            x.name: ir.TypeAttr.get(ir.RankedTensorType.get(x.shape, _element_type(x.dtype)))
            for x in metadata.initializers
            if x.name
        }
        attributes = {
            "qnn.metadata": ir.DictAttr.get(properties),
            "qnn.output_order": _array(metadata.output_order),
            "qnn.axis_names": ir.DictAttr.get(axes),
            "qnn.initializer_types": ir.DictAttr.get(types),
        }
        for key, attribute in attributes.items():
            if len(attribute):
                reading.main_function(module).attributes[key] = attribute
    return module


def metadata_of(function: ir.OpView) -> Metadata:
    def entries(key: str) -> dict[str, Any]:
        if key not in function.attributes:
            return {}
        dictionary = _expect(function.attributes[key], ir.DictAttr, key, "a dictionary")
        named = [dictionary[index] for index in range(len(dictionary))]
        return {entry.name: entry.attr for entry in named}

    try:
        return Metadata(
            {key: text_of(value, "qnn.metadata") for key, value in entries("qnn.metadata").items()},
            texts_of(function, "qnn.output_order"),
            {name: _texts(x, "qnn.axis_names") for name, x in entries("qnn.axis_names").items()},
            [_initializer(name, x) for name, x in entries("qnn.initializer_types").items()],
        )
    except UnicodeDecodeError:
        raise QnnError("a key in the function's metadata is not UTF-8 text") from None


def texts_of(function: ir.OpView, key: str) -> list[str]:
    return _texts(function.attributes[key], key) if key in function.attributes else []


def _array(texts: Iterable[str]) -> ir.ArrayAttr:
    return ir.ArrayAttr.get([ir.StringAttr.get(text) for text in texts])


def _element_type(name: str) -> ir.Type:
    return reading.element_type(next(x for x in reading.TYPE_NAMES if x.name == name))


def _initializer(name: str, attribute: ir.Attribute) -> Initializer:
    key = "qnn.initializer_types"
    type_ = _expect(attribute, ir.TypeAttr, key, "a type").value
    shape = _expect(type_, ir.RankedTensorType, key, "a tensor type").shape
    return Initializer(name, reading.dtype_of(type_).name, list(shape))


def _texts(attribute: ir.Attribute, key: str) -> list[str]:
    return [text_of(item, key) for item in _expect(attribute, ir.ArrayAttr, key, "an array")]


def text_of(attribute: ir.Attribute, key: str) -> str:
    data: bytes = _expect(attribute, ir.StringAttr, key, "a string").value_bytes
    return data.decode(errors="replace")


def _expect(value: Any, kind: type, key: str, wanted: str) -> Any:
    if not isinstance(value, kind):
        raise QnnError(f"{key} holds {value} where {wanted} belongs")
    return value
