"""Cases for the operators of indices, logic, volumes and stored forms of weights."""

import numpy as np
from flatbuffers import flexbuffers

from support.tflite_cases import case
from support.tflite_cases.model import F32, I8, I16, I32, I64, RELU, SAME, U8, VALID

COMPLEX = np.dtype("complex64")


@case("FLOOR_DIV FLOOR_MOD", (F32, I32, I8))
@case("BITWISE_XOR RIGHT_SHIFT", (I32, U8))
def of_two_integers(m, kind, dtype):
    y = m.input(dtype, (8,), values=np.array([-7, -2, -1, 1, 3, 5, 9, 40]))
    x = m.input(dtype, (60, 1), values=np.arange(-30, 30) * (0.5 if dtype == F32 else 3))
    m.op(kind, [x, y], m.tensor(dtype))


@case("ADD_N ATAN2", (F32,))
def of_equal_shapes(m, kind, dtype):
    operands = [m.input(dtype, (7, 41)) for _ in range(3 if kind == "ADD_N" else 2)]
    m.op(kind, operands, m.tensor(dtype))


@case("LOGICAL_AND LOGICAL_OR LOGICAL_NOT REDUCE_ANY REDUCE_ALL", (np.dtype(bool),))
def logic(m, kind, dtype):
    x = m.input(dtype, (30, 2))
    if kind.startswith("REDUCE"):
        m.op(kind, [x, [1]], m.tensor(dtype), "Reducer")
    else:
        m.op(kind, [x] if kind == "LOGICAL_NOT" else [x, m.input(dtype, (30, 1))], m.tensor(dtype))


@case("RANK ZEROS_LIKE", (F32,))
def of_a_shape(m, kind, dtype):
    m.op(kind, [m.input(dtype, (2, 3, 5))], m.tensor(I32 if kind == "RANK" else dtype))


@case("BROADCAST_ARGS", (I32,))
def broadcast_shapes(m, kind, dtype):
    m.op(kind, [[3, 1, 5], [4, 1]], m.tensor(dtype))


@case("RANGE", (F32, I32, I64))
def ranges(m, kind, dtype):
    for ends in [(2, 17, 3), (5, -4, -2), (0.1, 90, 0.3) if dtype == F32 else (0, 9, 1)]:
        m.op(kind, [m.constant(end, dtype) for end in ends], m.tensor(dtype))


@case("ONE_HOT", (F32, I8))
def one_hot(m, kind, dtype):
    indices = m.input(I32, (2, 3), values=[0, 4, -1, 2, 5, 1])
    for axis in (-1, 0, 1):
        inputs = [indices, 5, m.constant(7, dtype), m.constant(-2, dtype)]
        m.op(kind, inputs, m.tensor(dtype), "OneHot", axis=axis)


@case("MATRIX_SET_DIAG", (F32,))
def set_diagonal(m, kind, dtype):
    for shape in [(2, 3, 5), (2, 5, 3)]:
        m.op(kind, [m.input(dtype, shape), m.input(dtype, (2, 3))], m.tensor(dtype))


@case("DILATE", (F32,))
def dilate(m, kind, dtype):
    m.op(kind, [m.input(dtype, (2, 3, 4)), [1, 3, 2], m.constant(9, dtype)], m.tensor(dtype))


@case("CUMSUM", (F32, I32))
def running_sums(m, kind, dtype):
    x = m.input(dtype, (3, 7, 4))
    for axis, exclusive, reverse in [(-1, False, False), (1, True, False), (0, True, True)]:
        m.op(kind, [x, axis], m.tensor(dtype), "Cumsum", exclusive=exclusive, reverse=reverse)


@case("TOPK_V2", (F32, I8, I32))
def top_k(m, kind, dtype):
    x = m.input(dtype, (3, 2, 19), values=m.rng.integers(-4, 5, (3, 2, 19)))  # many ties
    for count in (1, 7):
        m.op(kind, [x, count], [m.like(x), m.tensor(I32)])


@case("SCATTER_ND SPARSE_TO_DENSE", (F32, I32))
def scatter(m, kind, dtype):
    indices = m.input(I32, (3, 2), values=[[0, 1], [2, 3], [0, 1] if kind[1] == "C" else [3, 0]])
    if kind == "SCATTER_ND":
        m.op(kind, [indices, m.input(dtype, (3, 2)), [4, 5, 2]], m.tensor(dtype))
    else:
        for values in (m.input(dtype, (3,)), m.constant(5, dtype)):
            inputs = [indices, [4, 5], values, m.constant(-1, dtype)]
            m.op(kind, inputs, m.tensor(dtype), "SparseToDense")


@case("SEGMENT_SUM", (F32,))
@case(" ".join(f"UNSORTED_SEGMENT_{name}" for name in ("SUM", "PROD", "MAX", "MIN")), (F32,))
def segments(m, kind, dtype):
    x = m.input(dtype, (5, 3))
    if kind == "SEGMENT_SUM":
        m.op(kind, [x, [0, 0, 1, 2, 2]], m.tensor(dtype))
    else:
        m.op(kind, [x, m.input(I32, (5,), values=[3, 0, -1, 3, 1]), [5]], m.tensor(dtype))


@case("DYNAMIC_UPDATE_SLICE", (F32,))
def update_slice(m, kind, dtype):
    x = m.input(dtype, (2, 6, 4))
    for shape, starts in [((2, 2, 4), [0, 3, 0]), ((1, 3, 2), [1, 5, -1])]:
        m.op(kind, [x, m.input(dtype, shape), m.input(I32, (3,), values=starts)], m.like(x))


@case("SLICE", (F32,))
def slice_from_data(m, kind, dtype):
    x = m.input(dtype, (5, 6, 4))
    m.op(kind, [x, m.input(I32, (3,), values=[2, 1, 0]), [3, 2, 4]], m.like(x))


@case("BUCKETIZE", (F32, I32))
def bucketize(m, kind, dtype):
    x = m.input(dtype, (12,), values=np.arange(-6, 6))
    m.op(kind, [x], m.tensor(I32), "Bucketize", boundaries=[-3, 0.5, 2, 2, 4])


@case("BITCAST", (I32,))
def reinterpret(m, kind, dtype):
    parts = m.op(kind, [m.input(dtype, (3, 5))], m.tensor(U8))
    m.op(kind, [parts], m.tensor(dtype))
    m.op(kind, [m.input(I8, (9, 2))], m.tensor(I16))
    m.graph.outputs.append(parts.index)


@case("FAKE_QUANT", (F32,))
def fake_quantize(m, kind, dtype):
    m.op(kind, [m.every_value(dtype)], m.tensor(dtype), "FakeQuant", min=-2.1, max=5, numBits=5)


@case("LOCAL_RESPONSE_NORMALIZATION", (F32,))
def local_response(m, kind, dtype):
    """Over all channels, as the reference kernel alone leaves out the last cell of a window."""
    fields = {"radius": 7, "bias": 2, "alpha": 0.1, "beta": 0.75}
    x = m.input(dtype, (2, 3, 3, 7))
    m.op(kind, [x], m.tensor(dtype), "LocalResponseNormalization", **fields)


@case("CONV_3D CONV_3D_TRANSPOSE", (F32,))
def volume(m, kind, dtype):
    for padding, strides, dilation, sizes in [
        (SAME, (2, 1, 2), 2, (6, 4, 9)),
        (VALID, (1, 2, 1), 1, (4, 9, 7)),
    ]:
        x, w = m.input(dtype, (2, 3, 4, 5, 3)), m.weights(dtype, (2, 3, 3, 3, 3))
        inputs = [x, w] if kind == "CONV_3D" else [[2, *sizes, 3], w, x]
        fields = dict(zip(("strideD", "strideH", "strideW"), strides, strict=True))
        fields |= {"padding": padding, "dilationHFactor": dilation, "fusedActivationFunction": RELU}
        m.op(kind, [*inputs, m.bias(x, w, 3)], m.tensor(dtype), "Conv3D", **fields)


@case("REAL IMAG COMPLEX_ABS", (F32,))
def complex_parts(m, kind, dtype):
    stored = m.constant(m.random(F32, (3, 4)) + 1j * m.random(F32, (3, 4)), COMPLEX)
    given = m.op("CAST", [m.input(dtype, (2, 4))], m.tensor(COMPLEX))
    m.op(kind, [m.op("RESHAPE", [stored, [4, 3]], m.tensor(COMPLEX))], m.tensor(dtype))
    m.op("CAST", [given], m.tensor(dtype))


@case("RFFT2D", (F32,))
def fourier(m, kind, dtype):
    for shape, lengths in [((3, 1, 400), (1, 512)), ((2, 5, 20), (8, 16)), ((6, 3), (4, 4))]:
        spectrum = m.op(kind, [m.input(dtype, shape), lengths], m.tensor(COMPLEX))
        for part in ("REAL", "IMAG"):
            m.op(part, [spectrum], m.tensor(dtype))


def sparse(m, dense, block, scale=None):
    """Rows of blocks, of which only those that are not zero are stored."""
    (rows, columns), schema = dense.shape, m.schema
    blocks = dense.reshape(rows, columns // block, block)
    is_kept = blocks.any(axis=2)
    x = m.tensor(dense.dtype, scale, 0, dense.shape, blocks[is_kept])
    levels = [schema.DimensionMetadataT() for _ in range(3 if block > 1 else 2)]
    levels[0].denseSize, levels[-1].denseSize = rows, block
    levels[1].format = schema.DimensionType.SPARSE_CSR
    levels[1].arraySegmentsType = schema.SparseIndexVector.Int32Vector
    levels[1].arrayIndicesType = schema.SparseIndexVector.Uint8Vector
    levels[1].arraySegments, levels[1].arrayIndices = schema.Int32VectorT(), schema.Uint8VectorT()
    levels[1].arraySegments.values = [0, *is_kept.sum(axis=1).cumsum().tolist()]
    levels[1].arrayIndices.values = is_kept.nonzero()[1].tolist()
    layout = m.graph.tensors[x.index].sparsity = schema.SparsityParametersT()
    layout.traversalOrder, layout.dimMetadata = list(range(len(levels))), levels
    layout.blockMap = [1] if block > 1 else []
    return x


@case("DENSIFY", (F32, I8))
def densify(m, kind, dtype):
    for block in (1, 4, 16):
        dense = m.random(dtype, (8, 64)) * m.random(bool, (8, 64 // block)).repeat(block, axis=1)
        weights = sparse(m, dense, block, 0.01)
        m.op(kind, [weights], m.like(weights))
    x = m.input(dtype, (40, 64))
    if dtype == I8:  # a layer may also read sparse weights itself
        inputs = [x, weights, m.bias(x, weights, 8)]
        m.op("FULLY_CONNECTED", inputs, m.tensor(dtype, 0.3), "FullyConnected")
        m.codes[-1].version = 8


@case("STABLEHLO_COMPOSITE", (F32,))
def composite(m, kind, dtype):
    body, shape = m.subgraph(), (3, 4)
    operands = [body.input(dtype, shape), body.input(dtype, shape)]
    body.op("SUB", operands, body.tensor(dtype, shape=shape), "Sub")
    x, y = m.input(dtype, shape), m.input(dtype, shape)
    for inputs in ([x, y], [y, x]):
        fields = {"name": "difference", "decompositionSubgraphIndex": body.index}
        fields["compositeAttributes"] = list(flexbuffers.Dumps({}))
        m.op(kind, inputs, m.tensor(dtype, shape=shape), "StableHLOComposite", **fields)
