"""Finds embedding tables, and stores them in 8 bits with a scale for each row."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import onnx

from qnn._tools.quantize.graph import Array, Graph, attribute, op_of, reads
from qnn._tools.quantize.layers import require_finite
from qnn._tools.quantize.scales import SMALLEST_SCALE

# Smaller tables hold coordinates or the like, and would save little.
_LEAST_WIDTH = 16
_LEAST_SIZE = 1 << 14
_LARGEST_CODE = 127


@dataclass(frozen=True)
class Lookup:
    node: onnx.NodeProto
    table: Array
    by_position: bool


def find_lookups(graph: Graph, excluded: Collection[str]) -> list[Lookup]:
    """A table that positions index counts only if its rows are added: others hold rotations."""
    content = {i.name for i in graph.inputs if "position" not in i.name and "mask" not in i.name}
    sole_readers, lookups = graph.sole_readers(), []
    for node in graph.nodes:
        if op_of(node) not in ("Shape", "Size") and content.intersection(reads(node)):
            content.update(node.output)
        table = graph.constant_input(node, 0) if op_of(node) == "Gather" else None
        if table is None or node.name in excluded or attribute(node, "axis", 0) not in (0, -2):
            continue
        if table.dtype != np.float32 or table.ndim != 2 or node.input[1] in graph.constants:
            continue
        by_position, reader = node.input[1] not in content, sole_readers.get(node.output[0])
        is_added = reader is not None and op_of(reader) == "Add"
        is_large = table.shape[1] >= _LEAST_WIDTH and table.size >= _LEAST_SIZE
        if is_large and (is_added or not by_position):
            lookups.append(Lookup(node, table, by_position))
    return lookups


def with_narrow_tables(graph: Graph, lookups: Collection[Lookup]) -> Graph:
    """Rows are gathered as codes and widened afterwards, so no runtime widens the whole table."""
    result = graph.without_nodes()
    tables = {lookup.node.name: lookup.table for lookup in lookups}
    for node in graph.nodes:
        if node.name not in tables:
            result.nodes.append(node)
            continue
        (name, indices), table = node.input, tables[node.name]
        require_finite(node.name, table)
        scale = np.maximum(np.abs(table).max(axis=1, keepdims=True) / _LARGEST_CODE, SMALLEST_SCALE)
        codes = result.add_constant(f"{name}_codes", np.rint(table / scale).astype(np.int8))
        rows, wide, scales = (
            result.fresh_name(f"{node.output[0]}_{p}") for p in ("codes", "wide", "scale")
        )
        result.nodes.append(onnx.helper.make_node("Gather", [codes, indices], [rows], node.name))
        result.add_node("Cast", [rows], [wide], to=onnx.TensorProto.FLOAT)
        result.add_node("Gather", [result.add_constant(f"{name}_scale", scale), indices], [scales])
        result.add_node("Mul", [wide, scales], node.output)
    return result
