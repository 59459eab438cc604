"""Faults at tools, retrievals and functions behind `@playhead.llm`."""

import asyncio
import collections
import dataclasses
import datetime

import pydantic
import pytest

import playhead
from playhead.replayer import faults

pytestmark = pytest.mark.usefixtures("log")


@dataclasses.dataclass
class Page:
    id: str
    rows: list
    total: int


class Hits(pydantic.BaseModel):
    type: str = "hits"
    summary: str
    found: dict


def recorded(decorator, result):
    """Record a function that gives `result`. Gives a program that calls it, and its node."""
    function = decorator(name="f")(lambda: result)
    program = playhead.agent(name="agent")(lambda: function())
    program()
    return program, playhead.load("last").nodes[1]


def under(fault, program):
    with playhead.replay("last", faults=fault):
        return program()


@pytest.mark.parametrize(
    ("result", "emptied"),
    [
        ("text", ""),
        (b"\xff", b""),
        (7, 0),
        ([1], []),
        ({"a": 1}, {}),
        ({1: 2}, {}),
        ((1, 2), ()),
        (("text", [1], 3), ("", [], 3)),
        ({1}, set()),
        (collections.OrderedDict(a=1), collections.OrderedDict()),
        (Page("p1", [1], 1), Page("p1", [], 1)),
        (Hits(summary="one", found={"a": [1]}), Hits(summary="", found={"a": []})),
    ],
    ids=repr,
)
def test_an_empty_result_has_the_recorded_type(result, emptied):
    program, _ = recorded(playhead.tool, result)
    got = under("empty", program)
    assert (type(got), got) == (type(emptied), emptied)


def test_a_search_that_finds_nothing_keeps_its_columns():
    program, _ = recorded(playhead.retrieval, {"ids": ["a"], "documents": ["text"]})
    assert under("empty", program) == {"ids": [], "documents": []}


@pytest.mark.parametrize("result", [None, [], "", datetime.date(2020, 1, 1)], ids=repr)
def test_what_cannot_be_emptier_gets_no_empty_fault(result):
    _, node = recorded(playhead.tool, result)
    assert faults.applicable(node) == ["timeout", "error", "delay"]


@pytest.mark.parametrize(
    ("fault", "raised"),
    [("timeout", TimeoutError), ("error", RuntimeError), ("server_error@tool", RuntimeError)],
)
def test_a_tool_raises(fault, raised):
    program, _ = recorded(playhead.tool, 1)
    with pytest.raises(raised, match="an injected fault"):
        under(fault, program)


def test_a_delay_trips_the_programs_own_deadline():
    deadline = [60]

    @playhead.tool
    async def look():
        return "found"

    @playhead.agent
    async def agent():
        try:
            return await asyncio.wait_for(look(), deadline[-1])
        except TimeoutError:
            return "gave up"

    asyncio.run(agent())
    assert under("delay=1ms", lambda: asyncio.run(agent())) == "found"
    deadline.append(0.02)
    assert under("delay=60s", lambda: asyncio.run(agent())) == "gave up"


def test_a_decorated_model_gets_what_can_apply():
    program, node = recorded(playhead.llm, "Forty euros.")
    expected = ["timeout", "rate_limit", "server_error", "refusal", "truncated", "delay"]
    assert faults.applicable(node) == expected
    assert under("truncated", program) == "Forty "
    assert "can't help" in under("refusal", program)
    for fault, status in (("rate_limit", 429), ("error@llm", 500)):
        with pytest.raises(RuntimeError) as raised:
            under(fault, program)
        assert raised.value.status_code == status


def test_a_decorated_models_message_stays_a_message():
    program, _ = recorded(playhead.llm, {"role": "assistant", "content": "Forty euros."})
    assert under("truncated", program) == {"role": "assistant", "content": "Forty "}
    _, node = recorded(playhead.llm, [0.5])
    assert faults.applicable(node) == ["timeout", "rate_limit", "server_error", "delay"]


def test_a_decorated_stream_breaks_half_way():
    @playhead.llm
    def model():
        yield from "abcd"

    @playhead.agent
    def agent():
        seen = []
        try:
            for piece in model():
                seen.append(piece)
        except ConnectionError:
            seen.append("lost")
        return seen

    agent()
    assert under("connection_lost", agent) == ["a", "b", "lost"]
    assert under("truncated", agent) == ["ab"]


def test_no_fault_applies_to_a_failed_call_an_agent_or_state():
    @playhead.tool
    def broken():
        raise KeyError

    with playhead.run("run"):
        playhead.state("memory", [1])
        with pytest.raises(KeyError):
            broken()

    assert [faults.applicable(node) for node in playhead.load("last").nodes] == [[], [], []]
    with pytest.raises(faults.InvalidFaultError, match="No fault does"):
        under("timeout", broken)


def test_a_fault_that_does_not_fit_names_those_that_do():
    program, _ = recorded(playhead.tool, "text")
    with pytest.raises(
        faults.InvalidFaultError, match=r"tool:f#1.*These apply: timeout, error, empty"
    ):
        under("refusal@tool", program)


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        (" Rate-Limit@llm#2 ", "rate_limit@llm#2"),
        ("429", "rate_limit"),
        ("malformed-json", "invalid_json"),
        ("latency=2s@tool:a@b", "delay=2000ms@tool:a@b"),
        ("delay:0.5ms", "delay=0.5ms"),
        ("delay=0s", "delay=0ms"),
    ],
)
def test_spellings(text, canonical):
    assert str(faults.parse(text)) == canonical
    assert faults.parse(canonical) == faults.parse(text)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("timeot", r"Did you mean timeout\? The kinds are timeout, rate_limit, .*, delay\."),
        ("", "The kinds are"),
        (None, "is not a fault"),
        ("@llm", "KIND@SELECTOR"),
        ("timeout@", "is not a selector"),
        ("timeout:llm", "timeout@SELECTOR"),
        ("delay=2", "with its unit"),
        ("delay=-1s", "with its unit"),
    ],
)
def test_a_bad_fault_says_what_to_write(text, advice):
    with pytest.raises(playhead.PlayheadError, match=advice):
        faults.parse(text)
