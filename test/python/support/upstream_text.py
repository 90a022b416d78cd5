"""Writes functions of upstream ops as text, with random inputs."""

from dataclasses import dataclass

import numpy as np

import qnn
from qnn._ir import reading
from qnn._ir.native import ir
from support import stock_mlir


@dataclass(frozen=True)
class Value:
    name: str
    type: str

    def __str__(self):
        return self.name


def tensor(shape, element):
    element = element if isinstance(element, str) else reading.TYPE_NAMES[np.dtype(element)]
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def numbers(*values):
    return f"array<i64: {', '.join(map(str, values))}>"


def parse(text):
    return ir.Module.parse(text, ir.Context())


class Function:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.arrays, self.inputs, self.lines, self.outputs = [], [], [], []

    def integers(self, shape, dtype=np.int8, low=None, high=None):
        limits = np.iinfo(dtype)
        low, high = limits.min if low is None else low, limits.max if high is None else high
        return self.random.integers(low, high, shape, dtype, endpoint=True)

    def input(self, array, type_=None):
        array = np.asarray(array)
        self.arrays.append(array)
        self.inputs.append(
            Value(f"%in{len(self.inputs)}", type_ or tensor(array.shape, array.dtype))
        )
        return self.inputs[-1]

    def line(self, text, type_):
        self.lines.append(f"%{len(self.lines)} = {text}")
        return Value(f"%{len(self.lines) - 1}", type_)

    def op(self, name, operands, type_, **attributes):
        listed = ", ".join(
            f"{key} = {str(value).lower() if isinstance(value, bool) else value}"
            for key, value in attributes.items()
        )
        types = ", ".join(x.type for x in operands)
        names = ", ".join(map(str, operands))
        return self.line(f'"{name}"({names}) {{{listed}}} : ({types}) -> {type_}', type_)

    def constant(self, array, dtype=None, op=("arith.constant", "value")):
        array = np.asarray(array, dtype)
        type_ = tensor(array.shape, array.dtype)
        return self.op(op[0], [], type_, **{op[1]: f'dense<"0x{array.tobytes().hex()}"> : {type_}'})

    def scalar(self, value, type_):
        return self.line(f"arith.constant {value} : {type_}", type_)

    def output(self, *values):
        self.outputs += values

    @property
    def text(self):
        arguments = ", ".join(f"{x}: {x.type}" for x in self.inputs)
        types = ", ".join(y.type for y in self.outputs)
        body = [*self.lines, f"return {', '.join(map(str, self.outputs))} : {types}"]
        return f"func.func @main({arguments}) -> ({types}) {{\n" + "\n".join(body) + "\n}\n"

    def run(self):
        feeds = {f"input{number}": array for number, array in enumerate(self.arrays)}
        return list(qnn.compile(self.text.encode(), threads=1).run(feeds).values())

    def fused(self):
        return str(qnn.lower(qnn.import_model(self.text.encode()), to="fused"))

    def check_against(self, lowered):
        """qnn's results must be those of stock MLIR on `lowered`, a text that it can bufferize."""
        expected = stock_mlir.run(parse(lowered), self.arrays)
        for y, got, want in zip(self.outputs, self.run(), expected, strict=True):
            line = self.lines[int(y.name[1:])][:300]
            assert (got.shape, got.dtype) == (want.shape, want.dtype), line
            if got.dtype.kind == "f":
                np.testing.assert_allclose(got, want, 1e-5, 1e-5, err_msg=line)
            else:
                np.testing.assert_array_equal(got, want, line)
