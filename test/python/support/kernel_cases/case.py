"""Writes programs as MLIR text, so that a failing case is a file that `qnn run` accepts."""

import re
from dataclasses import dataclass

import numpy as np

from qnn._ir.reading import TYPE_NAMES
from support.kernel_cases.data import sample


@dataclass(frozen=True, eq=False)
class Size:
    """A symbolic size: its expression, in which symbol k of the case is `$k`, and its value."""

    text: str
    value: int

    def _combine(self, operator, other, value):
        return Size(f"({self} {operator} {other})", value)

    def __add__(self, other):
        return self if other == 0 else self._combine("+", other, self.value + int(other))

    def __mul__(self, other):
        if other == 0 or other == 1:
            return self if other == 1 else 0
        return self._combine("*", other, self.value * int(other))

    def __floordiv__(self, other):
        return self if other == 1 else self._combine("floordiv", other, self.value // other)

    def __sub__(self, other):
        return self + -other

    def __int__(self):
        return self.value

    def __str__(self):
        return self.text

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True, eq=False)
class Tensor:
    index: int
    shape: tuple
    dtype: np.dtype


class Sizes(list):
    """An attribute that is an affine map."""


class Case:
    """One small program with its feeds.

    `seed` decides the program and its constants. `call` decides only the feeds and the values of
    symbolic sizes, so cases that differ in it alone can share one compilation.
    """

    def __init__(self, seed, index=0, call=0):
        self.index = index
        self.random = np.random.default_rng([seed, index])
        self.feed_random = np.random.default_rng([seed, index, call, 1])
        self.symbols, self.feeds, self.ops, self.outputs = [], {}, [], []
        self._tensors = 0

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def in_turn(self, options):
        """Consecutive cases go through all the options."""
        return options[self.index % len(options)]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def chance(self, probability):
        return bool(self.random.random() < probability)

    def size(self, largest, smallest=1, symbolic=0.3):
        """A dimension, which favours the sizes around vector widths."""
        is_symbolic = self.chance(symbolic)
        random = self.feed_random if is_symbolic else self.random
        edges = [n + d for n in (1, 4, 8, 16, 32, 64, 128) for d in (-1, 0, 1)]
        edges = [n for n in edges if smallest <= n <= largest]
        value = int(random.integers(smallest, largest + 1))
        if edges and random.random() < 0.5:
            value = int(random.choice(edges))
        if not is_symbolic:
            return value
        self.symbols.append(Size(f"${len(self.symbols)}", value))
        return self.symbols[-1]

    def shape(self, lowest_rank=1, highest_rank=4, symbolic=0.25):
        rank = self.between(lowest_rank, highest_rank)
        limits = [[], [300], [20, 70], [4, 9, 40], [3, 5, 6, 35]][rank]
        return [self.size(n, 0 if self.chance(0.05) else 1, symbolic) for n in limits]

    def _tensor(self, shape, dtype):
        self._tensors += 1
        return Tensor(self._tensors, tuple(shape), np.dtype(dtype))

    def input(self, shape, dtype, draw=sample):
        tensor = self._tensor(shape, dtype)
        values = draw(self.feed_random, tuple(map(int, shape)), tensor.dtype)
        self.feeds[tensor] = np.asarray(values).astype(dtype)
        return tensor

    def given(self, array):
        return self.input(array.shape, array.dtype, lambda *_: array)

    def constant(self, array):
        array = np.asarray(array)
        return self.op("constant", [], array.shape, array.dtype, value=array)

    def operand(self, shape, dtype, draw=sample, constant=None):
        """A constant or an input."""
        constant = self.chance(0.6) if constant is None else constant
        if constant and not any(isinstance(size, Size) for size in shape):
            return self.constant(
                np.asarray(draw(self.random, tuple(shape), np.dtype(dtype)), dtype)
            )
        return self.input(shape, dtype, draw)

    def broadcastable(self, shape):
        """A shape that broadcasts to `shape`, and that an input can have."""
        kept = shape[self.between(0, len(shape)) if self.chance(0.4) else 0 :]
        computed = [isinstance(size, Size) and size not in self.symbols for size in kept]
        return [
            1 if c or self.chance(0.25) else size for size, c in zip(kept, computed, strict=True)
        ]

    def op(self, name, operands, shape=None, dtype=None, **attributes):
        """`name` may have an enum, as in "reduce sum". The type defaults to the first operand's."""
        shape = operands[0].shape if shape is None else shape
        result = self._tensor(shape, operands[0].dtype if dtype is None else dtype)
        self.ops.append((name, [x for x in operands if x is not None], [result], attributes))
        return result

    def dynamic_quantize(self, x):
        types = [(x.shape, np.uint8), ((), np.float32), ((), np.uint8)]
        results = [self._tensor(*type_) for type_ in types]
        self.ops.append(("dynamic_quantize", [x], results, {}))
        return results

    def transpose(self, x, permutation):
        permutation = [int(axis) for axis in permutation]
        shape = [x.shape[axis] for axis in permutation]
        return self.op("transpose", [x], shape, permutation=permutation)

    def output(self, *tensors):
        self.outputs += tensors


class Program:
    """Cases side by side in one function, since a compilation has a fixed cost."""

    def __init__(self, cases, pinned=False):
        self.feeds, self.owners = {}, {}
        self._pinned, self._blobs = pinned, []
        self._symbol_count = 0 if pinned else sum(len(case.symbols) for case in cases)
        self._first_symbol = 0
        arguments, results, lines, returned, returned_types = [], [], [], [], []
        for number, case in enumerate(cases):
            self._prefix = f"c{number}_"
            for x, array in case.feeds.items():
                name = self._name(x)[1:]
                self.feeds[name] = array
                arguments.append(f'%{name}: {self._type(x)} {{qnn.name = "{name}"}}')
            lines += [self._op(*op) for op in case.ops]
            for position, x in enumerate(case.outputs):
                name = f"{self._prefix}out{position}"
                self.owners[name] = case
                results.append(f'{self._type(x)} {{qnn.name = "{name}"}}')
                returned.append(self._name(x))
                returned_types.append(self._type(x))
            self._first_symbol += len(case.symbols)
        symbols = ", ".join(f'"n{k}"' for k in range(self._symbol_count))
        lines.append(f"return {', '.join(returned)} : {', '.join(returned_types)}")
        self.text = (
            f"func.func @main({', '.join(arguments)}) -> ({', '.join(results)}) "
            f"attributes {{qnn.symbols = [{symbols}]}} {{\n  " + "\n  ".join(lines) + "\n}\n"
        )
        if self._blobs:
            self.text += f"{{-# dialect_resources: {{builtin: {{{', '.join(self._blobs)}}}}} #-}}\n"

    def _name(self, x):
        return f"%{self._prefix}{x.index}"

    def _map(self, sizes):
        text = ", ".join(str(int(size) if self._pinned else size) for size in sizes)
        text = re.sub(r"\$(\d+)", lambda m: f"s{self._first_symbol + int(m[1])}", text)
        symbols = ", ".join(f"s{k}" for k in range(self._symbol_count))
        return f"affine_map<()[{symbols}] -> ({text})>"

    def _type(self, x):
        dims = ["?" if isinstance(s, Size) and not self._pinned else str(int(s)) for s in x.shape]
        encoding = f", {self._map(x.shape)}" if "?" in dims else ""
        return f"tensor<{'x'.join([*dims, TYPE_NAMES[x.dtype]])}{encoding}>"

    def _elements(self, array):
        if array.size > 24:
            name = f"blob{len(self._blobs)}"
            self._blobs.append(f'{name}: "0x08000000{array.tobytes().hex()}"')
            return f"dense_resource<{name}>"
        if array.size == 0:
            return "dense<>"
        if "float" not in array.dtype.name:
            return f"dense<{str(array.tolist()).lower()}>"
        bits = str(array.view(f"u{array.itemsize}").tolist())
        return "dense<" + re.sub(r"\d+", lambda m: hex(int(m[0])), bits) + ">"

    def _attribute(self, key, value):
        if isinstance(value, Sizes):
            return f"{key} = {self._map(value)}"
        if isinstance(value, list):
            return f"{key} = array<i64{': ' if value else ''}{', '.join(map(str, value))}>"
        return key if key in ("interleaved", "descending") else f"{key} = {str(value).lower()}"

    def _op(self, name, operands, results, attributes):
        start = f"{', '.join(map(self._name, results))} = qnn.{name}"
        types = ", ".join(map(self._type, results))
        if name == "constant":
            return f"{start} {self._elements(attributes['value'])} : {types}"
        if name in ("iota", "size"):
            return f"{start} {' '.join(map(self._map, attributes.values()))} : {types}"
        names = [self._name(x) for x in operands]
        listed = ", ".join(names)
        if name in ("conv", "matmul") and len(names) == 4:
            listed = "{}, {} zero_points({}, {})".format(*names)
        given = [self._attribute(k, v) for k, v in attributes.items() if v is not None]
        return (
            f"{start} {listed} {{{', '.join(given)}}} : "
            f"({', '.join(map(self._type, operands))}) -> ({types})"
        )
