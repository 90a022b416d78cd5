"""Weights that have a scale for each block of a row."""

from qnn._frontends import graph as g
from qnn._frontends.graph.dtypes import I2, I4
from qnn._frontends.tflite.node import Value
from qnn._support.errors import QnnError

_CODES: dict[str, g.DType] = {"INT2": I2, "INT4": I4, "INT8": g.I8}


def dequantize_blocks(weights: Value, rows: g.Tensor | None = None) -> g.Tensor:
    """The real values of all the weights, or of some `rows`."""
    info, codes, scales = weights.info, weights.tensor, weights.block_scales
    assert info.blocks is not None and scales is not None
    size = info.blocks.size
    if info.type_name not in _CODES or info.blocks.zero_points >= 0 or codes.rank != 2:
        raise QnnError(
            f"tensor {info.name!r} has scales per block, which need a matrix of signed codes "
            "without zero points; quantize the model symmetrically"
        )
    if size < 1 or scales.size * size != codes.size or info.shape[1] % size:
        raise QnnError(f"the scales {scales} do not fit blocks of {size} in {info.name!r}")
    codes = codes.cast(_CODES[info.type_name])
    scales = scales.cast(g.F32).reshape([info.shape[0], info.shape[1] // size])
    if rows is not None:
        codes, scales = g.gather(codes, rows), g.gather(scales, rows)
    return g.dequantize(codes, scales, axis=1, block_size=size)
