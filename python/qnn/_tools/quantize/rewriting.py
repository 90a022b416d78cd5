"""Writes the QDQ graph."""

import copy
import math
from collections.abc import Mapping

import numpy as np
import onnx

from qnn._tools.quantize.calibration import Calibration
from qnn._tools.quantize.graph import Graph, input_name, op_of, set_input
from qnn._tools.quantize.layers import CodedNode
from qnn._tools.quantize.options import Options
from qnn._tools.quantize.placement import Placement
from qnn._tools.quantize.scales import Encoding, choose_encodings
from qnn._tools.quantize.weights import Coded, quantize_weights


def quantized_graph(
    graph: Graph, placement: Placement, calibration: Calibration, options: Options
) -> Graph:
    writer = Writer(graph, placement, calibration, options)
    layers = {layer.nodes[-1].name: layer for layer in (*placement.layers, *placement.movers)}
    inner = {node.name for layer in placement.layers for node in layer.nodes[:-1]}
    for node in graph.nodes:
        if node.name in inner:
            continue
        *leading, last = writer.quantized(layers[node.name]) if node.name in layers else [node]
        writer.graph.nodes += leading
        if placement.only_coded.issuperset(last.output) and writer.is_redundant_clip(last):
            writer.dequantized(last.output[0], source=last.input[0])
        else:
            writer.graph.nodes.append(last)
    return writer.graph


class Writer:
    """Adds the QuantizeLinear and DequantizeLinear nodes that layers need to `graph`."""

    def __init__(
        self, graph: Graph, placement: Placement, calibration: Calibration, options: Options
    ) -> None:
        self.graph = graph.without_nodes()
        self._calibration = calibration
        self._options = options
        self._dequantized: dict[str, str] = {}
        self._encodings: Mapping[str, Encoding] = {}
        if not options.dynamic:
            self._encodings = choose_encodings(placement, calibration.ranges, options.activations)

    def quantized(self, layer: CodedNode) -> list[onnx.NodeProto]:
        """Copies of the layer's nodes that read quantized operands; the caller adds them."""
        nodes = copy.deepcopy(layer.nodes)
        node = nodes[0]
        node.input[:] = [self.dequantized(t) if t in layer.coded_inputs else t for t in node.input]
        if layer.weights is None:
            return nodes
        encoding = self._encodings.get(layer.coded_inputs[0])
        moments = self._calibration.moments.get(layer.name)
        weights, bias = quantize_weights(
            layer.name, layer.weights, encoding.scale if encoding else None, moments, self._options
        )
        node.input[1] = self._constant(layer.node.input[1], weights)
        index = 2 if len(nodes) == 1 else 1 - list(nodes[1].input).index(node.output[0])
        if bias is not None and (input_name(nodes[-1], index) or bias.codes.any()):
            hint = input_name(nodes[-1], index) or f"{node.name}_bias"
            set_input(nodes[-1], index, self._constant(hint, bias))
        return nodes

    def dequantized(self, tensor: str, source: str | None = None) -> str:
        """The tensor after a round trip through its codes, which come from `source` if given."""
        if tensor in self._dequantized:
            return self._dequantized[tensor]
        graph = self.graph
        codes = graph.fresh_name(f"{tensor}_codes")
        if self._options.dynamic:
            parameters = [graph.fresh_name(f"{tensor}_{part}") for part in ("scale", "zero_point")]
            graph.add_node("DynamicQuantizeLinear", [tensor], [codes, *parameters])
        else:
            encoding = self._encodings[tensor]
            parameters = [
                graph.add_constant(f"{tensor}_scale", encoding.scale),
                graph.add_constant(f"{tensor}_zero_point", encoding.zero_point),
            ]
            graph.add_node("QuantizeLinear", [source or tensor, *parameters], [codes])
        result = tensor if source else graph.fresh_name(f"{tensor}_rounded")
        graph.add_node("DequantizeLinear", [codes, *parameters], [result])
        self._dequantized[tensor] = result
        return result

    def is_redundant_clip(self, node: onnx.NodeProto) -> bool:
        """Whether the node is a Relu or Clip that quantizing its result performs anyway."""
        if op_of(node) not in ("Relu", "Clip") or node.output[0] not in self._encodings:
            return False
        bounds = [0.0 if op_of(node) == "Relu" else -math.inf, math.inf]
        for index, name in enumerate(node.input[1:]):
            if name in self.graph.constants:
                bounds[index] = self.graph.constants[name].item()
            elif name:
                return False
        return self._encodings[node.output[0]].saturates_within(*bounds)

    def _constant(self, hint: str, coded: Coded) -> str:
        graph = self.graph
        zero_point = np.full(coded.scale.shape, coded.zero_point, coded.codes.dtype)
        operands = [
            graph.add_constant(f"{hint}_codes", coded.codes),
            graph.add_constant(f"{hint}_scale", coded.scale),
            graph.add_constant(f"{hint}_zero_point", zero_point),
        ]
        result = graph.fresh_name(f"{hint}_rounded")
        axis = {"axis": coded.axis} if coded.scale.ndim else {}
        graph.add_node("DequantizeLinear", operands, [result], **axis)
        return result
