"""Compiles the quantizer's working graphs."""

from collections.abc import Sequence

import onnx

from qnn._api.compile import compile_model
from qnn._api.model import Model
from qnn._support.errors import QnnError
from qnn._tools.quantize.graph import Array, Graph
from qnn._tools.samples import Sample


def compile_graph(graph: Graph, outputs: Sequence[str] | None = None) -> Model:
    """Compile `graph`, or the part that computes `outputs`. Used once, it is not worth caching."""
    cut = graph.without_nodes()
    cut.nodes = graph.nodes
    if outputs is not None:
        cut.outputs = [onnx.ValueInfoProto(name=name) for name in outputs]
    return compile_model(cut.to_model(), cache=False)


def run_sample(model: Model, sample: Sample) -> dict[str, Array]:
    try:
        return model.run(sample.feeds)
    except QnnError as error:
        raise QnnError(f"the model does not run on {sample.label}: {error}") from None
