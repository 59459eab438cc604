from datetime import datetime
from typing import Generic, TypeVar

import pydantic
import pydantic.v1
import pytest
from anthropic.types import Message
from openai._models import add_request_id
from openai.types.chat import ChatCompletion

from playhead.envelope.values import decode, dumps, encode
from tests.envelope.values.samples import matches, raise_again, round_trip

T = TypeVar("T")


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


class User(pydantic.BaseModel, extra="allow"):
    name: str = pydantic.Field(alias="userName")
    age: int = 3
    _visits: int = 0


class Numbers(pydantic.RootModel[list[int]]):
    _note: str = "a"


@pytest.mark.parametrize(
    "model",
    [
        User(userName="a"),
        User(userName="a", age=4, **{"$type": (1,)}),
        Page[User](items=[User(userName="a")]),
        Numbers([1]),
        pydantic.RootModel[int](1),
        pydantic.create_model("Made", at=(datetime, ...))(at="2024-01-01T00:00+02:00"),
        pydantic.create_model("Links", web=(pydantic.HttpUrl, ...), db=(pydantic.PostgresDsn, ...))(
            web="https://example.com/a?b", db="postgres://a:1,b:2/c"
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_comes_back_equal(model):
    back = round_trip(model)
    assert (type(back), back) == (type(model), model)
    options = {"exclude_unset": True, "by_alias": True}
    assert back.model_dump_json(**options) == model.model_dump_json(**options)


def test_private_attributes_and_which_fields_were_set_do_not_count():
    user = User(userName="a", age=3)
    user._visits = 9
    assert round_trip(user)._visits == 9
    assert matches(user, User(userName="a"))


def test_a_generic_that_was_never_parametrised_here_comes_back_as_its_origin():
    data = encode(Page[int](items=[1]))
    data["$aside"]["generic"]["class"] = "Page[Unheard]"
    assert decode(data, imports=False) == Page[int](items=[1])


def test_no_validator_serializer_or_computed_field_runs():
    calls = []

    class Watched(pydantic.BaseModel):
        number: int
        check = pydantic.field_validator("number")(lambda value: calls.append("check") or value)
        show = pydantic.field_serializer("number")(lambda self, value: calls.append("show"))

        @pydantic.computed_field
        def double(self) -> int:
            calls.append("double")

    assert round_trip(Watched(number=1)).number == 1
    assert calls == ["check"]


def test_a_version_1_model_comes_back_equal():
    class Old(pydantic.v1.BaseModel, extra="allow"):
        name: str
        age: int = 3
        _visits: int = pydantic.v1.PrivateAttr(2)

    back = round_trip(Old(name="a", more=1))
    assert (back.dict(exclude_unset=True), back._visits) == ({"name": "a", "more": 1}, 2)
    assert not matches(back, Old(name="a", more=2))


@pytest.mark.parametrize(
    "secret",
    [pydantic.SecretStr("hush"), pydantic.SecretBytes(b"hush"), pydantic.v1.SecretStr("hush")],
)
def test_a_secret_is_never_stored(secret):
    assert "hush" not in dumps(encode(secret))
    back = round_trip(secret)
    assert type(back) is type(secret)
    assert type(back.get_secret_value()) is type(secret.get_secret_value())


def test_the_clients_own_responses_come_back_equal():
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    choice = {"index": 0, "message": {"role": "assistant", "tool_calls": [call]}}
    completion = ChatCompletion.construct(id="a", choices=[choice], novel={"a": 1})
    add_request_id(completion, "req_1")
    message = Message.construct(id="m", content=[{"type": "text", "text": "hi"}])
    for response in completion, message:
        back = round_trip(response)
        assert back == response
        assert (back.model_dump(), back.to_dict()) == (response.model_dump(), response.to_dict())
    assert round_trip(completion)._request_id == "req_1"


@pytest.mark.parametrize("text", ['{"age": -1, "name": "a", "tags": 1, "code": 1}', "{"])
def test_a_validation_error_lists_the_same_errors(text):
    from pydantic_core import PydanticCustomError

    class Form(pydantic.BaseModel):
        age: pydantic.PositiveInt
        name: str
        tags: list[str]
        code: int
        absent: int

        @pydantic.field_validator("name")
        def refuse_name(cls, value):
            raise ValueError("taken")

        @pydantic.field_validator("code")
        def refuse_code(cls, value):
            raise PydanticCustomError("odd", "{code} is odd", {"code": value})

    with pytest.raises(pydantic.ValidationError) as caught:
        Form.model_validate_json(text)
    assert raise_again(caught.value).json() == caught.value.json()
