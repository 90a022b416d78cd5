"""qnn and its peers behind one interface. Each is imported only when it is loaded."""

import importlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from catalog import Feeds

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # selects an offline stub

# Runs a model and returns its first output.
Runner = Callable[[Feeds], np.ndarray]


@dataclass(frozen=True)
class Settings:
    threads: int = 1
    shapes: dict[str, tuple[int, ...]] | None = None
    target: str = "host"
    openvino_isa: str | None = None


def shapes_of(feeds: Feeds) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in feeds.items()}


def import_libraries(engine: str) -> None:
    """Loads an engine's own code ahead, so that a measurement sees only the model."""
    modules = {"qnn": ["qnn", "qnn.dialect", "onnx"], "ort": ["onnxruntime"]}
    for module in modules[engine]:
        importlib.import_module(module)


def load_qnn(path: Path, settings: Settings) -> Runner:
    import qnn

    if path.suffix == ".qnn":
        model = qnn.load(path, threads=settings.threads)
    else:
        model = qnn.compile(path, settings.shapes, settings.target, settings.threads)
    return lambda feeds: next(iter(model.run(feeds).values()))


def load_ort(path: Path, settings: Settings, exact: bool = False) -> Runner:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = settings.threads, 3
    if exact:  # without this, u8 x s8 products saturate at 16 bits on CPUs that lack VNNI
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)[0]


def load_openvino(path: Path, settings: Settings) -> Runner:
    if settings.openvino_isa:  # read once per process
        os.environ["ONEDNN_MAX_CPU_ISA"] = settings.openvino_isa
    import openvino as ov

    core = ov.Core()
    model = core.read_model(path)
    if settings.shapes:
        model.reshape({name: list(shape) for name, shape in settings.shapes.items()})
    config = {"INFERENCE_NUM_THREADS": settings.threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", config).create_infer_request()
    return lambda feeds: request.infer(feeds, share_inputs=True, share_outputs=True)[0]


LOADERS: dict[str, Callable[[Path, Settings], Runner]] = {
    "qnn": load_qnn,
    "ort": load_ort,
    "ort-exact": partial(load_ort, exact=True),
    "openvino": load_openvino,
}
TITLES = {
    "qnn": "qnn",
    "ort": "ONNX Runtime",
    "ort-exact": "ONNX Runtime, exact",
    "openvino": "OpenVINO",
}
DISTRIBUTIONS = {
    "qnn": "qnn-mlir",
    "ort": "onnxruntime",
    "ort-exact": "onnxruntime",
    "openvino": "openvino",
}
