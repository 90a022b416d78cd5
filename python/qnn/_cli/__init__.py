"""The `qnn` command. Each subcommand is a module with `HELP`, `add_arguments` and `main`."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence

import qnn
from qnn._support.errors import QnnError

COMMANDS = (
    "demo",
    "run",
    "generate",
    "bench",
    "ir",
    "compile",
    "verify",
    "explain",
    "profile",
    "quantize",
    "tune",
)


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 on success, 1 for an error in the input and 2 for one in the command line."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        args = _parser(arguments).parse_args(arguments)
        status: int = args.main(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("qnn: interrupted", file=sys.stderr, flush=True)
        if argv is None:  # as a program, do not wait for abandoned code generation
            sys.stdout.flush()
            os._exit(128 + signal.SIGINT)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader has seen enough, as with `| head`. Keep Python's last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (QnnError, OSError) as error:
        print(f"qnn: error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("qnn: error: out of memory", file=sys.stderr)
        return 1
    return status


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="qnn", description="Compile quantized neural networks to native CPU code."
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    # Only the overview pays for importing every command.
    if arguments and arguments[0] in COMMANDS:
        names: Sequence[str] = arguments[:1]
    else:
        names = COMMANDS
        parser.add_argument("--version", action="version", version=f"qnn {qnn.__version__}")
    for name in names:
        command = importlib.import_module(f"qnn._cli.{name}")
        subparser = subparsers.add_parser(name, help=command.HELP, description=command.HELP)
        command.add_arguments(subparser)
        subparser.set_defaults(main=command.main)
    return parser
