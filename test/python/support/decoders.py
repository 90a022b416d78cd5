"""Folders of tiny language models, as the exporters write them."""

import json

import numpy as np
import onnx
from onnx.helper import make_node, make_tensor_value_info
from onnx.numpy_helper import from_array

from support.onnx_text import codes, floats, model

WORDS = ["<end>", "<user>", "<bot>", "<system>", *(f"w{n}" for n in range(59)), "<unknown>"]
CONTEXT = 400
TEMPLATE = (
    "{% for message in messages %}<{{ message.role }}> {{ message.content }} {% endfor %}"
    "{% if add_generation_prompt %}<bot>{% endif %}"
)
_PORTS = (
    "(int64[batch, length] input_ids, int64[batch, total] attention_mask, {extra}{past}) "
    "=> (float[batch, length, 64] logits, {present})"
)


def _ports(layers, size, extra=""):
    def caches(name, length):
        names = [f"{name}.{layer}.{kind}" for layer in range(layers) for kind in ("key", "value")]
        return ", ".join(f'float[batch, 2, {length}, {size}] "{name}"' for name in names)

    past, present = caches("past_key_values", "past"), caches("present", "total")
    return _PORTS.format(extra=extra, past=past, present=present)


def four_bit_decoder(layers=2):
    """Six heads of 16 share two caches, and every product has int8 activations."""
    angles = np.outer(np.arange(CONTEXT), 100.0 ** -np.linspace(0, 1, 8)).astype(np.float32)
    weights = {"table": floats(64, 96), "cos": np.cos(angles), "sin": np.sin(angles), "one": [1]}
    weights["gain"] = np.ones(96, np.float32)

    def product(name, x, depth, columns):
        seed = len(weights)
        weights[f"{name}_codes"] = codes(np.uint8, columns, depth // 32, 16, seed=seed)
        weights[f"{name}_scales"] = floats(columns, depth // 32, seed=seed) / 40
        sizes = f"K={depth}, N={columns}, bits=4, block_size=32, accuracy_level=4"
        return f"{name} = com.microsoft.MatMulNBits<{sizes}>({x}, {name}_codes, {name}_scales)"

    body = """
        seen = ReduceSum<keepdims=0>(attention_mask, one)
        wide = Sub(seen, one)
        last = Cast<to=6>(wide)
        extent = Shape<start=1>(attention_mask)
        total = Cast<to=6>(extent)
        x0 = Gather(table, input_ids)
    """
    for n in range(layers):
        body += f"""
            a{n} = SimplifiedLayerNormalization(x{n}, gain)
            {product(f"qkv{n}", f"a{n}", 96, 160)}
            b{n}, "present.{n}.key", "present.{n}.value" = com.microsoft.GroupQueryAttention
                <num_heads=6, kv_num_heads=2, do_rotary=1, local_window_size={[-1, 21][n % 2]}>
                (qkv{n}, "", "", "past_key_values.{n}.key", "past_key_values.{n}.value",
                 last, total, cos, sin)
            {product(f"o{n}", f"b{n}", 96, 96)}
            c{n} = Add(x{n}, o{n})
            {product(f"up{n}", f"c{n}", 96, 128)}
            gate{n} = Sigmoid(up{n})
            d{n} = Mul(up{n}, gate{n})
            {product(f"down{n}", f"d{n}", 128, 96)}
            x{n + 1} = Add(c{n}, down{n})
        """
    body += product("logits", f"x{layers}", 96, 64)
    return model(f"{_ports(layers, 'size')} {{ {body} }}", **weights)


def with_two_angle_tables(proto, short):
    """Past `short` tokens, all positions turn at a third of the pace, as in Phi-3's long rope."""

    def tables(name, length, pace):
        angles = np.outer(np.arange(length), pace * 100.0 ** -np.linspace(0, 1, 8))
        values = {f"{name}_{f.__name__}": f(angles).astype(np.float32) for f in (np.cos, np.sin)}
        nodes = [make_node("Constant", [], [n], value=from_array(x)) for n, x in values.items()]
        outputs = [make_tensor_value_info(n, 1, [length, 8]) for n in values]
        return onnx.GraphProto(name=name, node=nodes, output=outputs)

    branches = {"then_branch": tables("far", CONTEXT, 1 / 3), "else_branch": tables("a", short, 1)}
    proto.graph.initializer.append(from_array(np.array(short), "short"))
    proto.graph.node.append(make_node("Greater", ["extent", "short"], ["is_long"]))
    proto.graph.node.append(make_node("If", ["is_long"], ["cosines", "sines"], **branches))
    for node in proto.graph.node:
        if node.op_type == "GroupQueryAttention":
            node.input[-2:] = ["cosines", "sines"]
    return proto


def plain_decoder():
    """Attention from plain operators, with a cache that Concat extends."""
    weights = {name: floats(32, 32, seed=n) / 4 for n, name in enumerate(["wq", "wk", "wv"])}
    weights |= {"table": floats(64, 32), "places": floats(CONTEXT, 32), "head": floats(32, 64)}
    weights |= {"split": [0, 0, 2, 16], "join": [0, 0, 32], "zero": 0, "one": 1, "hidden": -1e30}
    body = """
        words = Gather(table, input_ids)
        where = Gather(places, position_ids)
        x = Add(words, where)
    """
    for name in "qkv":
        body += f"""
            {name}0 = MatMul(x, w{name})
            {name}1 = Reshape({name}0, split)
            {name} = Transpose<perm=[0, 2, 1, 3]>({name}1)
        """
    body += """
        "present.0.key" = Concat<axis=2>("past_key_values.0.key", k)
        "present.0.value" = Concat<axis=2>("past_key_values.0.value", v)
        turned = Transpose<perm=[0, 1, 3, 2]>("present.0.key")
        scores = MatMul(q, turned)
        extent = Shape(attention_mask)
        total = Gather(extent, one)
        columns = Range(zero, total, one)
        rows = Unsqueeze(position_ids, axes)
        sees = LessOrEqual(columns, rows)
        masked = Where(sees, scores, hidden)
        shares = Softmax(masked)
        mixed = MatMul(shares, "present.0.value")
        back = Transpose<perm=[0, 2, 1, 3]>(mixed)
        y = Reshape(back, join)
        logits = MatMul(y, head)
    """
    ports = _ports(1, 16, "int64[batch, length] position_ids, ")
    return model(f"{ports} {{ {body} }}", axes=[1, 3], **weights)


def write_folder(path, proto, exporter="genai"):
    """`exporter` is "genai", "optimum" or "transformers.js"."""
    file = path / ("onnx/model_q4.onnx" if exporter == "transformers.js" else "model.onnx")
    file.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(proto, file)
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    files = {
        "tokenizer.json": {
            "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "<unknown>"},
            "pre_tokenizer": {"type": "WhitespaceSplit"},
        }
    }
    if exporter == "genai":
        caches = {"inputs": ("past", "past_key_values"), "outputs": ("present", "present")}
        decoder = {
            side: {f"{role}_{kind}_names": f"{name}.%d.{kind}" for kind in ("key", "value")}
            for side, (role, name) in caches.items()
        }
        settings = {"context_length": CONTEXT, "decoder": {"filename": file.name, **decoder}}
        files["genai_config.json"] = {"model": settings, "search": {"do_sample": False}}
        (path / "chat_template.jinja").write_text(TEMPLATE)
    else:
        files["config.json"] = {"max_position_embeddings": CONTEXT}
        files["tokenizer_config.json"] = {"chat_template": TEMPLATE}
    for name, content in files.items():
        (path / name).write_text(json.dumps(content))
    return path
