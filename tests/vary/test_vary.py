import itertools
import json
import sys
import uuid
from pathlib import Path

import pytest

import playhead
from playhead.analysis.vary.results import Share
from playhead_exporter.errors import PlayheadError
from tests.support.commands import command
from tests.support.programs import cli
from tests.support.server import Reply, chat
from tests.support.shared import REPOSITORY
from tests.vary import agent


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
        Path("ran.txt").write_text("")

    def record(self, *replies, **arguments):
        self.will_say(*replies or usual())
        agent.support(self.server.url, **arguments)
        playhead.flush()
        self.will_say()

    @property
    def tools_run(self):
        return Path("ran.txt").read_text().split()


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


def test_new_ids_a_retry_and_an_idle_random_value_are_no_variation(world):
    world.record(whole=True)
    world.will_say(*usual(), Reply({"error": {}}, 429), *usual())

    status, layers = vary("-n", 2)

    assert (status, list(layers)) == (0, ["model", "entropy"])
    for layer, what in itertools.product(layers.values(), ("differs", "path", "outcome")):
        assert counts(layer, what) == (0, 2, 0)
    assert layers["model"]["live_calls"] == len(world.server.requests) == 5
    _, asked, answered = world.server.requests[-1].json["messages"]
    assert answered["tool_call_id"] == asked["tool_calls"][0]["id"]
    assert world.tools_run == []


def test_each_way_in_which_a_model_varies_is_told_apart_and_no_tool_runs(world):
    world.record()
    world.will_say(
        *usual(),
        *(calls("lookup"), says("Go away.")),
        says("It has shipped."),
        calls("refund"),
        calls("lookup", order="B2"),
    )

    status, layers = vary("-n", 5, "--layer", "model")

    trials = layers["model"]["trials"]
    assert [(x["parts_at"], x["path_changed"], x["outcome_changed"]) for x in trials] == [
        (None, False, False),
        ("llm#2", False, True),
        ("llm#1", True, False),
        ("llm#1", True, None),
        ("llm#1", True, None),
    ]
    assert "tool:refund where none was recorded, which was not run" in trials[3]["stopped"]
    assert counts(layers["model"], "path") == (3, 5, 0)
    assert counts(layers["model"], "outcome") == counts(layers["model"], "failed") == (1, 3, 2)
    assert (status, world.tools_run) == (1, [])


def test_the_order_of_tools_counts_only_between_replies(world):
    world.record(calls("lookup", "refund"), calls("lookup", order="B2"), says("Done."))
    world.will_say(
        *(calls("refund", "lookup"), calls("lookup", order="B2"), says("Done.")),
        *(calls("lookup", order="B2"), calls("lookup", "refund"), says("Done.")),
    )

    trials = vary("-n", 2, "--layer", "model")[1]["model"]["trials"]

    assert [trial["path_changed"] for trial in trials] == [False, True]


def test_a_named_tool_runs_with_its_requests_and_the_model_only_if_it_falls_back(world):
    world.record(calls("lookup", "refund"), says("It has shipped."))
    world.stock = itertools.cycle(["lost", "shipped"])

    status, output = command("vary", "last", "-n", 2, "--layer", "tools", "--live", "lookup")

    assert (status, world.tools_run) == (1, ["lookup", "lookup"])
    assert "at most 12 live calls" in output.split("\n")[0]
    assert "anything differed  1 of 2, 50% (9% to 91%)" in output
    assert "outcome changed    0 of 1, 0% (0% to 79%), and unknown in 1" in output
    assert "--fallback llm would run it" in output
    assert all("stock" in request.path for request in world.server.requests)

    world.will_say(says("It is lost."))
    tools = vary("-n", 1, "--layer", "tools", "--live", "lookup", "--fallback", "llm")[1]["tools"]
    assert (counts(tools, "outcome"), counts(tools, "path")) == ((1, 1, 0), (0, 1, 0))
    assert list(tools["parts_at"]) in (["tool:lookup#1"], ["http#1"])


def test_fresh_entropy_changes_the_outcome_that_shows_it(world):
    world.record(signed=True)

    status, layers = vary("-n", 2, "--layer", "entropy", "--max-calls", 0)

    assert (status, counts(layers["entropy"], "outcome")) == (1, (2, 2, 0))
    assert layers["entropy"]["parts_at"] == {"agent:support#1": 2}
    assert world.server.requests == []


def test_the_cap_stops_an_agent_that_loops(world):
    world.record()
    world.will_say(*(says("Thinking.") for _ in range(99)))

    _, layers = vary("-n", 2, "--layer", "model", "--max-calls", 7, "--jobs", 2)

    assert layers["model"]["live_calls"] == len(world.server.requests) == 6
    assert [trial["capped"] for trial in layers["model"]["trials"]] == [True, True]
    assert counts(layers["model"], "outcome") == (0, 0, 2)


@pytest.mark.parametrize("trouble", ["stopped", "failing"])
def test_a_model_that_cannot_be_reached_is_an_error_and_retries_are_capped(world, trouble):
    world.record()
    world.will_say(*[Reply({"error": {}}, 503)] * 99)
    if trouble == "stopped":
        world.server.stop()

    status, layers = vary("-n", 5, "--layer", "model", "--max-calls", 10)

    assert (status, layers["model"]["runs"], len(layers["model"]["trials"])) == (2, 0, 1)
    assert "gave no answer to llm#1" in layers["model"]["trials"][0]["error"]
    assert len(world.server.requests) == (0 if trouble == "stopped" else 2)


def test_the_outcome_of_a_command_is_its_agents_answer(world):
    program = [sys.executable, agent.__file__, world.server.url]
    world.will_say(*usual())
    cli("record", "--", *program)
    world.will_say(*usual(), calls("lookup"), says("Tomorrow."))

    trials = vary("-n", 2, "--layer", "model", "--", *program)[1]["model"]["trials"]

    assert [trial["outcome_changed"] for trial in trials] == [False, True]


def test_code_that_no_longer_replays_is_refused_before_any_live_call(world):
    world.record()
    changed = f"from tests.vary.agent import support; support({world.server.url!r}, True)"

    with pytest.raises(PlayheadError, match="does not replay with nothing freed"):
        vary("--", sys.executable, "-c", changed)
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
    assert (world.server.requests, world.tools_run) == ([], [])


@pytest.mark.parametrize(("count", "runs"), [(0, 10), (3, 10), (81, 263), (20, 20)])
def test_the_interval_ends_where_the_score_test_begins_to_reject(count, runs):
    low, high = Share(count, runs, 0).interval

    assert 0 <= low <= count / runs <= high <= 1
    for end in {low, high} - {count / runs}:
        score = abs(count / runs - end) / (end * (1 - end) / runs) ** 0.5
        assert score == pytest.approx(1.959964)
