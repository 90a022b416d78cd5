#!/usr/bin/env python3
"""Time qnn beside ONNX Runtime and OpenVINO, and measure each one's error.

Needs the `bench` extra and the models from make_zoo.py.
"""

import argparse
import contextlib
import dataclasses
import json
import statistics
import sys
from pathlib import Path

import catalog
import contest
import engines
import measure
import only_avx2
import report

# By model.
Run = dict[str, contest.Results]
OPENVINO_ISAS = {"avx2": "AVX2", "avx-vnni": "AVX2_VNNI", "avx512-vnni": "AVX512_CORE_VNNI"}


def lacks_vnni(args: argparse.Namespace) -> bool:
    flags = report.cpu_flags()
    return args.only_avx2 or ("avx2" in flags and not {"avx512_vnni", "avx_vnni"} & set(flags))


def default_engines(args: argparse.Namespace) -> list[str]:
    if args.target != "host":  # ONNX Runtime has no setting for an older instruction set
        return ["qnn", "openvino"]
    return ["qnn", "ort", *(["ort-exact"] if lacks_vnni(args) else []), "openvino"]


def mean_speedup(run: Run, peer: str | None = None) -> str:
    """Says so when some models have no ratio, because an engine failed on them."""
    ratios = [ratio for results in run.values() if (ratio := contest.speedup(results, peer))]
    if not ratios:
        return "–"
    coverage = f" ({len(ratios)} of {len(run)})" if len(ratios) < len(run) else ""
    return report.ratio(statistics.geometric_mean(ratios)) + coverage


def time_table(threads: int, run: Run, names: list[str]) -> str:
    rows = []
    for model, results in run.items():
        times = [report.figure(r.ms) if r.ms else str(r.failure) for r in results.values()]
        ratio = contest.speedup(results)
        rows.append([f"`{model}`", *times, report.ratio(ratio) if ratio else "–"])
    means = ["" if name == "qnn" else mean_speedup(run, name) for name in names]
    rows.append(["qnn's speed-up, geometric mean", *means, f"**{mean_speedup(run)}**"])
    titles = [engines.TITLES[name] for name in names]
    return report.table([f"{report.thread_count(threads)}, ms", *titles, "Over the fastest"], rows)


def error_table(run: Run, names: list[str]) -> str:
    rows = [
        [f"`{model}`", *("–" if r.error is None else f"{r.error:.2g}" for r in results.values())]
        for model, results in run.items()
    ]
    return report.table(["Error", *(engines.TITLES[name] for name in names)], rows)


def method(args: argparse.Namespace) -> str:
    command = ["compare.py", *args.models, "--threads", *map(str, args.threads)]
    command += ["--target", args.target] if args.target != "host" else []
    command += ["--only-avx2"] if args.only_avx2 else []
    command += ["--engines", *args.engines] if args.engines != default_engines(args) else []
    text = (
        f"{report.provenance(args.engines, ' '.join(command))} Shapes are pinned and nothing is "
        f"tuned. Engines run in separate processes and take turns; a time is the median of "
        f"{args.rounds} rounds, each the median call of {contest.ROUND_SECONDS} s. Error is the "
        "relative L2 distance of the first output from the ONNX reference evaluator's (for models "
        "with contrib ops, from ONNX Runtime's in its exact mode)."
    )
    if args.openvino_isa and "openvino" in args.engines:
        text += f" OpenVINO runs with `ONEDNN_MAX_CPU_ISA={args.openvino_isa}`."
    return text


def write_headline(runs: dict[int, Run], names: list[str]) -> None:
    import chart

    caption = f"{report.cpu()}\n{report.versions(names)}; median call, pinned shapes, no tuning"
    chart.draw(runs, caption, report.ROOT / "docs" / "speed.svg")
    means = " and ".join(
        f"**{mean_speedup(run)}** on {report.thread_count(threads)}"
        for threads, run in runs.items()
    )
    text = (
        "Against the faster of ONNX Runtime and OpenVINO on each model, the geometric mean of\n"
        f"qnn's speed is {means}.\n\n![Speed of each engine on each model](docs/speed.svg)"
    )
    report.replace_block(report.ROOT / "README.md", "speed", text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    catalog.add_arguments(parser, default="zoo")
    report.add_arguments(parser)
    parser.add_argument("--threads", type=int, nargs="+", default=[1], metavar="N")
    parser.add_argument("--rounds", type=int, default=5, metavar="N")
    parser.add_argument("--target", default="host", help="qnn's target; OpenVINO is held to match")
    parser.add_argument(
        "--only-avx2", action="store_true", help="hide newer features from all engines"
    )
    parser.add_argument("--openvino-isa", metavar="ISA", help="OpenVINO's ONEDNN_MAX_CPU_ISA")
    parser.add_argument("--engines", nargs="+", choices=list(engines.LOADERS))
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the results here")
    args = parser.parse_args()
    if min(args.rounds, *args.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    if args.write and (len(args.models) > 1 or args.models[0] not in catalog.SUITES):
        parser.error("--write takes one whole suite")
    args.engines = list(dict.fromkeys(args.engines or default_engines(args)))
    args.openvino_isa = args.openvino_isa or OPENVINO_ISAS.get(args.target)
    return args


def main() -> int:
    args = parse_arguments()
    runs: dict[int, Run] = {threads: {} for threads in args.threads}
    for path in catalog.locate(args):
        shapes = engines.shapes_of(catalog.load_feeds(path))
        features = only_avx2.in_new_processes() if args.only_avx2 else contextlib.nullcontext()
        with measure.empty_cache(), features:
            for threads, run in runs.items():
                settings = engines.Settings(threads, shapes, args.target, args.openvino_isa)
                run[path.stem] = contest.race(path, args.engines, settings, args.rounds)
                for name, r in run[path.stem].items():
                    outcome = f"{r.ms:8.2f} ms  error {r.error:.1e}" if r.ms else r.failure
                    print(f"{path.stem:20} {threads} {name:10} {outcome} {r.detail}", flush=True)

    if args.json:
        args.json.write_text(json.dumps(runs, indent=1, default=dataclasses.asdict))
    tables = [time_table(threads, run, args.engines) for threads, run in runs.items()]
    tables.append(error_table(runs[args.threads[0]], args.engines))
    target = args.target
    if target == "host" and lacks_vnni(args):
        target = "avx512-bw" if "avx512bw" in report.cpu_flags() and not args.only_avx2 else "avx2"
    block = args.models[0] + ("" if target == "host" else f"-{target}")
    report.publish(block, [*tables, method(args)], args.write)
    if args.write and block == "zoo" and args.engines == default_engines(args):
        write_headline(runs, args.engines)
    ours = [results["qnn"] for run in runs.values() for results in run.values() if "qnn" in results]
    return any(result.failure for result in ours)


if __name__ == "__main__":
    sys.exit(main())
