"""Reads MXNet's `-symbol.json` into plain, checked Python objects."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from qnn._support.errors import QnnError

VARIABLE = "null"


class Entry(NamedTuple):
    """One output of one node."""

    node: int
    output: int


@dataclass(frozen=True)
class SymbolNode:
    op: str
    name: str
    attributes: dict[str, str]
    inputs: tuple[Entry, ...]
    subgraph: "Symbol | None"


@dataclass(frozen=True)
class Symbol:
    """A graph in which every node refers only to earlier ones."""

    nodes: list[SymbolNode]
    heads: tuple[Entry, ...]


class _Corrupt(Exception):
    pass


def read_symbol(path: Path) -> Symbol:
    try:
        return _parse_graph(json.loads(path.read_bytes()))
    except OSError as error:
        raise QnnError(f"Cannot read {path}: {error.strerror}.") from None
    except RecursionError:
        cause = "it is nested too deeply"
    except ValueError as error:
        cause = f"it is not valid JSON ({error})"
    except _Corrupt as error:
        cause = str(error)
    raise QnnError(
        f"{path} is cut off, corrupt or no MXNet symbol file: {cause}. Copy or export it again."
    )


def _field(table: Any, key: str, kind: type, owner: str) -> Any:
    if not isinstance(table, dict) or not isinstance(table.get(key), kind):
        raise _Corrupt(f"{owner} has no valid {key!r}")
    return table[key]


def _parse_graph(graph: Any) -> Symbol:
    nodes = [
        _parse_node(node, index)
        for index, node in enumerate(_field(graph, "nodes", list, "the graph"))
    ]
    heads = _parse_entries(_field(graph, "heads", list, "the graph"), len(nodes), "the graph")
    if not heads:
        raise _Corrupt("the graph has no outputs")
    return Symbol(nodes, heads)


def _parse_node(node: Any, index: int) -> SymbolNode:
    name = _text(_field(node, "name", str, f"node {index}"))
    owner = f"node {name!r}"
    attributes: dict[str, str] = {}
    for key in ("param", "attr", "attrs"):  # the key was renamed twice
        if key in node:
            attributes |= {k: _text(str(v)) for k, v in _field(node, key, dict, owner).items()}
    inputs = _parse_entries(_field(node, "inputs", list, owner), index, owner)
    subgraphs = _field(node, "subgraphs", list, owner) if "subgraphs" in node else []
    subgraph = _parse_graph(subgraphs[0]) if subgraphs else None
    return SymbolNode(_text(_field(node, "op", str, owner)), name, attributes, inputs, subgraph)


def _text(value: str) -> str:
    """JSON can spell lone surrogates, which nothing downstream could encode."""
    return value.encode(errors="replace").decode()


def _parse_entries(entries: list[Any], limit: int, owner: str) -> tuple[Entry, ...]:
    for entry in entries:
        if not (
            isinstance(entry, list)
            and len(entry) >= 2
            and all(type(number) is int and number >= 0 for number in entry[:2])
            and entry[0] < limit
        ):
            raise _Corrupt(f"{owner} refers to {str(entry)[:40]}, which is no earlier node")
    return tuple(Entry(entry[0], entry[1]) for entry in entries)
