"""Col2Im and antialiased Resize, which sum their terms without storing them."""

import math

import pytest

import qnn
from support.operator_cases import (
    Fed,
    Graph,
    Op,
    check,
    check_pinning_keeps_the_bits,
    onnx_reference,
)
from support.programs import steps_of


def col2im(image, block, strides=None, dilations=None, pads=None):
    ones = [1] * len(image)
    strides, dilations, pads = strides or ones, dilations or ones, pads or [0] * 2 * len(image)
    windows = math.prod(
        (size + sum(pads[i :: len(image)]) - (block[i] - 1) * dilations[i] - 1) // strides[i] + 1
        for i, size in enumerate(image)
    )
    x = Fed("batch", 2 * math.prod(block), windows)
    return Op("Col2Im", x, image, block, strides=strides, dilations=dilations, pads=pads)


def shrunk(x, *sizes, **attributes):
    return Op("Resize", x, None, None, sizes, axes=[2, 3], antialias=1, **attributes)


def kinds(case):
    return [step.kind for step in steps_of(qnn.import_model(Graph([case]).model))]


def test_col2im_of_every_geometry():
    check(
        [
            col2im([9, 21], [3, 3], pads=[1, 1, 1, 1]),
            col2im([9, 24], [2, 5], [3, 3], pads=[0, 2, 1, 0]),
            col2im([8, 9], [4, 4], [4, 4]),
            col2im([23, 31], [3, 4], [4, 6], [6, 4], [3, 1, 0, 5]),
            col2im([11, 13], [3, 2], [2, 5], [3, 1]),
            col2im([40, 50], [20, 20]),
            col2im([3, 90], [3, 40], [1, 1], [1, 2]),
        ]
    )
    # ONNX Runtime misplaces dilated cells in three dimensions.
    check([col2im([5, 6, 7], [2, 3, 2], [1, 2, 1], [2, 1, 3])], oracle=onnx_reference)


def test_col2im_of_an_open_length_has_the_bits_of_a_pinned_one():
    cases = []
    for cells, stride, dilation in [(4, 2, 1), (35, 1, 1)]:
        x = Fed("batch", cells, "length")
        rest = (cells - 1) * dilation + 1 - stride
        length = Op("Add", Op("Mul", Op("Shape", x, start=2), stride), rest)
        image = Op("Concat", [1], length, axis=0)
        cases.append(
            Op("Col2Im", x, image, [1, cells], strides=[1, stride], dilations=[1, dilation])
        )
    check(cases)
    check_pinning_keeps_the_bits(cases)


def test_one_large_block_takes_no_pass_for_each_cell():
    module = qnn.import_model(Graph([col2im([300, 300], [300, 300])]).model)
    assert str(module).count("qnn.gather") <= 2 and "qnn.loop" not in str(module)


def test_col2im_refuses_a_huge_stride():
    with pytest.raises(qnn.QnnError, match="limit of 2\\^24"):
        qnn.import_model(Graph([col2im([4, 4], [2, 2], [2**40, 1])]).model)


def test_antialiasing_has_the_same_bits_unrolled_and_in_a_loop():
    cases = [shrunk(Fed(1, 3, "length", 70), 3, 4, mode="linear")]
    check(cases)
    check_pinning_keeps_the_bits(cases)


def test_no_terms_are_stored_or_scattered():
    assert kinds(shrunk(Fed(1, 3, 48, 64), 20, 20, mode="cubic")) == ["map", "map"]
    assert set(kinds(col2im([9, 21], [3, 3], [2, 2]))) == {"map"}
