"""ONNX's node tests, and the table of those that are known to fail."""

import functools
import re
import tomllib
import warnings
from dataclasses import dataclass
from pathlib import Path

from onnx.backend.test.loader import load_model_tests

QUANTIZATION = re.compile("quantizelinear|qlinear|convinteger|matmulinteger")


@dataclass(frozen=True)
class Failure:
    is_refusal: bool
    reason: str
    patterns: tuple[str, ...]


@functools.cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they overflow and divide by zero on purpose
        return {
            case.name: case for case in sorted(load_model_tests(kind="node"), key=lambda c: c.name)
        }


@functools.cache
def failures():
    table = tomllib.loads(Path(__file__).with_name("node_test_failures.toml").read_text())
    return [
        Failure(kind == "refused", row["reason"], tuple(row["tests"]))
        for kind, rows in table.items()
        for row in rows
    ]


def matches(pattern, name):
    return re.fullmatch(f"test_(?:{pattern})(_expanded(_ver\\d+)?)?", name) is not None


def known_failure(name):
    return next((f for f in failures() if any(matches(p, name) for p in f.patterns)), None)
