#!/usr/bin/env python3
"""Time qnn beside llama.cpp and ONNX Runtime GenAI on the language models of make_decoders.py."""

import argparse
import importlib.metadata
import json
import os
import pydoc_data.topics
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
import onnx
from matplotlib.figure import Figure
from tokenizers import Tokenizer

import bandwidth
import report
from decoder_engines import DISTRIBUTIONS, MODELS, STEPS, TITLES, Engine, Logits, Turn

PAGE = report.ROOT / "docs" / "language-models.md"
PROMPT, LONG_PROMPT = 512, 4096
COLORS = {"qnn": "#0b62d6", "genai": "#e69f00", "llama": "#8c8c8c"}


@dataclass(frozen=True)
class Contest:
    model: str
    threads: int
    prompt: int
    turns: dict[str, list[Turn]]
    first_tokens: dict[str, float]

    @property
    def label(self) -> str:
        return f"{self.model}, {report.thread_count(self.threads)}"

    def rate(self, engine: str, phase: str) -> float:
        return float(statistics.median(getattr(turn, phase) for turn in self.turns[engine]))

    def lead(self, phase: str) -> float:
        return self.rate("qnn", phase) / max(self.rate("genai", phase), self.rate("llama", phase))


def text_tokens(stem: Path, count: int) -> list[int]:
    topics = pydoc_data.topics.topics
    text = " ".join(" ".join(topics[name] for name in ("objects", "execmodel", "types")).split())
    return list(Tokenizer.from_file(str(stem / "tokenizer.json")).encode(text).ids[:count])


def hold_contest(stem: Path, threads: int, prompt: int, rounds: int) -> Contest:
    tokens = text_tokens(stem, prompt + STEPS)
    engines = {name: Engine(name, stem, threads, tokens) for name in TITLES}
    turns: dict[str, list[Turn]] = {name: [] for name in engines}
    for _ in range(rounds):
        for name, engine in engines.items():
            turns[name].append(engine.take_turn())
    for engine in engines.values():
        engine.close()
    firsts = {name: engine.first_token for name, engine in engines.items()}
    contest = Contest(stem.name, threads, prompt, turns, firsts)
    print(f"{contest.label}, {prompt} tokens: {report.ratio(contest.lead('decoding'))}", flush=True)
    return contest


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


def speed_table(title: str, contests: list[Contest], phase: str, folder: Path) -> str:
    header, rows = [f"{title}, tokens/s", *TITLES.values(), "Over the faster"], []
    for contest in contests:
        rates = [report.figure(contest.rate(name, phase)) for name in TITLES]
        rows.append([contest.label, *rates, f"**{report.ratio(contest.lead(phase))}**"])
        if phase == "decoding":
            size = bytes_per_token(folder / contest.model, contest.prompt + STEPS // 2)
            peak = bandwidth.measure(contest.threads, size)
            rows[-1].append(
                f"{size * contest.rate('qnn', phase) / peak:.0%} of {peak / 1e9:.0f} GB/s"
            )
    return report.table(header + ["Share of the bandwidth"] * (phase == "decoding"), rows)


def cost_table(contests: list[Contest], folder: Path) -> str:
    rows = []
    for model in MODELS:
        cold, *_, warm = (contest for contest in contests if contest.model == model)
        want = unquantized_logits(folder / model)
        for name, title in TITLES.items():
            last, first = warm.turns[name][-1], f"{warm.first_tokens[name]:.1f}"
            first += f" ({cold.first_tokens[name]:.1f} with compiling)" * (name == "qnn")
            distance = f"{divergence(want, last.logits):.3f}"
            rows.append([model, title, distance, f"{last.resident_mb:.0f}", first])
    return report.table(["Model", "Engine", "Distance", "Resident MB", "First token, s"], rows, 2)


def draw(contests: list[Contest], path: Path) -> None:
    figure = Figure((9, 1.3 + 0.6 * len(contests)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    titles = {"prompt": f"Reading a prompt of {PROMPT} tokens", "decoding": "Decoding"}
    for panel, (phase, title) in zip(panels, titles.items(), strict=True):
        for slot, name in enumerate(TITLES):
            rates = [contest.rate(name, phase) for contest in contests]
            rows = [row + (slot - 1) * 0.28 for row in range(len(contests))]
            bars = panel.barh(rows, rates, 0.28, color=COLORS[name], label=TITLES[name])
            panel.bar_label(bars, map(report.figure, rates), padding=3, fontsize=7.5)
        panel.set_title(title, fontsize=10)
        panel.set_xlabel("tokens per second (longer is faster)", fontsize=9)
        panel.margins(x=0.1)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=9)
    panels[0].set_yticks(range(len(contests)), [contest.label for contest in contests])
    panels[0].invert_yaxis()
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=len(TITLES), frameon=False)
    figure.supxlabel(report.cpu(), fontsize=7.5, color="#555555")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "qnn"}):
        figure.savefig(path, metadata={"Date": None})


def headline(contests: list[Contest]) -> str:
    def span(phase: str) -> str:
        leads = [contest.lead(phase) for contest in contests]
        return f"**{min(leads):.1f}–{max(leads):.1f}×**"

    return (
        f"On SmolLM2 with 4-bit weights, qnn decodes at {span('decoding')} and reads a prompt at "
        f"{span('prompt')}\nthe speed of the faster of llama.cpp and ONNX Runtime GenAI.\n\n"
        "![Tokens per second of each engine](docs/language-models.svg)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="update the manual and the README")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="qnn-bench-") as cache:
        os.environ["QNN_CACHE_DIR"] = cache
        short = [
            hold_contest(args.folder / model, threads, PROMPT, args.rounds)
            for model in MODELS
            for threads in (1, 2)
        ]
        long = [hold_contest(args.folder / short[0].model, n, LONG_PROMPT, 1) for n in (1, 2)]
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in DISTRIBUTIONS)
    text = "\n\n".join(
        [
            speed_table(f"A prompt of {PROMPT}", short, "prompt", args.folder),
            speed_table(f"Decoding after {PROMPT}", short, "decoding", args.folder),
            speed_table(f"A prompt of {LONG_PROMPT:,}", long, "prompt", args.folder),
            speed_table(f"Decoding after {LONG_PROMPT:,}", long, "decoding", args.folder),
            cost_table(short, args.folder),
            f"{report.cpu()}; {versions}; `tools/bench/decoders.py FOLDER --rounds {args.rounds}`.",
        ]
    )
    print(f"\n{text}")
    if args.write:
        report.replace_block(PAGE, "decoders", text)
        report.replace_block(report.ROOT / "README.md", "decoders", headline(short))
        draw(short, PAGE.with_suffix(".svg"))


if __name__ == "__main__":
    main()
