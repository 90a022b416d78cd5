"""From a module in the qnn dialect to an artifact. This is where the compiler's libraries load."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from qnn._compiler import installation, targets
from qnn._ir import reading
from qnn._ir.metadata import metadata_of
from qnn._ir.native import PassManager, constant_bytes, emit_assembly, emit_objects, ir
from qnn._runtime.artifact import Artifact, Description, Port, StepInfo
from qnn._runtime.pages import Pages
from qnn._runtime.sizes import Size
from qnn._runtime.target import Target
from qnn._support import host
from qnn._support.errors import QnnError
from qnn._support.progress import Progress

STAGES = ("qnn", "fused", "linalg", "vector", "llvm")

Tuning = Mapping[str, Sequence[int]]

T = TypeVar("T")

_MOST_PARTS = 16
_RUNTIME_PARTS = ("interface", "entry", "arena", "pool", "waiting", "executor")
_OPERATIONS = {
    ir.AffineAddExpr: "+",
    ir.AffineMulExpr: "*",
    ir.AffineFloorDivExpr: "floordiv",
    ir.AffineCeilDivExpr: "ceildiv",
    ir.AffineModExpr: "mod",
}
# Roughly how much of a compilation is over when each stage is reached.
_PROGRESS = {"qnn": 0.15, "fused": 0.2, "linalg": 0.3, "vector": 0.35, "llvm": 0.5}


def lower_in_place(
    module: ir.Module,
    to: str,
    target: Target,
    tuning: Tuning,
    portable: bool = False,
    progress: Progress | None = None,
) -> None:
    """Runs the pipeline stage by stage, so that Python can see Ctrl-C between them."""
    if to not in STAGES:
        raise QnnError(f"unknown stage {to!r}; choose {', '.join(STAGES[1:])}")
    with module.context:
        if tuning and "qnn.tuning" not in module.operation.attributes:
            tiles = {name: ir.DenseI64ArrayAttr.get(list(tile)) for name, tile in tuning.items()}
            module.operation.attributes["qnn.tuning"] = ir.DictAttr.get(tiles)
    for index in range(STAGES.index(to)):
        start, end = STAGES[index : index + 2]
        if progress:
            progress.update(_PROGRESS[start], f"lowering to {end}")
        options = f"from={start} to={end} target={target.name} portable={str(portable).lower()}"
        _run_passes(module, f"qnn-lower{{{options}}}")


def build(
    module: ir.Module, target: Target, tuning: Tuning, portable: bool, progress: Progress
) -> Artifact:
    """Compiles `module`, which is used up."""
    function = reading.main_function(module)
    inputs, outputs = _read_ports(function)
    symbols = _name_symbols(_strings(function.attributes, "qnn.symbols"), inputs)
    overridable = _strings(function.attributes, "qnn.overridable")
    assumptions = _strings(function.attributes, "qnn.assumptions")
    metadata = metadata_of(function)
    lower_in_place(module, "llvm", target, tuning, portable, progress)
    progress.update(_PROGRESS["llvm"], "generating code")
    artifact = package(module, target, symbols, inputs, outputs, overridable, assumptions)
    description = dataclasses.replace(artifact.description, metadata=metadata)
    return dataclasses.replace(artifact, description=description)


def package(
    module: ir.Module,
    target: Target,
    symbols: list[str],
    inputs: list[Port],
    outputs: list[Port],
    overridable: list[str],
    assumptions: list[str],
) -> Artifact:
    """The artifact of a module at the llvm stage."""
    attributes = module.operation.attributes
    weights = Pages.allocate(attributes["qnn.weight_bytes"].value)
    view = weights.view()
    offsets = set()
    for entry in attributes["qnn.weights"]:
        offset, data = entry["offset"].value, constant_bytes(entry["value"])
        view[offset : offset + len(data)] = data
        offsets.add(offset)
    requirements = _strings(attributes, "qnn.requirements")
    description = Description(
        target,
        symbols,
        inputs,
        outputs,
        overridable,
        requirements,
        [message for message in requirements if message in assumptions],
        [_read_step(step) for step in attributes["qnn.steps"]],
        sorted(offsets),
    )
    objects = _interruptibly(emit_objects, module, target.name, min(host.cores(), _MOST_PARTS))
    return Artifact(description, runtime_object(target.architecture), objects, weights)


def assembly(module: ir.Module, target: Target) -> str:
    return _interruptibly(emit_assembly, module, target.name)


def compile_support(parts: Sequence[str], architecture: str, generated: str = "") -> bytes:
    """An object that any CPU of `architecture` runs, from files of the run-time's source."""
    folder = installation.runtime_folder()
    texts = [(folder / f"{part}.mlir").read_text("utf-8") for part in parts]
    module = ir.Module.parse("\n".join([*texts, generated]), ir.Context())
    _run_passes(module, "convert-qnn-to-llvm")
    return emit_objects(module, targets.plainest(architecture).name)[0]


@functools.cache
def runtime_object(architecture: str) -> bytes:
    return compile_support([*_RUNTIME_PARTS, architecture], architecture)


def diagnose(error: ir.MLIRError) -> QnnError:
    """The compiler's diagnostics, each led by the source nodes that it is about."""
    lines = []
    for diagnostic in error.error_diagnostics:
        nodes = list(dict.fromkeys(reading.node_names(diagnostic.location)))
        if nodes:
            place = f"node{'s' * (len(nodes) > 1)} {', '.join(map(repr, nodes))}: "
        elif diagnostic.location.is_a_file():
            place = f"line {diagnostic.location.start_line}: "
        else:
            place = ""
        lines.append(place + diagnostic.message)
    return QnnError("\n".join(dict.fromkeys(lines)) or error.message)


def _interruptibly(function: Callable[..., T], *arguments: object) -> T:
    """Waits for native work in a way that Ctrl-C ends. Abandoned work finishes unobserved."""
    pool = ThreadPoolExecutor(1, "qnn-codegen")
    try:
        outcome = pool.submit(function, *arguments)
    except RuntimeError:  # no more threads, or Python is shutting down
        return function(*arguments)
    outcome.add_done_callback(lambda _: pool.shutdown(wait=False))
    outcome.exception()
    pool.shutdown()
    return outcome.result()


def _run_passes(module: ir.Module, pipeline: str) -> None:
    try:
        PassManager.parse(f"builtin.module({pipeline})", module.context).run(module.operation)
    except ir.MLIRError as error:
        raise diagnose(error) from None


def _read_ports(function: ir.OpView) -> tuple[list[Port], list[Port]]:
    signature = function.attributes["function_type"].value
    inputs = _ports(function, "arg_attrs", signature.inputs, "input")
    names = [port.name for port in inputs]
    for name in names:
        if names.count(name) > 1:
            raise QnnError(f"two inputs are named {name!r}; rename one")
    return inputs, _ports(function, "res_attrs", signature.results, "output")


def _ports(function: ir.OpView, key: str, types: Sequence[ir.Type], role: str) -> list[Port]:
    listed = list(function.attributes[key]) if key in function.attributes else [{}] * len(types)
    ports = []
    for index, (attributes, type_) in enumerate(zip(listed, types, strict=True)):
        name = f"{role}{index}"
        if "qnn.name" in attributes:
            name = _text(attributes["qnn.name"], "qnn.name")
        if not isinstance(type_, ir.RankedTensorType) or not (
            type_.has_static_shape or isinstance(type_.encoding, ir.AffineMapAttr)
        ):
            raise QnnError(
                f"{role} {name!r} has type {type_}; it must be a tensor whose shape is static or "
                "spelled out in its encoding"
            )
        shape = [_read_size(dimension) for dimension in reading.dimensions(type_)]
        ports.append(Port(name, reading.dtype_of(type_).name, shape))
    return ports


def _read_size(expression: ir.AffineExpr) -> Size:
    if isinstance(expression, ir.AffineConstantExpr):
        return int(expression.value)
    if isinstance(expression, ir.AffineSymbolExpr):
        return ["symbol", int(expression.position)]
    if type(expression) not in _OPERATIONS:
        raise QnnError(f"the size {expression} is not an expression in the model's symbols")
    return [_OPERATIONS[type(expression)], _read_size(expression.lhs), _read_size(expression.rhs)]


def _read_step(step: ir.DictAttr) -> StepInfo:
    return StepInfo(
        step["kernel"].value,
        step["kind"].value,
        _strings(step, "nodes"),
        _strings(step, "errors"),
        _read_size(step["macs"].value.results[0]) if "macs" in step else 0,
        bool(step["integer"].value) if "integer" in step else None,
        step["signature"].value if "signature" in step else None,
        [getattr(entry, "value", entry) for entry in step["tile"]] if "tile" in step else None,
    )


def _strings(attributes: Any, key: str) -> list[str]:
    if key not in attributes:
        return []
    if not isinstance(attributes[key], ir.ArrayAttr):
        raise QnnError(f"{key} must be an array of strings, not {attributes[key]}")
    return [_text(item, key) for item in attributes[key]]


def _text(attribute: ir.Attribute, key: str) -> str:
    if not isinstance(attribute, ir.StringAttr):
        raise QnnError(f"{key} holds {attribute} where a string belongs")
    data: bytes = attribute.value_bytes
    return data.decode(errors="replace")


def _name_symbols(listed: list[str], inputs: list[Port]) -> list[str]:
    """A different name for each symbol, because feeds are checked by these names."""
    sizes = [size for port in inputs for size in port.shape if isinstance(size, list)]
    count = max((size[1] + 1 for size in sizes if size[0] == "symbol"), default=0)
    names: list[str] = []
    for name in [*listed, *(f"s{index}" for index in range(len(listed), count))]:
        while name in names:
            name += "'"
        names.append(name)
    return names
