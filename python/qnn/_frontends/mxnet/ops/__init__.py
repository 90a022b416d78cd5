"""One function for each MXNet operator. Importing this package fills the registry."""

from qnn._frontends.mxnet.ops import (  # noqa: F401
    conversions,
    detection,
    elementwise,
    fused,
    layers,
    movement,
    quantized,
)
