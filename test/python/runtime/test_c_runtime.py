"""The run-time's C: under sanitizers, as the wheel ships it, and against its mirror in Python."""

import re
import subprocess

import pytest

from qnn._compiler import export
from qnn._compiler.export import c_api, header, merge
from qnn._runtime import elf, table
from qnn._support import host
from support import handwritten, toolchains
from support.processes import run
from support.toolchains import HERE, RUNTIME, RUNTIME_C_API, RUNTIME_CORE, RUNTIME_FLAGS

PROGRAMS = ["artifact", "repeating", "remembering"]
SANITIZERS = {
    # The fences that it cannot follow order only atomic accesses.
    "thread": ["-fsanitize=thread", "-Wno-tsan"],
    "address": ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
}


@pytest.mark.parametrize("sanitizer", SANITIZERS)
def test_sanitizers_find_nothing(require_tool, tmp_path, sanitizer):
    compiler = [require_tool("gcc"), "-g", "-O1", *SANITIZERS[sanitizer], *RUNTIME_FLAGS]
    sources = [*RUNTIME_CORE, *RUNTIME_C_API, HERE / "handwritten.c"]
    run([*compiler, *toolchains.WARNINGS, "-c", *sources], cwd=tmp_path)
    objects = list(tmp_path.glob("*.o"))
    # ThreadSanitizer's fixed layout clashes with the address randomization of newer kernels.
    launcher = [require_tool("setarch"), host.architecture(), "-R"]
    if subprocess.run([*launcher, "true"], capture_output=True).returncode:
        launcher = []
    for program in PROGRAMS:
        artifact = getattr(handwritten, program)()
        data = c_api.data_object(artifact, list(map(elf.parse, artifact.objects)))
        chunks = merge.merge([data], {"qnn_exported": "qnn_exported"})
        (tmp_path / "data.o").write_bytes(b"".join(chunks))
        (tmp_path / "model.h").write_text(header.render(artifact.description, "qnn_api"))
        files = [f"-D{program.upper()}", "-DSANITIZED", HERE / "api_checks.c", tmp_path / "data.o"]
        command = toolchains.Toolchain(compiler, launcher).build(
            tmp_path / "main", *files, *objects
        )
        assert run(command) == b"passed\n"


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(
    ("toolchain", "target"), [(toolchains.native, "host"), (toolchains.arm, "aarch64")]
)
def test_exported_objects_pass_the_same_checks(require_tool, tmp_path, toolchain, target, program):
    artifact = getattr(handwritten, program)(target=target)
    library, _ = export.export(artifact, tmp_path / "model.o", "qnn_api")
    files = [f"-D{program.upper()}", "-D_GNU_SOURCE", HERE / "api_checks.c", library]
    assert run(toolchain(require_tool).build(tmp_path / "main", *files)) == b"passed\n"


def test_python_lays_the_table_out_as_the_header_does():
    text = re.sub(r"/\*.*?\*/", "", (RUNTIME / "abi.h").read_text(), flags=re.DOTALL)

    def members(pattern):
        return re.findall(r"(\w+)\s*(?:[,;]|$)", re.search(pattern, text)[1].strip())

    assert members(r"enum qnn_opcode {([^}]*)}") == [f"QNN_{x.name}" for x in table.Opcode]
    assert members(r"{([^}]*)} qnn_status") == [f"QNN_{x.name}" for x in table.Status]
    assert members(r"{([^}]*)} qnn_table") == list(table.Header._fields)
    assert members(r"{([^}]*)} qnn_port") == list(table.PortRow._fields)
