"""Real models and the shared cases give the same bits on every target and thread count.

A sample runs by default. QNN_TEST_EXHAUSTIVE=1 selects all, which takes many minutes.
"""

import hashlib
import os
import runpy

import numpy as np
import pytest

import qnn
from qnn._api.model import Model
from qnn._compiler import targets
from support import toolchains
from support.kernel_cases import decoders, fast_paths
from support.kernel_cases.case import Program
from support.kernel_cases.checking import generate, parse
from support.toolchains import bytes_of, run_example

EXHAUSTIVE = os.environ.get("QNN_TEST_EXHAUSTIVE") == "1"
ARM_TARGETS = ["neon-dot", "neon-i8mm"]
MODELS = [
    "mobilenetv2_qdq",
    "minilm_dynamic",
    "resnet18_qdq",
    "resnet50_qdq",
    "resnet50_qoperator",
    "densenet121_qdq",
    "distilbert_dynamic",
    "distilgpt2_dynamic",
    "mobilenetv2_float",
]
ON_ARM = [(name, target) for name in MODELS[:2] for target in ARM_TARGETS]


def digest(outputs):
    return hashlib.sha256(b"".join(outputs)).hexdigest()


def pinned(path, target="host"):
    feeds = dict(np.load(path.with_suffix(".npz")))
    return qnn.compile(path, {name: x.shape for name, x in feeds.items()}, target), feeds


def without_nan_payloads(data, dtype):
    array = np.frombuffer(data, dtype).copy()
    if "float" in dtype.name:
        array[np.isnan(array)] = np.nan
    return array.tobytes()


@pytest.mark.parametrize("name", MODELS if EXHAUSTIVE else MODELS[:2])
def test_zoo_models_across_targets_and_threads(zoo, name):
    digests = {}
    for target in targets.runnable() if EXHAUSTIVE else ["host", "generic"]:
        compiled, feeds = pinned(zoo(name), target)
        for threads in (1, 2, 3):
            outputs = Model(compiled._artifact, None, threads).run(feeds)
            digests[target, threads] = digest(bytes_of(outputs))
    assert len(set(digests.values())) == 1, digests
    assert all(np.isfinite(x).all() and x.std() > 0 for x in outputs.values())


@pytest.mark.parametrize(("name", "target"), ON_ARM if EXHAUSTIVE else ON_ARM[1:3])
def test_zoo_models_on_arm(zoo, require_tool, tmp_path, name, target):
    arm = toolchains.arm(require_tool)
    host, feeds = pinned(zoo(name))
    emulated = run_example(arm, pinned(zoo(name), target)[0], feeds, tmp_path)
    assert digest(emulated) == digest(bytes_of(host.run(feeds)))


@pytest.mark.parametrize("target", ARM_TARGETS)
def test_shared_cases_on_arm(shared, require_tool, tmp_path, target):
    arm = toolchains.arm(require_tool)
    cases = runpy.run_path(str(shared / "cases/check.py"))["load_cases"](
        shared / "cases/onnx_cases.py"
    )
    names = list(cases) if EXHAUSTIVE else list(cases)[4 * ARM_TARGETS.index(target) :: 8]
    different = []
    for name in names:
        case = cases[name]()
        # An exported model cannot override an initializer, so fed ones become plain inputs.
        kept = [x for x in case.model.graph.initializer if x.name not in case.feeds]
        case.model.graph.ClearField("initializer")
        case.model.graph.initializer.extend(kept)
        shapes = {key: x.shape for key, x in case.feeds.items()}
        expected = qnn.compile(case.model, shapes).run(case.feeds).values()
        got = run_example(arm, qnn.compile(case.model, shapes, target), case.feeds, tmp_path)
        for data, array in zip(got, expected, strict=True):
            if len({without_nan_payloads(x, array.dtype) for x in (data, array.tobytes())}) > 1:
                different.append(name)
    assert names and different == []


def test_table_look_ups_on_arm(require_tool, tmp_path):
    arm = toolchains.arm(require_tool)
    program = Program(generate(fast_paths.tabulated, 0, range(3)), pinned=True)
    emulated = run_example(
        arm, qnn.compile(parse(program), target="aarch64"), program.feeds, tmp_path
    )
    assert digest(emulated) == digest(bytes_of(qnn.compile(parse(program)).run(program.feeds)))


@pytest.mark.parametrize("target", ["aarch64", "neon-i8mm"])
def test_decoder_kernels_on_arm(require_tool, tmp_path, target):
    arm = toolchains.arm(require_tool)
    cases = generate(decoders.integer_blocks, 0, range(3)) + generate(decoders.attention, 0, [0])
    program = Program(cases + generate(decoders.float_blocks, 0, [3]), pinned=True)
    emulated = run_example(arm, qnn.compile(parse(program), target=target), program.feeds, tmp_path)
    assert digest(emulated) == digest(bytes_of(qnn.compile(parse(program)).run(program.feeds)))


@pytest.mark.parametrize("name", MODELS[:3] if EXHAUSTIVE else MODELS[:1])
def test_zoo_models_are_clean_under_valgrind(zoo, require_tool, tmp_path, name):
    valgrind = toolchains.valgrind(require_tool)
    compiled, feeds = pinned(zoo(name), toolchains.VALGRIND_TARGET)
    checked = run_example(valgrind, compiled, feeds, tmp_path)
    assert digest(checked) == digest(bytes_of(pinned(zoo(name))[0].run(feeds)))
