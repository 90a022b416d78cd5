"""Which signals and images the passes will store with channels last.

A sum over their last axis is fast only in the order of an image's. That order decides bits, so it
must follow from the nodes alone: the ops that they become change when sizes are pinned.
"""

from collections.abc import Collection, Sequence

from qnn._frontends.graph import Tensor
from qnn._frontends.onnx.values import Value

_CONVOLUTIONS = frozenset({"Conv", "ConvInteger", "ConvTranspose", "FusedConv", "QLinearConv"})
_KEEPING_THE_LAYOUT = frozenset(
    {"Abs", "Add", "Cast", "Clip", "Div", "Identity", "Mul", "Pow", "Sin", "Sub", "Sum", "Where"}
    | {"Elu", "Erf", "Gelu", "HardSwish", "LeakyRelu", "PRelu", "Relu", "Sigmoid", "Tanh"}
    | {"DequantizeLinear", "QuantizeLinear", "QLinearAdd", "QLinearLeakyRelu", "QLinearMul"}
    | {"AveragePool", "BatchNormalization", "InstanceNormalization", "MaxPool", "Softmax"}
    | {"Concat", "Pad", "Resize", "Slice", "Split"}
)


def gives_signal(
    op_type: str,
    reads_signal: bool,
    inputs: Sequence[Value | None],
    result: Value,
    from_sizes: Collection[Value],
) -> bool:
    if not isinstance(result, Tensor) or result.rank < 3:
        return False
    if op_type == "Reshape" and reads_signal and isinstance(x := inputs[0], Tensor):
        # PyTorch writes this before the instance norm that stands for a group norm.
        keeps_axes = x.rank == result.rank and x.shape[1] == result.shape[1]
        return keeps_axes and not any(s in from_sizes for s in inputs[1:])
    return op_type in _CONVOLUTIONS or (reads_signal and op_type in _KEEPING_THE_LAYOUT)
