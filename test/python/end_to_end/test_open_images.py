"""Windows and resizing on images of any size: one program, with the bits of a pinned one."""

import numpy as np
import pytest

import qnn
from qnn import _reference
from support.onnx_text import assert_close, codes, floats, model, peer

SIZES = [(1, 1), (4, 9), (7, 6), (12, 16)]


def same_bits(got, expected):
    assert {k: (v.shape, v.tobytes()) for k, v in got.items()} == {
        k: (v.shape, v.tobytes()) for k, v in expected.items()
    }


def image_model(nodes, outputs="float[?, ?, ?, ?] y", **initializers):
    return model(f"(float[1, 4, height, width] x) => ({outputs}) {{ {nodes} }}", **initializers)


def check_with_the_reference(proto, sizes=SIZES, special=None):
    """Importing succeeds only if one program serves all sizes."""
    module = qnn.import_model(proto)
    for size in sizes:
        x = floats(1, 4, *size)
        if special is not None:
            x[0, 0], x[0, 1, 0, 0] = -0.0, special
        pinned = qnn.import_model(proto, {"x": x.shape})
        same_bits(*(_reference.run(m, {"x": x}, ordered=True) for m in (module, pinned)))


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize(("window", "stride"), [(1, 2), (2, 2), (3, 2), (3, 4), (4, 3)])
def test_same_pads(mode, window, stride):
    geometry = f'auto_pad="{mode}", strides=[{stride}, {stride}], kernel_shape=[{window}, {window}]'
    proto = image_model(
        f"""c = Conv<{geometry}>(x, w)
            m, at = MaxPool<{geometry}>(x)
            a = AveragePool<{geometry}>(x)
            b = AveragePool<{geometry}, count_include_pad=1>(x)
            i = Cast<to=1>(at)
            y = Concat<axis=1>(c, m, a, b, i)""",
        w=floats(2, 4, window, window),
    )
    check_with_the_reference(proto, SIZES[:3])


@pytest.mark.parametrize(("window", "stride", "pad"), [(2, 2, 0), (3, 2, 1), (1, 3, 0), (2, 3, 1)])
def test_ceil_mode(window, stride, pad):
    geometry = f"ceil_mode=1, strides={[stride] * 2}, kernel_shape={[window] * 2}, pads={[pad] * 4}"
    proto = image_model(
        f"""m = MaxPool<{geometry}>(x)
            a = AveragePool<{geometry}, count_include_pad=1>(x)
            y = Concat<axis=1>(m, a)"""
    )
    check_with_the_reference(proto, SIZES[1:])


RESIZES = [
    'mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"',
    'mode="linear"',
    'mode="linear", coordinate_transformation_mode="align_corners"',
    'mode="linear", antialias=1',
    'mode="cubic", coordinate_transformation_mode="pytorch_half_pixel", exclude_outside=1',
]


@pytest.mark.parametrize("attributes", RESIZES)
def test_resize_to_a_size(attributes):
    proto = image_model(f'y = Resize<{attributes}>(x, "", "", sizes)', sizes=[1, 4, 4, 18])
    check_with_the_reference(proto, special=np.inf if "nearest" in attributes else 7)


def test_an_axis_that_keeps_its_size_is_left_alone():
    proto = image_model('y = Resize<mode="linear">(x, "", "", sizes)', sizes=[1, 4, 4, 9])
    check_with_the_reference(proto, [(4, 9)], special=np.inf)


@pytest.mark.parametrize("scales", [(0.5, 1.5), (0.7, 2)])
def test_resize_by_a_scale(scales):
    factors = np.float32([1, 1, *scales])
    proto = image_model('y = Resize<mode="linear">(x, "", scales)', scales=factors)
    check_with_the_reference(proto, [(10, 3), (7, 6)])


def test_resize_that_keeps_the_aspect_ratio():
    attributes = 'mode="linear", antialias=1, axes=[2, 3], keep_aspect_ratio_policy="not_smaller"'
    proto = image_model(f'y = Resize<{attributes}>(x, "", "", sizes)', sizes=[4, 4])
    check_with_the_reference(proto, SIZES[1:])


def test_sizes_that_are_halved_in_floats_need_no_measuring():
    proto = image_model(
        """shape = Shape(x)
           real = Cast<to=1>(shape)
           scaled = Mul(real, scales)
           whole = Floor(scaled)
           sizes = Cast<to=7>(whole)
           y = Resize(x, "", "", sizes)""",
        scales=[1, 1, 0.5, 1.25],
    )
    assert "qnn.measure" not in str(qnn.import_model(proto))
    check_with_the_reference(proto, SIZES[1:])


def test_a_saved_pyramid_takes_any_size(tmp_path):
    proto = image_model(
        """q = QuantizeLinear(x, step, zero)
           image = DequantizeLinear(q, step, zero)
           w = DequantizeLinear(codes, fine)
           c = Conv<auto_pad="SAME_UPPER", strides=[2, 2]>(image, w)
           cq = QuantizeLinear(c, step, zero)
           half = DequantizeLinear(cq, step, zero)
           pooled = MaxPool<auto_pad="SAME_UPPER", kernel_shape=[3, 3], strides=[2, 2]>(half)
           d = Conv<auto_pad="SAME_UPPER">(pooled, w)
           dq = QuantizeLinear(d, step, zero)
           quarter = DequantizeLinear(dq, step, zero)
           small = MaxPool<ceil_mode=1, kernel_shape=[2, 2], strides=[2, 2]>(quarter)
           shape = Shape(x)
           large = Resize<mode="linear">(small, "", "", shape)
           y = Add(large, image)""",
        step=2.0**-5,
        fine=2.0**-10,
        zero=np.uint8(128),
        codes=codes(np.int8, 4, 4, 3, 3),
    )
    qnn.compile(proto).save(tmp_path / "pyramid.qnn")
    saved = qnn.load(tmp_path / "pyramid.qnn")
    for size in [(16, 24), (17, 22), (5, 31)]:
        feeds = {"x": floats(1, 4, *size)}
        assert_close(saved.run(feeds), peer(proto, feeds), 1e-4)
    same_bits(saved.run(feeds), qnn.compile(proto, {"x": feeds["x"].shape}).run(feeds))
