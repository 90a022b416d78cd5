"""Generates the model's half of the C API. The fixed half is the run-time's c_api.mlir."""

import itertools

from qnn._runtime.artifact import Description
from qnn._runtime.sizes import Size
from qnn._support import host

FUNCTIONS = ("create", "destroy", "input_shape", "output_shape", "run", "status_message")
FIRST_SIZE_ERROR = 4

_CPU_WORDS = 8
_OPERATIONS = {"+": "addi", "*": "muli"}


def compile_for(description: Description) -> bytes:
    from qnn._compiler.codegen import compile_support

    architecture = description.target.architecture
    generated = "\n".join([*_tables(description), *_shape_function(description)])
    return compile_support(["interface", "c_api", f"c_api_{architecture}"], architecture, generated)


def first_value_error(description: Description) -> int:
    return FIRST_SIZE_ERROR + len(description.requirements)


def _messages(description: Description) -> list[str]:
    target = description.target
    return [
        "success",
        "an argument is null or out of range",
        "not enough memory",
        f"this CPU cannot run the target {target.name}, which needs {', '.join(target.features)}",
        *description.requirements,
        *(step.message(index) for step in description.steps for index in range(len(step.errors))),
        "unknown status",
    ]


def _tables(description: Description) -> list[str]:
    messages = _messages(description)
    lists = (description.symbols, description.inputs, description.outputs, messages)
    error_counts = (len(step.errors) for step in description.steps)
    first_errors = list(itertools.accumulate(error_counts, initial=first_value_error(description)))
    masks = [0] * _CPU_WORDS
    for feature in description.target.features:
        for word, mask in host.FEATURE_BITS[description.target.architecture][feature].items():
            masks[word] |= mask
    lines = [
        _array("counts", [len(items) for items in lists], "i64"),
        _array("first_error_of_step", first_errors, "i32"),
        _array("cpu_masks", masks, "i32"),
    ]
    for index, message in enumerate(messages):
        escaped = "".join(f"\\{byte:02x}" for byte in message.encode(errors="replace") + b"\0")
        lines.append(f'llvm.mlir.global private constant @message_{index}("{escaped}")')
    array = f"!llvm.array<{len(messages)} x ptr>"
    lines += [f"llvm.mlir.global internal constant @messages() : {array} {{"]
    lines += [f"%0 = llvm.mlir.zero : {array}"]
    for index in range(len(messages)):
        lines += [
            f"%text_{index} = llvm.mlir.addressof @message_{index} : !llvm.ptr",
            f"%{index + 1} = llvm.insertvalue %text_{index}, %{index}[{index}] : {array}",
        ]
    return [*lines, f"llvm.return %{len(messages)} : {array}", "}"]


def _array(name: str, values: list[int], type_: str) -> str:
    value = f"dense<{values}> : tensor<{len(values)}x{type_}>"
    array = f"!llvm.array<{len(values)} x {type_}>"
    return f"llvm.mlir.global internal constant @{name}({value}) : {array}"


def _shape_function(description: Description) -> list[str]:
    lines = [
        "llvm.func internal @write_shape(%sizes: !llvm.ptr, %tensor: i64, %shape: !llvm.ptr) {"
    ]

    def emit(operation: str) -> str:
        lines.append(f"%{len(lines)} = {operation}")
        return f"%{len(lines) - 1}"

    def element(array: str, index: int) -> str:
        return emit(f"llvm.getelementptr {array}[{index}] : (!llvm.ptr) -> !llvm.ptr, i64")

    def evaluate(size: Size) -> str:
        if isinstance(size, int):
            return emit(f"arith.constant {size} : i64")
        if size[0] == "symbol":
            return emit(f"llvm.load {element('%sizes', size[1])} : !llvm.ptr -> i64")
        kind, left, right = size
        if kind == "mod":
            return evaluate(["+", left, ["*", ["*", ["floordiv", left, right], right], -1]])
        if kind == "ceildiv":
            return evaluate(["*", ["floordiv", ["*", left, -1], right], -1])
        if kind == "floordiv":  # by a positive number
            operands = f"{evaluate(left)}, {evaluate(right)} : i64"
            truncated, remainder = emit(f"arith.divsi {operands}"), emit(f"arith.remsi {operands}")
            borrow = emit(f"arith.shrsi {remainder}, {evaluate(63)} : i64")
            return emit(f"arith.addi {truncated}, {borrow} : i64")
        return emit(f"arith.{_OPERATIONS[kind]} {evaluate(left)}, {evaluate(right)} : i64")

    for index, port in enumerate([*description.inputs, *description.outputs]):
        is_wanted = emit(f"arith.cmpi eq, %tensor, {evaluate(index)} : i64")
        lines.append(f"scf.if {is_wanted} {{")
        for axis, size in enumerate(port.shape):
            store = f"llvm.store {evaluate(size)}, {element('%shape', axis)} : i64, !llvm.ptr"
            lines.append(store)
        lines.append("}")
    return [*lines, "llvm.return", "}"]
