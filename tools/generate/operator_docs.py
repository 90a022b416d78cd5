#!/usr/bin/env python3
"""Write docs/operators.md from the importers' tables and the node tests' known failures."""

import argparse
import collections
import importlib
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import onnx

from qnn._frontends import mxnet, tflite
from qnn._frontends.onnx.registry import converters
from qnn._frontends.onnx.schemas import has_body

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs" / "operators.md"

sys.path.insert(0, str(ROOT / "test" / "python"))
node_tests = importlib.import_module("support.node_tests")

INTRODUCTION = """\
A model with operators that are not on this page is refused with one error that lists them all.

- Float16 and bfloat16 are computed in float32 and rounded once for each operator. Float64 keeps
  its precision, but is not tuned for speed.
- Shapes, bounds, pads, repeats and the `k` of TopK may be computed as the model runs. Where an
  input of the graph decides an axis or a rank, the model is compiled for each of its values.
- An index out of range and an integer division by zero are errors.
- NaN counts as the extreme in ArgMax, ArgMin and the Max and Min operators."""

BACKEND = """\
`qnn.backend` implements ONNX's backend API: `prepare`,
`run_model`, `run_node`, `is_compatible` and `supports_device`. `prepare` passes `shapes`, `target`,
`threads` and `outputs` on to `qnn.compile`.

```python
import qnn.backend

prepared = qnn.backend.prepare(onnx.load("model.onnx"))
outputs = prepared.run([x])  # or a dict; index the result by position or by name
```"""


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def listing(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(sorted(names, key=str.lower)) + ".", 100)


def by_note(notes: Mapping[str, str]) -> str:
    """One row for all the operators that share a note."""
    groups = collections.defaultdict(list)
    for name in sorted(notes, key=str.lower):
        groups[notes[name]].append(name)
    rows = sorted(groups.items(), key=lambda group: bool(group[0]))
    return table(["Operators", "Notes"], ([", ".join(names), note] for note, names in rows))


def converted(domain: str) -> dict[str, str]:
    return {
        name: "; ".join(dict.fromkeys(entry.note for entry in entries if entry.note))
        for (own, name), entries in converters().items()
        if own == domain
    }


def onnx_section() -> Iterator[str]:
    direct = converted("")
    others = [s for s in onnx.defs.get_all_schemas() if not s.domain and s.name not in direct]
    # A body may need operators that are missing, and then the operator's node tests are refused.
    refused = {
        case.model.graph.node[0].op_type
        for name, case in node_tests.cases().items()
        if "_expanded" not in name
        and (failure := node_tests.known_failure(name))
        and failure.is_refusal
    }
    expanded = {schema.name for schema in others if has_body(schema)} - refused
    yield "## ONNX"
    newest = onnx.defs.onnx_opset_version()
    yield f"Opsets 10 to {newest}, and older ones where an operator has not changed since."
    yield by_note(direct)
    yield "These are expanded from their ONNX function bodies, as are a model's own functions:"
    yield listing(expanded)
    yield "These are refused:"
    yield listing({schema.name for schema in others} - expanded)
    for domain in sorted({domain for domain, _ in converters() if domain}):
        yield f"### {domain}"
        yield by_note(converted(domain))


def node_test_section() -> Iterator[str]:
    names = list(node_tests.cases())
    counts = collections.Counter(map(node_tests.known_failure, names))
    quantization = list(filter(node_tests.QUANTIZATION.search, names))
    passed = sum(not node_tests.known_failure(name) for name in quantization)
    version = ".".join(onnx.__version__.split(".")[:2])
    yield "### Node tests"
    yield textwrap.fill(
        f"qnn passes **{counts[None]:,} of the {len(names):,}** node tests of onnx {version}, and "
        f"**{passed} of the {len(quantization)}** for quantization. "
        "`pytest test/python/frontends/test_node_tests.py` compiles each for the host, "
        "compares with ONNX's own tolerances, and fails if a test below passes or fails in "
        "another way.",
        100,
    )
    yield table(
        ["Tests", "Outcome", "Reason"],
        (
            [counts[failure], "refused" if failure.is_refusal else "differs", failure.reason]
            for failure in node_tests.failures()
        ),
    )


def page() -> Iterator[str]:
    yield f"<!-- Generated from the importers by tools/generate/{Path(__file__).name}. -->"
    yield "# Operators"
    yield INTRODUCTION
    yield from onnx_section()
    yield from node_test_section()
    yield "### The backend API"
    yield BACKEND
    for title, link, notes in (
        ("TFLite", "tflite.md", tflite.supported_ops()),
        ("MXNet", "mxnet.md", mxnet.supported_ops()),
    ):
        yield f"## {title}"
        yield f"[{title} models]({link}) describes the format's arithmetic and limits."
        yield by_note(notes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the page is out of date")
    text = "\n\n".join(page()) + "\n"
    if not parser.parse_args().check:
        PAGE.write_text(text, encoding="utf-8")
    elif not PAGE.exists() or PAGE.read_text(encoding="utf-8") != text:
        print(
            f"docs/{PAGE.name} is out of date; run tools/generate/{Path(__file__).name}",
            file=sys.stderr,
        )
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
