"""An encoder, a decoder and a CNN with open sizes, and random feeds for them."""

import numpy as np

from support.onnx_text import codes, floats, model

U8, I8 = np.uint8, np.int8
INDICES = {"zero": 0, "one": 1, "two": 2, "first": [0], "second": [1], "last": [-1], "end": [2**62]}


def encoder():
    """Embeddings and masked attention, with the shape arithmetic that exporters write."""
    return model(
        """(int64[batch, length] ids, int64[batch, length] mask) => (float[?, ?, 24] y) {
            shape = Shape(ids)
            length = Gather(shape, second)
            positions = Slice(position_table, first, length, first)
            word_codes = Gather(words, ids)
            embedded = DequantizeLinear(word_codes, scale)
            x = Add(embedded, positions)
            q, q_scale, q_zero = DynamicQuantizeLinear(x)
            sums = MatMulInteger(q, w, q_zero)
            real = Cast<to=1>(sums)
            both_scales = Mul(q_scale, scale)
            projected = Mul(real, both_scales)
            heads_shape = Concat<axis=0>(shape, last, eight)
            split = Reshape(projected, heads_shape)
            heads = Transpose<perm=[0, 2, 1, 3]>(split)
            keys = Transpose<perm=[0, 2, 3, 1]>(split)
            scores = MatMul(heads, keys)

            wanted = Concat<axis=0>(last, second, length, last)
            rank = Shape(wanted)
            ones = ConstantOfShape<value=int64[1] {1}>(rank)
            is_open = Equal(wanted, last)
            target = Where(is_open, ones, wanted)
            rows = Unsqueeze(mask, middle)
            square = Expand(rows, target)
            visible = Cast<to=9>(square)
            masked = Where(visible, scores, lowest)
            weights = Softmax(masked)
            mixed = MatMul(weights, heads)
            back = Transpose<perm=[0, 2, 1, 3]>(mixed)
            merged = Reshape(back, keep_two)
            y = LayerNormalization(merged, gain) }""",
        words=codes(I8, 50, 24),
        position_table=floats(128, 24),
        w=codes(I8, 24, 24) // 8,
        gain=floats(24),
        scale=1 / 128,
        lowest=-1e9,
        eight=[8],
        middle=[1, 2],
        keep_two=[0, 0, -1],
        **INDICES,
    )


def encoder_feeds(rng):
    batch, length = rng.choice([1, 2, 3, 7]), rng.choice([1, 17, 54, 101, rng.randint(1, 128)])
    kept = [[rng.randint(1, length)] for _ in range(batch)]
    ids = codes(U8, batch, length).astype(np.int64) % 50
    return {"ids": ids, "mask": (np.arange(length) < kept).astype(np.int64)}


def decoder():
    """Rotary positions, a cache, and a mask whose length is a symbol of its own."""
    return model(
        """(float[batch, length, 8] x, float[batch, past, 8] cache, float[batch, total] mask)
            => (float[?, ?, 8] y, float[?, ?, 8] present) {
            x_shape = Shape(x)
            cache_shape = Shape(cache)
            length = Gather(x_shape, one)
            past = Gather(cache_shape, one)
            total = Add(past, length)
            new = Range(past, total, one)
            all = Range(zero, total, one)
            rows = Unsqueeze(new, second)
            steps = Cast<to=1>(rows)
            angles = Mul(steps, rates)
            turn = Sin(angles)
            turned = Mul(x, turn)
            present = Concat<axis=1>(cache, turned)
            keys = Transpose<perm=[0, 2, 1]>(present)
            scores = MatMul(turned, keys)
            padding = Unsqueeze(mask, second)
            padded = Add(scores, padding)
            is_future = Greater(all, rows)
            causal = Where(is_future, lowest, padded)
            weights = Softmax(causal)
            y = MatMul(weights, present) }""",
        rates=floats(8),
        lowest=-1e9,
        **INDICES,
    )


def decoder_feeds(rng):
    batch, length, past = (
        rng.randint(1, 3),
        rng.choice([1, 1, 5, 33]),
        rng.choice([0, 0, 1, 16, 70]),
    )
    x, cache = floats(batch, length, 8), floats(batch, past, 8, seed=1)
    return {"x": x, "cache": cache, "mask": floats(batch, past + length)}


def cnn():
    return model(
        """(uint8[batch, 3, height, 9] x) => (uint8[?, 5] y) {
            a = QLinearConv<pads=[1, 1, 1, 1], strides=[2, 1]>(x, s, z, k, s, kz, t, z)
            b = MaxPool<kernel_shape=[1, 3], strides=[1, 2]>(a)
            c = com.microsoft.QLinearGlobalAveragePool(b, t, z, t, z)
            d = Flatten(c)
            y = QLinearMatMul(d, t, z, w, s, kz, t, z) }""",
        k=codes(I8, 20, 3, 3, 3),
        w=codes(I8, 20, 5),
        s=1 / 256,
        t=1 / 64,
        z=U8(120),
        kz=I8(0),
    )


def cnn_feeds(rng):
    return {"x": codes(U8, rng.randint(1, 9), 3, rng.randint(1, 20), 9)}
