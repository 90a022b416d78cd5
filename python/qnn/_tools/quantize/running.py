"""Compiles the quantizer's working graphs."""

from collections.abc import Sequence

import numpy as np
import onnx

from qnn._api.compile import compile_model
from qnn._api.model import Model
from qnn._support.errors import QnnError
from qnn._tools.quantize.graph import Array, Graph
from qnn._tools.samples import Feeds, Sample


def compile_graph(
    graph: Graph, outputs: Sequence[str] | None = None, threads: int | None = None
) -> Model:
    """Compile `graph`, or the part that computes `outputs`. Used once, it is not worth caching."""
    cut = graph.without_nodes()
    cut.nodes = graph.nodes
    if outputs is not None:
        cut.outputs = [onnx.ValueInfoProto(name=name) for name in outputs]
    return compile_model(cut.to_model(), threads=threads, cache=False)


def run_sample(model: Model, sample: Sample) -> dict[str, Array]:
    try:
        return model.run(sample.feeds)
    except QnnError as error:
        raise QnnError(f"the model does not run on {sample.label}: {error}") from None


def keeps_rows_apart(graph: Graph, two_rows: Feeds) -> bool:
    """Whether the first axis is a batch, and not time, say: each row gives alone what it gave."""
    model = compile_graph(graph)
    try:
        together = model.run(two_rows)
        apart = [model.run({n: x[i : i + 1] for n, x in two_rows.items()}) for i in (0, 1)]
        return all(
            np.array_equal(np.concatenate([outputs[name] for outputs in apart]), value)
            for name, value in together.items()
        )
    except (QnnError, ValueError):  # one row does not run, or its results are no rows
        return False
