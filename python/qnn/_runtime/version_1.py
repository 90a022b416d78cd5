"""Brings a model of format version 1 up to date.

Such a model has a list of steps in its machine code, and a native function that checks the sizes
and plans the memory. The list is converted, and the function is called by one instruction.
"""

import struct
from typing import Any

from qnn._runtime import elf
from qnn._runtime.artifact import Artifact, Description
from qnn._runtime.pages import Pages
from qnn._runtime.table import Opcode
from qnn._runtime.table_writer import TableWriter


def migrate(model: dict[str, Any], objects: list[bytes], weights: Pages) -> Artifact:
    steps = [{k: v for k, v in step.items() if k != "macs"} for step in model["steps"]]
    description = Description.from_json(
        model
        | {"steps": steps, "has_assumptions": bool(model["assumptions"])}
        | {key: [] for key in ("messages", "variables", "measured_symbols")}
    )
    inputs, _, slot_count, kernel_count, _, _, *entries = _read_steps(objects)

    writer = TableWriter(len(description.symbols))
    unmet = writer.register()
    slots = [writer.register() for _ in range(slot_count)]
    scratch = writer.register()
    tasks = [writer.register() for _ in range(kernel_count)]
    writer.plan.append([Opcode.NATIVE_PLAN, unmet, unmet + 1, 0])
    # `unmet` counts from 1. The first of these differences to be negative is that of its number.
    requirements = model["requirements"]
    if requirements:
        with writer.skipped_unless(writer.plan, unmet, requirements[0]):
            for number, text in enumerate(requirements, 1):
                opcode = Opcode.ASSUME if text in model["assumptions"] else Opcode.REQUIRE
                difference = writer.apply("+", unmet, writer.constant(-number - 1))
                writer.plan.append([opcode, 0, difference, writer.message(text)])

    for port in description.inputs:
        writer.add_input(port)
    for port in description.outputs:
        shape = [writer.size(size) for size in port.shape]
        writer.add_output(port, shape)
        writer.check_output(port, shape, [])
    position = 0
    for step in model["steps"]:
        kernel, count = entries[position : position + 2]
        bindings = entries[position + 2 : position + 2 + 2 * count]
        writer.dispatch(kernel, bindings, tasks[kernel], writer.size(step["macs"]))
        position += 2 + 2 * count
    table = writer.finish(inputs, slots, scratch)
    description.messages.extend(writer.messages)
    return Artifact(description, table, objects, weights)


def _read_steps(objects: list[bytes]) -> list[int]:
    for file in map(elf.parse, objects):
        for symbol in file.symbols:
            if symbol.name == "qnn_program" and symbol.section in file.sections:
                data = file.sections[symbol.section].data
                return list(struct.unpack_from(f"<{symbol.size // 8}q", data, symbol.value))
    raise ValueError("its code has no list of steps")
