"""The output that each engine's error is measured from."""

from pathlib import Path

import numpy as np

import catalog
import engines
import measure


def _run_exact_ort(path: Path) -> np.ndarray | None:
    try:
        return engines.load_ort(path, engines.Settings(), exact=True)(catalog.load_feeds(path))
    except Exception as error:  # its exception types share no other base
        print(f"{path.stem}: errors need --reference, since ONNX Runtime says: {error}", flush=True)
        return None


def _evaluate_reference(path: Path) -> np.ndarray:
    import onnx
    from onnx.reference import ReferenceEvaluator
    from onnx.version_converter import convert_version

    model, feeds = onnx.load(path), catalog.load_feeds(path)
    if any(node.domain for node in model.graph.node):
        return engines.load_ort(path, engines.Settings(), exact=True)(feeds)
    if next(opset.version for opset in model.opset_import if not opset.domain) < 21:
        model = convert_version(model, 21)  # the evaluator lacks the older DequantizeLinear
    return np.asarray(next(iter(ReferenceEvaluator(model).run(None, feeds))))


def saved_reference(path: Path) -> Path:
    return path.with_suffix(".expected.npy")


def expected_output(path: Path, reference: bool) -> np.ndarray | None:
    """The first output of ONNX's slow reference evaluator, or of ONNX Runtime's exact mode."""
    if not reference:
        return measure.isolated(_run_exact_ort, path)
    if not saved_reference(path).exists():
        np.save(saved_reference(path), measure.isolated(_evaluate_reference, path))
    return np.asarray(np.load(saved_reference(path)))
