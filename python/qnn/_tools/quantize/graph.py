"""An ONNX graph in a form that is easy to edit."""

import copy
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from qnn._frontends.onnx.structure import node_name, subgraphs

Array = NDArray[Any]

_FIELD_BYTES = 6  # at most, for a field's tag and length


class Graph:
    """Nodes in execution order, each with a name of its own, and constants as arrays."""

    def __init__(self, model: onnx.ModelProto, constants: dict[str, Array]) -> None:
        source = model.graph
        self.constants = constants
        self.nodes = [copy.deepcopy(node) for node in source.node]
        self.inputs = [copy.deepcopy(i) for i in source.input if i.name not in self.constants]
        self.outputs = [copy.deepcopy(output) for output in source.output]
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        self._header = _header_of(model)
        self._taken = {*_names_in(source), *constants}
        self._added: dict[tuple[str, tuple[int, ...], bytes], str] = {}
        seen: set[str] = set()
        for node in self.nodes:
            node.name = node_name(node)
            if node.name in seen:
                node.name = self.fresh_name(node.name)
            seen.add(node.name)

    def without_nodes(self) -> "Graph":
        """A graph with the same interface and constants, to be filled with rewritten nodes."""
        empty = copy.copy(self)
        empty.nodes, empty.inputs, empty.outputs = [], list(self.inputs), list(self.outputs)
        empty.constants, empty.metadata = dict(self.constants), dict(self.metadata)
        empty._taken, empty._added = set(self._taken), dict(self._added)
        return empty

    @property
    def output_names(self) -> list[str]:
        return [output.name for output in self.outputs]

    def producers(self) -> dict[str, onnx.NodeProto]:
        return {name: node for node in self.nodes for name in node.output if name}

    def sole_readers(self) -> dict[str, onnx.NodeProto]:
        """For each tensor that is used exactly once, and is no output, the node that uses it."""
        readers = defaultdict(list)
        for node in self.nodes:
            for name in reads(node):
                readers[name].append(node)
        for name in self.output_names:
            readers.pop(name, None)
        return {name: nodes[0] for name, nodes in readers.items() if len(nodes) == 1}

    def constant_input(self, node: onnx.NodeProto, index: int) -> Array | None:
        return self.constants.get(input_name(node, index))

    def fresh_name(self, hint: str) -> str:
        name, count = hint, 1
        while name in self._taken:
            count += 1
            name = f"{hint}_{count}"
        self._taken.add(name)
        return name

    def add_constant(self, hint: str, value: Array | np.generic) -> str:
        """Name a new constant. Layers that share weights get one copy of their codes."""
        array = np.asarray(value)
        key = (hint, array.shape, hashlib.sha256(array.tobytes()).digest())
        if key not in self._added:
            self._added[key] = self.fresh_name(hint)
            self.constants[self._added[key]] = array
        return self._added[key]

    def add_node(
        self, op_type: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: Any
    ) -> None:
        name = self.fresh_name(f"{outputs[0]}/{op_type}")
        self.nodes.append(helper.make_node(op_type, inputs, outputs, name, **attributes))

    def import_domain(self, domain: str) -> None:
        if all(entry.domain != domain for entry in self._header.opset_import):
            self._header = copy.deepcopy(self._header)
            self._header.opset_import.append(helper.make_opsetid(domain, 1))

    def live_nodes(self) -> list[onnx.NodeProto]:
        """The nodes that some output depends on."""
        needed = set(self.output_names)
        live = []
        for node in reversed(self.nodes):
            if needed.intersection(filter(None, node.output)):
                live.append(node)
                needed.update(reads(node))
        return live[::-1]

    def to_model(self) -> onnx.ModelProto:
        """The model, without the nodes and constants that no output depends on."""
        model = copy.deepcopy(self._header)
        live = self.live_nodes()
        needed = {*self.output_names, *(name for node in live for name in reads(node))}
        model.graph.node.extend(live)
        model.graph.input.extend(self.inputs)
        model.graph.output.extend(self.outputs)
        for name, array in self.constants.items():
            if name in needed:
                model.graph.initializer.append(numpy_helper.from_array(array, name))
        domains = {node.domain for node in all_nodes(live)} | {""}
        del model.opset_import[:]
        model.opset_import.extend(o for o in self._header.opset_import if o.domain in domains)
        helper.set_model_props(model, self.metadata)
        return model

    def file_size(self) -> int:
        """In bytes. It is summed in parts, because no message past 2 GB has a size."""
        model = self.to_model()
        sizes = [tensor.ByteSize() for tensor in model.graph.initializer]
        del model.graph.initializer[:]
        return int(model.ByteSize() + sum(sizes) + _FIELD_BYTES * (len(sizes) + 1))

    def float_tensors(self) -> set[str]:
        """The tensors that ONNX's inference shows to be float32."""
        outline = self.without_nodes()
        outline.nodes = self.nodes
        for name, array in self.constants.items():
            if array.size > 64:  # too large to be a shape or axes, so its values are of no use
                code = helper.np_dtype_to_tensor_dtype(array.dtype)
                outline.inputs.append(helper.make_tensor_value_info(name, code, array.shape))
                del outline.constants[name]
        typed = onnx.shape_inference.infer_shapes(outline.to_model()).graph
        return {
            value.name
            for value in (*typed.input, *typed.value_info, *typed.output)
            if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
        } | {name for name, array in self.constants.items() if array.dtype == np.float32}


def op_of(node: onnx.NodeProto) -> str:
    """The operator's name, prefixed with its domain unless that is ONNX's own."""
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def attribute(node: onnx.NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def input_name(node: onnx.NodeProto, index: int) -> str:
    return node.input[index] if index < len(node.input) else ""


def set_input(node: onnx.NodeProto, index: int, name: str) -> None:
    node.input.extend([""] * (index + 1 - len(node.input)))
    node.input[index] = name


def reads(node: onnx.NodeProto) -> list[str]:
    """The tensors that a node uses, also from inside its branches."""
    names = list(node.input)
    for branch in subgraphs(node):
        names += [name for inner in branch.node for name in reads(inner)]
        names += [output.name for output in branch.output]
    return [name for name in names if name]


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for branch in subgraphs(node):
            yield from all_nodes(branch.node)


def _names_in(graph: onnx.GraphProto) -> Iterator[str]:
    yield from (value.name for value in graph.input)
    yield from (tensor.name for tensor in graph.initializer)
    for node in graph.node:
        yield from (node.name, *node.output)
        for branch in subgraphs(node):
            yield from _names_in(branch)


def _header_of(model: onnx.ModelProto) -> onnx.ModelProto:
    header = onnx.ModelProto(
        ir_version=max(model.ir_version, 7),  # the version that came with opset 13
        producer_name="qnn",
        domain=model.domain,
        model_version=model.model_version,
        doc_string=model.doc_string,
        opset_import=model.opset_import,
    )
    header.graph.name = model.graph.name or "model"
    return header
