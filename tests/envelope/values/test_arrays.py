import numpy as np
import pytest

from playhead.envelope.values import decode, encode, opaque_types, plain
from tests.envelope.values.samples import matches, round_trip

RECORD = np.dtype([("name", "U4"), ("at", "f4", (2,)), ("inner", [("any", "O")])], align=True)

ARRAYS = [
    np.array([[1.5, np.nan], [np.inf, -0.0]], "f4"),
    np.arange(1000.0).reshape(10, 100).T[::2],
    np.arange(600, dtype=">c8"),
    np.array([2**64 - 1], "u8"),
    np.array(True),
    np.zeros((0, 3), "i2"),
    np.array([1j, np.nan]),
    np.array([1, 2], np.longdouble) / 3,
    np.array([1 + 1j], np.clongdouble) / 3,
    np.array(["é", "abc"]),
    np.array(["é", "abc"], "T"),
    np.array([b"\xff", b"ab"]),
    np.array(["2024-01-01", "NaT"], "M8[ns]"),
    np.array([None, (1, 2), [3]], object),
    np.array([("a", [1, 2], ({1},))], RECORD),
    *(np.float64(1.5), np.float16(0.1), np.int8(3), np.bool_(True), np.str_("a"), np.str_("")),
    *(np.timedelta64(3, "D"), np.void(b"ab"), np.zeros(1, "i4,f8")[0]),
]


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: str(array.dtype))
def test_an_array_or_scalar_comes_back_the_same(array):
    back = round_trip(array)
    assert (type(back), back.dtype, back.shape) == (type(array), array.dtype, array.shape)
    np.testing.assert_array_equal(back, array)


def test_a_large_array_can_be_written_to():
    assert round_trip(np.zeros(1000)).flags.writeable


def test_memory_layout_and_the_bits_of_a_nan_do_not_count():
    array = np.full((30, 30), np.nan)
    assert matches(array, np.asfortranarray(-array))


def test_a_redaction_marker_is_not_cut_to_the_width_of_the_array():
    data = {**encode(np.array(["a"])), "items": ["[REDACTED:rule]"]}
    assert decode(data, imports=False)[0] == "[REDACTED:rule]"


def test_a_masked_array_is_opaque_rather_than_unmasked():
    assert len(opaque_types(encode(np.ma.array([1], mask=[True])))) == 1


def test_a_small_array_is_shown_as_nested_lists():
    assert plain(encode([np.eye(2), np.int8(3)])) == [[[1, 0], [0, 1]], 3]
