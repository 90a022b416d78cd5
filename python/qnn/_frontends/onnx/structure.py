"""The connections of an ONNX graph: which nodes are needed, and in what order."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import onnx
from onnx import NodeProto

from qnn._frontends.onnx.tensors import text
from qnn._support.errors import QnnError

MAX_NESTING = 32


def node_name(node: NodeProto) -> str:
    """An unnamed node goes by the name of its first output."""
    return text(node.name or next(filter(None, node.output), node.op_type))


def domain_of(domain: str) -> str:
    return "" if domain == "ai.onnx" else text(domain)


def subgraphs(node: NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise QnnError(
            f"subgraphs and functions are nested more than {MAX_NESTING} deep, "
            "or a function calls itself"
        )


def used_names(node: NodeProto, depth: int = 0) -> list[str]:
    """The node's inputs, and the names that its subgraphs take from outside."""
    check_nesting(depth)
    names = [text(name) for name in node.input if name]
    for graph in subgraphs(node):
        own = {text(value.name) for value in graph.input}
        own.update(text(tensor.name) for tensor in graph.initializer)
        own.update(text(tensor.values.name) for tensor in graph.sparse_initializer)
        own.update(text(name) for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in used_names(inner, depth + 1)]
        used += [text(value.name) for value in graph.output]
        names += [name for name in used if name not in own]
    return names


def needed_nodes(
    nodes: Sequence[NodeProto], outputs: Iterable[str], is_given: Callable[[str], bool]
) -> list[NodeProto]:
    """The nodes that `outputs` depend on, producers first, otherwise in the file's order."""
    nodes = list(nodes)
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in map(text, filter(None, node.output)):
            if name in producers:
                raise QnnError(
                    f"nodes {node_name(nodes[producers[name]])!r} and {node_name(node)!r} both "
                    f"write the tensor {name!r}; rename one"
                )
            producers[name] = index

    def producers_of(names: Iterable[str], user: str) -> list[int]:
        for name in names:
            if name not in producers and not is_given(name):
                raise QnnError(
                    f"{user} the tensor {name!r}, which no node, input or initializer provides; "
                    "export the model again"
                )
        return [producers[name] for name in names if name in producers]

    before: dict[int, list[int]] = {}
    pending = producers_of(list(outputs), "the graph returns")
    while pending:
        if (index := pending.pop()) not in before:
            user = f"node {node_name(nodes[index])!r} reads"
            before[index] = producers_of(used_names(nodes[index]), user)
            pending += before[index]
    return [nodes[index] for index in _in_order(before, nodes)]


def _in_order(before: dict[int, list[int]], nodes: Sequence[NodeProto]) -> Iterable[int]:
    done: dict[int, None] = {}
    for first in sorted(before):
        path = {first: iter(before[first])}
        while path:
            last = next(reversed(path))
            index = next((i for i in path[last] if i not in done), None)
            if index is None:
                done[path.popitem()[0]] = None
            elif index in path:
                cycle = list(path)[list(path).index(index) :]
                names = ", ".join(repr(node_name(nodes[i])) for i in cycle[:8])
                raise QnnError(f"the graph has a cycle through the nodes {names}; remove it")
            else:
                path[index] = iter(before[index])
    return done
