"""Runs a graph one layer at a time over all samples.

A stage multiplies by its weight matrices in numpy, so that a caller can swap them freely, and runs
the nodes up to the next matrices as compiled code. Stages that look alike share that code.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper

from qnn._api.model import Model
from qnn._frontends.onnx.structure import subgraphs
from qnn._support.errors import QnnError
from qnn._tools.quantize.blocks.matrices import Matrix
from qnn._tools.quantize.graph import Array, Graph, op_of, reads
from qnn._tools.quantize.running import compile_graph
from qnn._tools.samples import Feeds, Spool

_BYTES_IN_MEMORY = 1 << 27  # of one set of activations; the rest goes to disk
_SMALL = 16  # elements of a constant that may decide shapes

Shape = tuple[int, ...]


class Activations:
    """For each sample, the tensors that later stages read."""

    def __init__(self, samples: Iterable[Feeds]) -> None:
        self._spool = Spool(_BYTES_IN_MEMORY)
        self.shapes: dict[str, list[Shape]] = defaultdict(list)
        self.dtypes: dict[str, np.dtype] = {}
        try:
            for values in samples:
                self._spool.append(values)
                for name, array in values.items():
                    self.shapes[name].append(array.shape)
                    self.dtypes[name] = array.dtype
        except BaseException:
            self.close()
            raise

    def __iter__(self) -> Iterator[Feeds]:
        return iter(self._spool)

    def close(self) -> None:
        self._spool.close()


@dataclass
class Stage:
    uses: list[tuple[onnx.NodeProto, Matrix]] = field(default_factory=list)
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # what is read after this stage


class Stages:
    def __init__(self, graph: Graph, matrices: Sequence[Matrix]) -> None:
        self._graph = graph
        self._compiled: dict[bytes, Model] = {}
        self.stages = _plan(graph, matrices)

    def advance(
        self, stage: Stage, before: Activations, swapped: Mapping[Matrix, Array] | None = None
    ) -> Iterator[Feeds]:
        """Each sample's tensors after the stage, with the `swapped` weights for some matrices."""
        shapes, dtypes = dict(before.shapes), dict(before.dtypes)
        for node, matrix in stage.uses:
            depth, columns = matrix.weights.shape
            is_lookup, operands = op_of(node) == "Gather", shapes[operand_of(node)]
            shapes[node.output[0]] = [
                (*s, depth) if is_lookup else (*s[:-1], columns) for s in operands
            ]
            dtypes[node.output[0]] = matrix.weights.dtype
        run = self._compile(stage, shapes, dtypes) if stage.nodes else None
        for stored in before:
            values = dict(stored)
            for node, matrix in stage.uses:
                weights = (swapped or {}).get(matrix, matrix.weights)
                values[node.output[0]] = _applied(node, values[operand_of(node)], weights)
            values |= run(values) if run else {}
            yield {name: values[name] for name in stage.kept}

    def _compile(
        self, stage: Stage, shapes: Mapping[str, list[Shape]], dtypes: Mapping[str, np.dtype]
    ) -> Callable[[Feeds], Feeds]:
        constants = self._graph.constants
        used = dict.fromkeys(name for node in stage.nodes for name in reads(node))
        made = [name for node in stage.nodes for name in node.output if name]
        # Gains and biases are fed, because they are all that differs from layer to layer.
        vectors = {n: constants[n] for n in used if n in constants and _is_vector(constants[n])}
        fed = [name for name in used if name in shapes and name not in made]
        results = [name for name in made if name in stage.kept]
        has_branches = any(True for node in stage.nodes for _ in subgraphs(node))
        alias = {n: n if has_branches else f"t{i}" for i, n in enumerate([*used, *made])} | {"": ""}

        part = self._graph.without_nodes()
        part.constants = {
            alias[n]: constants[n] for n in used if n in constants and n not in vectors
        }
        symbols: dict[Shape, str] = {}
        part.inputs = [_declared(alias[n], dtypes[n], shapes[n], symbols) for n in fed]
        part.inputs += [
            _declared(alias[n], x.dtype, [x.shape], symbols) for n, x in vectors.items()
        ]
        part.outputs = [onnx.ValueInfoProto(name=alias[name]) for name in results]
        for node in stage.nodes:
            part.nodes.append(twin := onnx.NodeProto(op_type=node.op_type, domain=node.domain))
            twin.attribute.extend(node.attribute)
            twin.input.extend(alias[name] for name in node.input)
            twin.output.extend(alias[name] for name in node.output)
        key = onnx.GraphProto(
            node=part.nodes, input=part.inputs, output=part.outputs
        ).SerializeToString()
        key += repr([_identity(array) for array in part.constants.values()]).encode()
        if key not in self._compiled:
            for twin, node in zip(part.nodes, stage.nodes, strict=True):
                twin.name = node.name
            # BLAS has the other cores, and idle workers would spin on them.
            self._compiled[key] = compile_graph(part, threads=1)
        model = self._compiled[key]

        def run(values: Feeds) -> Feeds:
            feeds = {alias[name]: values[name] for name in fed}
            outputs = model.run(feeds | {alias[name]: x for name, x in vectors.items()})
            return {name: outputs[alias[name]] for name in results}

        return run


def operand_of(node: onnx.NodeProto) -> str:
    return node.input[op_of(node) == "Gather"]


def _applied(node: onnx.NodeProto, operand: Array, weights: Array) -> Array:
    if op_of(node) != "Gather":
        with np.errstate(all="ignore"):  # reported where the result is measured
            product: Array = operand.reshape(-1, len(weights)) @ weights
        return product.reshape(*operand.shape[:-1], weights.shape[1])
    try:
        rows: Array = weights.T[operand]
    except IndexError:
        raise QnnError(
            f"a sample asks node {node.name!r} for a row past the {weights.shape[1]} of its "
            "table; use the model's own tokenizer"
        ) from None
    return rows


def _is_vector(array: Array) -> bool:
    return array.ndim == 1 and array.size > _SMALL and array.dtype == np.float32


def _identity(array: Array) -> object:
    return (array.dtype.name, array.shape, array.tobytes()) if array.size <= _SMALL else id(array)


def _declared(
    name: str, dtype: np.dtype, shapes: Sequence[Shape], symbols: dict[Shape, str]
) -> onnx.ValueInfoProto:
    """Sizes that vary stay open, and those that always vary together are one symbol."""
    dims = [
        sizes[0] if len(set(sizes)) == 1 else symbols.setdefault(sizes, f"size{len(symbols)}")
        for sizes in zip(*shapes, strict=True)
    ]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), dims)


def _plan(graph: Graph, matrices: Sequence[Matrix]) -> list[Stage]:
    """Each node runs as early as it can. What follows from sizes alone runs wherever it is read."""
    matrix_of = {name: matrix for matrix in matrices for name in matrix.users}
    levels = {value.name: 0 for value in graph.inputs}
    from_sizes: dict[str, int] = {}  # with the position of the node that computes each
    stages = [Stage()]
    nodes = graph.live_nodes()
    for position, node in enumerate(nodes):
        operands = [name for name in reads(node) if name in levels]
        level = max((levels[name] for name in operands), default=0) + (node.name in matrix_of)
        levels |= dict.fromkeys(filter(None, node.output), level)
        stages += [Stage()] * (level == len(stages))
        if node.name in matrix_of:
            stages[level].uses.append((node, matrix_of[node.name]))
        elif op_of(node) in ("Shape", "Size") or all(name in from_sizes for name in operands):
            from_sizes |= dict.fromkeys(node.output, position)
        else:
            stages[level].nodes.append(node)

    needed = dict.fromkeys(name for name in graph.output_names if name in levels)
    for level, stage in reversed(list(enumerate(stages))):
        stage.kept = list(needed)
        pending = [name for node in stage.nodes for name in reads(node)]
        pending += [name for name in needed if levels[name] == level]
        repeated: set[int] = set()
        while pending:
            position = from_sizes.get(pending.pop(), -1)
            if position >= 0 and position not in repeated:
                repeated.add(position)
                pending += reads(nodes[position])
        names = {node.name for node in stage.nodes} | {nodes[i].name for i in repeated}
        stage.nodes = [node for node in nodes if node.name in names]
        read = [
            n for node in stage.nodes for n in reads(node) if n in levels and n not in from_sizes
        ]
        read += [operand_of(node) for node, _ in stage.uses]
        needed = dict.fromkeys(name for name in (*needed, *read) if levels[name] < level)
    return stages
