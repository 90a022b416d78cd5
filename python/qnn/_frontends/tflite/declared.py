"""The scales that a TFLite file states for its tensors."""

from pathlib import Path

from qnn._frontends.declared import Declared
from qnn._frontends.tflite.reader import read_model


def declared_in_tflite(content: bytes, path: Path) -> Declared:
    model = read_model(content, str(path))
    entry = model.signature(None)
    tensors = model.graphs[entry.graph].tensors
    named = {tensor.name: tensor for tensor in tensors}
    named |= {name: tensors[index] for name, index in (entry.inputs | entry.outputs).items()}
    parameters = {
        name: (float(tensor.scales[0]), int(tensor.zero_points[0]))
        for name, tensor in named.items()
        if tensor.scales.size == tensor.zero_points.size == 1
    }
    return Declared(parameters)
