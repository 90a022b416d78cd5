#!/usr/bin/env python3
"""Compare MiniLM quantized by qnn with its published int8 file, in size and in distance from float.

ONNX Runtime runs every model, with its default settings. Exits with 1 unless qnn's dynamic model
is at most 23.5 MB and at least as close as the published one.
"""

import argparse
import pydoc_data.topics
import re
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import qnn
import report

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MOST_BYTES = 23.5e6
PUBLISHED, DYNAMIC = "Published int8", "`--method dynamic`"


def sentences() -> list[str]:
    """The prose of Python's reference manual."""
    text = " ".join(" ".join(pydoc_data.topics.topics.values()).split())
    return list(dict.fromkeys(re.findall(r"(?<=\. )[A-Z][a-zA-Z ,]{40,200}\.", text)))


def embeddings(path: Path, tokenizer: Tokenizer, texts: list[str]) -> np.ndarray:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session, means = ort.InferenceSession(path, options), []
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids])
        feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        means.append(session.run(None, feeds)[0][0].mean(axis=0))
    return np.stack(means) / np.linalg.norm(means, axis=1, keepdims=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update docs/quantizing.md")
    args = parser.parse_args()
    original, published, tokenizer_file = (
        Path(hf_hub_download(REPOSITORY, name))
        for name in ("onnx/model.onnx", "onnx/model_quantized.onnx", "tokenizer.json")
    )
    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    tokenizer.no_padding()
    calibration, unseen = sentences()[:200:2], sentences()[1:200:2]
    expected = embeddings(original, tokenizer, unseen)

    def measure(path: Path) -> tuple[int, float]:
        distances = np.linalg.norm(embeddings(path, tokenizer, unseen) - expected, axis=1)
        return path.stat().st_size, float(distances.mean())

    results = {PUBLISHED: measure(published)}
    with tempfile.TemporaryDirectory() as scratch:
        text, output = Path(scratch, "sentences.txt"), Path(scratch, "model.onnx")
        text.write_text("\n".join(calibration))
        for name, method, bits in (
            (DYNAMIC, "dynamic", 8),
            ("`--method minmax`", "minmax", 8),
            ("`--bits 4`", None, 4),
        ):
            qnn.quantize(original, text, method, bits=bits, output=output)
            results[name] = measure(output)
    rows = [[name, f"{size / 1e6:.1f}", f"{off:.3f}"] for name, (size, off) in results.items()]
    table = report.table(["Model", "MB", "Distance"], rows)
    table += f"\n\n{report.provenance(['qnn', 'ort'], 'quantize_sentences.py')}"
    print(table)
    if args.write:
        report.replace_block(report.ROOT / "docs" / "quantizing.md", "sentences", table)
    size, distance = results[DYNAMIC]
    return int(size > MOST_BYTES or distance > results[PUBLISHED][1])


if __name__ == "__main__":
    raise SystemExit(main())
