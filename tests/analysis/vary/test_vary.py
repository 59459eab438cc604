import itertools
import json
import sys
import uuid

import pytest

import playhead
from playhead.analysis.vary.results import Share
from playhead_exporter.errors import PlayheadError
from tests.analysis.vary import agent
from tests.support import witness
from tests.support.commands import command
from tests.support.programs import cli
from tests.support.server import Reply, chat
from tests.support.shared import REPOSITORY


def says(text):
    return chat(text) | {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": uuid.uuid4().time_low}


def calls(*tools, order="A1"):
    made = [
        {
            "id": f"call_{uuid.uuid4().hex}",
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps({"order": order})},
        }
        for tool in tools
    ]
    return says(None) | {"choices": chat(None, tool_calls=made)["choices"]}


class World:
    """A model that gives its replies in turn, and a stock service."""

    def __init__(self, server):
        self.server, self.stock = server, itertools.repeat("shipped")
        server.respond = self.respond

    def respond(self, request):
        return {"state": next(self.stock)} if "stock" in request.path else next(self.replies)

    def will_say(self, *replies):
        self.replies = iter(replies)
        self.server.requests.clear()
        witness.seen()

    def record(self, *replies, **arguments):
        self.will_say(*replies or usual())
        agent.support(self.server.url, **arguments)
        assert witness.seen() == [node.name for node in playhead.load("last").select("tool")]
        self.will_say()


def usual():
    return calls("lookup"), says("It has shipped.")


@pytest.fixture
def world(log, server, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    return World(server)


def vary(*arguments):
    status, output = command("vary", "last", "--json", *arguments)
    found, _ = json.JSONDecoder().raw_decode(output[output.index("{\n") :])
    return status, {layer["layer"]: layer for layer in found["layers"]}


def counts(layer, what):
    return layer[what]["count"], layer[what]["known"], layer[what]["unknown"]


def test_new_ids_and_a_retry_are_no_variation_and_a_random_value_that_shows_is(world):
    world.record(signed=True)
    world.will_say(Reply({"error": {}}, 429), *usual())

    status, layers = vary("-n", 1, "--no-fork")

    assert (status, list(layers)) == (1, ["model", "entropy"])
    model, entropy = layers.values()
    assert {counts(model, what) for what in ("differs", "path", "outcome")} == {(0, 1, 0)}
    assert model["live_calls"] == len(world.server.requests) == 3
    _, asked, answered = world.server.requests[-1].json["messages"]
    assert answered["tool_call_id"] == asked["tool_calls"][0]["id"]
    assert (counts(entropy, "path"), counts(entropy, "outcome")) == ((0, 1, 0), (1, 1, 0))
    assert (entropy["parts_at"], entropy["live_calls"]) == ({"agent:support#1": 1}, 0)
    assert witness.seen() == []


def test_each_way_in_which_a_model_varies_is_told_apart_and_no_tool_runs(world):
    def both():
        return calls("lookup", "refund")

    def second():
        return calls("lookup", order="B2")

    world.record(both(), second(), says("Done."))
    world.will_say(
        *(both(), second(), says("Go away.")),
        *(calls("refund", "lookup"), second(), says("Done.")),
        *(second(), both(), says("Done.")),
        says("Done."),
        *(both(), calls("refund", order="B2")),
        *(says("Thinking.") for _ in range(99)),
    )

    status, layers = vary("-n", 6, "--layer", "model", "--max-calls", 29)

    trials = layers["model"]["trials"]
    assert [(x["path_changed"], x["outcome_changed"], x["live_calls"]) for x in trials] == [
        (False, True, 3),
        (False, False, 3),
        (True, False, 3),
        (True, False, 1),
        (True, None, 2),
        (None, None, 4),
    ]
    assert [trials[n]["parts_at"] for n in (0, 2, 3, 4)] == ["llm#3", "llm#1", "llm#1", "llm#2"]
    assert "tool:refund where none was recorded, which was not run" in trials[4]["stopped"]
    assert [trial["capped"] for trial in trials] == [False] * 5 + [True]
    assert counts(layers["model"], "path") == (3, 5, 1)
    assert counts(layers["model"], "outcome") == counts(layers["model"], "failed") == (1, 4, 2)
    assert (status, witness.seen(), len(world.server.requests)) == (1, [], 16)


def test_a_named_tool_runs_with_its_requests_and_the_model_only_if_it_falls_back(world):
    world.record(calls("lookup", "refund"), says("It has shipped."))
    world.stock = itertools.cycle(["lost", "shipped"])

    status, output = command("vary", "last", "-n", 2, "--layer", "tools", "--live", "lookup")

    assert (status, witness.seen()) == (1, ["lookup", "lookup"])
    assert "at most 12 live calls" in output.split("\n")[0]
    assert "anything differed  1 of 2, 50% (9% to 91%)" in output
    assert "outcome changed    0 of 1, 0% (0% to 79%), and unknown in 1" in output
    assert "--fallback llm would run it" in output
    assert all("stock" in request.path for request in world.server.requests)

    world.will_say(says("It has shipped."))
    flags = "--layer", "tools", "--live", "lookup", "--fallback", "llm", "--no-fork"
    status, layers = vary("-n", 1, *flags)
    assert (counts(layers["tools"], "differs"), status) == ((1, 1, 0), 0)
    assert layers["tools"]["live_calls"] == 3


@pytest.mark.parametrize("trouble", ["stopped", "failing"])
def test_a_model_that_cannot_be_reached_is_an_error_and_retries_are_capped(world, trouble):
    world.record()
    world.will_say(*[Reply({"error": {}}, 503)] * 99)
    if trouble == "stopped":
        world.server.stop()

    status, layers = vary("-n", 5, "--layer", "model", "--max-calls", 10, "--no-fork")

    assert (status, layers["model"]["runs"], len(layers["model"]["trials"])) == (2, 0, 1)
    assert "gave no answer to llm#1" in layers["model"]["trials"][0]["error"]
    assert "503, 503" not in layers["model"]["trials"][0]["error"]
    assert len(world.server.requests) == (0 if trouble == "stopped" else 2)


def test_the_outcome_of_a_command_is_its_agents_answer(world):
    program = [sys.executable, agent.__file__, world.server.url]
    world.will_say(*usual())
    cli("record", "--", *program)
    world.will_say(*usual(), calls("lookup"), says("Tomorrow."))

    trials = vary("-n", 2, "--layer", "model", "--jobs", 2, "--", *program)[1]["model"]["trials"]

    assert [trial["outcome_changed"] for trial in trials] == [False, True]


def test_code_that_no_longer_replays_is_refused_before_any_live_call(world):
    world.record()
    changed = f"from tests.analysis.vary.agent import support; support({world.server.url!r}, True)"

    with pytest.raises(PlayheadError, match="does not replay with nothing freed") as refusal:
        vary("--", sys.executable, "-c", changed)
    assert "Divergence at" in str(refusal.value)
    assert "--match" not in str(refusal.value)
    assert world.server.requests == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("-n", 101), "make 202 live calls, and the cap is 200.*lower -n to 100"),
        (("--live", "refund"), "matches no node"),
        (("--live", "http"), "inside a call that is replayed"),
        (("--live", "agent"), "always runs"),
        (("--layer", "tools"), "No tool was named"),
        (("--layer", "weather"), "--layer takes model"),
    ],
)
def test_what_cannot_be_done_is_refused_before_it_starts(world, flags, message):
    world.record()
    with pytest.raises(PlayheadError, match=message):
        vary(*flags)
    assert (world.server.requests, witness.seen()) == ([], [])


@pytest.mark.parametrize(("count", "runs"), [(0, 10), (3, 10), (81, 263), (20, 20)])
def test_the_interval_ends_where_the_score_test_begins_to_reject(count, runs):
    low, high = Share(count, runs, 0).interval

    assert 0 <= low <= count / runs <= high <= 1
    for end in {low, high} - {count / runs}:
        score = abs(count / runs - end) / (end * (1 - end) / runs) ** 0.5
        assert score == pytest.approx(1.959964)
