"""`qnn ir`."""

import argparse
import sys
from pathlib import Path

import qnn
from qnn._cli import options
from qnn._compiler import codegen, tuning_records
from qnn._runtime.file_format import is_compiled_file
from qnn._support.errors import QnnError
from qnn._support.files import write_atomically
from qnn._support.suffixes import check_output

HELP = "print a model's IR at some stage of the compiler"

_STAGES = ("qnn", "fused", "linalg", "vector", "llvm", "asm", "upstream")
_MOST_ELEMENTS_SHOWN = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--stage", choices=_STAGES, default="qnn", help="default: qnn")
    options.add_shape(parser)
    options.add_cut(parser)
    options.add_target(parser)
    parser.add_argument(
        "--weights", action="store_true", help="print large weights too, so that the IR compiles"
    )
    parser.add_argument("--locations", action="store_true", help="print each op's source nodes")
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="default: standard output"
    )


def main(args: argparse.Namespace) -> int:
    if args.output:
        suffix = ".s" if args.stage == "asm" else ".mlir"
        check_output(args.output, suffix, options.model_files(args.model))
    text = _render(args).rstrip("\n") + "\n"
    if args.output:
        write_atomically(args.output, [text.encode()])
    else:
        sys.stdout.write(text)
    return 0


def _render(args: argparse.Namespace) -> str:
    if is_compiled_file(args.model):
        raise QnnError(f"{args.model} holds only machine code; give the model it was compiled from")
    module = qnn.import_model(
        args.model, options.shapes(args) or None, args.cut, signature=args.signature
    )
    target = codegen.target_for(module, args.target)
    if args.stage != "qnn":
        stage = "llvm" if args.stage == "asm" else args.stage
        codegen.lower_in_place(module, stage, target, tuning_records.load(target.name))
    if args.stage == "asm":
        return codegen.assembly(module, target)
    text: str = module.operation.get_asm(
        enable_debug_info=args.locations,
        large_elements_limit=None if args.weights else _MOST_ELEMENTS_SHOWN,
        large_resource_limit=None if args.weights else 8 * _MOST_ELEMENTS_SHOWN,
    )
    return text
