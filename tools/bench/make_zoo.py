#!/usr/bin/env python3
"""Build the benchmark models: PyTorch exports, quantized with ONNX Runtime's tools.

Each model is written as NAME.onnx, with one input as NAME.npz. Models already there are kept.
Needs the `zoo` extra, and downloads weights from Hugging Face.
"""

import argparse
import logging
import os
import shutil
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.quantization.shape_inference import quant_pre_process

import catalog
import samples
import text_networks as text
import vision_networks as vision
from catalog import Feeds

# Writes a model to the path and returns its feeds.
Recipe = Callable[[Path], Feeds]
Network = Callable[[], torch.nn.Module]
TOKEN_AXES = {0: "batch", 1: "sequence"}


def export(
    model: torch.nn.Module,
    feeds: Feeds,
    path: Path,
    axes: dict[str, dict[int, str]],
    outputs: Sequence[str] = ("logits",),
) -> None:
    torch.onnx.export(
        model.eval(),
        tuple(map(torch.from_numpy, feeds.values())),
        path,
        input_names=list(feeds),
        output_names=list(outputs),
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )


def image_model(network: Network, batch: int = 1) -> Recipe:
    """With more than one image, the batch dimension is symbolic."""

    def write(path: Path) -> Feeds:
        feeds = {"input": samples.photos()[:batch]}
        export(network(), feeds, path, {"input": {0: "batch"} if batch > 1 else {}})
        quant_pre_process(path, path, skip_symbolic_shape=True)
        return feeds

    return write


def text_model(network: Network, repository: str) -> Recipe:
    def write(path: Path) -> Feeds:
        feeds = samples.tokens(repository, text.TOKEN_INPUTS)
        export(network(), feeds, path, dict.fromkeys(feeds, TOKEN_AXES))
        return feeds

    return write


def cached_decoder(path: Path) -> Feeds:
    model, rng = text.CachedDecoder(), np.random.default_rng(0)
    caches = [f"{layer}.{part}" for layer in range(model.LAYERS) for part in ("key", "value")]
    feeds: Feeds = {"input_ids": rng.integers(model.VOCABULARY, size=(1, 4))}
    axes = {"input_ids": TOKEN_AXES}
    for name in caches:
        shape = (1, model.HEADS, 60, model.HEAD_WIDTH)
        feeds[f"past.{name}"] = rng.standard_normal(shape, np.float32)
        axes[f"past.{name}"] = {0: "batch", 2: "past"}
    export(model, feeds, path, axes, ["logits", *(f"present.{name}" for name in caches)])
    return feeds


def minilm(batch: int, length: int) -> Recipe:
    def write(path: Path) -> Feeds:
        repository = "Xenova/all-MiniLM-L6-v2"
        shutil.copyfile(hf_hub_download(repository, "onnx/model_quantized.onnx"), path)
        return samples.tokens(repository, [*text.TOKEN_INPUTS, "token_type_ids"], batch, length)

    return write


class PhotoReader(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self.feeds = ({"input": photo[None]} for photo in samples.photos())

    def get_next(self) -> Feeds | None:
        return next(self.feeds, None)


def static(source: str, **options: object) -> Recipe:
    def write(path: Path) -> Feeds:
        float_path = build(path.parent, source)
        quantization.quantize_static(float_path, path, PhotoReader(), **options)
        return catalog.load_feeds(float_path)

    return write


def dynamic(source: str, **options: object) -> Recipe:
    def write(path: Path) -> Feeds:
        float_path = build(path.parent, source)
        quantization.quantize_dynamic(float_path, path, **options)
        return catalog.load_feeds(float_path)

    return write


UINT8 = quantization.QuantType.QUInt8
RECIPES: dict[str, Recipe] = {
    "resnet18_float": image_model(vision.resnet18),
    "resnet18_qdq": static("resnet18_float", per_channel=True),
    # ConvInteger, with uint8 weights.
    "resnet18_dynamic": dynamic("resnet18_float", weight_type=UINT8),
    "resnet18_batch8_float": image_model(vision.resnet18, batch=8),
    "resnet18_batch8": static("resnet18_batch8_float", per_channel=True, activation_type=UINT8),
    "resnet50_float": image_model(vision.resnet50),
    "resnet50_qdq": static("resnet50_float", per_channel=True, activation_type=UINT8),
    "resnet50_qoperator": static(
        "resnet50_float", quant_format=quantization.QuantFormat.QOperator, activation_type=UINT8
    ),
    "minilm_dynamic": minilm(batch=1, length=128),
    "minilm_short": minilm(batch=1, length=12),
    "minilm_batch8": minilm(batch=8, length=48),
    "distilbert_float": text_model(text.distilbert, text.DISTILBERT),
    # Attention's matmuls are quantized too: both operands get run-time zero points.
    "distilbert_dynamic": dynamic("distilbert_float", extra_options={"MatMulConstBOnly": False}),
    "distilgpt2_float": text_model(text.distilgpt2, text.DISTILGPT2),
    "distilgpt2_dynamic": dynamic("distilgpt2_float"),
    "t5encoder_float": text_model(text.t5encoder, text.T5),
    "t5encoder_dynamic": dynamic("t5encoder_float", per_channel=True),
    "decoder_float": cached_decoder,
    "decoder_dynamic": dynamic("decoder_float"),
}
for network in (
    vision.mobilenetv2,
    vision.densenet121,
    vision.resnext26,
    vision.regnetx,
    vision.efficientnet,
    vision.shufflenetv2,
    vision.vit,
):
    base = network.__name__
    RECIPES[f"{base}_float"] = image_model(network)
    RECIPES[f"{base}_qdq"] = static(f"{base}_float", per_channel=True, activation_type=UINT8)


def build(folder: Path, name: str) -> Path:
    path = folder / f"{name}.onnx"
    if not catalog.is_built(path):
        torch.manual_seed(0)
        path.with_suffix(".expected.npy").unlink(missing_ok=True)
        np.savez(path.with_suffix(".npz"), allow_pickle=False, **RECIPES[name](path))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    catalog.add_arguments(parser, default="zoo")
    args = parser.parse_args()
    names = catalog.expand(args.models)
    if unknown := [name for name in names if name not in RECIPES]:
        parser.error(f"no such model: {', '.join(unknown)}; choose from {', '.join(RECIPES)}")

    # The exporter and the quantizer warn about every traced condition and every 1-D weight.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    args.zoo.mkdir(parents=True, exist_ok=True)
    for name in names:
        print(f"{name}: {build(args.zoo, name).stat().st_size / 1e6:.1f} MB", flush=True)


if __name__ == "__main__":
    main()
