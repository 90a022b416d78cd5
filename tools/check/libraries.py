#!/usr/bin/env python3
"""Check that libraries built on ONNX Runtime give their usual results on qnn.

Each runs twice in a process of its own, once after `qnn.replace_onnxruntime()`. They pin versions
that clash with the tests', so use another environment:

    pip install . optimum-onnx fastembed rapidocr
"""

import argparse
import importlib
import multiprocessing
import shutil
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

import qnn

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
SENTENCES = ["Where is my card?", "The soup needs more salt, and perhaps a little pepper.", "No."]
LINES = ["Quantized networks", "run on 2 cores", "Total: 1,234.56 EUR"]
TOLERANCE = 1e-4

# The session that a library made, the text that it read and the numbers that it computed.
Outcome = tuple[object, list[str], Any]


def download(folder: Path) -> None:
    for name in FILES:
        shutil.copy(hf_hub_download(REPOSITORY, name), folder / name)
    shutil.copy(hf_hub_download(REPOSITORY, "onnx/model.onnx"), folder / "model.onnx")


def optimum(folder: Path) -> Outcome:
    library = importlib.import_module("optimum.onnxruntime")
    tokenizer = importlib.import_module("transformers").AutoTokenizer.from_pretrained(folder)
    model = library.ORTModelForFeatureExtraction.from_pretrained(folder)
    tokens = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    plain = model(**tokens).last_hidden_state
    model.use_io_binding = True
    bound, is_token = model(**tokens).last_hidden_state, tokens["attention_mask"] == 1
    return model.session, [], np.stack([plain[is_token], bound[is_token]])


def fastembed(folder: Path) -> Outcome:
    model = importlib.import_module("fastembed").TextEmbedding(
        "sentence-transformers/all-MiniLM-L6-v2", cache_dir=folder, specific_model_path=folder
    )
    return model.model.model, [], np.stack(list(model.embed(SENTENCES)))


def rapidocr(folder: Path) -> Outcome:
    cv2 = importlib.import_module("cv2")
    page = np.full((240, 720, 3), 255, np.uint8)
    for row, line in enumerate(LINES):
        cv2.putText(page, line, (20, 60 + 70 * row), cv2.FONT_HERSHEY_SIMPLEX, 1.4, (0, 0, 0), 3)
    reader = importlib.import_module("rapidocr").RapidOCR(params={"Global.log_level": "error"})
    result = reader(page)
    numbers = np.concatenate([np.ravel(result.boxes), result.scores])
    return reader.text_rec.session.session, list(result.txts), numbers


LIBRARIES: dict[str, Callable[[Path], Outcome]] = {
    "optimum": optimum,
    "fastembed": fastembed,
    "rapidocr": rapidocr,
}


def run(library: str, folder: Path, on_qnn: bool) -> tuple[list[str], Any]:
    if on_qnn:
        qnn.replace_onnxruntime()
    session, text, numbers = LIBRARIES[library](folder)
    if isinstance(session, qnn.InferenceSession) != on_qnn:
        sys.exit(f"{library} made a session of {type(session).__module__}")
    return text, numbers


def run_apart(library: str, folder: Path, on_qnn: bool) -> tuple[list[str], Any]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(run, library, folder, on_qnn).result()


def agrees(library: str, folder: Path) -> bool:
    usual_text, usual = run_apart(library, folder, on_qnn=False)
    text, numbers = run_apart(library, folder, on_qnn=True)
    difference = np.abs(numbers - usual).max() if numbers.shape == usual.shape else np.inf
    print(f"{library}: {numbers.size} numbers differ by up to {difference:.2g}", *text, sep="\n  ")
    return text == usual_text and bool(difference <= TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=LIBRARIES, action="append", help="default: all")
    libraries = parser.parse_args().only or LIBRARIES
    with tempfile.TemporaryDirectory() as folder:
        download(Path(folder))
        if failed := [name for name in libraries if not agrees(name, Path(folder))]:
            sys.exit(f"other results on qnn: {', '.join(failed)}")


if __name__ == "__main__":
    main()
