import copy
import enum
import io
import random
import threading
from dataclasses import dataclass
from types import MappingProxyType
from unittest.mock import MagicMock

import pytest
import wrapt

from playhead.envelope.values import DecodeError, Opaque, decode, encode, opaque_types, plain
from tests.envelope.values.samples import Box, Colour, Refused, matches, round_trip
from tests.envelope.values.test_round_trip import VALUES
from tests.support.damage import places

SPIED = (
    *("__getattribute__", "__repr__", "__str__", "__eq__", "__hash__", "__iter__", "__len__"),
    *("__getitem__", "__bool__", "__reduce_ex__", "__setstate__", "__setattr__", "__init__"),
    *("__setitem__", "items", "keys", "copy", "append", "extend", "update"),
)


def spying(base, calls):
    """A subclass that reports each use of its methods, and of its metaclass's."""

    def spy(name):
        def method(*args, **kwargs):
            calls.append(name)
            raise RuntimeError(name)

        return method

    meta = type("Meta", (type,), {name: spy(name) for name in ("__eq__", "__hash__", "__call__")})
    members = {name: spy(name) for name in (*SPIED, "__new__")}
    return meta("Spy", (base,), {**members, "__class__": property(spy("__class__"))})


@pytest.mark.parametrize("base", [dict, list, tuple, set, str, bytes, int, float, Exception, Box])
def test_no_method_of_a_value_runs_in_either_direction(base):
    calls = []
    cls = spying(base, calls)
    back = round_trip([base.__new__(cls)])
    is_same_class = type(back[0]) is cls
    assert (is_same_class, calls) == (True, [])


def test_mocks_and_proxies_are_not_taken_for_what_they_imitate():
    mock = MagicMock(spec=dict)
    names = opaque_types(encode([mock, wrapt.ObjectProxy({"a": 1})]))
    assert [name.rpartition(".")[2] for name in names] == ["MagicMock", "ObjectProxy"]
    assert mock.mock_calls == []


def test_a_mapping_behind_a_proxy_is_not_read():
    mapping = MagicMock()
    assert opaque_types(encode(MappingProxyType(mapping))) == ["unittest.mock.MagicMock"]
    assert mapping.mock_calls == []


def test_iterators_and_files_are_left_unread():
    numbers, file = iter([1]), io.BytesIO(b"a")
    encode([numbers, file])
    assert (list(numbers), file.read()) == ([1], b"a")


def test_an_opaque_value_matches_by_type():
    assert matches(threading.Lock(), threading.Lock())
    assert not matches(threading.Lock(), object())


def test_strict_decoding_names_the_type_the_path_and_the_remedy():
    data = encode({"rows": [1, Box(threading.Lock())]})
    with pytest.raises(DecodeError, match=r"_thread.lock at value.rows\[1\].item.*register_type"):
        decode(data, imports=False)


def test_a_placeholder_explains_itself_and_encodes_as_it_came():
    data = encode({threading.Lock(), threading.Lock()})
    back = decode(data, imports=False, strict=False)
    assert encode(copy.deepcopy(back)) == data
    placeholder = back.pop()
    assert repr(placeholder) == "<opaque _thread.lock>"
    with pytest.raises(AttributeError, match=r"'acquire'.*_thread.lock.*register_type"):
        placeholder.acquire()


def test_an_opaque_value_in_an_aside_is_neither_listed_nor_fatal():
    box = Box(1)
    box.lock = threading.Lock()
    assert opaque_types(encode(box)) == []
    assert type(round_trip(box).lock) is Opaque


@pytest.mark.parametrize(
    "tag", ["dataclass", "attrs", "pydantic", "exception", "enum", "namedtuple", "list", "secret"]
)
def test_a_class_of_another_family_is_refused(tag):
    data = {"$type": tag, "class": "Thread", "fields": {}, "$aside": {"module": "threading"}}
    with pytest.raises(DecodeError, match="not the kind of class recorded"):
        decode(data, imports=True)


def test_a_class_with_a_finaliser_is_never_built():
    finalised = []

    @dataclass
    class Scratch:
        path: str

        def __del__(self):
            finalised.append(self.path)

    original = Scratch("a")
    with pytest.raises(DecodeError, match="__del__"):
        decode(encode(original), imports=True)
    assert finalised == []


def test_an_enum_is_not_asked_about_an_unknown_value():
    asked = []

    class Size(enum.Enum):
        S = 1

        @classmethod
        def _missing_(cls, value):
            asked.append(value)

    data = {**encode(Size.S), "value": 9}
    del data["name"]
    assert (decode(data, imports=False).value, asked) == (9, [])


def test_a_member_that_was_removed_is_named():
    with pytest.raises(DecodeError, match="no member BLUE"):
        decode({**encode(Colour.RED), "name": "BLUE"}, imports=False)


def test_redacted_data_still_decodes():
    marker = "[REDACTED:rule]"
    error, blob = encode(Refused(1, api_key="sk-1")), encode(b"\xff")
    error["attributes"]["api_key"] = blob["base64"] = marker
    identifier = {"$type": "uuid", "value": marker}
    back = decode([error, blob, identifier], imports=False)
    assert (back[0].api_key, back[1], str(back[2])) == (marker, marker.encode(), marker)
    assert encode(back[2]) == identifier


def test_a_name_stays_a_key_where_the_redactor_can_see_it():
    assert {"api_key": "sk-1"} in encode({1: 2, "api_key": "sk-1"})["items"]
    assert encode({"$type": 2, "api_key": "sk-1"})["fields"]["api_key"] == "sk-1"


def test_damaged_data_raises_undecodable_and_nothing_else():
    draw = random.Random(0)
    junk = [None, -1, "x", [], {}, [[]], {"$type": []}, {"$type": "cycle", "up": 1}]
    refused = 0
    for value in [*VALUES, Refused(1), ExceptionGroup("g", [OSError(1, "a")])] * 30:
        data = [encode(value)]
        holder, place = draw.choice(list(places(data)))
        holder[place] = draw.choice(junk)
        plain(data)
        opaque_types(data)
        try:
            decode(data, imports=False, strict=draw.random() < 0.5)
        except DecodeError:
            refused += 1
    assert refused > 100
