"""Quantizes weights and activations to 8 bits, as QuantizeLinear and DequantizeLinear."""

import json
from collections.abc import Collection

from qnn._support.errors import QnnError
from qnn._tools.quantize.budget import Budget, Yardstick
from qnn._tools.quantize.calibration import Calibration, calibrate
from qnn._tools.quantize.graph import Graph
from qnn._tools.quantize.options import Options
from qnn._tools.quantize.placement import Placement, place
from qnn._tools.quantize.rewriting import quantized_graph
from qnn._tools.quantize.running import compile_graph
from qnn._tools.quantize.tables import find_lookups, with_narrow_tables
from qnn._tools.samples import Samples, Spool

_TABLES_SHARE = 0.5  # of an error budget


def quantize_to_qdq(
    original: Graph, excluded: Collection[str], samples: Samples | None, options: Options
) -> Graph:
    original.metadata["qnn.method"] = options.method
    lookups = find_lookups(original, excluded)
    graph = with_narrow_tables(original, lookups)
    placement = place(graph, options, excluded)
    if not placement.has_product and not lookups:
        raise QnnError(
            "there is nothing to quantize: the model has no embedding table, and no float32 Conv, "
            f"ConvTranspose, Gemm or MatMul{' with constant weights' * options.dynamic}"
            f"{' that is not excluded' * bool(excluded)}"
        )

    def calibration(graph: Graph, placement: Placement) -> Calibration:
        if samples is None or options.dynamic:
            return Calibration()
        return calibrate(graph, placement, samples, options)

    if samples is None or options.max_error is None:
        return quantized_graph(graph, placement, calibration(graph, placement), options)

    float_tables = []
    with Spool() as spool:
        yardstick = Yardstick(original, samples, spool)
        allowed = _TABLES_SHARE * options.max_error
        if lookups and placement.has_product and yardstick.error(compile_graph(graph)) > allowed:
            float_tables = [lookup.node.name for lookup in lookups]
            graph, excluded = original, {*excluded, *float_tables}
            placement = place(graph, options, excluded)
        budget = Budget(graph, excluded, calibration(graph, placement), yardstick, options)
        outcome = budget.meet(placement)
    outcome.graph.metadata["qnn.error"] = repr(outcome.error)
    outcome.graph.metadata["qnn.float_layers"] = json.dumps(float_tables + outcome.float_layers)
    return outcome.graph
