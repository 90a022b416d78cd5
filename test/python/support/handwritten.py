"""Programs written by hand at the llvm stage, so that tests control their steps and tasks."""

import functools
import json
import re

import numpy as np

from qnn._api.model import Model
from qnn._compiler import codegen, targets
from qnn._ir.native import PassManager, ir

LARGEST = 1 << 20

# One task is one i32. `mirror` reads what another thread wrote in the step before, so a broken
# barrier shows. `add` works in place, so a task that runs twice or never shows.
_KERNELS = """
llvm.func internal @bound(%bases: !llvm.ptr, %bindings: !llvm.ptr, %index: i64) -> !llvm.ptr {
  %at = llvm.getelementptr %bindings[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.array<2 x i64>
  %pair = llvm.load %at : !llvm.ptr -> !llvm.array<2 x i64>
  %which = llvm.extractvalue %pair[0] : !llvm.array<2 x i64>
  %offset = llvm.extractvalue %pair[1] : !llvm.array<2 x i64>
  %base_at = llvm.getelementptr %bases[%which] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  %base = llvm.load %base_at : !llvm.ptr -> !llvm.ptr
  %result = llvm.getelementptr %base[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  llvm.return %result : !llvm.ptr
}
llvm.func internal @mirror(%bases: !llvm.ptr, %bindings: !llvm.ptr, %sizes: !llvm.ptr,
                           %scratch: !llvm.ptr, %begin: i64, %end: i64) -> i32 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %shift = arith.constant SHIFT : i64
  %none = arith.constant 0 : i32
  %sign = arith.constant 31 : i32
  %from = llvm.call @bound(%bases, %bindings, %zero) : (!llvm.ptr, !llvm.ptr, i64) -> !llvm.ptr
  %to = llvm.call @bound(%bases, %bindings, %one) : (!llvm.ptr, !llvm.ptr, i64) -> !llvm.ptr
  %n = llvm.load %sizes : !llvm.ptr -> i64
  %last = arith.subi %n, %one : i64
  %signs = scf.for %i = %begin to %end step %one iter_args(%seen = %none) -> i32 : i64 {
    %j = arith.subi %last, %i : i64
    %k = arith.addi %i, %shift : i64
    %source = llvm.getelementptr %from[%j] : (!llvm.ptr, i64) -> !llvm.ptr, i32
    %destination = llvm.getelementptr %to[%k] : (!llvm.ptr, i64) -> !llvm.ptr, i32
    %loaded = llvm.load %source : !llvm.ptr -> i32
    llvm.store volatile %loaded, %scratch : i32, !llvm.ptr
    %value = llvm.load volatile %scratch : !llvm.ptr -> i32
    llvm.store %value, %destination : i32, !llvm.ptr
    %all = arith.ori %seen, %value : i32
    scf.yield %all : i32
  }
  %error = arith.shrui %signs, %sign : i32
  llvm.return %error : i32
}
llvm.func internal @add(%bases: !llvm.ptr, %bindings: !llvm.ptr, %sizes: !llvm.ptr,
                        %scratch: !llvm.ptr, %begin: i64, %end: i64) -> i32 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %none = arith.constant 0 : i32
  %weights = llvm.call @bound(%bases, %bindings, %zero) : (!llvm.ptr, !llvm.ptr, i64) -> !llvm.ptr
  %data = llvm.call @bound(%bases, %bindings, %one) : (!llvm.ptr, !llvm.ptr, i64) -> !llvm.ptr
  %weight = llvm.load %weights : !llvm.ptr -> i32
  scf.for %i = %begin to %end step %one : i64 {
    %at = llvm.getelementptr %data[%i] : (!llvm.ptr, i64) -> !llvm.ptr, i32
    %old = llvm.load %at : !llvm.ptr -> i32
    %new = arith.addi %old, %weight : i32
    llvm.store %new, %at : i32, !llvm.ptr
  }
  llvm.return %none : i32
}
"""
_MOVE = """
llvm.func internal @NAME(%bases: !llvm.ptr, %bindings: !llvm.ptr, %sizes: !llvm.ptr,
                         %scratch: !llvm.ptr, %begin: i64, %end: i64) -> i32 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %none = arith.constant 0 : i32
  %from = llvm.call @bound(%bases, %bindings, %zero) : (!llvm.ptr, !llvm.ptr, i64) -> !llvm.ptr
  %to = llvm.call @bound(%bases, %bindings, %one) : (!llvm.ptr, !llvm.ptr, i64) -> !llvm.ptr
  %second_size = llvm.getelementptr %sizes[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %start = START
  scf.for %i = %begin to %end step %one : i64 {
    %k = arith.addi %i, %start : i64
    %source = llvm.getelementptr %from[%i] : (!llvm.ptr, i64) -> !llvm.ptr, i32
    %destination = llvm.getelementptr %to[%k] : (!llvm.ptr, i64) -> !llvm.ptr, i32
    %value = llvm.load %source : !llvm.ptr -> i32
    llvm.store %value, %destination : i32, !llvm.ptr
  }
  llvm.return %none : i32
}
"""
# `append` writes from the second symbol on. handwritten.c has the same kernels, for sanitizers.
_MOVES = {
    "append": "llvm.load %second_size : !llvm.ptr -> i64",
    "copy_some": "arith.constant 0 : i64",
    "copy_all": "arith.constant 0 : i64",
}
_NAMES = ["mirror", "add", *_MOVES]
_BUFFER = "memref<?xi32>"


@functools.cache
def _lowered_kernels(shift):
    array = f"!llvm.array<{len(_NAMES)} x ptr>"
    lines = [
        _KERNELS.replace("SHIFT", str(shift)),
        *(_MOVE.replace("NAME", name).replace("START", start) for name, start in _MOVES.items()),
        f"llvm.mlir.global constant @qnn_kernels() : {array} {{ %0 = llvm.mlir.zero : {array}",
    ]
    for index, name in enumerate(_NAMES):
        lines.append(f"%{name} = llvm.mlir.addressof @{name} : !llvm.ptr")
        lines.append(f"%{index + 1} = llvm.insertvalue %{name}, %{index}[{index}] : {array}")
    lines.append(f"llvm.return %{len(_NAMES)} : {array} }}")
    module = ir.Module.parse("\n".join(lines), ir.Context())
    PassManager.parse("builtin.module(convert-qnn-to-llvm)", module.context).run(module.operation)
    return str(module).strip().partition("\n")[2].removesuffix("}")


def sizes(*expressions):
    return f"affine_map<()[s0, s1, s2, s3, s4, s5] -> ({', '.join(map(str, expressions))})>"


def tensor(*shape, element="i32"):
    dimensions = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in shape)
    if "?" not in dimensions:
        return f"tensor<{dimensions}{element}>"
    used = max(int(number) for size in shape for number in re.findall(r"s(\d)", str(size)))
    symbols = ", ".join(f"s{index}" for index in range(used + 1))
    spelled = ", ".join(map(str, shape))
    return f"tensor<{dimensions}{element}, affine_map<()[{symbols}] -> ({spelled})>>"


def op(name, *operands, attributes="", regions=(), result="", node="", types=None):
    """An op of a program, in MLIR's generic form."""
    types = types or ", ".join([_BUFFER] * len(operands))
    bodies = f"({', '.join(f'{{ ^bb0: {region} }}' for region in regions)})" if regions else ""
    text = f'"{name}"({", ".join(operands)}) {bodies} {{{attributes}}} : ({types})'
    location = f'loc("{node}")' if node else ""
    return (
        f"{result} = {text} -> {_BUFFER} {location}\n" if result else f"{text} -> () {location}\n"
    )


def buffer(result, size, slot, kind="", node=""):
    attributes = f"bytes = {sizes(size)}, slot = {slot}" + (f", {kind}" if kind else "")
    return op("qnn_exec.buffer", attributes=attributes, result=result, node=node)


def dispatch(kernel, *buffers, node="step"):
    attributes = f"""kernel = @{kernel}, offsets = array<i64: 0, 0>, kind = "map",
        nodes = ["{node}"], errors = ["a value is negative"], macs = {sizes("s0")}"""
    return op("qnn_exec.dispatch", *buffers, attributes=attributes, node=node)


def assign(values):
    symbols = ", ".join(map(str, values))
    attributes = f"symbols = array<i64: {symbols}>, values = {sizes(*values.values())}"
    return op("qnn_exec.assign", attributes=attributes)


def measure(source, symbol):
    attributes = f'offset = 0, symbol = {symbol}, message = "the count is negative"'
    types = "memref<?xi64>"
    return op("qnn_exec.measure", source, attributes=attributes, types=types, node="count")


def branch(condition, then, otherwise=""):
    return op(
        "qnn_exec.if", attributes=f"condition = {sizes(condition)}", regions=[then, otherwise]
    )


def loop(condition, body):
    return op("qnn_exec.while", attributes=f"condition = {sizes(condition)}", regions=[body])


SEVEN = op(
    "qnn_exec.weights", attributes="value = dense<7> : tensor<1xi32>, offset = 64", result="%7"
)


def assemble(symbols, inputs, outputs, body, target="host", tasks=("s0", "s0"), extra="", shift=0):
    """Ports are tensor types by name. `tasks` are those of copy_some and copy_all."""
    ports = {**inputs, **outputs}
    arguments = ", ".join(
        f"%{name}: memref<?x{re.search('i[0-9]+', type_)[0]}>" for name, type_ in ports.items()
    )
    work = [
        sizes("s0", 4),
        sizes("s0", 0),
        sizes("s0", 0),
        *(sizes(x, f"({x}) * 4") for x in tasks),
    ]

    def named(names):
        return ", ".join(f'{{qnn.name = "{name}"}}' for name in names)

    context = ir.Context()
    context.allow_unregistered_dialects = True
    text = f"""{_lowered_kernels(shift)}
        "qnn_exec.program"() ({{ ^bb0({arguments}): {body} }}) {{
          sym_name = "main", qnn.symbols = {json.dumps(symbols)}, {extra}
          function_type = ({", ".join(inputs.values())}) -> ({", ".join(outputs.values())}),
          arg_attrs = [{named(inputs)}], res_attrs = [{named(outputs)}],
          kernels = [{", ".join(f"@{name}" for name in _NAMES)}], work = [{", ".join(work)}]
        }} : () -> ()"""
    return codegen.package(ir.Module.parse(text, context), targets.resolve(target))


@functools.cache
def artifact(rounds=3, target="host", shift=0, slot_bytes=4):
    """Each round mirrors the vector and adds 7. A `shift` makes the writes stray."""
    body = f'qnn.require {sizes(f"{LARGEST} - s0")}, "n must be at most {LARGEST}"\n' + SEVEN
    source = "%x"
    for index in range(rounds):
        body += buffer(f"%t{index}", f"s0 * {slot_bytes}", index % 2, node=f"step {2 * index}")
        body += dispatch("mirror", source, source := f"%t{index}", node=f"step {2 * index}")
        body += dispatch("add", "%7", source, node=f"step {2 * index + 1}")
    body += dispatch("mirror", source, "%y", node=f"step {2 * rounds}")
    return assemble(["n"], {"x": tensor("s0")}, {"y": tensor("s0")}, body, target, shift=shift)


@functools.cache
def repeating(target="host", stacks=True):
    """Takes as many rounds as the value of `count` says. `stack` has the result of each."""
    once = (
        dispatch("mirror", "%a", "%b")
        + dispatch("add", "%7", "%b")
        + op("qnn_exec.exchange", "%a", "%b")
    )
    if stacks:
        once += op("qnn_exec.grow", "%s", attributes=f"bytes = {sizes('(s1 + s0) * 4')}")
        once += dispatch("append", "%a", "%s") + assign({1: "s1 + s0", 4: "s4 + 1"})
    body = (
        SEVEN
        + measure("%count", 2)
        + "".join(buffer(f"%{name}", "s0 * 4", slot, "late") for slot, name in enumerate("abs"))
        + dispatch("copy_some", "%x", "%a")
        + assign({1: 0, 3: 0, 4: 0})
        + loop("s2 - s3", once + assign({3: "s3 + 1"}))
        + dispatch("copy_some", "%a", "%y")
        + op("qnn_exec.deliver", "%stack", node="loop")
        + dispatch("copy_all", "%s", "%stack")
    )
    return assemble(
        ["n", "filled", "count", "round", "stacked"],
        {"x": tensor("s0"), "count": tensor(element="i64")},
        {"y": tensor("s0"), "stack": tensor("s4", "s0")},
        body,
        target,
        ("s0", "s1"),
    )


@functools.cache
def remembering(target="host", shows_all=True):
    """Appends the mirrored `x` to a cache that can stay in place, and shows that or else `x`."""
    body = (
        buffer("%mirrored", "s0 * 4", 0)
        + dispatch("mirror", "%x", "%mirrored")
        + buffer("%cache", "(s1 + s0) * 4", 1, "late, kept")
        + branch("1 - s2", dispatch("copy_some", "%past", "%cache", node="copy in"))
        + dispatch("append", "%mirrored", "%cache")
        + branch("1 - s2", dispatch("copy_all", "%cache", "%present", node="copy out"))
        + (dispatch("copy_all", "%cache", "%y") if shows_all else dispatch("mirror", "%x", "%y"))
    )
    return assemble(
        ["n", "length", "streaming"],
        {"x": tensor("s0"), "past": tensor("s1")},
        {"y": tensor("s0 + s1" if shows_all else "s0"), "present": tensor("s0 + s1")},
        body,
        target,
        ("s1", "s0 + s1"),
        "qnn.kept = [{input = 1, output = 1}], qnn.streaming = 2,",
    )


def model(threads, **options):
    return Model(artifact(**options), None, threads)


def vector(n, seed=0):
    return np.random.default_rng(seed).integers(0, 1 << 30, n, np.int32)


def expected(x, rounds=3):
    return (x if rounds % 2 else x[::-1]) + np.int32(7 * rounds)
