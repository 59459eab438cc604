import argparse
import decimal
import enum
import functools
import ipaddress
import math
import os
import pathlib
import time as clock
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from http import HTTPStatus
from types import MappingProxyType, SimpleNamespace
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from playhead.envelope.values import DecodeError, decode, dumps, encode
from tests.envelope.values.samples import Access, Box, Colour, Point, Sealed, matches, round_trip

PARIS = ZoneInfo("Europe/Paris")


@attrs.frozen(cache_hash=True)
class Tag:
    _name: str


@attrs.define(slots=False)
class Loose:
    size: int


VALUES = [
    [None, True, 1, -0.0, math.inf, -math.inf, "é", "\ud800", "\ud83d\ude00", complex(1, math.inf)],
    {"\ud83d\ude00": 1, "\U0001f600": 2},
    {"$type": "set", "$$type": 1, "$aside": {"$aside": 2}},
    {1: "a", "b": 2, (1, 2): None, None: 3, "$type": 4},
    (b"text", b"\xff\x00", bytearray(b"\xff"), (), frozenset({1}), {2}),
    OrderedDict(b=1, a=2),
    defaultdict(list, a=[1]),
    Counter("hello"),
    deque([1, 2], maxlen=3),
    MappingProxyType({"a": 1}),
    [range(1, 9, 2), slice(None, "a", 2)],
    SimpleNamespace(a=1),
    argparse.Namespace(verbose=True),
    [Decimal("1.10"), Decimal("-1E+5"), Decimal("Infinity"), Fraction(1, 3), UUID(int=7)],
    [pathlib.Path("a/b"), pathlib.PurePosixPath("/a"), pathlib.PureWindowsPath("C:/a/b")],
    [date(2024, 2, 29), time(1, 2, 3, 4, UTC), time(1, tzinfo=PARIS), timedelta(-1, 2, 3)],
    datetime(2024, 10, 27, 2, 30, tzinfo=PARIS, fold=1),
    datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=-5), "EST")),
    [UTC, timezone(timedelta(hours=1), "CET"), PARIS],
    [ipaddress.ip_address("::ffff:1.2.3.4"), ipaddress.ip_network("10.0.0.0/8")],
    [ipaddress.ip_interface("::1/64"), ipaddress.ip_address("fe80::1%eth0.1")],
    [Colour.RED, Access.READ | Access.WRITE, Access(0), HTTPStatus.OK],
    [Point(1, (2,)), Box({1}), Sealed("a"), Tag("a"), Loose(1)],
    [clock.gmtime(0), os.stat(__file__)],
]


@pytest.mark.parametrize("value", VALUES, ids=range(len(VALUES)))
def test_a_value_comes_back_equal_and_of_the_same_types(value):
    back = round_trip(value)
    assert back == value
    assert repr(back) == repr(value)


def test_plain_json_stays_plain_and_in_order():
    value = {"b": [1, 2.5, None], "a": {"$ref": "é"}}
    assert dumps(encode(value)) == '{"b":[1,2.5,null],"a":{"$ref":"é"}}'


def test_an_integer_too_long_to_print_comes_back():
    assert round_trip([-(10**5000)]) == [-(10**5000)]


def test_nan_comes_back_from_inside_other_values():
    assert math.isnan(round_trip(Box((math.nan,))).item[0])


def test_later_changes_reach_neither_the_data_nor_another_decoding():
    value = {"rows": [[1]], "box": [2]}
    data = encode(value)
    value["rows"][0].append(2)
    decode(data, imports=False)["rows"][0].append(3)
    assert data == {"rows": [[1]], "box": [2]}


@pytest.mark.parametrize(
    "value",
    [
        *([1], (1,), {1}, frozenset({1}), {"a": 1}, OrderedDict(a=1), Counter(a=1), deque([1])),
        *("a", b"a", bytearray(b"a"), 7, 1.5, 1j, Decimal(1), Fraction(1, 2), pathlib.Path("a")),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_subclass_keeps_its_class_and_attributes(value):
    class Special(type(value)):
        pass

    special = Special(value)
    special.unit = "kg"
    back = round_trip(special)
    assert (type(back), back, back.unit) == (Special, special, "kg")


def test_a_dataclass_keeps_state_that_its_constructor_does_not_take():
    @dataclass
    class Order:
        total: int = field(init=False)

        def __post_init__(self):
            self.total = 3

        @functools.cached_property
        def doubled(self):
            return self.total * 2

    fresh, used = Order(), Order()
    assert used.doubled == 6
    assert vars(round_trip(used)) == {"total": 3, "doubled": 6}
    assert matches(fresh, used)


def test_data_that_a_subclass_adds_to_a_dataclass_counts():
    class Labelled(Box):
        def __init__(self, label):
            self.item, self.label = 1, label

    assert not matches(Labelled("a"), Labelled("b"))


def test_a_cached_hash_is_not_carried_to_another_process():
    tag = Tag("a")
    assert str(hash(tag)) not in dumps(encode(tag))
    assert round_trip(tag) in {tag}


def test_a_member_that_an_open_enum_made_up_comes_back():
    class Reason(enum.StrEnum):
        STOP = "stop"

        @classmethod
        def _missing_(cls, value):
            member = str.__new__(cls, value)
            member._name_, member._value_ = value, value
            return member

    assert repr(round_trip(Reason("new"))) == repr(Reason("new"))


def test_a_defaultdict_with_a_function_for_a_factory_fails_only_on_a_missing_key():
    back = round_trip(defaultdict(lambda: 5, a=1))
    assert back == {"a": 1}
    with pytest.raises(DecodeError, match="default_factory"):
        back["b"]


def test_the_decimal_context_does_not_change_the_data():
    expected = encode(Decimal("1E+5"))
    with decimal.localcontext(capitals=0):
        assert encode(Decimal("1E+5")) == expected


TEXT = st.text(st.characters(exclude_categories=()), max_size=5) | st.sampled_from(
    ["$type", "$aside", "$$type", "items", "id"]
)
LEAVES = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), TEXT),
    *(st.binary(max_size=5), st.decimals(allow_nan=False), st.fractions(), st.uuids()),
    *(st.dates(), st.times(), st.timedeltas(), st.ip_addresses(), st.sampled_from(Colour)),
    st.datetimes(timezones=st.sampled_from([None, UTC, PARIS])),
)
KEYS = LEAVES | st.tuples(LEAVES) | st.builds(Sealed, LEAVES)
ANY_VALUE = st.recursive(
    LEAVES | st.sets(KEYS, max_size=3) | st.frozensets(KEYS, max_size=3),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        st.dictionaries(TEXT, inner, max_size=3),
        st.dictionaries(KEYS, inner, max_size=3),
        st.dictionaries(KEYS, inner, max_size=3).map(OrderedDict),
        st.builds(Box, inner),
        st.builds(Point, inner, inner),
    ),
    max_leaves=8,
)


@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(ANY_VALUE)
def test_any_value_comes_back_equal_and_matches_as_before(value):
    back = round_trip(value)
    assert type(back) is type(value)
    assert back == value
