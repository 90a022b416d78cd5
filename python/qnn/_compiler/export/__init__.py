"""Turns a compiled model into an object file or shared library with a C header."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from qnn._compiler import installation
from qnn._compiler.export import c_api, header, merge
from qnn._runtime import elf
from qnn._runtime.artifact import Artifact
from qnn._support import host
from qnn._support.errors import QnnError
from qnn._support.files import Chunk, replacing, write_atomically
from qnn._support.suffixes import split_name, suffix_of

# Code reaches data by 32-bit offsets, and the linker may put the weights between the two.
_MOST_WEIGHT_BYTES = 2000 << 20
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


def choose_name(path: Path, name: str | None) -> str:
    """The prefix of the C functions: `name`, or else `m` for both libm.so and m.o."""
    if name is None:
        name = re.sub(r"[^A-Za-z0-9]+", "_", _stem(path)).strip("_")
        return name if _IDENTIFIER.fullmatch(name) else f"model_{name}".rstrip("_")
    if not isinstance(name, str) or not _IDENTIFIER.fullmatch(name):
        raise QnnError(f"the name {name!r} must be a letter and then letters, digits or _")
    return name


def export(artifact: Artifact, path: Path, name: str) -> list[Path]:
    """Write `path`, which ends in .so or .o, and a header beside it. Returns both paths."""
    header_path = path.with_name(f"{_stem(path)}.h")
    if header_path.is_file() and not header_path.read_bytes().startswith(header.MARK.encode()):
        raise QnnError(f"{header_path} was not written by qnn; move it, or choose another output")
    if artifact.weights.size > _MOST_WEIGHT_BYTES:
        raise QnnError(
            f"the weights take {artifact.weights.size >> 20} MB, but a library holds at most "
            f"{_MOST_WEIGHT_BYTES >> 20} MB; write a .qnn file instead"
        )
    chunks = object_file(artifact, name)
    with replacing(path) as partial:
        if suffix_of(path) == ".so":
            _link(chunks, artifact.description.target.architecture, partial, _soname(path))
        else:
            with open(partial, "xb") as file:
                file.writelines(chunks)
        write_atomically(header_path, [header.render(artifact.description, name).encode()])
    return [path, header_path]


def object_file(artifact: Artifact, name: str) -> list[Chunk]:
    """One object with the run-time, kernels and weights. Only the C API is visible in it."""
    runtime = installation.runtime_object(artifact.description.target.architecture)
    code = [elf.parse(data) for data in (runtime, *artifact.objects)]
    exports = {f"qnn_api_{function}": f"{name}_{function}" for function in c_api.FUNCTIONS}
    return merge.merge([*code, c_api.data_object(artifact, code)], exports)


def _stem(path: Path) -> str:
    stem, suffix = split_name(path)
    return (stem.removeprefix("lib") if suffix == ".so" else "") or stem


def _soname(path: Path) -> list[str]:
    """Programs that link to libm.so.1 through a link named libm.so must ask for that version."""
    return [] if path.suffix.lower() == ".so" else ["-Xlinker", f"-soname={path.name}"]


def _link(chunks: list[Chunk], architecture: str, library: Path, flags: list[str]) -> None:
    driver = _find_driver(architecture)
    with tempfile.TemporaryDirectory(prefix="qnn-") as folder:
        with open(Path(folder, "model.o"), "wb") as file:
            file.writelines(chunks)
        command = [*driver, "-shared", f"{folder}/model.o", "-o", f"{folder}/model.so"]
        result = subprocess.run(
            [*command, *flags, "-pthread", "-lm"], capture_output=True, text=True, errors="replace"
        )
        if result.returncode != 0:
            raise QnnError(f"linking with {shlex.join(driver)} failed:\n{result.stderr.strip()}")
        shutil.copy(f"{folder}/model.so", library)


def _find_driver(architecture: str) -> list[str]:
    """A C compiler, because it knows where the linker and the target's C library are."""
    native = ["cc", "gcc", "clang"] if architecture == host.architecture() else []
    chosen = shlex.split(os.environ.get("CC", ""))
    candidates = (
        [chosen] if chosen else [[name] for name in (*native, f"{architecture}-linux-gnu-gcc")]
    )
    for command in candidates:
        if shutil.which(command[0]):
            return command
    tried = ", ".join(command[0] for command in candidates)
    raise QnnError(
        f"a shared library needs a linker for {architecture}, and none was found (tried {tried}); "
        "install a C compiler or name one in CC, or write a .o file, which needs no linker"
    )
