"""Field paths."""

import json
from collections import OrderedDict
from dataclasses import dataclass
from datetime import date, timedelta
from http import HTTPStatus

import pydantic
import pytest

from playhead.envelope import values
from tests.exporter.redact.personal import name_of, outline, redacting
from tests.exporter.redact.planted import GONE, SHAPELESS

ANN = name_of("field", "Ann Lee")
SHAPES = {
    "plain": lambda name: {"customer": {"name": name, "tier": "gold"}, "name": "shop"},
    "deep": lambda name: [{"orders": [{"Customer": [{"name": name}]}]}],
    "container": lambda name: {"customer": {"name": {"all": [name, None, True, ""]}}},
    "flat": lambda name: {"app.customer.0.name": name},
    "arguments": lambda name: {"arguments": json.dumps({"customer": {"name": name}})},
    "across a string": lambda name: {"customer": json.dumps({"name": name}, indent=2)},
    "in prose": lambda name: f'Found:\n```json\n{{"customer": {{"id": 1, "name": "{name}"}}}}\n```',
    "cut short": lambda name: f'{{"name": "shop", "customer": {{"name": "{name}',
    "repr": lambda name: (
        f"KeyError: { ({'customer': {'ids': (1, 2), 'name': name}, 'name': 'x'}) }"
    ),
    "form": lambda name: f"name=shop&customer%5Bname%5D={name.replace(' ', '+')}&n=1",
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_path_is_followed(shape):
    assert redacting("field:customer.name").data(shape("Ann Lee")) == shape(ANN)
    assert redacting("field:customer.name").data(shape(ANN)) == shape(ANN)


@pytest.mark.parametrize(
    ("method", "place"),
    [
        ("url", lambda name: f"https://shop.test/?firstName={name.replace(' ', '%20')}&a=b"),
        ("query", lambda name: [("first_name", name)]),
        ("headers", lambda name: [("First-Name", name)]),
        ("command", lambda name: ["run", "--first-name", name, f"--first-name={name}"]),
        ("attributes", lambda name: {"user.first_name": (name,)}),
        ("text", lambda name: f"User(first_name={name!r}, tier='gold')"),
    ],
)
def test_a_name_is_known_in_any_spelling_and_place(method, place):
    assert getattr(redacting("field:first_name"), method)(place("Ann Lee")) == place(ANN)


def test_wildcards_and_numbers():
    data = {"people": {"ann": {"age": 41, "city": "Rome"}}, "a": {"b": {"c": {"zip": 1.5}}}}
    assert redacting("field:people.*.age", "field:a.**.zip").data(data) == {
        "people": {"ann": {"age": name_of("field", "41"), "city": "Rome"}},
        "a": {"b": {"c": {"zip": name_of("field", "1.5")}}},
    }


@pytest.mark.parametrize("size", [1, 3, 11])
def test_streamed_arguments_are_joined_and_the_pseudonym_stays_whole(size):
    # This value begins with the same letters as its pseudonym.
    text = json.dumps({"name": "red baron", "n": 1})
    pieces = redacting("field:name").events([text[i : i + size] for i in range(0, len(text), size)])
    assert json.loads("".join(pieces)) == {"name": name_of("field", "red baron"), "n": 1}
    assert any("<field>" in outline(piece) for piece in pieces)


def test_a_schema_that_names_the_field_stays():
    schema = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    assert redacting("field:name").data(schema) is schema


@dataclass
class Customer:
    name: object


class Account(pydantic.BaseModel):
    owner: str
    _nickname: str = "Annie"


def rebuilt(rule, value):
    return values.decode(redacting(rule).data(values.encode(value)), imports=False)


@pytest.mark.parametrize(
    "holder", [Customer, lambda x: OrderedDict(name=x), lambda x: {1: 2, "name": x}]
)
def test_a_path_goes_through_python_values_which_can_still_be_rebuilt(holder):
    born = name_of("field", "1990-04-05")
    before = {"customer": (holder(["Ann Lee", date(1990, 4, 5), b"Ann Lee"]),)}
    assert rebuilt("field:customer.name", before) == {"customer": (holder([ANN, born, ANN]),)}


def test_a_value_that_cannot_hold_text_becomes_its_pseudonym():
    after = rebuilt("field:name", {"name": [timedelta(3), HTTPStatus.OK], "status": HTTPStatus.OK})
    assert [*map(outline, after["name"]), after["status"]] == ["<field>", "<field>", HTTPStatus.OK]


def test_private_attributes_go_with_their_field():
    account = rebuilt("field:account", {"account": Account(owner="Ann Lee")})["account"]
    assert (account.owner, outline(account._nickname)) == (ANN, "<field>")
    assert account.model_fields_set == {"owner"}


def test_a_broad_pattern_spares_the_names_of_classes():
    assert rebuilt("pattern:[A-Z][a-z]+ ?(Lee)?", Customer("Ann Lee")) == Customer(
        name_of("pattern", "Ann Lee")
    )


def test_a_distinctive_value_is_removed_from_later_text():
    redactor, text = redacting("field:customer"), "Ann Lee, not Ann Leeds, has 250 in gold"
    assert redactor.text(text) == text
    redactor.data({"customer": ["Ann Lee", "gold", 250]})
    assert redactor.text(text) == f"{ANN}, not Ann Leeds, has 250 in gold"


def test_an_address_or_a_credential_in_a_field_is_still_known_as_one():
    data = {"customer": {"mail": "ann@shop.com", "password": SHAPELESS}, "log": f"a {SHAPELESS}"}
    assert redacting("field:customer", "email").data(data) == {
        "customer": {"mail": name_of("email", "ann@shop.com"), "password": GONE},
        "log": f"a {GONE}",
    }
