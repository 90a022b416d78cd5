"""Layers: the units that are either quantized or left in float."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import onnx

from qnn._support.errors import QnnError
from qnn._tools.quantize.graph import Array, Graph, attribute, input_name, op_of

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


@dataclass(frozen=True)
class Weights:
    """The constants of a product, seen the same way whatever the operator."""

    stored: Array
    axis: int  # of `stored`, along which the output channels of a group lie
    groups: int
    bias: Array | None  # one value per output channel; None if the layer cannot hold one
    bias_add: onnx.NodeProto | None = None  # the Add that gives a MatMul its bias

    @property
    def filters(self) -> Array:
        """The weights as [output channels, input channels of a group, window]."""
        flat = self.stored.reshape(*self.stored.shape[:2], -1)
        if self.axis == 0:
            return flat
        grouped = flat.reshape(self.groups, -1, *flat.shape[1:]).swapaxes(1, 2)
        return grouped.reshape(-1, *grouped.shape[2:])

    def to_stored(self, filters: Array) -> Array:
        if self.axis == 1:
            filters = filters.reshape(self.groups, -1, *filters.shape[1:]).swapaxes(1, 2)
        return filters.reshape(self.stored.shape)


@dataclass(frozen=True)
class CodedNode:
    node: onnx.NodeProto
    coded_inputs: tuple[str, ...]  # the activations that it reads as 8-bit codes
    weights: Weights | None = None

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def nodes(self) -> list[onnx.NodeProto]:
        bias_add = self.weights and self.weights.bias_add
        return [self.node, bias_add] if bias_add else [self.node]


def find_weights(
    graph: Graph, node: onnx.NodeProto, sole_readers: Mapping[str, onnx.NodeProto]
) -> Weights | None:
    """The product's float32 weights, or None if its second operand is something else."""
    stored = graph.constant_input(node, 1)
    if stored is None or stored.dtype != np.float32 or stored.size == 0:
        return None
    if op_of(node) == "MatMul":
        return _matmul_weights(graph, node, stored, sole_readers) if stored.ndim == 2 else None
    groups = attribute(node, "group", 1)
    axis = 0 if op_of(node) == "Conv" or attribute(node, "transB", 0) else 1
    channels = stored.shape[0] if axis == 0 else stored.shape[1] * groups
    bias = graph.constant_input(node, 2) if input_name(node, 2) else np.zeros(1, np.float32)
    if attribute(node, "alpha", 1.0) != 1 or attribute(node, "beta", 1.0) != 1:
        bias = None
    if bias is not None and bias.shape in ((), (1,), (1, 1), (channels,), (1, channels)):
        return Weights(stored, axis, groups, np.broadcast_to(bias.reshape(-1), channels))
    return Weights(stored, axis, groups, None)


def _matmul_weights(
    graph: Graph, node: onnx.NodeProto, stored: Array, sole_readers: Mapping[str, onnx.NodeProto]
) -> Weights:
    reader = sole_readers.get(node.output[0])
    if reader is not None and op_of(reader) == "Add":
        bias = graph.constant_input(reader, 1 - list(reader.input).index(node.output[0]))
        if bias is not None and bias.shape == stored.shape[1:]:
            return Weights(stored, 1, 1, bias, reader)
    return Weights(stored, 1, 1, None)


def require_finite(node: str, *weights: Array) -> None:
    if not all(np.isfinite(array).all() for array in weights):
        raise QnnError(
            f"node {node!r} has weights or a bias that are NaN or infinite; "
            "repair the model, or exclude the node"
        )
