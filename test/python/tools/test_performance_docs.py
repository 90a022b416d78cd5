"""Stored benchmark runs, and the figures that are generated from them."""

import dataclasses
import importlib
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]


@pytest.fixture
def generator(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools" / "generate")
    return importlib.import_module("performance_docs")


@pytest.fixture
def manual(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "README.md", tmp_path)
    return tmp_path


def zoo_run(generator, speedups, **fields):
    rows = [
        {"model": model, "threads": n, "speedup": x, "ms": {"qnn": 1, "ort": x}, "error": {}}
        for model, x in zip(("resnet18_qdq", "resnet50_qdq"), speedups, strict=True)
        for n in (1, 2)
    ]
    run = generator.records.Record(
        benchmark="zoo", machine="New", qnn="9.0", command="compare.py", time="9999", rows=rows
    )
    return dataclasses.replace(run, facts={"oracle": "reference"}, **fields)


def test_a_run_replaces_only_that_of_its_own_kind_of_cpu(generator, tmp_path):
    first, second = zoo_run(generator, (1, 1)), zoo_run(generator, (2, 8))
    held = zoo_run(generator, (3, 3), held_to="AVX2")
    for run in (first, held, second):
        run.save(tmp_path)
    assert generator.records.load(tmp_path) == [second, held]


def test_a_new_run_outdates_the_page_the_headline_and_the_chart(generator, manual):
    assert generator.update(manual, generator.records.load(), write=False) == []
    runs = [zoo_run(generator, (2, 8)), *generator.records.load()]
    stale = generator.update(manual, runs, write=False)
    assert stale == ["README.md", "docs/performance.md", "docs/speed.svg"]
    assert (manual / "README.md").read_bytes() == (ROOT / "README.md").read_bytes()
    assert "**4.00×** on 2 threads (New, qnn 9.0)" in generator.tables.headline(runs)
    assert "New<br>qnn 9.0" in generator.tables.speed(runs)


def test_a_suite_with_a_failure_has_no_mean(generator):
    assert "mean" not in generator.tables.speedups(zoo_run(generator, (2, None)), 1)
