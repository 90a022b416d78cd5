"""The figures of the page on language models. Each function takes all stored runs."""

import report
from decoder_engines import TITLES
from performance_tables import Runs, heading, latest
from records import Record, Row


def after_short_prompt(run: Record) -> list[Row]:
    return [row for row in run.rows if row["tokens"] == run.rows[0]["tokens"]]


def label(row: Row) -> str:
    return f"{row['model']}, {report.thread_count(row['threads'])}"


def lead(rates: dict[str, float]) -> float:
    return rates["qnn"] / max(rate for name, rate in rates.items() if name != "qnn")


def speed(run: Record, phase: str, title: str) -> str:
    header = [f"{title}, tokens/s", "Prompt", *TITLES.values(), "Over the faster"]
    rows = []
    for row in run.rows:
        rates = [report.figure(row[phase][name]) for name in TITLES]
        cells = [label(row), f"{row['tokens']:,}", *rates, f"**{report.ratio(lead(row[phase]))}**"]
        if phase == "decoding":
            share = row["bytes_per_token"] * row[phase]["qnn"] / row["bandwidth"]
            cells.append(f"{share:.0%} of {row['bandwidth'] / 1e9:.0f} GB/s")
        rows.append(cells)
    return report.table(header + ["Share of the bandwidth"] * (phase == "decoding"), rows)


def cost(run: Record) -> str:
    rows, short = [], after_short_prompt(run)
    for model in dict.fromkeys(row["model"] for row in short):
        cold, *_, warm = (row for row in short if row["model"] == model)
        for name, title in TITLES.items():
            first = f"{warm['first_token_s'][name]:.1f}"
            first += f" ({cold['first_token_s'][name]:.1f} with compiling)" * (name == "qnn")
            figures = f"{warm['distance'][name]:.3f}", f"{warm['resident_mb'][name]:.0f}"
            rows.append([model, title, *figures, first])
    return report.table(["Model", "Engine", "Distance", "Resident MB", "First token, s"], rows, 2)


def tables(runs: Runs) -> str:
    run = latest(runs, "decoders")
    source = f"{heading(run)}. [Performance](performance.md#runs) has the command and versions."
    speeds = speed(run, "prompt", "Reading"), speed(run, "decoding", "Decoding")
    return "\n\n".join([*speeds, cost(run), source])


def headline(runs: Runs) -> str:
    run = latest(runs, "decoders")

    def span(phase: str) -> str:
        leads = [lead(row[phase]) for row in after_short_prompt(run)]
        return f"**{min(leads):.1f}–{max(leads):.1f}×**"

    return (
        f"On SmolLM2 with 4-bit weights, qnn decodes at {span('decoding')} and reads a prompt at "
        f"{span('prompt')}\nthe speed of the faster of llama.cpp and ONNX Runtime GenAI "
        f"({heading(run)}).\n\n![Tokens per second of each engine](docs/language-models.svg)"
    )
