"""Which models the benchmarks use, and where they are kept."""

import argparse
import os
from pathlib import Path

import numpy as np

Feeds = dict[str, np.ndarray]

TEXT_MODELS = ["minilm_dynamic", "distilbert_dynamic", "distilgpt2_dynamic"]
SUITES = {
    "zoo": [
        "resnet18_qdq",
        "resnet50_qdq",
        "resnet50_qoperator",
        "mobilenetv2_qdq",
        "densenet121_qdq",
        *TEXT_MODELS,
    ],
    # Kinds of layer and of input that the zoo lacks.
    "extra": [
        "resnext26_qdq",
        "regnetx_qdq",
        "efficientnet_qdq",
        "shufflenetv2_qdq",
        "vit_qdq",
        "resnet18_dynamic",
        "t5encoder_dynamic",
        "minilm_short",
        "minilm_batch8",
        "resnet18_batch8",
    ],
    "float": [
        "resnet18_float",
        "resnet50_float",
        "mobilenetv2_float",
        "densenet121_float",
        "distilbert_float",
        "distilgpt2_float",
    ],
    "images": ["resnet18_qdq", "resnet50_qdq", "mobilenetv2_qdq", "densenet121_qdq"],
    "text": TEXT_MODELS,
    "symbolic": [*TEXT_MODELS, "resnet18_batch8", "decoder_dynamic"],
}


def add_arguments(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "models",
        nargs="*",
        default=[default],
        metavar="MODEL",
        help=f"a model's name, or a suite: {', '.join(SUITES)} (default: {default})",
    )
    parser.add_argument(
        "--zoo",
        type=Path,
        default=os.environ.get("QNN_ZOO", Path(__file__).resolve().parents[2] / "zoo"),
        metavar="DIR",
        help="the folder of models (default: $QNN_ZOO, else zoo/ in the checkout)",
    )


def expand(names: list[str]) -> list[str]:
    return list(dict.fromkeys(model for name in names for model in SUITES.get(name, [name])))


def locate(args: argparse.Namespace) -> list[Path]:
    """The paths of the models that the command line names."""
    paths = [args.zoo / f"{name}.onnx" for name in expand(args.models)]
    missing = " ".join(path.stem for path in paths if not is_built(path))
    if missing:
        raise SystemExit(f"first run: tools/bench/make_zoo.py --zoo {args.zoo} {missing}")
    return paths


def is_built(path: Path) -> bool:
    # The feeds are written last, so they also show that the model is complete.
    return path.is_file() and path.with_suffix(".npz").is_file()


def load_feeds(path: Path) -> Feeds:
    return dict(np.load(path.with_suffix(".npz")))
