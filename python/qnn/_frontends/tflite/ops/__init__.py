"""One function for each TFLite operator. Importing this package fills the registry."""

from qnn._frontends.tflite.ops import (  # noqa: F401
    activations,
    arithmetic,
    conversions,
    movement,
    products,
    reductions,
    resize,
    softmax,
)
