"""`qnn explain`."""

import argparse
import dataclasses
import json
import os
from pathlib import Path

from qnn._cli import options
from qnn._frontends.formats import input_specs
from qnn._support.errors import QnnError
from qnn._support.files import write_atomically
from qnn._support.suffixes import check_output
from qnn._tools.explain import explain
from qnn._tools.explain.page import render_html
from qnn._tools.explain.terminal import render_text
from qnn._tools.samples import Preparation, Samples

HELP = "show each layer's types, time and error, and what to change"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "--float",
        metavar="FLOAT_MODEL",
        type=Path,
        help="the model before quantization, to measure each layer's error against",
    )
    options.add_inputs(parser)
    parser.add_argument(
        "--json",
        metavar="FILE",
        nargs="?",
        const="-",
        help="write the data to FILE, or without one print it in place of the table",
    )
    parser.add_argument("--html", metavar="FILE", help="write a page with plots and the table")
    options.add_shape(parser)
    options.add_target(parser)
    options.add_threads(parser)


def main(args: argparse.Namespace) -> int:
    for model in filter(None, (args.model, args.float)):
        options.require_source(model, "give the model that it came from")
    read = [*options.files_read(args), *options.model_files(args.float)]
    for output, suffix in ((args.json, ".json"), (args.html, ".html")):
        if output and (output, suffix) != ("-", ".json"):
            check_output(output, suffix, read)
    if args.json and args.html and os.path.realpath(args.json) == os.path.realpath(args.html):
        raise QnnError(f"--json and --html both name {args.html}; give each its own file")

    shapes = options.shapes(args)
    specs = input_specs(args.model, shapes)
    report = explain(
        args.model,
        Samples(args.inputs, specs, Preparation.of(args.model, vars(args)))
        if args.inputs
        else options.default_feeds(args, specs),
        args.float,
        args.target,
        args.threads,
    )
    data = json.dumps(dataclasses.asdict(report), indent=1, allow_nan=False)
    if args.html:
        write_atomically(args.html, [render_html(report).encode()])
    if args.json not in (None, "-"):
        write_atomically(args.json, [data.encode(), b"\n"])
    print(data if args.json == "-" else render_text(report))
    return 0
