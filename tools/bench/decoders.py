#!/usr/bin/env python3
"""Time qnn beside llama.cpp and ONNX Runtime GenAI on the language models of make_decoders.py."""

import argparse
import json
import pydoc_data.topics
import statistics
from pathlib import Path

import numpy as np
import onnx
from tokenizers import Tokenizer

import bandwidth
import measure
import records
from decoder_engines import DISTRIBUTIONS, MODELS, STEPS, TITLES, Engine, Logits, Turn
from records import Row

PROMPT, LONG_PROMPT = 512, 4096


def text_tokens(stem: Path, count: int) -> list[int]:
    topics = pydoc_data.topics.topics
    text = " ".join(" ".join(topics[name] for name in ("objects", "execmodel", "types")).split())
    return list(Tokenizer.from_file(str(stem / "tokenizer.json")).encode(text).ids[:count])


def hold_contest(stem: Path, threads: int, prompt: int, rounds: int) -> Row:
    tokens = text_tokens(stem, prompt + STEPS)
    engines = {name: Engine(name, stem, threads, tokens) for name in TITLES}
    turns: dict[str, list[Turn]] = {name: [] for name in engines}
    for _ in range(rounds):
        for name, engine in engines.items():
            turns[name].append(engine.take_turn())
    for engine in engines.values():
        engine.close()

    def rates(phase: str) -> dict[str, float]:
        return {name: statistics.median(getattr(t, phase) for t in turns[name]) for name in turns}

    size = bytes_per_token(stem, prompt + STEPS // 2)
    row = {
        "model": stem.name,
        "threads": threads,
        "tokens": prompt,
        "prompt": rates("prompt"),
        "decoding": rates("decoding"),
        "bytes_per_token": size,
        "bandwidth": bandwidth.measure(threads, size),
        "first_token_s": {name: engine.first_token for name, engine in engines.items()},
        "resident_mb": {name: turns[name][-1].resident_mb for name in turns},
    }
    if prompt == PROMPT:
        # In a process of its own, so that PyTorch's threads and memory are gone by the next turn.
        want = measure.isolated(unquantized_logits, stem)
        row["distance"] = {name: divergence(want, turns[name][-1].logits) for name in turns}
    return records.show(row)


def unquantized_logits(stem: Path) -> Logits:
    tokens = text_tokens(stem, PROMPT + STEPS)
    stored = stem / f"logits-{len(tokens)}.npy"
    if not stored.exists():
        import torch
        import transformers

        folder = (stem / "source.txt").read_text()
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        with torch.no_grad():
            np.save(stored, model(torch.tensor([tokens]), logits_to_keep=STEPS + 1).logits[0])
    return np.asarray(np.load(stored))


def divergence(want: Logits, got: Logits) -> float:
    p, q = (x - np.logaddexp.reduce(x.astype(np.float64), -1, keepdims=True) for x in (want, got))
    return float((np.exp(p) * (p - q)).sum(-1).mean())


def bytes_per_token(stem: Path, positions: int) -> int:
    """The products' codes, two bytes for each of their scales, and the cache in float32."""
    total = 0
    for node in onnx.load(stem / "model.onnx", load_external_data=False).graph.node:
        if node.op_type == "MatMulNBits":
            sizes = {attribute.name: attribute.i for attribute in node.attribute}
            weights = sizes["K"] * sizes["N"]
            total += weights * sizes["bits"] // 8 + 2 * weights // sizes["block_size"]
    decoder = json.loads((stem / "genai_config.json").read_text())["model"]["decoder"]
    heads = decoder["num_hidden_layers"] * decoder["num_key_value_heads"]
    return int(total + 2 * 4 * heads * decoder["head_size"] * positions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    records.add_arguments(parser)
    args = parser.parse_args()
    stems = [args.folder / model for model in MODELS]
    with measure.empty_cache():
        rows = [hold_contest(stem, n, PROMPT, args.rounds) for stem in stems for n in (1, 2)]
        rows += [hold_contest(stems[0], n, LONG_PROMPT, 1) for n in (1, 2)]
    if args.write:
        command = f"decoders.py FOLDER --rounds {args.rounds}"
        records.publish(records.measured("decoders", command, rows, DISTRIBUTIONS))


if __name__ == "__main__":
    main()
