"""Writes the models in this folder with MXNet 1.9.1 itself, which needs numpy==1.23.5.

Each model is NAME-symbol.json, NAME-0000.params, and NAME.npz with its inputs as `in:NAME`, MXNet's
outputs as `out:NAME` and, for a quantized network, the float network's as `float:INDEX`. Weights
and inputs are seeded random numbers. Run it on a CPU with VNNI: without it, MXNet's int8 kernels
are inexact.
"""

import json
import logging
import os
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet import sym
from mxnet.contrib.quantization import quantize_model

FOLDER = Path(__file__).parent
rng = np.random.default_rng(0)


def normal(*shape):
    return mx.nd.array(rng.normal(size=shape))


def random_parameters(symbol, feeds):
    arguments, _, statistics = symbol.infer_shape(**{k: v.shape for k, v in feeds.items()})

    def values(name, shape):
        if name.endswith(("_var", "_gamma")):
            return mx.nd.array(rng.uniform(0.5, 1.5, shape))
        return normal(*shape) * (1.5 / np.prod(shape[1:]) ** 0.5 if len(shape) > 1 else 0.3)

    arguments = zip(symbol.list_arguments(), arguments, strict=True)
    statistics = zip(symbol.list_auxiliary_states(), statistics, strict=True)
    return (
        {n: values(n, s) for n, s in arguments if n not in feeds and not n.endswith("_label")},
        {n: values(n, s) for n, s in statistics},
    )


def run(symbol, arguments, statistics, feeds):
    shapes = symbol.infer_shape(**{k: v.shape for k, v in feeds.items()})[0]
    names = zip(symbol.list_arguments(), shapes, strict=True)
    labels = {name: mx.nd.zeros(shape) for name, shape in names if name.endswith("_label")}
    executor = symbol.bind(mx.cpu(), {**arguments, **feeds, **labels}, aux_states=statistics)
    return [y.asnumpy() for y in executor.forward()]


def save(name, symbol, arguments, statistics, feeds, floats=()):
    outputs = run(symbol, arguments, statistics, feeds)
    text = json.dumps(json.loads(symbol.tojson()), separators=(",", ":"))
    (FOLDER / f"{name}-symbol.json").write_text(text + "\n")
    arrays = {f"arg:{k}": v for k, v in arguments.items()}
    arrays |= {f"aux:{k}": v for k, v in statistics.items()}
    mx.nd.save(str(FOLDER / f"{name}-0000.params"), arrays)
    np.savez_compressed(
        FOLDER / name,
        **{f"in:{k}": v.asnumpy() for k, v in feeds.items()},
        **{f"out:{k}": v for k, v in zip(symbol.list_outputs(), outputs, strict=True)},
        **{f"float:{k}": v for k, v in enumerate(floats)},
    )


def save_quantized(name, symbol, data, calibrate=True, fuse=True, **options):
    feeds = {"data": data}
    parameters = random_parameters(symbol, feeds)
    floats = run(symbol, *parameters, feeds)
    symbol = symbol.get_backend_symbol("MKLDNN_QUANTIZE") if fuse else symbol
    symbol, *parameters = quantize_model(
        symbol,
        *parameters,
        label_names=None,
        calib_mode="naive" if calibrate else "none",
        calib_data=mx.io.NDArrayIter(data, batch_size=len(data)),
        quantized_dtype="auto",
        logger=logging,
        **options,
    )
    symbol = symbol.get_backend_symbol("MKLDNN_QUANTIZE") if fuse else symbol
    save(name, symbol, *parameters, feeds, floats)


def conv(x, channels, size, norm=True, **options):
    x = sym.Convolution(x, num_filter=channels, kernel=(size, size), no_bias=norm, **options)
    return sym.BatchNorm(x, fix_gamma=False) if norm else x


def relu(x):
    return sym.Activation(x, act_type="relu")


def mobile_network(relu6=True):
    x = conv(sym.var("data"), 8, 3, stride=(2, 2), pad=(1, 1))
    x = sym.clip(x, 0, 6) if relu6 else relu(x)
    shortcut = conv(x, 8, 1)
    x = sym.LeakyReLU(conv(shortcut, 8, 3, pad=(2, 2), dilate=(2, 2), num_group=8), slope=0.1)
    x = conv(x, 8, 1, norm=False) + shortcut
    x = sym.concat(x, relu(conv(x, 4, 1)))
    x = sym.Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="avg")
    x = relu(sym.FullyConnected(sym.flatten(x), num_hidden=12))
    return sym.FullyConnected(x, num_hidden=10, no_bias=True)


def residual_network():
    """A block with a projection, whose shortcut is signed, and then a pre-activation one."""
    x = relu(conv(sym.var("data"), 8, 3, pad=(1, 1)))
    x = relu(conv(relu(conv(x, 8, 1)), 8, 3, pad=(1, 1)) + conv(x, 8, 1))
    x = sym.BatchNorm(x, fix_gamma=False)
    x = x + conv(relu(sym.BatchNorm(x, fix_gamma=False)), 8, 1, norm=False)
    x = sym.Pooling(x, kernel=(3, 3), stride=(2, 2), pool_type="max", pooling_convention="full")
    return conv(x, 4, 1, norm=False)


def unsigned_shortcut_network():
    x = relu(conv(sym.var("data"), 8, 3))
    return conv(x, 8, 1) + x


def clipped_network():
    return sym.clip(conv(sym.var("data"), 8, 3), 0, 2)


def unfused_network():
    x = sym.var("data")
    return sym.Group([conv(x, 6, 3, norm=False), sym.FullyConnected(x, num_hidden=7)])


def quantized_operators():
    """Each output is one operator away from the quantized inputs."""
    contrib, data = sym.contrib, sym.var("data")
    signed = contrib.quantize_v2(data)
    narrow = contrib.quantize_v2(data * -0.5, min_calib_range=-1.1, max_calib_range=0.9)
    unsigned = contrib.quantize_v2(
        data * data, min_calib_range=0, max_calib_range=5, out_type="auto"
    )
    calibrated = {"min_calib_range": -4, "max_calib_range": 6}

    def add(a, b, **options):
        return contrib.quantized_elemwise_add(a[0], b[0], a[1], a[2], b[1], b[2], **options)

    def pool(x, **options):
        return contrib.quantized_pooling(*x, kernel=(3, 2), stride=(2, 2), pad=(1, 1), **options)

    weights = contrib.quantize_v2(sym.var("dense_weight", shape=(5, 75)))
    bias = contrib.quantize_v2(sym.var("dense_bias", shape=(5,)))
    rows = contrib.quantized_flatten(*unsigned)
    dense = contrib.quantized_fully_connected(
        rows[0],
        weights[0],
        bias[0],
        rows[1],
        rows[2],
        weights[1],
        weights[2],
        bias[1],
        bias[2],
        num_hidden=5,
    )
    ranges = [narrow[1], narrow[2], unsigned[1], unsigned[2]]
    results = [
        contrib.quantize(data, sym.min(data), sym.max(data), out_type="int8"),
        contrib.quantize(sym.abs(data), sym.min(data) * 0, sym.max(data)),
        contrib.quantize_v2(sym.abs(data), out_type="uint8"),
        contrib.quantized_act(*signed, act_type="relu"),
        add(signed, narrow, **calibrated),
        add(narrow, unsigned, **calibrated),
        add(unsigned, unsigned, min_calib_range=0, max_calib_range=7),
        contrib.requantize(*add(signed, narrow)),
        contrib.requantize(*dense, min_calib_range=0, max_calib_range=3, out_type="auto"),
        contrib.requantize(*dense),
        contrib.quantized_concat(narrow[0], unsigned[0], *ranges, dim=2, num_args=2),
        pool(signed, pool_type="avg", count_include_pad=False),
        pool(unsigned, pool_type="avg", pooling_convention="full"),
        pool(narrow, pool_type="max"),
    ]
    return sym.Group([contrib.dequantize(*result) for result in results])


def float_operators():
    x = sym.var("data")
    y, positive = sym.SwapAxis(x, 2, 3), sym.abs(x) + 0.5
    column, matrix = sym.mean(x, axis=1, keepdims=True), sym.reshape(x, (-3, 0, 0))
    window = {"kernel": (3, 2), "stride": (2, 2), "pad": (1, 0), "pooling_convention": "full"}
    unary = "relu sigmoid tanh softsign negative square exp erf floor hard_sigmoid ones_like"
    unary += " zeros_like Dropout identity BlockGrad flatten LayerNorm transpose"
    binary = "elemwise_add elemwise_sub elemwise_mul elemwise_div maximum minimum add_n"
    broadcasts = [
        f"broadcast_{name}" for name in ["add", "sub", "mul", "div", "maximum", "minimum"]
    ]
    results = [
        *(getattr(sym, name)(x) for name in unary.split()),
        *(getattr(sym, name)(positive) for name in ("sqrt", "rsqrt", "log")),
        *(getattr(sym, name)(x, y) for name in binary.split()),
        *(getattr(sym, name)(x, column) for name in broadcasts),
        *(sym.Activation(x, act_type=name) for name in ("softrelu", "sigmoid")),
        *(sym.LeakyReLU(x, act_type=name) for name in ("leaky", "prelu", "elu", "selu", "gelu")),
        *(sym.Pooling(x, pool_type=name, **window) for name in ("max", "avg", "sum")),
        *(sym.L2Normalization(x, mode=name) for name in ("instance", "channel", "spatial")),
        *(
            sym.pad(x, mode=name, pad_width=(0, 0, 0, 0, 1, 2, 3, 0), constant_value=2)
            for name in ("constant", "edge", "reflect")
        ),
        *sym.split(x, num_outputs=2, axis=0, squeeze_axis=True),
        sym.maximum(2 - (x - 1) * 3 / 7, 1.5) + sym.minimum(2 / positive**1.5, 2),
        sym.clip(x, -0.5, 1),
        sym.where(x > 0.2, x, y < -0.1),
        sym.amp_cast(sym.cast(x * 9, "int32"), "float32"),
        sym.Pooling(x, pool_type="avg", count_include_pad=False, **window),
        sym.Pooling(x, pool_type="avg", global_pool=True),
        sym.Convolution(x, num_filter=6, kernel=(2, 3), num_group=2, pad=(1, 1), dilate=(2, 1)),
        sym.Convolution(matrix, num_filter=3, kernel=(2,), stride=(2,)),
        sym.Deconvolution(x, num_filter=3, kernel=(4, 3), stride=(2, 2), pad=(1, 1), adj=(0, 1)),
        sym.Deconvolution(
            x, num_filter=6, kernel=(2, 3), stride=(2, 1), num_group=2, no_bias=False
        ),
        sym.FullyConnected(x, num_hidden=3),
        sym.FullyConnected(x, num_hidden=3, flatten=False, no_bias=True),
        sym.BatchNorm(x),
        sym.contrib.SyncBatchNorm(x, key="norm", fix_gamma=False),
        sym.LRN(x, nsize=3, alpha=0.5),
        sym.softmax(x, axis=1, temperature=2),
        sym.log_softmax(x),
        sym.SoftmaxOutput(sym.flatten(x)),
        sym.SoftmaxOutput(x, multi_output=True),
        sym.SoftmaxActivation(x, mode="channel"),
        sym.Embedding(positive * 3, input_dim=6, output_dim=2),
        sym.batch_dot(matrix, matrix, transpose_b=True),
        sym.sum(x, axis=(0, 2), exclude=True),
        sym.max(x) + sym.min(x),
        sym.reshape(x, (0, -4, 2, -1, -2)),
        sym.reshape(x, (-1, 0), reverse=True),
        sym.reshape_like(matrix, x, lhs_end=1, rhs_end=2),
        sym.squeeze(sym.expand_dims(column, -1)),
        sym.concat(x, column),
        sym.slice(x, begin=(None, 3, 1), end=(1, 0, -1), step=(None, -2, 1)),
        sym.slice_like(x, sym.slice_axis(x, axis=-1, begin=2, end=None), axes=(3,)),
        sym.repeat(column, 2, axis=2),
        sym.tile(column, (2, 1, 2)),
        sym.UpSampling(column, scale=2, sample_type="nearest"),
        sym.contrib.BilinearResize2D(column, height=7, width=3),
        sym.contrib.BilinearResize2D(column, scale_height=2, scale_width=1.5, align_corners=False),
        sym.contrib.AdaptiveAvgPooling2D(x, output_size=(3, 2)),
    ]
    return sym.Group(results)


def detector():
    features = relu(conv(sym.var("data"), 8, 3, stride=(2, 2)))

    def head(channels):
        return sym.flatten(sym.transpose(conv(features, channels, 1, norm=False), (0, 2, 3, 1)))

    scores = sym.softmax(
        sym.transpose(sym.reshape(head(3), (0, -1, 3)), (0, 2, 1)), axis=1, name="scores"
    )
    anchors = sym.contrib.MultiBoxPrior(features, sizes=(0.5,), name="anchors")
    boxes = head(4)
    return sym.Group([sym.contrib.MultiBoxDetection(scores, boxes, anchors), scores, boxes])


def detection_operators():
    """The rows are a class, a score and a box, with whole coordinates and many equal scores."""
    rows, contrib = sym.var("data"), sym.contrib
    boxes, anchors = sym.slice_axis(rows, 2, 2, 6), sym.var("anchors", shape=(1, 60, 4))
    scores = sym.softmax(sym.transpose(boxes, (0, 2, 1)), axis=1)
    offsets, image = sym.flatten(sym.tanh(boxes - 2)), sym.reshape(rows, (0, 24, 3, 5))
    priors = contrib.MultiBoxPrior(image, sizes=(0.3, 0.5), ratios=(0.8, 2, 0.5))
    return sym.Group(
        [
            priors,
            contrib.MultiBoxPrior(image, steps=(0.3, 0.2), offsets=(0.1, 0.4), clip=True),
            contrib.box_decode(boxes / 4, anchors, 0.1, 0.2, 0.3, 0.4, clip=0.3),
            contrib.box_decode(boxes / 4, anchors, format="corner"),
            contrib.box_nms(rows),
            contrib.box_nms(rows, overlap_thresh=0.25, valid_thresh=1, topk=40, id_index=0),
            contrib.box_nms(rows, id_index=0, background_id=1, out_format="center"),
            contrib.box_nms(rows, id_index=0, force_suppress=True, in_format="center"),
            contrib.box_nms(rows, valid_thresh=99, id_index=0),
            contrib.MultiBoxDetection(scores, offsets, priors, threshold=0.6, nms_threshold=0.2),
            contrib.MultiBoxDetection(scores, offsets, priors, force_suppress=True, nms_topk=25),
            contrib.MultiBoxDetection(scores, offsets, priors, threshold=0.6, nms_threshold=0),
        ]
    )


def edge_cases():
    x = sym.var("data")
    window = {"kernel": (1, 1), "stride": (2, 2), "pooling_convention": "full"}
    return sym.Group(
        [
            sym.SoftmaxActivation(x),
            sym.softmax(x, dtype="float64"),
            sym.log_softmax(sym.FullyConnected(x, num_hidden=4), dtype="float64"),
            sym.softmax(sym.floor(x) * 1e37, temperature=0.01),
            sym.Pooling(x, pool_type="max", **window) * 1e-38,
            sym.cast(sym.cast(x * 200, "uint8"), "float32"),
        ]
    )


def save_tails_and_edges():
    own = np.random.default_rng(1)
    corners = own.integers(0, 3, (2, 60, 2))
    rows = [own.integers(-1, 3, (2, 60, 1)), own.integers(0, 20, (2, 60, 1)), corners]
    rows = np.concatenate([*rows, corners + own.integers(1, 4, corners.shape)], -1)
    anchors = {"anchors": mx.nd.array(own.uniform(0, 1, (1, 60, 4)))}
    save("detection_operators", detection_operators(), anchors, {}, {"data": mx.nd.array(rows)})
    symbol, feeds = edge_cases(), {"data": mx.nd.array(own.normal(size=(2, 3, 4, 4)))}
    shapes = zip(symbol.list_arguments()[1:], [(4, 48), (4,)], strict=True)
    save("edge_cases", symbol, {n: mx.nd.array(own.normal(size=s)) for n, s in shapes}, {}, feeds)


def main():
    os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE"  # run each graph as it is saved
    image = normal(2, 3, 10, 10)
    save_quantized("mobile", mobile_network(), image)
    save_quantized(
        "mobile_per_channel", mobile_network(), image, quantize_granularity="channel-wise"
    )
    save_quantized("mobile_uncalibrated", mobile_network(relu6=False), image, calibrate=False)
    save_quantized("residual", residual_network(), image, quantize_mode="full")
    save_quantized("unfused", unfused_network(), image.abs(), fuse=False, quantize_mode="full")
    save_quantized("unsigned_shortcut", unsigned_shortcut_network(), image)
    save_quantized("clipped", clipped_network(), image, calibrate=False)
    save_quantized("detector", detector(), image)
    for name, symbol, data in [
        ("quantized_operators", quantized_operators(), normal(2, 3, 5, 5)),
        ("float_operators", float_operators(), normal(2, 4, 4, 4)),
        ("float_fused", mobile_network().get_backend_symbol("MKLDNN"), image),
    ]:
        save(name, symbol, *random_parameters(symbol, {"data": data}), {"data": data})
    save_tails_and_edges()


if __name__ == "__main__":
    main()
