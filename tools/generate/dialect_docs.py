#!/usr/bin/env python3
"""Write docs/dialect.md and docs/passes.md from their TableGen sources.

Needs the build requirements of pyproject.toml, which bring llvm-tblgen and MLIR's .td files.
"""

import argparse
import importlib.util
import json
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
Record = dict[str, Any]


def wheel_folder(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or not spec.submodule_search_locations:
        sys.exit(f"{package} is not installed; run this with the Python that tools/setup prepares")
    return Path(next(iter(spec.submodule_search_locations)))


class Records:
    def __init__(self, source: str):
        self.source = source
        includes = [f"-I{ROOT}", f"-I{wheel_folder('mlir') / 'include'}"]
        command = [str(wheel_folder("llvm") / "bin" / "llvm-tblgen"), "--dump-json", *includes]
        dump = subprocess.run([*command, ROOT / source], stdout=subprocess.PIPE, check=True)
        self.by_name: dict[str, Record] = json.loads(dump.stdout)

    def instances(self, base: str) -> list[Record]:
        """In the order of their definitions."""
        records = [self.by_name[name] for name in self.by_name["!instanceof"].get(base, [])]
        return sorted(records, key=lambda r: (file_of(r), int(r["!locs"][0].rpartition(":")[2])))

    def resolve(self, reference: Record) -> Record:
        return self.by_name[reference["def"]]

    def notice(self) -> str:
        return f"<!-- Generated from {self.source} by tools/generate/{Path(__file__).name}. -->"


def file_of(record: Record) -> str:
    return Path(record["!locs"][0].rpartition(":")[0]).name


def description(record: Record) -> str:
    return textwrap.dedent(record["description"]).strip()


def anchor(name: str) -> str:
    return f"[`{name}`](#{name.replace('.', '')})"


def describe_argument(records: Records, name: str, constraint: Record) -> str:
    classes, notes = constraint["!superclasses"], []
    if "Attr" in classes:
        base = records.resolve(constraint["baseAttr"]) if constraint["baseAttr"] else constraint
        if base.get("enumerants"):
            notes.append(f"[{base['className']}](#enums)")
        else:
            notes.append(base["summary"].removesuffix(" attribute").replace("signless ", ""))
        if constraint["defaultValue"]:
            notes.append(f"default `{constraint['defaultValue']}`")
    if "Variadic" in classes:
        notes.append("any number")
    elif "Optional" in classes or "OptionalAttr" in classes:
        notes.append("optional")
    return f"`{name}` ({', '.join(notes)})" if notes else f"`{name}`"


def syntax(records: Records, op: Record) -> str:
    """The op's assembly format, with its directives spelled out."""
    kinds = {name: records.resolve(r)["!superclasses"] for r, name in op["arguments"]["args"]}
    regions = [name for _, name in op["regions"]["args"]]

    def spell(name: str) -> str:
        if name in regions:
            return "{ OPS }"
        if "Attr" in kinds[name]:
            return name.upper()
        return f"%{name}..." if "Variadic" in kinds[name] else f"%{name}"

    operands = "".join(
        f"[, {spell(name)}]" if "Optional" in classes else f", {spell(name)}"
        for name, classes in kinds.items()
        if "Attr" not in classes
    )
    text = " ".join(op["assemblyFormat"].split()).replace("^", "")
    text = re.sub(r"functional-type\(.*?\)", "(TYPES) -> TYPES", text)
    text = re.sub(r"type\(.*?\)", "TYPE", text)
    text = re.sub(r"(?<!`)\((?!TYPES)(.*?)\)\?", r"[\1]", text)
    text = re.sub(r"\boperands\b", operands.removeprefix(", "), text)
    text = re.sub(r"\$(\w+)", lambda match: spell(match[1]), text)
    for directive, spelled in [(" `,`", ","), (" `(` ", "("), (" `)`", ")"), ("`", "")]:
        text = text.replace(directive, spelled)
    results = ", ".join(f"%{name}" for _, name in op["results"]["args"])
    text = f"qnn.{op['opName']} {text.replace('attr-dict', '{ATTRIBUTES}')}"
    return f"{results} = {text}" if results else text


def op_section(records: Records, op: Record) -> Iterator[str]:
    yield f"### qnn.{op['opName']}"
    yield f"{op['summary']}."
    if op["assemblyFormat"]:
        yield f"```\n{syntax(records, op)}\n```"
    parts: dict[str, list[str]] = {"Operands": [], "Attributes": [], "Results": []}
    for field in ("arguments", "results"):
        for reference, name in op[field]["args"]:
            constraint = records.resolve(reference)
            kind = "Attributes" if "Attr" in constraint["!superclasses"] else "Operands"
            described = describe_argument(records, name, constraint)
            parts["Results" if field == "results" else kind].append(described)
    yield "\n".join(f"- **{kind}:** {', '.join(items)}" for kind, items in parts.items() if items)
    yield description(op)


def dialect_page(records: Records) -> Iterator[str]:
    yield records.notice()
    yield "# The qnn dialect"
    yield description(records.by_name["Qnn_Dialect"])
    yield (
        "In each op's syntax, `[...]` is optional, and `{ATTRIBUTES}` holds those that stand\n"
        "nowhere else, as in `{axis = 1, strides = array<i64: 2, 2>}`.\n"
        "[The tutorial](tutorial.md) builds ops from Python."
    )
    groups = {
        f"{file.removesuffix('Ops.td')} ops": list(ops)
        for file, ops in groupby(records.instances("Op"), file_of)
    }
    # The root file's includes give the order of the sections.
    includes = (ROOT / records.source).read_text()
    titles = sorted(groups, key=lambda title: includes.find(file_of(groups[title][0])))
    names = {title: [anchor(f"qnn.{op['opName']}") for op in groups[title]] for title in titles}
    yield "\n".join(f"- {title}: {', '.join(names[title])}" for title in titles)
    for title in titles:
        yield f"## {title}"
        for op in groups[title]:
            yield from op_section(records, op)
    yield "## Enums"
    rows = ["| Enum | Says | Cases |", "|---|---|---|"]
    for enum in records.instances("Qnn_Enum"):
        cases = ", ".join(f"`{records.resolve(case)['str']}`" for case in enum["enumerants"])
        rows.append(f"| {enum['className']} | {enum['summary']} | {cases} |")
    yield "\n".join(rows)


def passes_page(records: Records) -> Iterator[str]:
    yield records.notice()
    yield "# Passes"
    yield (
        "`qnn-opt` runs each of these by name, as in `qnn-opt model.mlir --qnn-fuse-quantization`."
        "\n[Architecture](architecture.md) shows how they make up the pipeline."
    )
    for record in records.instances("PassBase"):
        yield f"## {record['argument']}"
        yield f"{record['summary']}."
        yield description(record)
        yield "\n".join(
            f"- `{option['argument']}`: {option['description']}."
            + (
                f" Default: `{default}`."
                if (default := option["defaultValue"].strip('"').rpartition("::")[2].lower())
                else ""
            )
            for option in map(records.resolve, record["options"])
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a page is out of date")
    args = parser.parse_args()
    pages = {
        "docs/dialect.md": dialect_page(Records("dialect/qnn/QnnOps.td")),
        "docs/passes.md": passes_page(Records("lowering/Passes.td")),
    }
    stale = []
    for name, paragraphs in pages.items():
        path, text = ROOT / name, "\n\n".join(filter(None, paragraphs)) + "\n"
        if not args.check:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            stale.append(name)
            print(
                f"{name} is out of date; run tools/generate/{Path(__file__).name}", file=sys.stderr
            )
    return bool(stale)


if __name__ == "__main__":
    sys.exit(main())
