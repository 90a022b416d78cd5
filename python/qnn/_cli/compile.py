"""`qnn compile`."""

import argparse
from pathlib import Path

import qnn
from qnn._api.model import Model, load_for_any_cpu
from qnn._cli import options
from qnn._compiler import export
from qnn._runtime import file_format
from qnn._support.errors import QnnError
from qnn._support.suffixes import check_output, compiled_suffix

HELP = "compile a model to a .qnn file, a shared library or an object file"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser, compiled=True)
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=_output_path,
        required=True,
        help="m.qnn for qnn.load; libm.so or m.o for C, with the header m.h beside it",
    )
    options.add_shape(parser)
    options.add_cut(parser)
    options.add_target(parser)
    parser.add_argument("--name", help="the prefix of the C functions (default: from FILE)")


def main(args: argparse.Namespace) -> int:
    # A mistake in the names is better reported before the work.
    check_output(args.output, compiled_suffix(args.output), options.model_files(args.model))
    export.choose_name(args.output, args.name)
    model = _model(args)
    written = model.save(args.output, args.name)
    print(f"wrote {' and '.join(map(str, written))} for {model.target}")
    return 0


def _model(args: argparse.Namespace) -> Model:
    if not file_format.is_compiled_file(args.model):
        return qnn.compile(
            args.model,
            options.shapes(args),
            args.target,
            outputs=args.cut,
            signature=args.signature,
        )
    if args.shape or args.cut or args.signature or args.target != "host":
        raise QnnError(
            f"{args.model} is compiled, so --shape, --cut and --target do not apply, "
            "nor does --signature"
        )
    return load_for_any_cpu(args.model)


def _output_path(text: str) -> Path:
    try:
        compiled_suffix(text)
    except QnnError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return Path(text)
