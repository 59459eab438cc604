import pytest

from playhead.envelope.values import DecodeError, decode, encode, opaque_types, register_type
from tests.envelope.values.samples import Box, round_trip


@pytest.fixture
def money():
    class Money:
        def __init__(self, cents):
            self.cents = cents

    return Money


def test_a_registered_type_and_its_subclasses_come_back(money):
    class Tip(money):
        pass

    register_type(money, lambda value: (value.cents,), lambda parts: money(*parts))
    assert [value.cents for value in round_trip([money(1), Tip(2)])] == [1, 2]


def test_a_registration_overrides_the_built_in_handling():
    class Crate(Box):
        pass

    assert encode(Crate(1))["$type"] == "dataclass"
    register_type(Crate, lambda crate: crate.item, Crate, name="crate")
    data = encode(Crate(1))
    assert (data["class"], data["value"]) == ("crate", 1)


def test_a_name_outlives_its_class(money):
    register_type(money, lambda value: value.cents, money, name="cash")
    data = encode(money(5))

    class Renamed(money):
        pass

    register_type(Renamed, lambda value: value.cents, Renamed, name="cash")
    assert type(decode(data, imports=False)) is Renamed


def endless(value):
    return endless(value)


@pytest.mark.parametrize("broken", [lambda value: 1 / 0, lambda value: value, endless])
def test_a_failing_encode_makes_the_value_opaque_and_is_logged_once(money, broken, caplog):
    register_type(money, broken, money)
    data = encode([money(1), money(2), "kept"])
    assert (len(opaque_types(data)), data[2]) == (1, "kept")
    assert [record.name for record in caplog.records] == ["playhead"]


def test_a_failing_decode_is_reported(money):
    register_type(money, lambda value: 0, lambda zero: 1 / zero)
    with pytest.raises(DecodeError, match="ZeroDivisionError"):
        decode(encode(money(1)), imports=False)


def test_a_cycle_through_a_registered_type_is_refused(money):
    register_type(money, lambda value: [value], money)
    with pytest.raises(DecodeError, match="closes a loop"):
        decode(encode(money(1)), imports=False)


def test_a_missing_registration_names_the_remedy():
    with pytest.raises(DecodeError, match=r"nowhere.*register_type"):
        decode({"$type": "registered", "class": "nowhere", "value": 1}, imports=False)


@pytest.mark.parametrize("cls", [dict, object, "Money"])
def test_only_a_class_outside_plain_json_can_be_registered(cls):
    with pytest.raises(TypeError, match="register_type"):
        register_type(cls, str, str)
