"""Builds C programs around exported models, and runs them natively or under emulation."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qnn._compiler import export, targets
from qnn._runtime import feeds as feeding
from qnn._support import host
from support.processes import run

HERE = Path(__file__).resolve().parent
EXAMPLE = HERE.parents[2] / "docs/examples/run_model.c"
RUNTIME = HERE.parents[2] / "runtime"
RUNTIME_FLAGS = ["-D_GNU_SOURCE", f"-I{RUNTIME.parent}"]
RUNTIME_C_API = [RUNTIME / "c_api.c", RUNTIME / "stream.c"]
RUNTIME_CORE = sorted(set(RUNTIME.glob("*.c")) - set(RUNTIME_C_API))
WARNINGS = ["-std=c11", "-Wall", "-Wextra", "-Werror"]
# valgrind has no AVX-512.
VALGRIND_TARGET = "avx2" if "avx2" in targets.runnable() else "generic"


@dataclass(frozen=True)
class Toolchain:
    compiler: list[str]
    launcher: list[str]

    def build(self, program, *files):
        folder = f"-I{program.parent}"
        run([*self.compiler, *WARNINGS, folder, *files, "-pthread", "-lm", "-o", program])
        return [*self.launcher, str(program)]


def native(require_tool):
    return Toolchain([require_tool("cc", "gcc", "clang")], [])


def valgrind(require_tool):
    checks = ["--error-exitcode=9", "--leak-check=full", "--errors-for-leak-kinds=all"]
    launcher = [require_tool("valgrind"), "-q", "--fair-sched=yes", *checks]
    return Toolchain(native(require_tool).compiler, launcher)


def arm(require_tool, cpu="max"):
    cross = host.architecture() != "aarch64"
    compiler = require_tool("aarch64-linux-gnu-gcc") if cross else require_tool("cc")
    return Toolchain([compiler, "-static"], [require_tool("qemu-aarch64"), "-cpu", cpu])


def example_command(toolchain, model, feeds, folder, threads=2, suffix=".o"):
    """Builds the documented example for `model`, and writes its inputs."""
    artifact = model._whole_artifact("export")
    library, _ = export.export(artifact, folder / f"model{suffix}", "model")
    command = toolchain.build(folder / "run_model", EXAMPLE, library)
    bound = feeding.bind_symbols(model.inputs, [feeds[spec.name].shape for spec in model.inputs])
    command += [str(threads), *(str(bound[x]) for x in artifact.description.symbols if x in bound)]
    for index, spec in enumerate(model.inputs):
        np.asarray(feeds[spec.name], spec.dtype, order="C").tofile(folder / f"input{index}")
        command.append(str(folder / f"input{index}"))
    return command + [str(folder / f"output{index}") for index in range(len(model.outputs))]


def run_example(toolchain, model, feeds, folder, **options):
    """The bytes of each output, as computed by the C example."""
    run(example_command(toolchain, model, feeds, folder, **options))
    return [(folder / f"output{index}").read_bytes() for index in range(len(model.outputs))]


def bytes_of(outputs):
    return [array.tobytes() for array in outputs.values()]
