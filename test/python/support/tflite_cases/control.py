"""Cases for branches, loops, suppression and sizes that depend on data."""

from flatbuffers import flexbuffers

from support.tflite_cases import case
from support.tflite_cases.model import F32, I8, I32, I64, U8


def counting_loop(m, x, limit, body_of):
    """Applies `body_of(subgraph, count, x)` `limit` times. The limit is handed on untouched."""
    graphs = m.subgraph(), m.subgraph()
    (count, most, _), (turn, same, inner) = (
        (graph.input(I32, ()), graph.input(I32, ()), graph.input(x.dtype, x.shape))
        for graph in graphs
    )
    condition, body = graphs
    condition.op("LESS", [count, most], condition.tensor(bool))
    result = body_of(body, turn, inner)
    following = body.op("ADD", [turn, 1], body.tensor(I32), "Add")
    body.graph.outputs = [following.index, same.index, result.index]
    results = [m.tensor(I32), m.tensor(I32), m.tensor(x.dtype, shape=x.shape)]
    fields = {"condSubgraphIndex": condition.index, "bodySubgraphIndex": body.index}
    m.op("WHILE", [0, limit, x], results, "While", **fields)
    m.graph.outputs.remove(results[0].index)
    m.graph.outputs.remove(results[1].index)


def choice(m, condition, x, then, otherwise):
    branches = m.subgraph(), m.subgraph()
    for graph, build in zip(branches, (then, otherwise), strict=True):
        build(graph, graph.input(x.dtype, x.shape))
    fields = {"thenSubgraphIndex": branches[0].index, "elseSubgraphIndex": branches[1].index}
    return m.op("IF", [condition, x], m.tensor(x.dtype, shape=x.shape), "If", **fields)


def negated(m, x):
    return m.op("NEG", [x], m.tensor(F32, shape=x.shape))


def squared(m, x):
    return m.op("SQUARE", [x], m.tensor(F32, shape=x.shape))


@case("IF", (F32,))
def branch(m, kind, dtype):
    for value in (True, False):
        choice(m, m.input(bool, (1,), values=[value]), m.input(dtype, (5,)), negated, squared)


@case("WHILE", (F32,))
def loop(m, kind, dtype):
    def alternating(body, count, x):
        parity = body.op("FLOOR_MOD", [count, 2], body.tensor(I32))
        return choice(body, body.op("EQUAL", [parity, 1], body.tensor(bool)), x, negated, squared)

    def growing(body, count, x):
        length = body.op("RESHAPE", [count, [1]], body.tensor(I32, shape=(1,)))
        part = body.op("SLICE", [x, [0], length], body.tensor(dtype))
        return body.op("CONCATENATION", [part, x], body.tensor(dtype), "Concatenation")

    for limit, body_of in [(0, alternating), (4, alternating), (3, growing)]:
        counting_loop(m, m.input(dtype, (5,)), m.input(I32, (), values=limit), body_of)


@case("WHERE UNIQUE", (F32, I8))
def found(m, kind, dtype):
    values = m.rng.integers(-3, 4, (40,) if kind == "UNIQUE" else (3, 4, 5))
    x = m.input(dtype, values.shape, values=values)
    if kind == "WHERE":
        m.op(kind, [x], m.tensor(I64))
    else:
        m.op(kind, [x], [m.like(x), m.tensor(I32)], "Unique", idxOutType=m.schema.TensorType.INT32)


@case("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", (F32,))
def suppression(m, kind, dtype):
    """Whole coordinates, so that some overlaps equal the threshold. No box is empty."""
    boxes = m.input(dtype, (90, 4), values=m.rng.integers(0, 3, (90, 4)) * 2 + [0, 0, 1, 1])
    scores, is_v5 = m.input(dtype, (90,)), kind.endswith("5")
    for limit in (6, 100):
        inputs = [boxes, scores, limit, *(m.constant(x, F32) for x in [0.5, -1, 0][: 2 + is_v5])]
        m.op(kind, inputs, [m.tensor(t) for t in ([I32, F32, I32] if is_v5 else [I32, I32])])


@case("NON_MAX_SUPPRESSION_V5", (F32,))
def soft_suppression(m, kind, dtype):
    boxes, scores = m.input(dtype, (70, 4)), m.input(dtype, (70,))
    for limit, *options in [(9, 1, 0.1, 0.25), (80, 0.4, -0.5, 0.1), (3, 0.5, 1e9, 0.5)]:
        inputs = [boxes, scores, limit, *(m.constant(x, F32) for x in options)]
        m.op(kind, inputs, [m.tensor(t) for t in (I32, F32, I32)])


@case("TFLite_Detection_PostProcess", (F32, U8))
def ssd_tail(m, kind, dtype):
    """The oracle leaves spare results of its fast form unwritten, so that has none here."""
    offsets, scores = m.input(dtype, (1, 200, 4)), m.input(dtype, (1, 200, 5))
    anchors = m.rng.uniform(0.2, 0.6, (200, 4))
    anchors = m.constant(anchors if dtype == F32 else anchors * 255, dtype, 1 / 255, 0)
    options = {"nms_iou_threshold": 0.4, "nms_score_threshold": 0.5, "num_classes": 4}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 6.0}
    options |= {"max_detections": 10, "max_classes_per_detection": 1}
    for more in [
        {},
        {"num_classes": 5, "max_classes_per_detection": 2 if dtype == F32 else 1},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "detections_per_class": 2},
    ]:
        results = [m.tensor(F32) for _ in range(4)]
        m.custom(kind, [offsets, scores, anchors], results, flexbuffers.Dumps(options | more))
