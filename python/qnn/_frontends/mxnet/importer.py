"""Walks an MXNet graph and builds the module."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from qnn._frontends import graph as g
from qnn._frontends.mxnet import ops  # noqa: F401
from qnn._frontends.mxnet.node import Node, parse_tuple
from qnn._frontends.mxnet.params import DTYPES, params_path, read_params
from qnn._frontends.mxnet.registry import OPERATORS
from qnn._frontends.mxnet.symbol import VARIABLE, Entry, Symbol, SymbolNode, read_symbol
from qnn._support.errors import NeedsShapes, QnnError, TensorSpec
from qnn._support.metadata import Metadata, if_repeating

if TYPE_CHECKING:
    from qnn._ir.native import ir

_SPLITS = ("SliceChannel", "split")
_MAX_PARTS = 2**16
_TRAINING_HEADS = ("SoftmaxOutput",)


def supported_ops() -> dict[str, str]:
    """Each operator's name, and a note on its limits."""
    return {name: OPERATORS[name].note for name in sorted(OPERATORS, key=str.lower)}


def import_mxnet(
    path: Path | str, shapes: g.Shapes | None = None, outputs: Iterable[str] | None = None
) -> ir.Module:
    symbol, parameters_file = read_symbol(Path(path)), params_path(path)
    parameters = read_params(parameters_file)
    wanted = _choose_outputs(symbol, outputs)
    needed = _needed_for(symbol, wanted.values())
    _check_supported(symbol, needed)
    free = [i for i in needed if symbol.nodes[i].op == VARIABLE]
    free = [i for i in free if symbol.nodes[i].name not in parameters]
    _check_parameters(symbol, needed, free, parameters_file)

    names = {entry: name for name, entry in wanted.items()}
    listed = [names[head] for head in symbol.heads] if outputs is None else []
    metadata = Metadata(output_order=if_repeating(listed))

    builder = g.Builder()
    values: dict[int, Sequence[g.Tensor]] = {}
    specs = _input_specs([symbol.nodes[index] for index in free], shapes)
    if missing := [spec.name for spec in specs if spec.shape is None]:
        need = NeedsShapes(
            f"an MXNet model stores no input shape; give that of {', '.join(map(repr, missing))}, "
            f"as in --shape {missing[0]}=1x3x224x224",
            specs,
            _output_specs(symbol, wanted, needed, specs),
        )
        need.metadata = metadata
        raise need
    arguments = {
        spec.name: builder.input(spec.name, spec.dtype, spec.shape or ()) for spec in specs
    }

    def value(entry: Entry) -> g.Tensor:
        if entry.output >= len(values[entry.node]):
            raise QnnError(f"node {symbol.nodes[entry.node].name!r} has no output {entry.output}")
        return values[entry.node][entry.output]

    for index in needed:
        node = symbol.nodes[index]
        with builder.at(node.name, node.op):
            if node.op == VARIABLE:
                known = arguments.get(node.name)
                values[index] = [
                    builder.constant(parameters[node.name]) if known is None else known
                ]
                continue
            inputs = [value(entry) for entry in _used_inputs(node)]
            view = Node(builder, node.op, inputs, node.attributes, node.subgraph)
            results = OPERATORS[node.op].handler(view)
            values[index] = [results] if isinstance(results, g.Tensor) else results
    return builder.finish({name: value(entry) for name, entry in wanted.items()}, metadata=metadata)


def range_outputs(path: Path) -> tuple[list[str], dict[str, list[str]]]:
    """The model's outputs, and for each node that gives codes the outputs that hold their range."""
    symbol = read_symbol(path)
    heads = _choose_outputs(symbol, None)
    nodes = [symbol.nodes[index] for index in _needed_for(symbol, heads.values())]
    names = {node.name: _output_names(node) for node in nodes if node.op not in _SPLITS}
    return list(heads), {node: outputs[1:] for node, outputs in names.items() if outputs[1:]}


def _used_inputs(node: SymbolNode) -> Sequence[Entry]:
    """Inference reads no labels."""
    return node.inputs[:1] if node.op in _TRAINING_HEADS else node.inputs


def _output_names(node: SymbolNode) -> list[str]:
    """As `Symbol.list_outputs` gives them."""
    if node.op == VARIABLE:
        return [node.name]
    suffixes = ["output"]
    if node.op in _SPLITS:
        count = (parse_tuple(node.attributes.get("num_outputs", "")) or [1])[0] or 1
        suffixes = [f"output{index}" for index in range(min(count, _MAX_PARTS))] or suffixes
    elif node.op in ("_contrib_quantize", "_contrib_quantize_v2", "_contrib_requantize"):
        suffixes = ["output0", "output1", "output2"]
    elif node.op == "_contrib_box_nms":
        suffixes = ["output0"]  # it has another, which is hidden
    elif _gives_range(node):
        stem = "output_{}" if node.op.startswith("_sg_") else "{}_output"
        suffixes = ["output", stem.format("min"), stem.format("max")]
    return [f"{node.name}_{suffix}" for suffix in suffixes]


def _gives_range(node: SymbolNode) -> bool:
    def is_set(key: str) -> bool:
        return node.attributes.get(key, "").lower() in ("true", "1")

    is_quantized = node.op.startswith("_contrib_quantized_") or is_set("quantized")
    return is_quantized and not is_set("enable_float_output")


def _choose_outputs(symbol: Symbol, outputs: Iterable[str] | None) -> dict[str, Entry]:
    """A node's own name stands for its first output. Names that repeat get the node's number."""
    entries: dict[str, Entry] = {}
    for index, node in enumerate(symbol.nodes):
        for output, name in enumerate(_output_names(node)):
            entries[f"{name}#{index}" if name in entries else name] = Entry(index, output)
    names = {entry: name for name, entry in entries.items()}
    for index, node in enumerate(symbol.nodes):
        entries.setdefault(node.name, Entry(index, 0))
    for head in symbol.heads:
        if head not in names:
            names[head] = f"{symbol.nodes[head.node].name}_output{head.output}"
            entries[names[head]] = head
    chosen = g.choose_outputs(outputs, [names[head] for head in symbol.heads], entries)
    return {name: entries[name] for name in chosen}


def _needed_for(symbol: Symbol, wanted: Iterable[Entry]) -> list[int]:
    needed = {entry.node for entry in wanted}
    for index in reversed(range(len(symbol.nodes))):
        if index in needed:
            needed.update(entry.node for entry in _used_inputs(symbol.nodes[index]))
    return sorted(needed)


def _check_supported(symbol: Symbol, needed: Sequence[int]) -> None:
    """Refuses unknown operators, and names the tensors at which the supported part ends."""
    refused = [symbol.nodes[i] for i in needed if symbol.nodes[i].op not in {VARIABLE, *OPERATORS}]
    if not refused:
        return
    beyond: set[int] = set()
    frontier: dict[str, None] = {}
    for index in needed:
        node = symbol.nodes[index]
        if node.op not in {VARIABLE, *OPERATORS} or any(e.node in beyond for e in node.inputs):
            beyond.add(index)
            for entry in node.inputs:
                source = symbol.nodes[entry.node]
                if entry.node not in beyond and source.op != VARIABLE:
                    names = _output_names(source)
                    frontier[names[min(entry.output, len(names) - 1)]] = None
    first = refused[0]
    what = first.op
    if first.op == "Custom":
        what = f"the custom operator {first.attributes.get('op_type', '')!r}"
    others = sorted({node.op for node in refused} - {first.op})
    also = f" (nor {', '.join(others)})" if others else ""
    remedy = f"To run the network before it, pass outputs={list(frontier)!r}"
    raise QnnError(
        f"node {first.name!r}: {what} is not supported{also}. "
        + (remedy if frontier else "Export the model without it")
    )


def _check_parameters(
    symbol: Symbol, needed: Sequence[int], free: Sequence[int], parameters_file: Path
) -> None:
    """The format marks no inputs, so a weight that the file lacks would pass for one."""
    operators = [symbol.nodes[i] for i in needed if symbol.nodes[i].op != VARIABLE]
    data = {entry.node for node in operators for entry in node.inputs[:1]}
    suspects = set(free) - data
    for node in operators:
        for entry in node.inputs[1:] if OPERATORS[node.op].has_parameters else ():
            if entry.node in suspects:
                raise QnnError(
                    f"node {node.name!r} needs the parameter {symbol.nodes[entry.node].name!r}, "
                    f"which {parameters_file} lacks; export both files from the same model"
                )


def _input_specs(variables: Sequence[SymbolNode], shapes: g.Shapes | None) -> list[TensorSpec]:
    given = shapes if isinstance(shapes, Mapping) else {}
    specs = {}
    for node in variables:
        number = (parse_tuple(node.attributes.get("__dtype__", "")) or [0])[0]
        # A stored shape is only the one the model was traced with; 0 or -1 there is unknown.
        stored = parse_tuple(node.attributes.get("__shape__", ""))
        is_usable = stored and node.name not in given
        shape = tuple(n if n and n > 0 else None for n in stored or ()) if is_usable else None
        specs[node.name] = TensorSpec(node.name, DTYPES.get(number or 0, g.F32), shape)
    return g.pin_shapes(list(specs.values()), shapes)


def _output_specs(
    symbol: Symbol, wanted: dict[str, Entry], needed: Sequence[int], inputs: Sequence[TensorSpec]
) -> list[TensorSpec]:
    """The outputs, if it is plain without importing the graph that all are float32."""
    ends = [symbol.nodes[entry.node] for entry in wanted.values()]
    operators = [symbol.nodes[index] for index in needed]
    is_plain = (
        all(spec.dtype == g.F32 for spec in inputs)
        and all(node.op not in ("Cast", "amp_cast") for node in operators)
        and all(n.attributes.get("dtype", "None") in ("None", "float32") for n in operators)
        and all(len(_output_names(node)) == 1 and node.op != VARIABLE for node in ends)
    )
    return [TensorSpec(name, g.F32, None) for name in wanted] if is_plain else []
