"""Sizes that no verifier can rule out are refused when the model is called."""

import numpy as np
import pytest

import qnn

OUTER_SUM = b"""
!vector = tensor<?xf32, affine_map<()[s0] -> (s0)>>
!huge = tensor<?x?x?x?xf32, affine_map<()[s0] -> (s0, s0, s0, s0)>>
func.func @main(%x: !vector {qnn.name = "x"}) -> (tensor<1x1x1x1xf32> {qnn.name = "y"})
    attributes {qnn.symbols = ["n"]} {
  %wide = qnn.broadcast %x : (!vector) -> !huge
  %root = qnn.elementwise sqrt %wide : (!huge) -> !huge
  %y = qnn.reduce sum %root {axes = array<i64: 0, 1, 2, 3>} : (!huge) -> tensor<1x1x1x1xf32>
  return %y : tensor<1x1x1x1xf32>
}
"""


def test_a_size_that_would_wrap_around_is_refused():
    model = qnn.compile(OUTER_SUM)
    with pytest.raises(qnn.QnnError, match=r"more memory than there is.*n = 65536"):
        model.run({"x": np.ones(65536, np.float32)})  # 4 * n^4 is 0 modulo 2^64
    assert model.run({"x": np.full(3, 4, np.float32)})["y"].item() == 2 * 3**4
