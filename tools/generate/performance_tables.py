"""The tables of the performance page. Each function takes all stored runs, the latest first."""

import statistics
from collections.abc import Iterable, Sequence

import catalog
import report
from engines import TITLES
from records import Record, Row

Runs = Sequence[Record]
THREADS = (1, 2)
ORACLES = {"reference": "ONNX's reference evaluator", "ort-exact": "ONNX Runtime's exact mode"}


class NotMeasured(Exception):
    """No run of a benchmark is stored."""


def of(runs: Runs, *benchmarks: str) -> list[Record]:
    return [run for run in runs if run.benchmark in benchmarks]


def latest(runs: Runs, benchmark: str) -> Record:
    """Among those with all their rows, and with all of the CPU's instructions."""
    for run in of(runs, benchmark):
        if run.rows and not run.held_to:
            return run
    raise NotMeasured(benchmark)


def heading(run: Record) -> str:
    return f"{run.label}, qnn {run.qnn}"


def pair(values: Iterable[float | str | None]) -> str:
    cells = [report.figure(x) if isinstance(x, int | float) else x or "–" for x in values]
    return cells[0] if len(set(cells)) == 1 and not cells[0][0].isdigit() else " / ".join(cells)


def speedups(run: Record, threads: int) -> dict[str, float | None]:
    """By model, then their `mean` and `lowest`. A stored summary has figures that the rows lack."""
    found = {row["model"]: row["speedup"] for row in run.rows if row["threads"] == threads}
    if found and all(found.values()):  # a mean without the failures would flatter
        found |= {"mean": statistics.geometric_mean(found.values()), "lowest": min(found.values())}
    return {**found, **run.facts.get("summary", {}).get(str(threads), {})}


def speed(runs: Runs) -> str:
    suites = ("zoo", "extra", "float")
    columns = {heading(run): run for run in of(runs, *suites)}
    titles = sorted(columns, key=lambda t: (columns[t].qnn, not columns[t].held_to, t))[::-1]
    rows = []
    for suite in suites:
        found = {heading(run): [speedups(run, n) for n in THREADS] for run in of(runs, suite)}
        labels = {model: f"`{model}`" for model in catalog.SUITES[suite]}
        labels |= {"mean": f"**`{suite}`: geometric mean**", "lowest": f"`{suite}`: lowest"}
        for key, label in labels.items():
            values = [[by_model.get(key) for by_model in found.get(t, [])] for t in titles]
            cells = [pair(both) if any(both) else "" for both in values]
            rows.append([label, *(f"**{c}**" if c and key == "mean" else c for c in cells)])
    return report.table(["Model", *(title.replace(", ", "<br>") for title in titles)], rows)


def times(runs: Runs) -> str:
    run = latest(runs, "zoo")
    names, rows = list(run.rows[0]["ms"]), []
    for model in dict.fromkeys(row["model"] for row in run.rows):
        found = [row for row in run.rows if row["model"] == model]
        errors = [found[0]["error"].get(name) for name in names]
        rows.append(
            [
                f"`{model}`",
                *(pair(row["ms"][name] for row in found) for name in names),
                *("–" if error is None else f"{error:.2g}" for error in errors),
            ]
        )
    header = [f"{TITLES[name]}<br>{unit}" for unit in ("ms", "error") for name in names]
    return (
        f"{report.table([heading(run), *header], rows)}\n\nThe error is the relative L2 distance "
        f"of the first output from that of {ORACLES[run.facts['oracle']]}."
    )


def tflite(runs: Runs) -> str:
    found, kinds = of(runs, "tflite"), ("pinned", "open")
    columns = [{row["model"]: row["speedup"] for row in run.rows} for run in found]
    rows = [
        [f"`{model}`", *(pair(column[model][kind] for kind in kinds) for column in columns)]
        for model in columns[0]
    ]
    means = [
        pair(statistics.geometric_mean(row[kind] for row in column.values()) for kind in kinds)
        for column in columns
    ]
    rows.append(["**Geometric mean**", *(f"**{mean}**" for mean in means)])
    return report.table(["Model", *map(heading, found)], rows)


def published(runs: Runs) -> str:
    run = latest(runs, "published")
    cases: dict[str, list[Row]] = {}
    for row in run.rows:
        cases.setdefault(f"{row['model']}, {row['case']}".strip(", "), []).append(row)
    rows = [
        [
            case,
            found[0]["peer"],
            pair(f"{row['qnn_ms']:.3f}" if row["qnn_ms"] < 1 else row["qnn_ms"] for row in found),
            pair(row["peer_ms"] / row["qnn_ms"] for row in found),
            f"{max(row['error'] for row in found):.1g}",
        ]
        for case, found in cases.items()
    ]
    header = [heading(run), "Peer", "qnn, ms", "Speed over the peer", "Error"]
    return report.table(header, rows, labels=2)


def sizes_of(row: Row) -> str:
    return ", ".join(f"{role} {size}" for role, size in row["sizes"].items())


def open_shapes(runs: Runs) -> str:
    rows = []
    for run in (latest(runs, name) for name in ("symbolic", "images") if of(runs, name)):
        for model in dict.fromkeys(row["model"] for row in run.rows):
            found = [row for row in run.rows if row["model"] == model]
            worst = max(found, key=lambda row: row["ratio"])
            mean = statistics.geometric_mean(row["ratio"] for row in found)
            same = f"{sum(row['same_bits'] for row in found)} of {len(found)}"
            labels = [f"`{model}`", heading(run), sizes_of(worst)]
            rows.append([*labels, *map(report.ratio, (worst["ratio"], mean)), same])
    header = ["Model", "Measured on", "Worst size", "Its time", "Geometric mean", "Same bits"]
    return report.table(header, rows, labels=3)


def sentences(runs: Runs) -> str:
    run = latest(runs, "sentences")
    columns = {"total_s": "Total, s", "p99_ms": "99th percentile, ms"}
    columns |= {"early_mb": "MB after 100", "final_mb": "MB after 1,000"}
    rows = [
        [
            f"`{row['model']}`",
            *(pair(row[key].values()) for key in columns),
            *(report.ratio(x) if x else "–" for x in (row["time_growth"], row["memory_growth"])),
        ]
        for row in run.rows
    ]
    return report.table([heading(run), *columns.values(), "Tenfold batch: time", "Memory"], rows)


def footprint(runs: Runs) -> str:
    run = latest(runs, "footprint")
    own = {"compile_s": "Cold compile, s", "peak_mb": "Its peak, MB", "compiled_mb": "MB after it"}
    both = {"loaded_mb": "MB after loading", "load_ms": "Load to first result, ms"}
    rows = [
        [
            f"`{row['model']}`",
            *(report.figure(row[key]) for key in own),
            *(pair(row[key].values()) for key in both),
        ]
        for row in run.rows
        if "model" in row
    ]
    return report.table([heading(run), *own.values(), *both.values()], rows)


def overhead(runs: Runs) -> str:
    run = latest(runs, "footprint")
    found = [row for row in run.rows if "engine" in row]
    rows = [
        [
            TITLES[row["engine"]],
            *map(report.figure, [row["call_us"], *row["ms_by_threads"].values(), row["idle_ms"]]),
        ]
        for row in found
    ]
    threads = [f"{report.thread_count(int(n))}, ms" for n in found[0]["ms_by_threads"]]
    return report.table([heading(run), "Trivial call, µs", *threads, "CPU while idle, ms"], rows)


def inner_loops(runs: Runs) -> str:
    run = latest(runs, "inner-loops")
    rows = [
        [
            f"`{row['target']}`",
            row["core"],
            f"`{row['instruction']}`",
            f"{row['spills']} of {row['loops']}",
            *map(report.figure, (row["worst"], row["median"])),
        ]
        for row in run.rows
    ]
    header = ["Core", "Instruction", "Loops that spill", "Worst MAC/cycle", "Median"]
    return report.table([f"Target, qnn {run.qnn}", *header], rows, labels=3)


def sources(runs: Runs) -> str:
    groups: dict[tuple[str, str], list[Record]] = {}
    for run in runs:
        groups.setdefault((heading(run), run.cpu), []).append(run)
    rows = []
    for (title, cpu), group in groups.items():
        peers = sorted({" ".join(peer) for run in group for peer in run.peers.items()})
        commands = "<br>".join(sorted(f"`{run.command}`" for run in group))
        rows.append([title, cpu, ", ".join(peers), commands])
    return report.table(["Run", "CPU", "Peers", "Commands, in `tools/bench/`"], rows, labels=4)


def headline(runs: Runs) -> str:
    run = latest(runs, "zoo")
    means = " and ".join(
        f"**{pair([speedups(run, threads).get('mean')])}×** on {report.thread_count(threads)}"
        for threads in THREADS
    )
    peers = " and ".join(TITLES[name] for name in ("ort", "openvino") if name in run.rows[0]["ms"])
    return (
        f"Against the faster of {peers} on each model, the geometric mean of\n"
        f"qnn's speed is {means} ({heading(run)}).\n\n"
        "![Speed of each engine on each model](docs/speed.svg)"
    )
