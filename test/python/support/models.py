"""Small ONNX models whose right answers numpy gives exactly."""

import numpy as np

from support.onnx_text import codes, model

POSITIONS, VOCABULARY = 32, 5
WORDS = np.arange(VOCABULARY * 4, dtype=np.float32).reshape(VOCABULARY, 4)
PLACES = 100 * np.arange(POSITIONS * 4, dtype=np.float32).reshape(POSITIONS, 4)


def weights(width=64, seed=0):
    return codes(np.int8, width, width, seed=seed)


def dense(width=64, seed=0, shape=None):
    """y = x @ weights. An empty `shape` leaves x without one, which forces specialization."""
    shape = f"[batch, {width}]" if shape is None else shape
    proto = model(
        f"(uint8{shape} x) => (int32{shape} y) {{ y = MatMulInteger(x, w) }}",
        w=weights(width, seed),
    )
    if not shape:
        for value in (*proto.graph.input, *proto.graph.output):
            value.type.tensor_type.ClearField("shape")
    return proto


def dense_feeds(*batch, width=64, seed=0):
    return {"x": codes(np.uint8, *batch, width, seed=seed)}


def check_dense(compiled, *batch, width=64, seed=0):
    feeds = dense_feeds(*(batch or (3,)), width=width)
    expected = feeds["x"].astype(np.int32) @ weights(width, seed).astype(np.int32)
    np.testing.assert_array_equal(compiled.run(feeds)["y"], expected, strict=True)


def embedding():
    """Looks tokens up and adds a position table, which limits the length."""
    return model(
        """(int64[batch, length] ids, float[batch, length, 1] mask)
            => (float[batch, length, 4] y, int64[2] size) {
          size = Shape(ids)
          end = Slice(size, one, two)
          places = Slice(table, zero, end)
          [lookup] vectors = Gather(words, ids)
          sum = Add(vectors, places)
          y = Mul(sum, mask)
        }""",
        words=WORDS,
        table=PLACES,
        zero=[0],
        one=[1],
        two=[2],
    )


def embedding_feeds(batch=2, length=3):
    ids = np.arange(batch * length).reshape(batch, length) % VOCABULARY
    return {"ids": ids, "mask": np.ones((batch, length, 1), np.float32)}


def embedded(feeds):
    ids = np.asarray(feeds["ids"])
    return (WORDS[ids] + PLACES[: ids.shape[1]]) * feeds["mask"]


def biased():
    """y = x + bias, where the initializer `bias` is also an input."""
    return model(
        "(float[n, 2] x, float[2] bias) => (float[n, 2] y) { y = Add(x, bias) }", bias=[10.0, 20.0]
    )


def reshaped():
    """The value of `shape` decides the output's, and which sizes are ones that broadcast."""
    return model("""(float[6] x, int64[2] shape) => (float[?, ?] y) {
        ones = Sign(shape)
        zero = ConstantOfShape(ones)
        matrix = Reshape(x, shape)
        y = Add(matrix, zero)
    }""")
