"""`qnn quantize`."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

import qnn
from qnn._cli import options
from qnn._support.errors import QnnError
from qnn._support.files import write_atomically
from qnn._support.suffixes import check_output

if TYPE_CHECKING:
    import onnx

HELP = "quantize a float ONNX model to 8 bits"

_OWN_ARGUMENTS = ("main", "model", "calibration", "output")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="a float .onnx file")
    parser.add_argument("-o", "--output", metavar="OUT.onnx", type=Path, required=True)
    parser.add_argument(
        "--calibration",
        metavar="DATA",
        type=Path,
        help="samples: an .npz or .npy file, or a folder of them",
    )
    # What is not given is not passed on, so that the defaults stand in one place.
    add = parser.add_argument_group("settings", argument_default=argparse.SUPPRESS).add_argument
    add(
        "--method",
        choices=("minmax", "percentile", "entropy", "mse", "dynamic"),
        help="how ranges are chosen (default: minmax); dynamic needs no data",
    )
    add("--percentile", metavar="P", type=float, help="for that method (default: 99.999)")
    add("--activations", choices=("uint8", "int8"), help="default: uint8")
    add(
        "--per-tensor", dest="per_channel", action="store_false", help="one scale per weight tensor"
    )
    add("--no-bias-correction", dest="bias_correction", action="store_false")
    add("--rounding", choices=("compensated", "nearest"), help="of weights (default: compensated)")
    add(
        "--no-fuse",
        dest="fuse",
        action="store_false",
        help="also round between the steps after a convolution, which suits ONNX Runtime",
    )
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
        help="leave sensitive layers in float until the relative L2 error is at most E",
    )


def main(args: argparse.Namespace) -> int:
    from google.protobuf.message import EncodeError

    from qnn._frontends.formats import source_files
    from qnn._tools.samples import data_files

    data = data_files(args.calibration) if args.calibration else []
    check_output(args.output, ".onnx", [*source_files(args.model), *data])
    if args.output.is_dir() or not args.output.parent.is_dir():  # better said before the work
        raise QnnError(f"cannot write {args.output}: name a file in a folder that exists")
    settings = {name: value for name, value in vars(args).items() if name not in _OWN_ARGUMENTS}
    model = qnn.quantize(args.model, args.calibration, **settings)
    try:
        content = model.SerializeToString()
    except (EncodeError, ValueError):
        raise QnnError(
            "the quantized model is past ONNX's limit of 2 GB for one file; call qnn.quantize "
            "and save its result with onnx.save(..., save_as_external_data=True)"
        ) from None
    write_atomically(args.output, [content])
    print(f"Wrote {args.output} ({len(content) / 1e6:.1f} MB). {_summary(model)}")
    return 0


def _summary(model: "onnx.ModelProto") -> str:
    from qnn._support.text import printable
    from qnn._tools.quantize.graph import all_nodes
    from qnn._tools.quantize.layers import PRODUCTS

    nodes = list(all_nodes(model.graph.node))
    rounded = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    products = [node for node in nodes if node.op_type in PRODUCTS]
    quantized = sum(rounded.issuperset(node.input[:2]) for node in products)
    lines = [f"{quantized} of {len(products)} convolutions and matmuls are quantized."]
    notes = {entry.key: entry.value for entry in model.metadata_props}
    if "qnn.error" in notes:
        lines.append(f"Error on the calibration data: {float(notes['qnn.error']):.3g}")
        if in_float := json.loads(notes["qnn.float_layers"]):
            lines += ["Left in float, most sensitive first:", *(f"  {name}" for name in in_float)]
    return "\n".join(map(printable, lines))
