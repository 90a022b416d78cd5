"""Fixtures for what a test needs from outside the checkout.

A missing resource skips the test for a user, and fails it when CI=true, so that CI cannot go green
by running less.
"""

import importlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def pytest_configure(config):
    # Set before collection, so that import-time code and subprocesses see it too.
    cache = tempfile.TemporaryDirectory(prefix="qnn-test-cache-", ignore_cleanup_errors=True)
    config.add_cleanup(cache.cleanup)
    os.environ["QNN_CACHE_DIR"] = cache.name
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def unavailable(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture
def cache_dir(tmp_path, monkeypatch):
    """An empty cache for this test alone."""
    path = tmp_path / "qnn-cache"
    monkeypatch.setenv("QNN_CACHE_DIR", str(path))
    return path


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party samples: `shared / "models/tflite"`."""
    path = Path(os.environ.get("QNN_SHARED", ROOT.parent / "shared"))
    if not path.is_dir():
        unavailable(f"needs the third-party samples in {path}; QNN_SHARED names another folder")
    return path


@pytest.fixture(scope="session")
def zoo():
    """`zoo("resnet18_qdq")` is that model's path. Its feeds are the .npz beside it."""
    folder = Path(os.environ.get("QNN_ZOO", ROOT / "zoo"))

    def find(name):
        path = folder / f"{name}.onnx"
        if not (path.is_file() and path.with_suffix(".npz").is_file()):
            unavailable(f"needs {path}: run tools/bench/make_zoo.py, or set QNN_ZOO")
        return path

    return find


@pytest.fixture(scope="session")
def require_module():
    """`require_module("torch")` imports and returns an optional module."""

    def load(name):
        try:
            return importlib.import_module(name)
        except ImportError as error:
            reason = f"needs the Python module {name} ({error})"
        unavailable(reason)

    return load


@pytest.fixture(scope="session")
def require_tool():
    """`require_tool("cc", "gcc")` is the path of the first of these programs on PATH."""

    def find(*names):
        path = next(filter(None, map(shutil.which, names)), None)
        if path is None:
            unavailable(f"needs {' or '.join(names)} on PATH")
        return path

    return find


@pytest.fixture(scope="session")
def download(require_module):
    """`download(repository, filename)` is the local path of a file from Hugging Face."""
    hub = require_module("huggingface_hub")

    def fetch(repository, filename):
        try:
            return Path(hub.hf_hub_download(repository, filename))
        except Exception as error:  # the hub's client has no common base for network errors
            reason = f"cannot download {filename} from {repository} ({error})"
        unavailable(reason)

    return fetch
