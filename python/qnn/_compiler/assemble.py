"""From a `qnn_exec.program` at the llvm stage to the run-time's table and what goes with it."""

import contextlib
from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from qnn._compiler import signature
from qnn._ir import reading
from qnn._ir.metadata import metadata_of, text_of
from qnn._ir.native import constant_bytes, ir, release_constant
from qnn._runtime.artifact import Description, StepInfo, led_by
from qnn._runtime.pages import Pages, trim_heap
from qnn._runtime.sizes import Size
from qnn._runtime.table import Opcode
from qnn._runtime.table_writer import Register, TableWriter
from qnn._runtime.target import Target
from qnn._support.errors import QnnError

_TOO_LARGE = "a result needs more memory than there is"
_OVERFLOW = "a size overflows 64 bits"

# On a module that is alone in its context, so that each constant can be freed once it is copied.
CONSUMABLE = "qnn_exec.consumable"
_BYTES_BETWEEN_TRIMS = 1 << 23


def find_program(module: ir.Module) -> Any:
    return next((op for op in module.body if op.operation.name == "qnn_exec.program"), None)


def assemble(program: ir.OpView, target: Target) -> tuple[Description, bytes, Pages]:
    """The description, the table and the weights."""
    assembler = _Assembler(program)
    table, attributes = assembler.assemble(), program.attributes
    variables = signature.read_variables(attributes, assembler.inputs, assembler.outputs)
    may_consume = CONSUMABLE in program.operation.parent.attributes
    weights, offsets = _gather_weights(assembler.ops["qnn_exec.weights"], may_consume)
    description = Description(
        target,
        assembler.symbols,
        assembler.inputs,
        assembler.outputs,
        signature.strings_of(attributes, "qnn.overridable"),
        assembler.writer.messages,
        any("assumed" in op.attributes for op in assembler.ops["qnn.require"]),
        assembler.steps,
        offsets,
        variables,
        [name for index, name in enumerate(assembler.symbols) if assembler.writer.is_late(index)],
        metadata_of(program),
    )
    return description, table, weights


def describe_step(attributes: Any) -> StepInfo:
    def optional(name: str) -> Any:
        return attributes[name].value if name in attributes else None

    return StepInfo(
        attributes["kernel"].value,
        attributes["kind"].value,
        signature.strings_of(attributes, "nodes"),
        signature.strings_of(attributes, "errors"),
        optional("integer"),
        optional("signature"),
        list(attributes["tile"]) if "tile" in attributes else None,
    )


class _Assembler:
    def __init__(self, program: ir.OpView) -> None:
        self._attributes = attributes = program.attributes
        self._block = program.regions[0].blocks[0]
        self.ops: dict[str, list[ir.OpView]] = defaultdict(list)
        for op in _walk(self._block):
            self.ops[op.operation.name].append(op)
        self.inputs, self.outputs = signature.read_ports(program)
        listed = signature.strings_of(attributes, "qnn.symbols")
        self.symbols = signature.name_symbols(listed, self.inputs)
        self.writer = TableWriter(len(self.symbols), self._find_late_symbols())
        self.steps: list[StepInfo] = []

        kernels = signature.items_of(attributes, "kernels")
        work = signature.items_of(attributes, "work")
        self._kernels = {
            kernel.value: (index, list(sizes.value.results))
            for index, (kernel, sizes) in enumerate(zip(kernels, work, strict=True))
        }
        self._early_sizes: dict[ir.AffineExpr, Register] = {}
        self._depth = 0
        self._scratch: list[Register] = []
        self._output_shapes: list[list[Register]] = []
        self._delivered: set[int] = set()

        # Each buffer's base and offset. The bases are the weights, ports, slots and blocks.
        self._places = {port: (1 + index, 0) for index, port in enumerate(self._block.arguments)}
        buffers = self.ops["qnn_exec.buffer"]
        slots = sorted({_slot_of(op) for op in buffers})
        bases = {slot: 1 + len(self._places) + index for index, slot in enumerate(slots)}
        kinds = Counter(kind for kind, _ in slots)
        self._first_slot = 1 + len(self._places)
        self._first_block = self._first_slot + kinds[_EARLY]
        self._slot_sizes: list[list[Register]] = [[] for _ in range(kinds[_EARLY])]
        self._blocks, self._kept_blocks = kinds[_LATE] + kinds[_KEPT], kinds[_KEPT]
        self._places |= {op.results[0]: (bases[_slot_of(op)], 0) for op in buffers}
        for op in self.ops["qnn_exec.weights"]:
            self._places[op.results[0]] = (0, op.attributes["offset"].value)

    def assemble(self) -> bytes:
        writer, attributes = self.writer, self._attributes
        pairs = signature.items_of(attributes, "qnn.kept")
        kept = [(pair["input"].value, pair["output"].value) for pair in pairs]
        for port in self.inputs:
            writer.add_input(port)
        for port in self.outputs:
            # An early dimension may use a symbol that is not defined yet, so it is computed last.
            late = [writer.is_late(*_symbols_of(size)) for size in port.shape]
            self._output_shapes.append([writer.register(-1, is_late) for is_late in late])
            writer.add_output(port, self._output_shapes[-1])
        self._assemble_block(self._block)

        kept_outputs = {output for _, output in kept}
        for index, port in enumerate(self.outputs):
            is_late = writer.is_late(*self._output_shapes[index])
            if is_late and index not in self._delivered:
                raise QnnError(f"the program never delivers its output {port.name!r}")
            # A cache that stays in place is not delivered, but its shape is needed.
            if not is_late or index in kept_outputs:
                self._settle_shape(index)
        return writer.finish(
            len(self.inputs),
            [writer.largest(sizes) for sizes in self._slot_sizes],
            writer.largest(self._scratch),
            self._blocks,
            self._kept_blocks,
            kept,
            attributes["qnn.streaming"].value if "qnn.streaming" in attributes else -1,
        )

    def _find_late_symbols(self) -> set[int]:
        """All that some op binds, but for those defined at the top from the inputs' sizes."""
        writes = Counter(
            symbol for op in self.ops["qnn_exec.assign"] for symbol in op.attributes["symbols"]
        )
        for name in ("qnn.define", "qnn.draw", "qnn_exec.measure"):
            writes.update(op.attributes["symbol"].value for op in self.ops[name])
        if unlisted := [symbol for symbol in writes if not 0 <= symbol < len(self.symbols)]:
            raise QnnError(f"the program binds symbol {unlisted[0]}, which qnn.symbols lacks")
        late = set(writes)
        for op in self._block:
            if op.operation.name == "qnn.define" and writes[op.attributes["symbol"].value] == 1:
                arguments = map(signature.read_size, op.attributes["arguments"].value.results)
                if not any(late.intersection(_symbols_of(size)) for size in arguments):
                    late.remove(op.attributes["symbol"].value)
        return late

    def _size(self, expression: ir.AffineExpr, seen: dict[ir.AffineExpr, Register]) -> Register:
        """A worklist, since a sum of many terms is a deep tree."""
        known, pending = ChainMap(self._early_sizes, seen), [expression]
        while pending:
            part = pending.pop()
            if part in known:
                continue
            if type(part) not in signature.OPERATIONS:
                leaf = signature.read_size(part)
                if isinstance(leaf, list) and leaf[1] >= len(self.symbols):
                    raise QnnError(f"the program uses symbol {leaf[1]}, which qnn.symbols lacks")
                result = self.writer.size(leaf)
            elif missing := [side for side in (part.rhs, part.lhs) if side not in known]:
                pending += [part, *missing]
                continue
            else:
                operation = signature.OPERATIONS[type(part)]
                result = self.writer.apply(operation, known[part.lhs], known[part.rhs])
            (seen if self.writer.is_late(result) else self._early_sizes)[part] = result
        return known[expression]

    def _sizes(self, op: ir.OpView, name: str) -> list[Register]:
        return [self._size(expression, {}) for expression in op.attributes[name].value.results]

    def _emit(self, opcode: Opcode, a: int = 0, b: int = 0, c: int = 0) -> None:
        self.writer.body.append([opcode, a, b, c])

    def _message(self, op: ir.OpView, text: str) -> int:
        return self.writer.message(_about(op, text))

    def _assemble_block(self, block: ir.Block) -> None:
        for op in block:
            if op.operation.name not in _HANDLERS:
                raise QnnError(f"a program cannot hold {op.operation.name}")
            _HANDLERS[op.operation.name](self, op)

    def _assemble_region(self, region: ir.Region) -> None:
        self._depth += 1
        for block in region.blocks:
            self._assemble_block(block)
        self._depth -= 1

    def _require(self, op: ir.OpView) -> None:
        opcode = Opcode.ASSUME if "assumed" in op.attributes else Opcode.REQUIRE
        message = self.writer.message(text_of(op.attributes["message"], "message"))
        for size in self._sizes(op, "non_negative"):
            is_early = not self._depth and not self.writer.is_late(size)
            (self.writer.plan if is_early else self.writer.body).append([opcode, 0, size, message])

    def _define(self, op: ir.OpView) -> None:
        writer, symbol = self.writer, op.attributes["symbol"].value
        value, *others = self._sizes(op, "arguments")
        if others:
            value = writer.apply(_SIZE_FUNCTIONS[op.attributes["function"].value], value, *others)
        message = self._message(op, "a size is negative, divided by zero or beyond 64 bits")
        code = writer.body if writer.is_late(symbol) else writer.plan
        code += [[Opcode.REQUIRE, 0, value, message], [Opcode.COPY, symbol, value, 0]]
        writer.forget_late_results()

    def _draw(self, op: ir.OpView) -> None:
        self._emit(Opcode.DRAW, op.attributes["symbol"].value)
        self.writer.forget_late_results()

    def _measure(self, op: ir.OpView) -> None:
        symbol, (base, offset) = op.attributes["symbol"].value, self._places[op.operands[0]]
        is_word = op.operands[0].type.element_type.width == 64
        opcode = Opcode.MEASURE_WORD if is_word else Opcode.MEASURE_BYTE
        self._emit(opcode, symbol, base, offset + op.attributes["offset"].value)
        if is_word:
            text = text_of(op.attributes["message"], "message")
            self._emit(Opcode.REQUIRE, 0, symbol, self._message(op, text))
        self.writer.forget_late_results()

    def _assign(self, op: ir.OpView) -> None:
        symbols, values = list(op.attributes["symbols"]), self._sizes(op, "values")
        for index, value in enumerate(values):
            if value in symbols:
                values[index] = self.writer.register(late=True)
                self._emit(Opcode.COPY, values[index], value)
        for symbol, value in zip(symbols, values, strict=True):
            self._emit(Opcode.COPY, symbol, value)
        self.writer.forget_late_results()

    def _buffer(self, op: ir.OpView) -> None:
        (size,), (kind, _) = self._sizes(op, "bytes"), _slot_of(op)
        if kind != _EARLY:
            opcode = Opcode.GROW if kind == _KEPT else Opcode.RESERVE
            self._emit(opcode, self._block_of(op.results[0]), size, self._message(op, _TOO_LARGE))
        elif self.writer.is_late(size):
            raise QnnError(_about(op, "a buffer's size is known only late, but it is not `late`"))
        else:
            self._slot_sizes[self._places[op.results[0]][0] - self._first_slot].append(size)
            self.writer.must_fit(size, _about(op, _TOO_LARGE))

    def _block_of(self, buffer: ir.Value) -> int:
        return self._places[buffer][0] - self._first_block

    def _grow(self, op: ir.OpView) -> None:
        (size,) = self._sizes(op, "bytes")
        self._emit(Opcode.GROW, self._block_of(op.operands[0]), size, self._message(op, _TOO_LARGE))

    def _exchange(self, op: ir.OpView) -> None:
        self._emit(Opcode.EXCHANGE, *map(self._block_of, op.operands))

    def _deliver(self, op: ir.OpView) -> None:
        index = self._places[op.operands[0]][0] - 1 - len(self.inputs)
        if self.writer.is_late(*self._output_shapes[index]):
            self._delivered.add(index)
            self._settle_shape(index, reading.node_names(op.location))
            self._emit(Opcode.DELIVER, index, 0, self._message(op, _TOO_LARGE))

    def _settle_shape(self, index: int, nodes: Sequence[str] = ()) -> None:
        writer, port = self.writer, self.outputs[index]
        shape = [writer.size(size) for size in port.shape]
        writer.check_output(port, shape, list(nodes) or self._writers_of(index))
        for register, value in zip(self._output_shapes[index], shape, strict=True):
            code = writer.body if writer.is_late(register) else writer.plan
            code.append([Opcode.COPY, register, value, 0])

    def _writers_of(self, output: int) -> list[str]:
        uses = self._block.arguments[len(self.inputs) + output].uses
        names = (reading.node_names(use.owner.location)[-1:] for use in uses)
        return next(filter(None, names), [])

    def _dispatch(self, op: ir.OpView) -> None:
        writer, step = self.writer, describe_step(op.attributes)
        kernel, work = self._kernels[step.kernel]
        tasks, scratch = (self._size(expression, {}) for expression in work)
        if writer.is_late(scratch):
            self._emit(Opcode.SCRATCH, 0, scratch, writer.message(led_by(step.nodes, _TOO_LARGE)))
        else:
            self._scratch.append(scratch)
        bindings: list[int] = []
        for buffer, offset in zip(op.operands, op.attributes["offsets"], strict=True):
            base, start = self._places[buffer]
            bindings += (base, start + offset)
        macs = self._sizes(op, "macs")[0] if "macs" in op.attributes else writer.constant(0)
        writer.dispatch(kernel, bindings, tasks, macs)
        self.steps.append(step)

    def _if(self, op: ir.OpView) -> None:
        writer, overflow = self.writer, _about(op, _OVERFLOW)
        (condition,), (then, otherwise) = self._sizes(op, "condition"), op.regions
        with contextlib.ExitStack() as past_otherwise:
            with writer.skipped_unless(writer.body, condition, overflow):
                self._assemble_region(then)
                if any(len(block.operations) for block in otherwise.blocks):
                    never = writer.constant(0)
                    past_otherwise.enter_context(
                        writer.skipped_unless(writer.body, never, overflow)
                    )
            self._assemble_region(otherwise)

    def _while(self, op: ir.OpView) -> None:
        writer, overflow = self.writer, _about(op, _OVERFLOW)
        writer.forget_late_results()
        start = len(writer.body)
        with contextlib.ExitStack() as exits:
            for condition in self._sizes(op, "condition"):
                exits.enter_context(writer.skipped_unless(writer.body, condition, overflow))
            self._assemble_region(op.regions[0])
            self._emit(Opcode.JUMP_UNLESS, start, writer.constant(0))


_HANDLERS: dict[str, Callable[[_Assembler, ir.OpView], None]] = {
    "qnn.define": _Assembler._define,
    "qnn.draw": _Assembler._draw,
    "qnn.require": _Assembler._require,
    "qnn_exec.assign": _Assembler._assign,
    "qnn_exec.buffer": _Assembler._buffer,
    "qnn_exec.deliver": _Assembler._deliver,
    "qnn_exec.dispatch": _Assembler._dispatch,
    "qnn_exec.exchange": _Assembler._exchange,
    "qnn_exec.grow": _Assembler._grow,
    "qnn_exec.if": _Assembler._if,
    "qnn_exec.measure": _Assembler._measure,
    "qnn_exec.weights": lambda assembler, op: None,
    "qnn_exec.while": _Assembler._while,
}
_SIZE_FUNCTIONS = {1: "min", 2: "max", 3: "floordiv"}
# The kinds of slot, in the order of their bases.
_EARLY, _LATE, _KEPT = range(3)


def _slot_of(buffer: ir.OpView) -> tuple[int, int]:
    attributes = buffer.attributes
    kind = _KEPT if "kept" in attributes else _LATE if "late" in attributes else _EARLY
    return kind, attributes["slot"].value


def _about(op: ir.OpView, text: str) -> str:
    return led_by(list(dict.fromkeys(reading.node_names(op.location))), text)


def _walk(block: ir.Block) -> Iterator[ir.OpView]:
    for op in block:
        yield op
        for region in op.regions:
            for inner in region.blocks:
                yield from _walk(inner)


def _symbols_of(size: Size) -> set[int]:
    if isinstance(size, int):
        return set()
    return {size[1]} if size[0] == "symbol" else _symbols_of(size[1]) | _symbols_of(size[2])


def _gather_weights(constants: list[ir.OpView], may_consume: bool) -> tuple[Pages, list[int]]:
    try:
        pieces = [
            (op.attributes["offset"].value, constant_bytes(op.attributes["value"]))
            for op in constants
        ]
    except ValueError:
        raise QnnError(
            "the weights of this module are elided; print it again with its weights"
        ) from None
    weights = Pages.allocate(max((offset + len(data) for offset, data in pieces), default=0))
    view, freed = weights.view(), 0
    # Constants of several shapes may share their bytes.
    addresses = [np.frombuffer(data, np.uint8).ctypes.data for _, data in pieces]
    last_users = dict(zip(addresses, constants, strict=True))
    for op, address, (offset, data) in zip(constants, addresses, pieces, strict=True):
        view[offset : offset + len(data)] = data
        if may_consume and last_users[address] is op:
            release_constant(op.attributes["value"])
            if (freed := freed + len(data)) > _BYTES_BETWEEN_TRIMS:
                trim_heap()
                freed = 0
    return weights, sorted({offset for offset, _ in pieces})
