"""Runs a module of upstream dialects with MLIR's own mlir-opt and mlir-runner."""

import importlib
import math
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np

from qnn._ir import reading

ROOT = Path(__file__).resolve().parents[3]
# The pipeline that the manual gives its readers.
TO_LLVM = re.search(
    r"^mlir-opt model\.mlir -o lowered\.mlir(.*?)\nmlir-runner",
    (ROOT / "docs/interop.md").read_text(),
    re.DOTALL | re.MULTILINE,
)[1].replace("\\\n", "")
_FROM_TOSA = (
    "builtin.module(func.func(tosa-optional-decompositions,tosa-to-linalg-named,tosa-to-linalg,"
    "tosa-to-arith{include-apply-rescale},tosa-to-tensor,canonicalize,"
    "convert-elementwise-to-linalg))"
)


def _folder():
    return Path(next(iter(importlib.import_module("mlir").__path__)))


def _tool(name, arguments, text):
    done = subprocess.run([_folder() / "bin" / name, *arguments], input=text, capture_output=True)
    if done.returncode != 0:
        said = (done.stdout[-200:] + done.stderr[:3000]).decode(errors="replace")
        raise RuntimeError(f"{name} failed with {done.returncode}: {said}")
    return done.stdout


def optimize(text, *arguments):
    return _tool("mlir-opt", arguments, text.encode()).decode()


def from_tosa(text):
    return optimize(text, f"--pass-pipeline={_FROM_TOSA}")


def _constant(array, element):
    shape = "".join(f"{size}x" for size in array.shape)
    elements = f'"0x{array.tobytes().hex()}"' if array.size else ""
    return f"dense<{elements}> : tensor<{shape}{element}>", f"tensor<{shape}{element}>"


def _write_result(number, type_):
    """Writes the sizes and then the elements to standard output."""
    memory, rank = str(type_).replace("tensor", "memref"), type_.rank
    lines = [
        f"%m{number} = bufferization.to_buffer %r#{number} read_only : {type_} to {memory}",
        f"%n{number}_0 = arith.constant {type_.element_type.width // 8} : index",
    ]
    for axis in range(rank):
        name = f"{number}_{axis}"
        lines += [
            f"%a{name} = arith.constant {axis} : index",
            f"%d{name} = tensor.dim %r#{number}, %a{name} : {type_}",
            f"memref.store %d{name}, %size[] : memref<index>",
            f"%w{name} = call @write(%out, %sizes, %eight) : (i32, index, index) -> index",
            f"%n{number}_{axis + 1} = arith.muli %n{name}, %d{name} : index",
        ]
    return [
        *lines,
        f"%p{number} = memref.extract_aligned_pointer_as_index %m{number} : {memory} -> index",
        f"%w{number} = call @write(%out, %p{number}, %n{number}_{rank})"
        " : (i32, index, index) -> index",
    ]


def _harness(function, arrays):
    signature = function.attributes["function_type"].value
    lines = [
        "%out = arith.constant 1 : i32",
        "%eight = arith.constant 8 : index",
        "%size = memref.alloca() : memref<index>",
        "%sizes = memref.extract_aligned_pointer_as_index %size : memref<index> -> index",
    ]
    for number, (array, type_) in enumerate(zip(arrays, signature.inputs, strict=True)):
        value, given = _constant(np.asarray(array), str(type_.element_type))
        lines.append(f"%c{number} = arith.constant {value}")
        lines.append(f"%i{number} = tensor.cast %c{number} : {given} to {type_}")
    operands = ", ".join(f"%i{number}" for number in range(len(arrays)))
    name = function.attributes["sym_name"]
    lines.append(f"%r:{len(signature.results)} = call @{name}({operands}) : {signature}")
    for number, type_ in enumerate(signature.results):
        lines += _write_result(number, type_)
    body = "\n".join(lines)
    declaration = "func.func private @write(i32, index, index) -> index"
    return f"{declaration}\nfunc.func @harness() {{\n{body}\nreturn\n}}\n"


def _ports(function, key, count):
    if key not in function.attributes:
        return [{}] * count
    return [{entry.name: entry.attr for entry in port} for port in function.attributes[key]]


def run(module, arrays):
    """The results of the module's function, as a list."""
    function = reading.main_function(module)
    text = module.operation.get_asm(binary=True)
    start = text.index(b"  func.func")
    text = text[:start] + _harness(function, arrays).encode() + text[start:]
    lowered = _tool("mlir-opt", [*shlex.split(TO_LLVM), "--emit-bytecode"], text)
    library = _folder() / "lib/libmlir_c_runner_utils.so"
    options = [
        "--disable-lsr",
        "-e",
        "harness",
        "--entry-point-result=void",
        f"--shared-libs={library}",
    ]
    data = _tool("mlir-runner", options, lowered)

    types, results, at = function.attributes["function_type"].value.results, [], 0
    for type_, port in zip(types, _ports(function, "res_attrs", len(types)), strict=True):
        dtype = reading.dtype_of(port["model.type"].value if "model.type" in port else type_)
        shape = np.frombuffer(data, np.int64, type_.rank, at).tolist()
        at += 8 * type_.rank
        results.append(np.frombuffer(data, dtype, math.prod(shape), at).reshape(shape))
        at += results[-1].nbytes
    assert at == len(data)
    return results


def run_exported(module, feeds):
    """Like `Model.run`, for what `qnn.lower(..., to="upstream")` gives."""
    function = reading.main_function(module)
    signature = function.attributes["function_type"].value

    def names(key, types, stem):
        ports = _ports(function, key, len(types))
        return [
            port["model.name"].value if "model.name" in port else f"{stem}{number}"
            for number, port in enumerate(ports)
        ]

    arrays = [feeds[name] for name in names("arg_attrs", signature.inputs, "input")]
    outputs = names("res_attrs", signature.results, "output")
    return dict(zip(outputs, run(module, arrays), strict=True))
