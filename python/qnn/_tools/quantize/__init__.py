"""Turns a float ONNX model into a standard QDQ one."""

import json
from typing import Any

import onnx

from qnn._frontends.formats import Source
from qnn._support.errors import QnnError
from qnn._tools.quantize import folding
from qnn._tools.quantize.budget import Budget
from qnn._tools.quantize.calibration import Calibration, calibrate
from qnn._tools.quantize.graph import Graph
from qnn._tools.quantize.loading import load_graph
from qnn._tools.quantize.options import Options, parse_options, suggestion
from qnn._tools.quantize.placement import place
from qnn._tools.quantize.rewriting import quantized_graph
from qnn._tools.samples import Data, Samples, Spool

__all__ = ["quantize"]


def quantize(
    source: Source, calibration: Data | None = None, method: str = "minmax", **options: Any
) -> onnx.ModelProto:
    """Quantize a float ONNX model to 8 bits. The source is not changed.

    `calibration` is an iterable of feeds, an `.npz` file, or a folder of `.npy` or `.npz` files.
    `method` is "minmax", "percentile", "entropy", "mse", or "dynamic", which needs no data.

    Options, with their defaults:
        activations="uint8": or "int8".
        per_channel=True: one weight scale for each output channel.
        bias_correction=True: adjust biases for the mean error of the rounded weights.
        rounding="compensated": let a window's weight errors cancel, or round each to "nearest".
        percentile=99.999: the share of values kept at each end by the "percentile" method.
        fuse=True: False also rounds between the elementwise steps that follow a convolution.
        exclude=(), exclude_types=(): names and operator types of nodes to leave in float.
        max_error=None: the largest relative L2 distance from the float model's outputs on the
            calibration data. The most sensitive layers are left in float until it is met.
    """
    settings = parse_options(method, options)
    needs_data = not settings.dynamic or settings.max_error is not None
    if needs_data and calibration is None:
        raise QnnError(
            "max_error needs calibration samples to measure the error on"
            if settings.dynamic
            else f"the method {method!r} needs calibration samples; give some, or use 'dynamic'"
        )
    graph, inputs = load_graph(source)
    excluded = _excluded_nodes(graph, settings)
    folding.fold_constants(graph)
    folding.fold_gemm_factors(graph)
    folding.fold_batch_norms(graph, excluded)
    placement = place(graph, settings, excluded)
    if not placement.has_product:
        raise QnnError(
            "there is nothing to quantize: the model has no float32 Conv, ConvTranspose, Gemm or "
            f"MatMul{' with constant weights' * settings.dynamic}"
            f"{' that is not excluded' * bool(excluded)}"
        )
    graph.metadata["qnn.method"] = method
    if calibration is None or not needs_data:
        return quantized_graph(graph, placement, Calibration(), settings).to_model()

    samples = Samples(calibration, inputs)
    with Spool() as spool:
        if settings.max_error is not None:
            samples.make_repeatable(spool)
        found = (
            Calibration() if settings.dynamic else calibrate(graph, placement, samples, settings)
        )
        if settings.max_error is None:
            return quantized_graph(graph, placement, found, settings).to_model()
        outcome = Budget(graph, excluded, found, samples, settings).meet(placement)
    outcome.graph.metadata["qnn.error"] = repr(outcome.error)
    outcome.graph.metadata["qnn.float_layers"] = json.dumps(outcome.float_layers)
    return outcome.graph.to_model()


def _excluded_nodes(graph: Graph, options: Options) -> set[str]:
    names, types = {node.name for node in graph.nodes}, {node.op_type for node in graph.nodes}
    for name in options.exclude:
        if name not in names:
            raise QnnError(f"cannot exclude {name!r}: no such node{suggestion(name, names)}")
    for name in options.exclude_types:
        if name not in types and not onnx.defs.has(name):
            raise QnnError(f"cannot exclude {name!r}: no such operator{suggestion(name, types)}")
    by_type = (node.name for node in graph.nodes if node.op_type in options.exclude_types)
    return {*options.exclude, *by_type}
