"""The options of custom operators, which are a flexbuffer map."""

import struct
from typing import Any

from flatbuffers import flexbuffers

from qnn._frontends.tflite.node import Node
from qnn._support.errors import QnnError


def custom_option(node: Node, key: str, kind: type, default: float | None = None) -> Any:
    """`kind` is `int`, `float`, or `list` for a vector of integers."""
    raw = node.option("Custom", b"")
    try:
        entry = flexbuffers.GetRoot(raw).AsMap[key]
        if kind is not list:
            return entry.AsFloat if kind is float else entry.AsInt
        vector = entry.AsVector if entry.IsVector else entry.AsTypedVector
        return [vector[index].AsInt for index in range(min(len(vector), len(raw)))]
    except (LookupError, TypeError, ValueError, OverflowError, struct.error):
        if default is None:
            raise QnnError(f"its option {key} is missing or corrupt; convert it again") from None
        return default
