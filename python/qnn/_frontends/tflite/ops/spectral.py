"""Fourier transforms, and the parts of their complex results."""

from qnn._frontends import graph as g
from qnn._frontends.graph.fourier import fourier
from qnn._frontends.tflite.node import Complex, Node
from qnn._frontends.tflite.registry import COMPLEX, FLOAT, tflite_op


@tflite_op("RFFT2D", types=FLOAT)
def real_transform(node: Node) -> Complex:
    """The last two axes are cut or padded to the given lengths."""
    x, (height, width) = node.tensor(0), node.integers(1, count=2)
    x = g.slice_axis(x, -2, 0, max(height, 0))
    (*outer, rows, columns), bins = x.shape, width // 2 + 1
    batch = g.product(outer)
    y = fourier(x.reshape([batch * rows, 1, columns]), width, bins).reshape([batch, rows, 2, bins])
    if (rows, height) != (1, 1):
        y = fourier(y.transpose([0, 3, 2, 1]).reshape([batch * bins, 2, rows]), height, height)
        y = y.reshape([batch, bins, 2, height]).transpose([0, 3, 2, 1])
    return Complex(*(y[:, :, part].reshape([*outer, height, bins]) for part in (0, 1)))


@tflite_op("REAL", "IMAG", "COMPLEX_ABS", types=COMPLEX)
def part(node: Node) -> g.Tensor:
    x = node.input(0).content
    assert isinstance(x, Complex)
    if node.kind != "COMPLEX_ABS":
        return x.real if node.kind == "REAL" else x.imaginary
    real, imaginary = x.real.cast(g.F64), x.imaginary.cast(g.F64)  # the squares cannot overflow
    return g.sqrt(real * real + imaginary * imaginary).cast(g.F32)
