"""Every rule for personal data reaches every place."""

import json
from urllib.parse import quote, urlencode

import pytest

from playhead_exporter.redact import personal_data_in
from tests.exporter.redact.personal import VALUES, name_of, outline, redacting
from tests.exporter.redact.test_streams import EVENTS, FORMATS
from tests.support.shared import shared_rows

PLANTED = {**VALUES, "pattern": "EMP 12/345", "function": "Zoë Lee"}
RULES = *VALUES, r"pattern:EMP \d+/\d+", lambda text: text.replace("Zoë Lee", "someone")
PLACES = {
    "header": ("headers", lambda value: [("X-Account", value)]),
    "location": ("headers", lambda value: [("Location", f"/users/{quote(value)}")]),
    "path": ("url", lambda value: f"https://shop.test/users/{quote(value, safe='')}/orders"),
    "query": ("url", lambda value: f"https://shop.test/?{urlencode({'q': value, 'n': 1})}"),
    "encoded twice": ("url", lambda value: f"https://shop.test/?to={quote(quote(f'/a/{value}'))}"),
    "parsed query": ("query", lambda value: [("q", value)]),
    "form": ("text", lambda value: urlencode({"a": "b c", "q": f"to {value} now"})),
    "nested": ("data", lambda value: {"arguments": json.dumps({"a": json.dumps([value])})}),
    "key": ("data", lambda value: {value: 1}),
    "exception": ("text", lambda value: repr(KeyError(f"no\n{value}"))),
    "command": ("command", lambda value: ["send", value, f"--to={value}"]),
    "attributes": ("attributes", lambda value: {"a": (value, "b"), "c": value.encode()}),
}


@pytest.mark.parametrize(("method", "place"), PLACES.values(), ids=PLACES)
def test_a_place_holds_what_the_program_would_write_given_the_pseudonym(method, place):
    for rule, value in PLANTED.items():
        expected = place(name_of(rule, value))
        assert getattr(redacting(*RULES), method)(place(value)) == expected
        assert getattr(redacting(*RULES), method)(expected) == expected


@pytest.mark.parametrize(("rule", "value"), PLANTED.items())
def test_a_value_may_be_cut_anywhere_in_a_stream(rule, value):
    for cut in range(1, len(value)):
        pieces = [f"Use {value[:cut]}", f"{value[cut:]} now"]
        expected = [f"Use {name_of(rule, value)}", " now"]
        assert redacting(*RULES).events(pieces) == expected
        body, clean = (FORMATS["sse"](map(EVENTS["openai"], each)) for each in (pieces, expected))
        assert redacting(*RULES).body(body) == clean


@pytest.mark.parametrize(("rule", "value"), VALUES.items())
def test_a_stream_of_whole_values_keeps_them_apart(rule, value):
    other = {
        "email": "bob@proton.me",
        "phone": "415-555-0132",
        "card": "5555555555554444",
        "iban": "NO9386011117947",
    }[rule]
    assert redacting().events([value, other]) == [name_of(rule, value), name_of(rule, other)]


def test_bytes_are_overwritten_in_place():
    data = b"\xff\x00" + VALUES["card"].encode() + b"\x00"
    assert redacting().binary(data) == b"\xff\x00" + b"*" * 19 + b"\x00"


def test_a_key_tells_what_a_bare_number_is():
    card, phone = name_of("card", "4111111111111111"), name_of("phone", "4155550132")
    data = {"cardNumber": 4111111111111111, "home_phone": "4155550132", "tel": [4155550132]}
    expected = {"cardNumber": card, "home_phone": phone, "tel": [phone]}
    assert redacting().data(data) == expected
    assert redacting().text(json.dumps(data, indent=1)) == json.dumps(expected, indent=1)
    assert redacting().data({"card": {"number": 4111111111111111}}) == {"card": {"number": card}}
    assert outline(redacting().url("/a?phone=4155550132")) == "/a?phone=<phone>"
    assert redacting().command(["--phone", "4155550132"]) == ["--phone", phone]


def test_a_number_under_another_key_stays():
    data = {"id": 4111111111111111, "phone_id": 4155550132, "card": {"id": 4111111111111111}}
    data |= {"card_number": 4111111111111112, "phone": True, "hotel": "4155550132"}
    assert redacting().data(data) is data


def test_airline_runs_hold_addresses_and_nothing_else():
    assert personal_data_in(shared_rows("airline-runs.jsonl")[::4]).keys() == {"email"}


def test_provider_traffic_holds_no_phone_card_or_iban():
    for exchange in shared_rows("provider-traffic.jsonl")[::4]:
        for part in exchange["path"], exchange["request"], exchange.get("response"):
            assert personal_data_in(part).keys() <= {"email"}
