"""A variable that the application read is served if it is unset now."""

import os
import re

import httpx
import pydantic_settings
import pytest

import playhead
from tests.support.replays import divergence, replayed
from tests.support.server import Reply

pytestmark = pytest.mark.usefixtures("log")


@playhead.llm
def ask(prompt):
    return "ok"


class Settings(pydantic_settings.BaseSettings):
    shop_tone: str


def agent(read):
    @playhead.agent(name="shop")
    def run():
        ask(value := read())
        return value

    return run


@pytest.mark.parametrize(
    "read",
    [
        lambda: os.environ["SHOP_TONE"],
        lambda: os.getenv("SHOP_TONE"),
        lambda: "SHOP_TONE" in os.environ and os.environ.get("SHOP_TONE"),
        lambda: Settings().shop_tone,
    ],
)
def test_an_unset_variable_is_served_and_a_changed_one_is_named(monkeypatch, read):
    monkeypatch.setenv("SHOP_TONE", "brief")
    agent(read)()
    monkeypatch.delenv("SHOP_TONE")
    assert replayed(agent(read)) == "brief"
    assert "SHOP_TONE" not in os.environ
    monkeypatch.setenv("SHOP_TONE", "rude")
    assert "The variable SHOP_TONE differs from the recording." in divergence(agent(read))


def test_a_variable_that_was_unset_is_named(monkeypatch):
    program = agent(lambda: os.getenv("SHOP_TONE", "brief"))
    program()
    monkeypatch.setenv("SHOP_TONE", "rude")
    assert "The variable SHOP_TONE was not set in the recording." in divergence(program)


def test_only_what_the_application_asks_for_by_name_is_stored(monkeypatch):
    monkeypatch.setenv("SHOP_TONE", "brief")
    inside = playhead.tool(lambda: os.getenv("HOME"), name="inside")

    def read():
        copies = dict(os.environ), {**os.environ}, os.environ.copy(), list(os.environ.items())
        httpx.Client().close()
        return len(copies), inside(), os.environ["SHOP_TONE"]

    agent(read)()
    assert [dict(n.variables) for n in playhead.load("last").nodes] == [
        {"SHOP_TONE": "brief"},
        {},
        {},
    ]


def test_a_secret_is_served_as_a_placeholder(monkeypatch):
    secrets = {"SHOP_API_KEY": "k3yq8Zr7kLw2", "SHOP_DB": "postgresql://shop:pa55w0rdq8@db/shop"}
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    read = []
    program = agent(lambda: read.extend(found := [os.environ[name] for name in secrets]) or found)
    program()
    stored = repr(playhead.load("last").root.variables)
    assert "k3yq8Zr7kLw2" not in stored
    assert "pa55w0rdq8" not in stored
    for name in secrets:
        monkeypatch.delenv(name)
    replayed(program)
    assert re.fullmatch("defaced0[0-9a-f]{8}", read[2])
    assert re.fullmatch("postgresql://shop:defaced0[0-9a-f]{8}@db/shop", read[3])


def test_no_real_connection_goes_to_an_address_that_was_served(server, monkeypatch):
    server.respond = lambda _: Reply(b"ok")
    monkeypatch.setenv("SHOP_URL", server.url)
    program = agent(lambda: httpx.get(os.environ["SHOP_URL"]).text)
    program()
    monkeypatch.delenv("SHOP_URL")
    assert replayed(program) == "ok"
    assert "an address from SHOP_URL" in divergence(program, live="http")
    assert len(server.requests) == 1
    monkeypatch.setenv("SHOP_URL", server.url)
    assert replayed(program, live="http") == "ok"
    assert len(server.requests) == 2
