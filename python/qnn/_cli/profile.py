"""`qnn profile`."""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from qnn._cli import options
from qnn._support.files import write_atomically
from qnn._support.suffixes import check_output
from qnn._support.text import printable
from qnn._tools.profile import KernelTime, Profile, profile

HELP = "time each kernel of a model against the peak of this CPU"

_NODES_WIDTH = 72


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_and_feeds(parser, compiled=True)
    parser.add_argument(
        "--seconds", type=options.positive_float, default=1.0, help="time to run for (default: 1)"
    )
    parser.add_argument(
        "--top", metavar="N", type=options.positive_int, help="list only the N slowest kernels"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of the table")
    parser.add_argument("--trace", metavar="FILE", type=Path, help="also write a Chrome trace")


def main(args: argparse.Namespace) -> int:
    if args.trace:
        check_output(args.trace, ".json", options.files_read(args))
    result = profile(*options.model_and_feeds(args), args.seconds)
    if args.trace:
        write_atomically(args.trace, [json.dumps(result.as_chrome_trace()).encode()])
    print(json.dumps(result.as_json(), indent=1) if args.json else _table(result, args.top))
    return 0


def _table(profile: Profile, top: int | None) -> str:
    shown = sorted(profile.kernels, key=lambda k: -k.ms)[:top] if top else profile.kernels
    lines = [f"step  {'kind':14} {'ms':>8} {'share':>6} {'GMAC/s':>7} {'of peak':>7}  nodes"]
    for kernel in shown:
        rate = (
            f"{kernel.gmacs_per_second:7.1f} {kernel.fraction_of_peak:7.0%}" if kernel.macs else ""
        )
        lines.append(
            f"{kernel.step:4}  {_label(kernel):14} {kernel.ms:8.3f} {kernel.share:6.1%} "
            f"{rate:15}  {_nodes(kernel.nodes)}"
        )
    shares: dict[str, float] = defaultdict(float)
    for kernel in profile.kernels:
        shares[_label(kernel)] += kernel.share
    by_share = sorted(shares.items(), key=lambda item: -item[1])
    lines += [
        "",
        f"{profile.total_ms:.3f} ms in {len(profile.kernels)} steps (medians of "
        f"{len(profile.durations)} runs), target {profile.target}, threads {profile.threads}",
    ]
    if shares:
        lines.append("time: " + ", ".join(f"{label} {share:.0%}" for label, share in by_share))
    if profile.peaks:
        peaks = (f"{kind} {rate:.0f} GMAC/s" for kind, rate in profile.peaks.items())
        lines.append("peak: " + ", ".join(peaks))
    return "\n".join(lines)


def _label(kernel: KernelTime) -> str:
    return f"{kernel.arithmetic} {kernel.kind}" if kernel.arithmetic else kernel.kind


def _nodes(names: tuple[str, ...]) -> str:
    """As many names as fit, and at least one, with no character that a terminal would act on."""
    count = 1
    while count < len(names) and len(", ".join(names[: count + 1])) <= _NODES_WIDTH:
        count += 1
    text = ", ".join(names[:count]) + (f" and {len(names) - count} more" if names[count:] else "")
    return printable(text)
