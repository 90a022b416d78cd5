"""One function for each TFLite operator. Importing this package fills the registry."""

from qnn._frontends.tflite.ops import (  # noqa: F401
    activations,
    arithmetic,
    control,
    conversions,
    creation,
    detection,
    indexing,
    landmarks,
    mediapipe,
    movement,
    products,
    recurrent,
    reductions,
    resize,
    softmax,
    spectral,
)
