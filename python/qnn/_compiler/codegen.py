"""From a module in the qnn dialect to an artifact. This is where the compiler's libraries load."""

from collections.abc import Mapping, Sequence

from qnn._compiler import assemble, targets
from qnn._compiler.background import interruptibly
from qnn._ir import reading
from qnn._ir.native import emit_assembly, emit_objects, ir, run_passes
from qnn._runtime.artifact import Artifact
from qnn._runtime.target import Target
from qnn._support import host
from qnn._support.errors import QnnError
from qnn._support.progress import Progress

STAGES = ("qnn", "fused", "linalg", "vector", "llvm")

Tuning = Mapping[str, Sequence[int]]

_MOST_PARTS = 16
# Roughly how much of a compilation is over when each stage is reached.
_PROGRESS = {"qnn": 0.15, "fused": 0.2, "linalg": 0.3, "vector": 0.35, "llvm": 0.5}


def target_for(module: ir.Module, name: str) -> Target:
    """Packed IR keeps its own target, unless another one is named."""
    return targets.resolve((reading.target_of(module) or name) if name == "host" else name)


def mark_consumable(module: ir.Module) -> None:
    """Lets the passes free the weights that they replace. The context may have no other module."""
    module.operation.attributes[assemble.CONSUMABLE] = ir.UnitAttr.get(module.context)


def lower_in_place(
    module: ir.Module,
    to: str,
    target: Target,
    tuning: Tuning,
    portable: bool = False,
    progress: Progress | None = None,
) -> None:
    """Runs the pipeline stage by stage, so that work which Ctrl-C abandons soon ends."""
    if to == "upstream":
        _run_passes(module, "convert-qnn-to-upstream")
        return
    if to not in STAGES:
        raise QnnError(f"unknown stage {to!r}; choose {', '.join(STAGES[1:])} or upstream")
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
    lower_in_place(module, "llvm", target, tuning, portable, progress)
    progress.update(_PROGRESS["llvm"], "generating code")
    return package(module, target)


def package(module: ir.Module, target: Target) -> Artifact:
    """The artifact of a module at the llvm stage, which is used up."""
    program = assemble.find_program(module)
    description, table, weights = assemble.assemble(program, target)
    return Artifact(description, table, machine_code(module, target), weights)


def machine_code(module: ir.Module, target: Target) -> list[bytes]:
    return interruptibly(emit_objects, module, target.name, min(host.cores(), _MOST_PARTS))


def assembly(module: ir.Module, target: Target) -> str:
    return interruptibly(emit_assembly, module, target.name)


def _run_passes(module: ir.Module, pipeline: str) -> None:
    errors = interruptibly(run_passes, f"builtin.module({pipeline})", module)
    if errors is not None:
        lines = (_place_of(location) + message for location, message in errors)
        raise QnnError("\n".join(dict.fromkeys(lines)) or f"{pipeline} failed")


def _place_of(location: ir.Location) -> str:
    """What leads a diagnostic: the source nodes that it is about, or else its line."""
    if nodes := list(dict.fromkeys(reading.node_names(location))):
        return f"node{'s' * (len(nodes) > 1)} {', '.join(map(repr, nodes))}: "
    return f"line {location.start_line}: " if location.is_a_file() else ""
