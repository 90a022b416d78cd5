#!/usr/bin/env python3
"""Time qnn beside ONNX Runtime, OpenVINO or another qnn, and measure each one's error.

Needs the `bench` extra and the models from make_zoo.py. Exits with 1 if a qnn fails on a model, or
if the baseline's outputs have other bits.
"""

import argparse
import contextlib
import dataclasses
import statistics
import sys
from pathlib import Path

import catalog
import contest
import engines
import measure
import only_avx2
import oracle
import records
import report
from engines import BASELINE
from records import Row

OPENVINO_ISAS = {
    "avx2": "AVX2",
    "avx-vnni": "AVX2_VNNI",
    "avx512-bw": "AVX512_CORE",
    "avx512-vnni": "AVX512_CORE_VNNI",
    "avx512-zen": "AVX512_CORE_VNNI",
}
PUBLISHED_SUITES = ("zoo", "extra", "float")


def lacks_vnni(args: argparse.Namespace) -> bool:
    flags = report.cpu_flags()
    return args.only_avx2 or ("avx2" in flags and not {"avx512_vnni", "avx_vnni"} & set(flags))


def default_engines(args: argparse.Namespace) -> list[str]:
    if args.target != "host":  # ONNX Runtime has no setting for an older instruction set
        return ["qnn", "openvino"]
    return ["qnn", "ort", *(["ort-exact"] if lacks_vnni(args) else []), "openvino"]


def row_of(model: str, threads: int, results: contest.Results) -> Row:
    results = {name: result for name, result in results.items() if name != BASELINE}
    ours, peers = results["qnn"], [r.ms for name, r in results.items() if name != "qnn" and r.ms]
    return {
        "model": model,
        "threads": threads,
        "speedup": min(peers) / ours.ms if peers and ours.ms else None,
        "ms": {name: r.failure or r.ms for name, r in results.items()},
        "error": {name: r.error for name, r in results.items() if r.error is not None},
    }


def baseline_row(model: str, threads: int, results: contest.Results, cold: bool) -> Row:
    ours, theirs = results["qnn"], results[BASELINE]
    row = {
        "model": model,
        "threads": threads,
        "speedup": statistics.median(b / a for a, b in zip(ours.turns, theirs.turns, strict=True)),
        "same_bits": ours.digest == theirs.digest,
    }
    return row | ({"compile_s": (ours.load_seconds, theirs.load_seconds)} if cold else {})


def print_means(title: str, rows: list[Row]) -> None:
    for threads in dict.fromkeys(row["threads"] for row in rows):
        if ratios := [r["speedup"] for r in rows if r["threads"] == threads and r["speedup"]]:
            mean, count = statistics.geometric_mean(ratios), report.thread_count(threads)
            figures = f"geometric mean {mean:.3f} of {len(ratios)}, lowest {min(ratios):.3f}"
            print(f"Speed over {title} on {count}: {figures}")


def baseline_table(rows: list[Row]) -> str:
    header = ["Model", "Threads", "Speed over the baseline", "Same bits"]
    cells = [
        [
            row["model"],
            str(row["threads"]),
            report.ratio(row["speedup"]),
            "yes" if row["same_bits"] else "no",
            *(map(report.figure, row["compile_s"]) if "compile_s" in row else ("", "")),
        ]
        for row in rows
    ]
    return report.table([*header, "Cold compile, s", "The baseline's, s"], cells)


def record_of(args: argparse.Namespace, rows: list[Row]) -> records.Record:
    command = ["compare.py", *args.models, "--threads", *args.threads, "--rounds", args.rounds]
    command += ["--target", args.target] if args.target != "host" else []
    command += ["--only-avx2"] if args.only_avx2 else []
    command += ["--openvino-isa", args.openvino_isa] if args.openvino_isa else []
    command += ["--engines", *args.engines] if args.engines != default_engines(args) else []
    command += ["--reference"] if args.reference else []
    record = records.measured(
        args.models[0],
        " ".join(map(str, command)),
        rows,
        [engines.DISTRIBUTIONS[name] for name in args.engines if name != "qnn"],
        oracle="reference" if args.reference else "ort-exact",
    )
    held_to = "avx2" if args.only_avx2 else "" if args.target == "host" else args.target
    return dataclasses.replace(record, held_to=held_to.upper())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    catalog.add_arguments(parser, default="zoo")
    records.add_arguments(parser)
    parser.add_argument("--threads", type=int, nargs="+", default=[1], metavar="N")
    parser.add_argument("--rounds", type=int, default=5, metavar="N")
    parser.add_argument("--target", default="host", help="qnn's target; OpenVINO is held to match")
    parser.add_argument(
        "--only-avx2", action="store_true", help="hide newer features from all engines"
    )
    parser.add_argument("--openvino-isa", metavar="ISA", help="OpenVINO's ONEDNN_MAX_CPU_ISA")
    parser.add_argument("--engines", nargs="+", choices=list(engines.TITLES))
    parser.add_argument(
        "--baseline", type=Path, metavar="DIR", help="also time the qnn that this PYTHONPATH holds"
    )
    parser.add_argument(
        "--reference",
        action="store_true",
        help="measure errors from ONNX's reference evaluator, which takes minutes the first time",
    )
    args = parser.parse_args()
    if min(args.rounds, *args.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    args.threads = sorted(set(args.threads))
    args.engines = list(dict.fromkeys(["qnn", *(args.engines or default_engines(args))]))
    if args.write and (len(args.models) > 1 or args.models[0] not in PUBLISHED_SUITES):
        parser.error(f"--write takes one whole suite: {', '.join(PUBLISHED_SUITES)}")
    if args.write and (args.engines == ["qnn"] or args.threads != [1, 2]):
        parser.error("--write needs a peer, and --threads 1 2")
    if args.baseline and not (args.baseline / "qnn" / "__init__.py").is_file():
        parser.error(f"{args.baseline} holds no package qnn; name the folder above one")
    return args


def main() -> int:
    args = parse_arguments()
    paths = catalog.locate(args)
    args.reference = args.reference or all(oracle.saved_reference(p).exists() for p in paths)
    names = ["qnn", *([BASELINE] if args.baseline else []), *args.engines[1:]]
    isa = args.openvino_isa or OPENVINO_ISAS.get(args.target)
    rows, baseline_rows, failed = [], [], False
    for path in paths:
        shapes = engines.shapes_of(catalog.load_feeds(path))
        expected = oracle.expected_output(path, args.reference)
        features = only_avx2.in_new_processes() if args.only_avx2 else contextlib.nullcontext()
        with measure.empty_cache(), features:
            for threads in args.threads:
                settings = engines.Settings(threads, shapes, args.target, isa, args.baseline)
                results = contest.race(path, names, settings, args.rounds, expected)
                for name, result in results.items():
                    print(f"{path.stem:20} {threads} {name:10} {result}", flush=True)
                rows.append(row_of(path.stem, threads, results))
                if any(results[name].failure for name in names if name in ("qnn", BASELINE)):
                    failed = True
                elif args.baseline:
                    cold = threads == args.threads[0]
                    baseline_rows.append(baseline_row(path.stem, threads, results, cold))

    if baseline_rows:
        print(f"\n{baseline_table(baseline_rows)}")
    print()
    print_means("the baseline", baseline_rows)
    print_means("the fastest peer", rows)
    if args.write:
        records.publish(record_of(args, rows))
    return int(failed or not all(row["same_bits"] for row in baseline_rows))


if __name__ == "__main__":
    sys.exit(main())
