"""Real inputs for the benchmark models."""

import functools

import numpy as np
import transformers
from skimage import data, transform

from catalog import Feeds

TEXT = (
    "I ordered a new card two weeks ago and it still has not arrived. The app says it was "
    "sent, but nothing came in the post, and I need it before I travel on Friday. "
) * 8
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225])


@functools.cache
def photos() -> np.ndarray:
    """Five of scikit-image's photos and their mirror images, normalized, as one NCHW batch."""
    shots = [data.chelsea(), data.coffee(), data.astronaut(), data.rocket(), data.retina()]
    images = [(transform.resize(s, (224, 224)) - IMAGENET_MEAN) / IMAGENET_DEVIATION for s in shots]
    images += [image[:, ::-1] for image in images]
    return np.ascontiguousarray(np.stack(images).transpose(0, 3, 1, 2), np.float32)


def tokens(repository: str, names: list[str], batch: int = 1, length: int = 128) -> Feeds:
    """Each row starts one word further into the text."""
    texts = [TEXT.split(" ", row)[-1] for row in range(batch)]
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    encoded = tokenizer(texts, truncation=True, max_length=length)
    zeros = np.zeros((batch, length))
    return {name: np.array(encoded.get(name, zeros), np.int64) for name in names}
