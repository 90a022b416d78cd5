"""Writes a program's table. Sizes are registers here, and each is computed once."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from qnn._runtime.artifact import Port, dtype_named, led_by
from qnn._runtime.sizes import Size
from qnn._runtime.table import Header, Opcode, PortRow

Register: TypeAlias = int

# No call is refused for less, so constant sizes below this need no check.
_ALWAYS_FITS = 1 << 20
_OPCODES = {
    "+": Opcode.ADD,
    "*": Opcode.MULTIPLY,
    "floordiv": Opcode.FLOOR_DIVIDE,
    "min": Opcode.MINIMUM,
    "max": Opcode.MAXIMUM,
}


class TableWriter:
    """Arithmetic without `late_symbols` goes into the plan, wherever it is asked for.

    That is safe because arithmetic never fails: only the use of its result does.
    """

    def __init__(self, symbols: int, late_symbols: Collection[int] = ()) -> None:
        self.plan: list[list[int]] = []
        self.body: list[list[int]] = []
        self._symbols = symbols
        self._initial = [0] * symbols
        self._late = set(late_symbols)
        self._constants: dict[int, Register] = {}
        self._early_results: dict[tuple[Opcode, Register, Register], Register] = {}
        self._late_results: dict[tuple[Opcode, Register, Register], Register] = {}
        self._messages: dict[str, int] = {}
        self._fits: dict[Register, str] = {}
        self._ports: list[tuple[list[Register], int, bool]] = []
        self._steps: list[tuple[int, int]] = []
        self._bindings: list[int] = []

    @property
    def messages(self) -> list[str]:
        return list(self._messages)

    def message(self, text: str) -> int:
        return self._messages.setdefault(text, len(self._messages))

    def register(self, initial: int = 0, late: bool = False) -> Register:
        self._initial.append(initial)
        if late:
            self._late.add(len(self._initial) - 1)
        return len(self._initial) - 1

    def constant(self, value: int) -> Register:
        if value not in self._constants:
            self._constants[value] = self.register(value)
        return self._constants[value]

    def is_late(self, *registers: Register) -> bool:
        return not self._late.isdisjoint(registers)

    def apply(self, operation: str, left: Register, right: Register) -> Register:
        """One of the operations of a `Size`, `min` or `max`."""
        if operation == "ceildiv":
            return self._negate(self.apply("floordiv", self._negate(left), right))
        if operation == "mod":
            multiple = self.apply("*", self.apply("floordiv", left, right), right)
            return self.apply("+", left, self._negate(multiple))
        late = self.is_late(left, right)
        known, code = (self._late_results, self.body) if late else (self._early_results, self.plan)
        key = (_OPCODES[operation], left, right)
        if key not in known:
            known[key] = self.register(late=late)
            code.append([key[0], known[key], left, right])
        return known[key]

    def size(self, size: Size) -> Register:
        if isinstance(size, int):
            return self.constant(size)
        if size[0] == "symbol":
            return int(size[1])
        return self.apply(size[0], self.size(size[1]), self.size(size[2]))

    def largest(self, registers: Sequence[Register]) -> Register:
        result, *others = dict.fromkeys(registers) or [self.constant(0)]
        for other in others:
            result = self.apply("max", result, other)
        return result

    def forget_late_results(self) -> None:
        """For where a late symbol changes, or where paths of the body meet."""
        self._late_results.clear()

    def must_fit(self, size: Register, message: str) -> None:
        """Fails with `message` if `size` bytes are past the memory limit."""
        if self.is_late(size):
            self.body.append([Opcode.FIT, 0, size, self.message(message)])
        elif self._constants.get(self._initial[size]) != size or self._initial[size] > _ALWAYS_FITS:
            self._fits.setdefault(size, message)

    @contextlib.contextmanager
    def skipped_unless(
        self, code: list[list[int]], condition: Register, message: str
    ) -> Iterator[None]:
        """What the block adds to `code` runs only if `condition` is positive."""
        jump = [Opcode.JUMP_UNLESS, 0, condition, self.message(message)]
        code.append(jump)
        yield
        jump[1] = len(code)
        self.forget_late_results()

    def add_input(self, port: Port) -> None:
        shape = [self.size(size) for size in port.shape]
        for register in shape:
            if register < self._symbols:
                self._initial[register] = -1
        self._ports.append((shape, dtype_named(port.dtype).itemsize, False))

    def add_output(self, port: Port, shape: list[Register]) -> None:
        """Outputs follow the inputs. A late dimension must be -1 until its output is delivered."""
        self._ports.append((shape, dtype_named(port.dtype).itemsize, self.is_late(*shape)))

    def check_output(self, port: Port, shape: list[Register], nodes: list[str]) -> None:
        """`nodes` are those that compute the output."""
        size = self.constant(dtype_named(port.dtype).itemsize)
        for dimension, register in zip(port.shape, shape, strict=True):
            if isinstance(dimension, list) and dimension[0] != "symbol":
                message = self.message(f"output {port.name!r} would have a negative size")
                code = self.body if self.is_late(register) else self.plan
                code.append([Opcode.REQUIRE, 0, register, message])
        if all(isinstance(dimension, int) for dimension in port.shape):
            return
        for register in shape:
            size = self.apply("*", size, register)
        self.must_fit(size, led_by(nodes, f"output {port.name!r} needs more memory than there is"))

    def dispatch(
        self, kernel: int, bindings: Sequence[int], tasks: Register, macs: Register
    ) -> None:
        self.body.append([Opcode.DISPATCH, len(self._steps), tasks, macs])
        self._steps.append((kernel, len(self._bindings)))
        self._bindings += bindings

    def finish(
        self,
        inputs: int,
        slots: Sequence[Register],
        scratch: Register,
        blocks: int = 0,
        kept_blocks: int = 0,
        kept_pairs: Sequence[tuple[int, int]] = (),
        streaming: int = -1,
    ) -> bytes:
        # A requirement explains more than the absurd size that may follow from breaking it.
        fits = [[Opcode.FIT, 0, size, self.message(text)] for size, text in self._fits.items()]
        partners = {source: inputs + result for source, result in kept_pairs}
        partners |= {result: source for source, result in partners.items()}
        words = [0] * len(Header._fields)

        def place(rows: Sequence[Sequence[int]]) -> int:
            start = len(words)
            for row in rows:
                words.extend(row)
            return start

        ports = [
            PortRow(len(shape), element_bytes, place([shape]), late, partners.get(index, -1))
            for index, (shape, element_bytes, late) in enumerate(self._ports)
        ]
        stop = [Opcode.STOP, 0, 0, 0]
        steps_at = place(self._steps)
        header = Header(
            registers=len(self._initial),
            symbols=self._symbols,
            inputs=inputs,
            outputs=len(ports) - inputs,
            slots=len(slots),
            steps=len(self._steps),
            blocks=blocks,
            kept_blocks=kept_blocks,
            scratch=scratch,
            streaming=streaming,
            initial_at=place([self._initial]),
            ports_at=place(ports),
            slots_at=place([slots]),
            steps_at=steps_at,
            plan_at=place([*self.plan, *fits, stop]),
            body_at=place([*self.body, stop]),
            bindings_at=place([self._bindings]),
        )
        table = np.array(words, np.int64)
        table[: len(header)] = header
        table[steps_at : steps_at + 2 * len(self._steps)][1::2] += header.bindings_at
        return table.tobytes()

    def _negate(self, register: Register) -> Register:
        return self.apply("*", register, self.constant(-1))
