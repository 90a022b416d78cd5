"""Object files, shared libraries and their C API, and the loader on another architecture."""

import ctypes
import dataclasses
import re
import subprocess

import numpy as np
import pytest

import qnn
from qnn._api.model import Model
from qnn._compiler import export
from qnn._runtime import elf, loader
from qnn._runtime.artifact import Port
from qnn._runtime.feeds import format_shape
from qnn._runtime.pages import round_up
from support import handwritten, models, toolchains
from support.onnx_text import codes, floats, model
from support.processes import run
from support.toolchains import HERE, bytes_of, example_command, run_example


def network():
    """Integer and float kernels with constants of every size, on tails of odd length."""
    return model(
        """(float[n, 1, 8, 8] x) => (float[n, 64] y) {
          q, scale, zero = DynamicQuantizeLinear(x)
          sums = ConvInteger<pads = [1, 1, 1, 1]>(q, filters, zero)
          wide = Cast<to = 1>(sums)
          real = Mul(wide, scale)
          pooled = MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(real)
          flat = Flatten(pooled)
          scores = MatMul(flat, dense)
          bounded = Tanh(scores)
          y = Softmax(bounded)
        }""",
        filters=codes(np.int8, 19, 1, 3, 3),
        dense=floats(19 * 9, 64) / 3000,
    )


def with_ports(artifact, **changes):
    description = dataclasses.replace(artifact.description, **changes)
    return dataclasses.replace(artifact, description=description)


@pytest.mark.parametrize(
    ("toolchain", "target", "suffix"),
    [
        (toolchains.native, "host", ".o"),
        (toolchains.native, "host", ".so"),
        (toolchains.valgrind, toolchains.VALGRIND_TARGET, ".o"),
        (toolchains.arm, "aarch64", ".o"),
    ],
)
def test_two_models_link_into_one_threaded_program(
    require_tool, tmp_path, toolchain, target, suffix
):
    tools = toolchain(require_tool)
    libraries = [
        export.export(handwritten.artifact(rounds, target), tmp_path / f"{name}{suffix}", name)[0]
        for name, rounds in [("one", 1), ("three", 3)]
    ]
    assert run(tools.build(tmp_path / "main", HERE / "two_models.c", *libraries)) == b"passed\n"


@pytest.mark.parametrize(
    ("toolchain", "target", "suffix"),
    [
        (toolchains.native, "host", ".so"),
        (toolchains.valgrind, toolchains.VALGRIND_TARGET, ".o"),
        (toolchains.arm, "aarch64", ".o"),
    ],
)
def test_the_c_example_gives_pythons_bits(require_tool, tmp_path, toolchain, target, suffix):
    feeds = {"x": floats(67, 1, 8, 8)}
    exported = qnn.compile(network(), target=target)
    got = run_example(toolchain(require_tool), exported, feeds, tmp_path, suffix=suffix)
    assert got == bytes_of(qnn.compile(network()).run(feeds))


def test_a_library_needs_only_the_c_library_and_shows_only_its_api(require_tool, tmp_path):
    toolchains.native(require_tool)
    library, header = export.export(handwritten.artifact(), tmp_path / "libnet.so", "net")
    assert header == tmp_path / "net.h"
    dynamic = run([require_tool("readelf"), "-dlW", library]).decode()
    assert set(re.findall(r"NEEDED.*\[(\w+)\.so", dynamic)) <= {"libc", "libm", "libpthread"}
    assert "TEXTREL" not in dynamic and re.search(r"GNU_STACK.* RW ", dynamic)
    defined = run([require_tool("nm"), "-D", "--defined-only", library]).decode().split()[2::3]
    assert sorted(defined) == sorted(f"net_{name}" for name in export.c_api.FUNCTIONS)


def test_a_shared_library_for_arm_links(require_tool, tmp_path, monkeypatch):
    toolchains.arm(require_tool)
    monkeypatch.delenv("CC", raising=False)
    library, _ = export.export(handwritten.artifact(3, "neon-dot"), tmp_path / "libm.so", "m")
    assert elf.FILE_HEADER.unpack_from(library.read_bytes())[1:3] == (3, elf.AARCH64)


def test_an_old_cpu_gets_a_status_not_an_illegal_instruction(require_tool, tmp_path):
    old = toolchains.arm(require_tool, cpu="cortex-a53")
    exported = handwritten.model(1, target="neon-i8mm")
    command = example_command(old, exported, {"x": handwritten.vector(3)}, tmp_path)
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "cannot run the target neon-i8mm" in result.stderr


def test_shapes_in_c_round_as_in_python(require_tool, tmp_path):
    toolchains.native(require_tool)
    shape = [f"(s0 - 7) {kind} 3 + 21" for kind in ("floordiv", "ceildiv", "mod", "*")]
    ports = {"x": handwritten.tensor("s0")}, {"y": handwritten.tensor(*shape)}
    artifact = handwritten.assemble(["n"], *ports, "")
    library = ctypes.CDLL(str(export.export(artifact, tmp_path / "m.so", "m")[0]))
    for n in range(14):
        got = (ctypes.c_int64 * 4)()
        assert library.m_output_shape(ctypes.byref(ctypes.c_int64(n)), 0, got) == 0
        shifted = n - 7
        assert [x - 21 for x in got] == [shifted // 3, -(-shifted // 3), shifted % 3, shifted * 3]


def test_names_stay_text_in_the_header(require_tool, tmp_path):
    name = 'a "b" */ \\ ??/ {x} %s\n猫1'
    port = Port(name, "int32", [["symbol", 0]])
    artifact = with_ports(handwritten.artifact(), inputs=[port], symbols=[name])
    exported = Model(artifact, None, 1)
    feeds = {name: handwritten.vector(3)}
    program = example_command(toolchains.native(require_tool), exported, feeds, tmp_path)[0]
    usage = subprocess.run([program], capture_output=True).stderr.decode()
    assert f"THREADS {name} <{name}: int32 {format_shape([name])}>" in usage
    run([require_tool("c++", "g++"), "-fsyntax-only", "-Werror", "-xc++", tmp_path / "model.h"])


def test_a_missing_linker_is_explained_and_an_object_needs_none(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(qnn.QnnError, match=r"needs a linker .* or write a \.o file"):
        export.export(handwritten.artifact(), tmp_path / "libm.so", "m")
    assert not list(tmp_path.iterdir())
    export.export(handwritten.artifact(), tmp_path / "m.o", "m")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.h", "m.o"]


def test_only_a_generated_header_is_replaced(tmp_path):
    for _ in range(2):
        export.export(handwritten.artifact(), tmp_path / "m.o", "m")
    (tmp_path / "m.h").write_text("mine")
    with pytest.raises(qnn.QnnError, match=r"m\.h was not written by qnn"):
        export.export(handwritten.artifact(), tmp_path / "m.o", "m")
    assert (tmp_path / "m.h").read_text() == "mine"


def test_prefixes_are_identifiers(tmp_path):
    names = {"libm.so": "m", "libm.o": "libm", "my net-2.o": "my_net_2", "3d.o": "model_3d"}
    assert {file: export.choose_name(tmp_path / file, None) for file in names} == names
    with pytest.raises(qnn.QnnError, match="must be a letter"):
        export.choose_name(tmp_path / "m.o", "a-b")
    with pytest.raises(qnn.QnnError, match="pthread_create is in the C library"):
        export.export(handwritten.artifact(), tmp_path / "m.o", "pthread")


def test_a_model_that_needs_specializing_asks_for_shapes():
    with pytest.raises(qnn.QnnError, match=r"(?s)cannot export .* shapes="):
        qnn.compile(models.dense(shape=""))._whole_artifact("export")


@pytest.mark.parametrize("target", ["aarch64", "neon-i8mm"])
def test_the_loader_links_arm_code(require_tool, tmp_path, target):
    sources = [HERE / "run_image.c", *toolchains.RUNTIME_FLAGS, *toolchains.RUNTIME_CORE]
    host = toolchains.arm(require_tool).build(tmp_path / "host", *sources)
    libc = {name: int(at, 16) for name, at in map(str.split, run(host).decode().splitlines())}
    artifact = qnn.compile(network(), target=target)._whole_artifact("load")
    linker = loader.Linker([elf.parse(data) for data in artifact.objects])
    base, image = 0x20_0000_0000, bytearray(round_up(linker.size, 64))
    symbols = linker.link(memoryview(image), base, libc.__getitem__)
    weights = base + len(image)
    image += artifact.weights.view()
    image += bytes(-len(image) % 8)
    (tmp_path / "image").write_bytes(image + artifact.table)
    program = [base + len(image), symbols["qnn_kernels"], symbols.get("qnn_plan", 0), weights]
    x = floats(16, 1, 8, 8)
    got = run([*host, tmp_path / "image", base, *program], input=x.tobytes())
    assert [got] == bytes_of(qnn.compile(network()).run({"x": x}))
