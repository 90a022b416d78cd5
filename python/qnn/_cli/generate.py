"""`qnn generate`."""

import argparse
import io
import re
import sys
from pathlib import Path

import qnn
from qnn._cli import options

HELP = "stream a language model's answer to a prompt"

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        metavar="FOLDER",
        type=Path,
        help="from ONNX Runtime GenAI, Optimum or Transformers.js; or one .onnx file in it",
    )
    parser.add_argument("prompt", metavar="PROMPT", help="a message, or - to read standard input")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--system", metavar="TEXT", help="a system message before the prompt")
    form.add_argument("--raw", action="store_true", help="continue the prompt, without a template")
    parser.add_argument(
        "--max-tokens", metavar="N", type=options.positive_int, help="default: until the model ends"
    )
    parser.add_argument(
        "--stop", metavar="TEXT", action="append", default=[], help="end before this (repeatable)"
    )
    parser.add_argument(
        "--context", metavar="N", type=options.positive_int, help="default: the model's"
    )
    options.add_threads(parser)
    sampling = parser.add_argument_group("sampling", "the defaults are the folder's")
    sampling.add_argument("--temperature", metavar="T", type=float, help="0 takes the likeliest")
    sampling.add_argument("--top-k", metavar="K", type=int, help="draw from the K likeliest tokens")
    sampling.add_argument("--top-p", metavar="P", type=float, help="from those that make up P")
    sampling.add_argument("--min-p", metavar="P", type=float, help="from those P times the best")
    sampling.add_argument("--repetition-penalty", metavar="R", type=float, help="1 is none")
    sampling.add_argument("--seed", type=int, help="makes the answer repeatable")


def main(args: argparse.Namespace) -> int:
    prompt = args.prompt
    if prompt == "-":
        prompt = _standard_input()
    if args.system is not None:
        prompt = [{"role": "system", "content": args.system}, {"role": "user", "content": prompt}]
    model = qnn.LanguageModel(args.folder, args.threads, args.context)
    answer = model.generate(
        prompt,
        args.max_tokens,
        temperature=args.temperature,
        top_k=args.top_k,
        top_p=args.top_p,
        min_p=args.min_p,
        repetition_penalty=args.repetition_penalty,
        seed=args.seed,
        stop=args.stop,
        chat=not args.raw,
    )
    for piece in answer:
        print(_shown(piece), end="", flush=True)
    print(flush=True)
    rate = f" at {answer.tokens_per_second:.1f} tokens/s" if answer.tokens_per_second else ""
    print(
        f"read {answer.prompt_tokens} tokens at "
        f"{answer.prompt_tokens / answer.prompt_seconds:.1f} tokens/s, "
        f"wrote {len(answer.tokens)}{rate}, threads {model.threads}"
        + (f"; the context of {model.context} is full" if answer.filled_context else ""),
        file=sys.stderr,
    )
    return 0


def _standard_input() -> str:
    """Without the line ends that `echo` and editors put after the last word."""
    text = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    return io.StringIO(text, newline=None).read().rstrip("\n")


def _shown(piece: str) -> str:
    """What the output can encode, and on a terminal nothing that it would act on."""
    if sys.stdout.isatty():
        piece = _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", piece)
    encoding = sys.stdout.encoding or "utf-8"
    return piece.encode(encoding, "replace").decode(encoding)
