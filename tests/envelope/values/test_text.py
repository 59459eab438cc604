import json
import math
from collections import OrderedDict
from datetime import date

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from playhead.envelope.values import (
    DecodeError,
    canonical,
    comparable,
    dumps,
    encode,
    from_json,
    loads,
    plain,
)
from tests.envelope.values.samples import Box, Colour, Refused, matches


def test_the_canonical_bytes_are_those_that_recordings_were_signed_with():
    value = {"é": {10, 9}, "box": Box({2: b"\xff", "a": math.nan}), "error": OSError(2, "no")}
    assert canonical(encode(value)) == (
        b'{"box":{"$type":"dataclass","class":"Box","fields":{"item":{"$type":"dict","items":'
        b'[[2,{"$type":"bytes","base64":"/w=="}],{"a":{"$type":"float","value":"nan"}}]}}},'
        b'"error":{"$type":"exception","args":[2,"no"],"class":"FileNotFoundError",'
        b'"fields":{"errno":2,"strerror":"no"}},"\\u00e9":{"$type":"set","items":[10,9]}}'
    )


def test_order_counts_only_where_equality_counts_it():
    assert matches({1: "a", 2: "b"}, {2: "b", 1: "a"})
    assert not matches(OrderedDict(a=1, b=2), OrderedDict(b=2, a=1))


def test_an_address_is_levelled_only_inside_an_exception():
    assert matches(KeyError("<Pool at 0x7f01>"), KeyError("<Pool at 0x7F02>"))
    assert not matches(("<Pool at 0x7f01>",), ("<Pool at 0x7f02>",))


def test_a_users_own_aside_key_counts():
    assert not matches({"$aside": 1}, {"$aside": 2})


def test_comparable_leaves_its_argument_alone():
    data = {"$type": "set", "items": [2, 1], "$aside": {}}
    assert comparable(data) == {"$type": "set", "items": [1, 2]}
    assert data == {"$type": "set", "items": [2, 1], "$aside": {}}


def test_text_is_escaped_only_for_a_lone_surrogate():
    assert (dumps("é"), dumps("é\ud800")) == ('"é"', '"\\u00e9\\ud800"')


@pytest.mark.parametrize(
    "text", ["", "{", "NaN", "1e999", "9" * 5000, b"\xff", "[" * 600 + "]" * 600], ids=range(7)
)
def test_text_that_is_not_strict_and_bounded_is_refused(text):
    with pytest.raises(DecodeError):
        loads(text)


def test_brackets_in_strings_are_not_nesting():
    value = ["\\", '"' + "[" * 1000]
    assert loads(dumps(value)) == value


def test_a_plain_body_is_returned_untouched():
    text = '{"a": [1.5, {"$ref": "NaN $type"}], "b": null}'
    parsed = json.loads(text)
    assert from_json(parsed) is parsed


@pytest.mark.parametrize(
    "text",
    ['[{"$type": 1}]', '{"\\u0024aside": 1}', "[NaN]", "1e999", "[" * 201 + "]" * 201],
    ids=range(5),
)
def test_any_other_body_is_encoded(text):
    parsed = json.loads(text)
    assert dumps(from_json(parsed)) == dumps(encode(parsed)) != json.dumps(parsed)
    assert from_json(parsed) is not parsed


def test_plain_reads_like_the_value():
    value = [Box((1, {2: date(2024, 1, 2)})), Colour.RED, b"\xff", object(), Refused(7)]
    assert plain(encode(value)) == [
        {"item": [1, {"2": "2024-01-02"}]},
        "Colour.RED",
        "<1 bytes>",
        "<object>",
        {"type": "Refused", "args": ["refused 7"], "order": 7, "api_key": None},
    ]


_any_text = st.text(st.characters(exclude_categories=()) | st.sampled_from('\x7f\\"\u2028é😀'))
_any_json = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.integers(-(2**70), 2**70)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.floats(1e-5, 1e17)
    | _any_text,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(_any_text, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(_any_json)
@example([1e-4, 9.9e-5, 1e16, 9999999999999998.0, -0.0, 5e-324])
@example([1e-4, 9999999999999998.0, -0.0, 2**64, -(2**63) - 1])
@example({"\uffff": "\x7f\x1f", "😀": "\x80", "z": "/"})
def test_data_is_spelt_as_the_standard_library_spells_it_and_reads_back(value):
    data = encode(value)
    spelt = json.dumps(comparable(data), sort_keys=True, separators=(",", ":"))
    assert canonical(data) == spelt.encode()
    assert repr(loads(dumps(data))) == repr(json.loads(dumps(data))) == repr(data)
