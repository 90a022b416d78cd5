"""Fourier transforms, and the parts of their complex results."""

from qnn._frontends import graph as g
from qnn._frontends.tflite.node import Complex, Node
from qnn._frontends.tflite.registry import COMPLEX, tflite_op


@tflite_op("REAL", "IMAG", "COMPLEX_ABS", types=COMPLEX)
def part(node: Node) -> g.Tensor:
    x = node.input(0).content
    assert isinstance(x, Complex)
    if node.kind != "COMPLEX_ABS":
        return x.real if node.kind == "REAL" else x.imaginary
    real, imaginary = x.real.cast(g.F64), x.imaginary.cast(g.F64)  # the squares cannot overflow
    return g.sqrt(real * real + imaginary * imaginary).cast(g.F32)
