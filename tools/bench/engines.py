"""qnn and its peers behind one interface. Each is imported only when it is loaded."""

import hashlib
import importlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from catalog import Feeds

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # selects an offline stub

# Runs a model and returns its first output.
Runner = Callable[[Feeds], np.ndarray]
# Another version of qnn, as an engine.
BASELINE = "baseline"


@dataclass(frozen=True)
class Settings:
    threads: int = 1
    shapes: dict[str, tuple[int, ...]] | None = None
    target: str = "host"
    openvino_isa: str | None = None
    baseline: Path | None = None


@dataclass(frozen=True)
class QnnRunner:
    model: Any

    def __call__(self, feeds: Feeds) -> np.ndarray:
        return next(iter(self.model.run(feeds).values()))

    def digest(self, feeds: Feeds) -> str:
        """Of every output's type, shape and bits."""
        state = hashlib.sha256()
        for output in self.model.run(feeds).values():
            state.update(f"{output.dtype}{output.shape}".encode())
            state.update(output.tobytes())
        return state.hexdigest()


def shapes_of(feeds: Feeds) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in feeds.items()}


def import_libraries(engine: str) -> None:
    """Loads an engine's own code ahead, so that a measurement sees only the model."""
    modules = {"qnn": ["qnn", "qnn.dialect", "onnx"], "ort": ["onnxruntime"]}
    for module in modules[engine]:
        importlib.import_module(module)


def use_qnn_from(folder: Path) -> None:
    """For a process that has not imported qnn yet, and its children. It gets its own cache."""
    folder = folder.resolve()
    sys.path.insert(0, str(folder))
    os.environ["PYTHONPATH"] = str(folder)
    os.environ["QNN_CACHE_DIR"] += f"/{BASELINE}"
    found = importlib.import_module("qnn").__file__
    if found != str(folder / "qnn" / "__init__.py"):  # an editable install can come first
        raise ImportError(f"{found} hides the qnn in {folder}")


def load_qnn(path: Path, settings: Settings) -> Runner:
    import qnn

    if path.suffix == ".qnn":
        model = qnn.load(path, threads=settings.threads)
    else:
        model = qnn.compile(path, settings.shapes, settings.target, settings.threads)
    return QnnRunner(model)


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
