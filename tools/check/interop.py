#!/usr/bin/env python3
"""Check qnn against MLIR tools that are too heavy for the test suite.

They pin their own numpy, so install them into an environment of their own, and name it in --tools:

    pip install iree-base-compiler iree-base-runtime tosa-converter-for-tflite tosa-tools
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import qnn

# What the generator has beyond version 1.0 of the integer profile.
LATER_OPS = ("_shape", "_adaptive", "_block_scaled", "matmul_t", "row_gather", "dim")
# How many tests of an op to run, where two are too few.
SAMPLES = {"rescale": 24, "resize": 7, "avg_pool2d": 5, "cast": 5}


class Tools:
    def __init__(self, environment: Path, folder: Path) -> None:
        self.environment, self.folder = environment, folder

    def run(self, name: str, *arguments: object) -> str:
        # The TOSA programs start much faster without their Python launchers.
        direct = self.environment.glob(f"lib/*/site-packages/tosa_tools/bin/{name}")
        program = next(direct, self.environment / "bin" / name)
        done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(f"{name} failed:\n{done.stdout[-2000:]}{done.stderr[:2000]}")
        return done.stdout


def check_iree(tools: Tools, path: Path) -> bool:
    """`path` is a model of the zoo, with its feeds beside it."""
    feeds = dict(np.load(path.with_suffix(".npz")))
    model, text, code = qnn.compile(path), tools.folder / "model.mlir", tools.folder / "model.vmfb"
    text.write_text(str(qnn.lower(qnn.import_model(path), to="upstream")))
    target = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    tools.run("iree-compile", text, *target, "--iree-llvmcpu-target-cpu=host", "-o", code)
    expected, options = list(model.run(feeds).values()), []
    for number, port in enumerate(model.inputs):
        np.save(tools.folder / f"in{number}.npy", feeds[port.name])
        options.append(f"--input=@{tools.folder}/in{number}.npy")
    results = [tools.folder / f"out{number}.npy" for number in range(len(expected))]
    options += [f"--output=@{result}" for result in results]
    tools.run("iree-run-module", f"--module={code}", "--device=local-sync", *options)
    pairs = zip(map(np.load, results), expected, strict=True)
    wrong = sum(int((got.view(want.dtype) != want).sum()) for got, want in pairs)
    print(f"{path.name}: {wrong} of {sum(y.size for y in expected)} values differ in IREE")
    return wrong == 0


def time_ratio(first: qnn.Model, second: qnn.Model, feeds: dict[str, np.ndarray]) -> float:
    def seconds(model: qnn.Model) -> float:
        start = time.thread_time()
        for _ in range(20):
            model.run(feeds)
        return time.thread_time() - start

    return statistics.median(seconds(first) / seconds(second) for _ in range(200))


def check_tflite(tools: Tools, path: Path) -> bool:
    text, static, graph = (tools.folder / name for name in ("a.mlir", "static.mlir", "a.tosa"))
    tools.run("tosa-converter-for-tflite", path, "--text", "-o", text)
    (port,) = qnn.compile(path).inputs
    shape = [1, *(int(size or 1) for size in (port.shape or ())[1:])]
    converted, direct = (qnn.compile(x, {port.name: shape}, threads=1) for x in (text, path))
    # The reference model has no open sizes, and reads the syntax of another version of MLIR.
    pinned = text.read_text().replace("<?x", "<1x").replace("<[-1,", "<[1,")
    module = qnn.dialect.ir.Module.parse(pinned, qnn.dialect.ir.Context())
    static.write_text(module.operation.get_asm(print_generic_op_form=True))
    tools.run("tosa-translate", "--serialize", static, "-o", graph)
    description = {
        "tosa_file": graph.name,
        "ifm_name": ["TosaInput_0"],
        "ifm_file": ["x.npy"],
        "ofm_name": ["TosaOutput_0"],
        "ofm_file": ["y.npy"],
    }
    (tools.folder / "desc.json").write_text(json.dumps(description))
    wrong, trials = 0, 8
    for seed in range(trials):
        x = np.random.default_rng(seed).integers(-128, 32 * seed - 96, shape, np.int8)
        np.save(tools.folder / "x.npy", x)
        tools.run("tosa_reference_model", "--test_desc", tools.folder / "desc.json")
        (got,) = converted.run({port.name: x}).values()
        wrong += not np.array_equal(got, np.load(tools.folder / "y.npy"))
    ratio = time_ratio(converted, direct, {port.name: x})
    print(f"{path.name}: {wrong} of {trials} results differ, {ratio:.2f}× the direct import's time")
    return wrong == 0


def generated_tests(tools: Tools) -> Iterator[Path]:
    (config,) = tools.environment.glob("lib/*/site-packages/tosa_tools/*/cts-config_v1.0.json")
    options = (
        "--profile tosa-pro-int --extension tosa-ext-doubleround --tosa-version 1.0.2 "
        "--tensor-dim-range 1,9 --max-resize-output-dim 40 --no-special-tests --maximum-tests 3"
    )
    tools.run(
        "tosa_verif_build_tests",
        "-o",
        tools.folder,
        "--test-selection-config",
        config,
        *options.split(),
    )
    for op in sorted(tools.folder.iterdir()):
        tests = [] if op.name.endswith(LATER_OPS) else sorted(op.glob("*/desc.json"))
        random.Random(0).shuffle(tests)
        yield from tests[: SAMPLES.get(op.name, 2)]


def passes(tools: Tools, test: Path) -> bool:
    described, folder = json.loads(test.read_text()), test.parent
    tools.run("tosa_reference_model", "--test_desc", test)
    text, graph = folder / "test.mlir", folder / described["tosa_file"]
    tools.run("tosa-translate", "--deserialize", "--mlir-print-op-generic", graph, "-o", text)
    # A later version of TOSA gave casts this attribute.
    model = qnn.compile(text.read_bytes().replace(b"<{input_unsigned = false}>", b""), threads=1)
    files = dict(zip(described["ifm_name"], described["ifm_file"], strict=True))
    results = model.run(
        {port.name: np.load(folder / files[port.name]).astype(port.dtype) for port in model.inputs}
    )
    return all(
        np.array_equal(results[name], np.load(folder / file))
        for name, file in zip(described["ofm_name"], described["ofm_file"], strict=True)
    )


def check_operators(tools: Tools) -> bool:
    outcomes: Counter[bool] = Counter()
    for test in generated_tests(tools):
        try:
            fault = None if passes(tools, test) else "differs"
        except qnn.QnnError as error:
            fault = str(error)
        if fault:
            print(f"{test.parent.name}: {fault}")
        outcomes[fault is None] += 1
    print(f"{outcomes[True]} of {outcomes.total()} generated TOSA tests equal the reference model")
    return set(outcomes) == {True}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tools", type=Path, required=True, metavar="VENV")
    parser.add_argument("--operators", action="store_true", help="run generated TOSA tests")
    parser.add_argument(
        "models",
        nargs="*",
        type=Path,
        help=".onnx of the zoo go to IREE, .tflite come through TOSA",
    )
    args = parser.parse_args()
    if not args.models and not args.operators:
        parser.error("give models or --operators")
    with tempfile.TemporaryDirectory(prefix="qnn-interop-") as folder:
        tools = Tools(args.tools, Path(folder))
        outcomes = [
            (check_tflite if path.suffix == ".tflite" else check_iree)(tools, path)
            for path in args.models
        ]
        if args.operators:
            outcomes.append(check_operators(tools))
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
