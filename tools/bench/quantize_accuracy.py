#!/usr/bin/env python3
"""Measure how far quantized models are from their float originals, on images new to both.

qnn's quantizer and ONNX Runtime's get the same ten calibration images. So that qnn is not its own
judge, ONNX Runtime runs every model, with its default settings.
"""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from skimage import data, transform

import catalog
import qnn
import report
import samples

MODELS = ["resnet18_float", "resnet50_float", "mobilenetv2_float", "densenet121_float"]
SETTINGS: dict[str, dict[str, Any]] = {
    **{method: {"method": method} for method in ("minmax", "percentile", "entropy", "mse")},
    **{weights: {"weights": weights} for weights in ("int7", "int8")},
}
PEER = "ONNX Runtime"
OTHER_IMAGES = [
    "brick", "camera", "clock", "coins", "colorwheel", "grass", "hubble_deep_field",
    "immunohistochemistry", "moon",
]  # fmt: skip


def other_images() -> list[np.ndarray]:
    """Ten of scikit-image's pictures that calibration does not use, and their central halves."""
    shots = [data.stereo_motorcycle()[0], *(getattr(data, name)() for name in OTHER_IMAGES)]
    shots = [np.dstack([shot] * 3) if shot.ndim == 2 else shot for shot in shots]
    for shot in list(shots):
        top, left = shot.shape[0] // 4, shot.shape[1] // 4
        shots.append(shot[top:-top, left:-left])
    images = np.stack([transform.resize(shot, (224, 224)) for shot in shots])
    images = (images - samples.IMAGENET_MEAN) / samples.IMAGENET_DEVIATION
    return list(np.ascontiguousarray(images.transpose(0, 3, 1, 2)[:, None], np.float32))


def outputs(path: Path, images: list[np.ndarray]) -> np.ndarray:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return np.stack([session.run(None, {name: image})[0].ravel() for image in images])


def distances(path: Path, images: list[np.ndarray], folder: Path) -> dict[str, float]:
    base = path.stem.removesuffix("_float")
    quantized = {PEER: path.with_stem(f"{base}_qdq")}
    for name, settings in SETTINGS.items():
        quantized[name] = folder / f"{base}_{name}.onnx"
        qnn.quantize(path, samples.photos(), output=quantized[name], **settings)
    expected = outputs(path, images)
    norms = np.linalg.norm(expected, axis=1)
    return {
        name: float(np.mean(np.linalg.norm(outputs(model, images) - expected, axis=1) / norms))
        for name, model in quantized.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    catalog.add_arguments(parser, " ".join(MODELS))
    parser.set_defaults(models=MODELS)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save the quantized models here")
    parser.add_argument("--write", action="store_true", help="update docs/quantizing.md")
    args = parser.parse_args()
    images = other_images()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        results = {path.stem: distances(path, images, folder) for path in catalog.locate(args)}

    rows = [[f"`{name}`", *(f"{d:.4f}" for d in row.values())] for name, row in results.items()]
    changes = [statistics.mean(r[m] / r[PEER] - 1 for r in results.values()) for m in SETTINGS]
    rows.append(["Mean change", "", *(f"{change:+.0%}" for change in changes)])
    text = report.table(["Model", PEER, *(f"`{name}`" for name in SETTINGS)], rows)
    text += f"\n\n{report.provenance(['qnn', 'ort'], 'quantize_accuracy.py')}"
    print(text)
    if args.write:
        report.replace_block(report.ROOT / "docs" / "quantizing.md", "accuracy", text)


if __name__ == "__main__":
    main()
