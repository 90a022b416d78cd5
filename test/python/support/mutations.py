"""Feeds damaged models to the compiler. Anything but a result or a QnnError ends the process.

usage: mutations.py bytes|graph|ir FIRST_SEED END_SEED
"""

import contextlib
import random
import re
import sys

import numpy as np
import onnx
from onnx import helper, numpy_helper

import qnn
from qnn._frontends.onnx.registry import converters
from support.onnx_text import codes, floats, model
from support.symbolic_models import cnn, decoder, encoder

NUMBERS = [0, 1, -1, 2, 3, -2, 4, 7, 17, 255, 2**31, -(2**31), 2**40, 2**63 - 1, -(2**63)]
REALS = [0.0, -1.0, 1e-40, 3e38, np.inf, np.nan]
LARGEST_FEED = 10_000


def qdq_network():
    return model(
        """(float[1, 4, 6, 6] x) => (float[?, ?] y, int64[?] best) {
            q = QuantizeLinear(x, s, z)
            real = DequantizeLinear(q, s, z)
            weights = DequantizeLinear<axis=0>(k, ks)
            bias = DequantizeLinear<axis=0>(b, ks)
            conv = Conv<group=2, pads=[1, 1, 1, 1], dilations=[1, 2]>(real, weights, bias)
            active = Relu(conv)
            q2 = QuantizeLinear(active, s, z)
            real2 = DequantizeLinear(q2, s, z)
            padded = Pad(real2, pads)
            pooled = AveragePool<kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1>(padded)
            left, right = Split<axis=1, num_outputs=2>(pooled)
            joined = Concat<axis=3>(right, left)
            flat = Flatten<axis=3>(joined)
            blocks = DequantizeLinear<axis=1, block_size=4>(w, ws)
            y = Gemm<transB=1, alpha=0.5>(flat, blocks)
            best = ArgMax<axis=1, keepdims=0>(y) }""",
        k=codes(np.int8, 6, 2, 3, 3),
        ks=abs(floats(6)) / 64,
        b=codes(np.int8, 6).astype(np.int32),
        w=codes(np.int8, 5, 6),
        ws=floats(5, 2),
        pads=[0, 0, 1, 1, 0, 0, 0, 0],
        s=0.05,
        z=np.uint8(128),
    )


MODELS = [encoder(), decoder(), cnn(), qdq_network()]


def damaged_bytes(rng):
    data = bytearray(rng.choice(MODELS).SerializeToString())
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data))
        data[at : at + rng.choice([1, 1, 1, 1, 0, 9])] = rng.randbytes(1)
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)


def damaged_graph(rng):
    proto = onnx.ModelProto()
    proto.CopyFrom(rng.choice(MODELS))
    graph = proto.graph
    names = [name for node in graph.node for name in (*node.input, *node.output)]
    node, tensor = rng.choice(graph.node), rng.choice(graph.initializer)
    array = numpy_helper.to_array(tensor).copy()
    match rng.randrange(9):
        case 0:
            node.input[rng.randrange(len(node.input))] = rng.choice([*names, ""])
        case 1:
            node.domain, node.op_type = rng.choice(sorted(converters()))
            del node.attribute[:]
        case 2 | 3:
            attribute = rng.choice([a for node in graph.node for a in node.attribute])
            attribute.i, attribute.f = rng.choice(NUMBERS), rng.choice(REALS)
            at = rng.randint(0, len(attribute.ints))
            attribute.ints[at : at + 1] = [rng.choice(NUMBERS)]
        case 4:
            values = REALS if array.dtype.kind == "f" else NUMBERS
            array.flat[rng.randrange(array.size)] = np.array(rng.choice(values)).astype(array.dtype)
        case 5:
            shape = [rng.choice([0, 1, 2, *array.shape]) for _ in range(rng.randint(0, 4))]
            array = np.resize(array, shape)
        case 6:
            array = array.astype(
                helper.tensor_dtype_to_np_dtype(rng.choice([*range(1, 8), 9, 10, 22]))
            )
        case 7:
            dimension = rng.choice(rng.choice(graph.input).type.tensor_type.shape.dim)
            dimension.dim_value = rng.choice(NUMBERS)
        case 8:
            proto.opset_import[0].version = rng.randint(0, 26)
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    # Keeps a change of type or rank from being refused at the outputs before it is compiled.
    for output in graph.output:
        output.ClearField("type")
    if rng.random() < 0.5:
        graph.output[0].name = node.output[0]
    return proto


TEXTS = [str(qnn.import_model(proto)) for proto in MODELS]
TOKENS = {
    r"(?<![\w%#.])-?\d+(?![\d.])": [str(number) for number in NUMBERS],
    r"(?<=[<x])\d+(?=x)": ["0", "1", "2", "?", str(2**40)],
    r"(?<=[x<])(u?i\d+|f32)": ["i1", "i4", "i8", "ui8", "si8", "i32", "i64", "f16", "f64", "index"],
    r"\bs\d\b": ["s0", "s1", "0", "-s0", "s0 * s0", "s0 mod 2", "s0 floordiv 0", "s1 floordiv s0"],
    r"%\w+": None,
    r"qnn\.\w+": None,
    r"#map\d*": None,
    r"\w+ = [^,}]+": None,
    r"(?m)^ +.*\n": [""],
}


def damaged_ir(rng):
    text = rng.choice(TEXTS)
    end = text.find("{-#") if "{-#" in text and rng.random() < 0.95 else len(text)
    pattern = rng.choice([p for p in TOKENS if re.search(p, text[:end])])
    matches = list(re.finditer(pattern, text[:end]))
    chosen = rng.choice(matches)
    new = rng.choice(TOKENS[pattern] or [match[0] for match in matches])
    if rng.random() < 0.3:  # changed everywhere, the IR is more likely to verify
        head = re.sub(pattern, lambda m: new if m[0] == chosen[0] else m[0], text[:end])
        return (head + text[end:]).encode()
    return (text[: chosen.start()] + new + text[chosen.end() :]).encode()


MUTATORS = {"bytes": damaged_bytes, "graph": damaged_graph, "ir": damaged_ir}


def attempt(source):
    """Compiles and runs a model, and says how far that got."""
    stage = "refused"
    with contextlib.suppress(qnn.QnnError):
        compiled = qnn.compile(source, threads=1)
        stage = "compiled"
        shapes = [[n if isinstance(n, int) else 2 for n in s.shape or ()] for s in compiled.inputs]
        if all(np.prod(shape, dtype=float) <= LARGEST_FEED for shape in shapes):
            specs = zip(compiled.inputs, shapes, strict=True)
            compiled.run({spec.name: np.ones(shape, spec.dtype) for spec, shape in specs})
            stage = "ran"
    return stage


if __name__ == "__main__":
    for seed in range(int(sys.argv[2]), int(sys.argv[3])):
        print(seed, end=" ", flush=True)
        with np.errstate(all="ignore"):
            source = MUTATORS[sys.argv[1]](random.Random(seed))
        print(attempt(source), flush=True)
