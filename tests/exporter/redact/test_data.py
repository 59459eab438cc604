import copy
from types import MappingProxyType

import pytest

from tests.exporter.redact.planted import GONE, KEY, RANDOM, SHAPELESS


@pytest.mark.parametrize(
    "name",
    [
        *("api_key", "apiKey", "x-api-key", "OPENAI_API_KEY", "password", "PGPASSWORD", "secret"),
        *("client_secret", "access_token", "refreshToken", "SecretAccessKey", "SECRET_KEY_BASE"),
    ],
)
def test_any_text_under_a_secret_name_goes(redactor, name):
    assert redactor.data({"a": [{name: "abc"}]}) == {"a": [{name: GONE}]}


@pytest.mark.parametrize("name", ["token", "auth", "authorization", "cookie", "credentials"])
def test_a_name_with_other_meanings_loses_only_what_is_not_a_word(redactor, name):
    assert redactor.data([{name: "pending"}, {name: SHAPELESS}]) == [
        {name: "pending"},
        {name: GONE},
    ]


@pytest.mark.parametrize(
    "build",
    [
        lambda secret: [["password", secret], [1, "one"]],
        lambda secret: {"api_keys": [secret, secret], "n": 1},
        lambda secret: {"secrets": {"db": secret, "region": "eu-west-1", "ttl": 60}},
        lambda secret: {"password": {"$type": "bytes", "text": secret}},
        lambda secret: {"secrets": {"$type": "dict", "items": [["db", secret]]}},
        lambda secret: {"$type": "dataclass", "$aside": {"password": secret}},
        lambda secret: {"env": [{"name": "DB_PASSWORD", "value": secret}]},
        lambda secret: {"argv": ["login", "--password", secret, "ann"]},
        lambda secret: {"headers": {"Authorization": f"Bearer {secret}"}},
    ],
)
def test_containers_keep_their_shape_and_the_argument_is_untouched(redactor, build):
    data = build("swordfish")
    assert redactor.data(data) == build(GONE)
    assert data == build("swordfish")


@pytest.mark.parametrize(
    "data",
    [
        {"max_tokens": 5, "password": None, "secret": True, "token": 123456, "pin": 13},
        {"logprobs": [{"token": "utf8mb4_bin", "logprob": -0.1}]},
        {"next_page_token": RANDOM, "NextToken": RANDOM, "continuationToken": RANDOM},
        {"key": RANDOM, "prompt_cache_key": RANDOM, "signature": RANDOM, "token_type": "Bearer"},
        {
            "properties": {
                "password": {"type": "string", "title": "Password", "description": "The password"},
                "api_key": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
                "secret": {"$type": "dict", "items": [["$ref", "#/$defs/Secret"]]},
            },
            "required": ["password", "api_key"],
        },
        {"errors": {"password": ["This field is required."]}},
        {"$type": "bytes", "base64": "AI" + "za" + RANDOM},
        {"api_key": "", "password": "********"},
    ],
)
def test_harmless_data_is_returned_as_it_is(redactor, data):
    before = copy.deepcopy(data)
    assert redactor.data(data) is data
    assert data == before


def test_a_numeric_password_or_pin_goes(redactor):
    assert redactor.data({"password": 123456, "pin": 4321}) == {"password": GONE, "pin": GONE}


def test_two_secret_keys_remain_two_entries(redactor):
    assert redactor.data({KEY: 1, KEY + "b": 2}) == {GONE: 1, f"{GONE}#2": 2}


def test_the_clean_parts_of_changed_data_are_shared(redactor):
    data = {"clean": [{"a": "b"}], "note": KEY}
    assert redactor.data(data)["clean"] is data["clean"]


def test_span_attributes_are_redacted_by_key_and_by_value(redactor):
    def attributes(secret, key):
        return {
            "gen_ai.usage.input_tokens": 12,
            "gen_ai.token.type": "input",
            "http.request.header.authorization": (f"Bearer {secret}",),
            "url.full": f"https://example.com/?key={secret}",
            "url.query": f"sig={secret}&a=1",
            "process.command_args": ("run", "--api-key", secret),
            "nested": MappingProxyType({"password": secret.encode(), "list": [key]}),
        }

    assert redactor.attributes(attributes("abc", KEY)) == attributes(GONE, GONE)
