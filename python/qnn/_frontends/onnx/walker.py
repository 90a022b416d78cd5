"""Converts the nodes of a graph, going into subgraphs and function bodies."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto

from qnn._frontends.graph import Builder, Tensor
from qnn._frontends.onnx import schemas
from qnn._frontends.onnx.node import Node, Origin
from qnn._frontends.onnx.registry import BLOCKED, UseFunctionBody, converters, find_converter
from qnn._frontends.onnx.signals import gives_signal
from qnn._frontends.onnx.structure import (
    check_nesting,
    domain_of,
    needed_nodes,
    node_name,
    subgraphs,
)
from qnn._frontends.onnx.tensors import TensorReader, text
from qnn._frontends.onnx.values import Value
from qnn._support.errors import QnnError

MAX_NODES = 500_000

# What numpy and Python raise when a converter meets attributes that make no sense together.
_MALFORMED = (ArithmeticError, LookupError, TypeError, ValueError)


@dataclass
class Scope:
    """The names that a graph or a function body can see. Initializers are read on first use."""

    opsets: Mapping[str, int]
    values: dict[str, Value | onnx.TensorProto | onnx.SparseTensorProto | None]
    parent: Scope | None = None
    depth: int = 0
    arguments: Mapping[str, AttributeProto] = field(default_factory=dict)
    # Inside a function: how to name its nodes. Those of ONNX's own go by the caller's name.
    prefix: str = ""
    caller: str | None = None
    signals: set[str] = field(default_factory=set)  # the names for which `gives_signal` holds

    def owner(self, name: str) -> Scope | None:
        scope: Scope | None = self
        while scope is not None and name not in scope.values:
            scope = scope.parent
        return scope


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in imports}


def initializers_of(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto | onnx.SparseTensorProto]:
    sparse = {text(tensor.values.name): tensor for tensor in graph.sparse_initializer}
    return {text(tensor.name): tensor for tensor in graph.initializer} | sparse


def _key(node: NodeProto) -> tuple[str, str, str]:
    return domain_of(node.domain), text(node.op_type), text(node.overload)


class Walker:
    def __init__(
        self, builder: Builder, reader: TensorReader, functions: Iterable[FunctionProto]
    ) -> None:
        self.builder, self.reader = builder, reader
        self.functions = {
            (domain_of(f.domain), text(f.name), text(f.overload)): f for f in functions
        }
        self._from_sizes: set[Value] = set()
        self._origins: dict[Value, Origin] = {}
        self._node_count = 0
        self._expanded_sizes: dict[tuple[str, str, str], int] = {}

    def check(self, nodes: Sequence[NodeProto], scope: Scope) -> None:
        """Lists every unsupported operator at once, and bounds what functions expand to."""
        missing: dict[str, list[str]] = {}
        if self._survey(nodes, scope.opsets, scope.depth, missing) > MAX_NODES:
            raise QnnError(f"the model is past the limit of {MAX_NODES:,} nodes; split it")
        if not missing:
            return
        # A branch may never be taken, so it counts only once something else has failed.
        pending = [graph for node in nodes for graph in subgraphs(node)]
        while pending:
            inner = pending.pop().node
            self._survey(inner, scope.opsets, scope.depth, missing)
            pending += [graph for node in inner for graph in subgraphs(node)]
        listed = "; ".join(
            f"{op} (node {names[0]!r}{f' and {len(names) - 1} more' if names[1:] else ''})"
            for op, names in missing.items()
        )
        if any(op.startswith(f"{BLOCKED}.") for op in missing):
            raise QnnError(
                f"unsupported operators: {listed}. ONNX Runtime's optimizer laid this model out "
                "for one CPU; use the original file, or save it at the level ORT_ENABLE_EXTENDED"
            )
        raise QnnError(
            f"unsupported operators: {listed}. Export the model without them, "
            "or cut the graph before them with outputs="
        )

    def _survey(
        self,
        nodes: Iterable[NodeProto],
        opsets: Mapping[str, int],
        depth: int,
        missing: dict[str, list[str]],
    ) -> int:
        """Adds to `missing`, and counts the nodes with the model's functions expanded."""
        check_nesting(depth)
        count = 0
        for node in nodes:
            count += 1
            domain, op_type, _ = key = _key(node)
            opset = opsets.get(domain, 1)
            if function := self.functions.get(key):
                if key not in self._expanded_sizes:
                    inner = {**opsets, **opsets_of(function.opset_import)}
                    size = self._survey(function.node, inner, depth + 1, missing)
                    self._expanded_sizes[key] = size
                count += self._expanded_sizes[key]
            elif not _is_supported(domain, op_type, opset):
                label = f"{domain}.{op_type}" if domain else op_type
                if (domain, op_type) in converters():
                    label += f" at opset {opset}"
                missing.setdefault(label, []).append(node_name(node))
        return count

    def run(self, nodes: Sequence[NodeProto], outputs: Sequence[str], scope: Scope) -> list[Value]:
        """Converts the nodes that `outputs` need."""
        check_nesting(scope.depth)
        needed = needed_nodes(nodes, outputs, lambda name: scope.owner(name) is not None)
        self.check(needed, scope)
        for node in needed:
            with self.builder.at(scope.caller or scope.prefix + node_name(node), _key(node)[1]):
                self._convert(node, scope)
        results = [self._look_up(name, scope) for name in outputs]
        for name, result in zip(outputs, results, strict=True):
            if result is None:
                raise QnnError(f"output {name!r} has no value; connect it or remove it")
        return [result for result in results if result is not None]

    def _look_up(self, name: str, scope: Scope) -> Value | None:
        owner = scope.owner(name) if name else None
        if owner is None:
            return None
        value = owner.values[name]
        if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
            is_dense = isinstance(value, onnx.TensorProto)
            array = (self.reader.read if is_dense else self.reader.read_sparse)(value)
            with self.builder.at(name):
                value = owner.values[name] = self.builder.constant(array)
        return value

    def _convert(self, node: NodeProto, scope: Scope) -> None:
        self._node_count += 1
        if self._node_count > MAX_NODES:
            raise QnnError(f"the model is past the limit of {MAX_NODES:,} nodes; split it")
        inputs = [self._look_up(text(name), scope) for name in node.input]
        from_sizes = node.op_type in ("Shape", "Size") or not self._from_sizes.isdisjoint(inputs)
        self.builder.folds_only_exactly = from_sizes
        reads_signal = not scope.signals.isdisjoint(map(text, node.input))
        try:
            results = self._results(node, inputs, scope, reads_signal)
        except MemoryError:
            raise QnnError("there is not enough memory for its constants") from None
        except _MALFORMED as error:
            raise QnnError(f"its inputs and attributes do not fit together ({error})") from error
        for position, name in enumerate(map(text, node.output)):
            result = results[position] if position < len(results) else None
            if name and result is None:
                raise QnnError(f"output {position} ({name!r}) is not supported; remove it")
            if name and name in scope.values:
                raise QnnError(f"it writes {name!r}, which is an input or initializer; rename one")
            if name and result is not None:
                scope.values[name] = result
                if from_sizes:
                    self._from_sizes.add(result)
                if gives_signal(_key(node)[1], reads_signal, inputs, result, self._from_sizes):
                    scope.signals.add(name)

    def _results(
        self, node: NodeProto, inputs: list[Value | None], scope: Scope, reads_signal: bool
    ) -> Sequence[Value | None]:
        domain, op_type, _ = key = _key(node)
        opset, attributes = scope.opsets.get(domain, 1), _attributes(node, scope)
        location = self.builder.sizes.location
        if function := self.functions.get(key):
            inner = Scope(scope.opsets, {}, None, scope.depth + 1, attributes, f"{location}/")
            return self._call(function, node, inputs, inner)
        schema = schemas.find_schema(domain, op_type, opset)
        tensors = [x if isinstance(x, Tensor) else None for x in inputs]
        if schema is not None:
            schemas.check_node(schema, attributes, tensors)
        if converter := find_converter(domain, op_type, opset):
            view = Node(
                self.builder,
                op_type,
                opset,
                [text(name) for name in node.input],
                [text(name) for name in node.output],
                attributes,
                self.reader,
                lambda graph, arguments: self._subgraph(graph, arguments, scope),
                self._origins,
                reads_signal,
            )
            with contextlib.suppress(UseFunctionBody):
                results = converter(view, inputs)
                if results and results[0] is not None and results[0] not in inputs:
                    self._origins.setdefault(results[0], Origin(view, inputs))
                return results
        assert schema is not None
        if tensors != inputs:
            raise QnnError("this operator is not supported on sequences or optional values")
        resolved = NodeProto(op_type=op_type, attribute=attributes.values())
        resolved.input.extend(f"x{i}" * (x is not None) for i, x in enumerate(inputs))
        resolved.output.extend(f"y{i}" * bool(name) for i, name in enumerate(node.output))
        inner = Scope(scope.opsets, {}, None, scope.depth + 1, attributes, caller=location)
        return self._call(schemas.body_for(schema, opset, resolved, tensors), node, inputs, inner)

    def _subgraph(
        self, graph: onnx.GraphProto, arguments: Sequence[Value], outer: Scope
    ) -> list[Value]:
        scope = replace(outer, values={**initializers_of(graph)}, parent=outer, signals=set())
        names = [text(value.name) for value in graph.input]
        if len(arguments) > len(names) or not scope.values.keys() >= {*names[len(arguments) :]}:
            raise QnnError(f"its subgraph takes {len(names)} inputs, got {len(arguments)}")
        scope.values.update(zip(names, arguments, strict=False))
        scope.depth += 1
        return self.run(graph.node, [text(value.name) for value in graph.output], scope)

    def _call(
        self, function: FunctionProto, node: NodeProto, inputs: list[Value | None], scope: Scope
    ) -> list[Value | None]:
        if any(tensor is not None for tensor in inputs[len(function.input) :]):
            raise QnnError(f"takes at most {len(function.input)} inputs, got {len(inputs)}")
        scope.opsets = {**scope.opsets, **opsets_of(function.opset_import)}
        scope.arguments = {text(a.name): a for a in function.attribute_proto} | {**scope.arguments}
        scope.values.update(dict.fromkeys(map(text, function.input)))
        scope.values.update(zip(map(text, function.input), inputs, strict=False))
        names = [
            text(own) * bool(used) for own, used in zip(function.output, node.output, strict=False)
        ]
        results = iter(self.run(function.node, list(filter(None, names)), scope))
        return [next(results) if name else None for name in names]


def _attributes(node: NodeProto, scope: Scope) -> dict[str, AttributeProto]:
    """The node's attributes, with references to those of the function around it resolved."""
    attributes = {}
    for attribute in node.attribute:
        name = text(attribute.name)
        if not attribute.ref_attr_name:
            attributes[name] = attribute
        elif (argument := scope.arguments.get(text(attribute.ref_attr_name))) is not None:
            attributes[name] = AttributeProto()
            attributes[name].CopyFrom(argument)
            attributes[name].name = name
    return attributes


def _is_supported(domain: str, op_type: str, opset: int) -> bool:
    if find_converter(domain, op_type, opset):
        return True
    schema = schemas.find_schema(domain, op_type, opset)
    if schema is None or not schemas.has_body(schema):
        return False
    body = schemas.fixed_body(schema, opset)
    if body is None:
        return True
    opsets = opsets_of(body.opset_import)
    return all(_is_supported(n.domain, n.op_type, opsets.get(n.domain, opset)) for n in body.node)
