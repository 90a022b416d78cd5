#!/usr/bin/env python3
"""Time qnn's quantized models beside ONNX Runtime's quantized ones and the float originals.

Exits with 1 unless each is at least as fast as ONNX Runtime's quantized model is in qnn, and
twice as fast as the float model is in ONNX Runtime.
"""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

import onnx

import catalog
import engines
import measure
import qnn
import report
import samples

MODELS = ["resnet18_float", "resnet50_float", "mobilenetv2_float", "densenet121_float"]
ROUND_SECONDS = 0.15


def quantized(path: Path, folder: Path) -> Path:
    result = folder / f"{path.stem.removesuffix('_float')}_minmax.onnx"
    if not result.exists():
        onnx.save(qnn.quantize(path, samples.photos()), result)
    return result


def milliseconds(path: Path, folder: Path, rounds: int) -> list[float]:
    """One thread each, taking turns, so that drift in the machine's speed hits all alike."""
    feeds = catalog.load_feeds(path)
    settings = engines.Settings(shapes=engines.shapes_of(feeds))
    runners = [
        engines.load_qnn(quantized(path, folder), settings),
        engines.load_qnn(path.with_stem(path.stem.replace("_float", "_qdq")), settings),
        engines.load_ort(path, settings),
    ]
    times = [
        [measure.median_ms(partial(run, feeds), ROUND_SECONDS, least=3) for run in runners]
        for _ in range(rounds)
    ]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    catalog.add_arguments(parser, " ".join(MODELS))
    parser.set_defaults(models=MODELS)
    parser.add_argument(
        "--reuse",
        type=Path,
        metavar="DIR",
        help="where quantize_accuracy.py --keep saved its models",
    )
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, measure.empty_cache():
        folder = args.reuse or Path(scratch)
        results = {p.stem: milliseconds(p, folder, args.rounds) for p in catalog.locate(args)}

    def cell(theirs: float, ours: float) -> str:
        return f"{report.figure(theirs)} ({report.ratio(theirs / ours)})"

    header = ["Model", "`qnn quantize`, in qnn", "`_qdq`, in qnn", "Float, in ONNX Runtime"]
    rows = [
        [f"`{name}`", report.figure(ours), cell(peer, ours), cell(original, ours)]
        for name, (ours, peer, original) in results.items()
    ]
    provenance = report.provenance(["qnn", "ort"], "quantize_speed.py")
    text = f"Milliseconds on one thread:\n\n{report.table(header, rows)}\n\n{provenance}"
    print(text)
    return int(any(ours > min(peer, original / 2) for ours, peer, original in results.values()))


if __name__ == "__main__":
    raise SystemExit(main())
