"""A tiny float decoder's folder, with a tied table and a head for the last token alone."""

import copy
import json

import numpy as np
import onnx
from onnx import TensorProto, helper

from support import onnx_text
from support.float_networks import Network

WORDS, WIDTH, HEADS, LAYERS = 400, 64, 2, 2
HEAD_SIZE = WIDTH // HEADS


def decoder():
    net = Network()
    net.inputs = {}
    table = net.normal(WORDS, WIDTH, deviation=0.2) + net.normal(WIDTH, deviation=0.2)
    net.constants["table"] = np.ascontiguousarray(table.T)
    x = net.op("Gather", "embed", net.op("Transpose", "rows", "table"), "input_ids")

    def project(name, x, inputs, outputs):
        return net.op("MatMul", name, x, net.normal(inputs, outputs, deviation=0.7 * inputs**-0.5))

    def norm(name, x):
        gain = np.exp(net.normal(WIDTH, deviation=0.6))
        return net.op("LayerNormalization", name, x, gain, net.normal(WIDTH, deviation=0.1))

    leading = net.op("Shape", "leading", "input_ids")
    split = net.op("Concat", "split", leading, np.array([HEADS, HEAD_SIZE]), axis=0)
    total = net.op("Gather", "total", net.op("Shape", "seen", "attention_mask"), np.array(1))
    first = net.op("Sub", "first", total, net.op("Gather", "length", leading, np.array(1)))
    columns = net.op("Range", "columns", np.array(0), total, np.array(1))
    rows = net.op("Unsqueeze", "own", net.op("Range", "at", first, total, np.array(1)), [1])
    mask = net.op(
        "Where", "mask", net.op("Greater", "later", columns, rows), np.float32(-1e9), np.float32(0)
    )
    presents = []
    for n in range(LAYERS):
        y, heads = norm(f"{n}.norm", x), {}
        for part in ("query", "key", "value"):
            z = net.op(
                "Reshape", f"{n}.{part}_split", project(f"{n}.{part}", y, WIDTH, WIDTH), split
            )
            heads[part] = net.op("Transpose", f"{n}.{part}_heads", z, perm=[0, 2, 1, 3])
        for part in ("key", "value"):
            name = f"{n}.{part}"
            presents.append(f"present.{name}")
            operands = [f"past_key_values.{name}", heads[part]]
            net.nodes.append(helper.make_node("Concat", operands, presents[-1:], axis=2))
        keys = net.op("Transpose", f"{n}.turn", presents[-2], perm=[0, 1, 3, 2])
        scores = net.op("MatMul", f"{n}.scores", heads["query"], keys)
        scores = net.op("Mul", f"{n}.scaled", scores, np.float32(HEAD_SIZE**-0.5))
        weights = net.op("Softmax", f"{n}.softmax", net.op("Add", f"{n}.masked", scores, mask))
        y = net.op("MatMul", f"{n}.mix", weights, presents[-1])
        y = net.op("Transpose", f"{n}.back", y, perm=[0, 2, 1, 3])
        y = net.op("Reshape", f"{n}.joined", y, np.array([0, 0, WIDTH]))
        x = net.op("Add", f"{n}.attended", x, project(f"{n}.out", y, WIDTH, WIDTH))
        y = net.op("Relu", f"{n}.relu", project(f"{n}.up", norm(f"{n}.norm2", x), WIDTH, 96))
        x = net.op("Add", f"{n}.sum", x, project(f"{n}.down", y, 96, WIDTH))
    last = net.op("Gather", "last", norm("final", x), np.array(-1), axis=1)
    last = net.op("Unsqueeze", "kept", last, [1])
    net.nodes.append(helper.make_node("MatMul", [last, "table"], ["logits"], "head"))

    def declared(name, *shape, kind=TensorProto.FLOAT):
        return helper.make_tensor_value_info(name, kind, ["batch", *shape])

    model = net.model("logits")
    model.graph.input.append(declared("input_ids", "length", kind=TensorProto.INT64))
    model.graph.input.append(declared("attention_mask", "total", kind=TensorProto.INT64))
    del model.graph.output[:], model.graph.value_info[:]
    model.graph.output.append(declared("logits", 1, WORDS))
    for name in presents:
        past = name.replace("present", "past_key_values")
        model.graph.input.append(declared(past, HEADS, "past", HEAD_SIZE))
        model.graph.output.append(declared(name, HEADS, "all", HEAD_SIZE))
    return model


def fused_decoder():
    """One layer of the operators that ONNX Runtime GenAI exports."""
    net = Network()
    angles = np.outer(np.arange(256), 100.0 ** -np.linspace(0, 1, HEAD_SIZE // 2))
    past, present = (
        ", ".join(f'float[batch, {HEADS}, {length}, size] "{name}.0.{p}"' for p in ("key", "value"))
        for name, length in (("past_key_values", "past"), ("present", "total"))
    )
    return onnx_text.model(
        f"""(int64[batch, length] input_ids, int64[batch, total] attention_mask, {past})
        => (float[batch, length, {WORDS}] logits, {present}) {{
            seen = ReduceSum<keepdims=0>(attention_mask, one)
            wide = Sub(seen, one)
            last = Cast<to=6>(wide)
            extent = Shape<start=1>(attention_mask)
            total = Cast<to=6>(extent)
            x = Gather(table, input_ids)
            y = SimplifiedLayerNormalization(x, gain)
            qkv = MatMul(y, inward)
            mixed, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention
                <num_heads={HEADS}, kv_num_heads={HEADS}, do_rotary=1>
                (qkv, "", "", "past_key_values.0.key", "past_key_values.0.value",
                 last, total, cos, sin)
            out = MatMul(mixed, outward)
            normed = com.microsoft.SkipSimplifiedLayerNormalization(x, out, gain)
            logits = MatMul(normed, head)
        }}""",
        one=[1],
        table=net.normal(WORDS, WIDTH),
        gain=np.exp(net.normal(WIDTH, deviation=0.6)),
        inward=net.normal(WIDTH, 3 * WIDTH, deviation=0.08),
        outward=net.normal(WIDTH, WIDTH, deviation=0.1),
        head=net.normal(WIDTH, WORDS, deviation=0.1),
        cos=np.cos(angles).astype(np.float32),
        sin=np.sin(angles).astype(np.float32),
    )


def write_tokenizer(path):
    """The word w7 is the token 7."""
    vocabulary = {f"w{index}": index for index in range(WORDS)}
    words = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "w0"}
    path.write_text(json.dumps({"model": words, "pre_tokenizer": {"type": "Whitespace"}}))


def write_folder(folder, model=None):
    folder.mkdir()
    model = copy.deepcopy(model) or decoder()
    onnx.save(model, folder / "float.onnx", save_as_external_data=True, location="float.data")
    config = {"model": {"decoder": {"filename": "float.onnx", "head_size": HEAD_SIZE}}}
    (folder / "genai_config.json").write_text(json.dumps(config))
    write_tokenizer(folder / "tokenizer.json")
    return folder


def tokens(count, length, seed=0):
    """A few words are common, as in a language."""
    return np.random.default_rng(seed).zipf(1.3, (count, length)) % WORDS


def as_text(rows):
    return "\n".join(" ".join(f"w{token}" for token in row) for row in rows)


def decoder_feeds(rows):
    past = np.zeros((len(rows), HEADS, 0, HEAD_SIZE), np.float32)
    names = (f"past_key_values.{n}.{part}" for n in range(LAYERS) for part in ("key", "value"))
    return {"input_ids": rows, "attention_mask": np.ones_like(rows), **dict.fromkeys(names, past)}
