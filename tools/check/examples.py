#!/usr/bin/env python3
"""Run the examples of the README and of the deployment page, as written, on the installed qnn.

installed_wheel.py starts this in a folder that holds the language models they name.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

import qnn

ROOT = Path(__file__).resolve().parents[2]
LENGTH, VOCABULARY, CLASSES = 128, 50, 4

CLASSIFIER = """<ir_version: 10, opset_import: ["": 21]>
classifier (int64[batch, length] ids, float[batch, length, 1] mask) => (float[batch, 4] logits)
    <int64[1] axes = {1}> {
  vectors = Gather(words, ids)
  kept = Mul(vectors, mask)
  mean = ReduceMean<keepdims = 0>(kept, axes)
  logits = MatMul(mean, weights)
}"""
# What the page's fragment of C leaves to the reader.
PROGRAM = """#include <stdio.h>
{include}
int main(void) {{
  int64_t ids[128];
  float mask[128], logits[4];
  for (int i = 0; i < 128; ++i)
    ids[i] = i % 50, mask[i] = 1;
{fragment}
  return status != NET_OK || !fwrite(logits, sizeof logits, 1, stdout);
}}"""


def blocks(page: str, language: str, start: str = "") -> list[str]:
    text = (ROOT / page).read_text()
    found = re.findall(rf"```{language}\n({re.escape(start)}.*?)```", text, re.DOTALL)
    if not found:
        sys.exit(f"{page} has no {language} example that starts with {start!r}")
    return found


def run(*command: str, folder: str = ".") -> bytes:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout


def write_the_readers_files() -> np.ndarray:
    """The files that the commands name. Returns what model.onnx gives for in.npz."""
    generator, model = np.random.default_rng(0), onnx.parser.parse_model(CLASSIFIER)
    for name, shape in {"words": (VOCABULARY, 32), "weights": (32, CLASSES)}.items():
        array = generator.standard_normal(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    ids, mask = np.arange(LENGTH)[None] % VOCABULARY, np.ones((1, LENGTH, 1), np.float32)
    for name in ("in.npz", "samples.npz"):
        np.savez(name, ids=ids, mask=mask)
    onnx.save(model, "float.onnx")
    onnx.save(qnn.quantize(model, {"ids": ids, "mask": mask}), "model.onnx")
    return qnn.compile("model.onnx").run({"ids": ids, "mask": mask})["logits"]


def check_python() -> None:
    embedding, *others = blocks("README.md", "python")
    lines = run(sys.executable, "-c", embedding).decode().splitlines()
    related, unrelated = (float(line.split()[0]) for line in lines)
    if not related > 0.5 > 0.2 > unrelated:
        sys.exit(f"the README's example does not tell its sentences apart: {lines}")
    for example in others:
        run(sys.executable, "-c", example)


def check_commands(expected: np.ndarray) -> None:
    for example in blocks("README.md", "sh", "qnn "):
        run("bash", "-ec", example)
    np.testing.assert_array_equal(np.load("out.npz")["logits"], expected)
    for example in blocks("README.md", "console", "$ qnn generate"):
        if not run("bash", "-ec", example.removeprefix("$ ")).strip():
            sys.exit("the README's `qnn generate` wrote nothing")


def check_c(expected: np.ndarray) -> None:
    include, _, fragment = blocks("docs/deployment.md", "c", "#include")[0].partition("\n")
    Path("main.c").write_text(PROGRAM.format(include=include, fragment=fragment))
    run("bash", "-ec", blocks("docs/deployment.md", "sh", "qnn compile model.onnx -o libnet")[0])
    logits = np.frombuffer(run(os.path.abspath("main"), folder="/"), np.float32)
    np.testing.assert_array_equal(logits, expected[0])


def main() -> None:
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    expected = write_the_readers_files()
    check_commands(expected)
    check_c(expected)
    check_python()
    print("the documented examples run")


if __name__ == "__main__":
    main()
