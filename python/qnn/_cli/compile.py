"""`qnn compile`."""

import argparse
from pathlib import Path

import qnn
from qnn._cli import options
from qnn._runtime import file_format
from qnn._runtime.artifact import Artifact
from qnn._support.errors import QnnError
from qnn._support.files import refuse_overwrite

HELP = "compile a model to a .qnn file, a shared library or an object file"

_SUFFIXES = (".qnn", ".so", ".o")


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
    from qnn._compiler import export
    from qnn._support.files import write_atomically

    refuse_overwrite(args.output, args.model)
    if args.output.suffix == ".qnn":
        artifact = _artifact(args, "save")
        write_atomically(args.output, file_format.encode(artifact))
        written = [args.output]
    else:
        name = export.choose_name(args.output, args.name)
        artifact = _artifact(args, "export")
        written = export.export(artifact, args.output, name)
    print(f"wrote {' and '.join(map(str, written))} for {artifact.description.target.name}")
    return 0


def _artifact(args: argparse.Namespace, verb: str) -> Artifact:
    if not file_format.is_compiled_file(args.model):
        model = qnn.compile(args.model, options.shapes(args), args.target, outputs=args.cut)
        return model._whole_artifact(verb)
    if args.shape or args.cut or args.target != "host":
        raise QnnError(f"{args.model} is compiled, so --shape, --cut and --target do not apply")
    return file_format.decode(file_format.map_file(args.model), str(args.model))[0]


def _output_path(text: str) -> Path:
    if Path(text).suffix not in _SUFFIXES:
        raise argparse.ArgumentTypeError(f"{text!r} must end in .qnn, .so or .o")
    return Path(text)
