"""A valid program for each op of the dialect, and seeded changes that may or may not break it."""

from dataclasses import dataclass, field, replace

import numpy as np

from qnn import dialect as d
from qnn._ir import ops, reading
from qnn.dialect import ir
from support.kernel_cases.data import BOOL, F32, F64, I8, I32, I64, U8, tame

# In a shape or a map, "n" stands for the symbol s0, "own" for s1 and "late" for s2.
SYMBOLS = {"n": 0, "own": 1, "late": 2}
LENGTH = 5
NUMBERS = [
    -(2**63),
    -(2**31),
    -2,
    -1,
    0,
    0,
    1,
    1,
    2,
    2,
    3,
    4,
    7,
    2**24,
    2**24 + 1,
    2**40,
    2**63 - 1,
]
VALUES = [0, -0.0, 1, -1, 0.5, 1e-40, 127, 2**30, 1e38, np.inf, np.nan]


@dataclass(frozen=True)
class Tensor:
    """An argument, or a constant if it has a `value` for all its elements."""

    shape: tuple
    dtype: np.dtype
    value: float | None = None


class Map(tuple):
    """An attribute that is an affine map."""


@dataclass(frozen=True)
class Program:
    """One op. Its result types are inferred if `results` is None. Regions yield `yields`."""

    name: str
    operands: list
    attributes: dict = field(default_factory=dict)
    results: list | None = None
    yields: list = field(default_factory=list)


def t(dtype, *shape, value=None):
    return Tensor(shape, dtype, value)


_X, _SCALE, _SCALES = t(F32, "n", 4), t(F32, value=0.5), t(F32, 4, value=0.25)
_WINDOW = {"strides": [2], "dilations": [1], "pads": [1, 0]}
_ZEROS = [t(U8, value=3), t(I8, value=0)]
_BLOCKS = [t(F32, 2, 2, value=0.5), t(I8, 2, 2, value=1)]
_PACKED = [t(U8, 3, 2, 8, value=27), t(F32, 3, 2, value=0.5), t(U8, value=8)]
_CACHE = t(F32, 1, 2, "n", 3)
_SEEN = [t(I64, 1, 2, value=1), t(I64, 1, 2, value=4), t(F32, 4)]
_COUNT = {"count": Map([3]), "counter": 1}
_GROWING = [t(F32, "late"), t(F32, "own", 2)]

PROGRAMS = [
    Program("quantize", [_X, _SCALES, t(U8, 4, value=9)], {"axis": 1, "saturate": True}),
    Program("quantize", [t(F32, 2, 4), *_BLOCKS], {"axis": 1, "block_size": 2}),
    Program("dequantize", [t(I8, 2, 4), *_BLOCKS], {"axis": 1, "block_size": 2}),
    Program("dequantize", [t(I32, "n", 4), _SCALES, t(I32, value=0), t(I32, 4)], {"axis": 1}),
    Program(
        "requantize",
        [t(I32, "n", 4), t(F64, 4, value=2**-24), t(I32, value=1), t(I8, value=2)],
        {"rounding": "fixed_double", "axis": 1, "min": -9, "max": 99},
    ),
    Program("requantize", [t(U8, 4), _SCALE, *_ZEROS], {"rounding": "float_even"}),
    Program("dynamic_quantize", [_X]),
    Program("add", [_X, t(F32, 4)]),
    Program("mul", [t(I32, 3, 1), t(I32, 4)]),
    Program("elementwise", [t(I32, "n", 4), t(I32, 4)], {"function": "less"}),
    Program("elementwise", [t(BOOL, 4), _X, _SCALE], {"function": "select"}),
    Program("cast", [_X], {"saturate": True}, [t(I8, "n", 4)]),
    Program("conv", [t(U8, 1, "n", 4), t(I8, 6, 3, 2, value=2), *_ZEROS], {**_WINDOW, "groups": 2}),
    Program("conv", [t(F32, 2, 6, 3), t(F32, 2, 2, 3)], {**_WINDOW, "pads": Map(["n", 1])}),
    Program("matmul", [t(U8, "n", 4), t(I8, 4, 3, value=-7), *_ZEROS]),
    Program("matmul", [t(F32, 2, 3, "n"), t(F32, "n", 4)]),
    Program("block_matmul", [t(F32, "n", 32), *_PACKED], {"bits": 4}),
    Program("block_matmul", [t(I8, 2, 32), *_PACKED, t(F32, 2, 2)], {"bits": 4}),
    Program(
        "attention", [t(F32, 1, 2, 4, 3), _CACHE, _CACHE, *_SEEN], {"scale": 0.5, "soft_cap": 9.0}
    ),
    Program("append", [_CACHE, t(F32, 1, 2, 2, 3), t(I64, 1, value=1)], {}, [t(F32, 1, 2, 7, 3)]),
    Program("pool", [t(I8, 1, "n", 4)], {"combiner": "max", "window": [3], **_WINDOW}),
    Program("reduce", [t(F32, 3, "n", 4)], {"combiner": "sum", "axes": [0, 2]}),
    Program("reduce", [_X], {"combiner": "min", "axes": [1], "interleaved": True}),
    Program("cumsum", [_X]),
    Program("argsort", [_X], {"descending": True}),
    Program("suppress", [t(F32, 2, "n", 4), t(I64, 2, value=4), _SCALE, t(I64, value=3)]),
    Program("constant", [], {"value": t(I8, 2, 3, value=5)}),
    Program("iota", [], {}, [t(I64, "n")]),
    Program("size", [], {"value": Map(["n"])}),
    Program("reshape", [_X], {}, [t(F32, 2, "n", 2)]),
    Program("transpose", [t(I8, 2, "n", 4)], {"permutation": [2, 0, 1]}),
    Program("broadcast", [t(F32, 1, 4)], {}, [t(F32, 2, "n", 4)]),
    Program("slice", [_X], {"starts": Map([1, 3]), "steps": [1, -2]}, [t(F32, 3, 2)]),
    Program("concat", [_X, t(F32, 2, 4)], {"axis": 0}),
    Program("pad", [_X, _SCALE], {"low": [1, 2]}, [t(F32, 9, 7)]),
    Program("gather", [_X, t(I64, 2, 3, value=-1)], {"axis": 1}),
    Program("scatter", [_X, t(I64, 2, value=1), t(F32, 2, 4)], {"combiner": "sum"}),
    Program("require", [], {"non_negative": Map(["n", 1]), "message": "no", "assumed": False}, []),
    Program("define", [], {"function": "min", "symbol": 1, "arguments": Map(["n", 3])}, []),
    Program("measure", [t(I64, value=3)], {"symbol": 1, "message": "negative"}, []),
    Program("draw", [], {"symbol": 2}, []),
    Program("if", [t(BOOL)], {"binds": [1]}, [t(F32, "own", 4)], [_X, t(F32, 2, 4)]),
    Program("loop", [_X], _COUNT, [_X, t(I8, 3, 2)], [_X, t(I8, 2)]),
    Program(
        "loop",
        [t(BOOL), t(F32, 1)],
        {**_COUNT, "binds": [2]},
        _GROWING,
        [t(BOOL), t(F32, "n"), t(F32, 2)],
    ),
]


def _pick(random, options):
    return options[random.integers(len(options))]


def _change_list(random, items, options):
    items, place = list(items), random.integers(len(items) + 1)
    match random.integers(5) if place < len(items) else 0:
        case 0:
            items.insert(place, _pick(random, options))
        case 1:
            del items[place]
        case 2:
            items.reverse()
        case _:
            items[place] = _pick(random, options)
    return items


def _change_tensor(random, x):
    choice = random.integers(5)
    if choice == 0:
        return replace(x, dtype=_pick(random, list(reading.DTYPES.values())))
    if choice == 1 and "n" not in x.shape:
        return replace(x, value=_pick(random, [None, *VALUES]))
    shape = tuple(_change_list(random, x.shape, [0, 1, 1, 2, 3, 4, 17, "n", "own", 2**33]))
    return replace(x, shape=shape)


def _change_attribute(random, name, key, value):
    if isinstance(value, Tensor):
        return _change_tensor(random, value)
    if enum := ops.enum_of(name, key):
        return str(_pick(random, list(enum)))
    if isinstance(value, bool | str):
        return not value if isinstance(value, bool) else ""
    if isinstance(value, float):
        return float(_pick(random, VALUES))
    if isinstance(value, Map):
        return Map(_change_list(random, value, [*NUMBERS, *SYMBOLS]))
    return (
        _change_list(random, value, NUMBERS) if isinstance(value, list) else _pick(random, NUMBERS)
    )


def mutate(random, program):
    parts = ["operands", "attributes", "results", "yields", "element"]
    part = _pick(random, [p for p in parts if getattr(program, p, program.operands)])
    if part == "element":  # in every tensor at once, which more often stays valid
        old, new = _pick(random, program.operands).dtype, _pick(random, [*reading.DTYPES.values()])
        changed = {
            p: [replace(x, dtype=new) if x.dtype == old else x for x in tensors]
            for p in ("operands", "results", "yields")
            if (tensors := getattr(program, p))
        }
        return replace(program, **changed)
    if part == "attributes":
        key = _pick(random, list(program.attributes))
        value = _change_attribute(random, program.name, key, program.attributes[key])
        return replace(program, attributes={**program.attributes, key: value})
    tensors = list(getattr(program, part))
    place = random.integers(len(tensors))
    tensors[place] = _change_tensor(random, tensors[place])
    return replace(program, **{part: tensors})


def _expression(size):
    if isinstance(size, str):
        return ir.AffineSymbolExpr.get(SYMBOLS[size])
    return ir.AffineConstantExpr.get(size)


def _type(x):
    return d.tensor_type([_expression(s) if isinstance(s, str) else s for s in x.shape], x.dtype)


def _is_stored(x):
    return x.value is not None and all(isinstance(s, int) and s < 100 for s in x.shape)


def _array(x):
    with np.errstate(all="ignore"):
        return np.full(x.shape, x.value, np.float64).astype(x.dtype)


def _attribute(name, key, value):
    if isinstance(value, Tensor):
        value = value if _is_stored(value) else replace(value, shape=(), value=1)
        return d.constant_attr(_array(value))
    if isinstance(value, Map):
        return ir.AffineMapAttr.get(ir.AffineMap.get(0, 3, list(map(_expression, value))))
    return value


def _with_regions(program, operands, attributes, yields):
    types = list(map(_type, program.results))
    if program.name == "if":
        op = d.IfOp(types, operands[0], **attributes)
        bodies = [([], yields[:1]), ([], yields[1:])]
    else:
        *condition, init = operands
        op = d.LoopOp(types, inits=[init], condition=next(iter(condition), None), **attributes)
        bodies = [(types[:1], yields)]
    for region, (arguments, values) in zip(op.regions, bodies, strict=True):
        with ir.InsertionPoint(ir.Block.create_at_start(region, arguments)):
            d.yield_(values)
    return op


def build(program):
    """The module, not yet verified."""
    name, tensors = program.name, [*program.operands, *program.yields]
    arguments = [x for x in tensors if not _is_stored(x)] + [t(BOOL, "n")]
    with ir.Context(), ir.Location.name("mutant"):
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):

            @d.func.FuncOp.from_py_func(*map(_type, arguments))
            def main(*given):
                pending = iter(given)
                values = [
                    d.constant(_array(x)) if _is_stored(x) else next(pending) for x in tensors
                ]
                operands, yields = values[: len(program.operands)], values[len(program.operands) :]
                attributes = {k: _attribute(name, k, v) for k, v in program.attributes.items()}
                if yields:
                    return list(_with_regions(program, operands, attributes, yields).results)
                if program.results == []:
                    if "function" in attributes:
                        attributes["function"] = ops.case_of(
                            name, "function", attributes["function"]
                        )
                    ops.OPS[name](*operands, **attributes)
                    size = "own" if name in ("define", "measure") else "n"
                    return [d.size(_attribute(name, "value", Map([size])))]
                types = program.results and list(map(_type, program.results))
                return list(ops.create(name, operands, types, attributes).results)

    return module


def with_spelled_results(random, program):
    """The same program with the types that were inferred, one of them changed."""
    if program.results is not None or program.name == "constant":
        return program
    module = build(program)
    results = [
        Tensor(reading.shape_of(y.type, [LENGTH] * 3), reading.dtype_of(y.type))
        for y in reading.outputs_of(reading.main_function(module)).values()
    ]
    place = random.integers(len(results))
    results[place] = _change_tensor(random, results[place])
    return replace(program, results=results)


def feeds_for(random, module):
    """None if a tensor would be too large to try."""
    function = reading.main_function(module)
    inputs, length = reading.inputs_of(function), _pick(random, [0, 1, LENGTH, LENGTH, 19])
    shapes = {
        value: reading.shape_of(value.type, [length] * 3)
        for value in (*inputs.values(), *reading.outputs_of(function).values())
    }
    if any(abs(size) > 1000 for shape in shapes.values() for size in shape):
        return None
    return {n: tame(random, shapes[x], reading.dtype_of(x.type)) for n, x in inputs.items()}
