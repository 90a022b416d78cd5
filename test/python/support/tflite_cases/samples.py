"""The MLPerf Tiny models, and inputs that keep their outputs varied."""

import numpy as np

FULL_INTEGER = ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"]
DYNAMIC_RANGE = "kws_ref_model_float32"


def read(shared, name):
    return (shared / "models/tflite" / f"{name}.tflite").read_bytes()


def varied_codes(shape, count, seed=0):
    """int8 inputs with blocks, gradients and noise, each at a level and contrast of its own."""
    rng = np.random.default_rng(seed)
    inputs = np.empty((count, *shape), np.int8)
    for index in range(count):
        coarse = [int(rng.integers(1, min(size, 12) + 1)) for size in shape]
        blocks = rng.normal(size=coarse)
        for axis, size in enumerate(shape):
            blocks = blocks.take(np.arange(size) * coarse[axis] // size, axis)
        ramp = sum(rng.normal() * axis for axis in np.ix_(*(np.linspace(-1, 1, n) for n in shape)))
        strengths = 2 ** rng.uniform(0, 6.5, 3)
        layers = strengths[0] * blocks + strengths[1] / 2 * ramp
        noise = strengths[2] * rng.standard_normal(shape, np.float32)
        inputs[index] = np.clip(rng.uniform(-90, 100) + layers + noise, -128, 127)
    return inputs
