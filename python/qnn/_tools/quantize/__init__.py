"""Turns a float ONNX model into a standard one with 8-bit or 4-bit weights."""

import functools
from typing import Any

import onnx

from qnn._frontends.formats import Source
from qnn._support.errors import QnnError
from qnn._support.files import StrPath, check_path
from qnn._support.float_modes import default_float_modes
from qnn._tools.quantize import folding, saving
from qnn._tools.quantize.blocks import quantize_in_blocks
from qnn._tools.quantize.graph import Graph
from qnn._tools.quantize.loading import load_graph
from qnn._tools.quantize.options import Options, parse_options, suggestion
from qnn._tools.quantize.qdq import quantize_to_qdq
from qnn._tools.quantize.running import keeps_rows_apart
from qnn._tools.samples import Data, Preparation, Samples, Spool, is_decoder

__all__ = ["quantize"]


@default_float_modes()
def quantize(
    source: Source,
    calibration: Data | None = None,
    method: str | None = None,
    *,
    output: StrPath | None = None,
    **options: Any,
) -> onnx.ModelProto:
    """Quantize a float ONNX model, or the one in a model's folder. The source is not changed.

    `calibration` is an iterable of samples, a data reader or loader, or the path of arrays, images,
    text or a folder of them. `output` is a file to write too, or for a folder the new folder.

    Options, with their defaults:
        bits=8: or 4, for weights in blocks, which is the default for a decoder's folder.
        rounding="compensated": let the weights' errors cancel, or round each to "nearest".
        exclude=(), exclude_types=(): names and operator types of nodes to leave in float.
        max_error=None: the largest distance from the float model's outputs on the calibration
            data. The most sensitive layers stay in float, or at 4 bits get 8, until it is met.

    For 8 bits:
        method="minmax": or "percentile", "entropy", "mse", or "dynamic", which needs no data.
        activations="uint8": or "int8".
        weights="uint8": or "int8", or "int7".
        per_channel=True: one weight scale for each output channel.
        bias_correction=True: adjust biases for the mean error of the rounded weights.
        percentile=99.999: the share of values kept at each end by the "percentile" method.
        fuse=True: False also rounds between the elementwise steps that follow a convolution.

    For 4 bits:
        block_size=32: how many weights share a scale.
        zero_points=False: True gives each block a zero point too.
        max_size=None: the bytes that the model may take. The most sensitive layers get 8 bits.

    For images: resize, crop, mean, std, rescale, bgr, or the path of a preprocessor. For text: the
    path of a tokenizer. Both files are also found beside the model.
    """
    folder = saving.ModelFolder.at(source)
    model_source = folder.model if folder else source
    if output is not None:
        output = check_path(output, "a file or folder to write")
        saving.check_destination(output, model_source, folder, calibration)
    graph, inputs = load_graph(model_source)
    settings = parse_options(
        options | {"method": method}, 4 if folder and is_decoder(inputs) else 8
    )
    _require_samples(calibration, settings)
    excluded = _excluded_nodes(graph, settings)
    folding.fold_constants(graph)
    folding.fold_gemm_factors(graph)
    folding.fold_batch_norms(graph, excluded)

    with Spool() as spool:
        samples = None
        if calibration is not None and (settings.has_budget or not settings.dynamic):
            is_batch = functools.partial(keeps_rows_apart, graph)
            preparation = Preparation.of(model_source, options)
            samples = Samples(calibration, inputs, preparation, is_batch=is_batch)
            if settings.has_budget:
                samples.make_repeatable(spool)
        if settings.bits == 4:
            model = quantize_in_blocks(graph, inputs, excluded, samples, settings).to_model()
        else:
            model = quantize_to_qdq(graph, excluded, samples, settings).to_model()
    if output is not None:
        saving.save(model, output, folder)
    return model


def _require_samples(calibration: Data | None, options: Options) -> None:
    if calibration is not None:
        return
    if options.bits == 8 and not options.dynamic:
        raise QnnError(
            f"the method {options.method!r} needs calibration samples; give some, or use 'dynamic'"
        )
    if options.has_budget:
        budget = "max_error" if options.max_error else "max_size"
        raise QnnError(f"{budget} needs calibration samples to measure the error on")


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
