"""The scales that a TFLite file states for its tensors."""

from pathlib import Path

from qnn._frontends.declared import Declared
from qnn._frontends.tflite.reader import read_graph


def declared_in_tflite(content: bytes, path: Path) -> Declared:
    parameters = {
        tensor.name: (float(tensor.scales[0]), int(tensor.zero_points[0]))
        for tensor in read_graph(content, str(path)).tensors
        if tensor.scales.size == tensor.zero_points.size == 1
    }
    return Declared(parameters)
