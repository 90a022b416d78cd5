"""A program written directly in the run-time's ABI, so that tests control its steps and tasks."""

import functools

import numpy as np

from qnn._api.model import Model
from qnn._compiler import codegen, targets
from qnn._ir.native import PassManager, ir
from qnn._runtime.artifact import Port

LARGEST = 1 << 20
WEIGHTS, INPUT, OUTPUT, SLOT = 0, 1, 2, 3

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
llvm.mlir.global constant @qnn_kernels() : !llvm.array<2 x ptr> {
  %mirror = llvm.mlir.addressof @mirror : !llvm.ptr
  %add = llvm.mlir.addressof @add : !llvm.ptr
  %0 = llvm.mlir.zero : !llvm.array<2 x ptr>
  %1 = llvm.insertvalue %mirror, %0[0] : !llvm.array<2 x ptr>
  %2 = llvm.insertvalue %add, %1[1] : !llvm.array<2 x ptr>
  llvm.return %2 : !llvm.array<2 x ptr>
}
llvm.func @qnn_plan(%sizes: !llvm.ptr, %out: !llvm.ptr) -> i32 {
  %four = arith.constant 4 : i64
  %per_element = arith.constant SLOT_BYTES : i64
  %largest = arith.constant LARGEST : i64
  %n = llvm.load %sizes : !llvm.ptr -> i64
  %bytes = arith.muli %n, %per_element : i64
  %0 = llvm.mlir.zero : !llvm.array<5 x i64>
  %1 = llvm.insertvalue %bytes, %0[0] : !llvm.array<5 x i64>
  %2 = llvm.insertvalue %bytes, %1[1] : !llvm.array<5 x i64>
  %3 = llvm.insertvalue %four, %2[2] : !llvm.array<5 x i64>
  %4 = llvm.insertvalue %n, %3[3] : !llvm.array<5 x i64>
  %5 = llvm.insertvalue %n, %4[4] : !llvm.array<5 x i64>
  llvm.store %5, %out : !llvm.array<5 x i64>, !llvm.ptr
  %too_long = arith.cmpi sgt, %n, %largest : i64
  %unmet = arith.extui %too_long : i1 to i32
  llvm.return %unmet : i32
}
"""


@functools.cache
def artifact(rounds=3, target="host", shift=0, slot_bytes=4):
    """Each round mirrors the vector and adds 7. A `shift` makes the writes stray."""
    steps, source = [], INPUT
    for index in range(rounds):
        slot = SLOT + index % 2
        steps += [(0, 2, source, 0, slot, 0), (1, 2, WEIGHTS, 64, slot, 0)]
        source = slot
    steps.append((0, 2, source, 0, OUTPUT, 0))
    table = [1, 1, 2, 2, len(steps), 1, *(word for step in steps for word in step)]
    descriptions = ", ".join(
        f'{{kernel = "{("mirror", "add")[step[0]]}", kind = "map", nodes = ["step {index}"], '
        'errors = ["a value is negative"]}'
        for index, step in enumerate(steps)
    )
    kernels = _KERNELS.replace("SHIFT", str(shift)).replace("LARGEST", str(LARGEST))
    module = ir.Module.parse(
        f"""module attributes {{
          qnn.weight_bytes = 128, qnn.weights = [{{offset = 64, value = dense<7> : tensor<1xi32>}}],
          qnn.requirements = ["n must be at most {LARGEST}"], qnn.steps = [{descriptions}]
        }} {{
          {kernels.replace("SLOT_BYTES", str(slot_bytes))}
          llvm.mlir.global constant @qnn_program(dense<{table}> : tensor<{len(table)}xi64>)
              : !llvm.array<{len(table)} x i64>
        }}""",
        ir.Context(),
    )
    PassManager.parse("builtin.module(convert-qnn-to-llvm)", module.context).run(module.operation)
    ports = [[Port(name, "int32", [["symbol", 0]])] for name in "xy"]
    return codegen.package(module, targets.resolve(target), ["n"], *ports, [], [])


def model(threads, **options):
    return Model(artifact(**options), None, threads)


def vector(n, seed=0):
    return np.random.default_rng(seed).integers(0, 1 << 30, n, np.int32)


def expected(x, rounds=3):
    return (x if rounds % 2 else x[::-1]) + np.int32(7 * rounds)
