"""`qnn quantize`."""

import argparse
import json
from pathlib import Path
from typing import Any

import onnx

from qnn._cli import options
from qnn._support.text import printable
from qnn._tools.quantize import quantize
from qnn._tools.quantize.graph import all_nodes, attribute
from qnn._tools.quantize.layers import PRODUCTS
from qnn._tools.quantize.options import ACTIVATIONS, BLOCK_SIZES, METHODS, ROUNDINGS, WEIGHTS
from qnn._tools.quantize.saving import ModelFolder, written_bytes

HELP = "quantize a float ONNX model to 8 or 4 bits"

_OWN_ARGUMENTS = ("main", "model")
_UNITS = {"": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", type=Path, help="a float .onnx file, or its folder"
    )
    parser.add_argument(
        "-o", "--output", metavar="OUT", type=Path, required=True, help="an .onnx file or a folder"
    )
    options.add_inputs(parser, "--calibration")

    # What is not given is None, so that the defaults stand in one place.
    add = parser.add_argument_group("settings").add_argument
    add(
        "--bits", type=int, choices=(8, 4), help="of weights (default: 8; 4 for a decoder's folder)"
    )
    add("--rounding", choices=ROUNDINGS, help="of weights (default: compensated)")
    add("--exclude", metavar="NODE", action="append", help="leave this node in float (repeatable)")
    add(
        "--exclude-type",
        dest="exclude_types",
        metavar="OP",
        action="append",
        help="leave nodes of this type in float (repeatable)",
    )
    add(
        "--max-error",
        metavar="E",
        type=options.positive_float,
        help="spare the sensitive layers until the distance from the float model is at most E",
    )

    add = parser.add_argument_group("for 8 bits").add_argument
    off: dict[str, Any] = {"action": "store_false", "default": None}
    add(
        "--method",
        choices=METHODS,
        help="of choosing ranges (default: minmax); dynamic needs no data",
    )
    add("--percentile", metavar="P", type=float, help="for that method (default: 99.999)")
    add("--activations", choices=ACTIVATIONS, help="default: uint8")
    add("--weights", choices=WEIGHTS, help="default: uint8, which saturates in no runtime")
    add("--per-tensor", dest="per_channel", help="one scale per weight tensor", **off)
    add("--no-bias-correction", dest="bias_correction", **off)
    add(
        "--no-fuse",
        dest="fuse",
        help="also round between the steps after a convolution, which suits ONNX Runtime",
        **off,
    )

    add = parser.add_argument_group("for 4 bits").add_argument
    add("--block-size", type=int, choices=BLOCK_SIZES, help="weights to a scale (default: 32)")
    add("--zero-points", action="store_true", default=None, help="give each block a zero point")
    add(
        "--max-size",
        metavar="90MB",
        type=_size,
        help="give the sensitive layers 8 bits, as far as the model stays within this size",
    )


def main(args: argparse.Namespace) -> int:
    settings = {name: value for name, value in vars(args).items() if name not in _OWN_ARGUMENTS}
    model = quantize(args.model, **settings)
    size = written_bytes(model, args.output, ModelFolder.at(args.model))
    first, *rest = _summary(model)
    for line in (f"Wrote {args.output} ({size / 1e6:.1f} MB). {first}", *rest):
        print(printable(line))
    return 0


def _size(text: str) -> float:
    number = text.lower().rstrip("kmgb")
    unit = text.lower().removeprefix(number)
    if unit not in _UNITS:
        raise argparse.ArgumentTypeError(f"expected a size such as 90MB or 1.2GB, got {text!r}")
    return options.positive_float(number) * _UNITS[unit]


def _summary(model: onnx.ModelProto) -> list[str]:
    nodes = list(all_nodes(model.graph.node))
    notes = {entry.key: entry.value for entry in model.metadata_props}
    if notes["qnn.method"] == "blocks":
        bits = [attribute(node, "bits", 4) for node in nodes if node.op_type == "MatMulNBits"]
        lines = [f"{bits.count(4)} matmuls have 4-bit weights, and {bits.count(8)} have 8."]
    else:
        rounded = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
        products = [node for node in nodes if node.op_type in PRODUCTS]
        quantized = sum(rounded.issuperset(node.input[:2]) for node in products)
        lines = [f"{quantized} of {len(products)} convolutions and matmuls are quantized."]
    if "qnn.error" in notes:
        lines.append(f"Error on the calibration data: {float(notes['qnn.error']):.3g}")
    if in_float := json.loads(notes.get("qnn.float_layers", "[]")):
        lines += ["Left in float, most sensitive first:", *(f"  {name}" for name in in_float)]
    return lines
