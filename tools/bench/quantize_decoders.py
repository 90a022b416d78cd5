#!/usr/bin/env python3
"""Compare the language models that qnn quantizes with llama.cpp's, in size and in distance.

FOLDER comes from make_decoders.py. ONNX Runtime GenAI runs the ONNX models. Exits with 1 unless
qnn's default has at most half the distance of Q4_0 and its budgeted one at most that of Q4_K_M,
each in a file that is no larger.
"""

import argparse
from pathlib import Path

import decoders
import make_decoders
import qnn
import report
from decoder_engines import MODELS, STEPS, Engine

DEFAULT, BUDGETED = "`qnn quantize`", "`qnn quantize --max-size`"
Q4_0, Q4_K_M = "llama.cpp Q4_0", "llama.cpp Q4_K_M"


def write_models(stem: Path, text: Path) -> dict[str, Path]:
    weights, original = Path((stem / "source.txt").read_text()), Path(f"{stem}-float")
    make_decoders.export_onnx(weights, original, "fp32")
    make_decoders.export_gguf(weights, stem, "Q4_K_M")
    paths = {
        "ONNX Runtime GenAI": stem,
        Q4_0: Path(f"{stem}-Q4_0.gguf"),
        DEFAULT: Path(f"{stem}-qnn"),
        Q4_K_M: Path(f"{stem}-Q4_K_M.gguf"),
        BUDGETED: Path(f"{stem}-qnn-large"),
    }
    qnn.quantize(original, text, output=paths[DEFAULT])
    qnn.quantize(original, text, output=paths[BUDGETED], max_size=paths[Q4_K_M].stat().st_size)
    return paths


def measure(path: Path, stem: Path) -> tuple[int, float]:
    tokens = decoders.text_tokens(stem, decoders.PROMPT + STEPS)
    engine = Engine("genai" if path.is_dir() else "llama", path, 2, tokens)
    distance = decoders.divergence(decoders.unquantized_logits(stem), engine.take_turn().logits)
    engine.close()
    files = path.glob("model.onnx*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files), distance


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("text", type=Path, help="to calibrate on; not Python's manual")
    parser.add_argument("--write", action="store_true", help="update docs/quantizing.md")
    args = parser.parse_args()
    results = {}
    for model in MODELS:
        paths = write_models(args.folder / model, args.text)
        results[model] = {name: measure(path, args.folder / model) for name, path in paths.items()}
    header = ["Quantizer", *(cell for model in MODELS for cell in (f"{model}, MB", "Distance"))]
    rows = [[name] for name in paths]
    for result in results.values():
        for row, (size, distance) in zip(rows, result.values(), strict=True):
            row += [f"{size / 1e6:.1f}", f"{distance:.3f}"]
    table = f"{report.table(header, rows)}\n\n`tools/bench/quantize_decoders.py FOLDER TEXT`."
    print(table)
    if args.write:
        report.replace_block(report.ROOT / "docs" / "quantizing.md", "decoders", table)
    return int(
        any(
            result[ours][0] > result[theirs][0] or result[ours][1] > share * result[theirs][1]
            for result in results.values()
            for ours, theirs, share in ((DEFAULT, Q4_0, 0.5), (BUDGETED, Q4_K_M, 1))
        )
    )


if __name__ == "__main__":
    raise SystemExit(main())
