#!/usr/bin/env python3
"""Export small networks with both PyTorch exporters, quantize them, and check qnn on each.

At several input sizes, one compilation must give the bits of a pinned one. The float export must
match ONNX Runtime, and the quantized one must pass `qnn verify`.
"""

import argparse
import logging
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import qnn
from qnn._tools.verify import import_for_feeds, verify

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
import torch
from onnxruntime import quantization
from small_networks import NETWORKS, Feeds, Network

EXPORTERS = ("torchscript", "dynamo")
SIZES = ((1, 1), (3, 5), (2, 17))
FLOAT_TOLERANCE = 1e-4
# One flipped rounding moves everything after it, so this only catches a wrong import.
QUANTIZED_TOLERANCE = 0.05


def export(network: Network, exporter: str, path: Path) -> None:
    torch.manual_seed(0)
    feeds = network.feeds(np.random.default_rng(0), 2, 7)
    options: dict[str, Any] = {"dynamo": False, "opset_version": 17, "dynamic_axes": network.axes}
    model = network.build().eval()
    if exporter == "dynamo":
        axes = tuple(network.axes[name] for name in feeds)
        takes_any_number = isinstance(getattr(model, "model", None), torch.nn.Module)
        options = {"dynamo": True, "dynamic_shapes": (axes,) if takes_any_number else axes}
    inputs = tuple(map(torch.from_numpy, feeds.values()))
    torch.onnx.export(model, inputs, path, input_names=list(feeds), verbose=False, **options)


class Samples:
    def __init__(self, network: Network):
        rng = np.random.default_rng(1)
        self.feeds = iter([network.feeds(rng, 2, 7) for _ in range(4)])

    def get_next(self) -> Feeds | None:
        return next(self.feeds, None)


def quantize(network: Network, source: Path, path: Path) -> None:
    enums = {**quantization.QuantType.__members__, **quantization.QuantFormat.__members__}
    options = {key: enums.get(str(value), value) for key, value in network.quantization.items()}
    if options.pop("dynamic", False):
        quantization.quantize_dynamic(source, path, **options)
    else:
        quantization.quantize_static(source, path, Samples(network), **options)


def check(network: Network, path: Path, tolerance: float) -> str:
    """Describes how the model ran. Raises AssertionError where it is wrong."""
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.add_session_config_entry("session.x64quantprecision", "1")
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    peer, model = onnxruntime.InferenceSession(path, settings), qnn.compile(path)
    worst = 0.0
    for batch, length in SIZES:
        feeds = network.feeds(np.random.default_rng(length), batch, length)
        pinned = qnn.compile(path, {name: x.shape for name, x in feeds.items()}).run(feeds)
        outputs = zip(model.run(feeds).items(), peer.run(None, feeds), strict=True)
        for (name, got), expected in outputs:
            assert got.shape == expected.shape, f"{name} is {got.shape}, not {expected.shape}"
            assert got.tobytes() == pinned[name].tobytes(), f"{name} has other bits when pinned"
            error = float(np.linalg.norm(got - expected) / np.linalg.norm(expected))
            assert error <= tolerance, f"{name} is off by {error:.2g} at size {batch}, {length}"
            worst = max(worst, error)
    report = verify(*import_for_feeds(path, feeds))
    assert report.passed, f"verify fails at {report.first_off or report.fused_differently}"
    try:
        qnn.import_model(path)
    except qnn.QnnError:
        return f"specialized, error {worst:.1g}"
    return f"symbolic, error {worst:.1g}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the exports are kept between runs")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NETWORKS)}")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)

    failures = 0
    for name in arguments.names or NETWORKS:
        for exporter in EXPORTERS:
            network, stem = NETWORKS[name], arguments.folder / f"{name}_{exporter}"
            plain, quantized = Path(f"{stem}_float.onnx"), Path(f"{stem}_quantized.onnx")
            if not quantized.exists():
                export(network, exporter, plain)
                quantize(network, plain, quantized)
            for path, tolerance in ((plain, FLOAT_TOLERANCE), (quantized, QUANTIZED_TOLERANCE)):
                try:
                    outcome = check(network, path, tolerance)
                except (AssertionError, qnn.QnnError) as error:
                    outcome, failures = f"FAILED: {error}", failures + 1
                print(f"{path.stem}: {outcome}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
