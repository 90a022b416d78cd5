"""Programs written by hand at the vector stage, so that tests control their steps and tasks."""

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
# `append` writes from the second symbol on. handwritten.c has the same kernels, for sanitizers.
_COPY = """
    %value = memref.load %from[%i] : memref<?xi32>
    %place = arith.addi %i, %zero : index"""
_TASKS = {
    "mirror": """
        %next = arith.addi %i, %one : index
        %source = arith.subi %size0, %next : index
        %value = memref.load %from[%source] : memref<?xi32>
        %place = arith.addi %i, %shift : index
        %low = arith.trunci %value : i32 to i8
        memref.store %low, %scratch[%zero] : memref<?xi8>""",
    "add": """
        %weight = memref.load %from[%zero] : memref<?xi32>
        %old = memref.load %to[%i] : memref<?xi32>
        %value = arith.addi %old, %weight : i32
        %place = arith.addi %i, %zero : index""",
    "append": _COPY.replace("%zero", "%size1"),
    "copy_some": _COPY,
    "copy_all": _COPY,
}
_BUFFER = "memref<?xi32>"


def _routine(name, work, shift):
    """Only `mirror` reports a negative value."""
    symbol = {"mirror": 0, "append": 1}.get(name)
    size = f"""%word = memref.load %sizes[%{"one" if symbol else "zero"}] : memref<?xi64>
        %size{symbol} = arith.index_cast %word : i64 to index"""
    return f"""qnn_exec.routine @{name} work {work} {{
      ^bb0(%from: {_BUFFER}, %to: {_BUFFER}, %sizes: memref<?xi64>, %scratch: memref<?xi8>,
           %begin: index, %end: index):
        %zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        %shift = arith.constant {shift} : index
        %none = arith.constant 0 : i32
        %sign = arith.constant 31 : i32
        {"" if symbol is None else size}
        %signs = scf.for %i = %begin to %end step %one iter_args(%seen = %none) -> i32 {{
          {_TASKS[name]}
          memref.store %value, %to[%place] : {_BUFFER}
          %all = arith.ori %seen, %value : i32
          scf.yield %all : i32
        }}
        %error = arith.shrui %signs, %sign : i32
        qnn_exec.return {"%error" if name == "mirror" else "%none"}
      }}"""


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

    routines = (_routine(name, size, shift) for name, size in zip(_TASKS, work, strict=True))
    text = f"""{" ".join(routines)}
        qnn_exec.program @main ({", ".join(inputs.values())}) -> ({", ".join(outputs.values())})
        attributes {{
          qnn.symbols = {json.dumps(symbols)}, {extra}
          arg_attrs = [{named(inputs)}], res_attrs = [{named(outputs)}]
        }} {{ ^bb0({arguments}): {body} }}"""
    module = ir.Module.parse(text, ir.Context())
    PassManager.parse("builtin.module(convert-qnn-to-llvm)", module.context).run(module.operation)
    return codegen.package(module, targets.resolve(target))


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
