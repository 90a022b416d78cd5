"""Collects what an ONNX file says about its model."""

from collections.abc import Collection

import onnx

from qnn._frontends.graph.dtypes import SUPPORTED
from qnn._frontends.onnx.tensors import text
from qnn._support.metadata import CUSTOM, Initializer, Metadata, if_repeating

_DTYPE_NAMES = {
    code: dtype.name
    for code in onnx.helper.get_all_tensor_dtypes()
    if (dtype := onnx.helper.tensor_dtype_to_np_dtype(code)) in SUPPORTED
}


def read_metadata(model: onnx.ModelProto, overridable: Collection[str]) -> Metadata:
    graph, overridable = model.graph, set(overridable)
    properties = {
        "producer_name": model.producer_name,
        "graph_name": graph.name,
        "domain": model.domain,
        "description": model.doc_string,
        "graph_description": graph.doc_string,
        "version": str(model.model_version) if model.HasField("model_version") else "",
    }
    custom = {CUSTOM + text(entry.key): text(entry.value) for entry in model.metadata_props}
    axes = {
        text(value.name): [text(axis.dim_param) for axis in value.type.tensor_type.shape.dim]
        for value in (*graph.output, *graph.input)
        if any(axis.dim_param for axis in value.type.tensor_type.shape.dim)
    }
    initializers = [
        Initializer(text(tensor.name), _DTYPE_NAMES[tensor.data_type], list(tensor.dims))
        for tensor in graph.initializer
        if text(tensor.name) in overridable
        and tensor.data_type in _DTYPE_NAMES
        and min(tensor.dims, default=0) >= 0
    ]
    return Metadata(
        {key: text(value) for key, value in properties.items() if value} | custom,
        if_repeating([text(value.name) for value in graph.output]),
        axes,
        initializers,
    )
