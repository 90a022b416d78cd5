"""The model's half of the C API: the `qnn_export` of runtime/abi.h, as an object of data alone."""

import itertools
import struct
from collections.abc import Sequence

from qnn._runtime import elf, state
from qnn._runtime.artifact import Artifact, Description
from qnn._runtime.table import Table
from qnn._support import host

FUNCTIONS = (
    "create",
    "destroy",
    "input_shape",
    "output_shape",
    "run",
    "run_into",
    "status_message",
    "stream_copy",
    "stream_create",
    "stream_destroy",
    "stream_reset",
    "stream_run",
)
FIRST_SIZE_ERROR = 4

_CPU_WORDS = 8
_POINTERS, _CONSTANTS, _WEIGHTS = 1, 2, 3
_ABSOLUTE_64 = {elf.X86_64: 1, elf.AARCH64: 257}


def size_symbols(description: Description) -> list[int]:
    """The symbols whose values a caller gives: those of the inputs."""
    sizes = (size for port in description.inputs for size in port.shape)
    return sorted({size[1] for size in sizes if isinstance(size, list)})


def max_rank(description: Description) -> int:
    return max([1, *(len(port.shape) for port in (*description.inputs, *description.outputs))])


def first_value_error(description: Description) -> int:
    return FIRST_SIZE_ERROR + len(description.messages)


def data_object(artifact: Artifact, code: Sequence[elf.ObjectFile]) -> elf.ObjectFile:
    """Defines `qnn_exported` for the artifact, whose parsed objects are `code`."""
    description, machine = artifact.description, code[0].machine
    constants, blob = bytearray(artifact.table), bytearray()

    def words(values: Sequence[int]) -> tuple[str, int]:
        constants.extend(struct.pack(f"<{len(values)}q", *values))
        return "qnn_constants", len(constants) - 8 * len(values)

    def place(data: bytes) -> int:
        blob.extend(data)
        return len(blob) - len(data)

    inputs = [port.spec(description.symbols) for port in description.inputs]
    outputs = [port.spec(description.symbols) for port in description.outputs]
    numbers = {spec.name: index for index, spec in enumerate(outputs)}
    pairs = state.usual_pairs(inputs, outputs, description.variables)
    variables = {variable.input: variable for variable in description.variables}
    initial = [
        place(variables[x.name].initial_value(x).tobytes()) if x.name in variables else -1
        for x in inputs
    ]
    texts = _status_texts(artifact)
    places = {text: place(text.encode(errors="replace") + b"\0") for text in dict.fromkeys(texts)}
    error_counts = (len(step.errors) for step in description.steps)
    first_step_error = first_value_error(description) + len(description.messages)
    has_plan = any(symbol.name == "qnn_plan" for file in code for symbol in file.symbols)
    sizes = size_symbols(description)

    pointers = [
        ("qnn_constants", 0),
        ("qnn_kernels", 0),
        ("qnn_plan", 0) if has_plan else None,
        ("qnn_weights", 0),
        words(_cpu_masks(description)),
        words(sizes),
        words(list(itertools.accumulate(error_counts, initial=first_step_error))),
        words([numbers[pairs[x.name]] if x.name in pairs else -1 for x in inputs]),
        words(initial),
        words([places[text] for text in texts]),
        ("qnn_constants", len(constants)),
    ]
    counts = (len(sizes), len(texts), first_value_error(description), max_rank(description))
    record = bytes(8 * len(pointers)) + struct.pack(f"<{len(counts)}q", *counts)

    sections = {
        _POINTERS: elf.Section(".data.rel.ro", elf.ALLOC | elf.WRITE, 8, record),
        _CONSTANTS: elf.Section(".rodata", elf.ALLOC, 8, bytes(constants + blob)),
        _WEIGHTS: elf.Section(".rodata.qnn_weights", elf.ALLOC, 64, artifact.weights.view()),
    }
    homes = {"qnn_exported": _POINTERS, "qnn_constants": _CONSTANTS, "qnn_weights": _WEIGHTS}
    symbols = [
        elf.Symbol(name, elf.GLOBAL, elf.OBJECT, home, 0, len(sections[home].data))
        for name, home in homes.items()
    ]
    imported = ["qnn_kernels", *["qnn_plan"] * has_plan]
    symbols += [elf.Symbol(name, elf.GLOBAL, 0, elf.UNDEFINED, 0, 0) for name in imported]
    names = [*homes, *imported]
    sections[_POINTERS].relocations = [
        elf.Relocation(8 * index, _ABSOLUTE_64[machine], names.index(pointer[0]), pointer[1])
        for index, pointer in enumerate(pointers)
        if pointer
    ]
    return elf.ObjectFile(machine, sections, symbols)


def _status_texts(artifact: Artifact) -> list[str]:
    description, target = artifact.description, artifact.description.target
    invalid = "an argument is null or out of range"
    if any(port.late for port in Table(artifact.table).ports()):
        invalid += ", or the call needs run_into because sizes of outputs depend on the data"
    unsupported = f"this CPU cannot run the target {target.name}, which needs "
    unsupported += ", ".join(target.features)
    if "amx-tile" in target.features:
        unsupported += ", or this system denies the use of AMX"
    return [
        "success",
        invalid,
        "not enough memory",
        unsupported,
        # Once as a size error, and once as a value error.
        *description.messages * 2,
        *(step.message(index) for step in description.steps for index in range(len(step.errors))),
        "unknown status",
    ]


def _cpu_masks(description: Description) -> list[int]:
    masks = [0] * _CPU_WORDS
    for feature in description.target.features:
        for word, mask in host.FEATURE_BITS[description.target.architecture][feature].items():
            masks[word] |= mask
    return masks
