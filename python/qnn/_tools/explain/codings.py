"""Finds what real numbers a tensor's codes stand for."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from qnn._frontends.declared import Declared
from qnn._frontends.mxnet.ranges import FULL_SCALE
from qnn._ir import reading
from qnn._ir.native import ir
from qnn._reference.quantization import _spread
from qnn._tools.explain.program import VIEWS, Array, Program, is_codes, kind_of

_MOVES = (*VIEWS, "pool", "concat", "pad", "gather")


@dataclass(frozen=True)
class Coding:
    """Parameters are values of the module, or numbers that only the source file states."""

    scale: ir.Value | Array
    zero_point: ir.Value | Array
    axis: int | None = None
    block_size: int | None = None

    @classmethod
    def of(cls, op: ir.OpView) -> "Coding":
        """The coding that a quantize, dynamic quantize or dequantize applies."""
        if kind_of(op) == "dynamic_quantize":
            return cls(op.results[1], op.results[2])
        attributes = reading.attributes_of(op)
        return cls(op.operands[1], op.operands[2], *map(attributes.get, ("axis", "block_size")))

    @property
    def values(self) -> list[ir.Value]:
        return [p for p in (self.scale, self.zero_point) if not isinstance(p, np.ndarray)]

    @property
    def is_per_tensor(self) -> bool:
        return all(size == 1 for value in self.values for size in value.type.shape)

    def resolve(self, values: Mapping[ir.Value, Array]) -> tuple[Array, Array]:
        scale, zero_point = (
            p if isinstance(p, np.ndarray) else values[p] for p in (self.scale, self.zero_point)
        )
        return scale.astype(np.float32), zero_point.astype(np.float32)

    def parameters(self, like: Array, values: Mapping[ir.Value, Array]) -> tuple[Array, Array]:
        """The scale and zero point, in shapes that broadcast to `like`."""
        scale, zero_point = (
            _spread(parameter, like, self.axis, self.block_size)
            for parameter in self.resolve(values)
        )
        return scale, zero_point

    def decode(self, codes: Array, values: Mapping[ir.Value, Array]) -> Array:
        scale, zero_point = self.parameters(codes, values)
        return (codes.astype(np.float32) - zero_point) * scale


@dataclass(frozen=True)
class RangeCoding(Coding):
    """MXNet's form: `scale` holds for a range of one, and `ends` give the actual range."""

    ends: tuple[ir.Value, ...] = ()

    @property
    def values(self) -> list[ir.Value]:
        return list(self.ends)

    def resolve(self, values: Mapping[ir.Value, Array]) -> tuple[Array, Array]:
        unit, zero_point = super().resolve(values)
        return np.asarray(unit * max(abs(values[end].item()) for end in self.ends)), zero_point


class Codings:
    def __init__(self, program: Program, declared: Declared) -> None:
        self._program = program
        self._declared: dict[ir.Value, Coding] = {}
        outputs = reading.outputs_of(program.function)
        for name, value in (
            {node.name: node.result for node in program.nodes} | program.inputs
        ).items():
            if name in declared.parameters:
                scale, zero_point = map(np.asarray, declared.parameters[name])
                self._declared[value] = Coding(scale, zero_point)
            elif name in declared.ranges and is_codes(value):
                unit = np.asarray(1 / FULL_SCALE[reading.dtype_of(value.type)])
                ends = tuple(outputs[end] for end in declared.ranges[name])
                self._declared[value] = RangeCoding(unit, np.zeros(()), ends=ends)
        self._users = defaultdict(list)
        for op in program.ops:
            if len(op.operands):
                self._users[op.operands[0]].append(op)

    def find(self, value: ir.Value) -> Coding | None:
        return (self._from_producer(value) or self._from_users(value)) if is_codes(value) else None

    def _from_producer(self, value: ir.Value) -> Coding | None:
        moved = False
        while value not in self._declared:
            op = self._program.definition(value)
            if op is not None and kind_of(op) in ("quantize", "dynamic_quantize"):
                coding = Coding.of(op)
                return coding if coding.is_per_tensor or not moved else None
            if op is None or kind_of(op) not in _MOVES:
                return None
            value, moved = op.operands[0], True
        return self._declared[value]

    def _from_users(self, value: ir.Value) -> Coding | None:
        pending = [value]
        while pending:
            current = pending.pop()
            for op in self._users[current]:
                if kind_of(op) in _MOVES:
                    pending.append(op.results[0])
                elif kind_of(op) == "dequantize":
                    coding = Coding.of(op)
                    if coding.is_per_tensor or current == value:
                        return coding
        return None
