"""What a model accepts as a feed, and what it says about the rest."""

import array
import types

import ml_dtypes
import numpy as np
import pytest

import qnn
from qnn._runtime.feeds import convert
from support import handwritten

X = np.arange(6, dtype=np.int32)


class OnlyDLPack:
    def __dlpack__(self, **options):
        return X.__dlpack__(**options)

    def __dlpack_device__(self):
        return X.__dlpack_device__()


class OnAnotherDevice:
    def __dlpack__(self, **options):
        raise BufferError("the tensor is on a GPU")


def read_only():
    copy = X.copy()
    copy.flags.writeable = False
    return copy


@pytest.fixture(scope="module")
def model():
    return handwritten.model(1)


FEEDS = {
    "strided": lambda: np.repeat(X, 2)[::2],
    "reversed": lambda: X[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": lambda: np.frombuffer(b"\0" + X.tobytes(), np.int32, offset=1),
    "big-endian": lambda: X.astype(">i4"),
    "list": X.tolist,
    "tuple": lambda: tuple(X.tolist()),
    "int64": lambda: X.astype(np.int64),
    "uint8": lambda: X.astype(np.uint8),
    "whole floats": lambda: X.astype(np.float64),
    "int4": lambda: X.astype(ml_dtypes.int4),
    "subclass": lambda: np.ma.array(X),
    "buffer": lambda: array.array("i", X.tolist()),
    "dlpack": OnlyDLPack,
    "array interface": lambda: types.SimpleNamespace(__array_interface__=X.__array_interface__),
}


@pytest.mark.parametrize("kind", FEEDS)
def test_ordinary_feeds_just_work(model, kind):
    result = model.run({"x": FEEDS[kind]()})["y"]
    np.testing.assert_array_equal(result, X + 21, strict=True)


def test_empty_feeds_and_other_mappings_work(model):
    assert model.run(types.MappingProxyType({"x": []}))["y"].shape == (0,)


def test_outputs_are_new_writable_arrays(model):
    first = model.run({"x": X})["y"]
    second = model.run({"x": X + 1})["y"]
    first += 1
    assert np.array_equal(first, second) and not np.shares_memory(first, second)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, "input 'x' is missing"),
        ({"xx": X}, r"unknown input 'xx' \(did you mean 'x'\?\); input 'x' is missing"),
        ({"x": X, 3: X}, "unknown input 3"),
        (X, "feeds must be a dict .* not ndarray"),
        (None, "feeds must be a dict"),
        ({"x": X.reshape(2, 3)}, r"input 'x' has shape \(2, 3\), but the model takes \(n,\)"),
        ({"x": 1}, r"input 'x' has shape \(\)"),
        ({"x": X + 0.5}, "input 'x' has dtype float64, but the model takes int32, .* value 0.5"),
        ({"x": [1 << 31]}, "input 'x' .* cannot hold the value 2147483648"),
        ({"x": [1 << 80]}, "input 'x' has dtype object"),
        ({"x": ["1"]}, "input 'x' has dtype <U1"),
        ({"x": None}, "input 'x' has dtype object"),
        ({"x": X + 0j}, "input 'x' has dtype complex128"),
        ({"x": [[1], [1, 2]]}, "input 'x' cannot be read as an array"),
        ({"x": OnAnotherDevice()}, "input 'x' cannot be read as an array: the tensor is on a GPU"),
    ],
)
def test_a_bad_feed_is_named(model, feeds, message):
    with pytest.raises(qnn.QnnError, match=message):
        model.run(feeds)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (np.array([0.5, np.nan, -np.inf]), np.float32),
        (np.array([2**53, -(2**63)]), np.float64),
        (np.array([2**63 - 1], np.uint64), np.int64),
        (np.array([0, 1]), np.bool_),
        (np.array([-8, 7]), ml_dtypes.int4),
        (np.array([448, np.nan], np.float32), ml_dtypes.float8_e4m3fn),
        (np.array([1.5], ml_dtypes.bfloat16), ml_dtypes.float8_e5m2),
        ([0.1, 1e-60], np.float32),
        (0.1, np.float16),
    ],
)
def test_conversions_that_lose_nothing(value, dtype):
    converted = convert("x", value, np.dtype(dtype))
    assert converted.dtype == dtype and converted.shape == np.shape(value)
    np.testing.assert_equal(converted.tolist(), np.asarray(value).astype(dtype).tolist())


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (np.array([0.1]), np.float32),
        (np.float64(0.1), np.float32),
        (np.array([2**53 + 1]), np.float64),
        (np.array([2**24 + 1], np.int32), np.float32),
        (np.array([2.0**63]), np.int64),
        (np.array([-1]), np.uint64),
        (np.array([-1], np.int8), np.uint8),
        (np.array([np.nan]), np.int32),
        (np.array([2]), np.bool_),
        (np.array([8]), ml_dtypes.int4),
        (np.array([9], np.int8), ml_dtypes.float8_e5m2),
        (np.array([np.inf], np.float32), ml_dtypes.float8_e4m3fn),
        ([1e300], np.float32),
        ([0.5], np.int32),
    ],
)
def test_conversions_that_would_change_a_number(value, dtype):
    with pytest.raises(qnn.QnnError, match="cannot hold the value"):
        convert("x", value, np.dtype(dtype))
